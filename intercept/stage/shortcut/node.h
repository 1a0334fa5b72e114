/* The ranks on this node, and whether this one is ready for their descriptors. */
#ifndef INTERCEPT_STAGE_SHORTCUT_NODE_H
#define INTERCEPT_STAGE_SHORTCUT_NODE_H

#include "intercept/stage/shared.h"
#include "intercept/stage/shortcut/board.h"
#include "intercept/stage/shortcut/ring.h"

struct neighbour {
    struct shared_address address;
    uint64_t ring_size;
    int32_t job_rank;
    int file;
    _Atomic(struct board *) board; /* null until it is opened, and if it cannot be */
    struct gpu_pinning segments[RING_SEGMENTS];
};

struct node {
    int count; /* 0: no short cuts are taken on this node */
    int self;
    struct neighbour *ranks; /* this one too */
    struct board *board;     /* this one's */
    struct gpu_pinning pinned_slots;
    bool can_spill;
    const char *obstacle; /* why there are no short cuts, though they are wanted; or null */
    atomic_bool is_keen;  /* has used a GPU buffer, so its new receives expect descriptors */
    atomic_bool accepts;
    atomic_int unready_receives;
};

extern struct node node;

/* This rank's own, under the sender's lock. */
extern struct ring shared_ring;
extern struct ring device_ring;

/* Collective over the job. The boards stay until the process ends, since unpinning them would wait
 * for the program's kernels. `obstacle` is null, or why there can be no short cuts. */
void node_start(const char *obstacle);
void node_finish(void);

/* Its place on the node, or -1. */
int node_place_of(int job_rank);

/* Opens the neighbours' boards, once. False if any is out of reach. */
bool node_open_boards(void);

/* Tells the neighbours to send descriptors, as soon as no receive is left that would mistake one.
 */
void node_welcome(struct memory memory);

/* Whether a new receive can do without a landing. If so, call node_forget_unready when it ends. */
bool node_admit_unready(void);
void node_forget_unready(void);

/* Takes an offer out of that state, unless another rank has done so first. */
bool node_end_offer(struct slot_card *card, enum slot_state next);

/* A segment of a rank's shared ring, pinned if `near` is GPU memory and that can be done. */
struct bounce node_segment(int place, int segment, struct memory near);

#endif
