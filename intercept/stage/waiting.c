#include "intercept/stage/waiting.h"

#include "common/log.h"
#include "intercept/stage/layer.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

enum {
    QUIET_ROUNDS = 32,
    ROUNDS_BETWEEN_LOOKS = 256
};

static int describe_request(void *state, MPI_Status *status)
{
    (void)state;
    pmpi.Status_set_cancelled(status, 0);
    pmpi.Status_set_elements_x(status, MPI_BYTE, 0);
    return MPI_SUCCESS;
}

static int free_request(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int ignore_cancel(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

bool start_own_request(MPI_Request *request)
{
    return pmpi.Grequest_start(describe_request, free_request, ignore_cancel, NULL, request) ==
           MPI_SUCCESS;
}

void poll_mpi(void)
{
    int found;
    MPI_Request request;
    /* MPICH makes no progress for a probe on a communicator of one rank, and such a job may share
     * a window with another. */
    if (layer.size > 1) {
        pmpi.Iprobe(MPI_ANY_SOURCE, layer.highest_tag, layer.comm, &found, MPI_STATUS_IGNORE);
    } else if (start_own_request(&request)) {
        pmpi.Test(&request, &found, MPI_STATUS_IGNORE);
        pmpi.Grequest_complete(request);
        pmpi.Wait(&request, MPI_STATUS_IGNORE);
    }
}

void wait_a_little(unsigned *rounds)
{
    poll_mpi();
    if (++*rounds > QUIET_ROUNDS) {
        sched_yield();
    }
}

bool neighbour_has_died(int process)
{
    int saved_errno = errno;
    bool has_died = kill(process, 0) != 0 && errno == ESRCH;
    errno = saved_errno;
    if (has_died) {
        log_error("process %d, a rank on this node, has died in the middle of a transfer", process);
    }
    return has_died;
}

bool wait_for_neighbour(int process, unsigned *rounds)
{
    wait_a_little(rounds);
    return *rounds % ROUNDS_BETWEEN_LOOKS != 0 || !neighbour_has_died(process);
}
