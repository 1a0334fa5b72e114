#include "analysis/progress.h"

#include <stdio.h>
#include <unistd.h>

void progress_show(struct progress *progress, uint64_t done)
{
    if (!isatty(STDERR_FILENO)) {
        return;
    }
    char share[32] = "";
    if (done <= progress->total) {
        snprintf(share, sizeof share, " (%.0f%%)", 100.0 * (double)done / (double)progress->total);
    }
    progress->width =
        fprintf(stderr, "\rmpiferry: read %.1f million events%s", (double)done / 1e6, share);
}

void progress_end(struct progress *progress)
{
    if (progress->width > 0) {
        fprintf(stderr, "\r%*s\r", progress->width, "");
    }
}
