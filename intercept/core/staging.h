/* A host staging buffer for one buffer argument in GPU memory. */
#ifndef INTERCEPT_CORE_STAGING_H
#define INTERCEPT_CORE_STAGING_H

#include "common/array.h"
#include "intercept/copy/copy.h"
#include "intercept/core/datatype.h"
#include "intercept/core/use.h"

/* Successive elements that the MPI treats alike. */
struct part {
    char *address;
    struct datatype *type; /* held */
    struct memory memory;
    uint64_t offset; /* of its packed bytes in the bounce */
    uint64_t bytes;
    bool read;
    bool written;
};

struct staging {
    ARRAY_OF(struct part) parts;
    bool mixed; /* each piece of a part has a memory of its own */
    struct bounce *bounce;
    /* If the MPI must see the program's layout, and the bounce does not have it: memory that does,
     * at this distance from the program's. */
    char *mirror;
    size_t mirror_size;
    uintptr_t mirror_shift;
    bool borrows_mirror;
    void *displacements; /* replace the program's */
    MPI_Datatype *types;
};

/* Makes the staging buffer for a surveyed use, and turns the operand to it. Returns MPI_SUCCESS or,
 * after logging the cause, an error class that is yet to be raised. */
int staging_create(const struct use *use, struct staging **created);

/* The same for two buffers that overlap. They share one mirror, so that the MPI sees that. */
int staging_create_aliased(const struct use *send, struct staging **for_send,
                           const struct use *receive, struct staging **for_receive);

void staging_destroy(struct staging *staging); /* null is allowed */

enum path staging_path(const struct staging *staging);

/* The program's buffer, for one that has a single part, as a message's has. */
struct region staging_buffer_of_program(const struct staging *staging);

/* Packed bytes of the argument. */
struct byte_range {
    uint64_t first;
    uint64_t end;
};

#define ALL_BYTES ((struct byte_range){0, UINT64_MAX})

/* Each queues the copies of those bytes of the range that the MPI reads, or writes. Once the
 * download's batch has been awaited, staging_lay_out makes it ready for the MPI. Null is allowed.
 */
void staging_download(struct staging *staging, struct byte_range range, struct batch *batch);
void staging_lay_out(struct staging *staging);
void staging_upload(struct staging *staging, struct byte_range range, struct batch *batch);

/* The start of staging_upload: leaves the packed bytes of the range in the bounce. */
void staging_collect(struct staging *staging, struct byte_range range);

/* Of a message that is too long, some MPIs deliver the start and others nothing, with the same
 * status. A mark in the staging buffer tells which. */
void staging_mark(struct staging *staging);
bool staging_is_still_marked(const struct staging *staging);

#endif
