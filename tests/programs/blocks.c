/* Collectives with known blocks. A block has UNIT bytes; where they may differ, the one from rank
 * a to rank b has (1 + 4 a + b) units. Needs at most 4 ranks. */
#include "tests/programs/support/cases.h"

#include <time.h>

#define WORLD MPI_COMM_WORLD
#define BYTE MPI_UNSIGNED_CHAR

enum {
    UNIT = 100,
    ROOM = 16 * UNIT,
    MOST = 4,
    ROOT = 1
};

static unsigned char in[MOST * ROOM], out[MOST * ROOM];
static const int places[MOST] = {0, ROOM, 2 * ROOM, 3 * ROOM};
static int sends[MOST], receives[MOST];

static int block(int from, int to)
{
    return (1 + MOST * from + to) * UNIT;
}

static void count_blocks(const int *peers, int count)
{
    for (int i = 0; i < count; i++) {
        sends[i] = block(world_rank, peers ? peers[i] : i);
        receives[i] = block(peers ? peers[i] : i, world_rank);
    }
}

CASE(bcast)
{
    MPI_Bcast(out, UNIT, BYTE, ROOT, WORLD);
}

CASE(gatherv)
{
    count_blocks(NULL, world_size);
    MPI_Gatherv(out, sends[ROOT], BYTE, in, receives, places, BYTE, ROOT, WORLD);
}

CASE(scatterv)
{
    count_blocks(NULL, world_size);
    MPI_Scatterv(out, sends, places, BYTE, in, receives[ROOT], BYTE, ROOT, WORLD);
}

CASE(allreduce)
{
    MPI_Allreduce(MPI_IN_PLACE, in, UNIT, BYTE, MPI_MAX, WORLD);
}

CASE(allgather)
{
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, UNIT, BYTE, WORLD);
}

CASE(alltoall)
{
    MPI_Alltoall(out, UNIT, BYTE, in, UNIT, BYTE, WORLD);
}

CASE(reduce_scatter)
{
    MPI_Reduce_scatter_block(out, in, UNIT, BYTE, MPI_MAX, WORLD);
}

CASE(scan)
{
    MPI_Scan(out, in, UNIT, BYTE, MPI_MAX, WORLD);
}

CASE(alltoallv)
{
    count_blocks(NULL, world_size);
    MPI_Alltoallv(out, sends, places, BYTE, in, receives, places, BYTE, WORLD);
}

CASE(ialltoallw)
{
    const MPI_Datatype types[MOST] = {BYTE, BYTE, BYTE, BYTE};
    MPI_Request request;
    count_blocks(NULL, world_size);
    MPI_Ialltoallw(out, sends, places, types, in, receives, places, types, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

#if MPI_VERSION >= 4
CASE(persistent_twice)
{
    MPI_Request request;
    count_blocks(NULL, world_size);
    MPI_Alltoallv_init(out, sends, places, BYTE, in, receives, places, BYTE, WORLD, MPI_INFO_NULL,
                       &request);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}
#endif

/* Between the even ranks and the odd ones. */
CASE(across_groups)
{
    MPI_Comm side, bridge;
    int other = 1 - world_rank % 2;
    MPI_Comm_split(WORLD, world_rank % 2, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, other, 0, &bridge);
    count_blocks((int[]){other, other + 2}, 2);
    MPI_Alltoallv(out, sends, places, BYTE, in, receives, places, BYTE, bridge);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&side);
}

/* Along a line with two ends, whose last rank comes late. */
CASE(neighbours)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &world_size, (int[]){0}, 0, &line);
    count_blocks((int[]){world_rank > 0 ? world_rank - 1 : 0, next_rank}, 2);
    if (next_rank == 0) {
        nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    }
    MPI_Neighbor_alltoallv(out, sends, places, BYTE, in, receives, places, BYTE, line);
    MPI_Comm_free(&line);
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_SINGLE);
}
