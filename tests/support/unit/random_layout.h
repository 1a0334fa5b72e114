/* Seeded layouts, each with a naive model: the offset of every packed byte of one element. */
#ifndef TESTS_SUPPORT_UNIT_RANDOM_LAYOUT_H
#define TESTS_SUPPORT_UNIT_RANDOM_LAYOUT_H

#include "common/map.h"
#include "intercept/layout/builder.h"
#include "tests/support/unit/expect.h"

/* No drawn slice reaches further from its base, or has more bytes. */
enum {
    REACH = 1 << 16
};

struct model {
    struct layout_node part;
    ARRAY_OF(int64_t) offsets;
    int64_t lower;
    int64_t upper;
};

struct drawn {
    struct model model;
    int64_t extent;
    struct slice slice; /* lacks its base */
};

static inline int64_t draw_between(int64_t lowest, int64_t highest)
{
    static _Thread_local uint64_t draws;
    return lowest + (int64_t)(hash_number(7, ++draws) % (uint64_t)(highest - lowest + 1));
}

static inline void model_add(struct model *model, const struct model *part, int64_t shift)
{
    for (size_t i = 0; i < part->offsets.count; i++) {
        int64_t offset = part->offsets.items[i] + shift;
        bool first = model->offsets.count == 0;
        model->lower = first || offset < model->lower ? offset : model->lower;
        model->upper = first || offset >= model->upper ? offset + 1 : model->upper;
        EXPECT(ARRAY_PUSH(&model->offsets, offset));
    }
}

/* A distance at which copies of the model do not overlap. */
static inline int64_t draw_stride(const struct model *model, int64_t unit)
{
    int64_t stride = model->upper - model->lower + unit * draw_between(0, 2);
    return draw_between(0, 4) ? stride : -stride;
}

static inline struct model draw_model(struct layout_builder *builder, int64_t unit, int depth)
{
    struct model model = {0};
    if (depth == 0) {
        model.upper = unit * draw_between(1, 3);
        model.part = layout_run((uint64_t)model.upper);
        for (int64_t offset = 0; offset < model.upper; offset++) {
            EXPECT(ARRAY_PUSH(&model.offsets, offset));
        }
        return model;
    }
    struct model inner = draw_model(builder, unit, depth - 1);
    int64_t count = draw_between(1, 6);
    int64_t stride = draw_stride(&inner, unit);
    int64_t shift = unit * draw_between(-3, 3);
    int64_t form = draw_between(0, 2); /* a repetition, the same as a list, or an irregular list */
    struct layout_list list = {0};
    for (int64_t i = 0; i < count; i++) {
        int64_t place = shift + i * stride;
        if (form == 2 && i > 0) {
            free(inner.offsets.items);
            inner = draw_model(builder, unit, (int)draw_between(0, depth - 1));
            int64_t gap = unit * draw_between(0, 1);
            place = stride > 0 ? model.upper + gap - inner.lower : model.lower - gap - inner.upper;
        }
        model_add(&model, &inner, place);
        if (form != 0) {
            layout_append(builder, &list, layout_shift(inner.part, place));
        }
    }
    model.part =
        form ? layout_join(builder, &list)
             : layout_shift(layout_repeat(builder, inner.part, (uint64_t)count, stride), shift);
    free(inner.offsets.items);
    return model;
}

static inline void drawn_free(struct drawn *drawn)
{
    layout_release(drawn->slice.layout);
    free(drawn->model.offsets.items);
}

static inline struct drawn draw_slice(void)
{
    for (;;) {
        struct layout_builder builder = {0};
        int64_t unit = (int64_t)1 << draw_between(0, 4);
        struct drawn drawn = {.model = draw_model(&builder, unit, (int)draw_between(0, 4))};
        drawn.extent = draw_stride(&drawn.model, unit);
        EXPECT(layout_finish(&builder, drawn.model.part, drawn.extent, 0, &drawn.slice.layout));
        int64_t count = draw_between(1, 5);
        int64_t total = count * (int64_t)drawn.model.offsets.count;
        int64_t first = draw_between(0, 1) ? 0 : draw_between(0, total - 1);
        drawn.slice.first = (uint64_t)first;
        drawn.slice.bytes =
            (uint64_t)(draw_between(0, 1) ? total - first : draw_between(0, total - first));
        if (count * labs(drawn.extent) + labs(drawn.model.lower) + labs(drawn.model.upper) <
            REACH) {
            return drawn;
        }
        drawn_free(&drawn);
    }
}

/* Where the model puts byte `index` of the slice. */
static inline int64_t drawn_offset(const struct drawn *drawn, uint64_t index)
{
    uint64_t position = drawn->slice.first + index;
    size_t size = drawn->model.offsets.count;
    return (int64_t)(position / size) * drawn->extent + drawn->model.offsets.items[position % size];
}

static inline void fill_with_noise(char *bytes, size_t size)
{
    uint64_t state = (uint64_t)draw_between(0, INT32_MAX);
    for (size_t i = 0; i < size; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (char)(state >> 56);
    }
}

#endif
