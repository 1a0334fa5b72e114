#include "intercept/onesided/service.h"

#include "common/log.h"

#include <stdlib.h>
#include <string.h>

static void forget_layout(struct conversation *conversation)
{
    free(conversation->chunks);
    layout_release(conversation->layout);
    *conversation = (struct conversation){0};
}

static bool take_chunk(struct conversation *conversation, const struct letter *letter)
{
    const struct command *command = &letter->command;
    if (command->chunk_first == 0) {
        forget_layout(conversation);
        if ((conversation->chunks = malloc(command->layout_size)) == NULL) {
            log_error("no memory for the layout of a datatype");
            return false;
        }
    }
    memcpy(conversation->chunks + command->chunk_first, letter->payload, command->chunk_size);
    if (command->chunk_first + command->chunk_size < command->layout_size) {
        return true;
    }
    conversation->layout = layout_rebuild(conversation->chunks, command->layout_size);
    return conversation->layout != NULL;
}

/* The bounce holds the values, and after them a copy of what they were. */
static bool update(struct place place, const struct command *command, char *data,
                   struct bounce *bounce)
{
    if (!place_load(place, bounce)) {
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
    return !changed || place_store(place_part(place, 0, command->operand_bytes), bounce);
}

static bool touch(struct place place, const struct command *command, char *data)
{
    if (command->reduction.rule == RULE_KEEP) {
        return place_copy(place_in_host(data, command->bytes), place);
    }
    if (command->reduction.rule == RULE_REPLACE && !command->fetches) {
        return place_copy(place, place_in_host(data, command->bytes));
    }
    struct bounce *bounce = gpu_bounce_take(place.memory, 2 * command->bytes);
    bool updated = bounce != NULL && update(place, command, data, bounce);
    gpu_bounce_give(bounce);
    return updated;
}

static enum verdict serve_access(struct service *service, struct conversation *conversation,
                                 struct letter *letter)
{
    const struct command *command = &letter->command;
    if (command->chunk_size > 0 && !take_chunk(conversation, letter)) {
        return VERDICT_FAILED;
    }
    if (command->bytes == 0) {
        return VERDICT_DONE;
    }
    struct place *target = &conversation->target;
    /* The first piece answers for the whole, so that a bad access touches nothing. */
    if (command->first == 0) {
        target->stretch = (struct stretch){(void *)command->address,
                                           command->layout_size > 0 ? conversation->layout : NULL,
                                           0, command->total};
        enum verdict verdict = regions_locate(&service->regions, &target->stretch, &target->memory);
        if (verdict != VERDICT_DONE) {
            return verdict;
        }
    }
    return touch(place_part(*target, command->first, command->bytes), command,
                 letter->payload + command->chunk_size)
               ? VERDICT_DONE
               : VERDICT_FAILED;
}

/* Not `!=`: the MPI may be halfway through writing a far slot's counter. */
static bool has_command(const struct slot *slot)
{
    return slot->posted == slot->answered + 1;
}

static void answer(struct service *service, struct slot *slot, struct conversation *conversation)
{
    if (!has_command(slot)) {
        return;
    }
    struct letter *letter = (struct letter *)slot->letter;
    const struct command *command = &letter->command;
    if (command->verb == VERB_COUNT) {
        letter->reply = (struct reply){
            .count = atomic_fetch_add(&service->near->counters[command->address], command->total)};
    } else {
        letter->reply = (struct reply){.verdict = serve_access(service, conversation, letter)};
    }
    slot->answered++;
}

bool service_is_called(const struct service *service)
{
    for (int i = 0; i < SLOT_COUNT; i++) {
        if (has_command(&service->near->slots[i]) ||
            (service->far != NULL && has_command(&service->far->slots[i]))) {
            return true;
        }
    }
    return false;
}

void service_answer_all(struct service *service)
{
    pthread_mutex_lock(&service->mutex);
    for (int i = 0; i < SLOT_COUNT; i++) {
        answer(service, &service->near->slots[i], &service->conversations[0][i]);
        if (service->far != NULL) {
            answer(service, &service->far->slots[i], &service->conversations[1][i]);
        }
    }
    pthread_mutex_unlock(&service->mutex);
}

void service_clear(struct service *service)
{
    pthread_mutex_lock(&service->mutex);
    for (int i = 0; i < SLOT_COUNT; i++) {
        forget_layout(&service->conversations[0][i]);
        forget_layout(&service->conversations[1][i]);
    }
    regions_clear(&service->regions);
    pthread_mutex_unlock(&service->mutex);
}
