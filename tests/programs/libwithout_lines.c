/* A library as a package installs it, without debug information, for Python to call. */
#include <mpi.h>
#include <pthread.h>

__attribute__((visibility("default"))) int library_run(void);
__attribute__((visibility("default"))) int library_run_thread(void);

int library_run(void)
{
    return MPI_Barrier(MPI_COMM_SELF) == MPI_SUCCESS;
}

static void *own_thread(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

int library_run_thread(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, own_thread, NULL) == 0 && pthread_join(thread, NULL) == 0;
}
