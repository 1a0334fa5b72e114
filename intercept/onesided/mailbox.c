#include "intercept/onesided/mailbox.h"

#include "intercept/stage/errors.h"
#include "intercept/stage/layer.h"

#include <stdlib.h>

/* `field` is the offset of one of the slot's counters. */
static uint64_t add(const struct turn *turn, size_t field, uint64_t amount)
{
    if (turn->near != NULL) {
        _Atomic uint64_t *counter = (_Atomic uint64_t *)((char *)turn->near + field);
        return amount != 0 ? atomic_fetch_add(counter, amount) : atomic_load(counter);
    }
    uint64_t before = 0;
    pmpi.Fetch_and_op(&amount, &before, MPI_UINT64_T, turn->target, turn->far + (MPI_Aint)field,
                      amount != 0 ? MPI_SUM : MPI_NO_OP, turn->ferry->segment->far_window);
    pmpi.Win_flush(turn->target, turn->ferry->segment->far_window);
    return before;
}

/* The target writes these counters behind the MPI's back, and an atomic read may store what it
 * read.
 */
static uint64_t get_counter(const struct ferry *ferry, int target, MPI_Aint place)
{
    uint64_t count = 0;
    pmpi.Get(&count, 1, MPI_UINT64_T, target, place, 1, MPI_UINT64_T, ferry->segment->far_window);
    pmpi.Win_flush(target, ferry->segment->far_window);
    return count;
}

static uint64_t count_answers(const struct turn *turn)
{
    MPI_Aint place = turn->far + (MPI_Aint)offsetof(struct slot, answered);
    return turn->near != NULL ? turn->near->answered
                              : get_counter(turn->ferry, turn->target, place);
}

static void take_slot(struct turn *turn, struct ferry *ferry, int target, struct letter *copy)
{
    int index = ferry->rank % SLOT_COUNT;
    struct near_block *near = ferry->peers[target].near;
    *turn = (struct turn){.ferry = ferry, .target = target, .letter = copy};
    if (near != NULL) {
        turn->near = &near->slots[index];
        turn->letter = (struct letter *)turn->near->letter;
    } else {
        turn->far = ferry->peers[target].far + (MPI_Aint)(offsetof(struct far_block, slots) +
                                                          (size_t)index * sizeof(struct slot));
    }
    uint64_t ticket = add(turn, offsetof(struct slot, tickets), 1);
    for (unsigned rounds = 0; add(turn, offsetof(struct slot, serving), 0) != ticket;) {
        wait_a_little(&rounds);
    }
}

static void leave_slot(const struct turn *turn)
{
    add(turn, offsetof(struct slot, serving), 1);
}

bool turn_begin(struct turn *turn, struct ferry *ferry, int target, size_t most_payload)
{
    struct letter *copy = NULL;
    if (ferry->peers[target].near == NULL && (copy = malloc(sizeof *copy + most_payload)) == NULL) {
        error_out_of_memory();
        return false;
    }
    take_slot(turn, ferry, target, copy);
    return true;
}

void turn_end(struct turn *turn)
{
    leave_slot(turn);
    if (turn->near == NULL) {
        free(turn->letter);
    }
}

void turn_exchange(struct turn *turn, size_t sent, size_t wanted)
{
    struct ferry *ferry = turn->ferry;
    int target = turn->target;
    MPI_Aint letter = turn->far + (MPI_Aint)offsetof(struct slot, letter);
    if (turn->near == NULL) {
        int size = (int)(sizeof(struct letter) + sent);
        pmpi.Put(turn->letter, size, MPI_BYTE, target, letter, size, MPI_BYTE,
                 ferry->segment->far_window);
        pmpi.Win_flush(target, ferry->segment->far_window);
    }
    uint64_t number = add(turn, offsetof(struct slot, posted), 1) + 1;
    if (target == ferry->rank) {
        service_answer_all(ferry->service);
    } else if (turn->near != NULL) {
        helper_wake(ferry->segment->near[target]);
    }
    for (unsigned rounds = 0; count_answers(turn) != number;) {
        if (turn->near == NULL) {
            wait_a_little(&rounds);
        } else if (!wait_for_neighbour(ferry->segment->addresses[target].process, &rounds)) {
            turn->letter->reply.verdict = VERDICT_FAILED;
            return;
        }
    }
    if (turn->near == NULL) {
        size_t reply = offsetof(struct letter, reply);
        int size = (int)(sizeof(struct letter) - reply + wanted);
        pmpi.Get((char *)turn->letter + reply, size, MPI_BYTE, target, letter + (MPI_Aint)reply,
                 size, MPI_BYTE, ferry->segment->far_window);
        pmpi.Win_flush(target, ferry->segment->far_window);
    }
}

uint64_t mailbox_read(const struct ferry *ferry, int target, int counter)
{
    const struct peer *peer = &ferry->peers[target];
    return peer->near != NULL
               ? peer->near->counters[counter]
               : get_counter(ferry, target, peer->far + far_counter_offset((size_t)counter));
}

uint64_t mailbox_count(struct ferry *ferry, int target, int counter, uint64_t amount)
{
    struct near_block *near = ferry->peers[target].near;
    if (near != NULL) {
        return amount != 0 ? atomic_fetch_add(&near->counters[counter], amount)
                           : atomic_load(&near->counters[counter]);
    }
    struct letter letter = {
        .command = {.verb = VERB_COUNT, .address = (uint64_t)counter, .total = amount}};
    struct turn turn;
    take_slot(&turn, ferry, target, &letter);
    turn_exchange(&turn, 0, 0);
    leave_slot(&turn);
    return letter.reply.count;
}
