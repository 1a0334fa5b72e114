#include "intercept/stage/waiting.h"

#include "intercept/stage/layer.h"

#include <sched.h>

enum {
    QUIET_ROUNDS = 32
};

void poll_mpi(void)
{
    int found;
    if (layer.size > 1) {
        pmpi.Iprobe(MPI_ANY_SOURCE, layer.highest_tag, layer.comm, &found, MPI_STATUS_IGNORE);
        return;
    }
    /* MPICH makes no progress for a probe on a communicator of one rank, and such a job may share
     * a window with another. Nothing is ever sent with this tag. */
    MPI_Request request;
    pmpi.Irecv(NULL, 0, MPI_BYTE, 0, layer.highest_tag, layer.comm, &request);
    pmpi.Test(&request, &found, MPI_STATUS_IGNORE);
    pmpi.Cancel(&request);
    pmpi.Wait(&request, MPI_STATUS_IGNORE);
}

void wait_a_little(unsigned *rounds)
{
    poll_mpi();
    if (*rounds < QUIET_ROUNDS) {
        ++*rounds;
    } else {
        sched_yield();
    }
}
