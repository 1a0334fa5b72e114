#include "intercept/coll/topology.h"

#include <stdlib.h>

static void count_neighbours(MPI_Comm comm, int rank, int topology, struct neighbours *neighbours)
{
    int number = 0;
    if (topology == MPI_CART) {
        pmpi.Cartdim_get(comm, &number);
        neighbours->sources = neighbours->destinations = 2 * number;
    } else if (topology == MPI_GRAPH) {
        pmpi.Graph_neighbors_count(comm, rank, &number);
        neighbours->sources = neighbours->destinations = number;
    } else if (topology == MPI_DIST_GRAPH) {
        pmpi.Dist_graph_neighbors_count(comm, &neighbours->sources, &neighbours->destinations,
                                        &number);
    }
}

bool neighbours_find(MPI_Comm comm, int rank, struct neighbours *neighbours)
{
    int topology = MPI_UNDEFINED;
    pmpi.Topo_test(comm, &topology);
    count_neighbours(comm, rank, topology, neighbours);
    int sources = neighbours->sources;
    size_t count = (size_t)sources + (size_t)neighbours->destinations;
    int *ranks = neighbours->ranks = calloc(2 * count + 1, sizeof *ranks); /* then the weights */
    neighbours->absent = calloc(count + 1, sizeof(bool));
    if (ranks == NULL || neighbours->absent == NULL) {
        return false;
    }
    for (int *side = ranks; side < ranks + count && topology != MPI_DIST_GRAPH; side += sources) {
        for (int i = 0; topology == MPI_CART && i < sources; i += 2) {
            pmpi.Cart_shift(comm, i / 2, 1, &side[i], &side[i + 1]);
        }
        if (topology == MPI_GRAPH) {
            pmpi.Graph_neighbors(comm, rank, sources, side);
        }
    }
    if (topology == MPI_DIST_GRAPH) {
        pmpi.Dist_graph_neighbors(comm, sources, ranks, ranks + count, neighbours->destinations,
                                  ranks + sources, ranks + sources + count);
    }
    /* Some MPIs let a distributed graph name MPI_PROC_NULL too. */
    for (size_t i = 0; i < count; i++) {
        neighbours->absent[i] = ranks[i] == MPI_PROC_NULL;
    }
    return true;
}

void neighbours_clear(struct neighbours *neighbours)
{
    free(neighbours->ranks);
    free(neighbours->absent);
}
