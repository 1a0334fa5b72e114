#include "intercept/stage/shortcut/offers.h"

#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/landing.h"
#include "intercept/stage/shortcut/route.h"
#include "intercept/stage/shortcut/spill.h"
#include "intercept/stage/waiting.h"
#include "trace/recorder.h"

enum {
    SUSPICION_NS = 100 * 1000 * 1000 /* past an offer's deadline, its receiver may have died */
};

atomic_int offer_count;

static struct parcel *first;
static struct parcel **last_link = &first;

/* The copies into the device ring. No call waits for them: ranks that share a GPU would then swap
 * on it for each message. */
static struct gpu_batch packing;

static void fail_unpacked(void)
{
    for (struct parcel *parcel = first; parcel != NULL; parcel = parcel->next) {
        struct slot_card *card = parcel->slot->card;
        if (!parcel->is_settled && !card->is_packed && node_end_offer(card, SLOT_FAILED)) {
            parcel->has_failed = parcel->is_settled = true;
        }
    }
}

void offers_await_packs(void)
{
    if (packing.lanes != NULL && !gpu_await(&packing)) {
        fail_unpacked();
    }
}

bool offers_pack(struct slot_card *card, struct memory home, const struct stretch *data, char *row)
{
    if (!gpu_pin(&node.pinned_slots, home) ||
        !gpu_copy_by_kernel(&packing, home, data, row, true, &card->is_packed)) {
        return false;
    }
    bool is_queued = !packing.failed;
    if (!is_queued) {
        packing.failed = false; /* the other packs are no worse for it */
        offers_await_packs();
    }
    return is_queued;
}

static void withdraw(struct parcel *parcel)
{
    struct slot_card *card = parcel->slot->card;

    offers_await_packs();
    if (node_end_offer(card, SLOT_WITHDRAWING)) {
        route_note_offer(card->receiver, true);
        parcel->has_failed =
            !card->is_packed || !spill_write(parcel->slot->index, parcel->memory, &parcel->data);
        parcel->is_settled = true;
        slot_note_spill(parcel->slot, parcel->data.bytes);
        slot_give_room(parcel->slot); /* the program may free it long before the receiver comes */
        card->state = parcel->has_failed ? SLOT_FAILED : SLOT_SPILLED;
    }
}

/* Whether the data no longer depend on this rank's device memory. */
static bool settle(struct parcel *parcel, uint64_t now)
{
    struct slot_card *card = parcel->slot->card;
    uint8_t state = card->state;
    if (parcel->is_settled) {
        return true;
    }
    if (state == SLOT_IDLE) {
        route_note_offer(card->receiver, false);
        parcel->is_settled = true;
    } else if (state == SLOT_OFFERED && parcel->deadline != 0 && now >= parcel->deadline) {
        withdraw(parcel);
    } else if (state == SLOT_CLAIMED && parcel->deadline != 0 &&
               now >= parcel->deadline + SUSPICION_NS &&
               neighbour_has_died(node.ranks[card->receiver].address.process)) {
        card->state = SLOT_IDLE;
        parcel->has_failed = parcel->is_settled = true;
    }
    return parcel->is_settled;
}

static bool descriptor_has_gone(struct parcel *parcel)
{
    int is_complete = 1;
    if (parcel->descriptor_request != MPI_REQUEST_NULL &&
        pmpi.Test(&parcel->descriptor_request, &is_complete, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        parcel->has_failed = true;
        return true;
    }
    return is_complete;
}

static void unlink_at(struct parcel **link)
{
    *link = (*link)->next;
    last_link = *link == NULL ? link : last_link;
}

/* Once it is done, another thread may free the parcel. */
static void conclude(struct parcel *parcel)
{
    MPI_Request request = parcel->request;
    if (parcel->path == PATH_RING) {
        offers_await_packs(); /* for the trace, and since the context may be reset next */
    }
    parcel->slot->is_held = false;
    parcel->slot = NULL;
    offer_count--;
    parcel->is_done = true;
    if (request != MPI_REQUEST_NULL) {
        pmpi.Grequest_complete(request);
    }
}

/* A test may run the program's callbacks, and they may call MPI: so nobody waits for the lock. */
void offers_advance(void)
{
    if (offer_count == 0 || pthread_mutex_trylock(&sender_lock) != 0) {
        return;
    }
    uint64_t now = trace_clock();
    for (struct parcel **link = &first; *link != NULL;) {
        struct parcel *parcel = *link;
        if (settle(parcel, now) && descriptor_has_gone(parcel)) {
            unlink_at(link);
            conclude(parcel);
        } else {
            link = &parcel->next;
        }
    }
    pthread_mutex_unlock(&sender_lock);
}

void offers_urge(struct parcel *parcel)
{
    if (parcel->deadline == 0) {
        parcel->deadline = trace_clock() + parcel->patience;
    }
}

void offers_hurry(struct parcel *parcel)
{
    parcel->deadline = 1;
}

void offers_await(const struct parcel *parcel)
{
    for (unsigned rounds = 0; offers_advance(), !parcel->is_done; wait_a_little(&rounds)) {
        landings_advance();
    }
}

bool offers_follow(struct parcel *parcel, MPI_Request *request)
{
    /* The descriptor's own request may be complete already, and then its handle is not unique. */
    bool has_request = request != NULL && start_own_request(&parcel->request);
    if (has_request) {
        parcel->descriptor_request = *request;
        *request = parcel->request;
    }
    pthread_mutex_lock(&sender_lock);
    *last_link = parcel;
    last_link = &parcel->next;
    offer_count++;
    pthread_mutex_unlock(&sender_lock);
    if (has_request) {
        return true;
    }
    offers_urge(parcel);
    offers_await(parcel);
    return !parcel->has_failed;
}

void offers_recall(struct parcel *parcel)
{
    for (struct parcel **link = &first; *link != NULL; link = &(*link)->next) {
        if (*link == parcel) {
            unlink_at(link);
            offer_count--;
            break;
        }
    }
    offers_await_packs();
    if (parcel->may_have_left) {
        offers_hurry(parcel);
        settle(parcel, parcel->deadline);
    }
}

void offers_finish(void)
{
    bool are_settled = offer_count == 0;
    for (unsigned rounds = 0; !are_settled; wait_a_little(&rounds)) {
        are_settled = true;
        pthread_mutex_lock(&sender_lock);
        for (struct parcel *parcel = first; parcel != NULL; parcel = parcel->next) {
            offers_hurry(parcel);
            are_settled &= settle(parcel, parcel->deadline);
        }
        pthread_mutex_unlock(&sender_lock);
    }
    offers_advance();
}
