#include "intercept/stage/shortcut/landing.h"

#include "common/races.h"
#include "intercept/stage/events.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/imports.h"
#include "intercept/stage/shortcut/truncation.h"
#include "intercept/stage/waiting.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    UNTOUCHED = 0xa7,
    LONG_TYPE_UNIT = 1 << 30
};

/* Those that are awaited, and then the oldest. */
static TAILQ_HEAD(, landing) open_landings = TAILQ_HEAD_INITIALIZER(open_landings);
static atomic_int open_on_gpu;
static atomic_int awaited_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool make_long_type(uint64_t bytes, MPI_Datatype *type)
{
    int lengths[] = {(int)(bytes / LONG_TYPE_UNIT), (int)(bytes % LONG_TYPE_UNIT)};
    MPI_Aint offsets[] = {0, (MPI_Aint)lengths[0] * LONG_TYPE_UNIT};
    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    if (pmpi.Type_contiguous(LONG_TYPE_UNIT, MPI_BYTE, &types[0]) != MPI_SUCCESS) {
        return false;
    }
    bool is_made = pmpi.Type_create_struct(2, lengths, offsets, types, type) == MPI_SUCCESS &&
                   pmpi.Type_commit(type) == MPI_SUCCESS;
    pmpi.Type_free(&types[0]);
    return is_made;
}

/* As bytes, since a descriptor ends in the middle of any other element. */
struct landing *landing_new(struct destination to, struct comm *comm, int source, int tag,
                            struct operand *operand)
{
    struct landing *landing = malloc(sizeof *landing);
    if (landing == NULL) {
        error_out_of_memory();
        return NULL;
    }
    memset(landing, 0, offsetof(struct landing, spare));
    landing->comm = comm_hold(comm);
    landing->source = source;
    landing->tag = tag;
    landing->to = to;
    landing->long_type = MPI_DATATYPE_NULL;
    bool is_short = to.room < LEAST_ROOM;
    landing->head = is_short ? landing->spare : to.host;
    *operand = (struct operand){.buffer = landing->head,
                                .count = is_short ? LEAST_ROOM : (MPI_Count)to.room,
                                .type = MPI_BYTE};
    if (to.room > INT_MAX) {
        if (!make_long_type(to.room, &landing->long_type)) {
            error_out_of_memory();
            landing_free(landing);
            return NULL;
        }
        operand->count = 1;
        operand->type = landing->long_type;
    }
    return landing;
}

void landing_open(struct landing *landing)
{
    if (landing_is_in_spare(landing)) {
        memset(landing->spare, UNTOUCHED, TICKET_BYTES);
    }
    landing->pickup.card = NULL;
    landing->is_fetched = landing->has_failed = landing->holds_no_descriptor = false;
    landing->corrects_status = landing->is_truncated = false;

    layer_lock(&lock);
    TAILQ_INSERT_TAIL(&open_landings, landing, link);
    landing->is_open = true;
    open_on_gpu += destination_is_on_gpu(&landing->to);
    layer_unlock(&lock);
}

/* The MPI may be writing the head, but half a ticket is not valid. The program's own buffer may be
 * shorter than its count says, or gone. */
static uint64_t ticket_so_far(const struct landing *landing)
{
    uint64_t ticket = 0;
    if (landing_is_in_spare(landing) || landing->to.staging != NULL) {
        copy_while_written(&ticket, landing->head, sizeof ticket);
    } else {
        int saved_errno = errno;
        struct iovec to = {&ticket, sizeof ticket};
        struct iovec from = {landing->head, sizeof ticket};
        if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno != EFAULT) {
            copy_while_written(&ticket, landing->head, sizeof ticket);
        }
        errno = saved_errno;
    }
    return ticket;
}

/* Under the lock. */
static bool peek(struct landing *landing)
{
    if (landing->pickup.card == NULL &&
        pickup_from_ticket(&landing->pickup, ticket_so_far(landing))) {
        pickup_note_match(&landing->pickup);
    }
    return landing->pickup.card != NULL;
}

