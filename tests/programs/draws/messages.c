/* Draws of point-to-point calls, between ranks 0 and 1. */
#include "tests/programs/draws/draw.h"
#include "tests/programs/support/send_mode.h"

#include <stdlib.h>

enum send_form {
    SEND,
    ISEND,
    SEND_INIT,
    SEND_FORM_COUNT
};
enum receive_form {
    IRECV,
    RECV_INIT,
    RECV,
    PROBE,
    IPROBE,
    MRECV,
    IMRECV,
    RECEIVE_FORM_COUNT
};

enum {
    BSEND_ROOM = 16 << 20
};

struct message {
    struct operand operand;
    void *address;
    int count;
    MPI_Datatype type;
    MPI_Datatype kept_type; /* for the status, since `type` may be freed in flight */
    int peer, tag;
    MPI_Comm comm;
    bool large, receiving, has_status;
};

#define ARGUMENTS(m) (m)->address, (m)->count, (m)->type, (m)->peer, (m)->tag, (m)->comm

static struct message draw_message(MPI_Datatype type, int count, int peer, int tag, bool receiving)
{
    struct message message = {.count = count,
                              .type = type,
                              .peer = peer,
                              .tag = tag,
                              .comm = MPI_COMM_WORLD,
                              .large = random_one_in(&own, 3),
                              .receiving = receiving,
                              .has_status = receiving};
    describe(", %s %d of size %d", receiving ? "room for" : "sending", count, size_of(type));
    message.operand = draw_operand(type_span(type, count), false);
    message.address = message.operand.address;
    MPI_Type_dup(type, &message.kept_type);
    return message;
}

/* Perhaps gives the message a type of its own, which may hold the buffer's address. */
static void vary_type(struct message *message)
{
    if (random_one_in(&own, 8)) {
        MPI_Aint address;
        MPI_Get_address(message->address, &address);
        MPI_Type_create_hindexed(1, &message->count, &address, message->type, &message->type);
        MPI_Type_commit(&message->type);
        message->address = MPI_BOTTOM;
        message->count = 1;
        describe(", at MPI_BOTTOM");
    } else if (random_one_in(&own, 2)) {
        MPI_Type_dup(message->type, &message->type);
    }
}

/* Frees the type that vary_type made, if it made one. */
static void free_own_type(struct message *message, const struct type_pair *pair)
{
    if (message->type != pair->types[0] && message->type != pair->types[1]) {
        free_type(&message->type);
    }
}

static void free_message(struct message *message, const struct type_pair *pair)
{
    free_own_type(message, pair);
    free_type(&message->kept_type);
    buffer_free(message->operand.buffer);
}

static void arrived(int index, const MPI_Status *status, void *context)
{
    (void)index;
    const struct message *message = context;
    transcribe_operand(message->receiving ? "the receive buffer" : "the send buffer",
                       message->operand);
    if (message->has_status) {
        transcribe_status(status, message->kept_type);
    }
    /* The buffer is the program's again, and nothing may read or write it later. */
    refill(message->operand);
}

static void finish(enum completion way, MPI_Request *request, struct message *message)
{
    complete(way, 1, request, arrived, message);
    CHECK_BUFFER(message->operand.buffer);
}

#define BY_MODE(standard, synchronous, buffered, ready, ...)                                       \
    (mode == STANDARD      ? CALL(m->large, standard, __VA_ARGS__)                                 \
     : mode == SYNCHRONOUS ? CALL(m->large, synchronous, __VA_ARGS__)                              \
     : mode == BUFFERED    ? CALL(m->large, buffered, __VA_ARGS__)                                 \
                           : CALL(m->large, ready, __VA_ARGS__))

static void post_send(struct message *m, enum mode mode, enum send_form form, MPI_Request *request)
{
    if (form == SEND) {
        BY_MODE(MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend, ARGUMENTS(m));
        arrived(0, NULL, m);
    } else if (form == ISEND) {
        BY_MODE(MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend, ARGUMENTS(m), request);
    } else {
        if (*request == MPI_REQUEST_NULL) {
            BY_MODE(MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init, ARGUMENTS(m),
                    request);
            refill(m->operand);
        }
        MPI_Start(request);
    }
}

