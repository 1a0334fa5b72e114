/* Where the bytes of an array's elements lie, in the order in which they are packed. A layout knows
 * neither MPI nor how many elements there are. It never changes, so threads can share it. */
#ifndef INTERCEPT_LAYOUT_LAYOUT_H
#define INTERCEPT_LAYOUT_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct layout;

/* Null is allowed. A new layout is held once. */
struct layout *layout_hold(struct layout *layout);
void layout_release(struct layout *layout);

/* A slice of an array's packed bytes. It may begin and end inside an element. */
struct slice {
    void *base;            /* the address from which the layout's offsets count */
    struct layout *layout; /* null: the bytes are contiguous from `base` */
    uint64_t first;
    uint64_t bytes;
};

/* On the CPU, for a slice of host memory. */
void layout_pack(const struct slice *from, void *packed);
void layout_unpack(const struct slice *to, const void *packed);

/* Calls `visit` for each run of contiguous bytes, in packed order; `packed` counts from the start
 * of the slice. Stops, and returns false, when `visit` does. */
bool layout_visit_pieces(const struct slice *slice,
                         bool (*visit)(char *address, uint64_t packed, uint64_t bytes,
                                       void *argument),
                         void *argument);

/* Offsets from the base between which all of a slice lies: exact for whole elements, else those
 * of the elements that it touches. False if they do not fit in 64 bits. */
bool layout_bounds(const struct slice *slice, int64_t *lower, int64_t *upper);

/* The layout as bytes for another process of the same job. They live as long as the layout. */
const void *layout_serialise(const struct layout *layout, size_t *size);

/* Null, after logging the cause, unless the bytes are a sound layout. They need no alignment. */
struct layout *layout_rebuild(const void *bytes, size_t size);

#endif
