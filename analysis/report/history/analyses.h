/* What is worked out from the history. Each puts its results into the report, apart from the
 * others', so that they can run side by side. */
#ifndef ANALYSIS_REPORT_HISTORY_ANALYSES_H
#define ANALYSIS_REPORT_HISTORY_ANALYSES_H

#include "analysis/report/history/history.h"

/* All those that the trace allows. It changes the order of the waits. */
void history_analyse(struct history *history);

void what_if_find(const struct history *history, enum change change);

/* By how much a change would shorten the run. With a `site`, the change is made only there. */
uint64_t what_if_gain(const struct history *history, enum change change, const struct site *site);

void critical_path_find(const struct history *history);
void iterations_find(const struct history *history);
void delays_find(struct history *history);

#endif
