/* A tool that takes the MPI's function from the library, and not by its PMPI name. */
#pragma GCC visibility push(default)
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int MPI_Sendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                 void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                 MPI_Comm comm, MPI_Status *status)
{
    Dl_info mpi;
    dladdr(dlsym(RTLD_NEXT, "PMPI_Get_version"), &mpi);
    __typeof__(MPI_Sendrecv) *next = dlsym(dlopen(mpi.dli_fname, RTLD_LAZY), "MPI_Sendrecv");
    puts("the tool saw MPI_Sendrecv");
    return next(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source,
                recvtag, comm, status);
}
