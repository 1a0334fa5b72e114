/* Types made of absolute addresses, whose pieces lie in several allocations. */
#include "tests/programs/staging/staging.h"
#include "tests/programs/support/kernels.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_FIELDS = 12
};

static int by_address(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct buffer *)a)->data;
    uintptr_t second = (uintptr_t)((const struct buffer *)b)->data;
    return (first > second) - (first < second);
}

/* An element has `length` bytes of each field, and the next lies `step` further on in each. */
static MPI_Datatype type_of_fields(const struct buffer *fields, int count, int length, int step)
{
    MPI_Aint addresses[MOST_FIELDS];
    for (int i = 0; i < count; i++) {
        MPI_Get_address(fields[i].data, &addresses[i]);
    }
    MPI_Datatype pieces, type;
    MPI_Type_create_hindexed_block(count, length, addresses, MPI_BYTE, &pieces);
    MPI_Type_create_resized(pieces, 0, step, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&pieces);
    return type;
}

/* Receives all but the last byte into the fields, and then packs them. */
static void fill_and_read(const struct buffer *fields, int count, int elements, int length,
                          int step)
{
    check_note("%d fields, %d elements of %d bytes", count, elements, length);
    static int tag;
    MPI_Datatype type = type_of_fields(fields, count, length, step);
    int size = count * elements * length;
    struct buffer out = buffer_new(HOST, size, ++tag), in = buffer_new(HOST, size, 0);
    MPI_Sendrecv(out.data, size - 1, MPI_BYTE, next_rank, 0, MPI_BOTTOM, elements, type,
                 previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int at = 0; at < size; at++) {
        int piece = at / length;
        char *byte = &fields[piece % count].model[piece / count * step + at % length];
        if (at < size - 1) {
            *byte = out.model[at];
        }
        in.model[at] = *byte;
    }
    MPI_Sendrecv(MPI_BOTTOM, elements, type, 0, 0, in.data, size, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
        CHECK_BUFFER(fields[i]);
    }
    CHECK_AND_FREE(in);
    buffer_free(out);
    MPI_Type_free(&type);
}

static void try_shapes_and_free(struct buffer *fields, int count)
{
    fill_and_read(fields, count, 1, SMALL, SMALL);
    fill_and_read(fields, count, 5, 8, 8);
    fill_and_read(fields, count, 3, 200, 300);
    for (int i = 0; i < count; i++) {
        buffer_free(fields[i]);
    }
}

/* Like arrays are equally far apart, so their pieces look like the rows of one 2D copy. */
CASE(a_type_spans_like_allocations)
{
    static const int counts[] = {2, 3, MOST_FIELDS};
    for (int round = 0; round < COUNT_OF(counts); round++) {
        struct buffer fields[MOST_FIELDS];
        for (int i = 0; i < counts[round]; i++) {
            fields[i] = incoming(SMALL);
        }
        qsort(fields, counts[round], sizeof *fields, by_address);
        try_shapes_and_free(fields, counts[round]);
    }
}

/* Where allocations touch, a type of whole ones has no gaps. */
CASE(a_type_spans_allocations_that_touch)
{
    enum {
        SIZE = 4096
    };
    struct buffer fields[MOST_FIELDS];
    for (int i = 0; i < MOST_FIELDS; i++) {
        fields[i] = (struct buffer){.data = memory_new(chosen_kind(), SIZE)};
    }
    qsort(fields, MOST_FIELDS, sizeof *fields, by_address);
    MPI_Datatype type = type_of_fields(fields, MOST_FIELDS, SIZE, MOST_FIELDS * SIZE);
    struct buffer out = outgoing(MOST_FIELDS * (size_t)SIZE, 0), in = incoming(out.size);
    MPI_Sendrecv(out.data, (int)out.size, MPI_BYTE, next_rank, 0, MPI_BOTTOM, 1, type,
                 previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allgather(MPI_BOTTOM, 1, type, in.data, (int)in.size, MPI_BYTE, MPI_COMM_SELF);
    CHECK_RECEIVED(in, in.size, 0);
    for (int i = 0; i < MOST_FIELDS; i++) {
        memory_free(chosen_kind(), fields[i].data, SIZE);
    }
    buffer_free(out);
    buffer_free(in);
    MPI_Type_free(&type);
}

/* Which kind lies at the ends of the type, and which between them, varies with the rounds. */
CASE(a_type_spans_kinds_of_memory)
{
    static char lowest[GUARD_BYTES + SMALL + GUARD_BYTES];
    char highest[sizeof lowest], models[2][sizeof lowest];
    for (enum kind kind = HOST; kind < KIND_COUNT; kind++) {
        struct buffer fields[] = {{HOST, SMALL, lowest + GUARD_BYTES, models[0] + GUARD_BYTES},
                                  {HOST, SMALL, highest + GUARD_BYTES, models[1] + GUARD_BYTES},
                                  incoming(SMALL),
                                  buffer_new(kind, SMALL, 1),
                                  incoming(SMALL)};
        buffer_fill(fields[0], 2);
        buffer_fill(fields[1], 3);
        fill_and_read(fields, 3, 1, SMALL, SMALL);
        fill_and_read(fields + 1, 4, 4, 8, 16);
        try_shapes_and_free(fields + 2, 3);
    }
}

CASE(collectives_span_host_and_gpu)
{
    struct buffer fields[] = {buffer_new(HOST, SMALL, world_rank), outgoing(SMALL, 1)};
    MPI_Datatype type = type_of_fields(fields, 2, SMALL, SMALL), types[] = {MPI_BYTE};
    struct buffer in = incoming(2 * (size_t)SMALL);
    MPI_Alltoallw(MPI_BOTTOM, (int[]){1}, (int[]){0}, &type, in.data, (int[]){(size_t)2 * SMALL},
                  (int[]){0}, types, MPI_COMM_SELF);
    memcpy(in.model, fields[0].model, SMALL);
    memcpy(in.model + SMALL, fields[1].model, SMALL);
    CHECK_AND_FREE(in);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, MPI_COMM_WORLD);
    buffer_expect(fields[0], 0, SMALL, 0);
    buffer_expect(fields[1], 0, SMALL, 1);
    CHECK_AND_FREE(fields[0]);
    CHECK_AND_FREE(fields[1]);
    MPI_Type_free(&type);
}

