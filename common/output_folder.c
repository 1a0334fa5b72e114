#include "common/output_folder.h"

#include "common/array.h"
#include "common/files.h"
#include "common/log.h"
#include "common/map.h"
#include "common/settings.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define OUTPUT_CURE "name another with -o or MPIFERRY_OUTPUT"
#define JOURNAL_CURE "name another with MPIFERRY_JOURNAL"

/* The least that is worth making a folder for, on a disk that is to stay the program's. */
#define LEAST_BYTES_A_RANK (256 << 10)

/* The two that show a result to be ours go last, so an interrupted move can be repeated. */
static const char *const result_names[] = {
    OUTPUT_ARCHIVE, OUTPUT_DEFINITIONS, OUTPUT_SUMMARY, OUTPUT_ANCHOR, OUTPUT_JOURNAL,
};

static bool refuse(const char *path, const char *cure)
{
    log_error("cannot write to the folder '%s': %s; %s", path, strerror(errno), cure);
    return false;
}

/* Outside a batch job the id is the process's. */
static void find_job_id(char *id, size_t size)
{
    static const char *const variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID",
                                            "JOB_ID"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value != NULL && value[0] != '\0' && strchr(value, '/') == NULL) {
            snprintf(id, size, "%s", value);
            return;
        }
    }
    snprintf(id, size, "%ld", (long)getpid());
}

static bool expand(const char *pattern, char path[PATH_MAX])
{
    char id[128];
    find_job_id(id, sizeof id);
    size_t used = 0;
    for (const char *at = pattern; *at != '\0'; at++) {
        if (used + sizeof id >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return false;
        }
        if (at[0] == '%' && at[1] == 'j') {
            used = (size_t)(stpcpy(path + used, id) - path);
            at++;
        } else {
            path[used++] = *at;
            at += at[0] == '%' && at[1] == '%';
        }
    }
    path[used] = '\0';
    return true;
}

static bool could_write(const char *pattern, const char *cure)
{
    char path[PATH_MAX];
    if (!expand(pattern, path)) {
        return refuse(pattern, cure);
    }
    struct stat status;
    char *nearest = path;
    while (stat(nearest, &status) != 0) {
        if (errno != ENOENT || strcmp(nearest, ".") == 0) {
            return refuse(pattern, cure);
        }
        nearest = dirname(nearest);
    }
    errno = ENOTDIR;
    return (S_ISDIR(status.st_mode) && access(nearest, W_OK | X_OK) == 0) || refuse(pattern, cure);
}

bool output_folder_check(void)
{
    return settings.record == RECORD_OFF ||
           ((settings.output == NULL || could_write(settings.output, OUTPUT_CURE)) &&
            (settings.journal == NULL || could_write(settings.journal, JOURNAL_CURE)));
}

/* Makes STEM-FIRST, or the next number that is free; number 0 is the bare stem. */
static bool make_new_folder(const char *stem, unsigned first, char path[PATH_MAX])
{
    for (unsigned number = first;; number = number == 0 ? 2 : number + 1) {
        if (!(number == 0 ? format_path(path, "%s", stem)
                          : format_path(path, "%s-%u", stem, number))) {
            return false;
        }
        if (mkdir(path, 0777) == 0) {
            return true;
        }
        if (errno != EEXIST) {
            return false;
        }
    }
}

static bool make_dated_folder(const char *parent, char path[PATH_MAX])
{
    char date[32];
    char stem[PATH_MAX];
    struct tm fields;
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&now, &fields));
    return format_path(stem, "%s/mpiferry-%.100s-%s", parent, program_invocation_short_name,
                       date) &&
           make_new_folder(stem, 0, path);
}

static bool make_subfolder(const char *parent, const char *name, char path[PATH_MAX])
{
    char stem[PATH_MAX];
    return format_path(stem, "%s/%s", parent, name) && make_new_folder(stem, 1, path);
}

