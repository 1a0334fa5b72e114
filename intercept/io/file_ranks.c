#include "intercept/io/file_ranks.h"

#include "common/smaller.h"
#include "intercept/core/handle_map.h"
#include "intercept/core/layer.h"

#include <stdlib.h>

enum {
    MOST_TRIES = 64,
    MOST_STEPS = 31
};

/* The partners of a dissemination: each step doubles the ranks that one has heard of. */
struct file_ranks {
    int tag; /* 0: none */
    int steps;
    int to[MOST_STEPS]; /* ranks of the job */
    int from[MOST_STEPS];
};

static HANDLE_MAP(ranks_by_file);
static struct map ranks_by_tag;
static uint64_t tags_proposed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void find_partners(struct file_ranks *ranks, const struct comm *comm)
{
    int to[MOST_STEPS];
    int from[MOST_STEPS];
    for (int64_t distance = 1; distance < comm->size; distance *= 2, ranks->steps++) {
        to[ranks->steps] = (int)((comm->rank + distance) % comm->size);
        from[ranks->steps] = (int)((comm->rank - distance + comm->size) % comm->size);
    }
    MPI_Group members;
    MPI_Group job;
    pmpi.Comm_group(comm->handle, &members);
    pmpi.Comm_group(layer.comm, &job);
    pmpi.Group_translate_ranks(members, ranks->steps, to, job, ranks->to);
    pmpi.Group_translate_ranks(members, ranks->steps, from, job, ranks->from);
    pmpi.Group_free(&members);
    pmpi.Group_free(&job);
}

static void give_up_tag(struct file_ranks *ranks)
{
    if (ranks != NULL && ranks->tag != 0) {
        layer_lock(&lock);
        map_remove(&ranks_by_tag, (uint64_t)ranks->tag);
        layer_unlock(&lock);
        ranks->tag = 0;
    }
}

/* Collective. It fails if on some rank an old file, or one of another thread, has that tag. */
static bool try_next_tag(struct file_ranks *ranks, const struct comm *comm)
{
    layer_lock(&lock);
    uint64_t number = ++tags_proposed;
    layer_unlock(&lock);
    pmpi.Allreduce(MPI_IN_PLACE, &number, 1, MPI_UINT64_T, MPI_MAX, comm->handle);
    uint64_t tag = FIRST_TAG_OF_FILES + number % (uint64_t)(layer.highest_tag - FIRST_TAG_OF_FILES);
    layer_lock(&lock);
    tags_proposed = larger(number, tags_proposed);
    if (ranks != NULL && map_get(&ranks_by_tag, tag) == NULL &&
        map_put(&ranks_by_tag, tag, ranks)) {
        ranks->tag = (int)tag;
    }
    layer_unlock(&lock);
    bool is_refused = holds_for_any(comm->handle, ranks == NULL || ranks->tag == 0);
    if (is_refused) {
        give_up_tag(ranks);
    }
    return !is_refused;
}

struct file_ranks *file_ranks_new(struct comm *comm)
{
    if (!layer.staging || comm == NULL || comm->is_inter || !comm_is_within_job(comm)) {
        return NULL;
    }
    struct file_ranks *ranks = calloc(1, sizeof *ranks);
    if (comm->size == 1) {
        return ranks;
    }
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        if (try_next_tag(ranks, comm) && ranks != NULL) {
            find_partners(ranks, comm);
            return ranks;
        }
    }
    free(ranks);
    return NULL;
}

static void forget(struct file_ranks *ranks, MPI_File file)
{
    handle_take(&ranks_by_file, (uintptr_t)file);
    give_up_tag(ranks);
    free(ranks);
}

void file_ranks_join(struct file_ranks *ranks, MPI_File file)
{
    bool is_kept = ranks != NULL && file != MPI_FILE_NULL &&
                   handle_put(&ranks_by_file, (uintptr_t)file, ranks);
    if (file_ranks_largest(ranks, is_kept ? 0 : FILE_VETO) != 0) {
        forget(ranks, file);
    }
}

const struct file_ranks *file_ranks_find(MPI_File file)
{
    return handle_get(&ranks_by_file, (uintptr_t)file);
}

void file_ranks_leave(MPI_File file)
{
    forget((struct file_ranks *)file_ranks_find(file), file);
}

bool file_ranks_are_one(const struct file_ranks *ranks)
{
    return ranks != NULL && ranks->steps == 0;
}

/* Its receives are posted all the same, so that no later vote takes their messages. */
static void send_veto(const struct file_ranks *ranks, int step)
{
    static const long veto = FILE_VETO;
    static long unread[MOST_STEPS];
    MPI_Request request;
    pmpi.Isend(&veto, 1, MPI_LONG, ranks->to[step], ranks->tag, layer.comm, &request);
    pmpi.Request_free(&request);
    pmpi.Irecv(&unread[step], 1, MPI_LONG, ranks->from[step], ranks->tag, layer.comm, &request);
    pmpi.Request_free(&request);
}

long file_ranks_largest(const struct file_ranks *ranks, long own)
{
    for (int step = 0; ranks != NULL && step < ranks->steps; step++) {
        long other = own;
        if (own == FILE_VETO) {
            send_veto(ranks, step);
        } else {
            pmpi.Sendrecv(&own, 1, MPI_LONG, ranks->to[step], ranks->tag, &other, 1, MPI_LONG,
                          ranks->from[step], ranks->tag, layer.comm, MPI_STATUS_IGNORE);
        }
        own = other > own ? other : own;
    }
    return own;
}
