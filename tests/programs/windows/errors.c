/* Calls that must fail once, through the window's handler, and touch nothing. */
#include "tests/programs/windows/windows.h"

#include <limits.h>

enum {
    SIZE = 600000 /* more than one command carries */
};

static struct window window;
static struct buffer local;
static int times_raised, class_raised;

static void on_error(MPI_Win *win, int *code, ...)
{
    CHECK(*win == window.handle);
    times_raised++;
    class_raised = error_class(*code);
}

#define CHECK_RAISES(call, class)                                                                  \
    (times_raised = 0, CHECK_CLASS(call, class), CHECK_EQUAL(times_raised, 1),                     \
     CHECK_EQUAL(class_raised, class))

static MPI_Win begin(void)
{
    window = window_usual(SIZE);
    local = buffer_new(DEVICE, 2 * (size_t)SIZE, 1);
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(window.handle, handler);
    MPI_Errhandler_free(&handler);
    return window.handle;
}

static void end(void)
{
    CHECK_AND_FREE(local);
    CHECK_AND_CLOSE(window);
}

static void try_arrays(int rank, MPI_Aint place, int bytes, int count, MPI_Datatype type, int class)
{
    MPI_Win win = window.handle;
    char *out = local.data, *in = local.data + SIZE;
    int ints = bytes / 4;
    MPI_Request request;
    CHECK_RAISES(MPI_Put(out, ints, MPI_INT, rank, place, count, type, win), class);
    CHECK_RAISES(MPI_Get(in, ints, MPI_INT, rank, place, count, type, win), class);
    CHECK_RAISES(MPI_Rget(in, ints, MPI_INT, rank, place, count, type, win, &request), class);
    CHECK_RAISES(MPI_Accumulate(out, ints, MPI_INT, rank, place, count, type, MPI_SUM, win), class);
    CHECK_RAISES(MPI_Get_accumulate(out, ints, MPI_INT, in, ints, MPI_INT, rank, place, count, type,
                                    MPI_SUM, win),
                 class);
}

static void try_every_call(int rank, MPI_Aint place, int class)
{
    MPI_Win win = window.handle;
    char *out = local.data, *in = local.data + SIZE;
    try_arrays(rank, place, 4, 1, MPI_INT, class);
    CHECK_RAISES(MPI_Fetch_and_op(out, in, MPI_INT, rank, place, MPI_SUM, win), class);
    CHECK_RAISES(MPI_Compare_and_swap(out, out + 4, in, MPI_INT, rank, place, win), class);
}

CASE_ON_REQUEST(accesses_outside_the_window)
{
    MPI_Win win = begin();
    MPI_Datatype wide, backwards;
    MPI_Type_vector(2, 1, SIZE / 4, MPI_INT, &wide);
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&wide);
    MPI_Type_commit(&backwards);
    MPI_Win_lock_all(0, win);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Aint base = at(&window, rank, 0);
        const MPI_Aint places[] = {base + SIZE, base + SIZE - 3, base - 1, LONG_MAX - 1, LONG_MIN};
        for (int i = 0; i < COUNT_OF(places); i++) {
            check_note("rank %d, place %d", rank, i);
            bool is_negative = places[i] < 0 && !window.is_dynamic;
            try_every_call(rank, places[i], is_negative ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE);
        }
        try_arrays(rank, base + 4, SIZE, SIZE / 4, MPI_INT, MPI_ERR_RMA_RANGE);
        try_arrays(rank, base, 8, 1, wide, MPI_ERR_RMA_RANGE);
        try_arrays(rank, base, 8, 1, backwards, MPI_ERR_RMA_RANGE);
    }
    MPI_Win_unlock_all(win);
    MPI_Type_free(&wide);
    MPI_Type_free(&backwards);
    end();
}

