/* The families of calls that doctor probes and that staging is chosen for. */
#ifndef COMMON_FAMILIES_H
#define COMMON_FAMILIES_H

enum call_family {
    FAMILY_POINT_TO_POINT,
    FAMILY_DERIVED_TYPES,
    FAMILY_COLLECTIVES,
    FAMILY_NONBLOCKING_COLLECTIVES,
    FAMILY_REDUCTIONS,
    FAMILY_NONBLOCKING_REDUCTIONS,
    FAMILY_PUT_GET,
    FAMILY_ATOMICS,
    FAMILY_IO,
    FAMILY_OTHER, /* whatever the probe does not try; those above are probed */
    FAMILY_COUNT
};

/* Sets of families have a bit for each. */
#define FAMILY_BIT(name) (1U << FAMILY_##name)
#define ALL_FAMILIES (FAMILY_BIT(COUNT) - 1)
#define PROBED_FAMILIES (FAMILY_BIT(OTHER) - 1)
/* A window serves both, so they are staged together or not at all. */
#define WINDOW_FAMILIES (FAMILY_BIT(PUT_GET) | FAMILY_BIT(ATOMICS))

extern const char *const family_names[FAMILY_COUNT];

/* The kinds of GPU memory that the layer can tell apart in a call. */
enum allocator {
    ALLOCATOR_DEVICE,
    ALLOCATOR_MANAGED,
    ALLOCATOR_POOL_OR_VMM,
    ALLOCATOR_COUNT
};

struct staged_families {
    unsigned of[ALLOCATOR_COUNT];
};

void staged_add(struct staged_families *staged, unsigned families);

/* The families that are staged for some kind of memory, and for every kind. */
unsigned staged_for_any(const struct staged_families *staged);
unsigned staged_for_all(const struct staged_families *staged);

struct families_text {
    char text[512];
};

/* What is not staged, as in "point-to-point, io (device memory only)". Empty if all is. */
struct families_text unstaged_text(const struct staged_families *staged);

#endif
