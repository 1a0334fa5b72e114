/* Turns a thread's records into regions. Every region that is entered is left. */
#include "trace/convert/call_writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct thread_state {
    struct call_writer writer;
    ARRAY_OF(uint32_t) ranges;
    uint64_t number_base;
    struct known_call calls[SHAPE_SLOTS];
    struct arrival arrivals[SHAPE_SLOTS];
};

static void push_range(struct thread_state *thread, const struct record *record)
{
    struct timeline *timeline = thread->writer.timeline;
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
        OTF2_EvtWriter_Leave(thread->writer.timeline->writer, NULL,
                             timeline_advance(thread->writer.timeline, time),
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
    uint32_t site = reference_site_of_event(references, record->handle);
    if (site != TRACE_NO_ID) {
        OTF2_AttributeList_AddCallingContextRef(timeline->attributes, ATTRIBUTE_CALL_SITE, site);
    }
    OTF2_AttributeList_AddStringRef(
        timeline->attributes, ATTRIBUTE_CUDA_ERROR,
        catalog_string(references->catalog, error != NULL ? error->payload : "unknown"));
    uint64_t time = timeline_advance_to_tick(timeline, record->body[0]);
    OTF2_EvtWriter_Enter(timeline->writer, timeline->attributes, time, region);
    OTF2_EvtWriter_Leave(timeline->writer, NULL, time, region);
}

static void write_gpu_wait(struct timeline *timeline, const struct record *record)
{
    uint32_t region = reference_named_region(timeline->references, record->handle, "CUDA call",
                                             OTF2_REGION_ROLE_WRAPPER, OTF2_PARADIGM_CUDA);
    OTF2_EvtWriter_Enter(timeline->writer, NULL,
                         timeline_advance_to_tick(timeline, record->body[0]), region);
    OTF2_EvtWriter_Leave(timeline->writer, NULL,
                         timeline_advance_to_tick(timeline, record->body[1]), region);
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

/* `record` lies just after the waiting events, where an event joins them without a copy. */
static void take_record(struct thread_state *thread, struct record *record)
{
    const uint64_t *body = record->body;
    struct known_call *call = &thread->calls[record->handle % SHAPE_SLOTS];
    switch (record->type) {
    case RECORD_SHAPE:
        known_call_learn(thread->writer.timeline->references, call,
                         (struct call_shape){body[0], body[1], body[2], body[3]});
        break;
    case RECORD_CALL:
        call_writer_write_next(&thread->writer, call, low_half(body[0]), high_half(body[0]));
        break;
    case RECORD_BRIEF_CALL:
        call_writer_write_next(&thread->writer, call, brief_gap(record->handle),
                               brief_duration(record->handle));
        break;
    case RECORD_ARRIVAL:
        thread->arrivals[record->handle % SHAPE_SLOTS] =
            (struct arrival){body[0], body[1], body[2]};
        break;
    case RECORD_NUMBER_BASE:
        thread->number_base = body[0];
        break;
    case RECORD_LONG_CALL:
        call_writer_write(&thread->writer, call, body[0], body[1],
                          &(struct call_remarks){.failed_polls = body[2], .busy = body[3]});
        break;
    case RECORD_MOMENT:
        call_writer_write_moment(&thread->writer, body[0]);
        break;
    case RECORD_OUTER_START:
        call_writer_enter_outer(&thread->writer, call, body[0], body[1]);
        break;
    case RECORD_OUTER_END:
        call_writer_leave_outer(&thread->writer, call, body[0]);
        break;
    case RECORD_RANGE_PUSH:
        push_range(thread, record);
        break;
    case RECORD_RANGE_POP:
        pop_range(thread, timing_time(thread->writer.timeline->timing, body[0]));
        break;
    case RECORD_GPU_WAIT:
        write_gpu_wait(thread->writer.timeline, record);
        break;
    case RECORD_CUDA_FAILURE:
        write_cuda_failure(thread->writer.timeline, record);
        break;
    default:
        if (record->type >= EVENT_IS_BRIEF) {
            expand(thread, record);
        }
        thread->writer.events.count++;
    }
}

/* Null if the conversion has failed. */
static struct record *room_for_record(struct thread_state *thread)
{
    if (thread->writer.events.count == thread->writer.events.capacity &&
        !ARRAY_RESERVE(&thread->writer.events, thread->writer.events.count + 1)) {
        conversion_fail(ENOMEM);
    }
    return conversion_failure == 0 ? &thread->writer.events.items[thread->writer.events.count]
                                   : NULL;
}

/* The process may have died between writing a record and striking its call from the header. */
static bool lacks_record(const struct thread_state *thread, uint64_t start)
{
    return start > thread->writer.last_start && start >= thread->writer.last_end &&
           timing_is_plausible(thread->writer.timeline->timing, start);
}

static void write_pending_calls(struct thread_state *thread, const struct stream_header *header)
{
    struct references *references = thread->writer.timeline->references;
    struct known_call known;
    const struct poll_run *polls = &header->polls;
    if (polls->count != 0 && lacks_record(thread, polls->start) &&
        timing_is_plausible(thread->writer.timeline->timing, polls->end)) {
        known_call_learn(references, &known, polls->shape);
        call_writer_write(
            &thread->writer, &known, polls->start, polls->end,
            &(struct call_remarks){.failed_polls = polls->count, .busy = polls->busy});
    }
    const struct begun_call *call = &header->calls[place_of_call(header->turn)];
    if (header->turn % 2 == 1 && call->timeline && lacks_record(thread, call->start)) {
        known_call_learn(references, &known, call->shape);
        call_writer_write(&thread->writer, &known, call->start, 0,
                          &(struct call_remarks){.is_unfinished = true});
    }
}

static void write_records(struct timeline *timeline, struct stream_reader *reader)
{
    struct thread_state *thread = calloc(1, sizeof *thread);
    if (thread == NULL || !call_writer_open(&thread->writer, timeline)) {
        free(thread);
        conversion_fail(ENOMEM);
        return;
    }
    references_update(timeline->references);
    for (size_t slot = 0; slot < SHAPE_SLOTS; slot++) {
        thread->calls[slot].region = TRACE_NO_ID;
    }
    struct record *record;
    while ((record = room_for_record(thread)) != NULL && stream_reader_next(reader, record)) {
        take_record(thread, record);
    }
    if (conversion_failure == 0 && reader->is_complete) {
        write_pending_calls(thread, &reader->header);
    } else {
        thread->writer.events.count =
            thread->writer.held_events; /* the others' call is not known */
    }
    while (conversion_failure == 0 && thread->writer.outer_calls.count > 0) {
        call_writer_leave_outer(&thread->writer, NULL, 0);
    }
    while (conversion_failure == 0 && thread->ranges.count > 0) {
        pop_range(thread, timeline->timing->closing_time);
    }
    call_writer_close(&thread->writer);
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
    timeline->awaits_run = thread == 0;
    if (reader != NULL) {
        write_records(timeline, reader);
    }
    timeline_leave_run(timeline);
    char name[48];
    snprintf(name, sizeof name, "rank %d thread %u", timeline->references->journal->rank, thread);
    timeline_end_location(
        timeline, (struct written_location){catalog_string(timeline->references->catalog, name),
                                            TRACE_NO_ID, 0});
}
