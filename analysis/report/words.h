/* Figures and places, for people. */
#ifndef ANALYSIS_REPORT_WORDS_H
#define ANALYSIS_REPORT_WORDS_H

#include "analysis/report/report.h"

struct words {
    char text[256];
};

/* "1.25 ms" */
struct words time_words(uint64_t nanoseconds);
/* "12.5%" */
struct words percent_words(uint64_t part, uint64_t whole);
/* "13%" */
struct words fraction_words(double fraction);
/* "1,250" */
struct words count_words(uint64_t count);
/* "halo.c:41", or else the function; may be empty. */
struct words place_words(struct code_place place);
/* "MPI_Send at halo.c:41" */
struct words site_words(const struct site *site);

/* The length of the UTF-8 character that `text` starts with, or 0 if there is no valid one. */
size_t read_character(const char *text, uint32_t *code);

/* Control characters, line breaks, and the marks that turn text round. */
bool steers_display(uint32_t code);

#endif
