/* Numbers the places in Python code, whose names go into the journal while they still exist. */
#ifndef TRACE_PYTHON_PLACES_H
#define TRACE_PYTHON_PLACES_H

#include "common/map.h"
#include "trace/python/layout.h"

/* What one thread remembers. All zeros is an empty one. */
struct python_places {
    struct map known;
    size_t bytes;
};

struct python_place {
    uint32_t number;    /* of its DEFINE_PLACE */
    bool is_go_between; /* it only passes on a call of the program's */
};

/* `position` is that of an instruction of the code object, in bytes. */
struct python_place python_place_of(struct python_places *places,
                                    const struct python_layout *layout, const void *code,
                                    int64_t position);

void python_places_forget(struct python_places *places);

#endif
