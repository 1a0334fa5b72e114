#include "common/flag.h"

#include "common/log.h"
#include "common/parse.h"
#include "common/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *placeholder;
    const char *allowed; /* the flag's words or its bound follow */
} types[] = {
    [VALUE_NONE] = {"", "no value"},
    [VALUE_SWITCH] = {"on|off", "on or off (or 1/0, yes/no, true/false)"},
    [VALUE_FOLDER] = {"DIR", "the name of a folder"},
    [VALUE_FILE] = {"FILE", "the name of a file"},
    [VALUE_NAME] = {"NAME", "a name"},
    [VALUE_COMMAND] = {"COMMAND", "a command"},
    [VALUE_RANKS] = {"RANKS", "all, or ranks and ranges such as 0,4-7"},
    [VALUE_CHOICE] = {"", "one of "},
    [VALUE_LIST] = {"LIST", "all, or a list with commas of "},
    [VALUE_STAGE] = {"auto|always|never|FAMILIES",
                     "one of auto, always, never, or a list such as auto,io,no-reductions that "
                     "does not contradict itself; the families are "},
    [VALUE_DEPTH] = {"DEPTH", "a number of frames from 0"},
    [VALUE_COUNT] = {"N", "a whole number from 1"},
    [VALUE_SIZE] = {"SIZE", "a size such as 4096, 64K, 512M or 2GiB"},
    [VALUE_LIMIT] = {"auto|SIZE", "auto, or a size such as 4096, 64K, 512M or 2GiB"},
    [VALUE_MOMENT] = {"SECONDS", "seconds, such as 1.5"},
    [VALUE_PERCENT] = {"PERCENT", "a number, such as 2.5"},
};

static void append(struct flag_text *to, const char *text)
{
    size_t used = strlen(to->text);
    snprintf(to->text + used, sizeof to->text - used, "%s", text);
}

static void append_words(struct flag_text *to, const struct flag *flag, const char *between)
{
    for (size_t i = 0; i < flag->word_count; i++) {
        append(to, i == 0 ? "" : between);
        append(to, flag->words[i]);
    }
}

struct flag_text flag_placeholder(const struct flag *flag)
{
    struct flag_text shown = {""};
    append(&shown, flag->placeholder != NULL ? flag->placeholder : types[flag->type].placeholder);
    if (flag->type == VALUE_CHOICE) {
        append_words(&shown, flag, "|");
    }
    return shown;
}

struct flag_text flag_allowed_values(const struct flag *flag)
{
    struct flag_text allowed = {""};
    const char *start = types[flag->type].allowed;
    if (flag->most != 0) {
        snprintf(allowed.text, sizeof allowed.text, "%s to %" PRIu64, start, flag->most);
    } else {
        append(&allowed, start);
        append(&allowed, flag->type == VALUE_COUNT ? " up" : "");
        append_words(&allowed, flag, ", ");
    }
    return allowed;
}

static bool parse_bounded(const struct flag *flag, const char *text, uint64_t *number)
{
    return parse_number(text, number) && (flag->most == 0 || *number <= flag->most);
}

static bool parse_depth(const struct flag *flag, const char *text, unsigned *depth)
{
    bool wanted;
    uint64_t number;
    if (parse_switch(text, &wanted)) {
        number = wanted;
    } else if (!parse_bounded(flag, text, &number)) {
        return false;
    }
    *depth = (unsigned)number;
    return true;
}

static bool parse_value(const struct flag *flag, const char *text)
{
    switch (flag->type) {
    case VALUE_NONE:
    case VALUE_SWITCH:
        return parse_switch(text, flag->value);
    case VALUE_FOLDER:
    case VALUE_NAME:
    case VALUE_FILE:
        *(const char **)flag->value = text;
        return *text != '\0';
    case VALUE_COMMAND:
        *(const char **)flag->value = text;
        return text[strspn(text, " \t")] != '\0';
    case VALUE_RANKS:
        if (!parse_ranges(text, 0, &(bool){false})) {
            return false;
        }
        *(const char **)flag->value = strcasecmp(text, "all") == 0 ? NULL : text;
        return true;
    case VALUE_CHOICE:
        return parse_word(text, flag->words, flag->word_count, flag->value);
    case VALUE_LIST:
        return parse_words(text, flag->words, flag->word_count, flag->value);
    case VALUE_STAGE:
        return stage_choice_parse(text, flag->value);
    case VALUE_DEPTH:
        return parse_depth(flag, text, flag->value);
    case VALUE_COUNT:
        return parse_bounded(flag, text, flag->value) && *(uint64_t *)flag->value > 0;
    case VALUE_SIZE:
        return parse_size(text, flag->value);
    case VALUE_LIMIT:
        if (strcasecmp(text, "auto") != 0) {
            return parse_size(text, flag->value);
        }
        *(uint64_t *)flag->value = LIMIT_AUTO;
        return true;
    case VALUE_MOMENT:
    case VALUE_PERCENT:
        return parse_seconds(text, flag->value);
    }
    return false;
}

bool flag_assign(const struct flag *flag, const char *source, const char *text)
{
    if (parse_value(flag, text)) {
        return true;
    }
    log_error("%s cannot be '%.200s'; give %s", source, text, flag_allowed_values(flag).text);
    return false;
}
