/* Collectives that are large enough for the short cut, on seeded sizes, kinds of memory and types.
 * Options: --draws=N, --seed=N, --largest=ELEMENTS of one block. */
#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"
#include "tests/programs/support/random.h"

#include <stdint.h>
#include <string.h>

enum {
    LEAST = 4000 /* elements: just under the threshold */
};

struct draw {
    MPI_Comm comm;
    int rank, size, count;
    bool in_place;
    int strides[2]; /* of the elements that go out and come in: 1, or 2 with gaps */
    struct buffer out, in;
};

static struct random shared, own;

static int32_t value_of(int rank, size_t index)
{
    return (int32_t)((index * 31 + (size_t)rank * 1009) % 4001) - 2000;
}

static MPI_Datatype type_with(int stride)
{
    static MPI_Datatype spread = MPI_DATATYPE_NULL;
    if (spread == MPI_DATATYPE_NULL) {
        MPI_Type_create_resized(MPI_INT32_T, 0, 2 * sizeof(int32_t), &spread);
        MPI_Type_commit(&spread);
    }
    return stride == 1 ? MPI_INT32_T : spread;
}

static struct buffer draw_buffer(size_t elements)
{
    static const enum kind kinds[] = {DEVICE, DEVICE, DEVICE, POOL, HOST, PINNED};
    return buffer_new(kinds[random_between(&own, 0, COUNT_OF(kinds) - 1)],
                      elements * sizeof(int32_t), (uint64_t)random_between(&own, 0, 1000));
}

static void set(struct buffer buffer, size_t index, int stride, const void *value)
{
    memcpy(buffer.model + index * (size_t)stride * sizeof(int32_t), value, sizeof(int32_t));
}

static void set_number(struct buffer buffer, size_t index, int32_t value, bool is_float)
{
    float real = (float)value;
    set(buffer, index, 1, is_float ? (void *)&real : &value);
}

static void reduce(struct draw *draw)
{
    bool is_float = random_one_in(&shared, 2), is_max = random_one_in(&shared, 3);
    size_t count = (size_t)draw->count;
    draw->out = draw_buffer(count);
    draw->in = draw_buffer(count);
    struct buffer source = draw->in_place ? draw->in : draw->out;
    for (size_t i = 0; i < count; i++) {
        set_number(source, i, value_of(draw->rank, i), is_float);
    }
    buffer_store(source);
    MPI_Allreduce(draw->in_place ? MPI_IN_PLACE : draw->out.data, draw->in.data, draw->count,
                  is_float ? MPI_FLOAT : MPI_INT32_T, is_max ? MPI_MAX : MPI_SUM, draw->comm);
    for (size_t i = 0; i < count; i++) {
        int32_t result = value_of(0, i);
        for (int rank = 1; rank < draw->size; rank++) {
            int32_t value = value_of(rank, i);
            result = !is_max ? result + value : value > result ? value : result;
        }
        set_number(draw->in, i, result, is_float);
    }
}

static void move(struct draw *draw, bool to_each)
{
    size_t count = (size_t)draw->count, all = count * (size_t)draw->size;
    size_t sent = to_each ? all : count, own_start = count * (size_t)draw->rank;
    draw->out = draw_buffer(sent * (size_t)draw->strides[0]);
    draw->in = draw_buffer(all * (size_t)draw->strides[1]);
    struct buffer source = draw->in_place ? draw->in : draw->out;
    for (size_t i = 0; i < sent; i++) {
        set(source, i + (draw->in_place && !to_each ? own_start : 0), draw->strides[draw->in_place],
            &(int32_t){value_of(draw->rank, i)});
    }
    buffer_store(source);
    (to_each ? MPI_Alltoall : MPI_Allgather)(
        draw->in_place ? MPI_IN_PLACE : draw->out.data, draw->count, type_with(draw->strides[0]),
        draw->in.data, draw->count, type_with(draw->strides[1]), draw->comm);
    for (size_t i = 0; i < all; i++) {
        set(draw->in, i, draw->strides[1],
            &(int32_t){value_of((int)(i / count), i % count + (to_each ? own_start : 0))});
    }
}

