#include "intercept/onesided/ferry.h"

#include "common/log.h"
#include "common/races.h"
#include "common/settings.h"
#include "intercept/onesided/mailbox.h"
#include "intercept/stage/errors.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/shared.h"
#include "intercept/stage/use.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* What each rank tells the others. */
struct card {
    uint64_t base;
    int64_t size;
    int64_t unit;
    uint64_t key;
    struct shared_address near;
};

static size_t near_size(const struct ferry *ferry)
{
    return sizeof(struct near_block) + (COUNTER_POSTS + (size_t)ferry->size) * sizeof(uint64_t);
}

static void free_locally(struct ferry *ferry)
{
    if (ferry == NULL) {
        return;
    }
    helper_stop(&ferry->helper);
    ferry_unmap(ferry);
    service_clear(&ferry->service);
    for (int rank = 0; rank < ferry->size; rank++) {
        if (ferry->peers[rank].near != NULL) {
            munmap(ferry->peers[rank].near, near_size(ferry));
        }
    }
    free(ferry);
}

static int expose(struct ferry *ferry, const struct exposure *exposure)
{
    struct region region = {
        .start = (uintptr_t)exposure->base,
        .size = (uint64_t)exposure->size,
        .memory = exposure->memory,
        .is_mpis = exposure->is_dynamic && !memory_is_on_gpu(exposure->memory),
    };
    int error = MPI_SUCCESS;
    pthread_mutex_lock(&ferry->service.mutex);
    if (!region.is_mpis && regions_overlap(&ferry->service.regions, &region)) {
        log_error("the memory at %p is attached to the window already", exposure->base);
        error = MPI_ERR_RMA_ATTACH;
    } else if (!regions_add(&ferry->service.regions, &region)) {
        error = error_out_of_memory();
    }
    pthread_mutex_unlock(&ferry->service.mutex);
    return error;
}

/* Null, after logging the cause, if memory is short. */
static struct ferry *make_locally(MPI_Comm comm, const struct exposure *own, struct card *card)
{
    int size;
    pmpi.Comm_size(comm, &size);
    struct ferry *ferry = calloc(1, sizeof *ferry + (size_t)size * sizeof(struct peer));
    if (ferry == NULL) {
        error_out_of_memory();
        return NULL;
    }
    pmpi.Comm_rank(comm, &ferry->rank);
    ferry->size = size;
    ferry->own = *own;
    ferry->own.memory = gpu_prepare_for_helper(own->memory);
    ferry->narrow_unit = (int)own->unit;
    ferry->far_window = MPI_WIN_NULL;
    pthread_mutex_init(&ferry->mutex, NULL);
    pthread_mutex_init(&ferry->service.mutex, NULL);
    struct near_block *near = shared_create(near_size(ferry), &card->near);
    ferry->service.near = ferry->peers[ferry->rank].near = near;
    if (near == NULL || (own->size > 0 && expose(ferry, &ferry->own) != MPI_SUCCESS)) {
        free_locally(ferry);
        return NULL;
    }
    if (size > 1 && !settings.off_node && own->parts == NULL && own->size > 0) {
        near->offer = gpu_offer(own->memory, own->base, (size_t)own->size);
    }
    card->base = own->is_dynamic ? (uintptr_t)&near->has_gpu_memory : (uintptr_t)own->base;
    static _Atomic uint64_t made;
    uint64_t origin[] = {card->near.node, (uint64_t)card->near.process, made++};
    card->key = hash_bytes(0, origin, sizeof origin);
    card->size = own->size;
    card->unit = own->unit;
    return ferry;
}

