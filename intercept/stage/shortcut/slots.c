#include "intercept/stage/shortcut/slots.h"

#include "common/log.h"
#include "common/map.h"
#include "common/settings.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/exports.h"
#include "trace/recorder.h"

#include <sched.h>
#include <string.h>
#include <sys/random.h>

enum {
    BAR_LISTS = 1024,
    WORD_BITS = 64,
    POSTING_PATIENCE_NS = 1000 * 1000 * 1000
};

pthread_mutex_t sender_lock = PTHREAD_MUTEX_INITIALIZER;

static struct slot_use uses[CARD_COUNT];
static bool are_taken[CARD_COUNT];
static int taken_end;
static uint64_t spilled;

/* By receiver and tag, the slots whose length the program has used: its message may be waiting
 * still, ahead of the descriptor. */
static _Atomic uint64_t barred[BAR_LISTS][(CARD_COUNT + WORD_BITS - 1) / WORD_BITS];

static _Atomic uint64_t *bar_word(const struct label *label, int slot)
{
    uint64_t list = hash_number((uint64_t)label->receiver, (uint64_t)label->tag) % BAR_LISTS;
    return &barred[list][slot / WORD_BITS];
}

static bool is_barred(const struct label *label, int slot)
{
    return descriptor_names_slot(label->bytes) && (*bar_word(label, slot) >> slot % WORD_BITS & 1);
}

static uint64_t new_ticket(int slot)
{
    static uint64_t secret;
    static uint64_t serial;
    if (serial++ == 0 && getrandom(&secret, sizeof secret, GRND_NONBLOCK) != sizeof secret) {
        secret = trace_clock();
    }
    uint64_t random = hash_number(secret, serial) | 1;
    return scramble_ticket(random << TICKET_PLACE_BITS | (uint64_t)node.self << TICKET_SLOT_BITS |
                           (uint64_t)slot);
}

void slot_give_room(struct slot_use *use)
{
    if (use->ring != NULL) {
        ring_give(use->ring, &use->extent);
    }
    if (use->export >= 0) {
        exports_let_go(use->export);
    }
    use->ring = NULL;
    use->export = -1;
}

void slot_note_spill(struct slot_use *use, uint64_t bytes)
{
    use->spilled = bytes;
    spilled += bytes;
}

bool slots_have_spilled_enough(void)
{
    return spilled >= settings.device_limit;
}

void slots_reclaim(void)
{
    int end = 0;
    for (int i = 0; i < taken_end; i++) {
        struct slot_use *use = &uses[i];
        if (are_taken[i] && !use->is_held && use->card->state == SLOT_IDLE) {
            slot_give_room(use);
            spilled -= use->spilled;
            use->spilled = 0;
            are_taken[i] = false;
        }
        end = are_taken[i] ? i + 1 : end;
    }
    taken_end = end;
}

/* Like slots_note_plain, it writes and then reads, so that one of the two sees the other. */
static bool write_card(struct slot_card *card, int slot, const struct label *label)
{
    card->ticket = 0;
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&card->has_twin, false, memory_order_relaxed);
    atomic_store_explicit(&card->is_matched, false, memory_order_relaxed);
    atomic_store_explicit(&card->filled, 0, memory_order_relaxed);
    atomic_store_explicit(&card->is_packed, false, memory_order_relaxed);
    atomic_store_explicit(&card->receiver, label->receiver, memory_order_relaxed);
    atomic_store_explicit(&card->tag, label->tag, memory_order_relaxed);
    atomic_store_explicit(&card->comm_key, label->comm_key, memory_order_relaxed);
    atomic_store_explicit(&card->bytes, label->bytes, memory_order_relaxed);
    card->ticket = new_ticket(slot);
    return !is_barred(label, slot);
}

struct slot_use *slot_take(const struct label *label)
{
    for (int i = 0; i < CARD_COUNT; i++) {
        struct slot_card *card = &node.board->slots[i];
        if (are_taken[i] || is_barred(label, i) || !write_card(card, i, label)) {
            continue;
        }
        struct slot_use *use = &uses[i];
        use->index = i;
        use->card = card;
        use->ring = NULL;
        use->export = -1;
        use->is_posted = false;
        use->is_held = true;
        use->thread = pthread_self();
        memcpy(use->descriptor, &(uint64_t){card->ticket}, TICKET_BYTES);
        are_taken[i] = true;
        taken_end = i < taken_end ? taken_end : i + 1;
        return use;
    }
    if (taken_end == 0) {
        LOG_WARNING_ONCE("the program's own messages with tag %d have had every length of a "
                         "control message, so GPU messages with that tag take no short cut",
                         label->tag);
    }
    return NULL;
}

/* A twin must not overtake the descriptor that another thread is about to send. A blocking send
 * does not say when it has done so. */
static void let_descriptor_go_first(const struct slot_use *use)
{
    uint64_t deadline = trace_clock() + POSTING_PATIENCE_NS;
    while (use->is_held && !use->is_posted && !pthread_equal(use->thread, pthread_self()) &&
           trace_clock() < deadline) {
        sched_yield();
    }
}

void slots_note_plain(const struct label *label)
{
    int slot = slot_of_length(label->bytes);
    if (slot < 0) {
        return;
    }
    atomic_fetch_or(bar_word(label, slot), UINT64_C(1) << slot % WORD_BITS);
    struct slot_card *card = &node.board->slots[slot];
    if (card->ticket != 0 && card->receiver == label->receiver && card->tag == label->tag &&
        descriptor_names_slot(card->bytes)) {
        card->has_twin = true;
        if (layer.threaded) {
            let_descriptor_go_first(&uses[slot]);
        }
    }
}
