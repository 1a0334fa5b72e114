/* Where a path leads, through any links, whether or not there is a file yet. */
#ifndef ANALYSIS_REPORT_OUTPUT_FILE_PLACE_H
#define ANALYSIS_REPORT_OUTPUT_FILE_PLACE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct file_place {
    char path[PATH_MAX]; /* its last part is no link */
    size_t name_at;      /* where that part begins */
    struct stat folder;
    bool exists;
    struct stat file;
};

/* False if there can be no such file. */
bool file_place_of(const char *path, struct file_place *place);
bool file_places_are_same(const struct file_place *one, const struct file_place *other);

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

#endif
