/* The report as JSON; docs/report.md gives the keys. */
#ifndef ANALYSIS_REPORT_OUTPUT_JSON_H
#define ANALYSIS_REPORT_OUTPUT_JSON_H

#include "analysis/report/output/json_writer.h"
#include "analysis/report/report.h"

/* What keeps the page small. */
struct json_limits {
    size_t rows;        /* of each table */
    int ranks_per_cell; /* of the matrix, along each side */
};

#define JSON_WHOLE ((struct json_limits){SIZE_MAX, 1})

void json_write_report(struct json *json, const char *key, const struct report *report,
                       struct json_limits limits);

#endif
