#include "common/settings.h"

#include "common/log.h"
#include "common/parse.h"
#include "common/settings_table.h"
#include "common/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define VARIABLE_PREFIX "MPIFERRY_"

const char *setting_given(const struct flag *setting)
{
    const char *text = getenv(setting->variable);
    return text != NULL && *text != '\0' ? text : NULL;
}

bool settings_load(void)
{
    for (size_t i = 0; i < settings_count; i++) {
        const struct flag *setting = &settings_table[i];
        const char *text = setting_given(setting);
        if (text != NULL && !flag_assign(setting, setting->variable, text)) {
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
