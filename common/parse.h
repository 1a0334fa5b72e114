/* The syntax of users' values. Letter case never matters; false leaves the result as it was. */
#ifndef COMMON_PARSE_H
#define COMMON_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 1/0, on/off, yes/no, true/false. */
bool parse_switch(const char *text, bool *value);

/* Decimal digits alone. */
bool parse_number(const char *text, uint64_t *value);

/* Bytes, or a number with K, M, G or T, as in 64M, 64MB, 64MiB and 1.5G: all powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

/* As in 1.5, up to a thousand million. */
bool parse_seconds(const char *text, uint64_t *nanoseconds);

/* One of `count` words. */
bool parse_word(const char *text, const char *const *words, size_t count, unsigned *index);

/* Such words between commas, or "all": a bit for each. */
bool parse_words(const char *text, const char *const *words, size_t count, unsigned *bits);

/* Numbers and ranges between commas, as in 0,4-7, or "all". Says whether `number` is among them. */
bool parse_ranges(const char *text, uint64_t number, bool *is_among);

#endif
