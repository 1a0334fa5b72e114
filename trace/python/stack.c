#include "trace/python/stack.h"

#include "trace/python/interpreter.h"

/* From 3.14, a frame's reference to its code has flags in these bits. */
#define REFERENCE_FLAGS ((uintptr_t)3)

enum {
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_INTERPRETER = 3, /* or more: it marks an entry from C, and runs no code */
};

static const void *innermost_frame(const struct python_layout *layout, const void *state)
{
    const void *holder = layout->thread.cframe != NO_FIELD
                             ? PYTHON_FIELD(void *, state, layout->thread.cframe)
                             : state;
    return holder != NULL ? PYTHON_FIELD(void *, holder, layout->thread.frame) : NULL;
}

/* Returns the frame's code, or null for a frame that a traceback would not show. */
static const void *read_frame(const struct python_layout *layout, const void *frame,
                              int64_t *position)
{
    bool has_owner = layout->frame.owner != NO_FIELD;
    int owner = has_owner ? PYTHON_FIELD(uint8_t, frame, layout->frame.owner) : 0;
    if (owner >= OWNED_BY_INTERPRETER) {
        return NULL;
    }
    const void *code =
        (const void *)(PYTHON_FIELD(uintptr_t, frame, layout->frame.code) & ~REFERENCE_FLAGS);
    if (code == NULL || PYTHON_FIELD(void *, code, OBJECT_TYPE) != python_code_type) {
        return NULL;
    }
    if (!has_owner) {
        int64_t last = PYTHON_FIELD(int32_t, frame, layout->frame.position);
        *position = layout->lines == LINES_OF_3_9 ? last : last * INSTRUCTION_SIZE;
        return code;
    }
    *position = PYTHON_FIELD(intptr_t, frame, layout->frame.position) -
                ((intptr_t)code + layout->code_size);
    int64_t first = PYTHON_FIELD(int32_t, code, layout->code.first_traceable);
    return owner == OWNED_BY_GENERATOR || *position >= first * INSTRUCTION_SIZE ? code : NULL;
}

void python_read_stack(struct python_places *places, int depth, struct python_stack *stack)
{
    stack->count = 0;
    const void *state = python_begin_reading();
    if (state == NULL) {
        return;
    }
    const struct python_layout *layout = python_layout;
    for (const void *frame = innermost_frame(layout, state); frame != NULL && stack->count < depth;
         frame = PYTHON_FIELD(void *, frame, layout->frame.previous)) {
        int64_t position;
        const void *code = read_frame(layout, frame, &position);
        if (code != NULL) {
            struct python_place place = python_place_of(places, layout, code, position);
            if (stack->count > 0 || !place.is_go_between) {
                stack->places[stack->count++] = place.number;
            }
        }
    }
    python_end_reading();
}
