/* The text's table of kernels, and its lines on the GPUs. */
#ifndef ANALYSIS_REPORT_OUTPUT_TEXT_GPUS_H
#define ANALYSIS_REPORT_OUTPUT_TEXT_GPUS_H

#include "analysis/report/report.h"

void text_print_kernels(const struct report *report, size_t rows);
void text_print_gpus(const struct report *report);

#endif
