#include "cli/doctor/launch.h"

#include "common/array.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_READS = 256 /* so that a launcher that never stops printing cannot hold doctor */
};

static bool names_a_rank_count(const char *command)
{
    static const char *const names[] = {
        "-n", "-np", "--n", "--np", "--ntasks", "-N", "--nodes", "--ntasks-per-node", "--nrs"};
    for (const char *word = command; *word != '\0'; word += strcspn(word, " \t")) {
        word += strspn(word, " \t");
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            size_t length = strlen(names[i]);
            if (strncmp(word, names[i], length) == 0 &&
                (strchr(" \t=", word[length]) != NULL || isdigit((unsigned char)word[length]))) {
                return true;
            }
        }
    }
    return false;
}

const char *launch_with_rank_count(const char *command)
{
    char *longer;
    if (names_a_rank_count(command)) {
        return command;
    }
    return asprintf(&longer, "%s -n 2", command) >= 0 ? longer : NULL;
}

static _Noreturn void become_launcher(int output, const char *command, char *const *arguments)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    /* An input that never ends: Hydra can die of passing the end on to a job that is over. */
    int input[2];
    char *script = NULL;
    ARRAY_OF(char *) words = {0};
    bool is_ready = pipe(input) == 0 && dup2(input[0], STDIN_FILENO) >= 0 &&
                    dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
                    asprintf(&script, "exec env %s \"$@\"", command) >= 0;
    char *const start[] = {"sh", "-c", script, "launcher"};
    for (size_t i = 0; i < COUNT_OF(start); i++) {
        is_ready = is_ready && ARRAY_PUSH(&words, start[i]);
    }
    do {
        is_ready = is_ready && ARRAY_PUSH(&words, *arguments);
    } while (*arguments++ != NULL);
    if (is_ready) {
        execv("/bin/sh", words.items);
    }
    perror("cannot start /bin/sh");
    _exit(EXIT_FAILURE);
}

bool launch_start(struct launch *launch, const char *command, char *const *arguments)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    pid_t leader = fork();
    if (leader == 0) {
        become_launcher(ends[1], command, arguments);
    }
    int cause = errno;
    close(ends[1]);
    if (leader < 0) {
        close(ends[0]);
        errno = cause;
        return false;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *launch = (struct launch){.leader = leader, .output = ends[0]};
    return true;
}

void launch_read(struct launch *launch, void (*take)(void *state, char *line), void *state)
{
    char bytes[4096];
    for (int round = 0; round < MOST_READS && launch->output >= 0; round++) {
        ssize_t size = read(launch->output, bytes, sizeof bytes);
        if (size < 0) {
            return;
        }
        if (size == 0) {
            close(launch->output);
            launch->output = -1;
            bytes[size++] = '\n';
        }
        for (ssize_t i = 0; i < size; i++) {
            if (bytes[i] == '\n' || launch->pending_size + 1 == sizeof launch->pending) {
                launch->pending[launch->pending_size] = '\0';
                launch->pending_size = 0;
                take(state, launch->pending);
            } else if (bytes[i] != '\r') {
                /* Lines are shown to the user, and must not steer the terminal. */
                bool is_control = (unsigned char)bytes[i] < ' ' || bytes[i] == 0x7f;
                launch->pending[launch->pending_size++] = (char)(is_control ? ' ' : bytes[i]);
            }
        }
    }
}

int launch_status(const struct launch *launch)
{
    siginfo_t end = {0};
    if (waitid(P_PID, (id_t)launch->leader, &end, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        end.si_pid == 0) {
        return -1;
    }
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

static void signal_group(const struct launch *launch, int number)
{
    if (kill(-launch->leader, number) != 0) {
        kill(launch->leader, number); /* it has not made its group yet */
    }
}

void launch_ask_to_end(const struct launch *launch)
{
    signal_group(launch, SIGTERM);
}

void launch_finish(struct launch *launch)
{
    signal_group(launch, SIGKILL);
    while (waitpid(launch->leader, NULL, 0) < 0 && errno == EINTR) {
    }
    if (launch->output >= 0) {
        close(launch->output);
    }
    launch->leader = 0;
}
