/* When a call is pipelined, and what that leaves unchanged: bits, traffic and communicators. */
#include "tests/programs/between_nodes/between_nodes.h"
#include "tests/programs/support/driver.h"
#include "tests/programs/support/transcript.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* Numbers whose sum shows the order. */
static struct buffer new_terms(enum kind kind)
{
    struct buffer terms = buffer_new(kind, LEAST_BYTES + 8000, 0);
    struct random random = {(uint64_t)world_rank};
    for (size_t i = 0; i < terms.size / sizeof(double); i++) {
        ((double *)terms.model)[i] =
            (double)random_next(&random) / 3 / (double)(1 + random_next(&random) % 1000);
    }
    buffer_store(terms);
    return terms;
}

static void sum_up(const void *terms, struct buffer sum, MPI_Comm comm)
{
    MPI_Allreduce(terms, sum.data, (int)(sum.size / sizeof(double)), MPI_DOUBLE, MPI_SUM, comm);
}

/* Between the sums come calls on the host, after which a broadcast would not vote. The transcript
 * compares the runs. */
CASE(a_sum_has_the_same_bits_everywhere)
{
    seed_draws(0);
    enum kind kind = option("mixed", NULL) && world_rank == 1 ? HOST : DEVICE;
    struct buffer terms = new_terms(kind), sum = new_terms(kind), on_host = new_terms(HOST);
    for (int call = 0; call < 5; call++) {
        check_note("call %d", call);
        for (int i = 0; i < 2; i++) {
            MPI_Bcast(on_host.data, (int)on_host.size, MPI_BYTE, 0, MPI_COMM_WORLD);
        }
        memory_copy(kind, sum.data, terms.model, sum.size);
        usleep((useconds_t)random_between(&own, 0, 2) * 500);
        sum_up(call % 2 ? MPI_IN_PLACE : terms.data, sum, MPI_COMM_WORLD);
        if (call == 0) {
            buffer_load(sum);
            MPI_Bcast(sum.model, (int)sum.size, MPI_BYTE, 0, MPI_COMM_WORLD);
        }
        CHECK_BUFFER(sum);
    }
    transcribe_bytes("the sum", sum.model, sum.size);
    buffer_free(terms);
    buffer_free(sum);
    buffer_free(on_host);
}

CASE_ON_REQUEST(sums_in_host_memory)
{
    struct buffer terms = new_terms(HOST), sum = new_terms(HOST);
    for (int i = 0; i < 5; i++) { /* after which MPICH keeps to one order */
        sum_up(terms.data, sum, MPI_COMM_WORLD);
    }
    transcribe_bytes("an all-reduce", sum.data, sum.size);
    MPI_Reduce(terms.data, sum.data, (int)(sum.size / sizeof(double)), MPI_DOUBLE, MPI_SUM, 1,
               MPI_COMM_WORLD);
    transcribe_bytes("a reduction", sum.data, sum.size);
    buffer_free(terms);
    buffer_free(sum);
}

CASE_ON_REQUEST(staged_sums_repeat_from_the_first)
{
    struct buffer terms = new_terms(DEVICE), sum = new_terms(DEVICE);
    for (int call = 0; call < 8; call++) {
        MPI_Allreduce(terms.data, sum.data, 1000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        call == 0 ? buffer_load(sum) : CHECK_BUFFER(sum);
    }
    buffer_free(terms);
    buffer_free(sum);
}

CASE_ON_REQUEST(short_sums)
{
    for (int count = LEAST_REDUCED / 4; count < LEAST_BYTES / 4; count = count * 5 / 2 + 1) {
        struct buffer terms = buffer_new(DEVICE, (size_t)count * 4, (uint64_t)world_rank);
        struct buffer sum = buffer_new(DEVICE, terms.size, 0);
        struct buffer at_root = buffer_new(DEVICE, terms.size, 0);
        MPI_Request request;
        MPI_Allreduce(terms.data, sum.data, count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
        MPI_Reduce(terms.data, at_root.data, count, MPI_UNSIGNED, MPI_SUM, 1, MPI_COMM_WORLD);
        MPI_Iallreduce(terms.model, sum.model, count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD,
                       &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (world_rank == 1) {
            memcpy(at_root.model, sum.model, sum.size);
        }
        CHECK_AND_FREE(terms);
        CHECK_AND_FREE(sum);
        CHECK_AND_FREE(at_root);
    }
}

static void broadcast(enum kind kind, MPI_Comm comm, int number)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    struct buffer data = buffer_new(kind, LEAST_BYTES, (uint64_t)number + (uint64_t)rank);
    MPI_Bcast(data.data, LEAST_BYTES, MPI_BYTE, 0, comm);
    buffer_expect(data, 0, LEAST_BYTES, (uint64_t)number);
    CHECK_AND_FREE(data);
}

/* The last rank never starts CUDA. */
CASE_ON_REQUEST(one_rank_has_no_gpu)
{
    broadcast(world_rank == world_size - 1 ? HOST : DEVICE, MPI_COMM_WORLD, 0);
}

/* The votes are in calls 0, 1, 3 and 7, so three on the GPU are staged. */
CASE_ON_REQUEST(the_gpu_comes_after_host_memory)
{
    for (int call = 0; call < 9; call++) {
        broadcast(call < 4 ? HOST : DEVICE, MPI_COMM_WORLD, call);
    }
}

/* A receive for anything is open throughout, and so is another collective. */
CASE(the_programs_own_traffic_goes_on)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Request requests[2];
    int word = -1, total = 1;
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm, &requests[1]);
    broadcast(DEVICE, comm, 0);
    MPI_Send(&world_rank, 1, MPI_INT, next_rank, 0, comm);
    MPI_Comm_free(&comm);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(word, previous_rank);
    CHECK_EQUAL(total, world_size);
}

