/* Making, describing and freeing windows. */
#ifndef INTERCEPT_CALLS_WINDOW_H
#define INTERCEPT_CALLS_WINDOW_H

#include "intercept/mpi/call.h"

struct window_call {
    struct call call;
    int flavor;
    void *base;
    MPI_Aint size;
    MPI_Aint unit;
    MPI_Info info;
    MPI_Win *made;
    int key;
    void *value;
    int *found;
    const char *name;
    int rank;
    MPI_Aint *size_of_rank;
    struct integers unit_of_rank;
};

int on_win_create(struct window_call *creation);
int on_win_free(struct window_call *release);
int on_win_attach(struct window_call *attach);
int on_win_detach(struct window_call *detach);
int on_win_get_attr(struct window_call *query);
int on_win_shared_query(struct window_call *query);
int on_win_set_name(struct window_call *naming);

/* At the job's end, once all ranks have come to it. */
void windows_abandon(void);

#endif
