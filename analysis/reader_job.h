/* The processes of `mpiexec -n K mpiferry report`. The calls come from a library that links the
 * MPI, so that the command itself needs none. */
#ifndef ANALYSIS_READER_JOB_H
#define ANALYSIS_READER_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reader_job {
    int rank;
    int size;
    void (*send)(int to, const void *bytes, size_t size); /* returns once they are being received */
    size_t (*receive)(int from, void *bytes, size_t room);
    bool (*agree_on)(uint64_t value); /* collective: whether all have the same */
    void (*end)(void);
};

/* The library's one function, which starts MPI. */
#define READER_JOB_START "mpiferry_reader_job_start"
const struct reader_job *mpiferry_reader_job_start(void);

#endif
