/* The bound of --trace-limit auto. A job takes a small part of what is free, for its journals and
 * the trace that they become, and each rank has an equal share of that. With another limit, there
 * is room for everything. */
#ifndef TRACE_JOURNAL_ROOM_H
#define TRACE_JOURNAL_ROOM_H

#include "common/output_folder.h"

#include <stdbool.h>
#include <stdint.h>

enum room_left {
    ROOM_FOR_TIMELINE,
    ROOM_FOR_TOTALS,
    ROOM_FOR_NOTHING,
};

/* With --journal, once every rank has its file there. Nothing is counted before. */
void room_start(const struct output_folder *folder, int job_size);
void room_stop(void);

/* Counts bytes that are about to be written. The answer never gets better. */
enum room_left room_take(uint64_t records, uint64_t definitions);

/* Whether a file may take all of its size at once, as a mapped one must. If so, it is counted. */
bool room_take_whole_file(uint64_t size);

/* Whether the timeline ended for what is free, and not for its size. */
bool room_was_short(void);

/* False if the program has since filled the disk so far that the trace might take its rest. */
bool room_allows_conversion(void);

/* What one of that many ranks may take of the folder's disk as it is now. */
uint64_t room_share_in(const char *folder, uint64_t ranks);

#endif
