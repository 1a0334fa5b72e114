#include "intercept/core/truncation.h"

#include "intercept/core/errors.h"
#include "intercept/core/layer.h"
#include "intercept/core/world_handler.h"
#include "intercept/mpi/quirks.h"

static bool mpi_keeps_what_fits;

/* MPICH drops the whole message on some of its transports. */
static void try_mpi(void)
{
    char out[2] = {1, 1};
    char in = 0;
    pmpi.Sendrecv(out, sizeof out, MPI_BYTE, layer.rank, TAG_OF_TRIAL, &in, sizeof in, MPI_BYTE,
                  layer.rank, TAG_OF_TRIAL, layer.comm, MPI_STATUS_IGNORE);
    mpi_keeps_what_fits = in != 0;
}

uint64_t bytes_delivered(uint64_t length, uint64_t room)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (length <= room) {
        return length;
    }
    return quirks.counts_whole_message || (pthread_once(&once, try_mpi), mpi_keeps_what_fits) ? room
                                                                                              : 0;
}

uint64_t bytes_counted(uint64_t length, uint64_t room)
{
    return quirks.counts_whole_message ? length : bytes_delivered(length, room);
}

int truncation_raise(MPI_Comm comm, enum truncation_report report)
{
    if (quirks.get_status_hides_errors && report == TRUNCATED_IN_GET_STATUS) {
        return MPI_SUCCESS;
    }
    int error = report == TRUNCATED_IN_STATUS ? MPI_ERR_IN_STATUS : MPI_ERR_TRUNCATE;
    if ((quirks.completions_raise_on_world && report != TRUNCATED_IN_RECEIVE) ||
        (quirks.lists_raise_on_world && report >= TRUNCATED_IN_ANY)) {
        comm = MPI_COMM_NULL;
    } else if (quirks.lists_raise_on_self && report >= TRUNCATED_IN_MATCHED) {
        comm = has_default_handler(MPI_COMM_SELF) ? MPI_COMM_NULL : MPI_COMM_SELF;
    }
    struct call owner = {.comm = comm, .win = MPI_WIN_NULL, .file = MPI_FILE_NULL};
    call_fail(&owner, quirks.handlers_get_own_error ? MPI_ERR_TRUNCATE : error);
    return error;
}
