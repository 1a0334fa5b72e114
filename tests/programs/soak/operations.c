#include "tests/programs/soak/soak.h"

#include <stdio.h>

enum {
    BURSTS = 4,
    BURST_LENGTH = 64,
    ACCESSES = 128,
    LARGE = 100000,
    SHARED_BLOCK = 20000 /* enough for a collective's short cut */
};

static enum kind draw_kind(struct round *round)
{
    return random_one_in(&round->random, 2) ? DEVICE
                                            : random_between(&round->random, 0, KIND_COUNT - 1);
}

/* Two pieces of one length, each with a shape of its own. */
struct pair {
    struct piece out, in;
};

struct cursors {
    size_t out[KIND_COUNT], in[KIND_COUNT];
};

static struct pair draw_pair(struct round *round, struct cursors *used, enum kind to, int most)
{
    enum {
        WHOLE_IN_ANY_SHAPE = 84
    };
    struct random *random = &round->random;
    enum kind from = draw_kind(round);
    bool are_rows = !random_one_in(random, 4);
    int bytes = random_between(random, 1, most);
    bytes += are_rows ? 0 : WHOLE_IN_ANY_SHAPE - bytes % WHOLE_IN_ANY_SHAPE;
    enum shape sent = are_rows ? ROW : random_between(random, 0, SHAPE_COUNT - 1);
    enum shape received = are_rows ? ROW : random_between(random, 0, SHAPE_COUNT - 1);
    return (struct pair){piece_cut(round->out[from], &used->out[from], sent, bytes),
                         piece_cut(round->in[to], &used->in[to], received, bytes)};
}

static void start_send(struct round *round, struct piece out, int to, int tag, MPI_Request *request)
{
    switch (random_between(&round->random, 0, 7)) {
    case 0:
        MPI_Issend(OPERAND(out), to, tag, round->comm, request);
        break;
    case 1:
        MPI_Send_init(OPERAND(out), to, tag, round->comm, request);
        MPI_Start(request);
        break;
    default:
        MPI_Isend(OPERAND(out), to, tag, round->comm, request);
    }
}

/* Tags go round, as in a program that numbers its messages. */
static void pass_burst(struct round *round, int first_number)
{
    struct cursors used = {0};
    struct pair pairs[BURST_LENGTH];
    MPI_Request sends[BURST_LENGTH], receives[BURST_LENGTH];
    MPI_Status statuses[BURST_LENGTH];
    int distance = random_between(&round->random, 1, world_size - 1);
    int to = (world_rank + distance) % world_size;
    int from = (world_rank + world_size - distance) % world_size;
    int tag = first_number / BURST_LENGTH % 1000;
    bool is_late = random_one_in(&round->random, 8);
    for (int i = 0; i < BURST_LENGTH; i++) {
        pairs[i] = draw_pair(round, &used, draw_kind(round), i == 0 ? LARGE : 600);
        piece_fill(pairs[i].out, first_number + i);
        start_send(round, pairs[i].out, to, tag, &sends[i]);
    }
    for (int look = 0, is_complete; look < 2 && is_late; look++) {
        MPI_Testall(BURST_LENGTH, sends, &is_complete, MPI_STATUSES_IGNORE);
        MPI_Barrier(round->comm);
    }
    for (int i = 0; i < BURST_LENGTH; i++) {
        MPI_Irecv(OPERAND(pairs[i].in), from, i % 2 ? tag : MPI_ANY_TAG, round->comm, &receives[i]);
    }
    MPI_Waitall(BURST_LENGTH, receives, statuses);
    MPI_Waitall(BURST_LENGTH, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST_LENGTH; i++) {
        CHECK_EQUAL(bytes_in(&statuses[i]), pairs[i].in.bytes);
        piece_expect(pairs[i].in, pairs[i].in.bytes, seed_of(from, first_number + i));
        CHECK_BUFFER(pairs[i].in.buffer);
        if (sends[i] != MPI_REQUEST_NULL) {
            MPI_Request_free(&sends[i]);
        }
    }
}

