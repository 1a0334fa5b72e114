/* Errors end the job, as MPI has it by default. */
#include "analysis/reader_job.h"

#include <mpi.h>

static void send_bytes(int to, const void *bytes, size_t size)
{
    MPI_Ssend(bytes, (int)size, MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

static size_t receive_bytes(int from, void *bytes, size_t room)
{
    MPI_Status status;
    int size;
    MPI_Recv(bytes, (int)room, MPI_BYTE, from, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &size);
    return (size_t)size;
}

static bool agree_on(uint64_t value)
{
    uint64_t bits[] = {value, ~value};
    MPI_Allreduce(MPI_IN_PLACE, bits, 2, MPI_UINT64_T, MPI_BOR, MPI_COMM_WORLD);
    return (bits[0] & bits[1]) == 0;
}

static void end(void)
{
    MPI_Finalize();
}

__attribute__((visibility("default"))) const struct reader_job *mpiferry_reader_job_start(void)
{
    static struct reader_job job = {
        .send = send_bytes, .receive = receive_bytes, .agree_on = agree_on, .end = end};
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    return &job;
}
