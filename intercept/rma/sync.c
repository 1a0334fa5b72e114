#include "intercept/rma/sync.h"

#include "common/log.h"
#include "intercept/rma/am_origin.h"

enum lock_progress {
    LOCK_NOT_TAKEN,
    LOCK_BEING_TAKEN,
    LOCK_TAKEN
};

/* A lock's two counters hold the exclusive locks in their low half and the shared ones in the high,
 * where wrapping round cannot look like an exclusive one. Locks are granted in the order of asking,
 * so a rank that polls under one starves nobody. */
#define SHARED_WEIGHT ((uint64_t)1 << 32)

static void count_own(const struct window *window, int counter)
{
    const struct am_target *am_target = window->rma->am_target;
    am_target->local->counters[counter]++;
    if (am_target->remote != NULL) {
        am_target->remote->counters[counter]++;
    }
}

void sync_note_fence(struct window *window)
{
    if (window->rma != NULL) {
        count_own(window, COUNTER_FENCES);
    }
}

void sync_note_post(struct window *window)
{
    const struct epoch_group *epoch_group = &window->posted;
    for (int i = 0; epoch_group->ranks != NULL && i < epoch_group->count; i++) {
        if (window_has_rank(window, epoch_group->ranks[i])) {
            count_own(window, COUNTER_POSTS + epoch_group->ranks[i]);
        }
    }
}

static void await_count(struct rma_context *rma, int rank, int counter, _Atomic uint64_t *seen,
                        uint64_t wanted)
{
    for (unsigned rounds = 0; *seen < wanted;) {
        uint64_t count = am_read_counter(rma, rank, counter);
        if (count >= wanted) {
            *seen = count;
        } else {
            wait_a_little(&rounds);
        }
    }
}

static void await_post(struct rma_context *rma, int rank)
{
    struct peer *peer = &rma->peers[rank];
    await_count(rma, rank, COUNTER_POSTS + rma->rank, &peer->posts_seen, peer->starts);
}

static void await_fence(struct rma_context *rma, int rank)
{
    await_count(rma, rank, COUNTER_FENCES, &rma->peers[rank].fences_seen,
                rma->am_target->local->counters[COUNTER_FENCES]);
}

void sync_note_start(struct window *window, bool is_unchecked, bool awaits_posts)
{
    const struct epoch_group *epoch_group = &window->started;
    for (int i = 0; epoch_group->ranks != NULL && i < epoch_group->count; i++) {
        if (window_has_rank(window, epoch_group->ranks[i])) {
            struct peer *peer = &window->rma->peers[epoch_group->ranks[i]];
            peer->starts++;
            if (is_unchecked) {
                peer->posts_seen = peer->starts;
            } else if (awaits_posts) {
                await_post(window->rma, epoch_group->ranks[i]);
            }
        }
    }
}

static uint64_t weight_of_lock(const struct window *window, int rank)
{
    return window->targets[rank].lock == LOCKED_EXCLUSIVE ? 1 : SHARED_WEIGHT;
}

static void take_own_lock(struct window *window, int rank)
{
    uint64_t weight = weight_of_lock(window, rank);
    uint64_t ahead = am_add_to_counter(window->rma, rank, COUNTER_LOCKS_ASKED, weight);
    uint64_t conflicts = weight == SHARED_WEIGHT ? SHARED_WEIGHT - 1 : UINT64_MAX;
    unsigned rounds = 0;
    while ((am_add_to_counter(window->rma, rank, COUNTER_LOCKS_RELEASED, 0) ^ ahead) & conflicts) {
        wait_a_little(&rounds);
    }
}

/* The MPI may put off taking a lock until it has something to fetch. */
static void force_lock_of_mpi(const struct window *window, int rank, MPI_Aint address, int bytes)
{
    if (rank != window->comm->rank) {
        char byte;
        pmpi.Get(&byte, bytes, MPI_BYTE, rank, address, bytes, MPI_BYTE, window->handle);
        pmpi.Win_flush(rank, window->handle);
    }
}

static bool lock_is_unchecked(const struct window *window, int rank)
{
    return window->locked_all ? window->all_unchecked : window->targets[rank].unchecked;
}

static void await_lock(struct window *window, int rank)
{
    atomic_int *progress = &window->rma->peers[rank].lock_progress;
    if (*progress == LOCK_TAKEN || lock_is_unchecked(window, rank)) {
        return;
    }
    int untaken = LOCK_NOT_TAKEN;
    if (atomic_compare_exchange_strong(progress, &untaken, LOCK_BEING_TAKEN)) {
        if (window->is_emulated) {
            take_own_lock(window, rank);
        } else {
            force_lock_of_mpi(window, rank, (MPI_Aint)window->rma->peers[rank].base, 1);
        }
        *progress = LOCK_TAKEN;
    }
    for (unsigned rounds = 0; *progress != LOCK_TAKEN;) {
        wait_a_little(&rounds);
    }
}

void sync_note_lock(struct window *window, int target)
{
    if (window->rma == NULL) {
        return;
    }
    int end = target == EVERY_TARGET ? window->comm->size : target + 1;
    for (int rank = target == EVERY_TARGET ? 0 : target; rank < end; rank++) {
        /* Forcing the MPI's lock may need a call at the target, which an access on the node must
         * not. */
        if (window->is_emulated || (window->rma->peers[rank].local != NULL &&
                                    rma_context_has_gpu_memory(window->rma, rank))) {
            await_lock(window, rank);
        }
    }
}

void sync_release(struct window *window, int target)
{
    if (window->rma == NULL) {
        return;
    }
    int end = target == EVERY_TARGET ? window->comm->size : target + 1;
    for (int rank = target == EVERY_TARGET ? 0 : target; rank < end; rank++) {
        atomic_int *progress = &window->rma->peers[rank].lock_progress;
        atomic_store_explicit(&window->rma->peers[rank].is_flushed, false, memory_order_relaxed);
        if (*progress == LOCK_TAKEN) {
            *progress = LOCK_NOT_TAKEN;
            if (window->is_emulated) {
                am_add_to_counter(window->rma, rank, COUNTER_LOCKS_RELEASED,
                                  weight_of_lock(window, rank));
            }
        }
    }
}

bool sync_await(struct window *window, int rank)
{
    if (window_is_locked(window, rank)) {
        await_lock(window, rank);
    } else if (window->targets[rank].started) {
        await_post(window->rma, rank);
    } else if (window->fenced) {
        await_fence(window->rma, rank);
    } else {
        return false;
    }
    return true;
}

void sync_await_attach(struct window *window, int rank, MPI_Aint address)
{
    struct peer *peer = &window->rma->peers[rank];
    if (!window_is_locked(window, rank)) {
        if (window->targets[rank].started || !window->fence_was_barrier) {
            sync_await(window, rank);
        }
    } else if (!peer->is_flushed && !lock_is_unchecked(window, rank)) {
        /* The rank has no byte of the layer's yet, but an empty get does too. Open MPI's osc/ucx,
         * whose locks do not wait for it, needs an attached address even for that. */
        force_lock_of_mpi(window, rank, address, 0);
        peer->is_flushed = true;
    }
}

int epoch_error(const char *why)
{
    log_error("%s", why);
    return MPI_ERR_RMA_SYNC;
}

int target_error(const struct window *window, int rank)
{
    log_error("a window of %d ranks has no rank %d", window->comm->size, rank);
    return MPI_ERR_RANK;
}