CASE_ON_REQUEST(accesses_outside_an_epoch)
{
    MPI_Win win = begin();
    MPI_Aint place = at(&window, next_rank, 0);
    try_every_call(next_rank, place, MPI_ERR_RMA_SYNC);

    MPI_Win_fence(0, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    try_every_call(next_rank, place, MPI_ERR_RMA_SYNC);

    MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, win);
    try_every_call(next_rank, place, MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(world_rank, win);
    try_every_call(world_rank, at(&window, world_rank, 0), MPI_ERR_RMA_SYNC);

    MPI_Group self = group_of(1, &world_rank);
    MPI_Win_post(self, 0, win);
    MPI_Win_start(self, 0, win);
    try_every_call(next_rank, place, MPI_ERR_RMA_SYNC);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    try_every_call(world_rank, at(&window, world_rank, 0), MPI_ERR_RMA_SYNC);
    MPI_Group_free(&self);
    end();
}

static void add_nothing(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
}

CASE_ON_REQUEST(bad_arguments)
{
    MPI_Win win = begin();
    char *out = local.data, *in = local.data + SIZE;
    int rank = next_rank;
    MPI_Aint place = at(&window, rank, 0);
    MPI_Op own;
    MPI_Op_create(add_nothing, true, &own);
    MPI_Win_fence(0, win);
    CHECK_RAISES(MPI_Put(out, -1, MPI_INT, rank, place, 1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_RAISES(MPI_Put(out, 1, MPI_INT, rank, place, 1, MPI_DATATYPE_NULL, win), MPI_ERR_TYPE);
    CHECK_RAISES(MPI_Put(NULL, 1, MPI_INT, rank, place, 1, MPI_INT, win), MPI_ERR_BUFFER);
    CHECK_RAISES(MPI_Put(out, 2, MPI_INT, rank, place, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_RAISES(MPI_Get(in, 1, MPI_INT, rank, place, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_RAISES(MPI_Accumulate(out, 1, MPI_INT, rank, place, 1, MPI_INT, own, win), MPI_ERR_OP);
    CHECK_RAISES(MPI_Accumulate(out, 1, MPI_INT, rank, place, 1, MPI_INT, MPI_NO_OP, win),
                 MPI_ERR_OP);
    CHECK_RAISES(MPI_Fetch_and_op(out, in, MPI_FLOAT, rank, place, MPI_BAND, win), MPI_ERR_OP);
    CHECK_RAISES(MPI_Accumulate(out, 1, MPI_INT, rank, place, 1, MPI_FLOAT, MPI_SUM, win),
                 MPI_ERR_TYPE);
    CHECK_RAISES(MPI_Compare_and_swap(out, out, in, MPI_DOUBLE, rank, place, win), MPI_ERR_TYPE);
    MPI_Win_fence(0, win);
    MPI_Op_free(&own);
    end();
}

/* The MPI judges those of a dynamic window. */
CASE_ON_REQUEST(epochs_out_of_turn)
{
    MPI_Win win = begin();
    CHECK_RAISES(MPI_Win_unlock(next_rank, win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_flush(next_rank, win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_lock(MPI_LOCK_SHARED, world_size, 0, win), MPI_ERR_RANK);
    MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, win);
    try_every_call(world_size, 0, MPI_ERR_RANK);
    CHECK_RAISES(MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(next_rank, win);
    end();
}

/* Leaves the class of each call in a row of `classes`, and returns how many there are. */
static int make_bad_calls(enum kind kind, int *classes)
{
    int count = 0;
#define NOTE(call) (classes[count++] = error_class(call))
    window = window_open(kind, 64, 1, windows_are_dynamic());
    local = buffer_new(kind, 64, 1);
    MPI_Win win = window.handle;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Aint place = at(&window, next_rank, 0);
    MPI_Datatype derived;
    MPI_Type_contiguous(1, MPI_INT, &derived);
    char *out = local.data;
    NOTE(MPI_Win_lock(-5, next_rank, 0, win));
    NOTE(MPI_Win_lock(-5, MPI_PROC_NULL, 0, win));
    NOTE(MPI_Win_lock(MPI_LOCK_SHARED, next_rank, MPI_MODE_NOPUT, win));
    NOTE(MPI_Win_lock_all(MPI_MODE_NOPUT, win));
    NOTE(MPI_Win_unlock(MPI_PROC_NULL, win));
    NOTE(MPI_Put(out, -1, MPI_INT, next_rank, place, 1, MPI_INT, win));
    if (IS_MPICH) { /* in Open MPI it depends on the component */
        NOTE(MPI_Win_sync(win));
    }
    MPI_Win_lock_all(0, win);
    NOTE(MPI_Put(out, -1, MPI_INT, MPI_PROC_NULL, place, 1, MPI_INT, win));
    NOTE(MPI_Get(out, 1, derived, MPI_PROC_NULL, place, 1, MPI_INT, win));
    NOTE(MPI_Accumulate(out, 1, MPI_INT, MPI_PROC_NULL, place, 1, MPI_INT, MPI_OP_NULL, win));
    NOTE(MPI_Put(out, 0, derived, next_rank, place, 0, MPI_INT, win));
    NOTE(MPI_Get(out, 0, MPI_INT, next_rank, place, 0, MPI_DATATYPE_NULL, win));
    if (!window.is_dynamic) {
        NOTE(MPI_Put(out, 1, MPI_INT, next_rank, -4, 1, MPI_INT, win));
    }
    MPI_Type_commit(&derived);
    if (IS_MPICH) { /* Open MPI does not look */
        NOTE(MPI_Fetch_and_op(out, out + 4, derived, next_rank, place, MPI_SUM, win));
        NOTE(MPI_Compare_and_swap(out, NULL, out + 4, MPI_INT, next_rank, place, win));
    }
    MPI_Win_unlock_all(win);
    MPI_Type_free(&derived);
    end();
    return count;
}

CASE_ON_REQUEST(bad_calls_get_the_class_that_they_get_on_the_host)
{
    int on_host[20], on_gpu[20];
    int count = make_bad_calls(HOST, on_host);
    make_bad_calls(DEVICE, on_gpu);
    for (int i = 0; i < count; i++) {
        check_note("call %d", i);
        CHECK_EQUAL(on_gpu[i], on_host[i]);
    }
}

CASE_ON_REQUEST(only_a_fence_ends_the_epoch_of_one)
{
    MPI_Win win = begin();
    MPI_Win_fence(0, win);
    MPI_Put(local.data, 0, MPI_INT, next_rank, 0, 0, MPI_INT, win);
    CHECK_RAISES(MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_RAISES(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, win), MPI_SUCCESS);
    MPI_Win_unlock(next_rank, win);
    end();
}

CASE_ON_REQUEST(a_rank_without_memory_has_no_byte_in_range)
{
    window = window_open(DEVICE, world_rank == 0 ? 0 : 8, 1, false);
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window.handle);
    CHECK_CLASS(MPI_Put("x", 1, MPI_CHAR, 0, 0, 1, MPI_CHAR, window.handle), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, window.handle);
    CHECK_AND_CLOSE(window);
}

/* Rank 1's driver fails its next download, which is the helper's. */
CASE_ON_REQUEST(a_failure_at_the_target_reaches_the_origin)
{
    MPI_Win win = begin();
    int64_t one = 1, fetched = -1;
    if (world_rank == 1) {
        SIM(sim_fail)("cuMemcpyDtoHAsync:1");
    }
    MPI_Win_fence(0, win);
    if (world_rank == 0) {
        MPI_Aint place = at(&window, 1, 0);
        CHECK_RAISES(MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, 1, place, MPI_SUM, win),
                     MPI_ERR_OTHER);
        CHECK_EQUAL(fetched, -1);
        MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, 1, place, MPI_SUM, win);
    }
    MPI_Win_fence(0, win);
    if (world_rank == 1) {
        model_numbers(window.memory)[0]++;
    }
    end();
}
