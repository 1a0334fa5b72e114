/* The program's own messages that are as long as a control message, among live control messages.
 * Such a message bars a slot for its tag, so each trial has a new tag. */
#include "tests/programs/short_cuts/short_cuts.h"

enum {
    LONGEST = 260,
    SLOTS = 120,
    MOST_MESSAGES = 1 + LONGEST + 1 + 2 * SLOTS + 1,
    ROOM = 1000
};

enum manner {
    BY_RECEIVE,
    BY_PROBE,
    BY_MATCHED_PROBE,
    BY_PROBE_PAST_PENDING, /* only host messages are probed, and the others are left pending */
    BY_MATCHED_PROBE_PAST_PENDING, /* the other way round, so the layer receives some early */
    BY_EARLY_RECEIVE,
    MANNER_COUNT
};

struct trial {
    int tag;
    int count;
    struct piece out[MOST_MESSAGES], in[MOST_MESSAGES];
    size_t used[4];
};

/* To send from and to receive into, on the host and on the device. */
static struct buffer arenas[4];

static void arenas_make(void)
{
    for (int i = 0; i < 4; i++) {
        arenas[i] =
            buffer_new(i % 2 ? DEVICE : HOST, (size_t)MOST_MESSAGES * (ROOM + GUARD_BYTES), i);
    }
    warm_up((struct ends){arenas[1], arenas[3]});
}

static void arenas_free(void)
{
    for (int i = 0; i < 4; i++) {
        buffer_free(arenas[i]);
    }
}

static struct trial *trial_new(void)
{
    static struct trial trial;
    static int tag = 100;
    trial = (struct trial){.tag = tag++};
    return &trial;
}

static void add_with_room(struct trial *trial, enum kind kind, int bytes, int room)
{
    int i = trial->count++, from = kind == DEVICE, to = 2 + (i % 5 == 2);
    trial->out[i] = piece_cut(arenas[from], &trial->used[from], ROW, bytes);
    trial->in[i] = piece_cut(arenas[to], &trial->used[to], ROW, room);
    piece_expect(trial->out[i], bytes, seed_of(world_rank, trial->tag * MOST_MESSAGES + i));
}

static void add(struct trial *trial, enum kind kind, int bytes)
{
    add_with_room(trial, kind, bytes, trial->count % 3 ? bytes : ROOM);
}

static void add_controls(struct trial *trial, int count)
{
    for (int i = 0; i < count; i++) {
        add(trial, DEVICE, i % 2 ? 300 + i : 1 + i);
    }
}

static void store_all(void)
{
    buffer_store(arenas[0]);
    buffer_store(arenas[1]);
}