static void post_receive(struct message *m, enum receive_form form, MPI_Request *request)
{
    MPI_Status status;
    MPI_Message matched = MPI_MESSAGE_NULL;
    for (int found = form < PROBE; !found;) {
        found = true;
        if (form == PROBE) {
            MPI_Probe(m->peer, m->tag, m->comm, &status);
        } else if (form == IPROBE) {
            MPI_Iprobe(m->peer, m->tag, m->comm, &found, &status);
        } else if (form == MRECV) {
            MPI_Mprobe(m->peer, m->tag, m->comm, &matched, &status);
        } else {
            MPI_Improbe(m->peer, m->tag, m->comm, &found, &matched, &status);
        }
    }
    if (form >= PROBE) {
        transcribe_status(&status, m->kept_type);
    }
    if (form == IRECV) {
        CALL(m->large, MPI_Irecv, ARGUMENTS(m), request);
    } else if (form == RECV_INIT) {
        if (*request == MPI_REQUEST_NULL) {
            CALL(m->large, MPI_Recv_init, ARGUMENTS(m), request);
            refill(m->operand);
        }
        MPI_Startall(1, request);
    } else if (form == IMRECV) {
        CALL(m->large, MPI_Imrecv, m->address, m->count, m->type, &matched, request);
    } else if (form == MRECV) {
        CALL(m->large, MPI_Mrecv, m->address, m->count, m->type, &matched, &status);
        arrived(0, &status, m);
    } else {
        CALL(m->large, MPI_Recv, ARGUMENTS(m), &status);
        arrived(0, &status, m);
    }
    CHECK(matched == MPI_MESSAGE_NULL);
}

/* Counts of the pair's two types. The message may be short, and end inside an element. */
static void draw_counts(const struct type_pair *pair, int *sent, int *room)
{
    int units = random_between(&shared, 0, 5);
    if (random_one_in(&shared, 20)) {
        /* Past the size up to which MPIs send eagerly. */
        units = random_between(&shared, 1, 600000) /
                (int)(type_span(pair->types[0], pair->units[0] + 1).size +
                      type_span(pair->types[1], pair->units[1] + 1).size);
    }
    /* MPICH fails when it cuts a message into fragments in the middle of a leaf. */
    int fitting = 8000 / (pair->units[0] * size_of(pair->types[0]));
    if (IS_MPICH && pair->mixed && units > fitting) {
        units = fitting;
    }
    *sent = units * pair->units[0];
    *room =
        units * pair->units[1] + (random_one_in(&shared, 3) ? random_between(&shared, 1, 3) : 0);
    if (random_one_in(&shared, 3)) {
        *sent = random_between(&shared, 0, *sent);
    }
}

static void draw_transfer(int number)
{
    enum mode mode = take_digit(&number, MODE_COUNT);
    enum send_form send_form = take_digit(&number, SEND_FORM_COUNT);
    enum receive_form receive_form = take_digit(&number, RECEIVE_FORM_COUNT);
    enum completion way = take_digit(&number, COMPLETION_COUNT);
    if (mode == READY) {
        receive_form %= RECV;
    }
    describe(" mode %d, send form %d, receive form %d, %s", mode, send_form, receive_form,
             completion_name(way));
    struct type_pair pair = draw_type_pair(draw_leaf());
    int sent, room, tag = random_between(&shared, 0, 30000);
    draw_counts(&pair, &sent, &room);
    bool sending = random_between(&shared, 0, 1) == world_rank;
    bool persistent = sending ? send_form == SEND_INIT : receive_form == RECV_INIT;
    int peer = 1 - world_rank, rounds = send_form == SEND_INIT || receive_form == RECV_INIT ? 2 : 1;
    if (!sending && random_one_in(&own, 3)) {
        peer = MPI_ANY_SOURCE;
        tag = MPI_ANY_TAG;
    }
    struct message message =
        draw_message(pair.types[!sending], sending ? sent : room, peer, tag, !sending);
    vary_type(&message);
    MPI_Request request = MPI_REQUEST_NULL;
    for (int round = 1; round <= rounds; round++) {
        if (!sending) {
            post_receive(&message, receive_form, &request);
        }
        if (mode == READY) {
            MPI_Barrier(MPI_COMM_WORLD);
        }
        if (sending) {
            post_send(&message, mode, send_form, &request);
        }
        if (persistent || round == rounds) {
            free_own_type(&message, &pair);
        }
        if (request != MPI_REQUEST_NULL) {
            finish(way, &request, &message);
        }
    }
    if (persistent) {
        MPI_Request_free(&request);
    }
    CHECK(request == MPI_REQUEST_NULL);
    free_message(&message, &pair);
    free_pair(&pair);
}

