#include "common/parse.h"

#include "common/array.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_SECONDS 1e9

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* The take_ functions move `*text` past what they read and the blanks around it. */
static bool take_number(const char **text, uint64_t *value)
{
    const char *at = skip_blanks(*text);
    if (!isdigit((unsigned char)*at)) {
        return false;
    }
    for (*value = 0; isdigit((unsigned char)*at); at++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value)) {
            return false;
        }
    }
    *text = skip_blanks(at);
    return true;
}

static bool take_word(const char **text, const char *const *words, size_t count, unsigned *index)
{
    const char *at = skip_blanks(*text);
    size_t length = strcspn(at, ", \t");
    for (unsigned i = 0; i < count; i++) {
        if (strlen(words[i]) == length && strncasecmp(at, words[i], length) == 0) {
            *index = i;
            *text = skip_blanks(at + length);
            return true;
        }
    }
    return false;
}

static bool take_sign(const char **text, char sign)
{
    bool found = **text == sign;
    *text += found;
    return found;
}

bool parse_word(const char *text, const char *const *words, size_t count, unsigned *index)
{
    unsigned found;
    if (!take_word(&text, words, count, &found) || *text != '\0') {
        return false;
    }
    *index = found;
    return true;
}

static bool is_all(const char *text)
{
    return parse_word(text, (const char *const[]){"all"}, 1, &(unsigned){0});
}

bool parse_switch(const char *text, bool *value)
{
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};
    unsigned index;
    if (!parse_word(text, words, COUNT_OF(words), &index)) {
        return false;
    }
    *value = index % 2 == 1;
    return true;
}

bool parse_number(const char *text, uint64_t *value)
{
    uint64_t number;
    if (!take_number(&text, &number) || *text != '\0') {
        return false;
    }
    *value = number;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    /* Three spellings for each power of 1024. */
    static const char *const units[] = {"",    "b", "bytes", "k",   "kb", "kib", "m",  "mb",
                                        "mib", "g", "gb",    "gib", "t",  "tb",  "tib"};
    uint64_t whole;
    if (!take_number(&text, &whole)) {
        return false;
    }
    double fraction = 0;
    if (take_sign(&text, '.')) {
        for (double worth = 1; isdigit((unsigned char)*text); text++) {
            worth /= 10;
            fraction += worth * (*text - '0');
        }
    }
    unsigned index;
    if (!parse_word(text, units, COUNT_OF(units), &index)) {
        return false;
    }
    uint64_t unit = UINT64_C(1) << (index / 3 * 10);
    if ((unit == 1 && fraction > 0) || __builtin_mul_overflow(whole, unit, &whole) ||
        __builtin_add_overflow(whole, (uint64_t)(fraction * (double)unit), &whole)) {
        return false;
    }
    *bytes = whole;
    return true;
}

bool parse_seconds(const char *text, uint64_t *nanoseconds)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end != '\0' || !(seconds >= 0 && seconds <= MOST_SECONDS)) {
        return false;
    }
    *nanoseconds = (uint64_t)(seconds * 2e9 + 1) / 2;
    return true;
}

bool parse_words(const char *text, const char *const *words, size_t count, unsigned *bits)
{
    if (is_all(text)) {
        *bits = (1U << count) - 1;
        return true;
    }
    unsigned found = 0;
    do {
        unsigned index;
        if (!take_word(&text, words, count, &index)) {
            return false;
        }
        found |= 1U << index;
    } while (take_sign(&text, ','));
    if (*text != '\0') {
        return false;
    }
    *bits = found;
    return true;
}

bool parse_ranges(const char *text, uint64_t number, bool *is_among)
{
    if (is_all(text)) {
        *is_among = true;
        return true;
    }
    bool found = false;
    do {
        uint64_t first;
        if (!take_number(&text, &first)) {
            return false;
        }
        uint64_t last = first;
        if (take_sign(&text, '-') && (!take_number(&text, &last) || last < first)) {
            return false;
        }
        found |= first <= number && number <= last;
    } while (take_sign(&text, ','));
    if (*text != '\0') {
        return false;
    }
    *is_among = found;
    return true;
}
