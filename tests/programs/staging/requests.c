/* The life of a request: completion among others, cancelling, freeing and restarting. */
#include "tests/programs/staging/staging.h"

enum {
    RECEIVES = 10
};

static void check_arrival(int index, const MPI_Status *status, void *buffers)
{
    if (index < RECEIVES) {
        struct buffer in = ((struct buffer *)buffers)[index];
        CHECK_EQUAL(status->MPI_TAG, index);
        CHECK_RECEIVED(in, in.size - index, index);
    }
}

CASE(data_is_there_when_any_completion_call_says_so)
{
    for (int way = 0; way < COMPLETION_COUNT; way++) {
        check_note("%s", completion_name(way));
        struct buffer buffers[2 * RECEIVES];
        MPI_Request requests[2 * RECEIVES];
        for (int tag = 0; tag < RECEIVES; tag++) {
            buffers[tag] =
                buffer_new(tag % 3 ? chosen_kind() : HOST, tag % 4 ? SMALL : LARGE / 4, 5);
            requests[tag] = start_receive(buffers[tag], tag);
        }
        for (int tag = RECEIVES - 1; tag >= 0; tag--) {
            buffers[RECEIVES + tag] = outgoing(buffers[tag].size - tag, tag);
            requests[RECEIVES + tag] = start_send(buffers[RECEIVES + tag], tag);
        }
        complete(way, 2 * RECEIVES, requests, check_arrival, buffers);
        for (int i = 0; i < 2 * RECEIVES; i++) {
            CHECK(requests[i] == MPI_REQUEST_NULL);
            CHECK_AND_FREE(buffers[i]);
        }
    }
}

CASE(a_short_message_is_short_when_statuses_are_ignored)
{
    for (int way = 0; way < 7; way++) {
        check_note("way %d", way);
        struct buffer out = outgoing(SMALL / 2, way), in = incoming(SMALL);
        MPI_Request requests[3] = {MPI_REQUEST_NULL, start_receive(in, way), MPI_REQUEST_NULL};
        MPI_Send(out.data, SMALL / 2, MPI_BYTE, next_rank, way, MPI_COMM_WORLD);
        for (int flag = 0, indices[3]; !flag;) {
            switch (way) {
            case 0:
                MPI_Test(&requests[1], &flag, MPI_STATUS_IGNORE);
                break;
            case 1:
                MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
                break;
            case 2:
                MPI_Testany(3, requests, indices, &flag, MPI_STATUS_IGNORE);
                break;
            case 3:
                MPI_Testsome(3, requests, &flag, indices, MPI_STATUSES_IGNORE);
                break;
            case 4:
                MPI_Waitsome(3, requests, &flag, indices, MPI_STATUSES_IGNORE);
                break;
            case 5:
                MPI_Waitany(3, requests, &flag, MPI_STATUS_IGNORE);
                break;
            default:
                MPI_Request_get_status(requests[1], &flag, MPI_STATUS_IGNORE);
            }
        }
        CHECK_RECEIVED(in, SMALL / 2, way);
        await(&requests[1]);
        buffer_free(out);
        buffer_free(in);
    }
}

