/* Doctor's saved results: one small text file for each key. docs/doctor.md has the format. */
#ifndef COMMON_DIAGNOSIS_FILE_H
#define COMMON_DIAGNOSIS_FILE_H

#include "common/diagnosis.h"

#include <limits.h>

#define DIAGNOSIS_FORMAT "1"
#define DIAGNOSIS_SUFFIX ".txt"

enum {
    LARGEST_DIAGNOSIS = 64 << 10
};

/* False if neither the setting nor a home folder names one. */
bool diagnosis_folder(char folder[PATH_MAX]);
bool diagnosis_path(char path[PATH_MAX], const struct mpi_key *key);

enum reading {
    READING_SOUND,
    READING_ABSENT,
    READING_UNUSABLE
};

struct flaw {
    char text[96];
};

/* `flaw` says why a file is unusable, as in "is larger than 64 KiB". */
enum reading diagnosis_read(const struct mpi_key *key, struct diagnosis *diagnosis,
                            struct flaw *flaw);

/* Replaces the file in one step. `notes` are lines for people. On failure errno tells why. */
bool diagnosis_write(const struct diagnosis *diagnosis, const char *notes);

#endif
