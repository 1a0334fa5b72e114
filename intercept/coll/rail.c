/* The data are cut into a block for each rank. A reduce-scatter halves the distance between
 * partners in each round, round a circle, so that any number of ranks send each block only once. */
#include "intercept/coll/rail.h"

#include "common/array.h"
#include "common/smaller.h"
#include "intercept/core/layer.h"

enum {
    BLOCK_GRAIN = 64 /* holds whole elements */
};

struct vector {
    const struct rail *rail;
    char *data;
    uint64_t bytes;
    uint64_t block;
    int error;
    int open;
    MPI_Request requests[4];
};

/* Blocks that go to or come from a rank. Both numbers are taken modulo the rail's size. */
struct run {
    int peer;
    int first;
    int count;
};

static ARRAY_OF(int) free_tags;
static int next_tag = FIRST_TAG_OF_RAILS;
static pthread_mutex_t tags_lock = PTHREAD_MUTEX_INITIALIZER;

struct rail_address rail_address_take(void)
{
    pthread_mutex_lock(&tags_lock);
    int tag = free_tags.count > 0             ? free_tags.items[--free_tags.count]
              : next_tag < FIRST_TAG_OF_FILES ? next_tag++
                                              : 0;
    pthread_mutex_unlock(&tags_lock);
    return (struct rail_address){layer.rank, tag};
}

void rail_address_give(struct rail_address address)
{
    pthread_mutex_lock(&tags_lock);
    if (address.tag != 0) {
        (void)ARRAY_PUSH(&free_tags, address.tag);
    }
    pthread_mutex_unlock(&tags_lock);
}

static struct vector cut_into_blocks(const struct rail *rail, char *data, uint64_t bytes)
{
    uint64_t size = (uint64_t)rail->size;
    return (struct vector){rail, data, bytes,
                           .block = round_up((bytes + size - 1) / size, BLOCK_GRAIN)};
}

static int wrap(const struct vector *vector, int rank)
{
    return (rank + vector->rail->size) % vector->rail->size;
}

/* A run has a second part if it goes on past the last block. Returns the part's length. */
static uint64_t find_part(const struct vector *vector, struct run run, int part, uint64_t *start)
{
    int first = wrap(vector, run.first) - part * vector->rail->size;
    int end = first + run.count;
    *start = smaller(first > 0 ? (uint64_t)first * vector->block : 0, vector->bytes);
    return smaller(end > 0 ? (uint64_t)end * vector->block : 0, vector->bytes) - *start;
}

static void note(struct vector *vector, int error)
{
    vector->error = vector->error != MPI_SUCCESS ? vector->error : error;
}

/* `base` is the data, or as much other memory. */
static void post(struct vector *vector, struct run run, char *base, bool sends)
{
    const struct rail *rail = vector->rail;
    struct rail_address peer = rail->addresses[wrap(vector, run.peer)];
    for (int part = 0; part < 2; part++) {
        uint64_t start;
        int bytes = (int)find_part(vector, run, part, &start);
        if (bytes > 0) {
            MPI_Request *request = &vector->requests[vector->open++];
            *request = MPI_REQUEST_NULL;
            note(vector, sends ? pmpi.Isend(base + start, bytes, MPI_BYTE, peer.job_rank, peer.tag,
                                            layer.comm, request)
                               : pmpi.Irecv(base + start, bytes, MPI_BYTE, peer.job_rank,
                                            rail->addresses[rail->rank].tag, layer.comm, request));
        }
    }
}

static void await(struct vector *vector)
{
    while (vector->open > 0) {
        note(vector, pmpi.Wait(&vector->requests[--vector->open], MPI_STATUS_IGNORE));
    }
}

/* This rank is still at work on `count` blocks from its own on, and passes on the far half. */
static void reduce_scatter(struct vector *vector, char *scratch, struct reduction reduction)
{
    int own = vector->rail->rank;
    for (int count = vector->rail->size, half; count > 1; count = half) {
        half = (count + 1) / 2;
        struct run coming = {own - half, own, count - half};
        post(vector, coming, scratch, false);
        post(vector, (struct run){own + half, own + half, count - half}, vector->data, true);
        await(vector);
        for (int part = 0; part < 2; part++) {
            uint64_t start;
            uint64_t bytes = find_part(vector, coming, part, &start);
            reduction_apply(reduction, vector->data + start, scratch + start, bytes);
        }
    }
}

/* The reverse, until this rank has `count` blocks. `holder` has all already, or is no rank. */
static void allgather(struct vector *vector, int count, int holder)
{
    if (count == 1) {
        return;
    }
    int own = vector->rail->rank;
    int half = (count + 1) / 2;
    allgather(vector, half, holder);
    if (own != holder) {
        post(vector, (struct run){own + half, own + half, count - half}, vector->data, false);
    }
    if (wrap(vector, own - half) != holder) {
        post(vector, (struct run){own - half, own, count - half}, vector->data, true);
    }
    await(vector);
}

/* Gathers or scatters the blocks of `count` ranks from `root` on, by halving their range. */
static void walk_tree(struct vector *vector, int root, int count, bool gathers)
{
    if (count == 1) {
        return;
    }
    int half = (count + 1) / 2;
    int middle = wrap(vector, root + half);
    int place = wrap(vector, vector->rail->rank - root);
    int next_root = place < half ? root : middle;
    int next_count = place < half ? half : count - half;
    if (gathers) {
        walk_tree(vector, next_root, next_count, true);
    }
    if (place == 0 || place == half) {
        struct run run = {place == 0 ? middle : root, middle, count - half};
        post(vector, run, vector->data, gathers == (place == half));
        await(vector);
    }
    if (!gathers) {
        walk_tree(vector, next_root, next_count, false);
    }
}

int rail_broadcast(const struct rail *rail, char *data, uint64_t bytes, int root)
{
    struct vector vector = cut_into_blocks(rail, data, bytes);
    walk_tree(&vector, root, rail->size, false);
    allgather(&vector, rail->size, root);
    return vector.error;
}

int rail_allgather(const struct rail *rail, char *data, uint64_t block)
{
    struct vector vector = {rail, data, (uint64_t)rail->size * block, .block = block};
    allgather(&vector, rail->size, -1);
    return vector.error;
}

int rail_reduce(const struct rail *rail, char *data, char *scratch, uint64_t bytes,
                struct reduction reduction, int root)
{
    struct vector vector = cut_into_blocks(rail, data, bytes);
    reduce_scatter(&vector, scratch, reduction);
    if (root == EVERY_NODE) {
        allgather(&vector, rail->size, -1);
    } else {
        walk_tree(&vector, root, rail->size, true);
    }
    return vector.error;
}
