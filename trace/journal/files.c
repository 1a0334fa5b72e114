#include "trace/journal/files.h"

#include "common/files.h"
#include "common/log.h"
#include "common/settings.h"
#include "trace/journal/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static struct {
    const struct output_folder *folder;
    void (*on_change)(void);
    int rank;
    char rank_file[32];
    struct rank_header *header;
    uint64_t file_size_limit;
    _Atomic uint64_t flags;
    _Atomic uint64_t charged;
    atomic_bool is_open;
    atomic_int failure;
    bool may_warn;
    bool has_token;
} journal;

static pthread_mutex_t definitions_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t defined[DEFINE_TYPE_COUNT];
static struct map known_definitions;

static int open_file(const char *name, int flags)
{
    char path[PATH_MAX];
    return format_path(path, "%s/%s", journal.folder->journal, name)
               ? open(path, flags | O_CLOEXEC, 0666)
               : -1;
}

static void warn_of_failure(void)
{
    char token[PATH_MAX];
    format_path(token, "%s/" JOURNAL_WARNING_TOKEN, journal.folder->journal);
    if (!journal.has_token || unlink(token) == 0 || access(journal.folder->journal, W_OK) != 0) {
        log_warning("recording stops, as '%s' takes no more: %s; the job goes on",
                    journal.folder->journal, strerror(journal.failure));
    }
}

void journal_fail(int cause)
{
    int none = 0;
    if (!journal.is_open ||
        !atomic_compare_exchange_strong(&journal.failure, &none, cause != 0 ? cause : EIO)) {
        return;
    }
    journal_add_flags(RANK_CUT_SHORT);
    journal.on_change();
    if (journal.may_warn) {
        warn_of_failure();
    }
}

void journal_open(const struct output_folder *folder, int rank, int job_size,
                  void (*on_change)(void))
{
    journal.folder = folder;
    journal.on_change = on_change;
    journal.rank = rank;
    journal.flags = journal.charged = 0;
    journal.failure = 0;
    journal.may_warn = false;
    journal.is_open = true;
    memset(defined, 0, sizeof defined);
    map_clear(&known_definitions);

    /* Passing the limit would raise SIGXFSZ, now or in the conversion. */
    struct rlimit limit;
    journal.file_size_limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;

    make_folders(folder->journal);
    int token = open_file(JOURNAL_WARNING_TOKEN, O_WRONLY | O_CREAT);
    journal.has_token = token >= 0 && close(token) == 0;
    snprintf(journal.rank_file, sizeof journal.rank_file, JOURNAL_RANK_FILE, rank);
    journal.header = journal_map(journal.rank_file, JOURNAL_HEADER_SIZE, journal.header);
    journal_add_flags(0);
    reserve_start(folder->path, job_size);
}

void journal_allow_warning(void)
{
    journal.may_warn = true;
    if (journal.failure != 0) {
        warn_of_failure();
    }
}

void journal_close(void)
{
    journal.is_open = false;
    journal_unmap(journal.header, JOURNAL_HEADER_SIZE);
    reserve_release();
}

int journal_rank(void)
{
    return journal.rank;
}

uint64_t journal_flags(void)
{
    return journal.flags;
}

void journal_add_flags(uint64_t flags)
{
    journal.flags |= flags;
    if (journal.header != NULL) {
        journal.header->flags |= journal.flags;
    }
}

