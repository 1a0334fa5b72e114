#include "analysis/memory.h"

#include "common/array.h"
#include "common/files.h"
#include "common/smaller.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char temporary_paths[3][PATH_MAX]; /* an anchor's copy, a page and an export */
static size_t temporary_count;

void remove_on_lack_of_memory(const char *path)
{
    format_path(temporary_paths[temporary_count++ % COUNT_OF(temporary_paths)], "%s", path);
}

void end_for_lack_of_memory(void)
{
    static pthread_mutex_t only_one_thread = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&only_one_thread);
    for (size_t i = 0; i < smaller(temporary_count, COUNT_OF(temporary_paths)); i++) {
        /* To go through a folder takes memory. */
        if (unlink(temporary_paths[i]) != 0) {
            remove_tree(temporary_paths[i]);
        }
    }
    log_error("out of memory while reading the trace; raise the limit (ulimit -v), or use a larger "
              "machine");
    exit(EXIT_FAILURE);
}

void *new_zeroed(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    need_memory(memory != NULL);
    return memory;
}

char *new_text(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    need_memory(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    return text;
}

void *map_ensure(struct map *map, uint64_t key, size_t size)
{
    void *value = map_get(map, key);
    if (value == NULL) {
        value = new_zeroed(1, size);
        need_memory(map_put(map, key, value));
    }
    return value;
}