static void unlink_landing(struct landing *landing)
{
    TAILQ_REMOVE(&open_landings, landing, link);
    landing->is_open = false;
    open_on_gpu -= destination_is_on_gpu(&landing->to);
    if (landing->is_awaited) {
        landing->is_awaited = false;
        awaited_count--;
    }
}

void landing_set_awaited(struct landing *landing, bool is_awaited)
{
    if (!landing->is_open || landing->is_awaited == is_awaited ||
        !destination_is_on_gpu(&landing->to)) {
        return;
    }
    layer_lock(&lock);
    landing->is_awaited = is_awaited;
    awaited_count += is_awaited ? 1 : -1;
    if (is_awaited) {
        TAILQ_REMOVE(&open_landings, landing, link);
        TAILQ_INSERT_HEAD(&open_landings, landing, link);
    }
    layer_unlock(&lock);
}

void landing_free(struct landing *landing)
{
    if (landing == NULL) {
        return;
    }
    if (landing->is_open) {
        layer_lock(&lock);
        unlink_landing(landing);
        layer_unlock(&lock);
    }
    if (landing->long_type != MPI_DATATYPE_NULL) {
        pmpi.Type_free(&landing->long_type);
    }
    comm_release(landing->comm);
    free(landing->early);
    free(landing);
}

/* The length is asked first: benchmarks post many receives on one buffer. A descriptor always fits,
 * and the count of a truncated message may be anything. */
static bool find_descriptor(const struct landing *landing, const struct outcome *outcome,
                            struct pickup *found)
{
    if (outcome->status == NULL) {
        return pickup_from_ticket(found, ticket_so_far(landing));
    }
    if (!outcome->happened || outcome->truncated || outcome->bytes < TICKET_BYTES ||
        outcome->bytes > LONGEST_DESCRIPTOR) {
        return false;
    }
    const struct comm *comm = landing->comm;
    if (comm != NULL &&
        pickup_from_length(found, comm_neighbour(comm, outcome->status->MPI_SOURCE), outcome->bytes,
                           outcome->status->MPI_TAG, comm->key) &&
        !found->has_twin) {
        return true;
    }
    uint64_t ticket;
    memcpy(&ticket, landing->head, sizeof ticket);
    return pickup_from_ticket(found, ticket) &&
           (uint64_t)descriptor_length(found->bytes, found->slot) == outcome->bytes;
}

static void identify(struct landing *landing, const struct outcome *outcome)
{
    if (landing->is_fetched) {
        return;
    }
    struct pickup found;
    landing->pickup.card = NULL;
    if (find_descriptor(landing, outcome, &found)) {
        landing->pickup = found;
        pickup_note_match(&found);
    }
}

static void note_length(struct landing *landing, uint64_t length)
{
    landing->corrects_status = true;
    landing->is_truncated = length > landing->to.room;
    landing->count = bytes_counted(length, landing->to.room);
}

/* Of a message that is too long even for the spare, some MPIs deliver nothing. */
static void move_from_spare(struct landing *landing, const struct outcome *outcome)
{
    uint64_t length = outcome->bytes;
    if (length > landing->to.room) {
        note_length(landing, length);
        landing->is_truncated = !outcome->truncated;
        length = bytes_delivered(length, landing->to.room);
    }
    char untouched[TICKET_BYTES];
    memset(untouched, UNTOUCHED, sizeof untouched);
    if (length > 0 &&
        !(outcome->truncated && memcmp(landing->spare, untouched, sizeof untouched) == 0)) {
        memcpy(landing->to.host, landing->spare, length);
    }
}

