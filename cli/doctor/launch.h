/* One run of the user's launcher, in a process group of its own. Nothing else is ever signalled. */
#ifndef CLI_DOCTOR_LAUNCH_H
#define CLI_DOCTOR_LAUNCH_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct launch {
    pid_t leader; /* 0: none. It is not reaped before the end, so its number cannot be reused. */
    int output;   /* standard output and error; -1 once they are closed */
    char pending[4096];
    size_t pending_size;
};

/* Adds two ranks to a command that names no number of them. Null if memory is short. */
const char *launch_with_rank_count(const char *command);

/* `command` is in a shell's syntax, and gets the arguments. On failure errno tells why. */
bool launch_start(struct launch *launch, const char *command, char *const *arguments);

/* Hands over the lines that have come, without waiting. */
void launch_read(struct launch *launch, void (*take)(void *state, char *line), void *state);

/* The launcher's exit status as a shell gives it, or -1 while it runs. */
int launch_status(const struct launch *launch);

/* Lets the launcher end its ranks and clear up. */
void launch_ask_to_end(const struct launch *launch);

/* Kills whatever is left. */
void launch_finish(struct launch *launch);

#endif
