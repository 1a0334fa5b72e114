/* The text's lines on why the run took its time, and what a change would gain. */
#ifndef ANALYSIS_REPORT_OUTPUT_TEXT_CAUSES_H
#define ANALYSIS_REPORT_OUTPUT_TEXT_CAUSES_H

#include "analysis/report/report.h"

void text_print_causes(const struct report *report, size_t rows);

#endif
