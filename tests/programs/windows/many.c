/* Numbers of windows and of regions at which a cost for each would show. */
#include "tests/programs/windows/windows.h"

#include <dirent.h>
#include <time.h>

static int thread_count(void)
{
    struct dirent **entries;
    int count = scandir("/proc/self/task", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        free(entries[i]);
    }
    free(entries);
    return count;
}

static MPI_Win window_at(struct buffer memory, int index)
{
    MPI_Win win;
    MPI_Win_create(memory.data + 8 * (size_t)index, 8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    return win;
}

static void add_one(MPI_Win win, struct buffer memory, int index)
{
    MPI_Win_fence(0, win);
    MPI_Accumulate(&(int64_t){1}, 1, MPI_INT64_T, next_rank, 0, 1, MPI_INT64_T, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    model_numbers(memory)[index]++;
}

/* MPICH has 2,048 communicators, and each window takes one. Some windows are made again, in the
 * place of others that have been used. */
CASE_ON_REQUEST(many_windows_at_once)
{
    int count = (int)option_number("windows", 1100);
    struct buffer memory = buffer_new(DEVICE, 8 * (size_t)count, 1);
    MPI_Win *wins = calloc(count, sizeof(MPI_Win));
    int threads = thread_count();
    for (int i = 0; i < count; i++) {
        wins[i] = window_at(memory, i);
    }
    CHECK(thread_count() - threads < 10 + count / 20);
    for (int i = 0; i < count; i += i < count - 20 ? 19 : 1) {
        add_one(wins[i], memory, i);
        MPI_Win_free(&wins[i]);
        wins[i] = window_at(memory, i);
        add_one(wins[i], memory, i);
    }
    for (int i = 0; i < count; i++) {
        MPI_Win_free(&wins[i]);
    }
    free(wins);
    CHECK_AND_FREE(memory);
}

static double seconds_for_regions(int count)
{
    struct buffer memory = buffer_new(DEVICE, 8 * (size_t)count, 1);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_lock_all(0, win);
    clock_t start = clock();
    for (size_t i = 0; i < (size_t)count; i++) {
        MPI_Win_attach(win, memory.data + 8 * i, 8);
    }
    int64_t *all = calloc(count, 8);
    MPI_Get(all, count, MPI_INT64_T, 0, (MPI_Aint)memory.data, count, MPI_INT64_T, win);
    MPI_Win_flush(0, win);
    for (size_t i = 0; i < (size_t)count; i++) {
        MPI_Win_detach(win, memory.data + 8 * i);
    }
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    CHECK(memcmp(all, memory.model, memory.size) == 0);
    free(all);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    buffer_free(memory);
    return seconds;
}

/* A scan of the regions in each call would make it a hundred times. */
CASE_ON_REQUEST(ten_times_the_regions_take_about_ten_times_as_long)
{
    double few = seconds_for_regions(3000), many = seconds_for_regions(30000);
    check_note("%.3f s and %.3f s", few, many);
    CHECK(many < 30 * few + 0.1);
}
