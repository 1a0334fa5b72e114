/* The report as one screen of text. */
#ifndef ANALYSIS_REPORT_OUTPUT_TEXT_H
#define ANALYSIS_REPORT_OUTPUT_TEXT_H

#include "analysis/report/report.h"

/* `rows` bounds each table, and the findings. */
void text_print_report(const struct report *report, size_t rows);

#endif
