/* summary.tsv: the totals of the calls that are on no timeline. */
#ifndef TRACE_CONVERT_SUMMARY_H
#define TRACE_CONVERT_SUMMARY_H

#include "trace/convert/references.h"
#include "trace/convert/timing.h"

#include <stdio.h>

/* Writes the rank's rows, if it has any, to a file of its own in the draft folder. */
void summary_write_rank(struct references *references, const struct timing *timing,
                        const char *draft);

/* Joins those files under a heading. */
void summary_join(const char *draft, int job_size, const struct process_facts *job,
                  const struct catalog *catalog, const struct rank_journal *witness);

/* Writes users' text with backslash escapes for what would break a line or steer a terminal. */
void print_escaped(FILE *file, const char *text);

#endif