CASE(transfers)
{
    CHECK_EQUAL(world_size, 2);
    int size = BSEND_ROOM;
    void *room = malloc(size);
    MPI_Buffer_attach(room, size);
    run_draws(MODE_COUNT * SEND_FORM_COUNT * RECEIVE_FORM_COUNT * COMPLETION_COUNT * 2,
              draw_transfer);
    MPI_Buffer_detach(&room, &size);
    free(room);
}

static void exchange(struct message *out, struct message *in, bool replace, bool blocking,
                     enum completion way)
{
    MPI_Status status;
    if (blocking && replace) {
        CALL(in->large, MPI_Sendrecv_replace, in->address, in->count, in->type, out->peer, out->tag,
             in->peer, in->tag, in->comm, &status);
    } else if (blocking) {
        CALL(in->large, MPI_Sendrecv, out->address, out->count, out->type, out->peer, out->tag,
             ARGUMENTS(in), &status);
    }
    if (blocking) {
        arrived(0, &status, in);
        return;
    }
#if MPI_VERSION >= 4
    MPI_Request request;
    if (replace) {
        CALL(in->large, MPI_Isendrecv_replace, in->address, in->count, in->type, out->peer,
             out->tag, in->peer, in->tag, in->comm, &request);
    } else {
        CALL(in->large, MPI_Isendrecv, out->address, out->count, out->type, out->peer, out->tag,
             ARGUMENTS(in), &request);
    }
    /* MPICH leaves that of an earlier request in this status. */
    in->has_status = !IS_MPICH;
    finish(way, &request, in);
#else
    (void)way;
#endif
}

static void draw_exchange(int number)
{
    enum {
        OTHER,
        SELF,
        ONE_WAY,
        PARTNER_COUNT
    };
    bool replace = take_digit(&number, 2);
    bool blocking = MPI_VERSION < 4 || take_digit(&number, 2);
    int partner = take_digit(&number, PARTNER_COUNT);
    enum completion way = take_digit(&number, COMPLETION_COUNT);
    describe(" replace %d, blocking %d, partner %d, %s", replace, blocking, partner,
             completion_name(way));
    /* MPICH's Isendrecv frees a derived type that it does not own. */
    bool any_type = blocking;
    struct type_pair pair = any_type ? draw_type_pair(draw_leaf()) : integer_pair(9);
    int sent, room;
    draw_counts(&pair, &sent, &room);
    int to = partner == SELF ? world_rank : 1 - world_rank, from = to;
    if (partner == ONE_WAY) {
        *(world_rank == 0 ? &from : &to) = MPI_PROC_NULL;
    }
    struct message out = draw_message(pair.types[0], sent, to, 7, false);
    struct message in = draw_message(pair.types[1], room, from, 7, true);
    if (any_type) {
        vary_type(&out);
        vary_type(&in);
    }
    exchange(&out, &in, replace, blocking, way);
    CHECK_BUFFER(out.operand.buffer);
    free_message(&out, &pair);
    free_message(&in, &pair);
    free_pair(&pair);
}

CASE(exchanges)
{
    CHECK_EQUAL(world_size, 2);
    run_draws(500, draw_exchange);
}
