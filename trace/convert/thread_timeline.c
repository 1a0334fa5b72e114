/* A thread's calls, ranges and failures as regions. Every region that is entered is left. */
#include "trace/convert/timeline.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct thread_state {
    struct timeline *timeline;
    ARRAY_OF(struct record) events; /* waiting for their call's record */
    ARRAY_OF(uint32_t) ranges;
    uint64_t last_start;
    uint64_t last_end;
    uint64_t number_base;
    struct call_shape shapes[SHAPE_SLOTS];
    struct arrival arrivals[SHAPE_SLOTS];
};

struct call_times {
    uint64_t start;
    uint64_t end;
    uint64_t failed_polls;
    uint64_t busy;
    bool is_unfinished;
};

static bool has_event(const struct thread_state *thread, enum record_type type)
{
    for (size_t i = 0; i < thread->events.count; i++) {
        const struct record *event = &thread->events.items[i];
        const struct references *references = thread->timeline->references;
        if (event->type == type) {
            return (type == EVENT_COLLECTIVE_END ? reference_comm : reference_window)(references,
                                                                                      event->handle)
                       .number != TRACE_NO_ID;
        }
    }
    return false;
}

/* A collective that never ended has no operation to show. */
static void write_starts(struct thread_state *thread, const struct call_shape *call)
{
    for (size_t i = 0; i < thread->events.count; i++) {
        const struct record *event = &thread->events.items[i];
        if (event->type < EVENT_RECEIVE &&
            (event->type != EVENT_COLLECTIVE_BEGIN || has_event(thread, EVENT_COLLECTIVE_END)) &&
            (event->type != EVENT_WINDOW_COLLECTIVE_BEGIN ||
             has_event(thread, EVENT_WINDOW_COLLECTIVE_END))) {
            timeline_write_event(thread->timeline, event, call);
        }
    }
}

/* Returns the device that had unfinished work, or -1. */
static int32_t write_ends(struct thread_state *thread)
{
    int32_t busy_device = -1;
    for (size_t i = 0; i < thread->events.count; i++) {
        const struct record *event = &thread->events.items[i];
        if (event->type == EVENT_UNFINISHED_WORK) {
            busy_device = (int32_t)event->handle;
        } else if (event->type >= EVENT_RECEIVE) {
            timeline_write_event(thread->timeline, event, NULL);
        }
    }
    thread->events.count = 0;
    return busy_device;
}

static void describe_site(struct timeline *timeline, uint32_t site)
{
    uint32_t number = reference_site(timeline->references, site);
    if (number != TRACE_NO_ID) {
        OTF2_AttributeList_AddCallingContextRef(timeline->attributes, ATTRIBUTE_CALL_SITE, number);
    }
}

static void describe_entry(struct timeline *timeline, const struct call_shape *call)
{
    OTF2_AttributeList *attributes = timeline->attributes;
    uint8_t kind = (uint8_t)(call->what >> WHAT_KIND_SHIFT);
    uint8_t device = (uint8_t)(call->what >> WHAT_DEVICE_SHIFT);
    describe_site(timeline, low_half(call->place));
    if (kind != MEMORY_NONE && kind < MEMORY_KIND_COUNT) {
        OTF2_AttributeList_AddStringRef(attributes, ATTRIBUTE_MEMORY_KIND,
                                        timeline->references->kinds[kind]);
    }
    if (device <= INT8_MAX) {
        OTF2_AttributeList_AddInt32(attributes, ATTRIBUTE_DEVICE, device);
    }
    if (call->bytes != 0) {
        OTF2_AttributeList_AddUint64(attributes, ATTRIBUTE_BYTES, call->bytes);
    }
    timeline_describe_envelope(timeline, high_half(call->place), call->envelope);
}

