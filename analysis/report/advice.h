/* What to try about a finding, and what that would gain. */
#ifndef ANALYSIS_REPORT_ADVICE_H
#define ANALYSIS_REPORT_ADVICE_H

#include "analysis/report/report.h"

void advice_give(struct report *report, const struct history *history);

#endif
