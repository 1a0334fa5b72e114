/* An access as active messages, which the target's helper thread carries out. */
#include "common/log.h"
#include "intercept/copy/pipeline.h"
#include "intercept/rma/am_origin.h"
#include "intercept/rma/issue.h"
#include "intercept/rma/protocols.h"

#include <inttypes.h>
#include <string.h>

enum {
    COMPARE_ROOM = 256,               /* past the data; more than the largest element */
    LONGEST_HEADER = PAYLOAD_SIZE / 8 /* a longer layout goes in packets of its own */
};

/* Sends the next `chunk_size` bytes of the layout, and the data that lie behind them in the packet.
 */
static enum am_status send_packet(struct am_origin *am, struct command *command, const char *layout,
                                  uint64_t data_bytes)
{
    if (command->chunk_size > 0) {
        memcpy(am->packet->payload, layout + command->chunk_first, command->chunk_size);
    }
    am->packet->command = *command;
    am->packet->reply = (struct reply){0};
    am_exchange(am, command->chunk_size + data_bytes,
                command->fetches ? command->chunk_size + command->bytes : 0);
    command->chunk_first += command->chunk_size;
    enum am_status status = (enum am_status)am->packet->reply.status;
    if (status == AM_FAILED) {
        log_error("rank %d of the window could not carry out an access", am->target);
    }
    return status;
}

static enum am_status send_data(struct am_origin *am, struct command *command, const char *layout,
                                const struct rma_op *op, const struct chunk *chunk)
{
    command->chunk_size = command->layout_size - command->chunk_first;
    command->first = chunk->first;
    command->bytes = chunk->bytes;
    command->operand_bytes = region_part(op->origin, chunk->first, chunk->bytes).slice.bytes;
    char *data = am->packet->payload + command->chunk_size;
    memcpy(data, chunk->data, command->operand_bytes);
    uint64_t compared = op->compare.slice.bytes;
    if (!copy_now(region_in_host(data + command->operand_bytes, compared), op->compare)) {
        return AM_FAILED;
    }
    enum am_status status = send_packet(am, command, layout, command->operand_bytes + compared);
    if (status == AM_DONE && op->fetches) {
        memcpy(chunk->data, data, chunk->bytes);
    }
    return status;
}

static enum am_status send_packets(struct rma_context *rma, int rank, const struct rma_op *op,
                                   struct slice target)
{
    size_t layout_size = 0;
    const char *layout = target.layout ? layout_serialise(target.layout, &layout_size) : "";
    struct command command = {.opcode = OPCODE_ACCESS,
                              .fetches = op->fetches,
                              .reduction = op->reduction,
                              .address = (uintptr_t)target.base,
                              .total = target.bytes,
                              .layout_size = layout_size};
    struct am_origin am;
    if (!am_begin(&am, rma, rank,
                  smaller(layout_size + target.bytes + COMPARE_ROOM, PAYLOAD_SIZE))) {
        return AM_FAILED;
    }
    enum am_status status = AM_DONE;
    while (status == AM_DONE && layout_size - command.chunk_first > LONGEST_HEADER) {
        command.chunk_size = smaller(layout_size - command.chunk_first, PAYLOAD_SIZE);
        status = send_packet(&am, &command, layout, 0);
    }
    uint64_t room = PAYLOAD_SIZE - (op->compare.slice.bytes > 0 ? COMPARE_ROOM : 0) -
                    (layout_size - command.chunk_first);
    struct pipeline pipeline = {.from = op->origin,
                                .to = op->result,
                                .bytes = target.bytes,
                                .chunk_size = room - room % op->reduction.size};
    for (struct chunk *chunk; status == AM_DONE && (chunk = pipeline_next(&pipeline)) != NULL;) {
        status = send_data(&am, &command, layout, op, chunk);
        chunk->bytes = status == AM_DONE ? chunk->bytes : 0;
    }
    am_end(&am);
    return pipeline_finish(&pipeline) ? status : AM_FAILED;
}

static int start(struct query *query)
{
    const struct access_query *asked = (const struct access_query *)query;
    struct rma_context *rma = asked->window->rma;
    uintptr_t base = asked->window->is_emulated ? rma->peers[query->peer].base : 0;
    enum am_status status =
        send_packets(rma, query->peer, asked->op, access_target_at(asked, base));
    if (status == AM_FOR_MPI) {
        return decline(query, "the target is host memory");
    }
    if (status == AM_MIXED) {
        return ISSUE_MIXED;
    }
    call_took(asked->call, PATH_MAILBOX);
    if (status == AM_OUT_OF_RANGE) {
        log_error("an access at address %#" PRIx64 " reaches outside the memory that rank %d has "
                  "attached to the window",
                  (uint64_t)asked->access->displacement, query->peer);
        return MPI_ERR_RMA_RANGE;
    }
    return status == AM_DONE ? MPI_SUCCESS : MPI_ERR_OTHER;
}

const struct protocol mailbox_access = {.name = "mailbox", .start = start};
