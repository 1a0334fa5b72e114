/* Making a layout from nodes, which are trusted no more when built here than when received. */
#include "common/log.h"
#include "intercept/layout/private.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 2000 /* walking a layout recurses */
};

struct reach {
    int64_t lower;
    int64_t upper;
    unsigned depth;
};

/* From the reach of one item to that of the items numbered `first` to `last`. */
static bool spread(struct reach *reach, int64_t stride, uint64_t first, uint64_t last)
{
    int64_t from;
    int64_t to;
    return !__builtin_mul_overflow(stride, first, &from) &&
           !__builtin_mul_overflow(stride, last, &to) &&
           !__builtin_add_overflow(reach->lower, from < to ? from : to, &reach->lower) &&
           !__builtin_add_overflow(reach->upper, from < to ? to : from, &reach->upper);
}

static bool measure_item(const struct layout_node *nodes, uint32_t index, const struct reach *known,
                         struct reach *item)
{
    const struct layout_node *node = &nodes[index];
    if (!node->children) {
        *item = (struct reach){0, (int64_t)node->item_size, 1};
        return true;
    }
    if (node->first_child >= index || node->children > index - node->first_child) {
        return false;
    }
    *item = (struct reach){INT64_MAX, INT64_MIN, 0};
    uint64_t size = 0;
    for (uint32_t child = node->first_child; child < node->first_child + node->children; child++) {
        if (nodes[child].start != size ||
            __builtin_add_overflow(size, nodes[child].count * nodes[child].item_size, &size)) {
            return false;
        }
        item->lower = known[child].lower < item->lower ? known[child].lower : item->lower;
        item->upper = known[child].upper > item->upper ? known[child].upper : item->upper;
        item->depth = known[child].depth >= item->depth ? known[child].depth + 1 : item->depth;
    }
    return size == node->item_size && item->depth <= MAX_DEPTH;
}

static bool measure(struct layout *layout, struct reach *reaches)
{
    for (uint32_t i = 0; i < layout->node_count; i++) {
        const struct layout_node *node = &layout->nodes[i];
        int64_t size;
        if (__builtin_mul_overflow(node->count, node->item_size, &size) || size == 0 ||
            !measure_item(layout->nodes, i, reaches, &reaches[i]) ||
            !spread(&reaches[i], node->stride, 0, node->count - 1) ||
            !spread(&reaches[i], node->offset, 1, 1)) {
            return false;
        }
        layout->alignment_bits |= (uint64_t)node->offset | (uint64_t)node->stride | node->item_size;
        layout->lower = reaches[i].lower;
        layout->upper = reaches[i].upper;
    }
    return layout_root(layout)->count == 1;
}

struct layout *layout_rebuild(const void *bytes, size_t size)
{
    static _Atomic uint64_t serials;
    size_t count = size / sizeof(struct layout_node);
    if (!count || count > UINT32_MAX || size % sizeof(struct layout_node)) {
        log_error("%zu bytes cannot be the layout of a datatype", size);
        return NULL;
    }
    struct layout *layout = calloc(1, sizeof *layout + size);
    struct reach *reaches = calloc(count, sizeof *reaches);
    bool sound = false;
    if (layout && reaches) {
        layout->serial = ++serials;
        layout->holders = 1;
        layout->node_count = (uint32_t)count;
        memcpy(layout->nodes, bytes, size);
        sound = measure(layout, reaches);
        if (!sound) {
            log_error("the layout of a datatype is damaged, too large or too deeply nested");
        }
    } else {
        log_error("no memory for the layout of a datatype");
    }
    free(reaches);
    if (!sound) {
        free(layout);
        return NULL;
    }
    return layout;
}

const void *layout_serialise(const struct layout *layout, size_t *size)
{
    *size = layout->node_count * sizeof *layout->nodes;
    return layout->nodes;
}

struct layout *layout_hold(struct layout *layout)
{
    if (layout) {
        layout->holders++;
    }
    return layout;
}

void layout_release(struct layout *layout)
{
    if (layout && --layout->holders == 0) {
        free(layout);
    }
}

bool layout_bounds(const struct slice *slice, int64_t *lower, int64_t *upper)
{
    const struct layout *layout = slice->layout;
    int64_t end;
    *lower = *upper = 0;
    if (__builtin_add_overflow(slice->first, slice->bytes, &end)) {
        return false;
    }
    struct reach reach = {(int64_t)slice->first, end, 0};
    if (layout && slice->bytes) {
        const struct layout_node *root = layout_root(layout);
        reach = (struct reach){layout->lower, layout->upper, 0};
        if (!spread(&reach, root->stride, slice->first / root->item_size,
                    (uint64_t)(end - 1) / root->item_size)) {
            return false;
        }
    }
    *lower = reach.lower;
    *upper = reach.upper;
    return true;
}
