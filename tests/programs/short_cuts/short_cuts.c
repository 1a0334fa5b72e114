#include "tests/programs/short_cuts/short_cuts.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_RUNS = 7,
    STRIDED_SAMPLE = 60000,
    BURST = 64
};

static const struct {
    int size, extent, runs;
    int lengths[MOST_RUNS], places[MOST_RUNS];
} shapes[SHAPE_COUNT] = {
    [ROW] = {1, 1, 1, {1}, {0}},
    [STRIDED] = {12, 20, 1, {12}, {0}},
    [IRREGULAR] = {28, 64, 7, {1, 2, 3, 4, 5, 6, 7}, {2, 5, 9, 20, 27, 40, 51}},
};

MPI_Datatype shape_types[SHAPE_COUNT];
void (*last_words)(void);

static void make_types(void)
{
    shape_types[ROW] = MPI_BYTE;
    for (enum shape shape = STRIDED; shape < SHAPE_COUNT; shape++) {
        MPI_Datatype runs;
        MPI_Type_indexed(shapes[shape].runs, shapes[shape].lengths, shapes[shape].places, MPI_BYTE,
                         &runs);
        MPI_Type_create_resized(runs, 0, shapes[shape].extent, &shape_types[shape]);
        MPI_Type_commit(&shape_types[shape]);
        MPI_Type_free(&runs);
    }
}

int whole_bytes(enum shape shape, int bytes)
{
    return (bytes + shapes[shape].size - 1) / shapes[shape].size * shapes[shape].size;
}

struct piece piece_cut(struct buffer buffer, size_t *used, enum shape shape, int bytes)
{
    bytes = whole_bytes(shape, bytes);
    int count = bytes / shapes[shape].size;
    size_t span = (size_t)count * shapes[shape].extent;
    struct buffer part = {buffer.kind, span, buffer.data + *used, buffer.model + *used};
    CHECK(*used + span <= buffer.size);
    *used += span + GUARD_BYTES;
    return (struct piece){part, shape, count, bytes};
}

void piece_expect(struct piece piece, int bytes, uint64_t seed)
{
    CHECK(bytes <= piece.bytes);
    if (piece.shape == ROW) {
        random_bytes(seed, piece.buffer.model, bytes);
        return;
    }
    char *packed = memory_new(HOST, bytes + 1);
    random_bytes(seed, packed, bytes);
    char *element = piece.buffer.model;
    for (int done = 0; done < bytes; element += shapes[piece.shape].extent) {
        for (int run = 0; run < shapes[piece.shape].runs; run++) {
            int length = shapes[piece.shape].lengths[run];
            length = length < bytes - done ? length : bytes - done;
            memcpy(element + shapes[piece.shape].places[run], packed + done, length);
            done += length;
        }
    }
    free(packed);
}

uint64_t seed_of(int rank, int number)
{
    return (uint64_t)(rank + 1) << 32 | (unsigned)number;
}

void piece_fill(struct piece piece, int number)
{
    piece_expect(piece, piece.bytes, seed_of(world_rank, number));
    memory_copy(piece.buffer.kind, piece.buffer.data, piece.buffer.model, piece.buffer.size);
}

void piece_check(struct piece piece, int bytes, int number)
{
    piece_expect(piece, bytes, seed_of(previous_rank, number));
    CHECK_BUFFER(piece.buffer);
}

void piece_spoil(struct piece piece)
{
    char *zeros = calloc(piece.buffer.size + 1, 1);
    memory_copy(piece.buffer.kind, piece.buffer.data, zeros, piece.buffer.size);
    free(zeros);
}

int bytes_in(const MPI_Status *status)
{
    int bytes;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    return bytes;
}

static int large_size(void)
{
    return (int)option_number("large", 7 << 20);
}

struct ends ends_new(void)
{
    size_t size = large_size() + 2 * STRIDED_SAMPLE;
    return (struct ends){buffer_new(DEVICE, size, 1), buffer_new(DEVICE, size, 2)};
}

void ends_free(struct ends ends)
{
    buffer_free(ends.out);
    buffer_free(ends.in);
}

struct piece sample_in(struct buffer buffer, enum sample sample)
{
    int sizes[SAMPLE_COUNT] = {1000, large_size(), STRIDED_SAMPLE};
    return piece_cut(buffer, &(size_t){0}, sample == LARGE_STRIDED ? STRIDED : ROW, sizes[sample]);
}

/* Each of the piece's `parts` is a message. */
static void pass_parts_in_step(struct piece out, struct piece in, int parts)
{
    static _Thread_local int number = 1 << 30;
    MPI_Request sends[BURST], receives[BURST];
    piece_fill(out, ++number);
    for (int i = 0; i < parts; i++) {
        MPI_Irecv(in.buffer.data + in.buffer.size / parts * i, in.count / parts,
                  shape_types[in.shape], previous_rank, 0, MPI_COMM_WORLD, &receives[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < parts; i++) {
        MPI_Isend(out.buffer.data + out.buffer.size / parts * i, out.count / parts,
                  shape_types[out.shape], next_rank, 0, MPI_COMM_WORLD, &sends[i]);
    }
    MPI_Waitall(parts, receives, MPI_STATUSES_IGNORE);
    piece_check(in, out.bytes, number);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(parts, sends, MPI_STATUSES_IGNORE);
}

void pass_in_step(struct piece out, struct piece in)
{
    pass_parts_in_step(out, in, 1);
}

void pass_samples(struct ends ends)
{
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        pass_in_step(sample_in(ends.out, sample), sample_in(ends.in, sample));
    }
}

void warm_up(struct ends ends)
{
    for (int round = 0; round < 2; round++) {
        pass_parts_in_step(piece_cut(ends.out, &(size_t){0}, ROW, BURST * 512),
                           piece_cut(ends.in, &(size_t){0}, ROW, BURST * 512), BURST);
        pass_in_step(sample_in(ends.out, LARGE_STRIDED), sample_in(ends.in, LARGE_STRIDED));
    }
}

int main(int argc, char **argv)
{
    cases_start(option_number("threads", 1) > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    use_device(world_rank % (int)option_number("devices", 1));
    make_types();
    cases_run(argc, argv);
    if (last_words != NULL) {
        last_words();
    }
    MPI_Type_free(&shape_types[STRIDED]);
    MPI_Type_free(&shape_types[IRREGULAR]);
    return MPI_Finalize();
}