CASE(a_failed_testall_leaves_finished_requests_alone)
{
    struct buffer out = outgoing(SMALL, 1), in = incoming(SMALL), late = incoming(SMALL);
    MPI_Request requests[2] = {start_receive(in, 1), start_receive(late, 2)};
    MPI_Ssend(out.data, SMALL, MPI_BYTE, next_rank, 1, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    int flag;
    MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(!flag && requests[0] != MPI_REQUEST_NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(out.data, SMALL, MPI_BYTE, next_rank, 2, MPI_COMM_WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_RECEIVED(in, SMALL, 1);
    CHECK_RECEIVED(late, SMALL, 1);
    buffer_free(out);
    buffer_free(in);
    buffer_free(late);
}

static bool cancel(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

CASE(a_cancelled_receive_writes_nothing)
{
    struct buffer in = incoming(SMALL);
    MPI_Request request = start_receive(in, 9);
    buffer_fill(in, 3);
    CHECK(cancel(&request));
    CHECK_AND_FREE(in);
}

CASE_ON_REQUEST(staging_goes_on_while_recording_is_paused)
{
    struct buffer out = outgoing(LARGE, 1), before = incoming(LARGE), during = incoming(LARGE);
    MPI_Request requests[2] = {start_receive(before, 1)};
    MPI_Pcontrol(0);
    MPI_Send(out.data, LARGE, MPI_BYTE, next_rank, 1, MPI_COMM_WORLD);
    await(&requests[0]);
    CHECK_RECEIVED(before, LARGE, 1);
    requests[0] = start_receive(during, 1);
    requests[1] = start_send(out, 1);
    MPI_Pcontrol(1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_RECEIVED(during, LARGE, 1);
    buffer_free(out);
    buffer_free(before);
    buffer_free(during);
}

CASE(a_late_cancel_still_delivers)
{
    struct buffer out = outgoing(SMALL, 1), in = incoming(SMALL);
    MPI_Request request = start_receive(in, 1);
    MPI_Ssend(out.data, SMALL, MPI_BYTE, next_rank, 1, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!cancel(&request));
    CHECK_RECEIVED(in, SMALL, 1);
    buffer_free(out);
    buffer_free(in);
}

CASE(a_persistent_receive_restarts_after_anything)
{
    struct buffer in = incoming(SMALL);
    MPI_Request request;
    MPI_Recv_init(in.data, SMALL, MPI_BYTE, previous_rank, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    await(&request);
    CHECK_BUFFER(in);
    for (int size = SMALL; size >= 0; size -= SMALL / 4) {
        struct buffer out = outgoing(size, size);
        MPI_Start(&request);
        MPI_Send(out.data, size, MPI_BYTE, next_rank, size, MPI_COMM_WORLD);
        await(&request);
        CHECK_RECEIVED(in, size, size);
        buffer_fill(in, size);
        await(&request); /* inactive now */
        MPI_Start(&request);
        CHECK(cancel(&request));
        CHECK_BUFFER(in);
        buffer_free(out);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Request_free(&request);
    CHECK_AND_FREE(in);
}

CASE(startall_mixes_kinds_and_directions)
{
    struct buffer outs[2] = {outgoing(LARGE, 0), buffer_new(HOST, LARGE, 0)};
    struct buffer ins[2] = {buffer_new(HOST, LARGE, 0), incoming(LARGE)};
    MPI_Request requests[4];
    for (int i = 0; i < 2; i++) {
        MPI_Send_init(outs[i].data, LARGE, MPI_BYTE, next_rank, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Recv_init(ins[i].data, LARGE, MPI_BYTE, previous_rank, i, MPI_COMM_WORLD,
                      &requests[2 + i]);
    }
    for (int round = 0; round < COMPLETION_COUNT; round++) {
        for (int i = 0; i < 2; i++) {
            buffer_fill(outs[i], 2 * round + i);
            buffer_expect(ins[i], 0, LARGE, 2 * round + i);
        }
        MPI_Startall(4, requests);
        complete(round, 4, requests, NULL, NULL);
        CHECK_BUFFER(ins[0]);
        CHECK_BUFFER(ins[1]);
    }
    for (int i = 0; i < 4; i++) {
        MPI_Request_free(&requests[i]);
        buffer_free(i < 2 ? outs[i] : ins[i - 2]);
    }
}

/* Each of these tells a rank that its neighbour's synchronous send has finished. */
static void learn_of_the_send(int way)
{
    int token = 0, other;
    MPI_Request requests[2];
    MPI_Comm comm;
    switch (way) {
    case 0:
        MPI_Sendrecv(&token, 1, MPI_INT, next_rank, 2, &other, 1, MPI_INT, previous_rank, 2,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        break;
    case 1:
        MPI_Isend(&token, 1, MPI_INT, next_rank, 2, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(&other, 1, MPI_INT, previous_rank, 2, MPI_COMM_WORLD, &requests[1]);
        complete(BY_TESTANY, 2, requests, NULL, NULL);
        break;
    case 2:
        MPI_Barrier(MPI_COMM_WORLD);
        break;
    case 3:
        MPI_Ibarrier(MPI_COMM_WORLD, requests);
        await(requests);
        break;
    case 4:
        MPI_Allreduce(&token, &other, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        break;
    default:
        MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
        MPI_Comm_free(&comm);
    }
}

CASE(a_freed_receive_has_landed_once_the_program_can_know)
{
    for (int way = 0; way < 12; way++) {
        check_note("way %d", way);
        struct buffer out = outgoing(SMALL / 2, way), in = incoming(SMALL);
        MPI_Request request;
        if (way % 2) {
            MPI_Recv_init(in.data, SMALL, MPI_BYTE, previous_rank, 1, MPI_COMM_WORLD, &request);
            MPI_Start(&request);
        } else {
            request = start_receive(in, 1);
        }
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        MPI_Ssend(out.data, SMALL / 2, MPI_BYTE, next_rank, 1, MPI_COMM_WORLD);
        learn_of_the_send(way / 2);
        CHECK_RECEIVED(in, SMALL / 2, way);
        buffer_free(out);
        buffer_free(in);
    }
}

/* A layer that took back the first send's copy early would have it overwritten by the second's. */
CASE(a_freed_send_is_delivered)
{
    struct buffer outs[2] = {outgoing(LARGE, 0), outgoing(LARGE, 1)}, in = incoming(LARGE);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Request request = start_send(outs[tag], tag);
        MPI_Request_free(&request);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Recv(in.data, LARGE, MPI_BYTE, previous_rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_RECEIVED(in, LARGE, tag);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    buffer_free(outs[0]);
    buffer_free(outs[1]);
    buffer_free(in);
}

/* Both MPIs give one shared handle to operations that are complete at once. */
CASE(a_thousand_requests_may_share_a_handle)
{
    enum {
        COUNT = 1000
    };
    static MPI_Request requests[4][COUNT];
    struct buffer out = outgoing(COUNT, 0), in = incoming(COUNT), spare = incoming(COUNT);
    for (int i = 0; i < COUNT; i++) {
        MPI_Isend(out.data + i, 1, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD, &requests[0][i]);
        MPI_Isend(out.data + i, 1, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[1][i]);
        MPI_Irecv(spare.data + i, 1, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[2][i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++) {
        MPI_Irecv(in.data + i, 1, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD, &requests[3][i]);
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        await(&requests[3][i]);
    }
    CHECK_RECEIVED(in, COUNT, 0);
    for (int row = 0; row < 3; row++) {
        MPI_Waitall(COUNT, requests[row], MPI_STATUSES_IGNORE);
    }
    CHECK_AND_FREE(spare);
    buffer_free(out);
    buffer_free(in);
}

/* MPICH's MPI_Comm_disconnect waits until no request refers to the communicator. */
CASE(disconnecting_ends_freed_requests)
{
    for (int round = 0; round < 2; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        enum kind kind = round ? HOST : chosen_kind();
        struct buffer out = buffer_new(kind, LARGE, 7), in = buffer_new(kind, LARGE, 8);
        MPI_Request request;
        MPI_Irecv(in.data, LARGE, MPI_BYTE, previous_rank, 0, comm, &request);
        MPI_Request_free(&request);
        MPI_Isend(out.data, LARGE, MPI_BYTE, next_rank, 0, comm, &request);
        MPI_Request_free(&request);
        MPI_Comm_disconnect(&comm);
        MPI_Barrier(MPI_COMM_WORLD);
        /* Open MPI itself does not wait, so host buffers may still be in its use. */
        if (kind != HOST || IS_MPICH) {
            buffer_expect(in, 0, LARGE, 7);
            CHECK_AND_FREE(in);
            buffer_free(out);
        }
    }
}

/* The layer tests only a few freed sends in each call, but must get round to all of them. */
CASE(many_freed_sends_are_pending)
{
    enum {
        COUNT = 200
    };
    struct buffer out = outgoing(COUNT, 0), in = incoming(COUNT);
    for (int i = 0; i < COUNT; i++) {
        MPI_Request request;
        MPI_Issend(out.data + i, 1, MPI_BYTE, next_rank, i, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = COUNT - 1; i >= 0; i--) {
        MPI_Recv(in.data + i, 1, MPI_BYTE, previous_rank, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_RECEIVED(in, COUNT, 0);
    buffer_free(out);
    buffer_free(in);
}

/* Rank 1 sends each message only once the one before has been matched, so that they trickle in. */
CASE_ON_REQUEST(a_waitall_takes_its_messages_one_by_one)
{
    enum {
        COUNT = 5
    };
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int too_long = -1; too_long < COUNT && world_rank < 2; too_long += 2) {
        struct buffer buffers[COUNT];
        MPI_Request requests[COUNT + 1] = {[COUNT] = MPI_REQUEST_NULL};
        MPI_Status statuses[COUNT + 1];
        for (int i = COUNT - 1; i >= 0; i--) {
            buffers[i] = buffer_new(chosen_kind(), SMALL + (size_t)world_rank, i + 9 * world_rank);
            if (world_rank == 0) {
                MPI_Irecv(buffers[i].data, SMALL, MPI_BYTE, 1, i, comm, &requests[i]);
            } else {
                MPI_Ssend(buffers[i].data, i == too_long ? SMALL + 1 : SMALL - i, MPI_BYTE, 0, i,
                          comm);
            }
        }
        if (world_rank == 0) {
            CHECK_CLASS(MPI_Waitall(COUNT + 1, requests, statuses),
                        too_long < 0 ? MPI_SUCCESS : MPI_ERR_IN_STATUS);
        }
        for (int i = 0; i < COUNT && world_rank == 0; i++) {
            int error = too_long < 0 ? MPI_SUCCESS : statuses[i].MPI_ERROR, count;
            if (error_class(error) == MPI_ERR_PENDING) {
                error = MPI_Wait(&requests[i], &statuses[i]);
            }
            CHECK_CLASS(error, i == too_long ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            if (i != too_long) {
                MPI_Get_count(&statuses[i], MPI_BYTE, &count);
                CHECK(count == SMALL - i && statuses[i].MPI_TAG == i);
                buffer_expect(buffers[i], 0, (size_t)count, i + 9);
                CHECK_BUFFER(buffers[i]);
            }
        }
        for (int i = 0; i < COUNT; i++) {
            buffer_free(buffers[i]);
        }
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&comm);
}
