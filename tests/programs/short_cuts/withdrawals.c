/* No send depends on what its receiver is doing. In these, rank 0 sends to rank 1. */
#include "tests/programs/short_cuts/short_cuts.h"
#include "tests/programs/support/footprint.h"

static void split_world(void)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Comm_free(&comm);
}

static void send_and_spoil(struct piece out, int tag, bool is_synchronous)
{
    piece_fill(out, tag);
    (is_synchronous ? MPI_Ssend : MPI_Send)(TO_NEXT(out, tag));
    piece_spoil(out);
}

CASE(the_receiver_sits_in_another_call)
{
    struct ends ends = ends_new();
    for (int round = 0; round < 2 * SAMPLE_COUNT; round++) {
        warm_up(ends);
        struct piece in = sample_in(ends.in, round / 2);
        MPI_Request request = MPI_REQUEST_NULL;
        if (world_rank == 0) {
            send_and_spoil(sample_in(ends.out, round / 2), round, round % 2);
        } else if (world_rank == 1) {
            MPI_Irecv(FROM_PREVIOUS(in, round), &request);
        }
        split_world();
        if (world_rank == 1) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            piece_check(in, in.bytes, round);
        }
    }
    ends_free(ends);
}

CASE(the_receiver_is_late)
{
    struct ends ends = ends_new();
    struct buffer host = buffer_new(HOST, ends.in.size, 3);
    for (int round = 0; round < 2 * SAMPLE_COUNT; round++) {
        warm_up(ends);
        struct piece in = sample_in(round % 2 ? host : ends.in, round / 2);
        MPI_Status status;
        if (world_rank == 0) {
            send_and_spoil(sample_in(ends.out, round / 2), round, false);
        } else if (world_rank == 1) {
            be_late();
            MPI_Probe(0, round, MPI_COMM_WORLD, &status);
            CHECK_EQUAL(bytes_in(&status), in.bytes);
            MPI_Recv(FROM_PREVIOUS(in, round), &status);
            piece_check(in, bytes_in(&status), round);
        }
    }
    buffer_free(host);
    ends_free(ends);
}

CASE(the_sender_sits_in_another_call)
{
    struct ends ends = ends_new();
    warm_up(ends);
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        struct piece out = sample_in(ends.out, sample), in = sample_in(ends.in, sample);
        MPI_Request request = MPI_REQUEST_NULL;
        if (world_rank == 0) {
            piece_fill(out, sample);
            MPI_Isend(TO_NEXT(out, sample), &request);
        } else if (world_rank == 1) {
            MPI_Recv(FROM_PREVIOUS(in, sample), MPI_STATUS_IGNORE);
            piece_check(in, in.bytes, sample);
        }
        split_world();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    ends_free(ends);
}

CASE(a_synchronous_send_outlasts_its_timeout)
{
    struct ends ends = ends_new();
    for (int round = 0; round < 2 * SAMPLE_COUNT; round++) {
        warm_up(ends);
        struct piece out = sample_in(ends.out, round / 2), in = sample_in(ends.in, round / 2);
        MPI_Request request;
        piece_fill(out, round);
        (round % 2 ? MPI_Ssend_init : MPI_Issend)(TO_NEXT(out, round), &request);
        if (round % 2) {
            MPI_Start(&request);
        }
        for (int look = 0, is_complete; look < 2; look++) {
            look > 0 ? be_late() : (void)0;
            MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
            CHECK(!is_complete);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Recv(FROM_PREVIOUS(in, round), MPI_STATUS_IGNORE);
        piece_check(in, in.bytes, round);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (round % 2) {
            MPI_Request_free(&request);
        }
    }
    ends_free(ends);
}

/* With --device-limit 8M. Once that much is waiting, a send waits for its receiver. */
CASE_ON_REQUEST(buffered_messages_do_not_pile_up)
{
    enum {
        MESSAGES = 10,
        BYTES = 2000000
    };
    struct ends ends = ends_new();
    struct buffer large = buffer_new(DEVICE, BYTES, 3);
    struct piece piece = piece_cut(large, &(size_t){0}, ROW, BYTES);
    MPI_Request requests[MESSAGES];
    piece_fill(piece, 1);
    for (int i = 0; i < MESSAGES; i++) {
        int is_complete;
        requests[i] = MPI_REQUEST_NULL;
        warm_up(ends);
        if (world_rank == 0) {
            MPI_Isend(TO_NEXT(piece, 1), &requests[i]);
            MPI_Test(&requests[i], &is_complete, MPI_STATUS_IGNORE);
            be_late();
            MPI_Test(&requests[i], &is_complete, MPI_STATUS_IGNORE);
        }
    }
    CHECK(footprint_now().shared < (9 << 20) + BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < MESSAGES && world_rank == 1; i++) {
        piece_spoil(piece);
        MPI_Recv(FROM_PREVIOUS(piece, 1), MPI_STATUS_IGNORE);
        piece_check(piece, BYTES, 1);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    buffer_free(large);
    ends_free(ends);
}

static struct ends last_ends[SAMPLE_COUNT];

static void send_and_leave(void)
{
    world_rank == 1 ? be_late() : (void)0;
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        struct piece out = sample_in(last_ends[sample].out, sample);
        struct piece in = sample_in(last_ends[sample].in, sample);
        MPI_Request request;
        if (world_rank == 0) {
            piece_fill(out, sample);
            MPI_Isend(TO_NEXT(out, sample), &request);
            if (!option_number("forget", 0)) {
                MPI_Request_free(&request);
            }
        } else if (world_rank == 1) {
            MPI_Recv(FROM_PREVIOUS(in, sample), MPI_STATUS_IGNORE);
            piece_check(in, in.bytes, sample);
        }
    }
}

/* Must be the last case of its job. --forget=1 does not even free the requests. */
CASE_ON_REQUEST(the_sender_finalizes_first)
{
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        last_ends[sample] = ends_new();
        warm_up(last_ends[sample]);
    }
    last_words = send_and_leave;
}
