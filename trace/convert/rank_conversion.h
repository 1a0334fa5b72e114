/* Turns one rank's journal into its part of the result. MPI_Finalize and `mpiferry recover` share
 * this. Failures go to conversion_failure. */
#ifndef TRACE_CONVERT_RANK_CONVERSION_H
#define TRACE_CONVERT_RANK_CONVERSION_H

#include "trace/convert/timeline.h"

#include <stdio.h>

struct conversion_plan {
    const char *journal; /* folders */
    const char *draft;
    int job_size;
    int definition_chunk; /* the largest that any rank needs */
    bool makes_archive;   /* false if every rank kept totals only */
    uint64_t known_flags; /* for a rank that could not write them down */
    bool is_early;        /* the job is still running */
    FILE *totals;         /* for the rows of the summary */
    FILE *last_calls;     /* null: they are not printed */
};

struct rank_conversion {
    const struct conversion_plan *plan;
    struct timing timing;
    struct rank_journal journal;
    struct catalog catalog;
    size_t own_counts[ENTRY_KIND_COUNT]; /* before other ranks' entries are merged in */
    struct references references;
    struct timeline timeline;
    char scratch[PATH_MAX];
    bool has_first_thread; /* from rank_conversion_follow */
};

/* Reads the rank's definitions. The plan needs no definition_chunk yet. */
void rank_conversion_load(struct rank_conversion *conversion, const struct conversion_plan *plan,
                          int rank, struct timing timing);

/* Writes the events of the first thread, with `follow` in its reader. */
void rank_conversion_follow(struct rank_conversion *conversion,
                            void (*follow)(struct stream_reader *reader));

/* Of that thread's events, as far as they are on the disk. */
uint64_t rank_conversion_bytes_written(const struct rank_conversion *conversion);

/* Writes the events and the totals, and fills the catalog. */
void rank_conversion_begin(struct rank_conversion *conversion);

/* Writes how the rank's numbers map to the job's, and moves its files to their place in the draft.
 * `to_job` covers at least the rank's own entries. */
void rank_conversion_complete(struct rank_conversion *conversion, const struct renumbering *to_job);

void rank_conversion_free(struct rank_conversion *conversion);

/* The same outside conversion_begin and conversion_end. */
void rank_conversion_discard(struct rank_conversion *conversion);

/* Where a rank's files lie until they are complete. */
bool rank_conversion_scratch(char path[PATH_MAX], const char *draft, int rank);

#endif
