#include "common/diagnosis.h"

const char *const probed_memory_names[PROBED_MEMORY_COUNT] = {
    "host", "device", "mixed", "managed", "pool", "vmm",
};

const char *const finding_names[FINDING_COUNT] = {
    "untried", "works", "crashes", "hangs", "wrong-data", "error",
};

/* A change to these, or to what the probe tries, needs a new DIAGNOSIS_FORMAT. */
const int probed_sizes[PROBED_SIZE_COUNT] = {8, 8 << 10, 16 << 10, 256 << 10, 2 << 20};
const char *const probed_size_names[PROBED_SIZE_COUNT] = {"8 B", "8 KiB", "16 KiB", "256 KiB",
                                                          "2 MiB"};

enum finding diagnosis_row(const struct diagnosis *diagnosis, int family, int memory)
{
    for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
        if (diagnosis->findings[family][memory][size] != FINDING_WORKS) {
            return diagnosis->findings[family][memory][size];
        }
    }
    return FINDING_WORKS;
}

struct staged_families diagnosis_verdict(const struct diagnosis *diagnosis)
{
    struct staged_families staged = {{0}};
    for (int family = 0; family < FAMILY_OTHER; family++) {
        for (int memory = 0; memory < PROBED_MEMORY_COUNT; memory++) {
            if (diagnosis_row(diagnosis, family, memory) == FINDING_WORKS) {
                continue;
            }
            if (memory <= PROBED_MIXED) {
                staged_add(&staged, 1U << family);
            } else {
                staged.of[memory == PROBED_MANAGED ? ALLOCATOR_MANAGED : ALLOCATOR_POOL_OR_VMM] |=
                    1U << family;
            }
        }
    }
    /* A call with a derived type belongs to one of these too. */
    for (int i = 0; i < ALLOCATOR_COUNT; i++) {
        if ((staged.of[i] & TRUSTED_FAMILIES) == TRUSTED_FAMILIES) {
            staged.of[i] |= FAMILY_BIT(DERIVED_TYPES);
        }
    }
    staged_add(&staged, FAMILY_BIT(OTHER));
    return staged;
}
