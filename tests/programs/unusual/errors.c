/* Calls that return an error, after which the program goes on. */
#include "tests/programs/unusual/unusual.h"

#define FAILS(call) CHECK((call) != MPI_SUCCESS)

static int values[4];

CASE(refused_sends)
{
    MPI_Comm comm = own_world();
    MPI_Request request;
    FAILS(MPI_Send(values, 1, MPI_INT, world_size, 0, comm));
    FAILS(MPI_Send(values, 1, MPI_INT, next_rank, -5, comm));
    FAILS(MPI_Send(values, -1, MPI_INT, next_rank, 0, comm));
    FAILS(MPI_Send(NULL, 1, MPI_INT, next_rank, 0, comm));
    FAILS(MPI_Sendrecv(values, 1, MPI_INT, next_rank, 0, &values[1], 1, MPI_INT, world_size, 0,
                       comm, MPI_STATUS_IGNORE));
    if (IS_MPICH_4_0) {
        FAILS(MPI_Bsend(values, 1, MPI_INT, next_rank, 0, comm));
    }
    FAILS(MPI_Isend(values, 1, MPI_INT, next_rank, -5, comm, &request));
}

CASE(refused_receives)
{
    MPI_Comm comm = own_world();
    MPI_Request request;
    FAILS(MPI_Recv(values, 1, MPI_INT, world_size, 0, comm, MPI_STATUS_IGNORE));
    FAILS(MPI_Recv(values, -1, MPI_INT, previous_rank, 0, comm, MPI_STATUS_IGNORE));
    FAILS(MPI_Irecv(values, 1, MPI_INT, previous_rank, -5, comm, &request));
}

CASE(truncated_receives)
{
    MPI_Comm comm = own_world();
    MPI_Request request;
    for (int i = 0; i < 2; i++) {
        MPI_Send(values, 4 - i, MPI_INT, next_rank, 0, comm);
    }
    FAILS(MPI_Recv(values, 1, MPI_INT, previous_rank, 0, comm, MPI_STATUS_IGNORE));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Irecv(values, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

CASE(refused_collectives)
{
    MPI_Comm comm = own_world();
    MPI_Request request;
    FAILS(MPI_Bcast(values, 1, MPI_INT, world_size, comm));
    FAILS(MPI_Allreduce(values, &values[1], 1, MPI_INT, MPI_OP_NULL, comm));
    FAILS(MPI_Ibcast(values, -1, MPI_INT, 0, comm, &request));
    MPI_Barrier(comm);
}

CASE(collective_refused_on_one_rank)
{
    MPI_Comm comm = own_world();
    if (world_rank == 0) {
        MPI_Request request;
        FAILS(MPI_Bcast(values, -1, MPI_INT, 0, comm));
        FAILS(MPI_Allreduce(values, &values[2], 1, MPI_DOUBLE, MPI_BAND, comm));
        FAILS(MPI_Iallreduce(values, &values[1], 1, MPI_INT, MPI_OP_NULL, comm, &request));
    }
    MPI_Bcast(values, 1, MPI_INT, 0, comm);
}

/* The other ranks' calls succeed. */
CASE(collective_truncated_on_one_rank)
{
    MPI_Comm comm = own_world();
    int last = world_size - 1;
    int code = MPI_Bcast(values, world_rank == last ? 1 : 2, MPI_INT, 0, comm);
    CHECK((code != MPI_SUCCESS) == (world_rank == last));
}

CASE(refused_window_calls)
{
    int *base;
    MPI_Win window;
    FAILS(MPI_Win_allocate(-1, 1, MPI_INFO_NULL, own_world(), &base, &window));
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    FAILS(MPI_Win_lock(-7, next_rank, 0, window));
    FAILS(MPI_Win_unlock(next_rank, window));
    if (world_rank == 0) {
        FAILS(MPI_Win_fence(-1, window));
    }
    MPI_Win_fence(0, window);
    FAILS(MPI_Put(values, 1, MPI_INT, world_size, 0, 1, MPI_INT, window));
    FAILS(MPI_Get(values, -1, MPI_INT, next_rank, 0, 1, MPI_INT, window));
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}