int soak_messages(struct round *round)
{
    for (int burst = 0; burst < BURSTS; burst++) {
        pass_burst(round, (round->number * BURSTS + burst) * BURST_LENGTH);
    }
    return BURSTS * BURST_LENGTH;
}

/* The MPI does the same on the models, in host memory. */
static void run_collective(int which, char *from, char *to, int count, int root, MPI_Comm comm)
{
    MPI_Request request;
    if (which == 0) {
        MPI_Allreduce(from, to, count, MPI_UNSIGNED, MPI_SUM, comm);
    } else if (which == 1) {
        MPI_Alltoall(from, count, MPI_UNSIGNED, to, count, MPI_UNSIGNED, comm);
    } else if (which == 2) {
        MPI_Bcast(world_rank == root ? from : to, count, MPI_UNSIGNED, root, comm);
    } else {
        MPI_Iallgather(from, count, MPI_UNSIGNED, to, count, MPI_UNSIGNED, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int soak_collectives(struct round *round)
{
    int which = random_between(&round->random, 0, 3);
    int count = random_between(&round->random, 1, 2 * SHARED_BLOCK / (int)sizeof(unsigned));
    int bytes = count * (int)sizeof(unsigned) * world_size;
    struct piece out = piece_cut(round->out[draw_kind(round)], &(size_t){0}, ROW, bytes);
    struct piece in = piece_cut(round->in[draw_kind(round)], &(size_t){0}, ROW, bytes);
    int root = round->number % world_size;
    piece_fill(out, -round->number);
    run_collective(which, out.buffer.data, in.buffer.data, count, root, round->comm);
    run_collective(which, out.buffer.model, in.buffer.model, count, root, round->comm);
    CHECK_BUFFER(in.buffer);
    return 1;
}

/* Puts and accumulates go to the next rank, and gets bring them back. */
int soak_window(struct round *round)
{
    struct cursors used = {0};
    struct pair pairs[ACCESSES];
    enum kind kind = random_one_in(&round->random, 4) ? POOL : DEVICE;
    char *base = round->in[kind].data;
    MPI_Win window;
    MPI_Win_create(base, ARENA_SIZE, 1, MPI_INFO_NULL, round->comm, &window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < ACCESSES; i++) {
        pairs[i] = draw_pair(round, &used, kind, 600);
        struct piece out = pairs[i].out, in = pairs[i].in;
        MPI_Aint place = in.buffer.data - base;
        piece_fill(out, round->number + i);
        if (random_one_in(&round->random, 16)) {
            MPI_Accumulate(OPERAND(out), next_rank, place, in.count, shape_types[in.shape],
                           MPI_REPLACE, window);
        } else {
            MPI_Put(OPERAND(out), next_rank, place, in.count, shape_types[in.shape], window);
        }
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < ACCESSES; i++) {
        struct piece out = pairs[i].out, in = pairs[i].in;
        piece_check(in, in.bytes, round->number + i);
        piece_fill(out, 0);
        piece_expect(out, out.bytes, seed_of(world_rank, round->number + i));
        MPI_Get(OPERAND(out), next_rank, in.buffer.data - base, in.count, shape_types[in.shape],
                window);
    }
    MPI_Win_unlock_all(window);
    for (int i = 0; i < ACCESSES; i++) {
        CHECK_BUFFER(pairs[i].out.buffer);
    }
    MPI_Win_free(&window);
    return 2 * ACCESSES;
}

int soak_file(struct round *round)
{
    struct pair pair = draw_pair(round, &(struct cursors){0}, draw_kind(round), 5000);
    char name[32];
    MPI_File file;
    snprintf(name, sizeof name, "soak.%d", world_rank);
    CHECK_CLASS(
        MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
        MPI_SUCCESS);
    piece_fill(pair.out, round->number);
    MPI_File_write_at(file, 0, OPERAND(pair.out), MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, OPERAND(pair.in), MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    piece_expect(pair.in, pair.in.bytes, seed_of(world_rank, round->number));
    CHECK_BUFFER(pair.in.buffer);
    return 2;
}
