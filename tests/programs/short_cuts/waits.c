/* While GPU receives are open the layer waits by testing, and the MPIs' tests differ from their
 * waits. */
#include "tests/programs/short_cuts/short_cuts.h"

enum {
    OPEN = 2,
    OPEN_TAG = 50,
    UNWRITTEN = 12345
};

static void open_receives(struct buffer buffer, MPI_Request *requests)
{
    for (int i = 0; i < OPEN; i++) {
        MPI_Irecv(buffer.data + i, 1, MPI_BYTE, previous_rank, OPEN_TAG, MPI_COMM_WORLD,
                  &requests[i]);
    }
}

static void close_receives(MPI_Request *requests)
{
    for (int i = 0; i < OPEN; i++) {
        MPI_Send(NULL, 0, MPI_BYTE, next_rank, OPEN_TAG, MPI_COMM_WORLD);
    }
    MPI_Waitall(OPEN, requests, MPI_STATUSES_IGNORE);
}

#if MPI_VERSION >= 4
/* MPICH's MPI_Testall fails on both kinds. The sends beside them must still end. */
CASE(waitall_takes_partitions_and_persistent_collectives)
{
    struct ends ends = ends_new();
    struct buffer idle = buffer_new(DEVICE, OPEN, 3);
    int one = 1, sum, sent = world_rank, received;
    MPI_Request open[OPEN], standing[3];
    MPI_Allreduce_init(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, standing);
    MPI_Psend_init(&sent, 1, 1, MPI_INT, next_rank, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &standing[1]);
    MPI_Precv_init(&received, 1, 1, MPI_INT, previous_rank, 1, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &standing[2]);
    warm_up(ends);
    open_receives(idle, open);
    for (int round = 0; round < 2 * SAMPLE_COUNT; round++) {
        struct piece out = sample_in(ends.out, round / 2), in = sample_in(ends.in, round / 2);
        bool is_collective = round % 2;
        MPI_Request requests[4] = {standing[is_collective ? 0 : 1],
                                   is_collective ? MPI_REQUEST_NULL : standing[2]};
        sum = received = -1;
        piece_fill(out, round);
        MPI_Startall(is_collective ? 1 : 2, requests);
        if (!is_collective) {
            MPI_Pready(0, requests[0]);
        }
        if (world_rank == 1) { /* so rank 0's send ends only if its other requests move meanwhile */
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Irecv(FROM_PREVIOUS(in, 0), &requests[2]);
        MPI_Issend(TO_NEXT(out, 0), &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK(is_collective ? sum == world_size : received == previous_rank);
        piece_check(in, in.bytes, round);
    }
    close_receives(open);
    for (int i = 0; i < COUNT_OF(standing); i++) {
        MPI_Request_free(&standing[i]);
    }
    CHECK_AND_FREE(idle);
    ends_free(ends);
}
#endif

CASE(waitany_of_nothing_gives_an_empty_status)
{
    struct ends ends = ends_new();
    MPI_Request open[OPEN], inactive;
    MPI_Status status = {.MPI_SOURCE = UNWRITTEN, .MPI_TAG = UNWRITTEN};
    int index;
    warm_up(ends);
    open_receives(ends.in, open);
    MPI_Recv_init(NULL, 0, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD, &inactive);
    MPI_Waitany(1, &inactive, &index, &status);
    MPI_Request_free(&inactive);
    CHECK_EQUAL(index, MPI_UNDEFINED);
    CHECK_EQUAL(status.MPI_SOURCE, MPI_ANY_SOURCE);
    CHECK_EQUAL(status.MPI_TAG, MPI_ANY_TAG);
    close_receives(open);
    ends_free(ends);
}

/* Open MPI tells of this in MPI_Waitany but not in MPI_Testany, and in MPI_Waitall only if the
 * statuses are ignored. Only a call with many statuses may write their error fields. */
CASE(waits_tell_of_a_truncated_persistent_receive)
{
    enum {
        ROOM = 500
    };
    struct ends ends = ends_new();
    struct buffer host = buffer_new(HOST, 2 * (size_t)ROOM, 3), in = buffer_new(DEVICE, ROOM, 4);
    MPI_Request open[OPEN];
    warm_up(ends);
    open_receives(ends.in, open);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 4; round++) {
        MPI_Request request, send;
        MPI_Status status = {.MPI_ERROR = UNWRITTEN};
        int index;
        check_note("round %d", round);
        MPI_Recv_init(in.data, ROOM, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD, &request);
        MPI_Start(&request);
        MPI_Isend(round % 2 ? ends.out.data : host.data, 2 * ROOM, MPI_BYTE, next_rank, 0,
                  MPI_COMM_WORLD, &send);
        if (round < 2) {
            CHECK_CLASS(MPI_Waitany(1, &request, &index, &status), MPI_ERR_TRUNCATE);
            CHECK_EQUAL(status.MPI_ERROR, UNWRITTEN);
        } else {
            CHECK_CLASS(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
        }
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        if (request != MPI_REQUEST_NULL) {
            MPI_Request_free(&request);
        }
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    close_receives(open);
    buffer_free(in);
    buffer_free(host);
    ends_free(ends);
}

/* Lone messages, which their receivers can time. */
CASE_ON_REQUEST(ping_pong_of_each_size)
{
    for (int size = 256; size <= 64 << 10; size *= 2) {
        struct buffer out = buffer_new(DEVICE, (size_t)size, (uint64_t)world_rank);
        struct buffer in = buffer_new(DEVICE, (size_t)size, 9);
        for (int turn = 0; turn < 60; turn++) {
            if (turn % 2 == world_rank) {
                MPI_Send(out.data, size, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(in.data, size, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            }
        }
        buffer_expect(in, 0, (size_t)size, (uint64_t)previous_rank);
        CHECK_AND_FREE(in);
        CHECK_AND_FREE(out);
    }
}
