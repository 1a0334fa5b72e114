/* The data from which the page draws its timeline. */
#ifndef ANALYSIS_REPORT_OUTPUT_HTML_TIMELINE_H
#define ANALYSIS_REPORT_OUTPUT_HTML_TIMELINE_H

#include "analysis/report/output/json_writer.h"
#include "analysis/report/output/sketch.h"

void html_write_timeline(struct json *json, const struct report *report,
                         const struct sketch *sketch);

#endif
