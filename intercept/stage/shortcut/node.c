#include "intercept/stage/shortcut/node.h"

#include "common/settings.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/policy.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PINNED_LIMIT_PER_RING = 8,
    LARGEST_SHARED_RING = 1 << 30
};

struct node node;
struct ring shared_ring;
struct ring device_ring;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

struct card {
    struct shared_address address;
    uint64_t ring_size;
    int32_t job_rank;
};

static size_t ring_start(int count)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (sizeof(struct board) + (size_t)count * sizeof(struct guest) + page - 1) / page * page;
}

static void adopt_board(struct neighbour *neighbour, struct board *board)
{
    char *ring = (char *)board + ring_start(node.count);
    for (int i = 0; i < RING_SEGMENTS; i++) {
        neighbour->segments[i].start = ring + ring_segment_start(neighbour->ring_size, i);
        neighbour->segments[i].size = ring_segment_size(neighbour->ring_size, i);
    }
    neighbour->board = board;
}

static void settle(const struct card *cards, struct board *board)
{
    for (int i = 0; i < node.count; i++) {
        node.ranks[i].address = cards[i].address;
        node.ranks[i].ring_size = cards[i].ring_size;
        node.ranks[i].job_rank = cards[i].job_rank;
    }
    struct neighbour *own = &node.ranks[node.self];
    own->file = own->address.file;
    adopt_board(own, board);
    node.board = board;
    sem_init(&board->doorbell, true, 0);
    shared_ring.size = own->ring_size;
    /* Half the limit is for the exports, and an eighth for the pack kernel. */
    device_ring.size = ring_size_within(settings.device_limit / 8 * 3);
    node.pinned_slots.start = (char *)board;
    node.pinned_slots.size = ring_start(node.count);
    node.can_spill = shared_may_grow_to(spill_offset(CARD_COUNT));
    uint64_t pinned = own->ring_size + node.pinned_slots.size;
    node.pinned_slots.is_refused = pinned > settings.pinned_limit;
    gpu_set_pinned_aside(node.pinned_slots.is_refused ? own->ring_size : pinned);
    layer.has_neighbours = true;
    layer.has_near_messages = policy_always_stages(FAMILY_BIT(POINT_TO_POINT));
}

static bool all_agree(bool own, MPI_Comm comm)
{
    int agreed = own;
    return pmpi.Allreduce(MPI_IN_PLACE, &agreed, 1, MPI_INT, MPI_MIN, comm) == MPI_SUCCESS &&
           agreed;
}

static void exchange_cards(MPI_Comm comm, int count, bool is_wanted)
{
    uint64_t limit = settings.pinned_limit / PINNED_LIMIT_PER_RING;
    struct card own = {
        .address.file = -1,
        .ring_size = ring_size_within(limit < LARGEST_SHARED_RING ? limit : LARGEST_SHARED_RING),
        .job_rank = layer.rank};
    size_t size = ring_start(count) + own.ring_size;
    struct board *board = is_wanted ? shared_create(size, &own.address) : NULL;
    struct card *cards = calloc((size_t)count, sizeof *cards);
    node.ranks = calloc((size_t)count, sizeof *node.ranks);
    bool is_ready = board != NULL && own.address.file >= 0 && cards != NULL && node.ranks != NULL;
    if (all_agree(is_ready, comm) && is_ready) {
        pmpi.Allgather(&own, sizeof own, MPI_BYTE, cards, sizeof own, MPI_BYTE, comm);
        pmpi.Comm_rank(comm, &node.self);
        node.count = count;
        settle(cards, board);
    } else {
        if (board != NULL) {
            munmap(board, size);
        }
        shared_withdraw(&own.address);
        free(node.ranks);
        node.ranks = NULL;
    }
    free(cards);
}

void node_start(const char *obstacle)
{
    MPI_Comm comm;
    int count = 0;
    if (layer.staging && layer.size > 1 &&
        pmpi.Comm_split_type(layer.comm, MPI_COMM_TYPE_SHARED, layer.rank, MPI_INFO_NULL, &comm) ==
            MPI_SUCCESS) {
        pmpi.Comm_size(comm, &count);
        if (count > 1) {
            bool is_wanted = settings.short_cuts && !settings.off_node;
            obstacle = count > MOST_NEIGHBOURS ? "the node has too many ranks" : obstacle;
            node.obstacle = is_wanted ? obstacle : NULL;
            exchange_cards(comm, count, is_wanted && obstacle == NULL);
        }
        pmpi.Comm_free(&comm);
    }
}

void node_finish(void)
{
    layer.has_neighbours = layer.has_near_messages = false;
}

static int compare_ranks(const void *job_rank, const void *neighbour)
{
    return *(const int *)job_rank - ((const struct neighbour *)neighbour)->job_rank;
}

int node_place_of(int job_rank)
{
    const struct neighbour *found =
        bsearch(&job_rank, node.ranks, (size_t)node.count, sizeof *node.ranks, compare_ranks);
    return found != NULL ? (int)(found - node.ranks) : -1;
}

bool node_open_boards(void)
{
    static atomic_bool has_tried;
    static bool has_all = true;
    if (has_tried) {
        return has_all;
    }
    pthread_mutex_lock(&opening);
    for (int i = 0; i < node.count && !has_tried; i++) {
        struct neighbour *other = &node.ranks[i];
        size_t size = ring_start(node.count) + other->ring_size;
        struct board *board =
            i != node.self ? shared_open(&other->address, size, &other->file) : NULL;
        if (board != NULL) {
            adopt_board(other, board);
        }
        has_all &= other->board != NULL;
    }
    has_tried = true;
    pthread_mutex_unlock(&opening);
    return has_all;
}

/* This and node_admit_unready each write one variable and then read the other. */
void node_welcome(struct memory memory)
{
    if (node.accepts) {
        return;
    }
    node.is_keen = true;
    if (node.unready_receives != 0 || atomic_exchange(&node.accepts, true)) {
        return;
    }
    node_open_boards();
    for (int i = 0; i < node.count; i++) {
        if (i != node.self && node.ranks[i].board != NULL) {
            struct guest *guest = &node.ranks[i].board->guests[node.self];
            guest->gpu = gpu_identity_of(memory);
            guest->accepts = true;
        }
    }
}

bool node_admit_unready(void)
{
    if (node.is_keen) {
        return false;
    }
    node.unready_receives++;
    if (node.is_keen) {
        node_forget_unready();
        return false;
    }
    return true;
}

void node_forget_unready(void)
{
    node.unready_receives--;
}

bool node_end_offer(struct slot_card *card, enum slot_state next)
{
    uint8_t offered = SLOT_OFFERED;
    struct board *receivers = node.ranks[card->receiver].board;
    bool is_first = atomic_compare_exchange_strong(&card->state, &offered, (uint8_t)next);
    if (is_first) {
        receivers->offers_coming--;
    }
    return is_first;
}

struct bounce node_segment(int place, int segment, struct memory near)
{
    struct gpu_pinning *pinning = &node.ranks[place].segments[segment];
    return (struct bounce){.bytes = pinning->start,
                           .size = pinning->size,
                           .pinned = memory_is_on_gpu(near) && gpu_pin(pinning, near),
                           .is_lent = true};
}
