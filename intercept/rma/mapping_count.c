#include "intercept/rma/mapping_count.h"

#include "intercept/cuda/allocation.h"
#include "intercept/node/shared_memory.h"

#include <stdlib.h>
#include <sys/mman.h>

struct mapping_count {
    struct callback unmapped; /* first, so that it leads back here */
    struct callback freed;
    atomic_int *of_all_ranks;
    atomic_int holders; /* this rank's mappings, and its window */
};

static void release(struct mapping_count *count)
{
    if (--count->holders == 0) {
        munmap(count->of_all_ranks, sizeof *count->of_all_ranks);
        free(count);
    }
}

static void on_unmapped(struct callback *callback)
{
    struct mapping_count *count = (struct mapping_count *)callback;
    --*count->of_all_ranks;
    release(count);
}

static void on_freed(struct callback *callback)
{
    release((struct mapping_count *)((char *)callback - offsetof(struct mapping_count, freed)));
}

struct mapping_count *mapping_count_new(const struct comm *comm)
{
    struct shared_address address = {.file = -1};
    atomic_int *shared = comm->rank == 0 ? shared_create(sizeof *shared, &address) : NULL;
    pmpi.Bcast(&address, sizeof address, MPI_BYTE, 0, comm->handle);
    shared = comm->rank == 0 ? shared : shared_open(&address, sizeof *shared, NULL);
    pmpi.Barrier(comm->handle);
    if (comm->rank == 0) {
        shared_withdraw(&address);
    }
    struct mapping_count *count = shared != NULL ? malloc(sizeof *count) : NULL;
    if (count != NULL) {
        *count = (struct mapping_count){{.run = on_unmapped}, {.run = on_freed}, shared, 1};
    } else if (shared != NULL) {
        munmap(shared, sizeof *shared);
    }
    return count;
}

void mapping_count_unmap(struct mapping_count *count, struct gpu_mapping *mapping)
{
    bool is_counted = count != NULL && mapping->address != NULL;
    if (is_counted) {
        count->holders++;
        ++*count->of_all_ranks;
    }
    gpu_unmap_then(mapping, is_counted ? &count->unmapped : NULL);
}

void mapping_count_free(struct mapping_count *count, struct gpu_mapping *allocated)
{
    gpu_free_then(allocated, count != NULL ? count->of_all_ranks : NULL,
                  count != NULL ? &count->freed : NULL);
}