static void send_all(const struct trial *trial, MPI_Request *requests)
{
    store_all();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < trial->count; i++) {
        MPI_Isend(TO_NEXT(trial->out[i], trial->tag), &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_arrival(const struct trial *trial, int i, const MPI_Status *status)
{
    check_note("tag %d, message %d", trial->tag, i);
    CHECK_EQUAL(bytes_in(status), trial->out[i].bytes);
    piece_check(trial->in[i], trial->out[i].bytes, trial->tag * MOST_MESSAGES + i);
}

static void receive_all(const struct trial *trial, int first, enum manner manner,
                        MPI_Request *pending)
{
    bool matches = manner == BY_MATCHED_PROBE || manner == BY_MATCHED_PROBE_PAST_PENDING;
    bool passes = manner == BY_PROBE_PAST_PENDING || manner == BY_MATCHED_PROBE_PAST_PENDING;
    enum kind passed = matches ? HOST : DEVICE;
    for (int i = first; i < trial->count; i++) {
        MPI_Status status;
        MPI_Message matched;
        check_note("tag %d, message %d, manner %d", trial->tag, i, manner);
        pending[i] = MPI_REQUEST_NULL;
        if (manner == BY_EARLY_RECEIVE || (passes && trial->out[i].buffer.kind == passed)) {
            MPI_Irecv(FROM_PREVIOUS(trial->in[i], trial->tag), &pending[i]);
            continue;
        }
        if (matches) {
            MPI_Mprobe(previous_rank, trial->tag, MPI_COMM_WORLD, &matched, &status);
        } else if (manner != BY_RECEIVE) {
            MPI_Probe(previous_rank, trial->tag, MPI_COMM_WORLD, &status);
        }
        if (manner != BY_RECEIVE) {
            CHECK_EQUAL(bytes_in(&status), trial->out[i].bytes);
        }
        matches ? MPI_Mrecv(OPERAND(trial->in[i]), &matched, &status)
                : MPI_Recv(FROM_PREVIOUS(trial->in[i], trial->tag), &status);
        check_arrival(trial, i, &status);
    }
}

static void run(const struct trial *trial, enum manner manner)
{
    MPI_Request sends[MOST_MESSAGES], pending[MOST_MESSAGES];
    if (manner == BY_EARLY_RECEIVE) {
        receive_all(trial, 0, manner, pending);
    }
    send_all(trial, sends);
    if (manner != BY_EARLY_RECEIVE) {
        receive_all(trial, 0, manner, pending);
    }
    for (int i = trial->count - 1; i >= 0; i--) {
        MPI_Status status;
        if (pending[i] != MPI_REQUEST_NULL) {
            MPI_Wait(&pending[i], &status);
            check_arrival(trial, i, &status);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(trial->count, sends, MPI_STATUSES_IGNORE);
}

CASE(every_length_before_between_and_after_control_messages)
{
    arenas_make();
    for (int round = 0; round < 3 * MANNER_COUNT; round++) {
        struct trial *trial = trial_new();
        bool is_after = round % 3 == 1, is_between = round % 3 == 2;
        add(trial, HOST, ROOM);
        add_controls(trial, is_after ? SLOTS + 1 : is_between ? 4 : 0);
        for (int length = 0; length <= LONGEST; length++) {
            add(trial, HOST, length);
            add_controls(trial, is_between && length % 2);
        }
        add_controls(trial, 8);
        run(trial, round / 3);
    }
    arenas_free();
}

/* All that one call starts take their slots before any of them leaves. */
CASE(lookalikes_and_control_messages_are_started_together)
{
    arenas_make();
    for (int first_on_gpu = 0; first_on_gpu <= 8; first_on_gpu += 4) {
        struct trial *trial = trial_new();
        MPI_Request sends[MOST_MESSAGES], pending[MOST_MESSAGES];
        for (int i = 0; i <= 8; i++) {
            add_controls(trial, i == first_on_gpu ? 2 : 0);
            add(trial, HOST, 17 + 2 * i);
        }
        store_all();
        for (int i = 0; i < trial->count; i++) {
            MPI_Send_init(TO_NEXT(trial->out[i], trial->tag), &sends[i]);
        }
        MPI_Startall(trial->count, sends);
        MPI_Barrier(MPI_COMM_WORLD);
        receive_all(trial, 0, BY_PROBE, pending);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Waitall(trial->count, sends, MPI_STATUSES_IGNORE);
        for (int i = 0; i < trial->count; i++) {
            MPI_Request_free(&sends[i]);
        }
    }
    arenas_free();
}

static int class_raised;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    class_raised = error_class(*code);
}

/* MPICH then gives the room as the count, or the count of an earlier message. After a handler of
 * the program's, MPICH 5 even returns success. */
CASE(a_truncated_message_is_no_control_message)
{
    arenas_make();
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    for (int room = 55; room <= 455; room += 200) {
        struct trial *trial = trial_new();
        MPI_Request sends[MOST_MESSAGES], pending[MOST_MESSAGES];
        add_with_room(trial, HOST, ROOM, room);
        add_controls(trial, SLOTS);
        send_all(trial, sends);
        MPI_Probe(previous_rank, trial->tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        class_raised = MPI_SUCCESS;
        MPI_Recv(FROM_PREVIOUS(trial->in[0], trial->tag), MPI_STATUS_IGNORE);
        CHECK_EQUAL(class_raised, MPI_ERR_TRUNCATE);
        buffer_load(trial->in[0].buffer);
        receive_all(trial, 1, BY_RECEIVE, pending);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Waitall(trial->count, sends, MPI_STATUSES_IGNORE);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    arenas_free();
}

/* A synchronous send ends only once its receive has begun, for a control message and a lookalike
 * alike. */
CASE(a_matching_probe_ends_no_synchronous_send)
{
    enum {
        COUNT = 1 + LONGEST / 2
    };
    arenas_make();
    struct trial *trial = trial_new();
    MPI_Request sends[COUNT];
    MPI_Message messages[COUNT];
    for (int i = 0; i < COUNT; i++) {
        add_with_room(trial, i == 0 ? DEVICE : HOST, i == 0 ? ROOM : 2 * i - 1, ROOM);
        MPI_Issend(TO_NEXT(trial->out[i], trial->tag), &sends[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++) {
        MPI_Status status;
        int count;
        MPI_Mprobe(previous_rank, trial->tag, MPI_COMM_WORLD, &messages[i], &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK_EQUAL(count, trial->out[i].bytes);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    int index, has_ended;
    MPI_Testany(COUNT, sends, &index, &has_ended, MPI_STATUS_IGNORE);
    CHECK(!has_ended);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++) {
        MPI_Mrecv(OPERAND(trial->in[i]), &messages[i], MPI_STATUS_IGNORE);
    }
    MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
    arenas_free();
}
