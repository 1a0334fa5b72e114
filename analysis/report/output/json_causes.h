/* The JSON's keys on why the run took its time, and what a change would gain. */
#ifndef ANALYSIS_REPORT_OUTPUT_JSON_CAUSES_H
#define ANALYSIS_REPORT_OUTPUT_JSON_CAUSES_H

#include "analysis/report/output/json_writer.h"
#include "analysis/report/report.h"

void json_write_causes(struct json *json, const struct report *report, size_t rows);

#endif
