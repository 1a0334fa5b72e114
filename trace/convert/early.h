/* Converts the records of a rank's first thread while the job runs, as long as a CPU is idle. The
 * journal stays whole, so whatever goes wrong here only leaves all the work to the job's end. */
#ifndef TRACE_CONVERT_EARLY_H
#define TRACE_CONVERT_EARLY_H

#include "common/output_folder.h"
#include "trace/convert/rank_conversion.h"

void early_conversion_prepare(const struct output_folder *folder, int rank, int job_size,
                              struct clock_point start);

/* That thread's file now has so many bytes of records. Nothing happens until they are many. */
void early_conversion_note_growth(uint64_t bytes);

/* Once the journal is closed. Returns a conversion that lacks only a plan and the steps from
 * rank_conversion_begin on, or null. Not between conversion_begin and conversion_end. */
struct rank_conversion *early_conversion_finish(const struct timing *timing);

/* Takes away what has been converted, unless early_conversion_finish has handed it over. */
void early_conversion_cancel(void);

/* In a forked child, or for files that a killed job has left. */
void early_conversion_forget(void);
void early_conversion_remove(const char *journal, int rank);

#endif
