/* Appends records to one file of the journal, through a mapped block that outlives the process.
 * A stream has one writer at a time. */
#ifndef TRACE_JOURNAL_STREAM_H
#define TRACE_JOURNAL_STREAM_H

#include "common/hot.h"
#include "trace/journal/format.h"

#include <stdbool.h>
#include <stddef.h>

struct stream {
    struct stream_header *header;
    uint64_t *next;
    ptrdiff_t credit; /* words that have been charged for, and that the block has room for */
    uint64_t committed;
    void (*note_growth)(uint64_t bytes); /* may be null; after each block */
    char name[40];
};

/* Starts the file `stream->name`. False if there is not even memory to stand in for it. */
bool stream_open(struct stream *stream);
void stream_close(struct stream *stream);

/* Makes room for a record of any size. False when the block is full and cannot be written out. */
bool stream_make_room(struct stream *stream);

HOT_INLINE void stream_append(struct stream *stream, enum record_type type, uint32_t handle,
                              const uint64_t *body, unsigned body_words)
{
    if (RARELY(stream->credit < RECORD_MAX_WORDS) && !stream_make_room(stream)) {
        return;
    }
    uint64_t *record = stream->next;
    uint64_t committed = stream->committed + (body_words + 1) * sizeof *record;
    stream->next = record + body_words + 1;
    stream->credit -= type == RECORD_BRIEF_CALL ? 2 : body_words + 1;
    stream->committed = committed;
    record[0] = record_head(type, handle, body, body_words);
#pragma GCC unroll 4
    for (unsigned i = 0; i < body_words; i++) {
        record[i + 1] = body[i];
    }
    atomic_store_explicit(&stream->header->committed, committed, memory_order_release);
}

/* The words of a record's body, as the last two arguments of stream_append. */
#define WORDS(...)                                                                                 \
    (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)

#endif
