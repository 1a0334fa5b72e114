/* Puts what the history's analyses have charged to the ranks and sites into tables. */
#ifndef ANALYSIS_REPORT_CAUSES_H
#define ANALYSIS_REPORT_CAUSES_H

#include "analysis/report/report.h"

/* Once the ranks' costs have been added up. */
void causes_list(struct report *report);

#endif
