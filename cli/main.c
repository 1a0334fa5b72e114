#include "cli/commands.h"
#include "common/array.h"
#include "common/log.h"
#include "common/spelling.h"
#include "common/version.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct command {
    const char *name;
    const char *arguments;
    const char *help;
    int (*run)(int argc, char **argv);
};

static const struct command commands[] = {
    {"run", " [FLAGS] [--] PROGRAM [ARGUMENTS]",
     "Run one rank under the layer: mpiexec -n 4 mpiferry run ./app", command_run},
    {"report", " DIR [--json] [--html FILE] [--perfetto FILE]",
     "Say where the time went, from a trace or a summary.", command_report},
    {"check", " DIR", "Say whether a trace is whole and consistent.", command_check},
    {"recover", " DIR [-o FOLDER]", "Make the trace of a job that crashed, hung or was killed.",
     command_recover},
    {"doctor", " [--launcher 'srun -n 2'] [FLAGS]",
     "Find out what the MPI can do with GPU buffers, for --stage auto to follow.", command_doctor},
    {"settings", "", "Show every setting, its value and its help.", command_settings},
};

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static void print_usage(const struct command *command)
{
    printf("  mpiferry %s%s\n      %s\n", command->name, command->arguments, command->help);
}

/* Of one command, or of all if it is null. */
static int print_help(const struct command *command)
{
    if (command != NULL) {
        puts("Usage:");
        print_usage(command);
    } else {
        puts("mpiferry carries GPU buffers for any MPI, and traces the program to OTF2.\n\nUsage:");
        for (size_t i = 0; i < COUNT_OF(commands); i++) {
            print_usage(&commands[i]);
        }
        puts("  mpiferry --help | --version");
    }
    if (command == NULL || command->run == command_run) {
        print_run_flags();
    } else if (command->run == command_doctor) {
        print_doctor_flags();
    } else if (command->run == command_report) {
        print_report_flags();
    }
    return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
    if (asks_for_help(argv[0]) || strcmp(argv[0], "help") == 0) {
        return print_help(NULL);
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("mpiferry " MPIFERRY_VERSION);
        return EXIT_SUCCESS;
    }
    struct spelling spelling = {.typed = argv[0], .typed_length = strlen(argv[0])};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const struct command *command = &commands[i];
        if (strcmp(argv[0], command->name) == 0) {
            return argc > 1 && asks_for_help(argv[1]) ? print_help(command)
                                                      : command->run(argc, argv);
        }
        spelling_consider(&spelling, command->name);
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
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0) {
        log_error("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