CASE(draws)
{
    uint64_t seed = (uint64_t)option_number("seed", 1);
    shared = (struct random){seed};
    own = (struct random){seed + 1 + (uint64_t)world_rank};
    MPI_Comm comms[] = {MPI_COMM_WORLD, MPI_COMM_NULL};
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 1, -world_rank, &comms[1]);
    for (int i = 0; i < option_number("draws", 45); i++) {
        struct draw draw = {.comm = comms[random_one_in(&shared, 3)]};
        int largest = random_one_in(&shared, 3) ? (int)option_number("largest", 300000) : 3 * LEAST;
        draw.count = random_between(&shared, LEAST, largest);
        draw.in_place = random_one_in(&shared, 3);
        draw.strides[0] = 1 + random_one_in(&own, 5);
        draw.strides[1] = 1 + random_one_in(&own, 5);
        MPI_Comm_rank(draw.comm, &draw.rank);
        MPI_Comm_size(draw.comm, &draw.size);
        if (i % 3 == 0) {
            reduce(&draw);
        } else {
            move(&draw, i % 3 == 1);
        }
        CHECK_AND_FREE(draw.out);
        CHECK_AND_FREE(draw.in);
    }
    MPI_Comm_free(&comms[1]);
}

/* Votes that found only host buffers grow rare, and must stay in step. */
CASE(host_buffers_and_then_one_on_the_gpu)
{
    for (int round = 0; round < 40; round++) {
        struct buffer sum =
            buffer_new(round >= 20 && world_rank == 1 ? DEVICE : HOST, 8192 * sizeof(int32_t), 1);
        MPI_Allreduce(MPI_IN_PLACE, sum.data, 8192, MPI_INT32_T, MPI_MIN, MPI_COMM_WORLD);
        CHECK_AND_FREE(sum);
    }
}

CASE(an_operation_that_the_type_lacks)
{
    struct buffer flags = buffer_new(DEVICE, 1 << 16, 1);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(
        MPI_Allreduce(MPI_IN_PLACE, flags.data, 1 << 16, MPI_C_BOOL, MPI_SUM, MPI_COMM_WORLD),
        MPI_ERR_OP);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK_AND_FREE(flags);
}

/* Keeps most of the shared ring full, or lets go of it. */
static void crowd_the_ring(struct buffer cargo, int *in_flight, bool is_wanted)
{
    enum {
        PARTS = 30
    };
    static MPI_Request sends[PARTS];
    int bytes = (int)(cargo.size / 2 / PARTS);
    for (; is_wanted && *in_flight < PARTS; ++*in_flight) {
        MPI_Isend(cargo.data + (size_t)*in_flight * bytes, bytes, MPI_BYTE, next_rank, 0,
                  MPI_COMM_WORLD, &sends[*in_flight]);
    }
    for (int i = 0; !is_wanted && i < *in_flight; i++) {
        MPI_Recv(cargo.data + cargo.size / 2, bytes, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
    if (!is_wanted) {
        MPI_Waitall(*in_flight, sends, MPI_STATUSES_IGNORE);
        *in_flight = 0;
    }
}

/* A property test: between the calls come reductions on the host, and messages that fill the ring.
 */
CASE_ON_REQUEST(a_sum_has_the_same_bits_every_time)
{
    enum {
        COUNT = 20000
    };
    static double numbers[COUNT], sums[COUNT];
    shared = (struct random){(uint64_t)option_number("seed", 1)};
    own = (struct random){shared.state + 1 + (uint64_t)world_rank};
    for (int i = 0; i < COUNT; i++) {
        numbers[i] = (double)random_next(&own) / 3 / (double)(1 + random_next(&own) % 1000);
    }
    struct buffer out = buffer_new(world_rank == 1 ? HOST : DEVICE, sizeof numbers, 1);
    struct buffer in = buffer_new(DEVICE, sizeof numbers, 2),
                  cargo = buffer_new(MANAGED, 1 << 20, 3);
    memcpy(out.model, numbers, sizeof numbers);
    buffer_store(out);
    int in_flight = 0;
    for (int call = 0; call < option_number("draws", 30); call++) {
        check_note("call %d", call);
        for (int i = random_one_in(&shared, 2) ? random_between(&shared, 1, 9) : 0; i > 0; i--) {
            MPI_Allreduce(numbers, sums, COUNT, i % 2 ? MPI_DOUBLE : MPI_INT64_T,
                          i % 2 ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
        }
        crowd_the_ring(cargo, &in_flight, random_one_in(&shared, 2));
        memory_copy(DEVICE, in.data, numbers, sizeof numbers);
        MPI_Allreduce(random_one_in(&shared, 3) ? MPI_IN_PLACE : out.data, in.data, COUNT,
                      MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (call == 0) {
            buffer_load(in);
            MPI_Bcast(in.model, COUNT, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        }
        CHECK_BUFFER(in);
    }
    crowd_the_ring(cargo, &in_flight, false);
    buffer_free(out);
    buffer_free(in);
    buffer_free(cargo);
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_SINGLE);
}
