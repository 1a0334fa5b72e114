/* The sender's part. */
#include "intercept/p2p/rendezvous.h"

#include "common/invariant.h"
#include "common/log.h"
#include "common/settings.h"
#include "intercept/core/progress.h"
#include "intercept/node/device_ring.h"
#include "intercept/p2p/fallback.h"
#include "intercept/p2p/send.h"
#include "trace/recorder.h"

#include <sched.h>
#include <stdlib.h>

enum {
    LARGEST_EAGER = 64 << 10,
    EAGER_TIMEOUT_NS = 100 * 1000,
    SHORT_TIMEOUT_NS = 2 * 1000 * 1000,
    LONG_TIMEOUT_NS = 20 * 1000 * 1000,
    BUFFERED_BYTES_PER_NS = 8,
    SUSPICION_NS = 100 * 1000 * 1000, /* this long past a deadline, the receiver may have died */
    AT_ONCE = 1,                      /* as a deadline */
    USUAL_COUNT = 64,
    BACKOFF_LISTS = 256,
    FIRST_BACKOFF = 4,
    LONGEST_BACKOFF = 4096
};

/* Those that have been posted and have not ended. */
static atomic_int open_count;
static struct send *first;
static struct send **last_link = &first;

/* After a timeout, a receiver's next few messages go another way, and more of them each time. */
static struct backoff {
    unsigned left;
    unsigned length;
} backoffs[BACKOFF_LISTS];

static void adjust_backoff(int receiver, bool has_timed_out)
{
    struct backoff *backoff = &backoffs[receiver % BACKOFF_LISTS];
    if (!has_timed_out) {
        backoff->length -= (backoff->length + 3) / 4;
    } else if (backoff->left == 0) {
        backoff->length = backoff->length < FIRST_BACKOFF ? FIRST_BACKOFF : 2 * backoff->length;
        backoff->left = backoff->length = (unsigned)smaller(backoff->length, LONGEST_BACKOFF);
    }
}

const char *rendezvous_obstacle(const struct slot_envelope *envelope)
{
    struct backoff *backoff = &backoffs[envelope->receiver % BACKOFF_LISTS];
    if (backoff->left > 0) {
        backoff->left--;
        return "the receiver was late for a recent message";
    }
    if (settings.device_limit == 0) {
        return "the device limit is 0";
    }
    if (envelope->bytes > LARGEST_RENDEZVOUS) {
        return "the message is larger than 1 GiB";
    }
    if (!node.has_fallback) {
        return "the limit on file sizes leaves no room for the buffered fallback";
    }
    if (node.ranks[envelope->receiver].control == NULL) {
        return "the receiver's shared memory is out of reach";
    }
    return slots_have_buffered_enough() ? "buffered messages fill the device limit" : NULL;
}

void rendezvous_publish(const struct send_query *asked, uint64_t offset)
{
    struct slot_use *use = asked->send->use;
    use->slot->timed_as = (uint8_t)asked->estimate.kernel_rate;
    slot_publish(use, SLOT_READY, use->export, offset);
}

/* Programs count on a small send to end without its receiver, as it does in every MPI. A large one
 * would wait there too, so it gives up only to rule out a deadlock. A buffered one waits about as
 * long as its download would take, and a rank that waits for itself is unlikely to come. */
static uint64_t timeout_of(const struct send *send)
{
    uint64_t bytes = send->data.slice.bytes;
    if (send->manner.is_buffered) {
        return EAGER_TIMEOUT_NS + bytes / BUFFERED_BYTES_PER_NS;
    }
    if (bytes <= LARGEST_EAGER) {
        return send->is_blocking ? EAGER_TIMEOUT_NS : SHORT_TIMEOUT_NS;
    }
    return send->is_to_self ? SHORT_TIMEOUT_NS : LONG_TIMEOUT_NS + bytes;
}

static void withdraw(struct send *send)
{
    struct slot_use *use = send->use;
    device_ring_wait();
    if (slot_leave_ready(use->slot, SLOT_WITHDRAWING)) {
        adjust_backoff(use->slot->receiver, true);
        bool is_packed = use->slot->is_packed;
        if (!is_packed) {
            log_error("the kernel that packs a message has ended without saying so");
        }
        send->has_failed = !is_packed || !fallback_write(use->index, send->data);
        send->is_settled = true;
        slot_note_fallback(use, send->data.slice.bytes);
        slot_give_room(use); /* the program may free it long before the receiver comes */
        use->slot->state = send->has_failed ? SLOT_FAILED : SLOT_BUFFERED;
    }
}

static bool has_died(const struct slot *slot)
{
    return peer_has_died(node.ranks[slot->receiver].address.process);
}

/* Whether the data no longer depend on this rank's device memory. */
static bool settle(struct send *send, uint64_t now)
{
    struct slot *slot = send->use->slot;
    uint8_t state = slot->state;
    if (send->is_settled) {
        return true;
    }
    INVARIANT(state != SLOT_SHARED && state != SLOT_WITHDRAWING && state != SLOT_BUFFERED);
    if (send->use->has_lost_data) {
        send->has_failed = send->is_settled = true;
    } else if (state == SLOT_IDLE) {
        adjust_backoff(slot->receiver, false);
        send->is_settled = true;
    } else if (state == SLOT_READY && send->deadline != 0 && now >= send->deadline) {
        withdraw(send);
    } else if (state == SLOT_CLAIMED && send->deadline != 0 &&
               now >= send->deadline + SUSPICION_NS && has_died(slot)) {
        slot->state = SLOT_IDLE;
        send->has_failed = send->is_settled = true;
    }
    return send->is_settled;
}

