/* Messages that are pipelined between nodes. They need an even number of ranks, whose neighbours
 * are on other nodes. */
#include "tests/programs/short_cuts/short_cuts.h"

#include "intercept/p2p/remote/lengths.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    BYTES = 1100 * 1000,
    ROOM = 4 * BYTES
};

static struct piece row(struct buffer buffer, int bytes)
{
    return piece_cut(buffer, &(size_t){0}, ROW, bytes);
}

/* Leaves each rank with credits for its next messages. */
static struct ends earn_credits(void)
{
    struct ends ends = {buffer_new(DEVICE, ROOM, 1), buffer_new(DEVICE, ROOM, 2)};
    for (int i = 0; i < 3; i++) {
        pass_in_step(row(ends.out, BYTES), row(ends.in, BYTES));
    }
    return ends;
}

CASE_ON_REQUEST(a_send_ends_while_its_receiver_makes_a_communicator)
{
    struct ends ends = earn_credits();
    struct piece out = row(ends.out, BYTES), in = row(ends.in, BYTES);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm split;
    /* A credit may still be on its way at first. */
    for (int round = 0; round < 5; round++) {
        piece_fill(out, round);
        if (world_rank % 2 == 0) {
            MPI_Send(TO_NEXT(out, 0));
            piece_spoil(out);
        } else {
            MPI_Irecv(FROM_PREVIOUS(in, 0), &request);
        }
        MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &split);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        world_rank % 2 == 0 ? (void)0 : piece_check(in, BYTES, round);
        MPI_Comm_free(&split);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    ends_free(ends);
}

static void signal_by_file(const char *name, int rank)
{
    char path[40];
    snprintf(path, sizeof path, "%s.%d", name, rank);
    CHECK(fclose(fopen(path, "w")) == 0);
}

static void await_file(const char *name)
{
    char path[40];
    snprintf(path, sizeof path, "%s.%d", name, world_rank);
    while (unlink(path) != 0) {
        usleep(200);
    }
}

/* Over TCP the chunks stand still while the sender stays out of MPI. In every other round the
 * receive is a persistent one. */
