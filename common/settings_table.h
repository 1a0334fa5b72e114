/* The one list of settings, behind the variables, the flags of `mpiferry run` and all help. */
#ifndef COMMON_SETTINGS_TABLE_H
#define COMMON_SETTINGS_TABLE_H

#include <stdbool.h>
#include <stddef.h>

enum setting_type {
    SETTING_FOLDER,
    SETTING_CHOICE,
    SETTING_SWITCH,
    SETTING_DEPTH,
    SETTING_SIZE,
    SETTING_LIMIT, /* a size, or auto */
    SETTING_RANKS,
    SETTING_GROUPS,
    SETTING_STAGE,
};

struct setting {
    const char *flag;
    const char *short_flag; /* or null */
    const char *variable;
    enum setting_type type;
    bool flag_stands_alone; /* a switch whose flag needs no value */
    const char *const *words;
    size_t word_count;
    const char *default_text;
    void *value; /* a field of `settings` */
    const char *help;
};

extern const struct setting settings_table[];
extern const size_t settings_count;

struct setting_values {
    char text[256];
};

/* For help, as in "auto|always|never" and "SIZE". */
struct setting_values setting_values(const struct setting *setting);

/* What the variable holds; null if it is unset or empty. */
const char *setting_given(const struct setting *setting);

/* Keeps `text`. False, after one line that names `source`, if it is not a value of the setting. */
bool setting_assign(const struct setting *setting, const char *source, const char *text);

#endif
