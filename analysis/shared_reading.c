/* The first process sends the trace's path, or nothing to dismiss the others. A reader answers
 * with its locations' clock errors, and then with blocks of events. */
#include "analysis/shared_reading.h"

#include "analysis/event_batch.h"
#include "analysis/event_queue.h"
#include "analysis/heap.h"
#include "analysis/local_definitions.h"

#include <stdlib.h>
#include <string.h>

#define EVENTS_PER_BLOCK 2048
#define FIRST 0

/* The events follow in a message of their own, if there are any. */
struct block {
    uint64_t records; /* in the last: all that were read */
    uint32_t count;
    bool is_last;
    bool is_sound;
    uint32_t locations[EVENTS_PER_BLOCK];
};

/* One reader's events, at either end. */
struct stream {
    const struct reader_job *job;
    int peer;
    struct block block;
    uint32_t taken;
    struct event_batch batch;
};

struct gathering {
    struct archive *archive;
    struct stream *streams; /* by process */
    int size;
};

static struct location_range range_of(const struct archive *archive, int reader, int size)
{
    size_t count = archive->definitions.location_list.count;
    return (struct location_range){count * (size_t)(reader - 1) / (size_t)(size - 1),
                                   count * (size_t)reader / (size_t)(size - 1)};
}

static void send_block(struct stream *stream)
{
    stream->job->send(FIRST, &stream->block, sizeof stream->block);
    if (stream->block.count > 0) {
        stream->job->send(FIRST, stream->batch.bytes.items, stream->batch.bytes.count);
    }
    stream->block.count = 0;
    stream->batch.bytes.count = 0;
}

static void add_event(void *data, const struct event *event)
{
    struct stream *stream = data;
    if (stream->block.count == EVENTS_PER_BLOCK) {
        send_block(stream);
    }
    stream->block.locations[stream->block.count++] = (uint32_t)event->location->index;
    event_batch_add(&stream->batch, event);
}

static void send_clock_errors(const struct reader_job *job, const struct archive *archive,
                              struct location_range range)
{
    double *errors = new_zeroed(range.end - range.first, sizeof *errors);
    for (size_t i = range.first; i < range.end; i++) {
        errors[i - range.first] = archive->definitions.location_list.items[i]->clock_error;
    }
    job->send(FIRST, errors, (range.end - range.first) * sizeof *errors);
    free(errors);
}

void shared_reading_serve(const struct reader_job *job)
{
    char path[PATH_MAX];
    while (job->receive(FIRST, path, sizeof path) > 0) {
        struct archive archive;
        struct stream stream = {.job = job};
        bool is_open = archive_open(&archive, path);
        struct location_range range =
            is_open ? range_of(&archive, job->rank, job->size) : (struct location_range){0, 0};
        bool has_definitions = is_open && local_definitions_read(&archive, range);
        send_clock_errors(job, &archive, range);
        uint64_t records = 0;
        bool is_sound =
            has_definitions && events_merge(&archive, range, add_event, &stream, &records);
        stream.block.records = records;
        stream.block.is_sound = is_sound;
        stream.block.is_last = true;
        send_block(&stream);
        free(stream.batch.bytes.items);
        archive_close(&archive);
    }
}

static void receive_clock_errors(const struct reader_job *job, int reader, struct archive *archive)
{
    struct location_range range = range_of(archive, reader, job->size);
    double *errors = new_zeroed(range.end - range.first, sizeof *errors);
    job->receive(reader, errors, (range.end - range.first) * sizeof *errors);
    for (size_t i = range.first; i < range.end; i++) {
        archive->definitions.location_list.items[i]->clock_error = errors[i - range.first];
    }
    free(errors);
}

/* False at the stream's end. */
static bool has_event(struct stream *stream)
{
    if (stream->taken == stream->block.count && !stream->block.is_last) {
        stream->job->receive(stream->peer, &stream->block, sizeof stream->block);
        stream->taken = 0;
        if (stream->block.count > 0) {
            size_t room = stream->block.count * LONGEST_PACKED_EVENT;
            need_memory(ARRAY_RESERVE(&stream->batch.bytes, room));
            stream->batch.bytes.count =
                stream->job->receive(stream->peer, stream->batch.bytes.items, room);
        }
    }
    return stream->taken < stream->block.count;
}

static struct location *next_location(const struct archive *archive, const struct stream *stream)
{
    return archive->definitions.location_list.items[stream->block.locations[stream->taken]];
}

static struct heap_entry entry_of(const struct archive *archive, struct stream *stream)
{
    return (struct heap_entry){event_batch_next_time(&stream->batch),
                               next_location(archive, stream)->is.id, stream};
}

/* It goes on after one reader has failed, so that none is left waiting. */
static void merge_streams(struct event_queue *queue, void *source)
{
    const struct gathering *gathering = source;
    struct heap unfinished = {0};
    for (int reader = 1; reader < gathering->size; reader++) {
        if (has_event(&gathering->streams[reader])) {
            heap_add(&unfinished, entry_of(gathering->archive, &gathering->streams[reader]));
        }
    }
    while (unfinished.count > 0) {
        struct stream *stream = unfinished.items[0].value;
        struct event *event = event_queue_next(queue);
        event->location = next_location(gathering->archive, stream);
        event_batch_take(&stream->batch, event);
        stream->taken++;
        if (has_event(stream)) {
            heap_replace_least(&unfinished, entry_of(gathering->archive, stream));
        } else {
            heap_take_least(&unfinished);
        }
    }
    free(unfinished.items);
}

bool shared_reading_gather(const struct reader_job *job, struct archive *archive,
                           event_handler *handle, void *data, uint64_t *count)
{
    struct gathering gathering = {archive, new_zeroed((size_t)job->size, sizeof(struct stream)),
                                  job->size};
    for (int reader = 1; reader < job->size; reader++) {
        job->send(reader, archive->path, strlen(archive->path) + 1);
    }
    for (int reader = 1; reader < job->size; reader++) {
        gathering.streams[reader].job = job;
        gathering.streams[reader].peer = reader;
        receive_clock_errors(job, reader, archive);
    }
    event_queue_run(merge_streams, &gathering, handle, data);
    bool is_sound = true;
    *count = 0;
    for (int reader = 1; reader < job->size; reader++) {
        is_sound &= gathering.streams[reader].block.is_sound;
        *count += gathering.streams[reader].block.records;
        free(gathering.streams[reader].batch.bytes.items);
    }
    free(gathering.streams);
    return is_sound;
}

void shared_reading_dismiss(const struct reader_job *job)
{
    for (int reader = 1; reader < job->size; reader++) {
        job->send(reader, "", 0);
    }
}
