/* Finds the innermost of some ranges of addresses, which may nest. All zeros is an empty index. */
#ifndef TRACE_CONVERT_RANGE_INDEX_H
#define TRACE_CONVERT_RANGE_INDEX_H

#include "common/array.h"

#include <elfutils/libdw.h>

struct address_range {
    uint64_t start;
    uint64_t end;
    uint64_t precedence; /* of equal ranges, the one with the highest is found */
    union {
        const char *name;
        Dwarf_Die entry;
    };
    const struct address_range *outer;
};

struct range_index {
    ARRAY_OF(struct address_range) ranges;
    bool is_sorted;
};

/* After the last range has been added. */
void range_index_sort(struct range_index *index);

/* Null if no range holds the address. */
const struct address_range *range_index_find(const struct range_index *index, uint64_t address);

#endif