CASE_ON_REQUEST(a_type_spans_two_devices)
{
    struct buffer fields[2];
    for (int device = 1; device >= 0; device--) {
        use_device(device);
        fields[device] = buffer_new(DEVICE, SMALL, device);
    }
    try_shapes_and_free(fields, 2);
}

CASE_ON_REQUEST(sync_waits_for_each_device_of_a_type)
{
    struct buffer fields[2], in = buffer_new(HOST, (size_t)2 * SMALL, 0);
    for (int late = 0; late < 2; late++) {
        for (int device = 1; device >= 0; device--) {
            use_device(device);
            fields[device] = buffer_new(DEVICE, SMALL, 0);
            kernel_delay(NULL, device == late ? 50000000 : 0);
            CHECK_CUDA(cuMemsetD8Async((CUdeviceptr)fields[device].data, 7, SMALL, NULL));
        }
        MPI_Datatype type = type_of_fields(fields, 2, SMALL, SMALL);
        MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, in.data, (size_t)2 * SMALL, MPI_BYTE, 0, 0,
                     MPI_COMM_SELF, MPI_STATUS_IGNORE);
        memset(in.model, 7, (size_t)2 * SMALL);
        CHECK_BUFFER(in);
        MPI_Type_free(&type);
        buffer_free(fields[0]);
        buffer_free(fields[1]);
    }
    buffer_free(in);
}

/* Not with MPI_BOTTOM, and with the odd member anywhere among the others. */
CASE(a_type_counts_from_a_member_of_another_kind)
{
    static char low[40];
    char high[40];
    for (int trial = 0; trial < 4; trial++) {
        bool is_even = trial % 2;
        struct buffer middle = buffer_new(chosen_kind(), 40, world_rank),
                      other = buffer_new(chosen_kind(), 40, 9);
        char *members[] = {trial < 2 ? low : other.data, trial < 2 ? middle.data : high,
                           trial < 2 ? high : middle.data};
        MPI_Aint places[3];
        for (int i = 0; i < 3; i++) {
            places[i] = (MPI_Aint)((uintptr_t)members[i] - (uintptr_t)members[is_even]);
        }
        memset(low, 1, sizeof low);
        memset(high, 2, sizeof high);
        MPI_Datatype type;
        MPI_Type_create_hindexed_block(3, 40, places, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        struct buffer in = buffer_new(HOST, 120, 0);
        MPI_Sendrecv(members[is_even], 1, type, next_rank, 0, in.data, 120, MPI_BYTE, previous_rank,
                     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        memset(in.model, 1, 40);
        memset(in.model + 40, 2, 80);
        buffer_expect(in, trial < 2 ? 40 : 80, 40, previous_rank);
        buffer_expect(in, 0, trial < 2 ? 0 : 40, 9);
        CHECK_AND_FREE(in);
        MPI_Type_free(&type);
        buffer_free(middle);
        buffer_free(other);
    }
}

/* The second element lies in another array. */
CASE(an_extent_leads_to_another_kind)
{
    char on_stack[40];
    struct buffer second = buffer_new(chosen_kind(), 40, world_rank), in = buffer_new(HOST, 80, 0);
    memset(on_stack, 3, sizeof on_stack);
    MPI_Datatype row, leaping;
    MPI_Type_contiguous(40, MPI_BYTE, &row);
    MPI_Type_create_resized(row, 0, (MPI_Aint)((uintptr_t)second.data - (uintptr_t)on_stack),
                            &leaping);
    MPI_Type_commit(&leaping);
    MPI_Sendrecv(on_stack, 2, leaping, next_rank, 0, in.data, 80, MPI_BYTE, previous_rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    memset(in.model, 3, 40);
    buffer_expect(in, 40, 40, previous_rank);
    CHECK_AND_FREE(in);
    MPI_Type_free(&row);
    MPI_Type_free(&leaping);
    buffer_free(second);
}
