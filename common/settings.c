#include "common/settings.h"

#include "common/log.h"
#include "common/parse.h"
#include "common/settings_table.h"
#include "common/spelling.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define VARIABLE_PREFIX "MPIFERRY_"

static void append(struct setting_values *values, const char *text)
{
    size_t used = strlen(values->text);
    snprintf(values->text + used, sizeof values->text - used, "%s", text);
}

static void append_words(struct setting_values *values, const struct setting *setting,
                         const char *between)
{
    for (size_t i = 0; i < setting->word_count; i++) {
        append(values, i == 0 ? "" : between);
        append(values, setting->words[i]);
    }
}

struct setting_values setting_values(const struct setting *setting)
{
    static const char *const placeholders[] = {
        [SETTING_FOLDER] = "DIR",      [SETTING_CHOICE] = "",
        [SETTING_SWITCH] = "on|off",   [SETTING_DEPTH] = "DEPTH",
        [SETTING_SIZE] = "SIZE",       [SETTING_RANKS] = "RANKS",
        [SETTING_GROUPS] = "GROUPS",   [SETTING_STAGE] = "auto|always|never|FAMILIES",
        [SETTING_LIMIT] = "auto|SIZE",
    };
    struct setting_values values = {""};
    append(&values, placeholders[setting->type]);
    if (setting->type == SETTING_CHOICE) {
        append_words(&values, setting, "|");
    }
    return values;
}

static bool parse_depth(const char *text, unsigned *depth)
{
    bool wanted;
    uint64_t number;
    if (parse_switch(text, &wanted)) {
        number = wanted;
    } else if (!parse_number(text, &number) || number > CALL_SITES_MAX) {
        return false;
    }
    *depth = (unsigned)number;
    return true;
}

static bool parse_value(const struct setting *setting, const char *text)
{
    switch (setting->type) {
    case SETTING_CHOICE:
        return parse_word(text, setting->words, setting->word_count, setting->value);
    case SETTING_GROUPS:
        return parse_words(text, setting->words, setting->word_count, setting->value);
    case SETTING_STAGE:
        return stage_choice_parse(text, setting->value);
    case SETTING_SWITCH:
        return parse_switch(text, setting->value);
    case SETTING_DEPTH:
        return parse_depth(text, setting->value);
    case SETTING_SIZE:
        return parse_size(text, setting->value);
    case SETTING_LIMIT:
        if (strcasecmp(text, "auto") != 0) {
            return parse_size(text, setting->value);
        }
        *(uint64_t *)setting->value = LIMIT_AUTO;
        return true;
    case SETTING_RANKS:
        if (!parse_ranges(text, 0, &(bool){false})) {
            return false;
        }
        *(const char **)setting->value = strcasecmp(text, "all") == 0 ? NULL : text;
        return true;
    case SETTING_FOLDER:
        *(const char **)setting->value = text;
        return *text != '\0';
    }
    return false;
}

bool setting_assign(const struct setting *setting, const char *source, const char *text)
{
    static const char *const cures[] = {
        [SETTING_FOLDER] = "the name of a folder",
        [SETTING_CHOICE] = "one of ",
        [SETTING_SWITCH] = "on or off (or 1/0, yes/no, true/false)",
        [SETTING_DEPTH] = "a number of frames from 0 to ",
        [SETTING_SIZE] = "a size such as 4096, 64K, 512M or 2GiB",
        [SETTING_LIMIT] = "auto, or a size such as 4096, 64K, 512M or 2GiB",
        [SETTING_RANKS] = "all, or ranks and ranges such as 0,4-7",
        [SETTING_GROUPS] = "all, or a list with commas of ",
        [SETTING_STAGE] = ("one of auto, always, never, or a list such as auto,io,no-reductions "
                           "that does not contradict itself; the families are "),
    };
    if (parse_value(setting, text)) {
        return true;
    }
    struct setting_values allowed = {""};
    append_words(&allowed, setting, ", ");
    if (setting->type == SETTING_DEPTH) {
        snprintf(allowed.text, sizeof allowed.text, "%d", CALL_SITES_MAX);
    }
    log_error("%s cannot be '%.200s'; give %s%s", source, text, cures[setting->type], allowed.text);
    return false;
}

const char *setting_given(const struct setting *setting)
{
    const char *text = getenv(setting->variable);
    return text != NULL && *text != '\0' ? text : NULL;
}

bool settings_load(void)
{
    for (size_t i = 0; i < settings_count; i++) {
        const struct setting *setting = &settings_table[i];
        const char *text = setting_given(setting);
        if (text != NULL && !setting_assign(setting, setting->variable, text)) {
            return false;
        }
    }
    return true;
}

static void warn_if_unknown(const char *name, size_t length)
{
    struct spelling spelling = {.typed = name, .typed_length = length};
    for (size_t i = 0; i < settings_count; i++) {
        const char *known = settings_table[i].variable;
        if (strlen(known) == length && strncmp(name, known, length) == 0) {
            return;
        }
        spelling_consider(&spelling, known);
    }
    log_warning("%.*s is not a setting and is ignored; did you mean %s?", (int)length, name,
                spelling.nearest);
}

void settings_warn_of_unknown_names(void)
{
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        if (strncasecmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) == 0) {
            warn_if_unknown(*entry, strcspn(*entry, "="));
        }
    }
}

bool settings_record_rank(int rank)
{
    bool is_among = true;
    if (settings.record_ranks != NULL) {
        parse_ranges(settings.record_ranks, (uint64_t)rank, &is_among);
    }
    return is_among;
}
