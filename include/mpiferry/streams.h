/* MPI calls that take effect in the order of a CUDA stream: MPICH's interface, for any MPI.
 * Link with -lmpiferry-streams-mpich or -lmpiferry-streams-openmpi, and run under mpiferry. */
#ifndef MPIFERRY_STREAMS_H
#define MPIFERRY_STREAMS_H

#include <mpi.h>

/* MPICH has declared these itself since 4.1. */
#ifndef MPIX_STREAM_NULL
#define MPIFERRY_DECLARES_STREAMS 1

#ifdef __cplusplus
extern "C" {
#endif

typedef int MPIX_Stream;
#define MPIX_STREAM_NULL ((MPIX_Stream)0x3c000000)

/* Each function has a PMPIX name for profiling, as in MPI. */
#define MPIFERRY_DECLARE(name, parameters)                                                         \
    int name parameters;                                                                           \
    int P##name parameters

MPIFERRY_DECLARE(MPIX_Info_set_hex,
                 (MPI_Info info, const char *key, const void *value, int value_size));

/* Info: "type" is "cudaStream_t", and "value" the stream's handle, set by MPIX_Info_set_hex. */
MPIFERRY_DECLARE(MPIX_Stream_create, (MPI_Info info, MPIX_Stream *stream));
MPIFERRY_DECLARE(MPIX_Stream_free, (MPIX_Stream stream[]));

/* Collective. Each rank names a stream of its own, or MPIX_STREAM_NULL. */
MPIFERRY_DECLARE(MPIX_Stream_comm_create, (MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm));

/* Each returns at once. Host buffers and statuses must last until the stream has passed it. */
MPIFERRY_DECLARE(MPIX_Send_enqueue, (const void *buf, int count, MPI_Datatype datatype, int dest,
                                     int tag, MPI_Comm comm));
MPIFERRY_DECLARE(MPIX_Recv_enqueue, (void *buf, int count, MPI_Datatype datatype, int source,
                                     int tag, MPI_Comm comm, MPI_Status *status));
MPIFERRY_DECLARE(MPIX_Isend_enqueue, (const void *buf, int count, MPI_Datatype datatype, int dest,
                                      int tag, MPI_Comm comm, MPI_Request *request));
MPIFERRY_DECLARE(MPIX_Irecv_enqueue, (void *buf, int count, MPI_Datatype datatype, int source,
                                      int tag, MPI_Comm comm, MPI_Request *request));
MPIFERRY_DECLARE(MPIX_Wait_enqueue, (MPI_Request request[], MPI_Status *status));
MPIFERRY_DECLARE(MPIX_Waitall_enqueue, (int count, MPI_Request requests[], MPI_Status *statuses));
MPIFERRY_DECLARE(MPIX_Allreduce_enqueue, (const void *sendbuf, void *recvbuf, int count,
                                          MPI_Datatype datatype, MPI_Op op, MPI_Comm comm));

#undef MPIFERRY_DECLARE

#ifdef __cplusplus
}
#endif
#endif
#endif
