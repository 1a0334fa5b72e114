/* A slice as boxes: regular grids of equal runs, such as one 2D or 3D copy can move. */
#ifndef INTERCEPT_LAYOUT_BOX_H
#define INTERCEPT_LAYOUT_BOX_H

#include "intercept/layout/layout.h"

struct box_axis {
    uint64_t count;
    int64_t stride;
    uint64_t packed_stride;
};

struct box {
    uint64_t address;
    uint64_t packed; /* from the start of the slice */
    uint64_t width;
    struct box_axis rows;
    struct box_axis planes; /* has a count of 1 if `rows` has */
};

/* Whether one copy can step along the axis over runs of that width. */
static inline bool box_axis_is_pitch(struct box_axis axis, uint64_t width, size_t max_pitch)
{
    return axis.count > 1 && axis.stride >= (int64_t)width && (size_t)axis.stride <= max_pitch &&
           axis.packed_stride <= max_pitch;
}

/* The boxes cover the slice exactly, in no set order. Stops, and returns false, when `visit`
 * does. */
bool layout_visit_boxes(const struct slice *slice, bool (*visit)(struct box, void *argument),
                        void *argument);

#endif
