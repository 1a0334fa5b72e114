/* What tells one MPI build and its settings from another. Doctor's probe and the layer both work it
 * out inside a rank, where the launcher's options have become variables. */
#ifndef COMMON_MPI_KEY_H
#define COMMON_MPI_KEY_H

#include <stdbool.h>

enum {
    KEY_BUILD_LENGTH = 16 /* the keys of one build begin with the same characters */
};

struct mpi_key {
    char text[2 * KEY_BUILD_LENGTH + 2];
};

/* Whether NAME=VALUE can change what an MPI does with a buffer. */
bool mpi_key_counts(const char *variable);

/* Call it before the MPI starts, since MPIs then set variables of their own. */
void mpi_key_note_variables(void);

/* Once the MPI has started. `function` is any of its library's. */
struct mpi_key mpi_key_make(const char *version, const void *function, bool claims_cuda);

struct driver_version {
    char text[32];
};

/* Of NVIDIA's kernel module, or "unknown". Loads nothing. */
struct driver_version driver_version(void);

#endif
