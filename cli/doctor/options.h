/* The command line of `mpiferry doctor`. */
#ifndef CLI_DOCTOR_OPTIONS_H
#define CLI_DOCTOR_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct doctor_options {
    char launcher[4096]; /* in a shell's syntax, with its number of ranks */
    const char *mpi;     /* null: each rank goes by the launcher's variables */
    unsigned families;
    uint64_t jobs;       /* side by side; 0: by the number of cores */
    uint64_t patience;   /* seconds for one call */
    uint64_t time_limit; /* seconds for all */
    bool has_own_folder; /* --doctor-results was given */
};

/* False after one line with the cause. */
bool doctor_options_parse(char **words, struct doctor_options *options);

#endif
