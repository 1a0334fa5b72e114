/* Analysis runs only in the command, where a lack of memory can simply end the run. */
#ifndef ANALYSIS_MEMORY_H
#define ANALYSIS_MEMORY_H

#include "common/log.h"
#include "common/map.h"

_Noreturn void end_for_lack_of_memory(void);

/* Has that end remove a temporary file or folder. */
void remove_on_lack_of_memory(const char *path);

static inline void need_memory(bool was_there)
{
    if (!was_there) {
        end_for_lack_of_memory();
    }
}

void *new_zeroed(size_t count, size_t size);
char *new_text(const char *format, ...) PRINTF_LIKE(1);

/* The value under `key`, made of `size` zero bytes if there was none. */
void *map_ensure(struct map *map, uint64_t key, size_t size);

/* qsort must not be given the null pointer of an empty array. */
#define ARRAY_SORT(array, compare)                                                                 \
    ((array)->count > 1 ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare)   \
                        : (void)0)

#define ARRAY_CLEAR(array)                                                                         \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* A hash, long enough to stand for its parts. */
static inline uint64_t key_of(uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    return hash_number(hash_number(hash_number(hash_number(0, a), b), c), d);
}

#endif