static void describe_return(struct timeline *timeline, const struct call_shape *call,
                            const struct call_times *times, int32_t busy_device)
{
    OTF2_AttributeList *attributes = timeline->attributes;
    uint8_t path = (uint8_t)(call->what >> WHAT_PATH_SHIFT);
    if (path != PATH_NONE && path < PATH_COUNT) {
        OTF2_AttributeList_AddStringRef(attributes, ATTRIBUTE_PATH,
                                        timeline->references->paths[path]);
    }
    if (times->failed_polls != 0) {
        OTF2_AttributeList_AddUint64(attributes, ATTRIBUTE_FAILED_POLLS, times->failed_polls);
        OTF2_AttributeList_AddUint64(attributes, ATTRIBUTE_POLLING_TIME,
                                     timing_duration(timeline->timing, times->busy));
    }
    if (times->is_unfinished) {
        OTF2_AttributeList_AddUint8(attributes, ATTRIBUTE_UNFINISHED, 1);
    }
    if (busy_device >= 0) {
        OTF2_AttributeList_AddInt32(attributes, ATTRIBUTE_UNFINISHED_GPU_WORK, busy_device);
    }
}

static void write_call(struct thread_state *thread, const struct call_shape *call,
                       struct call_times times)
{
    struct timeline *timeline = thread->timeline;
    thread->last_start = times.start;
    thread->last_end = times.end;
    uint32_t region = reference_function_region(timeline->references, low_half(call->what));
    if (region == TRACE_NO_ID) {
        thread->events.count = 0;
        return;
    }
    describe_entry(timeline, call);
    OTF2_EvtWriter_Enter(timeline->writer, timeline->attributes,
                         timeline_advance_to_tick(timeline, times.start), region);
    write_starts(thread, call);
    timeline_advance(timeline, times.is_unfinished ? timeline->timing->closing_time
                                                   : timing_time(timeline->timing, times.end));
    describe_return(timeline, call, &times, write_ends(thread));
    OTF2_EvtWriter_Leave(timeline->writer, timeline->attributes, timeline->time, region);
}

static void push_range(struct thread_state *thread, const struct record *record)
{
    struct timeline *timeline = thread->timeline;
    uint32_t region = reference_named_region(timeline->references, record->handle, "range",
                                             OTF2_REGION_ROLE_CODE, OTF2_PARADIGM_USER);
    if (!ARRAY_PUSH(&thread->ranges, region)) {
        conversion_fail(ENOMEM);
    }
    OTF2_EvtWriter_Enter(timeline->writer, NULL,
                         timeline_advance_to_tick(timeline, record->body[0]), region);
}

static void pop_range(struct thread_state *thread, uint64_t time)
{
    if (thread->ranges.count > 0) {
        OTF2_EvtWriter_Leave(thread->timeline->writer, NULL,
                             timeline_advance(thread->timeline, time),
                             thread->ranges.items[--thread->ranges.count]);
    }
}

static void write_cuda_failure(struct timeline *timeline, const struct record *record)
{
    struct references *references = timeline->references;
    uint32_t region = reference_named_region(references, low_half(record->body[1]), "CUDA call",
                                             OTF2_REGION_ROLE_WRAPPER, OTF2_PARADIGM_CUDA);
    const struct definition *error =
        rank_journal_get(references->journal, DEFINE_TEXT, high_half(record->body[1]));
    describe_site(timeline, record->handle);
    OTF2_AttributeList_AddStringRef(
        timeline->attributes, ATTRIBUTE_CUDA_ERROR,
        catalog_string(references->catalog, error != NULL ? error->payload : "unknown"));
    uint64_t time = timeline_advance_to_tick(timeline, record->body[0]);
    OTF2_EvtWriter_Enter(timeline->writer, timeline->attributes, time, region);
    OTF2_EvtWriter_Leave(timeline->writer, NULL, time, region);
}

/* Gives a brief event the words that it stands for. */
static void expand(const struct thread_state *thread, struct record *event)
{
    uint32_t subject = brief_subject(event->handle);
    event->type -= EVENT_IS_BRIEF;
    event->body[0] = thread->number_base + brief_number(event->handle);
    event->handle = subject;
    event->words = 1;
    if (event->type == EVENT_RECEIVE || event->type == EVENT_RECEIVE_ENDED) {
        const struct arrival *arrival = &thread->arrivals[subject];
        event->handle = (uint32_t)arrival->comm;
        event->body[1] = arrival->envelope;
        event->body[2] = arrival->bytes;
        event->words = 3;
    }
}

static void write_next_call(struct thread_state *thread, const struct call_shape *call, uint32_t gap,
                            uint32_t duration)
{
    uint64_t start = thread->last_end + gap;
    write_call(thread, call, (struct call_times){.start = start, .end = start + duration});
}

