#include "tests/programs/untidy/untidy.h"

#include <stdlib.h>

enum {
    PARTS = 4,
    PART = 4 << 20
};

static struct buffer late, unsent;

static void check_late(void)
{
    for (size_t i = 0; i < PARTS; i++) {
        buffer_expect(late, i * PART, PART, previous_rank);
    }
    CHECK_BUFFER(late);
    CHECK_BUFFER(unsent);
}

/* One of them never gets a message. */
CASE_ON_REQUEST(freed_receives_are_delivered_by_finalize)
{
    struct buffer out = buffer_new(chosen_kind(), PART, world_rank);
    MPI_Request request;
    late = buffer_new(chosen_kind(), (size_t)PARTS * PART, 99);
    unsent = buffer_new(chosen_kind(), 1000, 98);
    MPI_Irecv(unsent.data, 1000, MPI_BYTE, previous_rank, 9, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    for (size_t i = 0; i < PARTS; i++) {
        MPI_Irecv(late.data + i * PART, PART, MPI_BYTE, previous_rank, (int)i % 2, MPI_COMM_WORLD,
                  &request);
        MPI_Request_free(&request);
    }
    for (int i = 0; i < PARTS; i++) {
        MPI_Isend(out.data, PART, MPI_BYTE, next_rank, i % 2, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    afterwards = check_late;
}

/* If each call looked at them all, this would take hours. */
CASE_ON_REQUEST(very_many_freed_receives)
{
    int count = (int)option_number("count", 200000);
    struct buffer in = buffer_new(chosen_kind(), (size_t)count * sizeof(int), 1);
    MPI_Request request;
    for (int i = 0; i < count; i++) {
        MPI_Irecv((int *)in.data + i, 1, MPI_INT, world_rank, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int i = 0; i < count; i++) {
        MPI_Send(&i, 1, MPI_INT, world_rank, 0, MPI_COMM_WORLD);
        ((int *)in.model)[i] = i;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_AND_FREE(in);
}

CASE_ON_REQUEST(sends_are_never_waited_for)
{
    enum {
        BYTES = 1 << 20
    };
    struct buffer out = buffer_new(chosen_kind(), BYTES, world_rank),
                  in = buffer_new(HOST, BYTES, 0);
    for (int i = 0; i < 200; i++) {
        MPI_Request forgotten;
        MPI_Isend(out.data, BYTES, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD, &forgotten);
        MPI_Recv(in.data, BYTES, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    buffer_expect(in, 0, BYTES, previous_rank);
    CHECK_AND_FREE(in);
    buffer_free(out);
}

CASE_ON_REQUEST(idle_polls_of_every_kind)
{
    MPI_Request none = MPI_REQUEST_NULL, inactive, done;
    MPI_Status status;
    int flag, index, value = 0;
    MPI_Recv_init(&value, 1, MPI_INT, previous_rank, 1, MPI_COMM_WORLD, &inactive);
    MPI_Isend(&value, 1, MPI_INT, next_rank, 2, MPI_COMM_WORLD, &done);
    MPI_Probe(previous_rank, 2, MPI_COMM_WORLD, &status);
    for (int i = 0; i < 5000; i++) {
        MPI_Test(&none, &flag, &status);
        MPI_Test(&inactive, &flag, &status);
        MPI_Testany(1, &none, &index, &flag, &status);
        MPI_Testsome(1, &inactive, &flag, &index, &status);
        MPI_Testall(0, &none, &flag, &status);
        MPI_Request_get_status(done, &flag, &status);
        MPI_Iprobe(previous_rank, 2, MPI_COMM_WORLD, &flag, &status);
        MPI_Iprobe(previous_rank, 3, MPI_COMM_WORLD, &flag, &status);
    }
    MPI_Recv(&flag, 1, MPI_INT, previous_rank, 2, MPI_COMM_WORLD, &status);
    MPI_Wait(&done, &status);
    MPI_Request_free(&inactive);
}

#if MPI_VERSION >= 4
/* Some MPIs copy a block when the request is made. */
CASE_ON_REQUEST(persistent_collectives_of_data_that_are_there_already)
{
    for (int root = 0; root < world_size; root++) {
        struct buffer own = buffer_new(chosen_kind(), 8, world_rank),
                      all = buffer_new(chosen_kind(), (size_t)8 * world_size, 9);
        MPI_Request request;
        MPI_Gather_init(own.data, 8, MPI_BYTE, all.data, 8, MPI_BYTE, root, MPI_COMM_WORLD,
                        MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
        for (int rank = 0; rank < world_size && world_rank == root; rank++) {
            buffer_expect(all, (size_t)8 * rank, 8, rank);
        }
        CHECK_BUFFER(all);

        buffer_fill(own, 8);
        MPI_Scatter_init(all.data, 8, MPI_BYTE, own.data, 8, MPI_BYTE, root, MPI_COMM_WORLD,
                         MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
        buffer_expect(own, 0, 8, world_rank);
        CHECK_AND_FREE(own);
        buffer_free(all);
    }
}
#endif
