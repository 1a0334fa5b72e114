/* Builds a layout from the inside out. A part is a node that is not yet stored; one with a count of
 * 0 is empty. Regular repetition is folded wherever it appears, also in lists. */
#ifndef INTERCEPT_LAYOUT_BUILDER_H
#define INTERCEPT_LAYOUT_BUILDER_H

#include "common/array.h"
#include "intercept/layout/layout.h"
#include "intercept/layout/node.h"

/* All zeros is a new one. After a failure it goes on, and layout_finish reports it. */
struct layout_builder {
    ARRAY_OF(struct layout_node) nodes;
    bool failed;
};

struct layout_list {
    ARRAY_OF(struct layout_node) parts;
};

struct layout_node layout_run(uint64_t bytes);
struct layout_node layout_shift(struct layout_node part, int64_t offset);
struct layout_node layout_repeat(struct layout_builder *builder, struct layout_node part,
                                 uint64_t count, int64_t stride);

void layout_append(struct layout_builder *builder, struct layout_list *list,
                   struct layout_node part);
/* The list's parts one after another. Frees the list. */
struct layout_node layout_join(struct layout_builder *builder, struct layout_list *list);

/* Frees the builder. `*layout` is null if successive elements are contiguous bytes from `lower`.
 * False after logging the cause. */
bool layout_finish(struct layout_builder *builder, struct layout_node element, int64_t extent,
                   int64_t lower, struct layout **layout);

#endif
