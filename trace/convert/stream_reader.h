/* Reads the records of a thread's file, or the GPUs', as they were when it was opened, or as
 * they come. */
#ifndef TRACE_CONVERT_STREAM_READER_H
#define TRACE_CONVERT_STREAM_READER_H

#include "trace/convert/rank_journal.h"

struct record {
    enum record_type type;
    uint32_t handle;
    unsigned words;
    uint64_t body[RECORD_MAX_WORDS - 1]; /* zeros after `words` */
};

struct stream_reader {
    struct rank_journal *journal;
    struct stream_header header;
    /* The header's call and polls follow straight on the last record. */
    bool is_complete;
    /* May be null. Called before each window of records. Before it returns there must be a record
     * to read, or this must be null again. */
    void (*follow)(struct stream_reader *reader);
    char name[40];
    int file;
    uint64_t position; /* in bytes of records, like the two below */
    uint64_t window_start;
    uint64_t window_end;
    size_t block_size;
    uint64_t window[BLOCK_WORDS];
    uint64_t block[BLOCK_WORDS];
};

/* Null if there is no such file, or nothing of it can be read. */
struct stream_reader *stream_reader_of_thread(struct rank_journal *journal, unsigned thread);
struct stream_reader *stream_reader_of_gpus(struct rank_journal *journal);

/* Takes in the blocks that have been written since, or at last all, which ends the following. */
void stream_reader_renew(struct stream_reader *reader, bool is_last);

bool stream_reader_next_of_any_size(struct stream_reader *reader, struct record *record);

/* False at the end, or at the first damage, which it names. */
static inline bool stream_reader_next(struct stream_reader *reader, struct record *record)
{
    /* Most records are one word. */
    uint64_t after = reader->position + sizeof(uint64_t);
    if (after <= reader->window_end && after <= reader->header.committed) {
        uint64_t head = reader->window[(reader->position - reader->window_start) / sizeof head];
        if (head == record_head((uint8_t)head, high_half(head), NULL, 0)) {
            *record = (struct record){(uint8_t)head, high_half(head), 0, {0}};
            reader->position = after;
            return true;
        }
    }
    return stream_reader_next_of_any_size(reader, record);
}

void stream_reader_close(struct stream_reader *reader);

#endif
