/* Rank 0 calls a put before rank 1 has attached its first GPU memory. Only the epoch keeps the put
 * out until then. For three ranks. */
#include "tests/programs/windows/windows.h"

#include <unistd.h>

enum gate {
    FENCE,
    POST,
    TARGETS_LOCK,
    THIRD_RANKS_LOCK,
    GATE_COUNT
};

static void put_early(enum gate gate, bool locks_all, MPI_Aint place, MPI_Win win)
{
    const int64_t seven = 7;
    MPI_Group target = group_of(1, (int[]){1});
    if (gate == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (gate == POST) {
        MPI_Win_start(target, 0, win);
    } else {
        locks_all ? MPI_Win_lock_all(0, win) : MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    }
    MPI_Put(&seven, 1, MPI_INT64_T, 1, place, 1, MPI_INT64_T, win);
    if (gate == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (gate == POST) {
        MPI_Win_complete(win);
    } else {
        locks_all ? MPI_Win_unlock_all(win) : MPI_Win_unlock(1, win);
    }
    MPI_Group_free(&target);
}

/* The wait only gives a fault its chance to show. The MPI may deliver the put meanwhile. */
static void attach_late(struct buffer memory, MPI_Win win)
{
    for (int i = 0; i < 20; i++) {
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        usleep(1000);
    }
    MPI_Win_attach(win, memory.data, 8);
    model_numbers(memory)[0] = 7;
}

static void open_gate(enum gate gate, bool holds_lock, MPI_Win win)
{
    MPI_Group origin = group_of(1, (int[]){0});
    if (holds_lock) {
        MPI_Win_unlock(1, win);
    } else if (gate == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (gate == POST && world_rank == 1) {
        MPI_Win_post(origin, 0, win);
        MPI_Win_wait(win);
    }
    MPI_Group_free(&origin);
}

static void try_gate(enum gate gate, bool locks_all)
{
    check_note("gate %d, locks all %d", gate, locks_all);
    struct window on_host = window_open(HOST, 8, 1, true);
    MPI_Win win = on_host.handle;
    struct buffer memory = buffer_new(DEVICE, 8, 1);
    bool holds_lock = world_rank == (gate == TARGETS_LOCK ? 1 : gate == THIRD_RANKS_LOCK ? 2 : -1);
    if (holds_lock) {
        /* Only an access is sure to take another rank's lock. */
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Get(&(char){0}, 1, MPI_CHAR, 1, at(&on_host, 1, 0), 1, MPI_CHAR, win);
        MPI_Win_flush(1, win);
    }
    MPI_Aint place;
    MPI_Get_address(memory.data, &place);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(&place, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    if (world_rank == 0) {
        put_early(gate, locks_all, place, win);
    } else {
        if (world_rank == 1) {
            attach_late(memory, win);
        }
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 3 - world_rank, 1, NULL, 0, MPI_BYTE, 3 - world_rank, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        open_gate(gate, holds_lock, win);
    }
    CHECK_AND_CLOSE(on_host);
    CHECK_AND_FREE(memory);
}

CASE_ON_REQUEST(an_access_is_called_before_the_first_attach)
{
    for (enum gate gate = 0; gate < GATE_COUNT; gate++) {
        try_gate(gate, false);
        if (gate >= TARGETS_LOCK) {
            try_gate(gate, true);
        }
    }
}
