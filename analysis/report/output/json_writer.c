#include "analysis/report/output/json_writer.h"

#include "analysis/report/words.h"

/* Members of the two outermost levels start a line each. */
#define DEEPEST_BREAK 2

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma) {
        putc_unlocked(',', json->file);
    }
    if (json->depth > 0 && json->depth <= DEEPEST_BREAK) {
        fputs_unlocked(json->depth == 1 ? "\n " : "\n  ", json->file);
    }
    if (key != NULL) {
        putc_unlocked('"', json->file);
        fputs_unlocked(key, json->file);
        fputs_unlocked("\":", json->file);
    }
    json->needs_comma = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putc_unlocked(bracket, json->file);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    json->needs_comma = true;
    if (--json->depth == 0) {
        fprintf(json->file, "\n%c\n", bracket);
    } else {
        putc_unlocked(bracket, json->file);
    }
}

void json_text(struct json *json, const char *key, const char *text)
{
    if (text == NULL) {
        json_null(json, key);
        return;
    }
    begin_value(json, key);
    putc_unlocked('"', json->file);
    for (const char *at = text; *at != '\0';) {
        if (json->longest_text != 0 && (size_t)(at - text) >= json->longest_text) {
            fputs_unlocked("...", json->file);
            break;
        }
        uint32_t code;
        size_t length = read_character(at, &code);
        if (length == 0) {
            fputs_unlocked("\\ufffd", json->file);
        } else if (code == '"' || code == '\\') {
            fprintf(json->file, "\\%c", (char)code);
        } else if (code == '<' || steers_display(code)) {
            fprintf(json->file, "\\u%04x", code);
        } else {
            fwrite_unlocked(at, 1, length, json->file);
        }
        at += length > 0 ? length : 1;
    }
    putc_unlocked('"', json->file);
}

/* printf would take most of the time of a large export. */
static void put_digits(FILE *file, uint64_t number, size_t least_digits)
{
    char digits[20];
    size_t count = 0;
    for (; number > 0 || count < least_digits; number /= 10) {
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    }
    fwrite_unlocked(digits + sizeof digits - count, 1, count, file);
}

void json_number(struct json *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    put_digits(json->file, number, 1);
}

void json_number_if(struct json *json, const char *key, bool is_known, uint64_t number)
{
    if (is_known) {
        json_number(json, key, number);
    } else {
        json_null(json, key);
    }
}

void json_thousandths(struct json *json, const char *key, uint64_t thousandths)
{
    json_number(json, key, thousandths / 1000);
    putc_unlocked('.', json->file);
    put_digits(json->file, thousandths % 1000, 3);
}

void json_fraction_if(struct json *json, const char *key, bool is_known, double fraction)
{
    begin_value(json, key);
    fprintf(json->file, is_known ? "%.9g" : "null", fraction);
}

void json_difference(struct json *json, const char *key, uint64_t before, uint64_t after)
{
    begin_value(json, key);
    fputs_unlocked(after < before ? "-" : "", json->file);
    put_digits(json->file, after < before ? before - after : after - before, 1);
}

void json_flag(struct json *json, const char *key, bool flag)
{
    begin_value(json, key);
    fputs_unlocked(flag ? "true" : "false", json->file);
}

void json_null(struct json *json, const char *key)
{
    begin_value(json, key);
    fputs_unlocked("null", json->file);
}

bool json_open_if(struct json *json, const char *key, char bracket, bool is_known)
{
    if (is_known) {
        json_open(json, key, bracket);
    } else {
        json_null(json, key);
    }
    return is_known;
}
