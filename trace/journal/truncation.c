#include "trace/journal/truncation.h"

#include "common/files.h"
#include "trace/journal/format.h"

#include <sys/stat.h>
#include <unistd.h>

/* The header, the mapped block and one block of records. */
#define ALWAYS_KEPT (JOURNAL_HEADER_SIZE + 2 * JOURNAL_BLOCK_SIZE)
#define KEPT_PART_OF_THE_REST 64

/* False if there is no such file, or it cannot be cut. */
static bool shorten(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 &&
           (status.st_size <= ALWAYS_KEPT ||
            truncate(path, ALWAYS_KEPT + (status.st_size - ALWAYS_KEPT) / KEPT_PART_OF_THE_REST) ==
                0);
}

void truncate_records(const char *journal, int rank)
{
    char path[PATH_MAX];
    format_path(path, "%s/" JOURNAL_GPU_FILE, journal, rank);
    shorten(path);
    unsigned thread = 0;
    do {
        format_path(path, "%s/" JOURNAL_THREAD_FILE, journal, rank, thread++);
    } while (shorten(path));
}
