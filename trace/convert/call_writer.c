#include "trace/convert/call_writer.h"

#include <errno.h>
#include <stdlib.h>

static const struct call_remarks no_remarks;

bool call_writer_open(struct call_writer *writer, struct timeline *timeline)
{
    size_t functions = timeline->references->functions.count;
    *writer = (struct call_writer){.timeline = timeline,
                                   .last_manners = calloc(functions + 1, sizeof(struct manner))};
    for (size_t function = 0; writer->last_manners != NULL && function < functions; function++) {
        writer->last_manners[function].site = TRACE_NO_ID;
    }
    return writer->last_manners != NULL;
}

void call_writer_close(struct call_writer *writer)
{
    free(writer->last_manners);
    free(writer->events.items);
    free(writer->outer_calls.items);
}

/* The functions that take a `first` deal with the waiting events from that one on. */
static bool has_event(const struct call_writer *writer, size_t first, enum record_type type)
{
    for (size_t i = first; i < writer->events.count; i++) {
        const struct record *event = &writer->events.items[i];
        const struct references *references = writer->timeline->references;
        if (event->type == type) {
            return (type == EVENT_COLLECTIVE_END ? reference_comm : reference_window)(references,
                                                                                      event->handle)
                       .number != TRACE_NO_ID;
        }
    }
    return false;
}

/* A collective has no operation to show until it ends. */
static bool lacks_end(const struct call_writer *writer, size_t first, const struct record *event)
{
    return (event->type == EVENT_COLLECTIVE_BEGIN &&
            !has_event(writer, first, EVENT_COLLECTIVE_END)) ||
           (event->type == EVENT_WINDOW_COLLECTIVE_BEGIN &&
            !has_event(writer, first, EVENT_WINDOW_COLLECTIVE_END));
}

static bool is_refused(const struct call_writer *writer, size_t index)
{
    const struct record *events = writer->events.items;
    if (events[index].type != EVENT_SEND) {
        return false;
    }
    while (++index < writer->events.count && events[index].type != EVENT_SEND_REFUSED) {
    }
    return index < writer->events.count;
}

static void write_starts(struct call_writer *writer, size_t first, const struct call_shape *call)
{
    for (size_t i = first; i < writer->events.count; i++) {
        const struct record *event = &writer->events.items[i];
        if (event->type < EVENT_RECEIVE && !lacks_end(writer, first, event) &&
            !is_refused(writer, i)) {
            timeline_write_event(writer->timeline, event, call);
        }
    }
}

/* Returns the device that had unfinished work, or -1. */
static int32_t write_ends(struct call_writer *writer, size_t first)
{
    int32_t busy_device = -1;
    for (size_t i = first; i < writer->events.count; i++) {
        const struct record *event = &writer->events.items[i];
        if (event->type == EVENT_UNFINISHED_WORK) {
            busy_device = (int32_t)event->handle;
        } else if (event->type >= EVENT_RECEIVE && event->type != EVENT_SEND_REFUSED) {
            timeline_write_event(writer->timeline, event, NULL);
        }
    }
    return busy_device;
}

void known_call_learn(struct references *references, struct known_call *call,
                      struct call_shape shape)
{
    struct comm_reference comm = reference_comm(references, high_half(shape.place));
    call->shape = shape;
    call->region = reference_function_region(references, low_half(shape.what));
    uint8_t kind = (uint8_t)(shape.what >> WHAT_KIND_SHIFT);
    uint8_t path = (uint8_t)(shape.what >> WHAT_PATH_SHIFT);
    call->manner = (struct manner){
        call->region != TRACE_NO_ID ? reference_site_of_event(references, low_half(shape.place))
                                    : TRACE_NO_ID,
        kind < MEMORY_KIND_COUNT ? kind : MEMORY_NONE, path < PATH_COUNT ? path : PATH_NONE};
    call->device = (uint8_t)(shape.what >> WHAT_DEVICE_SHIFT);
    call->is_on_gpu = call->manner.kind > MEMORY_PINNED || call->manner.path > PATH_DIRECT;
    call->subject = (struct subject){shape.bytes, (int32_t)low_half(shape.envelope),
                                     (int32_t)high_half(shape.envelope), comm.number};
    call->has_known_peer = low_half(shape.envelope) < comm.peer_count;
    call->attributes = subject_difference(&call->subject, &no_subject);
}

