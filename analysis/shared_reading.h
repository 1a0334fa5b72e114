/* Shares a trace's files out among the processes of a job. Each but the first decodes a range of
 * locations and sends their events in the order of time. The first merges those. */
#ifndef ANALYSIS_SHARED_READING_H
#define ANALYSIS_SHARED_READING_H

#include "analysis/events.h"
#include "analysis/reader_job.h"

/* On the first process: in place of events_read, and at its end, whether it has read or not. */
bool shared_reading_gather(const struct reader_job *job, struct archive *archive,
                           event_handler *handle, void *data, uint64_t *count);
void shared_reading_dismiss(const struct reader_job *job);

/* On the others, until they are dismissed. */
void shared_reading_serve(const struct reader_job *job);

#endif
