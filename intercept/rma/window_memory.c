#include "intercept/rma/window_memory.h"

#include "intercept/cuda/allocation.h"
#include "intercept/node/progress_thread.h"

#include <inttypes.h>
#include <stdlib.h>

/* A window's memory in the making. */
struct draft {
    struct window_memory *window_memory;
    const struct comm *comm;
    struct memory home; /* of the calling thread's context */
    int64_t *sizes;     /* that each rank asks for */
    struct gpu_export *exports;
    int64_t total;
    int first_owner; /* the lowest rank that asks for any; the number of ranks if none does */
    struct agreed_error agreed;
};

static void draft_clear(struct draft *draft)
{
    free(draft->sizes);
    free(draft->exports);
}

static void make_room(struct draft *draft, const struct hints *hints)
{
    size_t ranks = (size_t)draft->comm->size;
    draft->sizes = calloc(ranks, sizeof *draft->sizes);
    draft->exports = calloc(hints->is_shared ? ranks : 1, sizeof *draft->exports);
    struct window_memory *made = malloc(sizeof *made);
    struct gpu_mapping *mappings = calloc(2 * ranks, sizeof *mappings);
    if (draft->sizes == NULL || draft->exports == NULL || made == NULL || mappings == NULL) {
        agreed_error_set(&draft->agreed, MPI_ERR_NO_MEM, "is out of host memory");
        free(made);
        free(mappings);
        return;
    }
    *made = (struct window_memory){.is_shared = hints->is_shared,
                                   .is_contiguous = !hints->may_be_apart,
                                   .rank = draft->comm->rank,
                                   .size = draft->comm->size,
                                   .parts = mappings,
                                   .imports = mappings + ranks};
    draft->window_memory = made;
}

/* An IPC handle means nothing on another node. */
static void require_one_node(struct draft *draft)
{
    int on_node = count_ranks_on_node(draft->comm->handle);
    if (on_node != draft->comm->size) {
        agreed_error_set(&draft->agreed, MPI_ERR_RMA_SHARED,
                         "is on a node with only %d of the %d ranks: use MPI_Comm_split_type first",
                         on_node, draft->comm->size);
    }
}

static void gather_sizes(struct draft *draft, int64_t own)
{
    pmpi.Allgather(&own, 1, MPI_INT64_T, draft->sizes, 1, MPI_INT64_T, draft->comm->handle);
    draft->first_owner = draft->comm->size;
    for (int rank = draft->comm->size - 1; rank >= 0; rank--) {
        if (__builtin_add_overflow(draft->total, draft->sizes[rank], &draft->total)) {
            draft->total = INT64_MAX; /* which no GPU has */
        }
        draft->first_owner = draft->sizes[rank] > 0 ? rank : draft->first_owner;
    }
}

static int64_t bytes_to_allocate(const struct draft *draft, int rank)
{
    if (draft->window_memory->is_contiguous) {
        return rank == draft->first_owner ? draft->total : 0;
    }
    return draft->sizes[rank];
}

/* Returns what the others need to map it. */
static struct gpu_export allocate(struct draft *draft)
{
    struct window_memory *window_memory = draft->window_memory;
    struct gpu_export export = {0};
    int64_t bytes = bytes_to_allocate(draft, window_memory->rank);
    bool needs_context = bytes > 0 || (window_memory->is_shared && draft->total > 0);
    if (needs_context && draft->home.context == NULL) {
        agreed_error_set(&draft->agreed, MPI_ERR_OTHER, "%s",
                         gpu_is_built_in()
                             ? "has no GPU, or no CUDA context on the calling thread: call "
                               "cudaSetDevice first"
                             : "has a mpiferry that was built without CUDA");
        return export;
    }
    if (bytes == 0) {
        return export;
    }
    window_memory->allocated = gpu_allocate(draft->home, (size_t)bytes);
    if (window_memory->allocated.address == NULL) {
        agreed_error_set(&draft->agreed, MPI_ERR_NO_MEM,
                         "cannot allocate %" PRId64 " bytes on GPU %d: %s", bytes,
                         draft->home.device, window_memory->allocated.refusal);
    } else if (window_memory->is_shared && window_memory->size > 1) {
        export = gpu_export(draft->home, window_memory->allocated.address, (size_t)bytes);
        if (!export.is_made) {
            agreed_error_set(&draft->agreed, MPI_ERR_RMA_SHARED,
                             "gets no CUDA IPC handle for its memory on GPU %d",
                             draft->home.device);
        }
    }
    return export;
}

