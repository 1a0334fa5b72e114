#include "intercept/onesided/ferry.h"

#include "common/log.h"
#include "common/settings.h"
#include "intercept/stage/errors.h"
#include "intercept/stage/layer.h"

#include <stdlib.h>

/* What each rank tells the others. */
struct card {
    uint64_t base;
    int64_t size;
    int64_t unit;
    uint64_t key;
    int64_t index;
};

static int expose(struct ferry *ferry, const struct exposure *exposure)
{
    struct region region = {
        .start = (uintptr_t)exposure->base,
        .size = (uint64_t)exposure->size,
        .memory = exposure->memory,
        .is_mpis = exposure->is_dynamic && !memory_is_on_gpu(exposure->memory),
    };
    int error = MPI_SUCCESS;
    pthread_mutex_lock(&ferry->service->mutex);
    if (!region.is_mpis && regions_overlap(&ferry->service->regions, &region)) {
        log_error("the memory at %p is attached to the window already", exposure->base);
        error = MPI_ERR_RMA_ATTACH;
    } else if (!regions_add(&ferry->service->regions, &region)) {
        error = error_out_of_memory();
    }
    pthread_mutex_unlock(&ferry->service->mutex);
    return error;
}

/* False, after logging the cause, if memory is short. */
static bool set_up(struct ferry *ferry, const struct exposure *own, struct card *card)
{
    ferry->own = *own;
    ferry->own.memory = gpu_prepare_for_helper(own->memory);
    ferry->narrow_unit = (int)own->unit;
    ferry->service = &ferry->segment->services[ferry->index];
    pthread_mutex_init(&ferry->mutex, NULL);
    struct near_block *near = ferry->service->near;
    if (ferry->size > 1 && !settings.off_node && own->parts == NULL && own->size > 0) {
        near->offer = gpu_offer(own->memory, own->base, (size_t)own->size);
    }
    static _Atomic uint64_t made;
    const struct shared_address *address = &ferry->segment->addresses[ferry->rank];
    uint64_t origin[] = {address->node, (uint64_t)address->process, made++};
    *card = (struct card){
        .base = own->is_dynamic ? (uintptr_t)&near->has_gpu_memory : (uintptr_t)own->base,
        .size = own->size,
        .unit = own->unit,
        .key = hash_bytes(0, origin, sizeof origin),
        .index = ferry->index,
    };
    return own->size <= 0 || expose(ferry, &ferry->own) == MPI_SUCCESS;
}

static void meet_peers(struct ferry *ferry, const struct card *cards)
{
    ferry->key = cards[0].key;
    for (int rank = 0; rank < ferry->size; rank++) {
        struct peer *peer = &ferry->peers[rank];
        peer->base = cards[rank].base;
        peer->size = cards[rank].size;
        peer->unit = cards[rank].unit;
        peer->near = segment_near_block(ferry->segment, rank, (int)cards[rank].index);
        peer->far = segment_far_block(ferry->segment, (int)cards[rank].index);
        if (rank != ferry->rank && peer->near != NULL) {
            peer->mapping = ferry->own.parts != NULL
                                ? ferry->own.parts[rank]
                                : gpu_map(&peer->near->offer, ferry->own.memory);
        }
    }
}

/* A rank answers its own commands. One without memory has only its lock to serve, and near origins
 * take that themselves. */
static bool start_helper_if_needed(struct ferry *ferry, bool has_memory)
{
    bool is_needed = ferry->size > 1 && (has_memory || ferry->service->far != NULL);
    return !is_needed || segment_start_helper(ferry->segment);
}

/* False on every rank if it failed on one. */
static bool connect_ranks(struct ferry *ferry, const struct exposure *own, struct card *cards)
{
    const struct comm *comm = ferry->segment->comm;
    ferry->rank = comm->rank;
    ferry->size = comm->size;
    struct card card;
    bool is_ready = set_up(ferry, own, &card);
    pmpi.Allgather(&card, sizeof card, MPI_BYTE, cards, sizeof card, MPI_BYTE, comm->handle);
    meet_peers(ferry, cards);
    is_ready = is_ready && (own->is_dynamic || start_helper_if_needed(ferry, own->size > 0));
    return !comm_holds_for_any(comm, !is_ready);
}

