#include "tests/programs/untidy/untidy.h"

#include <setjmp.h>
#include <stdlib.h>

static int callbacks;

static int swap_on_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    swap_buffers(MPI_COMM_WORLD, 5000);
    callbacks++;
    return MPI_SUCCESS;
}

/* Its call returns straight into the MPI. */
/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes) */
__attribute__((optimize("O2"))) static int meet_on_deletion(MPI_Comm comm, int key, void *value,
                                                            void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return MPI_Barrier(MPI_COMM_WORLD);
}

static void attach(MPI_Comm comm, MPI_Comm_delete_attr_function *on_deletion)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_free_keyval(&key);
}

/* The other ranks make the same calls outside any callback. */
CASE(one_rank_communicates_in_callbacks)
{
    MPI_Comm first, second;
    MPI_Comm_dup(MPI_COMM_SELF, &first);
    MPI_Comm_dup(MPI_COMM_SELF, &second);
    if (world_rank == 0) {
        attach(first, swap_on_deletion);
        attach(second, meet_on_deletion);
    } else {
        swap_buffers(MPI_COMM_WORLD, 5000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
}

static void check_callbacks(void)
{
    CHECK_EQUAL(callbacks, 2);
}

CASE_ON_REQUEST(callbacks_communicate_in_finalize)
{
    attach(MPI_COMM_WORLD, swap_on_deletion);
    attach(MPI_COMM_SELF, swap_on_deletion);
    callbacks = 0;
    afterwards = check_callbacks;
}

static jmp_buf landing;

static void swap_on_error(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm == MPI_COMM_WORLD && error_class(*code) == MPI_ERR_COUNT);
    swap_buffers(MPI_COMM_WORLD, 5000);
}

static void jump_on_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    longjmp(landing, 1);
}

static void finalize_on_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    swap_buffers(MPI_COMM_WORLD, 5000);
    exit(MPI_Finalize());
}

static void handle_with(MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
}

CASE(one_rank_communicates_in_an_error_handler)
{
    handle_with(swap_on_error);
    if (world_rank == 0) {
        MPI_Send(&callbacks, -1, MPI_INT, next_rank, 0, MPI_COMM_WORLD);
    } else {
        swap_buffers(MPI_COMM_WORLD, 5000);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The other request of the wait that failed must still get its data. */
CASE(an_error_handler_jumps_out_of_a_wait)
{
    static MPI_Request requests[2];
    struct buffer out = buffer_new(chosen_kind(), 1000, world_rank),
                  in = buffer_new(chosen_kind(), 1000, 9);
    char too_short[2], too_long[4] = "abc";
    int index;
    MPI_Irecv(too_short, sizeof too_short, MPI_BYTE, previous_rank, 1, MPI_COMM_WORLD,
              &requests[0]);
    MPI_Irecv(in.data, 1000, MPI_BYTE, previous_rank, 2, MPI_COMM_WORLD, &requests[1]);
    MPI_Send(too_long, sizeof too_long, MPI_BYTE, next_rank, 1, MPI_COMM_WORLD);
    handle_with(jump_on_error);
    if (setjmp(landing) == 0) {
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        FAIL("the handler has not run");
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(out.data, 1000, MPI_BYTE, next_rank, 2, MPI_COMM_WORLD);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    buffer_expect(in, 0, 1000, previous_rank);
    CHECK_AND_FREE(in);
    buffer_free(out);
}

CASE_ON_REQUEST(an_error_handler_ends_the_program)
{
    handle_with(finalize_on_error);
    MPI_Bcast(&callbacks, -1, MPI_INT, 0, MPI_COMM_WORLD);
    FAIL("the handler has returned");
}