static void describe_return(struct call_writer *writer, const struct known_call *call,
                            const struct call_remarks *remarks, int32_t busy_device)
{
    struct timeline *timeline = writer->timeline;
    OTF2_AttributeList *attributes = timeline->attributes;
    struct manner *last = &writer->last_manners[low_half(call->shape.what)];
    uint8_t path = call->manner.path;
    if (path != last->path || (call->is_on_gpu && path != PATH_NONE)) {
        OTF2_AttributeList_AddStringRef(attributes, ATTRIBUTE_PATH,
                                        timeline->references->paths[path]);
    }
    last->path = path;
    if (remarks->failed_polls != 0) {
        OTF2_AttributeList_AddUint64(attributes, ATTRIBUTE_FAILED_POLLS, remarks->failed_polls);
        OTF2_AttributeList_AddUint64(attributes, ATTRIBUTE_POLLING_TIME,
                                     timing_duration(timeline->timing, remarks->busy));
    }
    if (remarks->is_unfinished) {
        OTF2_AttributeList_AddUint8(attributes, ATTRIBUTE_UNFINISHED, 1);
    }
    if (busy_device >= 0) {
        OTF2_AttributeList_AddInt32(attributes, ATTRIBUTE_UNFINISHED_GPU_WORK, busy_device);
    }
}

static void describe_entry(struct call_writer *writer, const struct known_call *call)
{
    OTF2_AttributeList *attributes = writer->timeline->attributes;
    struct manner *last = &writer->last_manners[low_half(call->shape.what)];
    struct manner own = call->manner;
    if (own.site != last->site || (call->is_on_gpu && own.site != TRACE_NO_ID)) {
        OTF2_AttributeList_AddCallingContextRef(attributes, ATTRIBUTE_CALL_SITE, own.site);
    }
    if (own.kind != last->kind || (call->is_on_gpu && own.kind != MEMORY_NONE)) {
        OTF2_AttributeList_AddStringRef(attributes, ATTRIBUTE_MEMORY_KIND,
                                        writer->timeline->references->kinds[own.kind]);
    }
    if (call->device <= INT8_MAX) {
        OTF2_AttributeList_AddInt32(attributes, ATTRIBUTE_DEVICE, call->device);
    }
    last->site = own.site;
    last->kind = own.kind;
}

/* Saves comparing the two, for the commonest events. */
static bool repeats_call(const struct record *event, const struct call_shape *call)
{
    return event->type <= EVENT_RECEIVE_STARTED && event->type >= EVENT_SEND && event->words == 1 &&
           event->handle == high_half(call->place);
}

static void write_entry(struct call_writer *writer, const struct known_call *call, uint64_t start)
{
    struct timeline *timeline = writer->timeline;
    uint64_t entered = timeline_advance_to_tick(timeline, start);
    unsigned unstated = call->attributes;
    for (size_t i = writer->held_events; unstated != 0 && i < writer->events.count; i++) {
        const struct record *event = &writer->events.items[i];
        if (is_refused(writer, i)) {
            continue;
        }
        if (call->has_known_peer && repeats_call(event, &call->shape)) {
            unstated = 0;
        } else {
            struct subject held = timeline_subject_of(timeline, event, &call->shape);
            unstated &= subject_difference(&call->subject, &held);
        }
    }
    describe_entry(writer, call);
    attributes_add(timeline->attributes, &call->subject, unstated);
    OTF2_EvtWriter_Enter(timeline->writer, timeline->attributes, entered, call->region);
}

