#include "intercept/coll/network.h"

#include "common/invariant.h"
#include "common/log.h"
#include "intercept/copy/pipeline.h"

#include <string.h>

enum {
    CHUNKS_WANTED = 8,
    LEAST_CHUNK = 256 << 10,
    USUAL_CHUNK = 2 << 20,
    LEAST_FOR_A_RANK = 64 << 10, /* a long collective is cut into a message for each */
    LARGEST_CHUNK = 8 << 20
};

/* The bytes of each block that one chunk has. It goes only by what all ranks know. The last chunk
 * is nearly as long as the others. */
static uint64_t step_of(const struct network_call *call)
{
    uint64_t ranks = (uint64_t)call->size;
    uint64_t blocks = call->pattern > BROADCAST && call->pattern < REDUCE ? ranks : 1;
    uint64_t wanted = smaller(blocks * call->bytes / CHUNKS_WANTED, USUAL_CHUNK);
    uint64_t least = larger(LEAST_CHUNK, ranks * LEAST_FOR_A_RANK);
    uint64_t most = smaller(larger(wanted, least), LARGEST_CHUNK) / blocks;
    uint64_t chunks = (call->bytes + most - 1) / most;
    return round_up((call->bytes + chunks - 1) / chunks, NETWORK_GRAIN);
}

/* Where there is a block for each rank, whole steps travel, since they are that far apart. */
static int move(const struct network_call *call, char *out, char *in, uint64_t bytes, int step)
{
    MPI_Comm comm = call->comm;
    switch (call->pattern) {
    case BROADCAST:
        return rail_broadcast(call->rail, in, bytes, call->root);
    case GATHER:
        return pmpi.Gather(out, step, MPI_BYTE, in, step, MPI_BYTE, call->root, comm);
    case SCATTER:
        return pmpi.Scatter(out, step, MPI_BYTE, in, step, MPI_BYTE, call->root, comm);
    case ALLGATHER:
        memcpy(in + (size_t)call->rank * (size_t)step, out, bytes);
        return rail_allgather(call->rail, in, (uint64_t)step);
    case ALLTOALL:
        return pmpi.Alltoall(out, step, MPI_BYTE, in, step, MPI_BYTE, comm);
    default:
        return rail_reduce(call->rail, in, in + step, bytes, call->reduction, call->root);
    }
}

/* Of a chunk's blocks, those that come before the ones that are received. */
static int count_sent_blocks(const struct network_call *call)
{
    if (call->pattern == BROADCAST || call->pattern == REDUCE) {
        return 0;
    }
    bool scatters = call->pattern == SCATTER && call->rank == call->root;
    return scatters || call->pattern == ALLTOALL ? call->size : 1;
}

bool network_run(const struct network_call *call)
{
    /* Stands in for the chunks of a pipeline that has failed, and has no pages until then. */
    static _Alignas(64) char spare[3 * LARGEST_CHUNK];
    uint64_t places[1 + MOST_BLOCKS];
    uint64_t step = step_of(call);
    int sent = count_sent_blocks(call);
    int received = call->places != NULL ? call->size : 1;
    int blocks = sent + received + (call->pattern == REDUCE); /* which needs scratch memory */
    INVARIANT(blocks <= 1 + MOST_BLOCKS && (uint64_t)blocks * step <= sizeof spare);
    for (int i = 0; i < blocks; i++) {
        places[i] = i < sent || i == sent + received ? NOWHERE
                    : call->places != NULL           ? call->places[i - sent]
                                                     : 0;
    }
    struct pipeline pipeline = {.from = call->from,
                                .to = call->to,
                                .bytes = call->bytes,
                                .chunk_size = step,
                                .blocks = blocks,
                                .unread_block = call->keeps_own_block ? 1 + call->rank : 0,
                                .places = places};
    int error = MPI_SUCCESS;
    for (uint64_t first = 0; first < call->bytes; first += step) {
        struct chunk *chunk = pipeline.has_failed ? NULL : pipeline_next(&pipeline);
        char *data = chunk != NULL ? chunk->data : spare;
        int result = move(call, data, data + (uint64_t)sent * step,
                          smaller(step, call->bytes - first), (int)step);
        error = error != MPI_SUCCESS ? error : result;
    }
    if (error != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING] = "";
        pmpi.Error_string(error, text, &(int){0});
        log_error("the MPI has failed in a collective between nodes: %s", text);
    }
    return pipeline_finish(&pipeline) && error == MPI_SUCCESS;
}
