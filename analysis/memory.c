#include "analysis/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void end_for_lack_of_memory(void)
{
    log_error("out of memory while reading the trace");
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
