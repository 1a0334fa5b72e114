#include "intercept/coll/topology.h"

#include <stdlib.h>

static bool find_in_grid(MPI_Comm comm, struct neighbours *neighbours)
{
    int dimensions = 0;
    pmpi.Cartdim_get(comm, &dimensions);
    neighbours->sources = neighbours->destinations = 2 * dimensions;
    bool *absent = calloc((size_t)dimensions + 1, 4 * sizeof(bool));
    for (int i = 0; absent != NULL && i < neighbours->sources; i++) {
        int before_and_after[2];
        pmpi.Cart_shift(comm, i / 2, 1, &before_and_after[0], &before_and_after[1]);
        absent[i] = absent[neighbours->sources + i] = before_and_after[i % 2] == MPI_PROC_NULL;
    }
    neighbours->absent = absent;
    return absent != NULL;
}

/* Some MPIs let such a graph name MPI_PROC_NULL too. */
static bool find_in_distributed_graph(MPI_Comm comm, struct neighbours *neighbours)
{
    int weighted;
    pmpi.Dist_graph_neighbors_count(comm, &neighbours->sources, &neighbours->destinations,
                                    &weighted);
    size_t count = (size_t)neighbours->sources + (size_t)neighbours->destinations;
    int *ranks = calloc(2 * count + 1, sizeof *ranks);
    neighbours->absent = calloc(count + 1, sizeof(bool));
    bool found = ranks != NULL && neighbours->absent != NULL;
    if (found) {
        int *destinations = ranks + neighbours->sources;
        pmpi.Dist_graph_neighbors(comm, neighbours->sources, ranks, ranks + count,
                                  neighbours->destinations, destinations, destinations + count);
        for (size_t i = 0; i < count; i++) {
            neighbours->absent[i] = ranks[i] == MPI_PROC_NULL;
        }
    }
    free(ranks);
    return found;
}

bool neighbours_find(MPI_Comm comm, int rank, struct neighbours *neighbours)
{
    int topology = MPI_UNDEFINED;
    pmpi.Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        return find_in_grid(comm, neighbours);
    }
    if (topology == MPI_DIST_GRAPH) {
        return find_in_distributed_graph(comm, neighbours);
    }
    if (topology == MPI_GRAPH) {
        pmpi.Graph_neighbors_count(comm, rank, &neighbours->sources);
        neighbours->destinations = neighbours->sources;
    }
    return true;
}

void neighbours_clear(struct neighbours *neighbours)
{
    free(neighbours->absent);
}
