/* The copies between a program's buffer and its staging buffer. */
#include "common/smaller.h"
#include "intercept/core/staging.h"

#include <string.h>

static const unsigned char mark[] = {0x9d, 0xe3, 0x6b, 0xc1, 0xa7, 0x58, 0xf2, 0x8e};

/* The bytes of a part that lie in a range, as they stand `shift` from the program's buffer. */
static struct slice slice_of(const struct part *part, struct byte_range range, uintptr_t shift,
                             uint64_t *offset)
{
    uint64_t end = smaller(range.end, part->offset + part->bytes);
    *offset = larger(range.first, part->offset);
    if (*offset >= end) {
        return (struct slice){0};
    }
    return datatype_slice(part->type, (void *)((uintptr_t)part->address + shift),
                          *offset - part->offset, end - *offset);
}

static struct region region_of(const struct staging *staging, const struct part *part,
                               struct byte_range range, uint64_t *offset)
{
    return (struct region){.slice = slice_of(part, range, 0, offset),
                           .memory = part->memory,
                           .is_mixed = staging->mixed};
}

struct region staging_buffer_of_program(const struct staging *staging)
{
    return region_of(staging, &staging->parts.items[0], ALL_BYTES, &(uint64_t){0});
}

static void copy_parts(struct staging *staging, struct byte_range range, struct batch *batch,
                       bool upload)
{
    for (size_t i = 0; staging != NULL && i < staging->parts.count; i++) {
        const struct part *part = &staging->parts.items[i];
        if (upload ? part->written : part->read) {
            uint64_t offset;
            struct region own = region_of(staging, part, range, &offset);
            struct region packed =
                region_part(region_of_bounce(staging->bounce), offset, own.slice.bytes);
            copy_start(batch, upload ? own : packed, upload ? packed : own);
        }
    }
}

void staging_download(struct staging *staging, struct byte_range range, struct batch *batch)
{
    copy_parts(staging, range, batch, false);
}

void staging_lay_out(struct staging *staging)
{
    if (staging == NULL || staging->mirror == NULL) {
        return;
    }
    for (size_t i = 0; i < staging->parts.count; i++) {
        const struct part *part = &staging->parts.items[i];
        if (part->read) {
            uint64_t offset;
            struct slice slice = slice_of(part, ALL_BYTES, staging->mirror_shift, &offset);
            layout_unpack(&slice, staging->bounce->bytes + offset);
        }
    }
}

void staging_collect(struct staging *staging, struct byte_range range)
{
    for (size_t i = 0; staging != NULL && staging->mirror && i < staging->parts.count; i++) {
        const struct part *part = &staging->parts.items[i];
        uint64_t offset;
        struct slice mirrored = slice_of(part, range, staging->mirror_shift, &offset);
        if (part->written && mirrored.bytes > 0) {
            layout_pack(&mirrored, staging->bounce->bytes + offset);
        }
    }
}

void staging_upload(struct staging *staging, struct byte_range range, struct batch *batch)
{
    staging_collect(staging, range);
    copy_parts(staging, range, batch, true);
}

static size_t room_for_mark(const struct staging *staging)
{
    const struct part *first = &staging->parts.items[0];
    return first->read ? 0 : smaller(first->bytes, sizeof mark);
}

void staging_mark(struct staging *staging)
{
    memcpy(staging->bounce->bytes, mark, room_for_mark(staging));
}

bool staging_is_still_marked(const struct staging *staging)
{
    size_t room = room_for_mark(staging);
    return room > 0 && memcmp(staging->bounce->bytes, mark, room) == 0;
}
