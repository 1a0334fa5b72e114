#include "intercept/layout/builder.h"

#include "common/log.h"

#include <stdlib.h>
#include <string.h>

static const struct layout_node empty;

static bool is_run(struct layout_node part)
{
    return part.count == 1 && !part.children;
}

/* Offsets wrap, as addresses do; layout_rebuild refuses a layout whose reach overflows. */
static int64_t sum(int64_t a, uint64_t b)
{
    return (int64_t)((uint64_t)a + b);
}

struct layout_node layout_run(uint64_t bytes)
{
    return (struct layout_node){.count = bytes > 0, .item_size = bytes};
}

struct layout_node layout_shift(struct layout_node part, int64_t offset)
{
    part.offset = sum(part.offset, (uint64_t)offset);
    return part;
}

/* One item that has the parts as its children. */
static struct layout_node enclose(struct layout_builder *builder, const struct layout_node *parts,
                                  size_t count)
{
    size_t first = builder->nodes.count;
    if (first + count >= UINT32_MAX || !ARRAY_RESERVE(&builder->nodes, first + count)) {
        builder->failed = true;
        return empty;
    }
    /* The first offset moves up, where it no longer limits the children's alignment. */
    struct layout_node parent = {.offset = parts[0].offset,
                                 .count = 1,
                                 .first_child = (uint32_t)first,
                                 .children = (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        struct layout_node child = parts[i];
        child.offset = sum(child.offset, -(uint64_t)parent.offset);
        child.start = parent.item_size;
        parent.item_size += child.count * child.item_size;
        builder->nodes.items[first + i] = child;
    }
    /* Equal children in succession are stored once, which lets their parents fold. */
    const struct layout_node *added = &builder->nodes.items[first];
    if (first >= count && memcmp(added - count, added, count * sizeof *added) == 0) {
        parent.first_child -= (uint32_t)count;
    } else {
        builder->nodes.count += count;
    }
    return parent;
}

struct layout_node layout_repeat(struct layout_builder *builder, struct layout_node part,
                                 uint64_t count, int64_t stride)
{
    if (!count || !part.count) {
        return empty;
    }
    if (count == 1) {
        return part;
    }
    if (is_run(part) && (uint64_t)stride == part.item_size) {
        part.item_size *= count;
        return part;
    }
    if (part.count > 1 && part.count * (uint64_t)part.stride == (uint64_t)stride) {
        part.count *= count;
        return part;
    }
    if (part.count > 1) {
        part = enclose(builder, &part, 1);
    }
    part.count *= count;
    part.stride = stride;
    return part;
}

void layout_append(struct layout_builder *builder, struct layout_list *list,
                   struct layout_node part)
{
    if (!part.count) {
        return;
    }
    struct layout_node *last = list->parts.count ? &list->parts.items[list->parts.count - 1] : NULL;
    if (last && is_run(*last) && is_run(part) &&
        sum(last->offset, last->item_size) == part.offset) {
        last->item_size += part.item_size;
    } else if (!ARRAY_PUSH(&list->parts, part)) {
        builder->failed = true;
    }
}

static bool same_shape(const struct layout_node *a, const struct layout_node *b)
{
    return a->count == b->count && a->stride == b->stride && a->item_size == b->item_size &&
           a->first_child == b->first_child && a->children == b->children;
}

static int64_t distance_to_next(const struct layout_node *part)
{
    return sum(part[1].offset, -(uint64_t)part[0].offset);
}

/* Turns each series of like parts at equal distances into one part. Any two are at equal distances,
 * so a pair counts only if it is all there is. Returns the new count. */
static size_t fold_series(struct layout_builder *builder, struct layout_node *parts, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0, length; i < count; i += length) {
        for (length = 1; i + length < count && same_shape(&parts[i], &parts[i + length]) &&
                         distance_to_next(&parts[i + length - 1]) == distance_to_next(&parts[i]);
             length++) {
        }
        length = length == 2 && count > 2 ? 1 : length;
        parts[kept++] =
            layout_repeat(builder, parts[i], length, length > 1 ? distance_to_next(&parts[i]) : 0);
    }
    return kept;
}

struct layout_node layout_join(struct layout_builder *builder, struct layout_list *list)
{
    struct layout_node *parts = list->parts.items;
    size_t count = list->parts.count;
    for (size_t before = 0; count != before;) {
        before = count;
        count = fold_series(builder, parts, count);
    }
    struct layout_node joined = count > 1 ? enclose(builder, parts, count)
                                : count   ? parts[0]
                                          : empty;
    free(parts);
    *list = (struct layout_list){0};
    return joined;
}

bool layout_finish(struct layout_builder *builder, struct layout_node element, int64_t extent,
                   int64_t lower, struct layout **layout)
{
    *layout = NULL;
    bool dense = !element.count || (is_run(element) && element.item_size == (uint64_t)extent &&
                                    element.offset == lower);
    if (!dense) {
        struct layout_node root = element.count > 1 ? enclose(builder, &element, 1) : element;
        root.stride = extent;
        builder->failed = builder->failed || !ARRAY_PUSH(&builder->nodes, root);
    }
    bool failed = builder->failed;
    if (failed) {
        log_error("no memory to flatten a datatype");
    } else if (!dense) {
        *layout = layout_rebuild(builder->nodes.items,
                                 builder->nodes.count * sizeof *builder->nodes.items);
    }
    free(builder->nodes.items);
    *builder = (struct layout_builder){0};
    return !failed && (dense || *layout);
}
