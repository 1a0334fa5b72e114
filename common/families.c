#include "common/families.h"

#include <stdio.h>
#include <string.h>

const char *const family_names[FAMILY_COUNT] = {
    "point-to-point",
    "derived-types",
    "collectives",
    "nonblocking-collectives",
    "reductions",
    "nonblocking-reductions",
    "put-get",
    "atomics",
    "io",
    "other",
};

void staged_add(struct staged_families *staged, unsigned families)
{
    for (int i = 0; i < ALLOCATOR_COUNT; i++) {
        staged->of[i] |= families;
        staged->of[i] |= staged->of[i] & WINDOW_FAMILIES ? WINDOW_FAMILIES : 0;
    }
}

unsigned staged_for_any(const struct staged_families *staged)
{
    unsigned families = 0;
    for (int i = 0; i < ALLOCATOR_COUNT; i++) {
        families |= staged->of[i];
    }
    return families;
}

unsigned staged_for_all(const struct staged_families *staged)
{
    unsigned families = ALL_FAMILIES;
    for (int i = 0; i < ALLOCATOR_COUNT; i++) {
        families &= staged->of[i];
    }
    return families;
}

static const char *exceptions(const struct staged_families *staged, unsigned family)
{
    if (staged->of[ALLOCATOR_MANAGED] & family) {
        return staged->of[ALLOCATOR_POOL_OR_VMM] & family ? " (device memory only)"
                                                          : " (not managed memory)";
    }
    return staged->of[ALLOCATOR_POOL_OR_VMM] & family ? " (not pool or VMM memory)" : "";
}

struct families_text unstaged_text(const struct staged_families *staged)
{
    struct families_text list = {""};
    for (int i = 0; i < FAMILY_COUNT; i++) {
        size_t used = strlen(list.text);
        if ((staged_for_all(staged) & 1U << i) == 0) {
            snprintf(list.text + used, sizeof list.text - used, "%s%s%s", used > 0 ? ", " : "",
                     family_names[i], exceptions(staged, 1U << i));
        }
    }
    return list;
}
