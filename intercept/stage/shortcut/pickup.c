#include "intercept/stage/shortcut/pickup.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/stage/shortcut/imports.h"
#include "intercept/stage/shortcut/spill.h"
#include "intercept/stage/shortcut/truncation.h"
#include "intercept/stage/waiting.h"

#include <string.h>

enum {
    ROUNDS_BEFORE_RINGING = 4096
};

/* The sender may be rewriting a card that is not for this rank, so the ticket is read twice. */
static bool read_card(struct pickup *pickup, int sender, int slot, uint64_t ticket)
{
    struct slot_card *card = &node.ranks[sender].board->slots[slot];
    uint64_t bytes = card->bytes;
    bool has_twin = card->has_twin;
    if (ticket == 0 || card->state == SLOT_IDLE || card->receiver != node.self ||
        card->ticket != ticket) {
        return false;
    }
    *pickup = (struct pickup){.card = card,
                              .sender = sender,
                              .slot = slot,
                              .ticket = ticket,
                              .bytes = bytes,
                              .has_twin = has_twin};
    return true;
}

static bool is_neighbour(uint32_t sender)
{
    return sender < (uint32_t)node.count && sender != (uint32_t)node.self &&
           node.ranks[sender].board != NULL;
}

bool pickup_from_ticket(struct pickup *pickup, uint64_t ticket)
{
    uint32_t place = scramble_ticket(ticket) % (1U << TICKET_PLACE_BITS);
    uint32_t sender = place >> TICKET_SLOT_BITS;
    uint32_t slot = place % (1U << TICKET_SLOT_BITS);
    return slot < CARD_COUNT && is_neighbour(sender) &&
           node.ranks[sender].board->slots[slot].ticket == ticket &&
           read_card(pickup, (int)sender, (int)slot, ticket);
}

atomic_uint descriptors_matched;

void pickup_note_match(const struct pickup *pickup)
{
    if (!pickup->card->is_matched) {
        descriptors_matched++;
        pickup->card->is_matched = true;
    }
}

bool pickup_from_length(struct pickup *pickup, int sender, uint64_t length, int tag,
                        uint64_t comm_key)
{
    int slot = slot_of_length(length);
    if (slot < 0 || !is_neighbour((uint32_t)sender)) {
        return false;
    }
    const struct slot_card *card = &node.ranks[sender].board->slots[slot];
    uint64_t ticket = card->ticket;
    return card->tag == tag && (!card->has_twin || card->comm_key == comm_key) &&
           read_card(pickup, sender, slot, ticket) && descriptor_names_slot(pickup->bytes);
}

bool pickup_is_ripe(const struct pickup *pickup)
{
    const struct slot_card *card = pickup->card;
    uint8_t state = card->state;
    return state == SLOT_SHARED ? card->filled == pickup->bytes
                                : state == SLOT_OFFERED && card->is_packed;
}

bool pickup_claim_now(struct pickup *pickup)
{
    return pickup->card->state == SLOT_SHARED || node_end_offer(pickup->card, SLOT_CLAIMED);
}

static struct memory memory_of(const struct destination *to)
{
    return to->staging != NULL ? to->staging->parts.items[0].memory
                               : (struct memory){.kind = MEMORY_HOST, .device = -1};
}

bool destination_is_on_gpu(const struct destination *to)
{
    return memory_is_on_gpu(memory_of(to)) && !to->staging->mixed;
}

static void report_failed_sender(const struct pickup *pickup, struct gpu_batch *batch)
{
    log_error("rank %d could not read the GPU buffer of a message to this rank",
              node.ranks[pickup->sender].job_rank);
    batch->failed = true;
}

static bool wait_for_sender(const struct pickup *pickup, unsigned *rounds)
{
    return wait_for_neighbour(node.ranks[pickup->sender].address.process, rounds);
}

