/* Writes JSON that is also safe inside an HTML script element, whatever bytes its texts hold.
 * A key is null for an element of an array. */
#ifndef ANALYSIS_REPORT_OUTPUT_JSON_WRITER_H
#define ANALYSIS_REPORT_OUTPUT_JSON_WRITER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *file;
    size_t longest_text; /* longer ones are cut; 0 for no limit */
    int depth;
    bool needs_comma;
};

/* `bracket` is one of { [ ] }. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
/* False, with a null written, if it is not known. */
bool json_open_if(struct json *json, const char *key, char bracket, bool is_known);

/* A null text is written as null. */
void json_text(struct json *json, const char *key, const char *text);
void json_number(struct json *json, const char *key, uint64_t number);
void json_number_if(struct json *json, const char *key, bool is_known, uint64_t number);
void json_thousandths(struct json *json, const char *key, uint64_t thousandths);
void json_fraction_if(struct json *json, const char *key, bool is_known, double fraction);
void json_difference(struct json *json, const char *key, uint64_t before, uint64_t after);
void json_flag(struct json *json, const char *key, bool flag);
void json_null(struct json *json, const char *key);

#endif
