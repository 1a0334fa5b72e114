/* The report as one HTML file that needs no network. */
#ifndef ANALYSIS_REPORT_OUTPUT_HTML_H
#define ANALYSIS_REPORT_OUTPUT_HTML_H

#include "analysis/report/output/sketch.h"

#include <stdio.h>

void html_write(FILE *file, const struct report *report, const struct sketch *sketch);

#endif