/* The sender is inside its call, so the wait is short. */
static void fetch_shared(const struct pickup *pickup, const struct destination *to, uint64_t bytes,
                         struct gpu_batch *batch)
{
    struct slot_card *card = pickup->card;
    struct bounce lent = node_segment(pickup->sender, (int)card->place, memory_of(to));
    lent.bytes += card->offset;
    lent.size -= card->offset;
    struct staging view = to->staging != NULL ? *to->staging : (struct staging){0};
    view.bounce = &lent;
    bool takes_chunks = to->staging == NULL || view.parts.items[0].type->layout == NULL;
    unsigned rounds = 0;
    for (uint64_t done = 0; done < bytes;) {
        uint64_t filled = smaller(card->filled, bytes);
        if (filled == bytes || (filled > done && takes_chunks)) {
            if (to->staging != NULL) {
                staging_upload(&view, (struct byte_range){done, filled}, batch);
            } else {
                memcpy(to->host + done, lent.bytes + done, filled - done);
            }
            done = filled;
        } else if (card->state == SLOT_FAILED || !wait_for_sender(pickup, &rounds)) {
            report_failed_sender(pickup, batch);
            return;
        }
    }
}

static bool copy_on_gpu(struct memory mapped, const struct stretch *from,
                        const struct destination *to, struct gpu_batch *batch)
{
    const struct part *part = &to->staging->parts.items[0];
    struct stretch own = datatype_stretch(part->type, part->address, 0, from->bytes);
    return gpu_copy_across(batch, part->memory, &own, mapped, from);
}

static void fetch_offer(const struct pickup *pickup, const struct destination *to, uint64_t bytes,
                        struct gpu_batch *batch)
{
    struct gpu_mapping mapping =
        imports_find(pickup->sender, (int)pickup->card->place, memory_of(to));
    if (mapping.address == NULL) {
        log_error("the GPU memory of rank %d cannot be mapped again after a reset",
                  node.ranks[pickup->sender].job_rank);
        batch->failed = true;
        return;
    }
    struct stretch from = {.base = mapping.address + pickup->card->offset, .bytes = bytes};
    if (destination_is_on_gpu(to) && copy_on_gpu(mapping.memory, &from, to, batch)) {
        return;
    }
    struct bounce own = {.bytes = to->host, .size = bytes, .is_lent = true};
    struct gpu_batch down = {0};
    gpu_download(&down, mapping.memory, &from, to->staging != NULL ? to->staging->bounce : &own, 0);
    if (gpu_await(&down)) {
        staging_upload(to->staging, (struct byte_range){0, bytes}, batch);
    } else {
        batch->failed = true;
    }
}

/* Returns the state in which the slot stays until it is released. */
static enum slot_state claim(const struct pickup *pickup)
{
    struct slot_card *card = pickup->card;
    unsigned rounds = 0;
    do {
        uint8_t state = card->state;
        if (state != SLOT_OFFERED && state != SLOT_WITHDRAWING) {
            return state;
        }
        if (state == SLOT_OFFERED && card->is_packed && node_end_offer(card, SLOT_CLAIMED)) {
            return SLOT_CLAIMED;
        }
        /* The sender's kernel may have found no room, and the sender be in no call that sees that.
         */
        if (rounds == ROUNDS_BEFORE_RINGING) {
            struct board *board = node.ranks[pickup->sender].board;
            board->wants_packs = true;
            sem_post(&board->doorbell);
        }
    } while (wait_for_sender(pickup, &rounds));
    return SLOT_FAILED;
}

static void release(struct gpu_sequel *sequel)
{
    ((struct pickup *)sequel)->card->state = SLOT_IDLE;
}

void pickup_fetch(struct pickup *pickup, const struct destination *to, struct gpu_batch *batch)
{
    uint64_t bytes = to->is_written ? smaller(pickup->bytes, to->room)
                                    : bytes_delivered(pickup->bytes, to->room);
    enum slot_state state = claim(pickup);
    pickup->path = state == SLOT_SPILLED ? PATH_PAGEABLE : pickup->card->path;
    if (state == SLOT_SHARED) {
        gpu_begin_joining(batch);
        fetch_shared(pickup, to, bytes, batch);
        gpu_end_joining(batch);
    } else if (state == SLOT_CLAIMED && bytes > 0) {
        fetch_offer(pickup, to, bytes, batch);
    } else if (state == SLOT_SPILLED && spill_read(pickup->sender, pickup->slot, to->host, bytes)) {
        staging_upload(to->staging, (struct byte_range){0, bytes}, batch);
    } else if (state == SLOT_SPILLED) {
        batch->failed = true;
    } else if (state == SLOT_FAILED) {
        report_failed_sender(pickup, batch);
    }
    pickup->release.run = release;
    gpu_batch_add_sequel(batch, &pickup->release);
}
