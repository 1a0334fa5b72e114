/* Fills a report from what a job left: a trace, a summary, or both. */
#ifndef ANALYSIS_REPORT_SOURCES_H
#define ANALYSIS_REPORT_SOURCES_H

#include "analysis/report/views.h"

/* `path` is the folder, the trace's anchor or the summary. Reads all but the trace's events. False
 * after one line with the cause; the report must be freed either way. */
bool report_open(struct report *report, const char *path, struct selection selection);

/* Reads the events, if there are any, and concludes. False after one line with the cause. */
bool report_read(struct report *report, const struct views *views);

#endif