static void *map_at(void *place, size_t size, int flags, int file)
{
    void *mapping =
        mmap(place, size, PROT_READ | PROT_WRITE, flags | (place != NULL ? MAP_FIXED : 0), file, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* Space is reserved first, or a full disk would be SIGBUS. The file gets its name when it has its
 * mark, so that no reader takes it for a damaged one. */
static void *map_new_file(const char *name, size_t size, void *place)
{
    const struct journal_mark mark = {JOURNAL_MAGIC, JOURNAL_FIRST_VERSION};
    char draft[PATH_MAX];
    char path[PATH_MAX];
    errno = EFBIG;
    if (size > journal.file_size_limit ||
        !format_path(path, "%s/%s", journal.folder->journal, name) ||
        !format_path(draft, "%s.new", path)) {
        return NULL;
    }
    int file = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) {
        return NULL;
    }
    while ((errno = posix_fallocate(file, 0, (off_t)size)) == EINTR) {
    }
    bool ready = errno == 0 && write_at(file, &mark, sizeof mark, 0) && rename(draft, path) == 0;
    void *mapping = ready ? map_at(place, size, MAP_SHARED, file) : NULL;
    int cause = errno;
    close(file);
    if (!ready) {
        unlink(draft);
    }
    errno = cause;
    return mapping;
}

void *journal_map(const char *name, size_t size, void *place)
{
    int saved_errno = errno;
    void *mapping = journal.is_open ? map_new_file(name, size, place) : NULL;
    if (mapping == NULL) {
        journal_fail(errno);
        mapping = map_at(place, size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
    errno = saved_errno;
    return mapping;
}

void journal_unmap(void *mapping, size_t size)
{
    if (mapping != NULL) {
        map_at(mapping, size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
}

/* No descriptor is kept: threads are many, and programs close descriptors that are not theirs. */
bool journal_write(const char *name, const void *bytes, size_t size, uint64_t offset)
{
    if (!journal.is_open || journal.failure != 0) {
        return false;
    }
    int saved_errno = errno;
    errno = EFBIG;
    int file = offset + size <= journal.file_size_limit ? open_file(name, O_WRONLY) : -1;
    bool done = file >= 0 && write_at(file, bytes, size, offset);
    int cause = errno;
    if (file >= 0 && close(file) != 0 && done) {
        cause = errno;
        done = false;
    }
    if (!done) {
        journal_fail(cause);
    }
    errno = saved_errno;
    return done;
}

void journal_charge(size_t size)
{
    int saved_errno = errno;
    uint64_t converted = (journal.charged += size) * JOURNAL_GROWTH;
    if (settings.trace_limit != 0 && converted > settings.trace_limit &&
        (journal.flags & RANK_CAPPED) == 0) {
        journal_add_flags(RANK_CAPPED);
        journal.on_change();
    }
    if (converted > journal.file_size_limit) {
        journal_fail(EFBIG);
    } else if (journal.failure == 0 && !reserve_cover(converted)) {
        journal_fail(errno);
    }
    errno = saved_errno;
}

static struct journal_definition describe(enum definition_type type, const uint64_t *values,
                                          const void *payload, size_t size)
{
    struct journal_definition definition = {.type = type, .size = (uint32_t)size};
    if (values != NULL) {
        memcpy(definition.value, values, sizeof definition.value);
    }
    definition.check = definition_check(&definition, payload);
    return definition;
}

static uint32_t append(const struct journal_definition *definition, const void *payload)
{
    uint64_t at = journal.header != NULL ? JOURNAL_HEADER_SIZE + journal.header->committed : 0;
    if (at != 0 && journal_write(journal.rank_file, definition, sizeof *definition, at) &&
        (definition->size == 0 ||
         journal_write(journal.rank_file, payload, definition->size, at + sizeof *definition))) {
        journal.header->committed += sizeof *definition + definition->size;
    }
    return defined[definition->type]++;
}

uint32_t journal_define(enum definition_type type, const uint64_t *values, const void *payload,
                        size_t size)
{
    struct journal_definition definition = describe(type, values, payload, size);
    pthread_mutex_lock(&definitions_lock);
    uint32_t number = append(&definition, payload);
    pthread_mutex_unlock(&definitions_lock);
    return number;
}

uint32_t journal_define_once(enum definition_type type, const uint64_t *values, const void *payload,
                             size_t size)
{
    struct journal_definition definition = describe(type, values, payload, size);
    pthread_mutex_lock(&definitions_lock);
    uintptr_t known = (uintptr_t)map_get(&known_definitions, definition.check);
    if (known == 0) {
        known = (uintptr_t)append(&definition, payload) + 1;
        map_put(&known_definitions, definition.check, (void *)known);
    }
    pthread_mutex_unlock(&definitions_lock);
    return (uint32_t)(known - 1);
}
