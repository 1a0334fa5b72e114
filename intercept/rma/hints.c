#include "intercept/rma/hints.h"

#include "intercept/core/errors.h"

#include "intercept/mpi/info.h"
#include <string.h>

enum vote {
    SOME_WANT_LAYERS = 1,
    SOME_WANT_HOST = 2,
    SOME_WANT_ONE_ROW = 4
};

void hints_read(struct hints *hints, MPI_Info info)
{
    char value[MPI_MAX_INFO_VAL + 1];
    hints->is_layers = info_look_up(info, MEMORY_KEY, value) && strcmp(value, "host") != 0;
    if (hints->is_layers && strcmp(value, "device") != 0) {
        agreed_error_set(&hints->agreed, MPI_ERR_INFO_VALUE,
                         "gives " MEMORY_KEY " the unknown kind '%.64s': use 'device' or 'host'",
                         value);
    }
    hints->may_be_apart =
        !hints->is_shared || (info_look_up(info, APART_KEY, value) && strcmp(value, "true") == 0);
}

/* The MPI never sees these arguments, so it cannot judge them. */
static void judge_arguments(struct hints *hints)
{
    if (hints->size < 0) {
        agreed_error_set(&hints->agreed, MPI_ERR_SIZE, "asks for %lld bytes",
                         (long long)hints->size);
    }
    if (hints->unit <= 0) {
        agreed_error_set(&hints->agreed, MPI_ERR_DISP, "gives the displacement unit %lld",
                         (long long)hints->unit);
    }
    if (!hints->has_outputs) {
        agreed_error_set(&hints->agreed, MPI_ERR_ARG,
                         "gives a null pointer for the base or the window");
    }
}

int hints_agree(struct hints *hints, const struct comm *comm)
{
    int votes = (hints->is_layers ? SOME_WANT_LAYERS : SOME_WANT_HOST) |
                (hints->may_be_apart ? 0 : SOME_WANT_ONE_ROW);
    int error = pmpi.Allreduce(MPI_IN_PLACE, &votes, 1, MPI_INT, MPI_BOR, comm->handle);
    if (error != MPI_SUCCESS || (votes & SOME_WANT_LAYERS) == 0) {
        return error_class_of(error);
    }
    hints->may_be_apart = (votes & SOME_WANT_ONE_ROW) == 0;
    judge_arguments(hints);
    error = agreed_error_exchange(&hints->agreed, comm);
    /* Only now, or a misspelt kind on one rank would pass for a disagreement. */
    if (error == MPI_SUCCESS && (votes & SOME_WANT_HOST) != 0) {
        if (!hints->is_layers) {
            agreed_error_set(&hints->agreed, MPI_ERR_NOT_SAME,
                             "does not set " MEMORY_KEY " to 'device', as others do");
        }
        error = agreed_error_exchange(&hints->agreed, comm);
    }
    return error;
}
