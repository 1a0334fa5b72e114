#include "intercept/onesided/allotment.h"

#include "intercept/cuda/allocation.h"
#include "intercept/stage/shortcut/upkeep.h"

#include <inttypes.h>
#include <stdlib.h>

/* An allotment in the making. */
struct draft {
    struct allotment *allotment;
    const struct comm *comm;
    struct memory home; /* of the calling thread's context */
    int64_t *sizes;     /* that each rank asks for */
    struct gpu_offer *offers;
    int64_t total;
    int first_owner; /* the lowest rank that asks for any; the number of ranks if none does */
    struct objection objection;
};

static void draft_clear(struct draft *draft)
{
    free(draft->sizes);
    free(draft->offers);
}

static void make_room(struct draft *draft, const struct memory_wish *wish)
{
    size_t ranks = (size_t)draft->comm->size;
    draft->sizes = calloc(ranks, sizeof *draft->sizes);
    draft->offers = calloc(wish->is_shared ? ranks : 1, sizeof *draft->offers);
    struct allotment *made = malloc(sizeof *made);
    struct gpu_mapping *mappings = calloc(2 * ranks, sizeof *mappings);
    if (draft->sizes == NULL || draft->offers == NULL || made == NULL || mappings == NULL) {
        object(&draft->objection, MPI_ERR_NO_MEM, "is out of host memory");
        free(made);
        free(mappings);
        return;
    }
    *made = (struct allotment){.is_shared = wish->is_shared,
                               .is_contiguous = !wish->may_be_apart,
                               .rank = draft->comm->rank,
                               .size = draft->comm->size,
                               .parts = mappings,
                               .imports = mappings + ranks};
    draft->allotment = made;
}

