/* Ways of writing and reading one array with HDF5. Each rank has a block of its columns. */
#ifndef TESTS_SUPPORT_HDF5_USAGE_H
#define TESTS_SUPPORT_HDF5_USAGE_H

#include <stdbool.h>
#include <stddef.h>

enum trait {
    COLLECTIVE = 1 << 0,
    BY_ROWS = 1 << 1, /* a block of rows instead, which is one run in the file */
    HALO = 1 << 2,    /* the buffer has a rim that is not transferred */
    POINTS = 1 << 3,  /* a list of single elements is selected */
    CHUNKED = 1 << 4,
    FILL_VALUE = 1 << 5,
    READ_ONLY = 1 << 6, /* the file is opened so for reading */
    ALONE = 1 << 7,     /* each rank has a file of its own */
    SERIAL = 1 << 8,    /* likewise, with the default driver */
    SMALL = 1 << 9,
    COMPACT = 1 << 10,
    ATTRIBUTE = 1 << 11,
    NARROWED = 1 << 12,
    SWAPPED = 1 << 13,
    TRANSFORMED = 1 << 14,
    DEFLATED = 1 << 15,
    CHECKSUMMED = 1 << 16,
    UNWRITTEN = 1 << 17, /* it is read straight after its creation */
};

struct usage {
    const char *name;
    unsigned traits;
};

/* Of a buffer. */
size_t usage_bytes(struct usage usage);

/* Both are collective, and false if HDF5 reports a failure of the transfer. The file's name starts
 * with `stem`. */
bool usage_write(struct usage usage, const char *stem, const void *buffer);
bool usage_read(struct usage usage, const char *stem, void *buffer);

#endif
