/* A fixed series of calls, whose records a test can spell out. */
#include "tests/programs/windows/windows.h"

enum {
    WORD = sizeof(int64_t)
};

static void put_get_and_accumulate(struct window *window, struct buffer local)
{
    MPI_Win_fence(0, window->handle);
    MPI_Put(local.data, 2, MPI_INT64_T, next_rank, at(window, next_rank, 0), 2, MPI_INT64_T,
            window->handle);
    MPI_Accumulate(local.data, 1, MPI_INT64_T, next_rank, at(window, next_rank, 16), 1, MPI_INT64_T,
                   MPI_SUM, window->handle);
    MPI_Win_fence(0, window->handle);
    int64_t *model = model_numbers(window->memory);
    model[0] = model[2] = 10 + previous_rank;
    model[1] = 20 + previous_rank;
    CHECK_BUFFER(window->memory);

    MPI_Get(local.data + 16, 3, MPI_INT64_T, next_rank, at(window, next_rank, 0), 3, MPI_INT64_T,
            window->handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    model_numbers(local)[2] = model_numbers(local)[4] = 10 + world_rank;
    model_numbers(local)[3] = 20 + world_rank;
    CHECK_BUFFER(local);
}

static void fetch_and_swap(struct window *window, struct buffer local)
{
    MPI_Aint counter = at(window, next_rank, 24);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank, 0, window->handle);
    MPI_Fetch_and_op(local.data, local.data + 16, MPI_INT64_T, next_rank, counter, MPI_SUM,
                     window->handle);
    MPI_Win_flush(next_rank, window->handle);
    MPI_Get_accumulate(local.data + WORD, 1, MPI_INT64_T, local.data + 24, 1, MPI_INT64_T,
                       next_rank, counter, 1, MPI_INT64_T, MPI_REPLACE, window->handle);
    MPI_Win_unlock(next_rank, window->handle);
    model_numbers(local)[2] = 0;
    model_numbers(local)[3] = 10 + world_rank;
    CHECK_BUFFER(local);
    model_numbers(window->memory)[3] = 20 + previous_rank;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void get_in_a_group(struct window *window, struct buffer local)
{
    MPI_Group origins = group_of(1, &previous_rank), targets = group_of(1, &next_rank);
    MPI_Win_post(origins, 0, window->handle);
    MPI_Win_start(targets, 0, window->handle);
    MPI_Get(local.data + 16, 1, MPI_INT64_T, next_rank, at(window, next_rank, 24), 1, MPI_INT64_T,
            window->handle);
    MPI_Win_complete(window->handle);
    MPI_Win_wait(window->handle);
    model_numbers(local)[2] = 20 + world_rank;
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

/* --origin=KIND is that of the origin's buffers. */
CASE(one_of_each)
{
    struct window window = window_of_zeros(32);
    MPI_Win_set_name(window.handle, "the <first> window");
    bool is_host = !strcmp(option("origin", "device"), "host");
    struct buffer local = buffer_new(is_host ? HOST : DEVICE, 40, 1);
    set_number(local, 0, 10 + world_rank);
    set_number(local, 1, 20 + world_rank);
    put_get_and_accumulate(&window, local);
    fetch_and_swap(&window, local);
    get_in_a_group(&window, local);
    CHECK_AND_FREE(local);
    CHECK_AND_CLOSE(window);
}

CASE_ON_REQUEST(idle_flushes)
{
    struct window window = window_usual(8);
    MPI_Win_lock_all(0, window.handle);
    MPI_Put(&(int64_t){7}, 1, MPI_INT64_T, next_rank, 0, 1, MPI_INT64_T, window.handle);
    for (int i = 0; i < 1000; i++) {
        MPI_Win_flush(next_rank, window.handle);
    }
    MPI_Win_unlock_all(window.handle);
    model_numbers(window.memory)[0] = 7;
    CHECK_AND_CLOSE(window);
}
