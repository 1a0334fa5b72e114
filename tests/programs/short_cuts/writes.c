/* Which bytes a receive writes, and when. */
#include "tests/programs/short_cuts/short_cuts.h"
#include "tests/programs/support/random.h"

#include <string.h>
#include <sys/mman.h>

enum {
    LONGEST = 3000,
    PAGES = 1 << 16 /* a multiple of any page */
};

enum receiving {
    BY_IRECV,
    BY_START,
    BY_SENDRECV,
    BY_MATCHED_PROBE,
#if MPI_VERSION >= 4
    BY_ISENDRECV,
#endif
    RECEIVING_COUNT
};

/* While the receive is open, the program writes to the bytes from `tail`, if there are any. */
static void exchange(enum receiving way, struct piece out, struct piece in, struct buffer tail)
{
    MPI_Request receive = MPI_REQUEST_NULL, send = MPI_REQUEST_NULL;
    MPI_Message message;
    MPI_Status status;
    if (way == BY_IRECV) {
        MPI_Irecv(FROM_PREVIOUS(in, 5), &receive);
    } else if (way == BY_START) {
        MPI_Recv_init(FROM_PREVIOUS(in, 5), &receive);
        MPI_Start(&receive);
    } else if (way == BY_SENDRECV) {
        MPI_Sendrecv(OPERAND(out), next_rank, 5, FROM_PREVIOUS(in, 5), &status);
    } else if (way == BY_MATCHED_PROBE) {
        MPI_Isend(TO_NEXT(out, 5), &send);
        MPI_Mprobe(previous_rank, 5, MPI_COMM_WORLD, &message, &status);
        MPI_Imrecv(OPERAND(in), &message, &receive);
#if MPI_VERSION >= 4
    } else {
        MPI_Isendrecv(OPERAND(out), next_rank, 5, FROM_PREVIOUS(in, 5), &receive);
#endif
    }
    if (tail.size > 0) {
        memset(tail.model, tail.model[0] + 1, tail.size);
        memory_copy(tail.kind, tail.data, tail.model, tail.size);
    }
    if (way == BY_IRECV || way == BY_START) {
        MPI_Isend(TO_NEXT(out, 5), &send);
    }
    if (receive != MPI_REQUEST_NULL) {
        MPI_Wait(&receive, &status);
    }
    CHECK_EQUAL(bytes_in(&status), out.bytes);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    if (way == BY_START) {
        MPI_Request_free(&receive);
    }
}

/* A property test. What follows the message is the program's other data, or is not mapped. */
CASE(counts_overstate_their_buffers)
{
    struct random random = {(uint64_t)option_number("seed", 1)};
    struct ends ends = ends_new();
    warm_up(ends);
    struct buffer ins[] = {buffer_new(HOST, (size_t)2 * LONGEST, 1),
                           buffer_new(DEVICE, (size_t)2 * LONGEST, 2)};
    char *pages =
        mmap(NULL, (size_t)2 * PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + PAGES, PAGES, PROT_NONE) == 0);

    for (int draw = 0; draw < option_number("draws", 300); draw++) {
        static const int longest[] = {16, 40, 300, LONGEST};
        int bytes =
            random_between(&random, 1, longest[random_between(&random, 0, COUNT_OF(longest) - 1)]);
        int room = bytes + random_between(&random, 1, random_one_in(&random, 2) ? 200 : PAGES);
        enum receiving way = random_between(&random, 0, RECEIVING_COUNT - 1);
        int place = random_between(&random, 0, 2);
        check_note("draw %d: %d bytes into %d, way %d, place %d", draw, bytes, room, way, place);
        struct piece out = piece_cut(ends.out, &(size_t){0}, ROW, bytes);
        piece_fill(out, draw);

        struct piece in = {ins[place % 2], ROW, room, bytes};
        struct buffer tail = {in.buffer.kind, LONGEST, in.buffer.data + bytes,
                              in.buffer.model + bytes};
        if (place == 2) {
            char expected[LONGEST];
            in.buffer.data = pages + PAGES - bytes;
            exchange(way, out, in, (struct buffer){0});
            random_bytes(seed_of(previous_rank, draw), expected, (size_t)bytes);
            CHECK(memcmp(in.buffer.data, expected, (size_t)bytes) == 0);
        } else {
            exchange(way, out, in, tail);
            buffer_expect(in.buffer, 0, (size_t)bytes, seed_of(previous_rank, draw));
            CHECK_BUFFER(in.buffer);
        }
    }
    munmap(pages, (size_t)2 * PAGES);
    buffer_free(ins[0]);
    buffer_free(ins[1]);
    ends_free(ends);
}

/* An MPI has written the buffer by the time that a later message has come. Some programs then
 * reuse it without ever completing the receive. */
CASE(a_receive_that_is_left_open_is_not_written_later)
{
    struct ends ends = ends_new(), others = ends_new();
    warm_up(others);
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        struct piece out = sample_in(ends.out, sample), in = sample_in(ends.in, sample);
        MPI_Request left_open[2], send;
        warm_up(ends);
        piece_fill(out, sample);
        MPI_Irecv(FROM_PREVIOUS(in, 6), &left_open[0]);
        MPI_Irecv(ends.in.data, 8, MPI_BYTE, previous_rank, 7, MPI_COMM_WORLD, &left_open[1]);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Isend(TO_NEXT(out, 6), &send);
        be_late();
        MPI_Sendrecv(NULL, 0, MPI_BYTE, next_rank, 8, NULL, 0, MPI_BYTE, previous_rank, 8,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);

        buffer_fill(ends.in, 99);
        pass_samples(others);
        warm_up(others);
        CHECK_BUFFER(ends.in);

        MPI_Cancel(&left_open[1]);
        MPI_Waitall(2, left_open, MPI_STATUSES_IGNORE);
        buffer_load(ends.in);
    }
    ends_free(others);
    ends_free(ends);
}
