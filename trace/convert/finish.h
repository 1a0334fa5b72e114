/* The conversion in MPI_Finalize: each rank converts its own journal. */
#ifndef TRACE_CONVERT_FINISH_H
#define TRACE_CONVERT_FINISH_H

#include "common/output_folder.h"
#include "trace/convert/timing.h"

/* Waits a while for a `recover` that is at work. */
bool lock_journal_patiently(const struct output_folder *folder, struct folder_lock *lock);

struct finished_job {
    const struct trace_peers *peers;
    const struct output_folder *folder;
    struct timing timing;
    uint64_t flags;
    bool must_wait; /* this rank knows why the conversion is to be left to `recover` */
};

/* Collective. The journals stay unless the result is in place. */
void convert_at_finish(const struct finished_job *job, char *outcome, size_t outcome_size);

#endif
