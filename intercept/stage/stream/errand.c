#include "intercept/stage/stream/errand.h"

#include "common/log.h"
#include "intercept/stage/scope.h"
#include "intercept/stage/stream/holds.h"

#include <sched.h>
#include <stdlib.h>

#if MPI_VERSION >= 4
#define WIDEST(function) pmpi.function##_c
#define BLOCK(operand) (operand)->count, (operand)->type
#else
#define WIDEST(function) pmpi.function
#define BLOCK(operand) (int)(operand)->count, (operand)->type
#endif

enum {
    TESTS_BETWEEN_CHORES = 64
};

struct errand *errand_hold(struct errand *errand)
{
    errand->holders++;
    return errand;
}

static void drop_objects(struct errand *errand)
{
    while (errand->object_count > 0) {
        hold_drop(errand->objects[--errand->object_count]);
    }
}

static bool is_open_in_trace(const struct errand *errand)
{
    return errand->events.request != 0 || errand->events.receive_request != 0;
}

void errand_release(void *subject)
{
    struct errand *errand = subject;
    if (--errand->holders > 0) {
        return;
    }
    if (is_open_in_trace(errand)) {
        errand_conclude(errand, NULL); /* the program freed its request */
    }
    drop_objects(errand);
    staging_destroy(errand->send.staging);
    staging_destroy(errand->receive.staging);
    datatype_release(errand->type);
    courier_release(errand->courier);
    free(errand);
}

static int make_stand_in(struct errand_buffer *buffer)
{
    if (buffer->on_gpu.bytes == 0) {
        return MPI_SUCCESS;
    }
    int error = staging_create(&buffer->use, &buffer->staging);
    if (error == MPI_SUCCESS) {
        buffer->cargo = (struct cargo){buffer->staging->bounce->bytes, buffer->on_gpu.bytes};
    }
    return error;
}

void errand_prepare(void *subject)
{
    struct errand *errand = subject;
    errand->error = make_stand_in(&errand->send);
    if (errand->error == MPI_SUCCESS) {
        errand->error = make_stand_in(&errand->receive);
    }
    if (errand->error != MPI_SUCCESS) {
        pmpi.Comm_call_errhandler(errand->comm, errand->error);
    }
}

static enum path path_of(const struct errand *errand)
{
    if (errand->send.on_gpu.bytes > 0 || errand->receive.on_gpu.bytes > 0) {
        return PATH_PINNED;
    }
    return errand->details.kind != MEMORY_NONE ? PATH_DIRECT : PATH_NONE;
}

static void begin(struct errand *errand, bool blocking)
{
    staging_lay_out(errand->send.staging);
    staging_lay_out(errand->receive.staging);
    if (errand->task == TASK_RECEIVE && errand->receive.staging != NULL) {
        staging_mark(errand->receive.staging);
    }
    trace_enter(&errand->details);
    if (errand->error == MPI_SUCCESS) {
        events_begin(&errand->events, blocking);
    }
}

static struct outcome outcome_of_errand(const struct errand *errand)
{
    bool has_status = errand->task == TASK_RECEIVE;
    return outcome_of(has_status ? &errand->status : NULL, errand->error, false, has_status);
}

/* Leaves in the cargo just the bytes that the MPI wrote. */
static void settle(struct errand *errand)
{
    struct errand_buffer *buffer = &errand->receive;
    struct outcome outcome = outcome_of_errand(errand);
    if (buffer->staging != NULL) {
        if (!outcome.happened || (outcome.truncated && staging_is_still_marked(buffer->staging))) {
            buffer->cargo.size = 0;
        } else if (outcome.status != NULL && outcome.bytes < buffer->cargo.size) {
            buffer->cargo.size = outcome.bytes;
        }
        staging_collect(buffer->staging, (struct byte_range){0, buffer->cargo.size});
    }
    errand->status.MPI_ERROR = errand->error;
    if (errand->error != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING] = "";
        pmpi.Error_string(error_class_of(errand->error), text, &(int){0});
        log_error("a call that was queued on a stream has failed: %s", text);
        courier_note_error(errand->courier, errand->error);
    }
    staging_destroy(errand->send.staging);
    errand->send.staging = NULL;
    drop_objects(errand);
    errand->is_done = true;
}

static int post(struct errand *errand)
{
    if (errand->task == TASK_SEND) {
        const struct operand *send = &errand->send.operand;
        return WIDEST(Isend)(send->buffer, BLOCK(send), errand->peer, errand->tag, errand->comm,
                             &errand->request);
    }
    const struct operand *receive = &errand->receive.operand;
    return WIDEST(Irecv)(receive->buffer, BLOCK(receive), errand->peer, errand->tag, errand->comm,
                         &errand->request);
}

static int test_in_mpi(struct errand *errand, int *is_complete)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 50000000
    /* It reports success once a user's handler has seen an error, which only this call's status
     * then keeps. */
    errand->status.MPI_ERROR = MPI_SUCCESS;
    int error = pmpi.Testall(1, &errand->request, is_complete, &errand->status);
    return errand->status.MPI_ERROR != MPI_SUCCESS ? errand->status.MPI_ERROR : error;
