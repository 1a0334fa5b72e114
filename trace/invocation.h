/* How the process was started. Both print words as a shell would take them, on one line. */
#ifndef TRACE_INVOCATION_H
#define TRACE_INVOCATION_H

#include <stdio.h>

/* A long one is cut, and ends in "...". */
void print_command_line(FILE *file);

/* The settings that the user gave, as flags of `mpiferry run`. */
void print_given_settings(FILE *file);

#endif