static void write_return(struct call_writer *writer, size_t first, const struct known_call *call,
                         uint64_t end, const struct call_remarks *remarks)
{
    struct timeline *timeline = writer->timeline;
    timeline->function = low_half(call->shape.what);
    write_starts(writer, first, &call->shape);
    timeline_advance(timeline, remarks->is_unfinished ? timeline->timing->closing_time
                                                      : timing_time(timeline->timing, end));
    describe_return(writer, call, remarks, write_ends(writer, first));
    OTF2_EvtWriter_Leave(timeline->writer, timeline->attributes, timeline->time, call->region);
}

/* By the end of a run of polls, another thread may have freed the window of its sync. */
static void write_sync_of_polls(struct call_writer *writer, uint64_t start, uint64_t end)
{
    if (writer->events.count == writer->held_events + 1) {
        const struct record *event = &writer->events.items[writer->held_events];
        if (event->type == EVENT_WINDOW_SYNC && event->body[0] >= start) {
            timeline_advance_to_tick(writer->timeline, event->body[0] < end ? event->body[0] : end);
            timeline_write_event(writer->timeline, event, NULL);
            writer->events.count--;
        }
    }
}

void call_writer_write(struct call_writer *writer, const struct known_call *call, uint64_t start,
                       uint64_t end, const struct call_remarks *remarks)
{
    writer->last_start = start;
    writer->last_end = end;
    if (call->region != TRACE_NO_ID) {
        write_entry(writer, call, start);
        if (remarks->failed_polls != 0) {
            write_sync_of_polls(writer, start, end);
        }
        write_return(writer, writer->held_events, call, end, remarks);
    }
    writer->events.count = writer->held_events;
}

void call_writer_write_moment(struct call_writer *writer, uint64_t tick)
{
    size_t depth = writer->outer_calls.count;
    const struct outer_call *outer = depth > 0 ? &writer->outer_calls.items[depth - 1] : NULL;
    size_t first = outer != NULL ? outer->first_event : 0;
    if (outer != NULL) {
        writer->timeline->function = low_half(outer->known.shape.what);
        write_starts(writer, first, &outer->known.shape);
    }
    timeline_advance_to_tick(writer->timeline, tick);
    write_ends(writer, first);
    size_t held = first;
    for (size_t i = first; outer != NULL && i < writer->events.count; i++) {
        const struct record *event = &writer->events.items[i];
        if (event->type == EVENT_UNFINISHED_WORK || lacks_end(writer, first, event)) {
            writer->events.items[held++] = *event;
        }
    }
    writer->events.count = writer->held_events = held;
}

void call_writer_enter_outer(struct call_writer *writer, const struct known_call *call,
                             uint64_t start, uint64_t interrupted)
{
    writer->last_start = start;
    if (!ARRAY_PUSH(&writer->outer_calls, (struct outer_call){*call, writer->held_events})) {
        conversion_fail(ENOMEM);
        return;
    }
    if (call->region != TRACE_NO_ID) {
        write_entry(writer, call, start);
    }
    call_writer_write_moment(writer, interrupted);
}

void call_writer_leave_outer(struct call_writer *writer, const struct known_call *exit,
                             uint64_t end)
{
    if (writer->outer_calls.count == 0) {
        return;
    }
    struct outer_call *outer = &writer->outer_calls.items[--writer->outer_calls.count];
    if (exit != NULL) {
        outer->known.manner.path = exit->manner.path;
        outer->known.is_on_gpu = exit->is_on_gpu;
    }
    if (outer->known.region != TRACE_NO_ID) {
        write_return(writer, outer->first_event, &outer->known, end,
                     &(struct call_remarks){.is_unfinished = exit == NULL});
    }
    writer->last_end = end;
    writer->events.count = writer->held_events = outer->first_event;
}

__attribute__((flatten)) void call_writer_write_next(struct call_writer *writer,
                                                     const struct known_call *call, uint32_t gap,
                                                     uint32_t duration)
{
    uint64_t start = writer->last_end + gap;
    call_writer_write(writer, call, start, start + duration, &no_remarks);
}
