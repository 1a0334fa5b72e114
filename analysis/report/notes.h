/* What a reader must know about the source before trusting the figures. */
#ifndef ANALYSIS_REPORT_NOTES_H
#define ANALYSIS_REPORT_NOTES_H

#include "analysis/report/report.h"

void notes_make(struct report *report);

#endif
