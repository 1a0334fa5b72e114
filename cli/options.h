/* The values of the flags that are not settings. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/program.h"

#include <stdint.h>

struct options {
    bool help;
    enum mpi_family mpi; /* FAMILY_UNKNOWN: it is found out */

    bool json;
    const char *html;     /* or null */
    const char *perfetto; /* or null */
    uint64_t top;
    uint64_t from; /* nanoseconds */
    uint64_t to;
    const char *phase;      /* or null */
    uint64_t history_limit; /* bytes */
    uint64_t threshold;     /* billionths of a percent */

    const char *recover_to; /* null: the job's own folder */

    const char *launcher; /* in a shell's syntax */
    unsigned families;
    uint64_t jobs;       /* side by side; 0: by the number of cores */
    uint64_t patience;   /* seconds for one call */
    uint64_t time_limit; /* seconds for all */
};

/* Holds the defaults until the command line is read. */
extern struct options options;

#endif
