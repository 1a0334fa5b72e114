/* A property test: threads probe and receive with one envelope, among control messages and messages
 * of the program's that are as long as those. Takes --seed, --rounds and --threads. */
#include "tests/programs/short_cuts/short_cuts.h"
#include "tests/programs/support/random.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    MOST_THREADS = 8,
    MESSAGES = 24,
    ROOM = 2000,
    PROBES_BETWEEN_RECEIVES = 20
};

struct round {
    CUcontext context;
    int tag;
    int sizes[MESSAGES];
    bool are_on_gpu[MESSAGES];
    atomic_int taken;
    atomic_int arrivals[MESSAGES];
};

/* The program's own have the lengths that name the first slots. */
static void draw_round(struct round *round, uint64_t seed)
{
    struct random random = {seed};
    for (int i = 0; i < MESSAGES; i++) {
        round->are_on_gpu[i] = i < 4 || random_one_in(&random, 2);
        round->sizes[i] = !round->are_on_gpu[i]       ? 17 + 2 * random_between(&random, 0, 3)
                          : random_one_in(&random, 4) ? random_between(&random, 8, 255)
                                                      : random_between(&random, 256, ROOM);
    }
}

static bool is_some_size(const struct round *round, int size)
{
    bool is_one = false;
    for (int i = 0; i < MESSAGES; i++) {
        is_one |= round->sizes[i] == size;
    }
    return is_one;
}

/* Open MPI reads a probed message after it has let go of it. If another thread receives it
 * meanwhile, the status is that of whatever has arrived next, or half of that. */
static bool is_trustworthy(const MPI_Status *status, int tag)
{
#ifdef OPEN_MPI
    return status->MPI_TAG == tag && bytes_in(status) != MPI_UNDEFINED;
#else
    CHECK_EQUAL(status->MPI_TAG, tag);
    return true;
#endif
}

static void take_one(struct round *round, struct random *random, struct buffer in, int *last)
{
    MPI_Status status;
    for (int i = random_between(random, 0, PROBES_BETWEEN_RECEIVES), found; i > 0; i--) {
        MPI_Iprobe(previous_rank, round->tag, MPI_COMM_WORLD, &found, &status);
        if (found && is_trustworthy(&status, round->tag) &&
            !is_some_size(round, bytes_in(&status))) {
            check_note("a probe tells of %d bytes with tag %d", bytes_in(&status), status.MPI_TAG);
            CHECK(false);
        }
    }
    if (random_one_in(random, 3)) {
        MPI_Recv(in.data, ROOM, MPI_BYTE, previous_rank, round->tag, MPI_COMM_WORLD, &status);
    } else {
        MPI_Message message;
        for (int found = 0; !found;) {
            MPI_Improbe(MPI_ANY_SOURCE, round->tag, MPI_COMM_WORLD, &found, &message, &status);
        }
        int promised = bytes_in(&status);
        MPI_Mrecv(in.data, promised, MPI_BYTE, &message, &status);
        CHECK_EQUAL(bytes_in(&status), promised);
    }
    CHECK(status.MPI_SOURCE == previous_rank && status.MPI_TAG == round->tag);

    /* Each message is its number, over and over. */
    unsigned char number;
    memory_copy(in.kind, &number, in.data, 1);
    CHECK(number < MESSAGES && number > *last);
    CHECK_EQUAL(bytes_in(&status), round->sizes[number]);
    memset(in.model, number, (size_t)round->sizes[number]);
    CHECK_BUFFER(in);
    round->arrivals[number]++;
    *last = number;
}

struct taker {
    pthread_t thread;
    struct round *round;
    struct random random;
    struct buffer in;
};

static void *take_some(void *argument)
{
    struct taker *taker = argument;
    CHECK_CUDA(cuCtxSetCurrent(taker->round->context));
    for (int last = -1; taker->round->taken++ < MESSAGES;) {
        take_one(taker->round, &taker->random, taker->in, &last);
    }
    return NULL;
}

CASE_ON_REQUEST(threads_probe_one_envelope)
{
    int thread_count = (int)option_number("threads", 4);
    uint64_t seed = (uint64_t)option_number("seed", 1);
    CHECK(thread_count <= MOST_THREADS);
    struct ends ends = ends_new();
    warm_up(ends);
    struct buffer outs[] = {buffer_new(HOST, (size_t)MESSAGES * ROOM, 0),
                            buffer_new(DEVICE, (size_t)MESSAGES * ROOM, 0)};
    for (int i = 0; i < 2 * MESSAGES; i++) {
        memset(outs[i % 2].model + (size_t)i / 2 * ROOM, i / 2, ROOM);
    }
    buffer_store(outs[0]);
    buffer_store(outs[1]);
    struct taker takers[MOST_THREADS];
    for (int i = 0; i < thread_count; i++) {
        takers[i] =
            (struct taker){.random = {seed + i}, .in = buffer_new(i % 2 ? DEVICE : HOST, ROOM, i)};
    }

    for (int number = 0; number < option_number("rounds", 30); number++) {
        struct round round = {.context = current_context(), .tag = 1000 + number};
        MPI_Request sends[MESSAGES];
        check_note("round %d", number);
        draw_round(&round, seed << 16 | number);
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Isend(outs[round.are_on_gpu[i]].data + (size_t)i * ROOM, round.sizes[i], MPI_BYTE,
                      next_rank, round.tag, MPI_COMM_WORLD, &sends[i]);
        }
        for (int i = 0; i < thread_count; i++) {
            takers[i].round = &round;
            CHECK(!pthread_create(&takers[i].thread, NULL, take_some, &takers[i]));
        }
        for (int i = 0; i < thread_count; i++) {
            CHECK(!pthread_join(takers[i].thread, NULL));
        }
        for (int i = 0; i < MESSAGES; i++) {
            CHECK_EQUAL(round.arrivals[i], 1);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < thread_count; i++) {
        buffer_free(takers[i].in);
    }
    buffer_free(outs[0]);
    buffer_free(outs[1]);
    ends_free(ends);
}
