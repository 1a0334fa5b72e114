/* What a program that uses streams links with. The preloaded layer hides all of this, so it runs
 * only if the layer is missing. Empty for an MPI that has the functions itself. */
#include "include/mpiferry/streams.h"

#include <stdio.h>

#ifdef MPIFERRY_DECLARES_STREAMS
static int refuse(const char *function)
{
    fprintf(stderr,
            "mpiferry: error: this MPI has no %s; start the program with `mpiferry run`, which "
            "provides it\n",
            function);
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_UNSUPPORTED_OPERATION);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

#define REFUSED(name, ...)                                                                         \
    __attribute__((visibility("default"))) int name(__VA_ARGS__)                                   \
    {                                                                                              \
        return refuse(#name);                                                                      \
    }                                                                                              \
    __attribute__((visibility("default"), alias(#name))) int P##name(__VA_ARGS__)

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define BUFFER_AND_PEER int count, MPI_Datatype datatype, int peer, int tag, MPI_Comm comm

REFUSED(MPIX_Info_set_hex, MPI_Info info, const char *key, const void *value, int value_size);
REFUSED(MPIX_Stream_create, MPI_Info info, MPIX_Stream *stream);
REFUSED(MPIX_Stream_free, MPIX_Stream *stream);
REFUSED(MPIX_Stream_comm_create, MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm);
REFUSED(MPIX_Send_enqueue, const void *buf, BUFFER_AND_PEER);
REFUSED(MPIX_Recv_enqueue, void *buf, BUFFER_AND_PEER, MPI_Status *status);
REFUSED(MPIX_Isend_enqueue, const void *buf, BUFFER_AND_PEER, MPI_Request *request);
REFUSED(MPIX_Irecv_enqueue, void *buf, BUFFER_AND_PEER, MPI_Request *request);
REFUSED(MPIX_Wait_enqueue, MPI_Request *request, MPI_Status *status);
REFUSED(MPIX_Waitall_enqueue, int count, MPI_Request *requests, MPI_Status *statuses);
REFUSED(MPIX_Allreduce_enqueue, const void *sendbuf, void *recvbuf, int count,
        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm);
#endif
