/* A diff as text and as JSON; docs/diff.md gives the keys. The threshold is in percent. */
#ifndef ANALYSIS_DIFF_OUTPUT_H
#define ANALYSIS_DIFF_OUTPUT_H

#include "analysis/diff/diff.h"

void diff_print_text(const struct diff *diff, double threshold, size_t rows);
void diff_print_json(const struct diff *diff, double threshold);

#endif
