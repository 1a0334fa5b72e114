/* What the layer knows of a communicator, cached on it. */
#ifndef INTERCEPT_CORE_COMM_H
#define INTERCEPT_CORE_COMM_H

#include "common/hot.h"
#include "common/map.h"
#include "common/thread.h"
#include "intercept/core/group.h"
#include "intercept/core/members.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* How a communicator came to be. With its members, this tells it from all others. */
struct comm_origin {
    uint64_t key;
    uint32_t parent;     /* its id in the trace */
    bool is_for_streams; /* so it may receive in calls that the layer does not see */
    bool is_nested;      /* made by the MPI or a tool inside another call, so not recorded */
    bool has_many_neighbours;
    bool is_numbered;     /* its key is unique already */
    struct comm *counter; /* the parent, if it counts those that are made alike */
    uint64_t spawn_token;
    struct members *members; /* if they are known already; not held */
};

/* The first member of the worker that serves a communicator's CUDA stream. */
struct comm_stream {
    /* Lets the MPI see the queued calls that the stream has passed. */
    void (*catch_up)(struct comm_stream *stream);
    void (*release)(struct comm_stream *stream);
};

/* The first member of what a protocol keeps for as long as the communicator's record lasts. */
struct comm_part {
    void (*release)(struct comm_part *part);
};

struct comm {
    MPI_Comm handle; /* MPI_COMM_NULL once the program has freed it */
    int rank;
    int size;
    int peers; /* the size of the remote group if there is one, else `size` */
    bool is_inter;
    bool is_for_streams;
    bool is_permanent;               /* so that `holders` counts nothing */
    struct comm_stream *cuda_stream; /* held; may be null */
    MPIX_Stream stream;
    uint64_t key;
    struct map children; /* how many have been made from each stem */
    uint32_t trace_id;   /* TRACE_NO_ID if nothing is recorded or a member is of another job */
    atomic_int holders;
    /* Of the spawn whose parents and children its members all are, or 0; see spawn_token.h. */
    uint64_t spawn_token;
    atomic_int reach; /* private to comm.c */
    /* Null if comms_are_followed was false, or its making was not seen, or it has members of
     * another job. */
    struct members *members;
    bool has_peer_on_node; /* for comm_local_rank to find */
    /* Each member's place on this node. Null unless all are here; else use comm_local_rank. */
    const int16_t *local_ranks;
    bool is_all_on_node;
    bool has_many_neighbours;      /* at some rank of its topology: too many for a short cut */
    bool is_warmed_up;             /* see quirks.changes_sums_after_warm_up */
    struct comm_part *collectives; /* may be null */
    struct comm_part *hierarchy;   /* of its collectives between nodes; goes with the handle */
    struct comm_part *offers;      /* of its queued receives; may be null */
};

/* The place of a peer to which there may be short cuts, or -1. Only the first counts this
 * rank as one. */
int comm_local_rank(const struct comm *comm, int peer);
int comm_local_peer(const struct comm *comm, int peer);

/* Whether the layers of all its members see every message on it, and have the same key for it. */
static inline bool comm_is_known_to_all(const struct comm *comm)
{
    return comm->key != 0 && !comm->is_for_streams;
}

/* Of a peer in such a communicator. Negative if there is no such peer. */
int comm_job_rank(const struct comm *comm, int peer);

/* Whether the makers of communicators must tell the layer of them. */
bool comms_are_followed(void);

/* Takes over the group of the job's ranks. It may be called again, with another handle of that. */
void comm_start(MPI_Group everyone);
void comm_finish(void);

/* `*found` is null for a null handle, which is for the MPI to refuse. An error has been through its
 * handler already. comm_find also lets the MPI see the calls that the communicator's stream has
 * passed, which the caller's must not overtake. */
int comm_find(MPI_Comm handle, struct comm **found);
int comm_find_at_once(MPI_Comm handle, struct comm **found);

enum {
    RECENT_COMM_BITS = 3
};

struct recent_comm {
    MPI_Comm handle;
    struct comm *comm;
    uint64_t deletions; /* of any communicator, by then */
};

HOT_EXTERN struct comm *comm_world;
extern atomic_uint_fast64_t comm_deletions;
extern THREAD_LOCAL struct recent_comm recent_comms[1 << RECENT_COMM_BITS];

HOT_INLINE struct recent_comm *recent_comm_place(MPI_Comm handle)
{
    return &recent_comms[(uint64_t)(uintptr_t)handle * GOLDEN_RATIO >> (64 - RECENT_COMM_BITS)];
}

/* Null unless it is known without the MPI, whose lock a stream's thread may be waiting for. */
HOT_INLINE struct comm *comm_find_recent(MPI_Comm handle)
{
    if (handle == MPI_COMM_WORLD && comm_world != NULL) {
        return comm_world;
    }
    const struct recent_comm *recent = recent_comm_place(handle);
    return recent->handle == handle && recent->deletions == comm_deletions ? recent->comm : NULL;
}

/* Tells the layer of a new communicator. `inner`: its making was not seen. */
struct comm *comm_adopt(MPI_Comm handle, struct comm_origin origin, bool inner);

/* Keeps the record past the communicator's end. Null is allowed. The world's record is never freed,
 * which spares its messages two atomic operations. */
HOT_INLINE struct comm *comm_hold(struct comm *comm)
{
    if (comm != NULL && !comm->is_permanent) {
        comm->holders++;
    }
    return comm;
}

void comm_free_record(struct comm *comm);

HOT_INLINE void comm_release(struct comm *comm)
{
    if (comm != NULL && !comm->is_permanent && --comm->holders == 0) {
        comm_free_record(comm);
    }
}

/* Every member counts alike, which gives them all one key without a message. The count goes with
 * `counter`, or with the job if that is null. */
uint64_t comm_next_key(struct comm *counter, uint64_t stem);

/* Of an intracommunicator. Neither sends a member anything, and all that have the layer get the
 * same answer. The layer may communicate on the handle only if the second is true. */
bool comm_is_within_job(struct comm *comm);
bool comm_has_layer_throughout(struct comm *comm);

/* Both are collective. The first is also true if the MPI fails. */
bool holds_for_any(MPI_Comm comm, bool condition);
int count_ranks_on_node(MPI_Comm comm);

/* MPI_COMM_NULL_COPY_FN, which in Open MPI is a symbol that the layer cannot link to. */
int comm_copy_no_attribute(MPI_Comm handle, int key, void *state, void *in, void *out, int *copied);

/* group_ranks_in the job. */
int32_t *group_job_ranks(MPI_Group group, int *count);

#endif
