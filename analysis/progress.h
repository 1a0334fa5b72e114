/* One line on stderr that says how far a read has come. Silent unless stderr is a terminal. */
#ifndef ANALYSIS_PROGRESS_H
#define ANALYSIS_PROGRESS_H

#include <stdint.h>

struct progress {
    uint64_t total; /* of events; may be too small, or 0 */
    int width;      /* of the line that is showing */
};

void progress_show(struct progress *progress, uint64_t done);

/* Wipes the line. */
void progress_end(struct progress *progress);

#endif
