#include "analysis/report/callers.h"

#include "analysis/memory.h"

#include <stdlib.h>
#include <string.h>

/* mpiferry keeps no more frames, and a damaged trace's may form a circle. */
#define DEEPEST 64

struct code_place code_place_of(const struct definitions *definitions,
                                const struct calling_context *context)
{
    const struct region *function =
        context != NULL ? map_get(&definitions->regions, context->region_id) : NULL;
    const struct source_line *source =
        context != NULL ? map_get(&definitions->source_lines, context->source_line_id) : NULL;
    return (struct code_place){function != NULL ? function->is.name : "",
                               source != NULL ? definitions_string(definitions, source->file_id)
                                              : "",
                               source != NULL ? source->line : 0};
}

static const struct calling_context *caller_of(const struct definitions *definitions,
                                               const struct calling_context *context)
{
    return context != NULL ? map_get(&definitions->calling_contexts, context->caller_id) : NULL;
}

struct stack_use *callers_find_stack(struct report *report, struct site *site,
                                     const struct calling_context *context)
{
    const struct calling_context *caller = caller_of(&report->archive.definitions, context);
    if (caller == NULL) {
        return NULL;
    }
    struct stack_use *use = map_ensure(
        &report->stack_map, key_of((uintptr_t)site, (uintptr_t)caller, 0, 0), sizeof *use);
    if (use->frame == NULL) {
        use->frame = caller;
        need_memory(ARRAY_PUSH(&site->stacks, use));
    }
    return use;
}

static int compare_places(const void *one, const void *other)
{
    const struct code_place *a = &(*(struct stack_use *const *)one)->place;
    const struct code_place *b = &(*(struct stack_use *const *)other)->place;
    int order = strcmp(a->file, b->file);
    order = order != 0 ? order : larger_first(b->line, a->line);
    return order != 0 ? order : strcmp(a->function, b->function);
}

static int compare_times(const void *one, const void *other)
{
    int order = larger_first((*(struct stack_use *const *)one)->time,
                             (*(struct stack_use *const *)other)->time);
    return order != 0 ? order : compare_places(one, other);
}

/* Goes up the stacks until they differ, since a wrapper may be called only by another. */
static bool find_different_frames(const struct definitions *definitions, struct site *site)
{
    struct stack_use **stacks = site->stacks.items;
    bool differ = false;
    for (int depth = 1; depth < DEEPEST && !differ; depth++) {
        for (size_t i = 0; i < site->stacks.count; i++) {
            stacks[i]->place = code_place_of(definitions, stacks[i]->frame);
            stacks[i]->frame = caller_of(definitions, stacks[i]->frame);
            differ |= compare_places(&stacks[0], &stacks[i]) != 0;
        }
    }
    return differ;
}

static void join_equal_places(struct site *site)
{
    ARRAY_SORT(&site->stacks, compare_places);
    struct stack_use **stacks = site->stacks.items;
    size_t kept = 1;
    for (size_t i = 1; i < site->stacks.count; i++) {
        if (compare_places(&stacks[kept - 1], &stacks[i]) != 0) {
            stacks[kept++] = stacks[i];
        } else {
            stacks[kept - 1]->calls += stacks[i]->calls;
            stacks[kept - 1]->time += stacks[i]->time;
            stacks[kept - 1]->waiting += stacks[i]->waiting;
        }
    }
    site->stacks.count = kept;
}

void callers_list(struct report *report)
{
    for (size_t i = 0; i < report->sites.count; i++) {
        struct site *site = report->sites.items[i];
        if (site->stacks.count > 1 && find_different_frames(&report->archive.definitions, site)) {
            join_equal_places(site);
            ARRAY_SORT(&site->stacks, compare_times);
        } else {
            site->stacks.count = 0;
        }
    }
}