#else
    return pmpi.Test(&errand->request, is_complete, &errand->status);
#endif
}

static bool test(struct errand *errand)
{
    if (errand->is_done) {
        return true;
    }
    if (errand->error == MPI_SUCCESS && errand->is_to_be_cancelled) {
        errand->is_to_be_cancelled = false;
        pmpi.Cancel(&errand->request);
    }
    int is_complete = 0;
    if (errand->error == MPI_SUCCESS) {
        errand->error = test_in_mpi(errand, &is_complete);
    }
    if (is_complete || errand->error != MPI_SUCCESS) {
        if (errand->peer == MPI_PROC_NULL) { /* MPICH 4.0 leaves these two as zeros */
            errand->status.MPI_SOURCE = MPI_PROC_NULL;
            errand->status.MPI_TAG = MPI_ANY_TAG;
        }
        settle(errand);
    }
    return errand->is_done;
}

/* Not by MPI_Wait, which would keep the thread that queues out of the MPI. */
void errand_await(struct errand *errand)
{
    for (unsigned tests = 1; !test(errand); tests++) {
        if (tests % TESTS_BETWEEN_CHORES == 0) {
            courier_do_chores(errand->courier);
        }
        sched_yield();
    }
}

/* Blocking, so that it matches MPI_Allreduce on a rank that has no stream. */
static void *call_allreduce(void *subject)
{
    struct errand *errand = subject;
    const struct operand *result = &errand->receive.operand;
    scope_begin_own_work();
    errand->error = WIDEST(Allreduce)(errand->send.operand.buffer, result->buffer, BLOCK(result),
                                      errand->op, errand->comm);
    return NULL;
}

static bool host_may_wait_for_any(const struct courier *courier)
{
    const struct chore *chore = courier_chores(courier);
    while (chore != NULL && ((const struct errand *)chore)->ticket_state != TICKET_OPEN) {
        chore = chore->next;
    }
    return chore != NULL;
}

/* The other ranks may join only after the host's wait for an earlier request has ended. Then a
 * second thread blocks, so that this one can complete that request. */
static void reduce(struct errand *errand)
{
    pthread_t blocked;
    if (!host_may_wait_for_any(errand->courier) ||
        thread_start(&blocked, call_allreduce, errand) != 0) {
        call_allreduce(errand);
        return;
    }
    while (pthread_tryjoin_np(blocked, NULL) != 0) {
        courier_do_chores(errand->courier);
        sched_yield();
    }
}

void errand_run(void *subject)
{
    struct errand *errand = subject;
    begin(errand, true);
    bool has_begun = errand->error == MPI_SUCCESS;
    if (has_begun && errand->task == TASK_REDUCE) {
        reduce(errand);
        settle(errand);
    } else if (has_begun) {
        errand->error = post(errand);
    }
    errand_await(errand);
    if (has_begun) {
        struct outcome outcome = outcome_of_errand(errand);
        events_end(&errand->events, true, &outcome);
    }
    trace_leave(path_of(errand));
    if (errand->given_status != NULL) {
        *errand->given_status = errand->status;
    }
}

static void complete_ticket(struct errand *errand)
{
    enum ticket_state state = TICKET_OPEN;
    if (atomic_compare_exchange_strong(&errand->ticket_state, &state, TICKET_COMPLETING)) {
        pmpi.Grequest_complete(errand->ticket);
        errand->ticket_state = TICKET_COMPLETE;
    }
}

/* The program has freed its request, and the MPI is about to end with it. */
static void end_in_trace(struct errand *errand)
{
    if (is_open_in_trace(errand)) {
        events_end(&errand->events, false,
                   &(struct outcome){.happened = errand->task == TASK_SEND});
    }
}

static bool poll_posted(struct chore *chore)
{
    struct errand *errand = (struct errand *)chore;
    if (courier_rests(errand->courier) && errand->holders == 1) {
        end_in_trace(errand);
        return false;
    }
    if (!test(errand)) {
        return false;
    }
    complete_ticket(errand);
    errand_release(errand);
    return true;
}

void errand_post(void *subject)
{
    struct errand *errand = subject;
    begin(errand, false);
    if (errand->error == MPI_SUCCESS) {
        errand->error = post(errand);
    }
    trace_leave(path_of(errand));
    errand_hold(errand)->chore.poll = poll_posted;
    courier_add_chore(errand->courier, &errand->chore);
}

enum path errand_conclude(struct errand *errand, MPI_Status *status)
{
    struct outcome outcome = outcome_of_errand(errand);
    events_end(&errand->events, false, &outcome);
    if (status != NULL) {
        *status = errand->status;
    }
    return errand->receive.on_gpu.bytes > 0 ? PATH_PINNED : PATH_NONE;
}