CASE_ON_REQUEST(a_test_does_not_wait_for_the_sender)
{
    struct ends ends = earn_credits();
    struct piece out = row(ends.out, BYTES), in = row(ends.in, BYTES);
    MPI_Request request, persistent;
    MPI_Recv_init(FROM_PREVIOUS(in, 0), &persistent);
    int is_done = 0;
    for (int round = 0; round < 12; round++) {
        piece_fill(out, round);
        if (world_rank % 2 == 0) {
            MPI_Isend(TO_NEXT(out, 0), &request);
            signal_by_file("sent", next_rank);
            for (int i = 0; i < round / 2; i++) {
                usleep(1000);
                MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
            }
            await_file("tested");
        } else {
            request = persistent;
            round % 2 ? MPI_Start(&request) : MPI_Irecv(FROM_PREVIOUS(in, 0), &request);
            persistent = round % 2 ? request : persistent;
            await_file("sent");
            for (int i = 0, index; i < 50; i++) {
                usleep(200);
                i % 2 ? MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)
                      : MPI_Testany(1, &request, &index, &is_done, MPI_STATUS_IGNORE);
            }
            signal_by_file("tested", previous_rank);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        world_rank % 2 == 0 ? (void)0 : piece_check(in, BYTES, round);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Request_free(&persistent);
    ends_free(ends);
}

CASE_ON_REQUEST(a_persistent_receive_is_cancelled_and_outlasts_its_communicator)
{
    struct ends ends = earn_credits();
    struct piece out = row(ends.out, BYTES), in = row(ends.in, BYTES);
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status status;
    int is_cancelled = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Recv_init(OPERAND(in), previous_rank, 0, comm, &requests[0]);
    MPI_Send_init(OPERAND(out), next_rank, 0, comm, &requests[1]);
    MPI_Start(&requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    for (int way = 0; way <= BY_TESTSOME; way++) {
        piece_fill(out, way);
        MPI_Startall(2, requests);
        complete(way, 2, requests, NULL, NULL);
        piece_check(in, BYTES, way);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    ends_free(ends);
}

/* As the first case of its job, so that no protocol has been at work. */
CASE_ON_REQUEST(a_persistent_receive_in_host_memory_comes_first)
{
    struct ends ends = {buffer_new(HOST, ROOM, 1), buffer_new(HOST, ROOM, 2)};
    struct piece out = row(ends.out, BYTES), in = row(ends.in, BYTES);
    MPI_Request request;
    MPI_Status status;
    piece_fill(out, 1);
    MPI_Recv_init(FROM_PREVIOUS(in, 0), &request);
    MPI_Start(&request);
    MPI_Send(TO_NEXT(out, 0));
    MPI_Wait(&request, &status);
    CHECK_EQUAL(bytes_in(&status), BYTES);
    piece_check(in, BYTES, 1);
    MPI_Request_free(&request);
    ends_free(ends);
}

static atomic_bool stops_watching;

static void *watch_worlds_handler(void *unused)
{
    while (!stops_watching) {
        MPI_Errhandler handler;
        MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
        CHECK(handler == MPI_ERRORS_ARE_FATAL);
    }
    return unused;
}

/* MPICH 4.0 raises that of another receive on the world by itself. */
CASE_ON_REQUEST(a_test_returns_a_truncation_while_errors_on_the_world_are_fatal)
{
    struct ends ends = earn_credits();
    MPI_Comm comm;
    MPI_Errhandler former, afterwards;
    MPI_Request request;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &former);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Recv_init(ends.in.data, 300000, MPI_BYTE, previous_rank, 0, comm, &request);
    pthread_t watcher;
    bool is_watched = option_number("threads", 1) > 1;
    CHECK(!is_watched || pthread_create(&watcher, NULL, watch_worlds_handler, NULL) == 0);
    MPI_Start(&request);
    for (int i = 0, is_done; i < 2000; i++) {
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(comm);
    MPI_Send(ends.out.data, 400000, MPI_BYTE, next_rank, 0, comm);
    int error = MPI_SUCCESS;
    for (int is_done = 0; !is_done && error == MPI_SUCCESS;) {
        error = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
    CHECK_CLASS(error, MPI_ERR_TRUNCATE);
    stops_watching = true;
    CHECK(!is_watched || pthread_join(watcher, NULL) == 0);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &afterwards);
    CHECK(afterwards == MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, former);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
    ends_free(ends);
}

/* A program may listen for a signal in this way for as long as it runs. */
CASE_ON_REQUEST(a_receive_from_before_the_first_gpu_message_stays_open)
{
    static int signal[BYTES / sizeof(int)];
    MPI_Request request;
    MPI_Irecv(signal, COUNT_OF(signal), MPI_INT, previous_rank, 99, MPI_COMM_WORLD, &request);
    for (int i = 0; i < 4; i++) {
        ends_free(earn_credits());
    }
    MPI_Send(&(int){1}, 1, MPI_INT, next_rank, 99, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(signal[0], 1);
}

CASE_ON_REQUEST(exchanges_are_pipelined_both_ways)
{
    struct ends ends = earn_credits();
    struct piece out = row(ends.out, BYTES), in = row(ends.in, BYTES);
    MPI_Status status;
    piece_fill(out, 1);
    MPI_Sendrecv(OPERAND(out), next_rank, 0, FROM_PREVIOUS(in, 0), &status);
    piece_check(in, bytes_in(&status), 1);
    MPI_Barrier(MPI_COMM_WORLD);
    piece_fill(in, 2);
    MPI_Sendrecv_replace(OPERAND(in), next_rank, 0, previous_rank, 0, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(bytes_in(&status), BYTES);
    piece_check(in, BYTES, 2);
    ends_free(ends);
}

static void pass_to_first(struct buffer buffer, int sender, int bytes, int times)
{
    struct piece piece = row(buffer, bytes);
    for (int i = 0; i < times; i++) {
        if (world_rank == sender) {
            piece_fill(piece, i);
            (sender == 1 ? MPI_Send : MPI_Ssend)(OPERAND(piece), 0, 0, MPI_COMM_WORLD);
        } else if (world_rank == 0) {
            MPI_Recv(OPERAND(piece), sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            piece_expect(piece, bytes, seed_of(sender, i));
            CHECK_BUFFER(piece.buffer);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* For three ranks and a pinned limit of 32 MiB, in which rank 0 has no room for both credits. */
CASE_ON_REQUEST(a_huge_credit_does_not_crowd_out_another)
{
    struct buffer buffer = buffer_new(DEVICE, 12 << 20, 1);
    pass_to_first(buffer, 1, 12 << 20, (int)option_number("huge", 1));
    pass_to_first(buffer, 1, LEAST_PIPELINED, (int)option_number("shorter", 0));
    pass_to_first(buffer, 2, 5 << 20, 6);
    buffer_free(buffer);
}

/* What the receive holds afterwards is left open, but not what lies beyond it. */
static void truncate_to(struct ends ends, enum kind kind, int room)
{
    struct piece out = row(ends.out, BYTES), in = row(buffer_new(kind, (size_t)room, 3), room);
    MPI_Request request;
    piece_fill(out, room);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(TO_NEXT(out, 9), &request);
    CHECK_CLASS(MPI_Recv(FROM_PREVIOUS(in, 9), MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    memory_copy(kind, in.buffer.model, in.buffer.data, (size_t)room);
    CHECK_AND_FREE(in.buffer);
    for (int i = 0; i < 2; i++) {
        pass_in_step(row(ends.out, BYTES), row(ends.in, BYTES));
    }
}

CASE_ON_REQUEST(a_pipelined_message_is_truncated)
{
    struct ends ends = earn_credits();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2; i++) {
        truncate_to(ends, i ? HOST : DEVICE, BYTES - 1);
        truncate_to(ends, i ? HOST : DEVICE, FIRST_CHUNK + 5000);
        /* Open MPI overruns a buffer that is too short for a long message. */
        IS_MPICH ? truncate_to(ends, i ? HOST : DEVICE, 1000) : (void)0;
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    ends_free(ends);
}

static void probe_and_receive(struct buffer buffer, int bytes, int number)
{
    MPI_Status status;
    MPI_Message message;
    struct piece in = row(buffer, BYTES);
    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(bytes_in(&status), bytes);
    MPI_Mprobe(previous_rank, 0, MPI_COMM_WORLD, &message, &status);
    CHECK_EQUAL(bytes_in(&status), bytes);
    MPI_Mrecv(OPERAND(in), &message, &status);
    CHECK_EQUAL(bytes_in(&status), bytes);
    piece_check(in, bytes, number);
}

/* The first ends pipelining, so this case comes last. With --matched=1 a receive has the head. */
CASE_ON_REQUEST(messages_as_long_as_each_head_follow_one)
{
    struct ends ends = earn_credits();
    struct buffer host = buffer_new(HOST, ROOM, 4);
    struct piece out = row(ends.out, BYTES), in = row(ends.in, BYTES);
    struct buffer lookalikes[CREDIT_COUNT];
    MPI_Request sends[1 + CREDIT_COUNT], early = MPI_REQUEST_NULL;
    if (option_number("matched", 0)) {
        MPI_Irecv(FROM_PREVIOUS(in, 0), &early);
    }
    piece_fill(out, CREDIT_COUNT);
    MPI_Isend(TO_NEXT(out, 0), &sends[CREDIT_COUNT]);
    for (int i = 0; i < CREDIT_COUNT; i++) {
        lookalikes[i] = buffer_new(i % 2 ? DEVICE : HOST, (size_t)head_length(i), 5);
        piece_fill(row(lookalikes[i], head_length(i)), i);
        MPI_Isend(TO_NEXT(row(lookalikes[i], head_length(i)), 0), &sends[i]);
    }
    if (early == MPI_REQUEST_NULL) {
        probe_and_receive(ends.in, BYTES, CREDIT_COUNT);
    }
    for (int i = 0; i < CREDIT_COUNT; i++) {
        probe_and_receive(host, head_length(i), i);
    }
    MPI_Wait(&early, MPI_STATUS_IGNORE);
    piece_check(in, BYTES, CREDIT_COUNT);
    MPI_Waitall(1 + CREDIT_COUNT, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < CREDIT_COUNT; i++) {
        buffer_free(lookalikes[i]);
    }
    buffer_free(host);
    ends_free(ends);
}
