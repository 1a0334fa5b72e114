/* The efficiencies that POP, the Performance Optimisation and Productivity centre, defines. */
#ifndef ANALYSIS_REPORT_EFFICIENCY_H
#define ANALYSIS_REPORT_EFFICIENCY_H

#include "analysis/report/report.h"

/* Counts one rank, with its time outside MPI and the time that it had. */
void usage_add(struct usage *usage, uint64_t useful, uint64_t elapsed);

/* `ideal` is the elapsed time on an ideal network, or null. */
struct efficiency efficiency_of(struct usage usage, const uint64_t *ideal);

/* The job's, once the ranks' costs have been added up. */
void efficiency_measure(struct report *report);

#endif
