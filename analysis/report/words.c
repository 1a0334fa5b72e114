#include "analysis/report/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct words time_words(uint64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    double value = (double)nanoseconds;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++) {
        value /= 1000;
    }
    int decimals = unit == 0 ? 0 : (value < 99.95) + (value < 9.995);
    struct words words;
    snprintf(words.text, sizeof words.text, "%.*f %s", decimals, value, units[unit]);
    return words;
}

struct words percent_words(uint64_t part, uint64_t whole)
{
    struct words words;
    snprintf(words.text, sizeof words.text, "%.1f%%",
             whole == 0 ? 0 : 100.0 * (double)part / (double)whole);
    return words;
}

struct words fraction_words(double fraction)
{
    struct words words;
    snprintf(words.text, sizeof words.text, "%.0f%%", 100 * fraction);
    return words;
}

struct words count_words(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct words words;
    char *out = words.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) {
            *out++ = ',';
        }
        *out++ = digits[i];
    }
    *out = '\0';
    return words;
}

struct words place_words(struct code_place place)
{
    const char *slash = strrchr(place.file, '/');
    const char *file = slash != NULL ? slash + 1 : place.file;
    struct words words;
    if (place.line != 0) {
        snprintf(words.text, sizeof words.text, "%.100s:%" PRIu32, file, place.line);
    } else if (*place.function != '\0' && *file != '\0' && strstr(place.function, file) == NULL) {
        snprintf(words.text, sizeof words.text, "%.60s (%.60s)", place.function, file);
    } else {
        snprintf(words.text, sizeof words.text, "%.100s", *place.function ? place.function : file);
    }
    return words;
}

struct words site_words(const struct site *site)
{
    struct words place = place_words(site_place(site));
    const char *link = site->line != 0 ? " at " : " in ";
    struct words words;
    snprintf(words.text, sizeof words.text, "%.80s%s%.150s", site->call,
             place.text[0] != '\0' ? link : "", place.text);
    return words;
}

size_t read_character(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80) {
        return 1;
    }
    if (*code < 0xc0 || *code >= 0xf8) {
        return 0;
    }
    size_t length = 2 + (size_t)(*code >= 0xe0) + (size_t)(*code >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

bool steers_display(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}
