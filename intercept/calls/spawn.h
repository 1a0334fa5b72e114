/* Starting other jobs, under the layer too. */
#ifndef INTERCEPT_CALLS_SPAWN_H
#define INTERCEPT_CALLS_SPAWN_H

#include "intercept/mpi/call.h"

struct spawn_call {
    struct call call;
    int root;
    MPI_Comm *made;
    uint64_t token;          /* the children's, or 0 */
    char token_variable[48]; /* with its value */

    /* MPI_Comm_spawn */
    const char *command;
    char **arguments;
    MPI_Info info;

    /* MPI_Comm_spawn_multiple */
    int count;
    char **commands;
    char ***argument_lists;
    const MPI_Info *infos;
};

int on_spawn(struct spawn_call *spawn);
int on_spawn_multiple(struct spawn_call *spawn);

#endif
