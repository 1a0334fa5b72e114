/* Goes through a trace once. Besides the history, its memory grows only with what is in flight. */
#ifndef ANALYSIS_REPORT_REPLAY_REPLAY_H
#define ANALYSIS_REPORT_REPLAY_REPLAY_H

#include "analysis/report/history/history.h"
#include "analysis/report/views.h"

/* False after one line with the cause. */
bool replay_trace(struct report *report, const struct views *views, struct history *history);

#endif
