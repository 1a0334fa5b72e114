/* A user's own library, with debug information, for Python to call. */
#include <mpi.h>

__attribute__((visibility("default"))) int library_run(void);

static __attribute__((noinline)) int meet(void)
{
    return MPI_Barrier(MPI_COMM_SELF) != MPI_SUCCESS; /* site: meet */
}

int library_run(void)
{
    return meet() + 1; /* site: run */
}
