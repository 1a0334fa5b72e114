/* A site in JSON. */
#ifndef ANALYSIS_REPORT_OUTPUT_JSON_PLACE_H
#define ANALYSIS_REPORT_OUTPUT_JSON_PLACE_H

#include "analysis/report/output/json_writer.h"
#include "analysis/report/report.h"

/* Both as members of the open object. */
void json_code_place(struct json *json, struct code_place place);
void json_place(struct json *json, const struct site *site);

/* As an object of its own, or null. */
void json_place_object(struct json *json, const char *key, const struct site *site);

#endif
