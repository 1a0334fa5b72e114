/* Splits a site that is reached from several lines, such as one in a wrapper, by its callers. */
#ifndef ANALYSIS_REPORT_CALLERS_H
#define ANALYSIS_REPORT_CALLERS_H

#include "analysis/report/report.h"

/* What is not known is empty, or 0. The texts last as long as the archive. */
struct code_place code_place_of(const struct definitions *definitions,
                                const struct calling_context *context);

/* Where the calls with that stack are counted; null if the stack has only the site's own frame. */
struct stack_use *callers_find_stack(struct report *report, struct site *site,
                                     const struct calling_context *context);

/* Once all calls have been counted. */
void callers_list(struct report *report);

#endif
