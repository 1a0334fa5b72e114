#include "trace/journal/stream.h"

#include "trace/journal/files.h"
#include "trace/journal/unmapped.h"

#define MAPPED_SIZE (JOURNAL_HEADER_SIZE + JOURNAL_BLOCK_SIZE)
/* Small, so that limits are kept closely; large enough for its cost to vanish. */
#define CHARGE_WORDS 256

static uint64_t *block_of(const struct stream *stream)
{
    return (uint64_t *)((char *)stream->header + JOURNAL_HEADER_SIZE);
}

bool stream_open(struct stream *stream)
{
    struct stream_header *header = journal_map(stream->name, MAPPED_SIZE, stream->header);
    if (header == NULL) {
        return false;
    }
    stream->header = header;
    stream->next = block_of(stream);
    stream->credit = 0;
    stream->committed = 0;
    return true;
}

void stream_close(struct stream *stream)
{
    journal_unmap(stream->header, MAPPED_SIZE);
}

bool stream_make_room(struct stream *stream)
{
    uint64_t *block = block_of(stream);
    if (block + BLOCK_WORDS - stream->next < stream->credit + CHARGE_WORDS) {
        size_t size = (size_t)(stream->next - block) * sizeof *block;
        if (!journal_write(stream->name, block, size, MAPPED_SIZE + stream->committed - size)) {
            return false;
        }
        /* A reader that sees this unchanged after copying the block has a true copy. */
        atomic_store(&stream->header->written, stream->committed);
        atomic_thread_fence(memory_order_seq_cst);
        unmapped_write_header(stream->header);
        stream->next = block;
        if (stream->note_growth != NULL) {
            stream->note_growth(stream->committed);
        }
    }
    journal_charge(CHARGE_WORDS * sizeof *block);
    stream->credit += CHARGE_WORDS;
    return true;
}
