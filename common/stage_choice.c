#include "common/stage_choice.h"

#include "common/array.h"
#include "common/parse.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define NEGATION "no-"

static const char *const base_names[] = {"auto", "always", "never"};

static bool take_item(const char *item, struct stage_choice *choice, bool *has_base)
{
    unsigned index;
    if (!*has_base && parse_word(item, base_names, COUNT_OF(base_names), &index)) {
        choice->base = index;
        *has_base = true;
        return true;
    }
    item += strspn(item, " \t");
    bool is_negated = strncasecmp(item, NEGATION, strlen(NEGATION)) == 0;
    if (!parse_word(item + (is_negated ? strlen(NEGATION) : 0), family_names, FAMILY_COUNT,
                    &index)) {
        return false;
    }
    *(is_negated ? &choice->passed : &choice->staged) |= 1U << index;
    return true;
}

bool stage_choice_parse(const char *text, struct stage_choice *choice)
{
    struct stage_choice found = {STAGE_AUTO, 0, 0};
    bool has_base = false;
    do {
        char item[64];
        size_t length = strcspn(text, ",");
        snprintf(item, sizeof item, "%.*s", (int)length, text);
        if (length >= sizeof item || !take_item(item, &found, &has_base)) {
            return false;
        }
        text += length;
    } while (*text++ == ',');
    if ((found.staged & found.passed) != 0 ||
        ((found.staged & WINDOW_FAMILIES) != 0 && (found.passed & WINDOW_FAMILIES) != 0)) {
        return false;
    }
    found.base = has_base || found.staged == 0 ? found.base : STAGE_NEVER;
    *choice = found;
    return true;
}

struct families_text stage_choice_text(const struct stage_choice *choice)
{
    struct families_text list = {""};
    if (choice->base != STAGE_NEVER || choice->staged == 0) {
        snprintf(list.text, sizeof list.text, "%s", base_names[choice->base]);
    }
    for (int i = 0; i < FAMILY_COUNT; i++) {
        size_t used = strlen(list.text);
        if ((choice->staged | choice->passed) & 1U << i) {
            snprintf(list.text + used, sizeof list.text - used, "%s%s%s", used > 0 ? "," : "",
                     choice->passed & 1U << i ? NEGATION : "", family_names[i]);
        }
    }
    return list;
}
