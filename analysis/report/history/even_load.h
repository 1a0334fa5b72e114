/* The gaps between calls as they would be if all ranks had the same work. */
#ifndef ANALYSIS_REPORT_HISTORY_EVEN_LOAD_H
#define ANALYSIS_REPORT_HISTORY_EVEN_LOAD_H

#include "analysis/report/history/history.h"

/* With a site, only the work before that one is shared. */
struct even_load *even_load_new(const struct history *history, const struct site *only);
void even_load_free(struct even_load *even);

/* By how much the gap before one of the run's calls grows. Once for each, in their order. */
double even_load_change(struct even_load *even, const struct past_thread *thread, uint32_t index);

#endif
