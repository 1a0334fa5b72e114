/* OTF2 archives with one writing process, and the first thing that went wrong in a conversion. */
#ifndef TRACE_CONVERT_ARCHIVE_H
#define TRACE_CONVERT_ARCHIVE_H

#include "trace/convert/rank_journal.h"

#include <otf2/otf2.h>
#include <stdbool.h>

enum attribute {
    ATTRIBUTE_CALL_SITE,
    ATTRIBUTE_MEMORY_KIND,
    ATTRIBUTE_DEVICE,
    ATTRIBUTE_BYTES,
    ATTRIBUTE_PEER,
    ATTRIBUTE_TAG,
    ATTRIBUTE_COMMUNICATOR,
    ATTRIBUTE_PATH,
    ATTRIBUTE_FAILED_POLLS,
    ATTRIBUTE_POLLING_TIME,
    ATTRIBUTE_UNFINISHED,
    ATTRIBUTE_UNFINISHED_GPU_WORK,
    ATTRIBUTE_CUDA_ERROR,
    ATTRIBUTE_INEXACT,
    ATTRIBUTE_COUNT
};

static inline OTF2_LocationRef location_of(uint32_t rank, uint32_t number_in_process)
{
    return rank | (uint64_t)number_in_process << 32;
}

/* Between these two, OTF2's errors become the conversion's failure and are not printed, and a file
 * that passes `ulimit -f` does not end the process. */
void conversion_begin(void);
void conversion_end(void);

/* An errno, or 0. All threads of a conversion share it. */
extern atomic_int conversion_failure;
void conversion_fail(int cause);

/* The size of chunk that the job would need if all its ranks were like this one. */
int definition_chunk_for(int job_size, const struct rank_journal *journal);

/* Null if it fails. Set the size of its chunks of definitions before writing any. The files of
 * archives with equal chunks can be put together. */
OTF2_Archive *open_for_writing(const char *folder);

/* After a failure nothing is closed, neither archive nor writer: OTF2 3.0 frees a file's buffer
 * when a write fails, and again when the file is closed. */
void close_after_writing(OTF2_Archive *archive);

#endif
