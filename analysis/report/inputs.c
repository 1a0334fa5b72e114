#include "analysis/report/inputs.h"

#include "analysis/report/output/file_place.h"
#include "common/files.h"
#include "common/output_folder.h"

#include <dirent.h>
#include <string.h>

/* `input` is a file, or a folder with files in it. */
static bool covers(const char *input, const struct file_place *output)
{
    struct file_place place;
    if (!file_place_of(input, &place)) {
        return false;
    }
    bool is_covered = file_places_are_same(&place, output) ||
                      (place.exists && is_same_file(&place.file, &output->folder));
    DIR *entries = output->exists && !is_covered ? opendir(input) : NULL;
    for (const struct dirent *entry; entries && !is_covered && (entry = readdir(entries));) {
        struct stat file;
        is_covered = fstatat(dirfd(entries), entry->d_name, &file, 0) == 0 &&
                     !S_ISDIR(file.st_mode) && is_same_file(&file, &output->file);
    }
    if (entries != NULL) {
        closedir(entries);
    }
    return is_covered;
}

static bool covers_any(const char *start, const char *const *ends, const struct file_place *output)
{
    char path[PATH_MAX];
    while (*ends != NULL && !(format_path(path, "%s%s", start, *ends) && covers(path, output))) {
        ends++;
    }
    return *ends != NULL;
}

bool inputs_include(const struct report *report, const char *path)
{
    static const char *const of_archive[] = {"", ANCHOR_SUFFIX, ".def", NULL};
    static const char *const of_job[] = {OUTPUT_ARCHIVE, OUTPUT_ANCHOR,  OUTPUT_DEFINITIONS,
                                         OUTPUT_SUMMARY, OUTPUT_JOURNAL, NULL};
    struct file_place output;
    if (!file_place_of(path, &output)) {
        return false;
    }
    const char *source = report->has_trace ? report->archive.anchor.stem : report->summary_path;
    const char *slash = strrchr(source, '/');
    char folder[PATH_MAX];
    format_path(folder, "%.*s", slash != NULL ? (int)(slash + 1 - source) : 0, source);
    return covers_any(folder, of_job, &output) ||
           (report->has_trace ? covers_any(source, of_archive, &output) : covers(source, &output));
}