static void take_record(struct thread_state *thread, const struct record *record)
{
    const uint64_t *body = record->body;
    struct call_shape *shape = &thread->shapes[record->handle % SHAPE_SLOTS];
    switch (record->type) {
    case RECORD_SHAPE:
        *shape = (struct call_shape){body[0], body[1], body[2], body[3]};
        break;
    case RECORD_CALL:
        write_next_call(thread, shape, low_half(body[0]), high_half(body[0]));
        break;
    case RECORD_BRIEF_CALL:
        write_next_call(thread, shape, brief_gap(record->handle), brief_duration(record->handle));
        break;
    case RECORD_ARRIVAL:
        thread->arrivals[record->handle % SHAPE_SLOTS] = (struct arrival){body[0], body[1], body[2]};
        break;
    case RECORD_NUMBER_BASE:
        thread->number_base = body[0];
        break;
    case RECORD_LONG_CALL:
        write_call(thread, shape, (struct call_times){body[0], body[1], body[2], body[3], false});
        break;
    case RECORD_MOMENT:
        timeline_advance_to_tick(thread->timeline, body[0]);
        write_ends(thread);
        break;
    case RECORD_RANGE_PUSH:
        push_range(thread, record);
        break;
    case RECORD_RANGE_POP:
        pop_range(thread, timing_time(thread->timeline->timing, body[0]));
        break;
    case RECORD_CUDA_FAILURE:
        write_cuda_failure(thread->timeline, record);
        break;
    default:
        if (!ARRAY_PUSH(&thread->events, *record)) {
            conversion_fail(ENOMEM);
        } else if (record->type >= EVENT_IS_BRIEF) {
            expand(thread, &thread->events.items[thread->events.count - 1]);
        }
    }
}

/* The process may have died between writing a record and striking its call from the header. */
static bool lacks_record(const struct thread_state *thread, uint64_t start)
{
    return start > thread->last_start && start >= thread->last_end &&
           timing_is_plausible(thread->timeline->timing, start);
}

static void write_pending_calls(struct thread_state *thread, const struct stream_header *header)
{
    const struct poll_run *polls = &header->polls;
    if (polls->count != 0 && lacks_record(thread, polls->start) &&
        timing_is_plausible(thread->timeline->timing, polls->end)) {
        write_call(thread, &polls->shape,
                   (struct call_times){polls->start, polls->end, polls->count, polls->busy, false});
    }
    const struct begun_call *call = &header->calls[place_of_call(header->turn)];
    if (header->turn % 2 == 1 && call->timeline && lacks_record(thread, call->start)) {
        write_call(thread, &call->shape,
                   (struct call_times){.start = call->start, .is_unfinished = true});
    }
}

static void write_records(struct timeline *timeline, struct stream_reader *reader)
{
    struct thread_state *thread = calloc(1, sizeof *thread);
    if (thread == NULL) {
        conversion_fail(ENOMEM);
        return;
    }
    thread->timeline = timeline;
    references_update(timeline->references);
    struct record record;
    while (conversion_failure == 0 && stream_reader_next(reader, &record)) {
        take_record(thread, &record);
    }
    if (conversion_failure == 0 && reader->is_complete) {
        write_pending_calls(thread, &reader->header);
    }
    while (conversion_failure == 0 && thread->ranges.count > 0) {
        pop_range(thread, timeline->timing->closing_time);
    }
    free(thread->events.items);
    free(thread->ranges.items);
    free(thread);
}

static bool is_blank(const struct stream_reader *reader)
{
    const struct stream_header *header = &reader->header;
    return header->committed == 0 && header->polls.count == 0 &&
           !header->calls[place_of_call(header->turn)].timeline;
}

void timeline_write_thread(struct timeline *timeline, unsigned thread, struct stream_reader *reader)
{
    if ((thread != 0 && (reader == NULL || is_blank(reader))) ||
        !timeline_begin_location(timeline)) {
        return;
    }
    if (reader != NULL) {
        write_records(timeline, reader);
    }
    char name[48];
    snprintf(name, sizeof name, "rank %d thread %u", timeline->references->journal->rank, thread);
    timeline_end_location(
        timeline, (struct written_location){catalog_string(timeline->references->catalog, name),
                                            TRACE_NO_ID, 0});
}
