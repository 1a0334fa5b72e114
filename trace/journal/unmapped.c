#include "trace/journal/unmapped.h"

#include "common/files.h"
#include "common/races.h"
#include "common/smaller.h"
#include "common/thread.h"
#include "trace/journal/files.h"
#include "trace/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PAGE JOURNAL_HEADER_SIZE
#define WRITE_PERIOD 500000000
/* Calls may spend a fiftieth of the time on writing, and save up a fifth of a second of that. */
#define TIME_PER_TIME_WRITING 50
#define LONGEST_SAVING UINT64_C(10000000000)
/* A header's mark and the two counters after it. */
#define COUNTERS_END (sizeof(struct journal_mark) + 2 * sizeof(uint64_t))

struct unmapped_file {
    const char *memory;
    size_t size;
    ino_t inode;
    char path[PATH_MAX];
    char on_disk[];
};

atomic_bool has_unmapped_files;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map files; /* by their memory */
static pid_t owner;
static bool has_writer;
static _Atomic uint64_t paid_until;

/* Opens the file for the first page that differs, since most passes find none. */
static bool write_page(struct unmapped_file *file, int *descriptor, const char *page, size_t at)
{
    size_t size = smaller(PAGE, file->size - at);
    if (memcmp(page, file->on_disk + at, size) == 0) {
        return true;
    }
    if (*descriptor < 0) {
        struct stat status;
        *descriptor = open(file->path, O_WRONLY | O_CLOEXEC);
        if (*descriptor < 0 || fstat(*descriptor, &status) != 0) {
            return false;
        }
        if (status.st_ino != file->inode) {
            errno = ENOENT;
            return false;
        }
    }
    if (!write_at(*descriptor, page, size, at)) {
        return false;
    }
    memcpy(file->on_disk + at, page, size);
    return true;
}

/* The header is copied first and written last, so that what it counts is always on the disk.
 * Returns an errno, or 0. */
static int write_changes(struct unmapped_file *file, size_t end)
{
    char header[PAGE];
    char page[PAGE];
    do {
        copy_while_written(page, file->memory, COUNTERS_END);
        atomic_thread_fence(memory_order_acquire);
        copy_while_written(header, file->memory, sizeof(struct stream_header));
        atomic_thread_fence(memory_order_acquire);
        copy_while_written(header, file->memory, COUNTERS_END);
    } while (memcmp(page, header, COUNTERS_END) != 0);
    memset(header + sizeof(struct stream_header), 0, PAGE - sizeof(struct stream_header));
    int descriptor = -1;
    bool is_written = true;
    for (size_t at = PAGE; is_written && at < smaller(end, file->size); at += PAGE) {
        copy_while_written(page, file->memory + at, smaller(PAGE, file->size - at));
        is_written = write_page(file, &descriptor, page, at);
    }
    int cause = is_written && write_page(file, &descriptor, header, 0) ? 0 : errno;
    return descriptor >= 0 && close(descriptor) != 0 && cause == 0 ? errno : cause;
}

/* Null `memory` stands for every file. */
static void write_out(const void *memory, size_t end)
{
    int saved_errno = errno;
    int cause = 0;
    pthread_mutex_lock(&lock);
    struct unmapped_file *file = map_get(&files, (uintptr_t)memory);
    if (file != NULL) {
        cause = write_changes(file, end);
    }
    for (size_t cursor = 0; memory == NULL && (file = map_next(&files, &cursor)) != NULL;) {
        int own_cause = write_changes(file, end);
        cause = own_cause != 0 ? own_cause : cause;
    }
    pthread_mutex_unlock(&lock);
    if (cause != 0) {
        journal_fail(cause);
    }
    errno = saved_errno;
}

static void *write_periodically(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        nanosleep(&(struct timespec){.tv_nsec = WRITE_PERIOD}, NULL);
        write_out(NULL, SIZE_MAX);
        pthread_mutex_lock(&lock);
        goes_on = has_writer = files.count > 0;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

bool unmapped_add(const char *path, void *memory, size_t size)
{
    struct stat status;
    struct unmapped_file *file = stat(path, &status) == 0 ? calloc(1, sizeof *file + size) : NULL;
    if (file == NULL) {
        return false;
    }
    file->memory = memory;
    file->size = size;
    file->inode = status.st_ino;
    format_path(file->path, "%s", path);
    memcpy(file->on_disk, memory, sizeof(struct journal_mark));
    pthread_mutex_lock(&lock);
    bool is_added = map_put(&files, (uintptr_t)memory, file);
    pthread_t writer;
    if (!has_writer && thread_start(&writer, write_periodically, NULL) == 0) {
        has_writer = true;
        pthread_detach(writer);
    }
    owner = getpid();
    has_unmapped_files = true;
    pthread_mutex_unlock(&lock);
    if (!is_added) {
        free(file);
        errno = ENOMEM;
    }
    return is_added;
}

void unmapped_write(const void *memory)
{
    if (has_unmapped_files && memory != NULL) {
        write_out(memory, SIZE_MAX);
    }
}

void unmapped_write_header(const void *memory)
{
    if (has_unmapped_files && memory != NULL) {
        write_out(memory, PAGE);
    }
}

void unmapped_write_if_cheap(const void *memory)
{
    uint64_t now = trace_clock();
    uint64_t paid = paid_until;
    if (paid <= now) {
        unmapped_write(memory);
        uint64_t from = now - smaller(now - paid, LONGEST_SAVING);
        paid_until = from + (trace_clock() - now) * TIME_PER_TIME_WRITING;
    }
}

/* For a program that exits without MPI_Finalize. */
__attribute__((destructor)) static void write_at_exit(void)
{
    if (has_unmapped_files && getpid() == owner) {
        write_out(NULL, SIZE_MAX);
    }
}

void unmapped_close(void)
{
    write_at_exit();
    if (atomic_exchange(&has_unmapped_files, false) && getpid() == owner) {
        pthread_mutex_lock(&lock);
        map_free_all(&files, NULL);
        pthread_mutex_unlock(&lock);
    }
}
