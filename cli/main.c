#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/doctor/rank.h"
#include "cli/help.h"
#include "cli/options.h"
#include "common/log.h"
#include "common/spelling.h"
#include "common/version.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int perform(const struct command *command, char **words)
{
    if (!command_line_read(command, words)) {
        return EXIT_USAGE;
    }
    if (options.help) {
        help_print_command(command);
        return EXIT_SUCCESS;
    }
    return command->run(words);
}

static int dispatch(char **argv)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
        strcmp(argv[0], "help") == 0) {
        help_print_overview();
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("mpiferry " MPIFERRY_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[0], AS_RANK_FLAG) == 0) {
        return become_probe(argv + 1);
    }
    struct spelling spelling = {.typed = argv[0], .typed_length = strlen(argv[0])};
    for (size_t i = 0; i < command_count; i++) {
        if (strcmp(argv[0], commands[i].name) == 0) {
            return perform(&commands[i], argv + 1);
        }
        spelling_consider(&spelling, commands[i].name);
    }
    if (strchr(argv[0], '/') != NULL) {
        log_error("'%s' is not a command; to run it, say: mpiferry run %s", argv[0], argv[0]);
    } else {
        log_error("'%s' is not a command; did you mean '%s'? See mpiferry --help", argv[0],
                  argv[0][0] == '-' ? "run" : spelling.nearest);
    }
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        log_error("no command was given; see mpiferry --help");
        return EXIT_USAGE;
    }
    int status = dispatch(argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