/* An IPC handle means nothing on another node. */
static void require_one_node(struct draft *draft)
{
    MPI_Comm node;
    int neighbours = 0;
    if (pmpi.Comm_split_type(draft->comm->handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) ==
        MPI_SUCCESS) {
        pmpi.Comm_size(node, &neighbours);
        pmpi.Comm_free(&node);
    }
    if (neighbours != draft->comm->size) {
        object(&draft->objection, MPI_ERR_RMA_SHARED,
               "is on a node with only %d of the %d ranks: use MPI_Comm_split_type first",
               neighbours, draft->comm->size);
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
    if (draft->allotment->is_contiguous) {
        return rank == draft->first_owner ? draft->total : 0;
    }
    return draft->sizes[rank];
}

/* Returns what the others need to map it. */
static struct gpu_offer allocate(struct draft *draft)
{
    struct allotment *allotment = draft->allotment;
    struct gpu_offer offer = {0};
    int64_t bytes = bytes_to_allocate(draft, allotment->rank);
    bool needs_context = bytes > 0 || (allotment->is_shared && draft->total > 0);
    if (needs_context && draft->home.context == NULL) {
        object(&draft->objection, MPI_ERR_OTHER, "%s",
               gpu_is_built_in() ? "has no GPU, or no CUDA context on the calling thread: call "
                                   "cudaSetDevice first"
                                 : "has a mpiferry that was built without CUDA");
        return offer;
    }
    if (bytes == 0) {
        return offer;
    }
    allotment->allocated = gpu_allocate(draft->home, (size_t)bytes);
    if (allotment->allocated.address == NULL) {
        object(&draft->objection, MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes on GPU %d: %s",
               bytes, draft->home.device, allotment->allocated.refusal);
    } else if (allotment->is_shared && allotment->size > 1) {
        offer = gpu_offer(draft->home, allotment->allocated.address, (size_t)bytes);
        if (!offer.is_made) {
            object(&draft->objection, MPI_ERR_RMA_SHARED,
                   "gets no CUDA IPC handle for its memory on GPU %d", draft->home.device);
        }
    }
    return offer;
}

static void map_the_others(struct draft *draft)
{
    struct allotment *allotment = draft->allotment;
    for (int rank = 0; rank < allotment->size && draft->objection.error == MPI_SUCCESS; rank++) {
        if (rank == allotment->rank || !draft->offers[rank].is_made) {
            continue;
        }
        allotment->imports[rank] = gpu_map(&draft->offers[rank], draft->home);
        if (allotment->imports[rank].address == NULL) {
            object(&draft->objection, MPI_ERR_RMA_SHARED,
                   "cannot map the memory of rank %d on its GPU %d: %s", rank, draft->home.device,
                   allotment->imports[rank].refusal);
        }
    }
}

static void locate_parts(const struct draft *draft)
{
    struct allotment *allotment = draft->allotment;
    int64_t offset = 0;
    for (int rank = 0; rank < allotment->size && draft->total > 0; rank++) {
        int owner = allotment->is_contiguous ? draft->first_owner : rank;
        struct gpu_mapping *part = &allotment->parts[rank];
        *part = owner == allotment->rank ? allotment->allocated : allotment->imports[owner];
        if (allotment->is_contiguous) {
            part->address += offset;
            offset += draft->sizes[rank];
        }
    }
    /* Even a rank without a part runs kernels on the window, which `--sync` must wait for. */
    if (draft->home.context != NULL) {
        allotment->parts[allotment->rank].memory = draft->home;
    }
}

static int allocate_and_map(struct draft *draft, int64_t own_size)
{
    gather_sizes(draft, own_size);
    struct gpu_offer offer = allocate(draft);

    int error = objections_hear(&draft->objection, draft->comm);
    if (error != MPI_SUCCESS) {
        return error;
    }

    draft->allotment->mapping_count = mapping_count_new(draft->comm);
    if (!draft->allotment->is_shared) {
        return MPI_SUCCESS;
    }
    pmpi.Allgather(&offer, sizeof offer, MPI_BYTE, draft->offers, sizeof offer, MPI_BYTE,
                   draft->comm->handle);
    map_the_others(draft);
    return objections_hear(&draft->objection, draft->comm);
}

int allotment_create(const struct memory_wish *wish, const struct comm *comm,
                     struct allotment **created)
{
    struct draft draft
        __attribute__((cleanup(draft_clear))) = {.comm = comm, .home = gpu_memory_of_thread()};
    make_room(&draft, wish);
    if (wish->is_shared) {
        require_one_node(&draft);
    }
    int error = objections_hear(&draft.objection, comm);
    if (error != MPI_SUCCESS || draft.allotment == NULL) {
        allotment_free(draft.allotment);
        return error;
    }
    error = allocate_and_map(&draft, wish->size);
    if (error != MPI_SUCCESS) {
        allotment_undo(draft.allotment, comm);
        return error;
    }
    locate_parts(&draft);
    *created = draft.allotment;
    return MPI_SUCCESS;
}

void allotment_describe(const struct allotment *allotment, MPI_Info info)
{
    pmpi.Info_set(info, MEMORY_KEY, "device");
    if (allotment->is_shared) {
        pmpi.Info_set(info, APART_KEY, allotment->is_contiguous ? "false" : "true");
    }
}

void allotment_recall(const struct allotment *allotment)
{
    upkeep_withdraw(allotment->allocated.address);
}

void allotment_unmap(struct allotment *allotment)
{
    for (int rank = 0; rank < allotment->size; rank++) {
        mapping_count_unmap(allotment->mapping_count, &allotment->imports[rank]);
    }
}

void allotment_free(struct allotment *allotment)
{
    if (allotment != NULL) {
        mapping_count_free(allotment->mapping_count, &allotment->allocated);
        free(allotment->parts);
        free(allotment);
    }
}

void allotment_undo(struct allotment *allotment, const struct comm *comm)
{
    allotment_unmap(allotment);
    pmpi.Barrier(comm->handle);
    allotment_free(allotment);
}
