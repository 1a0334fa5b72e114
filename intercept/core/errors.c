#include "intercept/core/errors.h"

#include "common/array.h"
#include "common/log.h"
#include "intercept/core/layer.h"

int call_fail(const struct call *call, int error)
{
    if (call->win != MPI_WIN_NULL) {
        pmpi.Win_call_errhandler(call->win, error);
    } else if (call->file != MPI_FILE_NULL) {
        pmpi.File_call_errhandler(call->file, error);
    } else if (call->comm != MPI_COMM_NULL) {
        pmpi.Comm_call_errhandler(call->comm, error);
    } else if (layer.has_world) {
        pmpi.Comm_call_errhandler(MPI_COMM_WORLD, error);
    }
    return error;
}

int error_out_of_memory(void)
{
    log_error("out of host memory");
    return MPI_ERR_NO_MEM;
}

int error_class_of(int code)
{
    int class = code;
    if (code != MPI_SUCCESS) {
        pmpi.Error_class(code, &class);
    }
    return class;
}

bool error_is_refusal(int code)
{
    static const int classes[] = {MPI_ERR_BUFFER, MPI_ERR_COUNT,    MPI_ERR_TYPE, MPI_ERR_TAG,
                                  MPI_ERR_COMM,   MPI_ERR_RANK,     MPI_ERR_ROOT, MPI_ERR_GROUP,
                                  MPI_ERR_OP,     MPI_ERR_TOPOLOGY, MPI_ERR_DIMS, MPI_ERR_ARG,
                                  MPI_ERR_ASSERT};
    int class = error_class_of(code);
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (class == classes[i]) {
            return true;
        }
    }
    return false;
}
