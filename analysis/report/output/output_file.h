/* A file that takes the place of an older one only once it is whole. */
#ifndef ANALYSIS_REPORT_OUTPUT_OUTPUT_FILE_H
#define ANALYSIS_REPORT_OUTPUT_OUTPUT_FILE_H

#include "analysis/report/output/file_place.h"

#include <stdio.h>

struct output_file {
    const char *path;
    struct file_place place;
    char draft[PATH_MAX]; /* empty if the path is written directly, as a pipe is */
    FILE *stream;
};

/* False after one line with the cause. */
bool output_file_open(struct output_file *file, const char *path);

/* Also takes all zeros. False, after one line with the cause, if it was to be kept and is not. */
bool output_file_close(struct output_file *file, bool keep);

#endif
