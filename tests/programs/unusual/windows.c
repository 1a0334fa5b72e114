/* Windows and files. MPI_Finalize asks only that their operations be complete. */
#include "tests/programs/unusual/unusual.h"

static int value;

static MPI_Win new_window(void)
{
    int *base;
    MPI_Win window;
    MPI_Win_allocate(sizeof value, sizeof value, MPI_INFO_NULL, WORLD, &base, &window);
    return window;
}

/* MPICH over UCX aborts in MPI_Finalize if a window is left. */
static void leave_to_finalize(MPI_Win window)
{
    if (IS_MPICH) {
        MPI_Win_free(&window);
    }
}

CASE(last_fence_left_open)
{
    MPI_Win window = new_window();
    MPI_Win_fence(0, window);
    MPI_Put(&value, 1, MPI_INT, next_rank, 0, 1, MPI_INT, window);
    MPI_Put(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    leave_to_finalize(window);
}

CASE(several_locks)
{
    MPI_Win window = new_window();
    int targets[] = {next_rank, world_rank};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, targets[i], MPI_MODE_NOCHECK, window);
        MPI_Accumulate(&value, 1, MPI_INT, targets[i], 0, 1, MPI_INT, MPI_SUM, window);
    }
    MPI_Win_flush_local_all(window);
    for (int i = 0; i < COUNT_OF(targets); i++) {
        MPI_Win_unlock(targets[i], window);
    }
    leave_to_finalize(window);
}

CASE(locks_of_nobody)
{
    MPI_Win window = new_window();
    for (int i = 0; i < 2 && IS_MPICH; i++) { /* Open MPI refuses them */
        MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, window);
    }
    for (int i = 0; i < 2 && IS_MPICH; i++) {
        MPI_Win_unlock(MPI_PROC_NULL, window);
    }
    leave_to_finalize(window);
}

CASE(accesses_with_requests)
{
    MPI_Win window = new_window();
    MPI_Request requests[2];
    int results[2];
    MPI_Win_lock_all(0, window);
    MPI_Rget(&results[0], 1, MPI_INT, next_rank, 0, 1, MPI_INT, window, &requests[0]);
    MPI_Rget(&results[1], 1, MPI_INT, next_rank, 0, 1, MPI_INT, window, &requests[1]);
    MPI_Win_flush(next_rank, window);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(window);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    leave_to_finalize(window);
}

CASE(epochs_of_groups)
{
    MPI_Win window = new_window();
    MPI_Group all, origin, target;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &previous_rank, &origin);
    MPI_Group_incl(all, 1, &next_rank, &target);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Put(&value, 1, MPI_INT, next_rank, 0, 1, MPI_INT, window);
    MPI_Win_complete(window);
    for (int done = 0; !done;) {
        MPI_Win_test(window, &done);
    }
    MPI_Win_start(MPI_GROUP_EMPTY, 0, window);
    MPI_Win_complete(window);
    leave_to_finalize(window);
}

CASE(files)
{
    MPI_File file;
    MPI_Request request;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    CHECK(MPI_File_open(WORLD, "absent/file", mode, MPI_INFO_NULL, &file) != MPI_SUCCESS);
    CHECK_CLASS(MPI_File_open(WORLD, "file", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_iwrite_at_all(file, world_rank * 4L, &value, 1, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}
