/* Slots between two ranks that are played by one process. */
#include "common/settings.h"
#include "intercept/node/slots.h"
#include "intercept/p2p/get.h"
#include "tests/support/unit/expect.h"

enum {
    SENDER,
    RECEIVER,
    TAG = 5,
    COMM = 77
};

static struct control senders;
static struct control receivers;
static const struct slot_envelope large = {RECEIVER, TAG, COMM, 100000};

static struct slot_use *send_shared(const struct slot_envelope *envelope)
{
    node.self = SENDER;
    slots_reclaim();
    struct slot_use *use = slot_take(envelope);
    if (use != NULL) {
        EXPECT(ring_take(&shared_ring, &use->extent, 1));
        use->ring = &shared_ring;
        slot_publish(use, SLOT_SHARED, use->extent.segment, use->extent.offset);
        slot_let_go(use);
    }
    node.self = RECEIVER;
    return use;
}

static void receive_all(void)
{
    for (int i = 0; i < SLOT_COUNT; i++) {
        senders.slots[i].state = SLOT_IDLE;
    }
    slots_reclaim();
    EXPECT(shared_ring.taken[0] == NULL);
}

static uint64_t cookie_of(const struct slot_use *use)
{
    uint64_t cookie;
    EXPECT(use != NULL);
    memcpy(&cookie, use->control, sizeof cookie);
    return cookie;
}

static void a_control_message_names_its_slot_twice(void)
{
    struct get get;
    for (int i = 0; i < SLOT_COUNT; i++) {
        const struct slot_use *use = send_shared(&large);
        uint64_t length = (uint64_t)control_length(large.bytes, use->index);
        EXPECT(get_from_cookie(&get, cookie_of(use)) && get.slot == use->slot &&
               get.bytes == large.bytes);
        EXPECT(get_from_length(&get, SENDER, length, TAG, COMM) && get.slot == use->slot);
        EXPECT(!get_from_cookie(&get, cookie_of(use) ^ 1 << 30));
        EXPECT(!get_from_length(&get, SENDER, length, TAG + 1, COMM));
        EXPECT(!get_from_length(&get, SENDER, length + 1, TAG, COMM));
    }
    EXPECT(send_shared(&large) == NULL);
    receive_all();
}

static void a_cookie_dies_with_its_message(void)
{
    struct get get;
    uint64_t cookie = cookie_of(send_shared(&large));
    receive_all();
    EXPECT(!get_from_cookie(&get, cookie));
    EXPECT(send_shared(&large)->index == 0 && !get_from_cookie(&get, cookie));
    receive_all();
}

static void a_slot_is_kept_until_both_sides_have_finished(void)
{
    struct slot_use *use = slot_take(&large);
    EXPECT(use != NULL && use->slot->state == SLOT_IDLE);
    EXPECT_EQUAL(send_shared(&large)->index, 1);
    EXPECT_EQUAL(send_shared(&large)->index, 2);
    slot_let_go(use);
    EXPECT_EQUAL(send_shared(&large)->index, 0);
    receive_all();
}

static void any_finished_slot_is_found_among_taken_ones(void)
{
    for (int i = 0; i < SLOT_COUNT; i++) {
        send_shared(&large);
    }
    for (int i = SLOT_COUNT - 1; i >= 0; i--) {
        senders.slots[i].state = SLOT_IDLE;
        EXPECT_EQUAL(send_shared(&large)->index, i);
        EXPECT(send_shared(&large) == NULL);
    }
    receive_all();
}

static void only_one_side_takes_a_slot_out_of_ready(void)
{
    struct slot_use *use = slot_take(&large);
    use->export = 3;
    slot_publish(use, SLOT_READY, 3, 0);
    EXPECT_EQUAL(receivers.rendezvous_coming, 1);
    use->slot->is_packed = true;
    slots_fail_unpacked();
    EXPECT(slot_leave_ready(use->slot, SLOT_CLAIMED) &&
           !slot_leave_ready(use->slot, SLOT_WITHDRAWING));
    EXPECT(use->slot->state == SLOT_CLAIMED && !use->has_lost_data);
    EXPECT_EQUAL(receivers.rendezvous_coming, 0);
    use->export = -1;
    slot_let_go(use);
    receive_all();
}

static void a_length_that_the_program_has_used_bars_its_slot(void)
{
    const struct slot_use *use = send_shared(&large);
    slots_note_plain(&(struct slot_envelope){RECEIVER, TAG, COMM, SHORTEST_CONTROL});
    EXPECT(use->index == 0 && use->slot->has_lookalike);
    receive_all();
    EXPECT_EQUAL(send_shared(&large)->index, 1);
    EXPECT_EQUAL(send_shared(&(struct slot_envelope){RECEIVER, TAG + 1, COMM, large.bytes})->index,
                 0);
    receive_all();
}

int main(void)
{
    static struct local_rank ranks[] = {{.control = &senders}, {.control = &receivers}};
    settings.assertions = true;
    node.count = 2;
    node.ranks = ranks;
    node.control = &senders;
    shared_ring.size = 2 << 20;
    a_control_message_names_its_slot_twice();
    a_cookie_dies_with_its_message();
    a_slot_is_kept_until_both_sides_have_finished();
    any_finished_slot_is_found_among_taken_ones();
    only_one_side_takes_a_slot_out_of_ready();
    a_length_that_the_program_has_used_bars_its_slot();
    return 0;
}
