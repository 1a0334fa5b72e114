/* The GPUs and the kernels in JSON. */
#ifndef ANALYSIS_REPORT_OUTPUT_JSON_GPUS_H
#define ANALYSIS_REPORT_OUTPUT_JSON_GPUS_H

#include "analysis/report/output/json_writer.h"
#include "analysis/report/report.h"

void json_write_gpus(struct json *json, const struct report *report, size_t rows);

#endif
