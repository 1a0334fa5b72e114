#include "intercept/rma/am_target.h"

#include "common/log.h"

#include <stdlib.h>
#include <string.h>

static void forget_layout(struct partial_access *partial)
{
    free(partial->chunks);
    layout_release(partial->layout);
    *partial = (struct partial_access){0};
}

static bool take_chunk(struct partial_access *partial, const struct packet *packet)
{
    const struct command *command = &packet->command;
    if (command->chunk_first == 0) {
        forget_layout(partial);
        if ((partial->chunks = malloc(command->layout_size)) == NULL) {
            log_error("no memory for the layout of a datatype");
            return false;
        }
    }
    memcpy(partial->chunks + command->chunk_first, packet->payload, command->chunk_size);
    if (command->chunk_first + command->chunk_size < command->layout_size) {
        return true;
    }
    partial->layout = layout_rebuild(partial->chunks, command->layout_size);
    return partial->layout != NULL;
}

/* The bounce holds the values, and after them a copy of what they were. */
static bool update(struct region region, const struct command *command, char *data,
                   struct bounce *bounce)
{
    struct region values = region_part(region_of_bounce(bounce), 0, command->bytes);
    if (!copy_now(values, region)) {
        return false;
    }
    char *before = bounce->bytes + command->bytes;
    if (command->fetches) {
        memcpy(before, bounce->bytes, command->bytes);
    }
    bool changed = reduction_apply(command->reduction, bounce->bytes, data, command->operand_bytes);
    if (command->fetches) {
        memcpy(data, before, command->bytes);
    }
    return !changed || copy_now(region_part(region, 0, command->operand_bytes),
                                region_part(values, 0, command->operand_bytes));
}

static bool touch(struct region region, const struct command *command, char *data)
{
    if (command->reduction.rule == RULE_KEEP) {
        return copy_now(region_in_host(data, command->bytes), region);
    }
    if (command->reduction.rule == RULE_REPLACE && !command->fetches) {
        return copy_now(region, region_in_host(data, command->bytes));
    }
    struct bounce *bounce = bounce_take(region.memory, 2 * command->bytes);
    bool updated = bounce != NULL && update(region, command, data, bounce);
    bounce_give(bounce);
    return updated;
}

static enum am_status serve_access(struct am_target *am_target, struct partial_access *partial,
                                   struct packet *packet)
{
    const struct command *command = &packet->command;
    if (command->chunk_size > 0 && !take_chunk(partial, packet)) {
        return AM_FAILED;
    }
    if (command->bytes == 0) {
        return AM_DONE;
    }
    struct region *target = &partial->target;
    /* The first piece answers for the whole, so that a bad access touches nothing. */
    if (command->first == 0) {
        target->slice =
            (struct slice){(void *)command->address,
                           command->layout_size > 0 ? partial->layout : NULL, 0, command->total};
        enum am_status status =
            attachments_locate(&am_target->attachments, &target->slice, &target->memory);
        if (status != AM_DONE) {
            return status;
        }
    }
    return touch(region_part(*target, command->first, command->bytes), command,
                 packet->payload + command->chunk_size)
               ? AM_DONE
               : AM_FAILED;
}

/* Not `!=`: the MPI may be halfway through writing a remote slot's counter. */
static bool has_command(const struct am_slot *slot)
{
    return slot->posted == slot->answered + 1;
}

static void answer(struct am_target *am_target, struct am_slot *slot,
                   struct partial_access *partial)
{
    if (!has_command(slot)) {
        return;
    }
    struct packet *packet = (struct packet *)slot->packet;
    const struct command *command = &packet->command;
    if (command->opcode == OPCODE_COUNT) {
        packet->reply =
            (struct reply){.count = atomic_fetch_add(&am_target->local->counters[command->address],
                                                     command->total)};
    } else {
        packet->reply = (struct reply){.status = serve_access(am_target, partial, packet)};
    }
    slot->answered++;
}

bool am_has_packet(const struct am_target *am_target)
{
    for (int i = 0; i < AM_SLOT_COUNT; i++) {
        if (has_command(&am_target->local->slots[i]) ||
            (am_target->remote != NULL && has_command(&am_target->remote->slots[i]))) {
            return true;
        }
    }
    return false;
}

void am_answer_all(struct am_target *am_target)
{
    pthread_mutex_lock(&am_target->mutex);
    for (int i = 0; i < AM_SLOT_COUNT; i++) {
        answer(am_target, &am_target->local->slots[i], &am_target->partials[0][i]);
        if (am_target->remote != NULL) {
            answer(am_target, &am_target->remote->slots[i], &am_target->partials[1][i]);
        }
    }
    pthread_mutex_unlock(&am_target->mutex);
}

void am_target_clear(struct am_target *am_target)
{
    pthread_mutex_lock(&am_target->mutex);
    for (int i = 0; i < AM_SLOT_COUNT; i++) {
        forget_layout(&am_target->partials[0][i]);
        forget_layout(&am_target->partials[1][i]);
    }
    attachments_clear(&am_target->attachments);
    pthread_mutex_unlock(&am_target->mutex);
}
