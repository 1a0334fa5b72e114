/* Communicators and collectives. */
#include "tests/programs/unusual/unusual.h"

#include <pthread.h>

CASE(intercommunicators)
{
    int value = 0, result[8];
    bool is_alone = world_rank == 0;
    MPI_Comm side, bridge, copy, merged;
    MPI_Request request;
    MPI_Comm_split(WORLD, is_alone, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, is_alone, 0, &bridge);
    MPI_Comm_dup(bridge, &copy);
    int root = is_alone ? 0 : world_rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(&value, 1, MPI_INT, root, bridge);
    MPI_Ireduce(&value, result, 1, MPI_INT, MPI_SUM, root, copy, &request);
    MPI_Allgather(&value, 1, MPI_INT, result, 1, MPI_INT, bridge);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank < 2) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, MPI_ANY_SOURCE, 0, copy, MPI_STATUS_IGNORE);
    }
    MPI_Intercomm_merge(bridge, is_alone, &merged);
    MPI_Barrier(merged);
    MPI_Comm_free(&copy);
}

CASE(communicators_of_some_ranks)
{
    MPI_Group all, pair;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){1, 0}, &pair);
    for (int tag = 0; tag < 2 && world_rank < 2; tag++) {
        MPI_Comm_create_group(WORLD, pair, tag, &comm);
        MPI_Barrier(comm);
    }
    MPI_Comm_split(WORLD, world_rank == 0 ? MPI_UNDEFINED : 0, -world_rank, &comm);
    if (comm != MPI_COMM_NULL) {
        MPI_Barrier(comm);
    }
    for (int i = 0; i < world_rank; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Barrier(comm);
        MPI_Barrier(MPI_COMM_SELF);
    }
}

CASE(communicators_made_in_any_order)
{
    MPI_Comm parents[2] = {own_world(), own_world()}, copies[2];
    MPI_Request requests[2];
    int first = world_rank % 2;
    MPI_Comm_idup(parents[first], &copies[first], &requests[0]);
    MPI_Comm_idup(parents[!first], &copies[!first], &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Bcast(&first, 1, MPI_INT, 0, copies[0]);
    MPI_Ibarrier(copies[1], &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

CASE(communicator_freed_in_use)
{
    MPI_Comm comm = own_world();
    MPI_Request requests[2];
    MPI_Irecv(NULL, 0, MPI_INT, previous_rank, 0, comm, &requests[0]);
    MPI_Isend(NULL, 0, MPI_INT, next_rank, 0, comm, &requests[1]);
    MPI_Comm_free(&comm);
    MPI_Barrier(own_world());
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

CASE(neighbours)
{
    int value = 0, result[2];
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 1, &line);
    if (line != MPI_COMM_NULL) {
        MPI_Neighbor_allgather(&value, 1, MPI_INT, result, 1, MPI_INT, line);
    }
}

static void *use_own_communicator(void *data)
{
    MPI_Comm comm;
    int value = 0;
    MPI_Comm_dup(*(MPI_Comm *)data, &comm);
    for (int root = 0; root < world_size; root++) {
        MPI_Bcast(&value, 1, MPI_INT, root, comm);
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next_rank, 0, previous_rank, 0, WORLD,
                             MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comm);
    return NULL;
}

CASE(threads)
{
    MPI_Comm comms[2] = {own_world(), own_world()};
    pthread_t others[2];
    for (int i = 0; i < 2; i++) {
        CHECK(
            !pthread_create(&others[i], NULL, use_own_communicator, &comms[(i + world_rank) % 2]));
    }
    for (int i = 0; i < 2; i++) {
        pthread_join(others[i], NULL);
    }
}

#if MPI_VERSION >= 4
CASE(persistent_collectives)
{
    int values[2] = {0};
    MPI_Request requests[2];
    MPI_Bcast_init(&values[0], 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&requests[world_rank % 2]);
        MPI_Start(&requests[1 - world_rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}
#endif

CASE_ON_REQUEST(paused_on_one_rank)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, previous_rank, 0, WORLD, &request);
    MPI_Pcontrol(world_rank != 0);
    MPI_Comm comm = own_world();
    MPI_Send(NULL, 0, MPI_INT, next_rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibarrier(comm, &request);
    MPI_Pcontrol(1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
}
