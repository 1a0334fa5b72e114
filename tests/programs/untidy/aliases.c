/* One buffer as both arguments. The MPI's answer for host memory is the right one. */
#include "tests/programs/untidy/untidy.h"

enum {
    CALLS = 9
};

static int call_with_one_buffer(int call, int *buffer, int count, MPI_Comm comm)
{
    int *own = buffer + (size_t)world_rank * count;
    int counts[world_size], places[world_size];
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = count;
        places[rank] = rank * count;
    }
    MPI_Request request;
    int error = MPI_SUCCESS;
    switch (call) {
    case 0:
        return MPI_Allreduce(buffer, buffer, count, MPI_INT, MPI_MAX, comm);
    case 1:
        return MPI_Reduce(buffer, buffer, count, MPI_INT, MPI_MAX, 0, MPI_COMM_SELF);
    case 2:
        return MPI_Allgather(own, count, MPI_INT, buffer, count, MPI_INT, comm);
    case 3:
        return MPI_Allgatherv(own, count, MPI_INT, buffer, counts, places, MPI_INT, comm);
    case 4:
        return MPI_Gather(buffer, count, MPI_INT, buffer, count, MPI_INT, 0, MPI_COMM_SELF);
    case 5:
        return MPI_Scatter(buffer, count, MPI_INT, buffer, count, MPI_INT, 0, MPI_COMM_SELF);
    case 6:
        return MPI_Scan(buffer, buffer, count, MPI_INT, MPI_MAX, comm);
    case 7:
        return MPI_Reduce_local(buffer, buffer, count, MPI_INT, MPI_MAX);
    default:
        error = MPI_Iallreduce(buffer, buffer, count, MPI_INT, MPI_MAX, comm, &request);
        return error == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : error;
    }
}

CASE(one_buffer_is_given_twice)
{
    int refusals = 0;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int trial = 0; trial < 2 * CALLS; trial++) {
        int count = trial % 2 ? 5000 : 4;
        size_t size = sizeof(int) * count * world_size;
        struct buffer host = buffer_new(HOST, size, world_rank),
                      other = buffer_new(chosen_kind(), size, world_rank);
        check_note("trial %d", trial);
        int expected =
            error_class(call_with_one_buffer(trial / 2, (int *)host.data, count, MPI_COMM_WORLD));
        CHECK_CLASS(call_with_one_buffer(trial / 2, (int *)other.data, count, MPI_COMM_WORLD),
                    expected);
        memory_copy(HOST, other.model, host.data, size);
        CHECK_AND_FREE(other);
        buffer_free(host);
        refusals += expected != MPI_SUCCESS;
    }
    CHECK(refusals > 0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

/* The layer refuses each, with a line. */
CASE_ON_REQUEST(one_error_over_and_over)
{
    struct buffer exposed = buffer_new(DEVICE, 64, 1);
    MPI_Win window;
    MPI_Win_create(exposed.data, 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window);
    for (int i = 0; i < 1000; i++) {
        CHECK_CLASS(MPI_Put(&i, 1, MPI_INT, next_rank, 64 + i, 1, MPI_INT, window),
                    MPI_ERR_RMA_RANGE);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK_AND_FREE(exposed);
}