static bool holds_our_summary(const char *folder)
{
    char path[PATH_MAX];
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char start[sizeof byte_order_mark + sizeof OUTPUT_SUMMARY_MARK];
    format_path(path, "%s/" OUTPUT_SUMMARY, folder);
    read_text(path, start, sizeof start);
    size_t skipped =
        strncmp(start, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    return strncmp(start + skipped, OUTPUT_SUMMARY_MARK, strlen(OUTPUT_SUMMARY_MARK)) == 0;
}

static bool is_location_file(const char *name)
{
    const char *suffix = name + strspn(name, "0123456789");
    return suffix > name && (strcmp(suffix, ".evt") == 0 || strcmp(suffix, ".def") == 0);
}

static bool holds_only_locations(const char *folder)
{
    char path[PATH_MAX];
    format_path(path, "%s/" OUTPUT_ARCHIVE, folder);
    DIR *listing = opendir(path);
    if (listing == NULL) {
        return false;
    }
    bool only = true;
    for (const struct dirent *entry; only && (entry = readdir(listing)) != NULL;) {
        const char *name = entry->d_name;
        only = strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || is_location_file(name);
    }
    closedir(listing);
    return only;
}

bool output_folder_may_replace(const char *folder, const char *name)
{
    return !folder_holds(folder, name) ||
           (strcmp(name, OUTPUT_SUMMARY) == 0 ? holds_our_summary : holds_only_locations)(folder);
}

static bool is_ours(const char *folder, const char *name)
{
    return strcmp(name, OUTPUT_SUMMARY) == 0
               ? holds_our_summary(folder)
               : folder_holds(folder, OUTPUT_ANCHOR) || folder_holds(folder, OUTPUT_JOURNAL);
}

bool output_folder_clear(const char *path)
{
    bool occupied = false;
    for (size_t i = 0; i < COUNT_OF(result_names); i++) {
        if (!folder_holds(path, result_names[i])) {
            continue;
        }
        if (!is_ours(path, result_names[i])) {
            log_error("the folder '%s' holds '%s', which is not part of a trace; move it, "
                      "or " OUTPUT_CURE,
                      path, result_names[i]);
            return false;
        }
        occupied = true;
    }
    char aside[PATH_MAX];
    if (occupied && !make_subfolder(path, "previous", aside)) {
        return refuse(path, OUTPUT_CURE);
    }
    for (size_t i = 0; occupied && i < COUNT_OF(result_names); i++) {
        char from[PATH_MAX];
        char to[PATH_MAX];
        if (!format_path(from, "%s/%s", path, result_names[i]) ||
            !format_path(to, "%s/%s", aside, result_names[i]) ||
            (rename(from, to) != 0 && errno != ENOENT)) {
            return refuse(path, OUTPUT_CURE);
        }
    }
    return true;
}

bool output_folder_lock(const char *path, struct folder_lock *lock)
{
    if (!folder_lock_take(lock, path, path, OUTPUT_JOB_LOCK)) {
        return false;
    }
    char journal[PATH_MAX];
    struct folder_lock conversion;
    format_path(journal, "%s/" OUTPUT_JOURNAL, path);
    if (folder_lock_take(&conversion, journal, path, OUTPUT_CONVERSION_LOCK)) {
        folder_lock_release(&conversion);
    } else if (errno == EWOULDBLOCK) {
        folder_lock_release(lock);
        return false;
    }
    return true;
}

static bool make_and_lock_named(bool spawned, char path[PATH_MAX], struct folder_lock *lock)
{
    char named[PATH_MAX];
    if (!expand(settings.output, named) || !make_folders(named)) {
        return false;
    }
    if (!spawned) {
        memcpy(path, named, PATH_MAX);
        bool is_locked = output_folder_lock(path, lock);
        if (is_locked || errno != EWOULDBLOCK) {
            return is_locked;
        }
    }
    if (!make_subfolder(named, spawned ? "spawned" : "concurrent", path)) {
        return false;
    }
    if (!spawned) {
        log_warning("a running job writes to '%s', so this one writes to '%s'", named, path);
    }
    return output_folder_lock(path, lock);
}

/* A journal that lives elsewhere is found through a link. */
static bool make_journal_elsewhere(struct output_folder *folder)
{
    char parent[PATH_MAX];
    char stem[PATH_MAX];
    char made[PATH_MAX];
    /* Other nodes make the same path on their own disks, so it must differ between jobs. */
    uint64_t job = hash_bytes((uint64_t)getpid(), folder->path, strlen(folder->path));
    return (expand(settings.journal, parent) && make_folders(parent) &&
            format_path(stem, "%s/mpiferry-journal-%lld-%08x", parent, (long long)time(NULL),
                        (unsigned)job) &&
            make_new_folder(stem, 0, made) && realpath(made, folder->journal) != NULL) ||
           refuse(settings.journal, JOURNAL_CURE);
}

static bool place_journal(struct output_folder *folder)
{
    char inside[PATH_MAX];
    if (!format_path(inside, "%s/" OUTPUT_JOURNAL, folder->path)) {
        return false;
    }
    if (settings.journal != NULL) {
        return symlink(folder->journal, inside) == 0;
    }
    memcpy(folder->journal, inside, PATH_MAX);
    return mkdir(inside, 0777) == 0;
}

static bool has_room(const char *path, uint64_t ranks)
{
    if (free_bytes(path, ranks * OUTPUT_FILES_A_RANK) >= ranks * LEAST_BYTES_A_RANK) {
        return true;
    }
    if (access(path, W_OK) == 0) {
        errno = ENOSPC;
    }
    return false;
}

static enum claim_outcome claim_named(bool spawned, uint64_t ranks, struct output_folder *folder,
                                      struct folder_lock *lock)
{
    char path[PATH_MAX];
    if (!make_and_lock_named(spawned, path, lock) || realpath(path, folder->path) == NULL) {
        refuse(settings.output, OUTPUT_CURE);
        return CLAIM_REFUSED;
    }
    if (!output_folder_clear(folder->path)) {
        return CLAIM_REFUSED;
    }
    if (settings.trace_limit == LIMIT_AUTO && !has_room(folder->path, ranks) && errno == ENOSPC) {
        log_warning(OUTPUT_TAKES_NO_MORE, folder->path, strerror(errno));
        return CLAIM_GIVEN_UP;
    }
    bool is_made = (settings.journal == NULL || make_journal_elsewhere(folder)) &&
                   (place_journal(folder) || refuse(folder->path, OUTPUT_CURE));
    return is_made ? CLAIM_MADE : CLAIM_REFUSED;
}

static enum claim_outcome claim_dated(uint64_t ranks, struct output_folder *folder,
                                      struct folder_lock *lock)
{
    char path[PATH_MAX];
    enum claim_outcome outcome = CLAIM_GIVEN_UP;
    bool is_made = has_room(".", ranks) && make_dated_folder(".", path);
    if (is_made && output_folder_lock(path, lock) && realpath(path, folder->path) != NULL) {
        if (settings.journal != NULL && !make_journal_elsewhere(folder)) {
            outcome = CLAIM_REFUSED;
        } else if (place_journal(folder)) {
            return CLAIM_MADE;
        }
    }
    if (outcome == CLAIM_GIVEN_UP) {
        log_warning(
            "the job runs without a trace, as the working folder cannot take one: %s; " OUTPUT_CURE,
            strerror(errno));
    }
    folder_lock_release(lock);
    if (is_made) {
        rmdir(path);
    }
    return outcome;
}

enum claim_outcome output_folder_claim(bool spawned, int job_size, struct output_folder *folder,
                                       struct folder_lock *lock)
{
    uint64_t ranks = (uint64_t)job_size;
    enum claim_outcome outcome = settings.output != NULL ? claim_named(spawned, ranks, folder, lock)
                                                         : claim_dated(ranks, folder, lock);
    if (outcome != CLAIM_MADE) {
        folder_lock_release(lock);
    }
    return outcome;
}
