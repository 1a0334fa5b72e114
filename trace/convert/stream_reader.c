#include "trace/convert/stream_reader.h"

#include "common/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SNAPSHOT_TRIES 100

/* A thread that polls in vain never stands still, but only lengthens its run. */
static bool made_no_progress(const struct stream_header *before, const struct stream_header *after)
{
    return memcmp((const char *)before, (const char *)after, sizeof *before) == 0 ||
           (before->committed == after->committed && before->polls.count != 0 &&
            before->polls.start == after->polls.start);
}

/* The writer is not held up: if it began a new block during the copy, the copy is made again. */
static void take_snapshot(struct stream_reader *reader)
{
    struct stream_header *header = &reader->header;
    for (int i = 0; i < SNAPSHOT_TRIES; i++) {
        uint64_t size = header->committed - header->written;
        reader->block_size = size > JOURNAL_BLOCK_SIZE
                                 ? 0
                                 : read_at(reader->file, reader->block, size, JOURNAL_HEADER_SIZE);
        struct stream_header after = *header;
        read_at(reader->file, &after, sizeof after, 0);
        if (after.written == header->written) {
            reader->is_complete = made_no_progress(header, &after);
            return;
        }
        *header = after;
    }
    header->committed = header->written;
    reader->block_size = 0;
}

static struct stream_reader *open_reader(struct rank_journal *journal, const char *name,
                                         bool is_optional)
{
    struct stream_header header;
    int file = rank_journal_open_file(journal, name, is_optional, &header, sizeof header);
    if (file < 0) {
        return NULL;
    }
    struct stream_reader *reader = calloc(1, sizeof *reader);
    if (reader == NULL) {
        rank_journal_damage(journal, name, "is left out: memory is short");
        close(file);
        return NULL;
    }
    reader->journal = journal;
    reader->header = header;
    reader->file = file;
    snprintf(reader->name, sizeof reader->name, "%s", name);
    take_snapshot(reader);
    /* Only now, so that every record's definitions are there. */
    rank_journal_load(journal);
    return reader;
}

struct stream_reader *stream_reader_of_thread(struct rank_journal *journal, unsigned thread)
{
    char name[40];
    snprintf(name, sizeof name, JOURNAL_THREAD_FILE, journal->rank, thread);
    return open_reader(journal, name, false);
}

struct stream_reader *stream_reader_of_gpus(struct rank_journal *journal)
{
    char name[40];
    snprintf(name, sizeof name, JOURNAL_GPU_FILE, journal->rank);
    return open_reader(journal, name, true);
}

void stream_reader_renew(struct stream_reader *reader, bool is_last)
{
    read_at(reader->file, &reader->header, sizeof reader->header, 0);
    if (is_last) {
        take_snapshot(reader);
        reader->follow = NULL;
    } else {
        reader->header.committed = reader->header.written;
    }
    reader->window_start = reader->window_end = reader->position;
    rank_journal_load(reader->journal);
}

static void slide_window(struct stream_reader *reader)
{
    uint64_t written = reader->header.written;
    size_t size = 0;
    if (reader->position < written) {
        uint64_t left = written - reader->position;
        size = read_at(reader->file, reader->window,
                       left < sizeof reader->window ? left : sizeof reader->window,
                       JOURNAL_HEADER_SIZE + JOURNAL_BLOCK_SIZE + reader->position);
    } else if (reader->position - written < reader->block_size) {
        size = reader->block_size - (reader->position - written);
        memcpy(reader->window, (char *)reader->block + (reader->position - written), size);
    }
    reader->window_start = reader->position;
    reader->window_end = reader->position + size;
}

static bool give_up(struct stream_reader *reader, const char *fault)
{
    uint64_t size = reader->header.committed;
    if ((reader->journal->flags & RANK_TRUNCATED) == 0) {
        rank_journal_damage(reader->journal, reader->name,
                            "is %s: the last %" PRIu64 " of its %" PRIu64
                            " bytes of records are left out",
                            fault, size - reader->position, size);
    }
    reader->journal->is_damaged |= reader->follow != NULL;
    reader->follow = NULL;
    reader->position = size;
    reader->is_complete = false;
    return false;
}

static bool is_at_end_of_window(const struct stream_reader *reader)
{
    return reader->window_end - reader->position < RECORD_MAX_WORDS * sizeof(uint64_t);
}

bool stream_reader_next_of_any_size(struct stream_reader *reader, struct record *record)
{
    if (reader->follow != NULL &&
        (is_at_end_of_window(reader) || reader->position >= reader->header.committed)) {
        reader->follow(reader);
    }
    if (reader->position >= reader->header.committed) {
        return false;
    }
    if (is_at_end_of_window(reader)) {
        slide_window(reader);
    }
    size_t available = (reader->window_end - reader->position) / sizeof(uint64_t);
    if (available == 0) {
        return give_up(reader, "truncated");
    }
    const uint64_t *words =
        reader->window + (reader->position - reader->window_start) / sizeof(uint64_t);
    unsigned count = (uint8_t)(words[0] >> 8);
    if (count == 0 || count > RECORD_MAX_WORDS) {
        return give_up(reader, "damaged");
    }
    if (count > available) {
        return give_up(reader, "truncated");
    }
    *record = (struct record){(uint8_t)words[0], high_half(words[0]), count - 1, {0}};
    for (unsigned i = 0; i < record->words; i++) {
        record->body[i] = words[i + 1];
    }
    if (record_head(record->type, record->handle, record->body, record->words) != words[0]) {
        return give_up(reader, "damaged");
    }
    reader->position += count * sizeof(uint64_t);
    return true;
}

void stream_reader_close(struct stream_reader *reader)
{
    if (reader != NULL) {
        close(reader->file);
        free(reader);
    }
}