static bool control_has_gone(struct send *send)
{
    int is_complete = 1;
    if (send->control_request != MPI_REQUEST_NULL &&
        pmpi.Test(&send->control_request, &is_complete, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        send->has_failed = true;
        return true;
    }
    return is_complete;
}

static void unlink_at(struct send **link)
{
    *link = (*link)->next;
    last_link = *link == NULL ? link : last_link;
    open_count--;
}

/* Once it is done, another thread may free the send. */
static void conclude(struct send *send)
{
    MPI_Request request = send->request;
    slot_let_go(send->use);
    send->use = NULL;
    send->is_done = true;
    if (request != MPI_REQUEST_NULL) {
        pmpi.Grequest_complete(request);
    }
}

static bool has_work(void)
{
    return open_count > 0;
}

/* A test may run the program's callbacks, and they may call MPI: so nobody waits for the lock. A
 * send outlasts its copy into the ring, since the trace must have that, and the context may be
 * reset next. */
static void advance(void)
{
    if (!has_work() || pthread_mutex_trylock(&sender_lock) != 0) {
        return;
    }
    uint64_t now = trace_clock();
    for (struct send **link = &first; *link != NULL;) {
        struct send *send = *link;
        if (settle(send, now) && control_has_gone(send) &&
            (send->use->ring != &device_ring || device_ring_test())) {
            unlink_at(link);
            conclude(send);
        } else {
            link = &send->next;
        }
    }
    pthread_mutex_unlock(&sender_lock);
}

void rendezvous_thin_out(void)
{
    if (open_count > USUAL_COUNT) {
        advance();
    }
}

void rendezvous_note_interest(struct side *side, enum interest interest)
{
    struct send *send = side->state;
    if (interest == INTEREST_FREED) {
        /* Programs that free a send count on it to be as good as buffered. */
        send->deadline = AT_ONCE;
        advance();
    } else if (interest != INTEREST_NONE && send->deadline == 0) {
        send->deadline = trace_clock() + timeout_of(send);
    }
}

bool rendezvous_post(struct side *side, MPI_Request *request)
{
    static struct task task = {.has_work = has_work, .poll = advance};
    progress_add(&task);
    struct send *send = side->state;
    send->use->is_posted = true;
    /* The control message's own request may be complete already, and then its handle is not unique.
     */
    bool has_request = request != NULL && start_own_request(&send->request);
    if (has_request) {
        send->control_request = *request;
        if (send->is_to_self) {
            send_leave_control(&send->control_request);
        }
        *request = send->request;
    }
    pthread_mutex_lock(&sender_lock);
    *last_link = send;
    last_link = &send->next;
    open_count++;
    pthread_mutex_unlock(&sender_lock);
    if (has_request) {
        return true;
    }
    bool is_sound = rendezvous_settle(side, true);
    side_release_protocol(side);
    return is_sound;
}

bool rendezvous_settle(struct side *side, bool may_wait)
{
    struct send *send = side->state;
    send->manner.is_buffered |= !may_wait;
    rendezvous_note_interest(side, INTEREST_ASKS);
    for (unsigned rounds = 0; advance(), !send->is_done && (may_wait || !send->is_settled);
         wait_a_little(&rounds)) {
        progress_poll();
    }
    return !atomic_exchange(&send->has_failed, false);
}

void rendezvous_end(struct side *side, MPI_Status *status, int error, struct batch *batch)
{
    (void)status, (void)error;
    batch->failed |= ((const struct send *)side->state)->has_failed;
}

/* Though its call has failed, the receiver may have the control message. If not, the slot is lost.
 */
static void abandon(struct send *send)
{
    struct slot *slot = send->use->slot;
    pthread_mutex_lock(&sender_lock);
    for (struct send **link = &first; *link != NULL; link = &(*link)->next) {
        if (*link == send) {
            unlink_at(link);
            break;
        }
    }
    device_ring_wait();
    if (send->may_have_left) {
        send->deadline = AT_ONCE;
        settle(send, AT_ONCE);
    } else {
        slot_leave_ready(slot, SLOT_IDLE);
        slot->state = SLOT_IDLE;
    }
    pthread_mutex_unlock(&sender_lock);
    while (slot->state == SLOT_CLAIMED && !has_died(slot)) {
        sched_yield();
    }
    slot_let_go(send->use);
}

void rendezvous_release(struct side *side)
{
    struct send *send = side->state;
    if (send->use != NULL) {
        abandon(send);
    }
    free(send);
}

void rendezvous_finish(void)
{
    bool are_settled = !has_work();
    for (unsigned rounds = 0; !are_settled; wait_a_little(&rounds)) {
        are_settled = true;
        pthread_mutex_lock(&sender_lock);
        device_ring_wait();
        for (struct send *send = first; send != NULL; send = send->next) {
            send->deadline = AT_ONCE;
            are_settled &= settle(send, AT_ONCE);
        }
        pthread_mutex_unlock(&sender_lock);
    }
    advance();
}