bool landing_close(struct landing *landing, MPI_Status *status, int error, struct gpu_batch *batch)
{
    if (!landing->is_open) {
        return false;
    }
    if (landing->early != NULL && status != NULL) {
        memcpy(landing->head, landing->early->bytes, (size_t)landing->early->length);
        landing->corrects_status = true;
        landing->count = (uint64_t)landing->early->length;
        landing_correct(landing, status);
    }
    struct outcome outcome = outcome_of(status, error, false, true);
    layer_lock(&lock);
    identify(landing, &outcome);
    unlink_landing(landing);
    layer_unlock(&lock);
    if (landing->pickup.card == NULL) {
        if (outcome.happened && landing_is_in_spare(landing)) {
            move_from_spare(landing, &outcome);
        }
        return false;
    }
    struct destination to = landing->to;
    to.is_written = !landing_is_in_spare(landing) && to.staging == NULL;
    if (!landing->is_fetched) {
        to.room = outcome.happened ? to.room : 0;
        pickup_fetch(&landing->pickup, &to, batch);
    }
    batch->failed |= landing->has_failed;
    note_length(landing, landing->pickup.bytes);
    return true;
}

int landing_correct(const struct landing *landing, MPI_Status *status)
{
    if (landing->corrects_status && status != NULL) {
        pmpi.Status_set_elements_x(status, MPI_BYTE, (MPI_Count)landing->count);
        if (landing->early != NULL) {
            status->MPI_SOURCE = landing->source;
            status->MPI_TAG = landing->tag;
        }
    }
    return landing->corrects_status && landing->is_truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
}

bool landings_may_advance(void)
{
    return (imports_have_begun && open_on_gpu > 0) || (awaited_count > 1 && node.accepts);
}

/* Under the lock: counts what may be fetched now and, given a batch, fetches it. The search ends
 * once it has met all offers and all that are awaited, however many receives are open. */
static int find_ripe(struct gpu_batch *batch)
{
    int awaited = awaited_count;
    int offers = node.board->offers_coming;
    int ripe = 0;
    struct landing *fetched = NULL;
    for (struct landing *at = TAILQ_FIRST(&open_landings);
         at != NULL && (awaited > 0 || offers > 0); at = TAILQ_NEXT(at, link)) {
        awaited -= at->is_awaited;
        if (at->is_fetched || !destination_is_on_gpu(&at->to) || !peek(at)) {
            continue;
        }
        bool is_offer = at->pickup.card->state == SLOT_OFFERED;
        offers -= is_offer;
        if (!(is_offer || at->is_awaited) || !pickup_is_ripe(&at->pickup)) {
            continue;
        }
        ripe++;
        if (batch != NULL && pickup_claim_now(&at->pickup)) {
            pickup_fetch(&at->pickup, &at->to, batch);
            at->is_fetched = true;
            at->next_fetched = fetched;
            fetched = at;
        }
    }
    bool is_sound = fetched == NULL || gpu_await(batch);
    for (; fetched != NULL; fetched = fetched->next_fetched) {
        fetched->has_failed = !is_sound;
    }
    return ripe;
}

/* While more keep coming, they are left to gather: one launch, and one turn on the GPU, serves all.
 */
void landings_advance(void)
{
    static int ripe_before;
    if (!landings_may_advance()) {
        return;
    }
    layer_lock(&lock);
    int ripe = find_ripe(NULL);
    if (ripe > 0 && ripe <= ripe_before) {
        find_ripe(&(struct gpu_batch){0});
        ripe = 0;
    }
    ripe_before = ripe;
    layer_unlock(&lock);
}

void landings_fetch_offers(void)
{
    if (open_on_gpu > 0 && node.board->offers_coming > 0) {
        layer_lock(&lock);
        find_ripe(&(struct gpu_batch){0});
        layer_unlock(&lock);
    }
}

/* Such a receive has matched an earlier message, or is about to be posted. */
bool landings_may_hold(const struct comm *comm, const MPI_Status *probed, bool gives_up)
{
    bool may_hold = false;
    layer_lock(&lock);
    for (struct landing *at = TAILQ_FIRST(&open_landings); at != NULL; at = TAILQ_NEXT(at, link)) {
        if (at->comm == comm &&
            (at->source == MPI_ANY_SOURCE || at->source == probed->MPI_SOURCE) &&
            (at->tag == MPI_ANY_TAG || at->tag == probed->MPI_TAG) && !peek(at) &&
            !at->holds_no_descriptor) {
            at->holds_no_descriptor = gives_up;
            may_hold = !gives_up;
        }
    }
    layer_unlock(&lock);
    return may_hold;
}
