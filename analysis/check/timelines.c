/* On each location time never goes back, regions nest, and a collective that begins also ends. */
#include "analysis/check/checker.h"
#include "analysis/memory.h"

#include <stdlib.h>

static struct timeline *timeline_of(struct checker *checker, const struct event *event)
{
    return &checker->timelines[event->location->index];
}

void check_time(struct checker *checker, const struct event *event)
{
    struct timeline *timeline = timeline_of(checker, event);
    if (event->time < timeline->time) {
        PROBLEM(checker, place_of(event), "time goes back");
    }
    timeline->time = event->time;
}

static void expect_no_collective(struct checker *checker, struct place place, bool excused)
{
    struct timeline *timeline = &checker->timelines[place.location->index];
    if (timeline->in_collective) {
        problem_unless(checker, excused, place, "a collective began and did not end");
    }
    timeline->in_collective = timeline->was_interrupted = false;
}

static bool is_of_mpi(const struct region *region)
{
    return region->is_mpi_call || region->paradigm == OTF2_PARADIGM_MPI;
}

static void leave(struct checker *checker, const struct event *event, const struct region *region)
{
    struct timeline *timeline = timeline_of(checker, event);
    size_t depth = timeline->regions.count;
    while (depth > 0 && timeline->regions.items[depth - 1].region != region) {
        depth--;
    }
    if (depth == 0) {
        PROBLEM(checker, place_of(event), "leaves %s, which it has not entered",
                label_of("region", &region->is).text);
        return;
    }
    if (depth < timeline->regions.count) {
        PROBLEM(checker, place_of(event), "leaves %s while %s is still open",
                label_of("region", &region->is).text,
                label_of("region", &timeline->regions.items[depth].region->is).text);
    }
    timeline->regions.count = depth - 1;
    if (is_of_mpi(region)) {
        /* An error handler need not return. */
        if (timeline->was_interrupted || event_attribute(event, ATTRIBUTE_UNFINISHED, false)) {
            timeline->in_collective = false;
        }
        expect_no_collective(checker, place_of(event), checker->ends_early);
        timeline->in_collective = timeline->was_interrupted =
            timeline->regions.items[depth - 1].interrupts_collective;
        timeline->open_calls--;
    }
}

static void enter(struct checker *checker, const struct event *event, const struct region *region)
{
    struct timeline *timeline = timeline_of(checker, event);
    struct open_region open = {region, false};
    if (is_of_mpi(region) && timeline->open_calls++ > 0) {
        open.interrupts_collective = timeline->in_collective;
        timeline->in_collective = timeline->was_interrupted = false;
    }
    need_memory(ARRAY_PUSH(&timeline->regions, open));
    if (region->is_mpi_call) {
        struct process_state *process = &checker->processes[event->location->process->index];
        const char *name = region->is.name;
        process->frees.calls += mpi_name_is(name, WORDS("request_free"));
        process->cancels.calls += mpi_name_is(name, WORDS("cancel"));
        process->has_finalized |= mpi_name_is(name, WORDS("finalize", "session_finalize"));
    }
}

bool is_inside(const struct checker *checker, const struct event *event, const char *const *stems)
{
    const struct timeline *timeline = &checker->timelines[event->location->index];
    size_t depth = timeline->regions.count;
    return depth > 0 && mpi_name_is(timeline->regions.items[depth - 1].region->is.name, stems);
}

void check_region(struct checker *checker, const struct event *event)
{
    const struct region *region = map_get(&checker->definitions->regions, event->object);
    if (region == NULL) {
        PROBLEM(checker, place_of(event), "region %u is not defined", event->object);
    } else if (event->type == EVENT_LEAVE) {
        leave(checker, event, region);
    } else {
        enter(checker, event, region);
    }
}

void check_collective_pair(struct checker *checker, const struct event *event)
{
    struct timeline *timeline = timeline_of(checker, event);
    bool begins = event->type == EVENT_COLLECTIVE_BEGIN;
    if (begins) {
        expect_no_collective(checker, place_of(event), false);
    } else if (!timeline->in_collective) {
        PROBLEM(checker, place_of(event), "a collective ends that did not begin");
    }
    timeline->in_collective = begins;
    timeline->was_interrupted = false;
}

void finish_timelines(struct checker *checker)
{
    for (size_t i = 0; i < checker->definitions->location_list.count; i++) {
        struct timeline *timeline = &checker->timelines[i];
        struct place end = {checker->definitions->location_list.items[i], timeline->time};
        for (size_t depth = 0; depth < timeline->regions.count; depth++) {
            PROBLEM(checker, end, "never leaves %s",
                    label_of("region", &timeline->regions.items[depth].region->is).text);
        }
        expect_no_collective(checker, end, checker->ends_early);
        free(timeline->regions.items);
    }
}
