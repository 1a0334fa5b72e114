/* The calls of fortran_calls.inc, from C. Only their events matter. */
#include "tests/programs/support/buffer.h"

#include <mpi.h>

int main(void)
{
    enum {
        N = 8
    };
    MPI_Comm comm;
    MPI_Datatype absolute, strided, types[2] = {MPI_INT, MPI_INT};
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Aint address;
    int rank, index;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    int peer = 1 - rank;
    struct buffer out = buffer_new(chosen_kind(), N * sizeof(int), 0),
                  in = buffer_new(chosen_kind(), N * sizeof(int), 0);
    void *a = out.data, *b = in.data;

    MPI_Send(a, N - 2, MPI_INT, peer, 1, comm);
    MPI_Recv(b, N, MPI_INT, MPI_ANY_SOURCE, 1, comm, &status);

    MPI_Irecv(b, N, MPI_INT, peer, 2, comm, &requests[0]);
    MPI_Isend(a, N - 1, MPI_INT, peer, 2, comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    MPI_Recv_init(b, N, MPI_INT, peer, 3, comm, requests);
    MPI_Start(requests);
    MPI_Ssend(a, N, MPI_INT, peer, 3, comm);
    MPI_Waitany(1, requests, &index, MPI_STATUS_IGNORE);
    MPI_Request_free(requests);

    MPI_Get_address((int *)b + 2, &address);
    MPI_Type_create_hindexed(1, (int[]){2}, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Sendrecv(a, 2, MPI_INT, peer, 4, MPI_BOTTOM, 1, absolute, peer, 4, comm, MPI_STATUS_IGNORE);

    MPI_Type_vector(N / 2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Sendrecv(a, 1, strided, peer, 5, b, N, MPI_INT, peer, 5, comm, &status);

    MPI_Allreduce(MPI_IN_PLACE, b, N, MPI_INT, MPI_SUM, comm);
    MPI_Iallgather(a, N / 2, MPI_INT, b, N / 2, MPI_INT, comm, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Alltoallw(a, (int[]){1, 1}, (int[]){0, 0}, types, b, (int[]){1, 1}, (int[]){28, 0}, types,
                  comm);

    MPI_Win win;
    MPI_Win_create(b, N * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &win);
    MPI_Win_fence(0, win);
    MPI_Put(a, 1, MPI_INT, peer, 0, 1, MPI_INT, win);
    MPI_Accumulate(a, N / 2, MPI_INT, peer, 1, 1, strided, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);

    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    buffer_free(out);
    buffer_free(in);
    return MPI_Finalize();
}
