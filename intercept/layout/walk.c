#include "intercept/layout/box.h"
#include "intercept/layout/private.h"

#include <string.h>

static const struct box_axis single = {.count = 1};

struct walk {
    const struct layout_node *nodes;
    bool (*visit)(struct box, void *);
    void *argument;
};

static struct box moved(struct box box, struct box_axis axis, uint64_t steps)
{
    box.address += steps * (uint64_t)axis.stride;
    box.packed += steps * axis.packed_stride;
    return box;
}

static bool continues(struct box_axis inner, struct box_axis outer)
{
    return inner.count * (uint64_t)inner.stride == (uint64_t)outer.stride &&
           inner.count * inner.packed_stride == outer.packed_stride;
}

static bool walk_items(const struct walk *walk, const struct layout_node *node, uint64_t count,
                       struct box at);

/* One whole item at each point of `at`. */
static bool walk_item(const struct walk *walk, const struct layout_node *node, struct box at)
{
    if (!node->children) {
        at.width = node->item_size;
        return walk->visit(at, walk->argument);
    }
    for (uint32_t i = 0; i < node->children; i++) {
        const struct layout_node *child = &walk->nodes[node->first_child + i];
        if (!walk_items(walk, child, child->count,
                        moved(at, (struct box_axis){1, child->offset, child->start}, 1))) {
            return false;
        }
    }
    return true;
}

/* `count` whole items at each point of `at`. They add an axis; of three, the shortest is looped. */
static bool walk_items(const struct walk *walk, const struct layout_node *node, uint64_t count,
                       struct box at)
{
    struct box_axis added = {count, node->stride, node->item_size};
    struct box_axis looped = single;
    if (count == 1) {
        return walk_item(walk, node, at);
    }
    if (at.rows.count > 1 && continues(added, at.rows)) {
        added.count *= at.rows.count;
        at.rows = added;
    } else if (count < at.rows.count && count < at.planes.count) {
        looped = added;
    } else {
        bool loop_rows = at.rows.count < at.planes.count;
        looped = loop_rows ? at.rows : at.planes;
        at.planes = loop_rows ? at.planes : at.rows;
        at.rows = added;
    }
    for (uint64_t step = 0; step < looped.count; step++) {
        if (!walk_item(walk, node, moved(at, looped, step))) {
            return false;
        }
    }
    return true;
}

static bool walk_range(const struct walk *walk, const struct layout_node *node, uint64_t first,
                       uint64_t bytes, struct box at);

/* Part of the item at `at.address`. */
static bool walk_part_of_item(const struct walk *walk, const struct layout_node *node,
                              uint64_t first, uint64_t bytes, struct box at)
{
    if (!node->children) {
        at.address += first;
        at.width = bytes;
        return walk->visit(at, walk->argument);
    }
    const struct layout_node *child = &walk->nodes[layout_child_at(walk->nodes, node, first)];
    for (first -= child->start; bytes; child++, first = 0) {
        uint64_t rest = child->count * child->item_size - first;
        uint64_t taken = rest < bytes ? rest : bytes;
        if (!walk_range(walk, child, first, taken, at)) {
            return false;
        }
        at.packed += taken;
        bytes -= taken;
    }
    return true;
}

/* Some of a node's packed bytes: the end of an item, whole items, and the start of one. */
static bool walk_range(const struct walk *walk, const struct layout_node *node, uint64_t first,
                       uint64_t bytes, struct box at)
{
    while (bytes) {
        uint64_t inside = first % node->item_size;
        uint64_t whole = inside ? 0 : bytes / node->item_size;
        uint64_t rest = whole ? whole * node->item_size : node->item_size - inside;
        uint64_t taken = rest < bytes ? rest : bytes;
        struct box item = at;
        item.address += (uint64_t)node->offset + first / node->item_size * (uint64_t)node->stride;
        if (!(whole ? walk_items(walk, node, whole, item)
                    : walk_part_of_item(walk, node, inside, taken, item))) {
            return false;
        }
        at.packed += taken;
        first += taken;
        bytes -= taken;
    }
    return true;
}

bool layout_visit_boxes(const struct slice *slice, bool (*visit)(struct box, void *argument),
                        void *argument)
{
    struct box at = {.address = (uintptr_t)slice->base, .rows = single, .planes = single};
    if (!slice->layout) {
        at.address += slice->first;
        at.width = slice->bytes;
        return !at.width || visit(at, argument);
    }
    struct walk walk = {slice->layout->nodes, visit, argument};
    return walk_range(&walk, layout_root(slice->layout), slice->first, slice->bytes, at);
}

bool layout_visit_pieces(const struct slice *slice,
                         bool (*visit)(char *address, uint64_t packed, uint64_t bytes,
                                       void *argument),
                         void *argument)
{
    const struct layout *layout = slice->layout;
    for (uint64_t done = 0; done < slice->bytes;) {
        uint64_t left = slice->bytes - done;
        struct layout_place place = {slice->first, left};
        if (layout) {
            place = layout_locate(layout->nodes, layout->node_count - 1, slice->first + done);
        }
        uint64_t bytes = place.run < left ? place.run : left;
        if (!visit((char *)((uintptr_t)slice->base + place.offset), done, bytes, argument)) {
            return false;
        }
        done += bytes;
    }
    return true;
}

struct host_move {
    char *packed;
    bool unpack;
};

static bool move_box(struct box box, void *argument)
{
    const struct host_move *move = argument;
    for (uint64_t plane = 0; plane < box.planes.count; plane++) {
        struct box at = moved(box, box.planes, plane);
        for (uint64_t row = 0; row < box.rows.count; row++, at = moved(at, box.rows, 1)) {
            char *spread = (char *)at.address;
            char *packed = move->packed + at.packed;
            memcpy(move->unpack ? spread : packed, move->unpack ? packed : spread, box.width);
        }
    }
    return true;
}

void layout_pack(const struct slice *from, void *packed)
{
    layout_visit_boxes(from, move_box, &(struct host_move){packed, false});
}

void layout_unpack(const struct slice *to, const void *packed)
{
    layout_visit_boxes(to, move_box, &(struct host_move){(char *)packed, true});
}