int ferry_create(const struct comm *comm, const struct exposure *own, struct ferry **created)
{
    struct ferry *ferry = calloc(1, sizeof *ferry + (size_t)comm->size * sizeof(struct peer));
    struct card *cards = calloc((size_t)comm->size, sizeof *cards);
    int index = 0;
    struct segment *segment = segment_join(comm, ferry == NULL || cards == NULL, &index);
    *created = NULL;
    if (segment == NULL || ferry == NULL || cards == NULL) {
        free(ferry);
    } else {
        ferry->segment = segment;
        ferry->index = index;
        if (connect_ranks(ferry, own, cards)) {
            *created = ferry;
        } else {
            ferry_destroy(ferry);
        }
    }
    free(cards);
    if (*created == NULL) {
        log_error("a rank could not set up a window for GPU memory");
    }
    return *created != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

void *ferry_address_of(const struct ferry *ferry, int rank)
{
    if (ferry->own.parts != NULL) {
        return ferry->own.parts[rank].address;
    }
    return rank == ferry->rank ? ferry->own.base : ferry->peers[rank].mapping.address;
}

void ferry_unmap(struct ferry *ferry, struct mapping_count *count)
{
    ferry_await(ferry);
    for (int rank = 0; ferry != NULL && ferry->own.parts == NULL && rank < ferry->size; rank++) {
        mapping_count_unmap(count, &ferry->peers[rank].mapping);
    }
}

void ferry_close(struct ferry *ferry)
{
    if (ferry != NULL) {
        ferry_await(ferry);
        segment_leave(ferry->segment, ferry->index, false);
    }
}

void ferry_destroy(struct ferry *ferry)
{
    if (ferry != NULL) {
        ferry_unmap(ferry, NULL);
        segment_leave(ferry->segment, ferry->index, true);
        free(ferry);
    }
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
    static const uint64_t yes = 1;
    struct near_block *near = ferry->service->near;
    /* Two bytes, since Open MPI's osc/ucx does not find the last one of a region. */
    if (!start_helper_if_needed(ferry, true) ||
        (ferry->size > 1 && pmpi.Win_attach(window, &near->has_gpu_memory, 2) != MPI_SUCCESS)) {
        return MPI_ERR_RMA_ATTACH;
    }
    near->has_gpu_memory = true;
    MPI_Win far_window = ferry->segment->far_window;
    if (far_window == MPI_WIN_NULL) {
        return MPI_SUCCESS;
    }
    MPI_Aint flag = far_counter_offset(far_flag_of(ferry->rank, ferry->size));
    for (int rank = 0; rank < ferry->size; rank++) {
        pmpi.Put(&yes, 1, MPI_UINT64_T, rank, ferry->peers[rank].far + flag, 1, MPI_UINT64_T,
                 far_window);
    }
    return pmpi.Win_flush_all(far_window);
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
        ferry->service->near->has_gpu_memory ? MPI_SUCCESS : announce_gpu_memory(ferry, window);
    error = error == MPI_SUCCESS ? expose(ferry, &prepared) : error;
    layer_unlock(&ferry->mutex);
    return error;
}

bool ferry_detach(struct ferry *ferry, const void *base)
{
    struct regions *regions = &ferry->service->regions;
    layer_lock(&ferry->mutex);
    pthread_mutex_lock(&ferry->service->mutex);
    bool was_on_gpu = memory_is_on_gpu(regions_remove(regions, (uintptr_t)base).memory);
    pthread_mutex_unlock(&ferry->service->mutex);
    layer_unlock(&ferry->mutex);
    return was_on_gpu;
}

bool ferry_has_gpu_memory(const struct ferry *ferry, int rank)
{
    const struct near_block *near = ferry->peers[rank].near;
    return near != NULL ? near->has_gpu_memory
                        : ferry->service->far->counters[far_flag_of(rank, ferry->size)] != 0;
}

bool ferry_own_memory(struct ferry *ferry, size_t index, struct memory *memory)
{
    if (!ferry->own.is_dynamic) {
        *memory = ferry->own.memory;
        return index == 0;
    }
    const struct regions *regions = &ferry->service->regions;
    layer_lock(&ferry->mutex);
    bool exists = index < regions->contexts.count;
    /* The program may end a context once its memory is detached. */
    bool is_attached = exists && regions->contexts.items[index].regions > 0;
    *memory = is_attached ? regions->contexts.items[index].memory : (struct memory){.device = -1};
    layer_unlock(&ferry->mutex);
    return exists;
}