/* Returns whether some rank is out of reach. */
static bool meet_peers(struct ferry *ferry, const struct card *cards)
{
    ferry->key = cards[0].key;
    bool any_is_far = false;
    for (int rank = 0; rank < ferry->size; rank++) {
        struct peer *peer = &ferry->peers[rank];
        peer->base = cards[rank].base;
        peer->size = cards[rank].size;
        peer->unit = cards[rank].unit;
        peer->process = cards[rank].near.process;
        if (rank != ferry->rank && !settings.off_node) {
            peer->near = shared_open(&cards[rank].near, near_size(ferry), NULL);
            if (peer->near != NULL) {
                peer->mapping = ferry->own.parts != NULL
                                    ? ferry->own.parts[rank]
                                    : gpu_map(&peer->near->offer, ferry->own.memory);
            }
        }
        any_is_far |= peer->near == NULL;
    }
    return any_is_far;
}

static int open_far_block(struct ferry *ferry, MPI_Comm comm)
{
    /* MPICH 4.0 miscounts the bases unless the size is a multiple of 16. */
    size_t size = (sizeof(struct far_block) + (size_t)ferry->size + 63) / 64 * 64;
    struct far_block *far = NULL;
    int error = pmpi.Win_allocate((MPI_Aint)size, 1, MPI_INFO_NULL, comm, &far, &ferry->far_window);
    if (error != MPI_SUCCESS) {
        return error;
    }
    for (int i = 0; i < SLOT_COUNT; i++) {
        memset(&far->slots[i], 0, offsetof(struct slot, letter));
    }
    memset((void *)far->has_gpu_memory, 0, (size_t)ferry->size);
    ORDERED_BY_MPI(far->slots, sizeof far->slots);
    ferry->service.far = far;
    pmpi.Win_lock_all(MPI_MODE_NOCHECK, ferry->far_window);
    return pmpi.Win_sync(ferry->far_window);
}

static bool holds_for_any(MPI_Comm comm, bool condition)
{
    int holds = condition;
    return pmpi.Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_MAX, comm) != MPI_SUCCESS || holds;
}

/* A rank answers its own commands. One without memory has only its lock to serve, and near origins
 * take that themselves. */
static bool start_helper_if_needed(struct ferry *ferry, bool has_memory)
{
    bool is_needed = ferry->size > 1 && (has_memory || ferry->service.far != NULL);
    return !is_needed || ferry->helper.service != NULL ||
           helper_start(&ferry->helper, &ferry->service);
}

/* False on every rank if it failed on one. */
static bool connect_ranks(struct ferry *ferry, MPI_Comm comm, struct card *own)
{
    struct card *cards = ferry != NULL ? calloc((size_t)ferry->size, sizeof *cards) : NULL;
    if (holds_for_any(comm, cards == NULL) || cards == NULL) {
        free(cards);
        return false;
    }
    pmpi.Allgather(own, sizeof *own, MPI_BYTE, cards, sizeof *own, MPI_BYTE, comm);
    bool needs_far = holds_for_any(comm, meet_peers(ferry, cards));
    free(cards);
    bool is_ready = (!needs_far || open_far_block(ferry, comm) == MPI_SUCCESS) &&
                    (ferry->own.is_dynamic || start_helper_if_needed(ferry, ferry->own.size > 0));
    return !holds_for_any(comm, !is_ready);
}

int ferry_create(MPI_Comm comm, const struct exposure *own, struct ferry **created)
{
    struct card card = {.near.file = -1};
    struct ferry *ferry = make_locally(comm, own, &card);
    bool is_connected = connect_ranks(ferry, comm, &card);
    shared_withdraw(&card.near);
    if (is_connected) {
        *created = ferry;
        return MPI_SUCCESS;
    }
    free_locally(ferry);
    log_error("a rank could not set up a window for GPU memory");
    return MPI_ERR_NO_MEM;
}

void *ferry_address_of(const struct ferry *ferry, int rank)
{
    if (ferry->own.parts != NULL) {
        return ferry->own.parts[rank].address;
    }
    return rank == ferry->rank ? ferry->own.base : ferry->peers[rank].mapping.address;
}

void ferry_unmap(struct ferry *ferry)
{
    ferry_await(ferry);
    for (int rank = 0; ferry != NULL && ferry->own.parts == NULL && rank < ferry->size; rank++) {
        gpu_unmap(&ferry->peers[rank].mapping);
    }
}

