/* Looks at an anchor file before OTF2 does, which trusts too much of it and forgives nothing. */
#ifndef ANALYSIS_ANCHOR_H
#define ANALYSIS_ANCHOR_H

#include <limits.h>
#include <stdbool.h>

#define ANCHOR_SUFFIX ".otf2"
#define END_OF_RECORDS "\2\1" /* in every file of an archive */

struct anchor {
    char stem[PATH_MAX];    /* the given path without ".otf2" */
    char path[PATH_MAX];    /* for OTF2 to open */
    char scratch[PATH_MAX]; /* or empty: holds a clean copy of an anchor that an editor has saved */
};

/* Takes all zeros. False after one line with the cause; to be closed either way. */
bool anchor_open(struct anchor *anchor, const char *path);
void anchor_close(struct anchor *anchor);

#endif
