/* The few things that cost most, and what to try about each. */
#ifndef ANALYSIS_REPORT_FINDINGS_H
#define ANALYSIS_REPORT_FINDINGS_H

#include "analysis/report/report.h"

void findings_make(struct report *report, const struct history *history);

#endif