void ferry_abandon(struct ferry *ferry)
{
    if (ferry != NULL) {
        ferry_await(ferry);
        helper_stop(&ferry->helper);
        if (ferry->far_window != MPI_WIN_NULL) {
            pmpi.Win_unlock_all(ferry->far_window);
        }
    }
}

void ferry_close(struct ferry *ferry)
{
    ferry_abandon(ferry);
    if (ferry != NULL && ferry->far_window != MPI_WIN_NULL) {
        pmpi.Win_free(&ferry->far_window);
    }
}

void ferry_destroy(struct ferry *ferry)
{
    ferry_close(ferry);
    free_locally(ferry);
}

bool ferry_await(struct ferry *ferry)
{
    if (ferry == NULL) {
        return true;
    }
    layer_lock(&ferry->mutex);
    bool finished = gpu_await(&ferry->batch);
    ferry->copies_queued = 0;
    layer_unlock(&ferry->mutex);
    return finished;
}

/* Origins then know without asking, so a window with no GPU memory costs them nothing. */
static int announce_gpu_memory(struct ferry *ferry, MPI_Win window)
{
    static const uint8_t yes = 1;
    struct near_block *near = ferry->service.near;
    /* Two bytes, since Open MPI's osc/ucx does not find the last one of a region. */
    if (!start_helper_if_needed(ferry, true) ||
        (ferry->size > 1 && pmpi.Win_attach(window, &near->has_gpu_memory, 2) != MPI_SUCCESS)) {
        return MPI_ERR_RMA_ATTACH;
    }
    near->has_gpu_memory = true;
    if (ferry->far_window == MPI_WIN_NULL) {
        return MPI_SUCCESS;
    }
    MPI_Aint flag = (MPI_Aint)offsetof(struct far_block, has_gpu_memory) + ferry->rank;
    for (int rank = 0; rank < ferry->size; rank++) {
        pmpi.Put(&yes, 1, MPI_BYTE, rank, flag, 1, MPI_BYTE, ferry->far_window);
    }
    return pmpi.Win_flush_all(ferry->far_window);
}

int ferry_attach(struct ferry *ferry, MPI_Win window, const struct exposure *attached)
{
    struct exposure prepared = *attached;
    prepared.memory = gpu_prepare_for_helper(attached->memory);
    if (!memory_is_on_gpu(prepared.memory)) {
        return expose(ferry, &prepared);
    }
    layer_lock(&ferry->mutex);
    int error =
        ferry->service.near->has_gpu_memory ? MPI_SUCCESS : announce_gpu_memory(ferry, window);
    error = error == MPI_SUCCESS ? expose(ferry, &prepared) : error;
    layer_unlock(&ferry->mutex);
    return error;
}

bool ferry_detach(struct ferry *ferry, const void *base)
{
    struct regions *regions = &ferry->service.regions;
    layer_lock(&ferry->mutex);
    pthread_mutex_lock(&ferry->service.mutex);
    bool was_on_gpu = memory_is_on_gpu(regions_remove(regions, (uintptr_t)base).memory);
    pthread_mutex_unlock(&ferry->service.mutex);
    layer_unlock(&ferry->mutex);
    return was_on_gpu;
}

bool ferry_has_gpu_memory(const struct ferry *ferry, int rank)
{
    const struct near_block *near = ferry->peers[rank].near;
    return near != NULL ? near->has_gpu_memory : ferry->service.far->has_gpu_memory[rank] != 0;
}

bool ferry_own_memory(struct ferry *ferry, size_t index, struct memory *memory)
{
    if (!ferry->own.is_dynamic) {
        *memory = ferry->own.memory;
        return index == 0;
    }
    const struct regions *regions = &ferry->service.regions;
    layer_lock(&ferry->mutex);
    bool exists = index < regions->contexts.count;
    /* The program may end a context once its memory is detached. */
    bool is_attached = exists && regions->contexts.items[index].regions > 0;
    *memory = is_attached ? regions->contexts.items[index].memory : (struct memory){.device = -1};
    layer_unlock(&ferry->mutex);
    return exists;
}
