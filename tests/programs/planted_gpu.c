/* A pattern of bytes for `mpiferry report` to find. */
#include "tests/programs/support/cases.h"
#include "tests/programs/support/memory.h"

/* Rank r sends r + 1 messages to the next rank from GPU memory, of 1000 (r + 1) bytes each, and one
 * of 10 + r bytes to the previous rank from the host. The receives have room for more. */
CASE(pattern)
{
    enum {
        ROOM = 8192
    };
    static char host[2][ROOM];
    char *device[2] = {memory_new(DEVICE, ROOM), memory_new(DEVICE, ROOM)};
    MPI_Comm ring;
    MPI_Comm_dup(MPI_COMM_WORLD, &ring);
    MPI_Comm_set_name(ring, "</script>");
    for (int i = 0; i < world_size; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (i <= previous_rank) {
            MPI_Irecv(device[0], ROOM, MPI_BYTE, previous_rank, 0, ring, &request);
        }
        if (i <= world_rank) {
            int size = 1000 * (world_rank + 1);
            MPI_Send(device[1], size, MPI_BYTE, next_rank, 0, ring); /* site: device send */
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Sendrecv(host[0], 10 + world_rank, MPI_BYTE, previous_rank, 0, host[1], ROOM, MPI_BYTE,
                 next_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_free(&ring);
    memory_free(DEVICE, device[0], ROOM);
    memory_free(DEVICE, device[1], ROOM);
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_SINGLE);
}
