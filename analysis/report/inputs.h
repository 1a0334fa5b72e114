/* The files of the job that is reported on, which no output may take the place of. */
#ifndef ANALYSIS_REPORT_INPUTS_H
#define ANALYSIS_REPORT_INPUTS_H

#include "analysis/report/report.h"

/* Whether writing to `path`, which need not exist, would change or add to the job's trace, summary
 * or journals, by any name or link. The report must be open. */
bool inputs_include(const struct report *report, const char *path);

#endif
