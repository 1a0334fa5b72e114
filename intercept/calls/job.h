/* The start and the end of the layer's work. It stages for as long as the process has MPI running.
 * What needs all ranks, the recording and the short cuts, lasts only for the job: from a call that
 * they all make together to another. */
#ifndef INTERCEPT_CALLS_JOB_H
#define INTERCEPT_CALLS_JOB_H

#include "intercept/mpi/library.h"

#include <stdbool.h>

/* Local. Gives the layer its own communicator, which holds all ranks if a job is on or about to
 * start, and else this one. The first call starts the staging. `everyone` is taken over. */
void layer_use(MPI_Comm comm, MPI_Group everyone);

/* Local, and after the job's end. With `can_call_mpi` false it leaves the MPI's objects alone. */
void layer_finish(bool can_call_mpi);

/* Collective, and in place of layer_use. Ends the process if the output folder is unusable. */
void job_start(MPI_Comm comm, MPI_Group everyone, bool spawned);

/* Collective. The job goes on, and this returns false, only if all ranks say that it can. */
bool job_finish_unless(bool can_go_on);

/* Whether GPU buffers will work, as far as can be told before the MPI has started. */
bool job_will_take_gpu_buffers(void);

#endif
