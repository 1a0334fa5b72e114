/* Host-memory cases whose traces the tests know. They find lines by the "site:" comments. */
#include "tests/programs/support/cases.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int out[16];
static int in[16];

CASE(messages)
{
    MPI_Request requests[2];
    for (int round = 0; round < 10; round++) {
        MPI_Irecv(in, 16, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, 3, MPI_INT, next_rank, 1, MPI_COMM_WORLD, &requests[1]); /* site: isend */
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Sendrecv(out, 5, MPI_INT, next_rank, 2, in, 16, MPI_INT, previous_rank, MPI_ANY_TAG,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 3, MPI_COMM_WORLD);

    MPI_Irecv(in, 1, MPI_INT, previous_rank, 99, MPI_COMM_WORLD, &requests[0]);
    for (int i = 0, done; i < 500; i++) {
        MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    }
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

CASE(collectives)
{
    MPI_Request request;
    MPI_Bcast(in, 4, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Iallreduce(out, in, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 against the others, in reverse order. */
CASE_ON_REQUEST(communicators)
{
    MPI_Comm side;
    MPI_Comm bridge;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank != 0, -world_rank, &side);
    MPI_Comm_set_name(side, world_rank == 0 ? "alone" : "the \"rest\"");
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, world_rank == 0 ? world_size - 1 : 0, 0, &bridge);
    MPI_Comm_set_name(bridge, "bridge");
    if (world_rank == 0) {
        MPI_Send(out, 7, MPI_INT, 0, 4, bridge);
    } else if (world_rank == world_size - 1) {
        MPI_Recv(in, 7, MPI_INT, 0, 4, bridge, MPI_STATUS_IGNORE);
    }
    MPI_Bcast(in, 1, MPI_INT, world_rank == 0 ? MPI_ROOT : 0, bridge);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&side);
}

static void *exchange_on_thread(void *unused)
{
    MPI_Sendrecv(out, 6, MPI_INT, next_rank, 5, in, 6, MPI_INT, previous_rank, 5, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return unused;
}

CASE_ON_REQUEST(thread)
{
    pthread_t worker;
    CHECK(pthread_create(&worker, NULL, exchange_on_thread, NULL) == 0);
    pthread_join(worker, NULL);
}

CASE_ON_REQUEST(paused)
{
    MPI_Request requests[2];
    MPI_Irecv(in, 1, MPI_INT, previous_rank, 6, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, 1, MPI_INT, next_rank, 6, MPI_COMM_WORLD, &requests[1]);
    MPI_Pcontrol(0);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Ibcast(in, 1, MPI_INT, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Pcontrol(1);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

/* Rank 0 ends as --by says, and rank 1 waits for it. */
CASE_ON_REQUEST(dies)
{
    const char *way = option("by", "");
    if (world_rank == 1) {
        MPI_Send(out, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
        MPI_Request request;
        MPI_Irecv(in, 9, MPI_INT, 0, 8, MPI_COMM_WORLD, &request); /* site: open */
        MPI_Wait(&request, MPI_STATUS_IGNORE);                     /* site: waits */
    }
    MPI_Recv(in, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* site: last */
    if (strcmp(way, "abort") == 0) {
        MPI_Abort(MPI_COMM_WORLD, 3);
    } else if (strcmp(way, "exit") == 0) {
        exit(3);
    } else if (strcmp(way, "hang") == 0) {
        pause();
    } else if (strcmp(way, "segv") == 0) {
        /* A real fault, since a handler may return from a signal that is only raised. */
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    }
    raise(strcmp(way, "term") == 0 ? SIGTERM : SIGKILL);
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_SERIALIZED);
}
