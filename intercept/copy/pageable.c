#include "intercept/copy/pool.h"

#include "common/log.h"

#include <stdlib.h>

enum {
    ALIGNMENT = 64 /* also the room for the bounce itself, before its bytes */
};

struct bounce *bounce_take_pageable(size_t size)
{
    void *allocation;
    if (size > PTRDIFF_MAX || posix_memalign(&allocation, ALIGNMENT, ALIGNMENT + size) != 0) {
        log_error("no host memory to stage %zu bytes", size);
        return NULL;
    }
    struct bounce *bounce = allocation;
    *bounce = (struct bounce){.bytes = (char *)allocation + ALIGNMENT, .size = size};
    return bounce;
}
