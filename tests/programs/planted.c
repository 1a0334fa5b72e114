/* Faults for `mpiferry report` to find. The tests read the lines' numbers from their marks. */
#include "tests/programs/support/cases.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define GO_AHEAD 99

/* The others say when they are about to wait, so that a busy machine cannot make them late too. */
static void delay_rank(int late)
{
    if (world_rank != late) {
        MPI_Send(NULL, 0, MPI_BYTE, late, GO_AHEAD, WORLD);
        return;
    }
    for (int i = 1; i < world_size; i++) {
        MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, GO_AHEAD, WORLD, MPI_STATUS_IGNORE);
    }
    nanosleep(&(struct timespec){.tv_nsec = 400000000}, NULL);
}

CASE(late_sender)
{
    int value = 0;
    delay_rank(2);
    if (world_rank == 2) {
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD); /* site: late send */
    } else if (world_rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE); /* site: early receive */
    }
}

CASE(late_receiver)
{
    int value = 0;
    delay_rank(0);
    if (world_rank == 1) {
        MPI_Ssend(&value, 1, MPI_INT, 0, 0, WORLD); /* site: early send */
    } else if (world_rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE); /* site: late receive */
    }
}

/* Rank 1 comes late to an exchange in which both ranks send first. */
CASE_ON_REQUEST(late_exchange)
{
    int in, out = 0, other = 1 - world_rank;
    MPI_Request requests[2];
    delay_rank(1);
    MPI_Isend(&out, 1, MPI_INT, other, 0, WORLD, &requests[0]);
    MPI_Irecv(&in, 1, MPI_INT, other, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* site: exchange */
}

/* Rank 1 passes on a message for which it has had to wait. */
CASE_ON_REQUEST(chain)
{
    int value = 0;
    delay_rank(2);
    if (world_rank == 2) {
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD); /* site: start of the chain */
    } else {
        MPI_Recv(&value, 1, MPI_INT, world_rank + 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (world_rank == 1) {
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    }
}

CASE_ON_REQUEST(stall)
{
    int in, out = 0, other = 1 - world_rank;
    for (int iteration = 1; iteration <= 12; iteration++) {
        if (iteration == 7 && world_rank == 1) {
            nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
        }
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_INT, other, 0, WORLD, &request); /* site: after the stall */
        MPI_Send(&out, 1, MPI_INT, other, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static __attribute__((noinline)) void synchronise(void)
{
    CHECK_EQUAL(MPI_Barrier(WORLD), MPI_SUCCESS); /* site: wrapped */
}

static __attribute__((noinline)) void synchronise_and_count(int *count)
{
    synchronise();
    ++*count;
}

CASE_ON_REQUEST(wrapper)
{
    int count = 0;
    synchronise_and_count(&count); /* site: prompt caller */
    delay_rank(1);
    synchronise_and_count(&count); /* site: late caller */
    CHECK_EQUAL(count, 2);
}

CASE(imbalance)
{
    int value = 0;
    delay_rank(1);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD); /* site: sum */
}

/* The ranks end their requests in different orders. */
CASE(overlapped)
{
    MPI_Request requests[2];
    MPI_Ibarrier(WORLD, &requests[world_rank % 2]);
    delay_rank(1);
    MPI_Ibarrier(WORLD, &requests[1 - world_rank % 2]); /* site: late start */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);      /* site: wait for both */
}

/* A function that passes its first argument to its second, at another address on each rank. */
CASE_ON_REQUEST(made_at_run_time)
{
    static const char x86_64[] = "\x50\xff\xd6\x59\xc3"; /* push, call *%rsi, pop, ret */
    int (*made)(MPI_Comm, int (*)(MPI_Comm));
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    *(void **)&made = memcpy(page + (size_t)16 * world_rank, x86_64, sizeof x86_64);
    made(WORLD, MPI_Barrier);
    munmap(page, 4096);
}

CASE(windows)
{
    int *base;
    int value = 0;
    MPI_Win window;
    MPI_Win_allocate(sizeof value, sizeof value, MPI_INFO_NULL, WORLD, &base, &window);
    delay_rank(2);
    MPI_Win_fence(0, window); /* site: fence */
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (world_rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window); /* site: held lock */
        MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
    }
    MPI_Barrier(WORLD);
    delay_rank(1);
    if (world_rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    }
    if (world_rank != 0) {
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_SINGLE);
}
