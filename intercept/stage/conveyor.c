#include "intercept/stage/conveyor.h"

#include "common/settings.h"
#include "common/smaller.h"

enum {
    SMALLEST_PIECE = 256 << 10,
    LARGEST_PIECE = 16 << 20, /* what ROMIO aggregates at a time */
    PIECES_IN_PINNED_LIMIT = 8
};

uint64_t conveyor_piece_size(void)
{
    uint64_t size = LARGEST_PIECE;
    while (size > SMALLEST_PIECE && size > settings.pinned_limit / PIECES_IN_PINNED_LIMIT) {
        size /= 2;
    }
    return size;
}

uint64_t conveyor_size_of(const struct conveyor *conveyor, uint64_t piece)
{
    uint64_t first = piece * conveyor->piece_size;
    return smaller(conveyor->bytes - smaller(first, conveyor->bytes), conveyor->piece_size);
}

static struct bin *bin_of(struct conveyor *conveyor, uint64_t piece)
{
    return &conveyor->bins[piece % CONVEYOR_BINS];
}

static struct stretch stretch_of(const struct conveyor *conveyor, uint64_t piece, uint64_t bytes)
{
    return datatype_stretch(conveyor->type, conveyor->buffer, piece * conveyor->piece_size, bytes);
}

static void download(struct conveyor *conveyor, uint64_t piece)
{
    uint64_t bytes = conveyor_size_of(conveyor, piece);
    if (conveyor->downloads && bytes > 0) {
        struct bin *bin = bin_of(conveyor, piece);
        struct stretch stretch = stretch_of(conveyor, piece, bytes);
        gpu_download(&bin->batch, conveyor->memory, &stretch, bin->bounce, 0);
    }
}

int conveyor_start(struct conveyor *conveyor, const struct use *use, uint64_t bytes,
                   uint64_t piece_size)
{
    *conveyor = (struct conveyor){.buffer = use->operand->buffer,
                                  .memory = use->memory,
                                  .bytes = bytes,
                                  .piece_size = piece_size,
                                  .downloads = use->reads};
    int error = datatype_hold(use->operand->type, &conveyor->type);
    if (error != MPI_SUCCESS) {
        return error;
    }
    for (uint64_t piece = 0; piece < CONVEYOR_BINS; piece++) {
        uint64_t size = conveyor_size_of(conveyor, piece);
        struct bin *bin = bin_of(conveyor, piece);
        if (size > 0 && (bin->bounce = gpu_bounce_take(use->memory, size)) == NULL) {
            return MPI_ERR_NO_MEM;
        }
    }
    download(conveyor, 0);
    return MPI_SUCCESS;
}

struct bounce *conveyor_take(struct conveyor *conveyor, uint64_t piece)
{
    struct bin *bin = bin_of(conveyor, piece);
    /* The next piece's bin may still be on its way up with an earlier one. */
    if (!gpu_await(&bin->batch) || !gpu_await(&bin_of(conveyor, piece + 1)->batch)) {
        return NULL;
    }
    download(conveyor, piece + 1);
    return bin->bounce;
}

void conveyor_upload(struct conveyor *conveyor, uint64_t piece, uint64_t bytes)
{
    struct bin *bin = bin_of(conveyor, piece);
    struct stretch stretch = stretch_of(conveyor, piece, bytes);
    gpu_upload(&bin->batch, conveyor->memory, &stretch, bin->bounce, 0);
}

bool conveyor_stop(struct conveyor *conveyor)
{
    bool is_sound = true;
    for (int i = 0; i < CONVEYOR_BINS; i++) {
        is_sound &= gpu_await(&conveyor->bins[i].batch);
        gpu_bounce_give(conveyor->bins[i].bounce);
    }
    datatype_release(conveyor->type);
    *conveyor = (struct conveyor){0};
    return is_sound;
}