static void map_the_others(struct draft *draft)
{
    struct window_memory *window_memory = draft->window_memory;
    for (int rank = 0; rank < window_memory->size && draft->agreed.error == MPI_SUCCESS; rank++) {
        if (rank == window_memory->rank || !draft->exports[rank].is_made) {
            continue;
        }
        window_memory->imports[rank] = gpu_map(&draft->exports[rank], draft->home);
        if (window_memory->imports[rank].address == NULL) {
            agreed_error_set(&draft->agreed, MPI_ERR_RMA_SHARED,
                             "cannot map the memory of rank %d on its GPU %d: %s", rank,
                             draft->home.device, window_memory->imports[rank].refusal);
        }
    }
}

static void locate_parts(const struct draft *draft)
{
    struct window_memory *window_memory = draft->window_memory;
    int64_t offset = 0;
    for (int rank = 0; rank < window_memory->size && draft->total > 0; rank++) {
        int owner = window_memory->is_contiguous ? draft->first_owner : rank;
        struct gpu_mapping *part = &window_memory->parts[rank];
        *part =
            owner == window_memory->rank ? window_memory->allocated : window_memory->imports[owner];
        if (window_memory->is_contiguous) {
            part->address += offset;
            offset += draft->sizes[rank];
        }
    }
    /* Even a rank without a part runs kernels on the window, which `--sync` must wait for. */
    if (draft->home.context != NULL) {
        window_memory->parts[window_memory->rank].memory = draft->home;
    }
}

static int allocate_and_map(struct draft *draft, int64_t own_size)
{
    gather_sizes(draft, own_size);
    struct gpu_export export = allocate(draft);

    int error = agreed_error_exchange(&draft->agreed, draft->comm);
    if (error != MPI_SUCCESS) {
        return error;
    }

    draft->window_memory->mapping_count = mapping_count_new(draft->comm);
    if (!draft->window_memory->is_shared) {
        return MPI_SUCCESS;
    }
    pmpi.Allgather(&export, sizeof export, MPI_BYTE, draft->exports, sizeof export, MPI_BYTE,
                   draft->comm->handle);
    map_the_others(draft);
    return agreed_error_exchange(&draft->agreed, draft->comm);
}

int window_memory_create(const struct hints *hints, const struct comm *comm,
                         struct window_memory **created)
{
    struct draft draft
        __attribute__((cleanup(draft_clear))) = {.comm = comm, .home = gpu_memory_of_thread()};
    make_room(&draft, hints);
    if (hints->is_shared) {
        require_one_node(&draft);
    }
    int error = agreed_error_exchange(&draft.agreed, comm);
    if (error != MPI_SUCCESS || draft.window_memory == NULL) {
        window_memory_free(draft.window_memory);
        return error;
    }
    error = allocate_and_map(&draft, hints->size);
    if (error != MPI_SUCCESS) {
        window_memory_undo(draft.window_memory, comm);
        return error;
    }
    locate_parts(&draft);
    *created = draft.window_memory;
    return MPI_SUCCESS;
}

void window_memory_describe(const struct window_memory *window_memory, MPI_Info info)
{
    pmpi.Info_set(info, MEMORY_KEY, "device");
    if (window_memory->is_shared) {
        pmpi.Info_set(info, APART_KEY, window_memory->is_contiguous ? "false" : "true");
    }
}

void window_memory_recall(const struct window_memory *window_memory)
{
    progress_thread_withdraw(window_memory->allocated.address);
}

void window_memory_unmap(struct window_memory *window_memory)
{
    for (int rank = 0; rank < window_memory->size; rank++) {
        mapping_count_unmap(window_memory->mapping_count, &window_memory->imports[rank]);
    }
}

void window_memory_free(struct window_memory *window_memory)
{
    if (window_memory != NULL) {
        mapping_count_free(window_memory->mapping_count, &window_memory->allocated);
        free(window_memory->parts);
        free(window_memory);
    }
}

void window_memory_undo(struct window_memory *window_memory, const struct comm *comm)
{
    window_memory_unmap(window_memory);
    pmpi.Barrier(comm->handle);
    window_memory_free(window_memory);
}