/* Each round has a new communicator, whose first long call finds a message open. */
static void *sum_among_messages(void *parent)
{
    use_device(0);
    struct buffer terms = new_terms(world_rank == 1 ? HOST : DEVICE), sum = new_terms(DEVICE);
    struct buffer out = buffer_new(DEVICE, LEAST_BYTES, (uint64_t)world_rank);
    struct buffer in = buffer_new(DEVICE, LEAST_BYTES, 0);
    for (int round = 0; round < 4; round++) {
        MPI_Comm comm;
        MPI_Request requests[2];
        MPI_Comm_dup(*(MPI_Comm *)parent, &comm);
        buffer_fill(in, 99);
        MPI_Irecv(in.data, LEAST_BYTES, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
        MPI_Isend(out.data, LEAST_BYTES, MPI_BYTE, next_rank, 0, comm, &requests[1]);
        sum_up(terms.data, sum, comm);
        if (round == 0) {
            buffer_load(sum);
            MPI_Bcast(sum.model, (int)sum.size, MPI_BYTE, 0, comm);
        }
        CHECK_BUFFER(sum);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        buffer_expect(in, 0, LEAST_BYTES, (uint64_t)previous_rank);
        CHECK_BUFFER(in);
        MPI_Comm_free(&comm);
    }
    buffer_free(terms);
    buffer_free(sum);
    buffer_free(out);
    buffer_free(in);
    return NULL;
}

/* Needs --threads=N. */
CASE_ON_REQUEST(threads_sum_among_messages)
{
    MPI_Comm parents[4];
    pthread_t threads[COUNT_OF(parents)];
    int count = (int)option_number("threads", 0);
    CHECK(count > 0 && count <= COUNT_OF(parents));
    for (int i = 0; i < count; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    }
    for (int i = 0; i < count; i++) {
        CHECK(!pthread_create(&threads[i], NULL, sum_among_messages, &parents[i]));
    }
    for (int i = 0; i < count; i++) {
        CHECK(!pthread_join(threads[i], NULL));
        MPI_Comm_free(&parents[i]);
    }
}

/* Every communicator has the world's ranks, so its sum must have the bits of the first one's. */
static void sum_as_before(MPI_Comm comm)
{
    static uint64_t first_hash;
    struct buffer terms = new_terms(DEVICE), sum = new_terms(DEVICE);
    sum_up(terms.data, sum, comm);
    buffer_load(sum);
    uint64_t hash = 1;
    for (size_t i = 0; i < sum.size; i++) {
        hash = 31 * hash + (unsigned char)sum.model[i];
    }
    first_hash = first_hash != 0 ? first_hash : hash;
    CHECK(hash == first_hash);
    buffer_free(terms);
    buffer_free(sum);
}

/* Open MPI makes no other communicator until the duplicate is complete. */
CASE_ON_REQUEST(one_rank_has_begun_a_duplicate)
{
    MPI_Comm comm, copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 0) {
        MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    }
    sum_as_before(comm);
    if (world_rank != 0) {
        MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_as_before(copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

CASE_ON_REQUEST(the_roots_block_of_a_scatter_does_not_exist)
{
    enum {
        BLOCK = 2 * LEAST_BYTES
    };
    int root = world_size - 1;
    struct buffer all = buffer_new(DEVICE, (size_t)root * BLOCK, 1);
    struct buffer in = buffer_new(DEVICE, BLOCK, 2);
    MPI_Scatter(all.data, BLOCK, MPI_BYTE, world_rank == root ? MPI_IN_PLACE : in.data, BLOCK,
                MPI_BYTE, root, MPI_COMM_WORLD);
    if (world_rank != root) {
        memcpy(in.model, all.model + (size_t)world_rank * BLOCK, BLOCK);
    }
    CHECK_AND_FREE(in);
    buffer_free(all);
}

/* The last is made when the others have gone. */
CASE_ON_REQUEST(many_communicators)
{
    MPI_Comm comms[66];
    for (int count = COUNT_OF(comms); count > 0; count /= COUNT_OF(comms)) {
        for (int i = 0; i < count; i++) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
            i % 8 == 1 ? sum_as_before(comms[i]) : broadcast(DEVICE, comms[i], i);
        }
        for (int i = 0; i < count; i++) {
            MPI_Comm_free(&comms[i]);
        }
    }
}

/* Which takes MPICH 2,048. */
CASE_ON_REQUEST(the_mpi_has_no_communicator_left)
{
    static MPI_Comm comms[4096];
    int count = 0;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (count < COUNT_OF(comms) && MPI_Comm_dup(MPI_COMM_SELF, &comms[count]) == MPI_SUCCESS) {
        count++;
    }
    sum_as_before(MPI_COMM_WORLD);
    while (count > 0) {
        MPI_Comm_free(&comms[--count]);
    }
}

CASE_ON_REQUEST(calls_that_are_staged)
{
    struct buffer data = buffer_new(DEVICE, (size_t)2 * LEAST_BYTES, (uint64_t)world_rank);
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 0, &inter);
    int root = world_rank % 2 ? 0 : world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    for (int turn = 0; turn < 2; turn++) {
        char *at = turn == 0 ? data.data : data.model;
        MPI_Request request;
        MPI_Bcast(at, LEAST_BYTES, MPI_BYTE, root, inter);
        MPI_Allreduce(MPI_IN_PLACE, at, LEAST_REDUCED - 1, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD);
        MPI_Iallreduce(MPI_IN_PLACE, at, LEAST_BYTES / 2, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD,
                       &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(
        MPI_Allreduce(data.data, data.data, LEAST_BYTES, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD),
        MPI_ERR_BUFFER);
    CHECK_AND_FREE(data);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv,
                      option("threads", NULL) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
