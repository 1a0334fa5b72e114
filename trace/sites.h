/* Numbers the places that calls come from. The journal gets modules and offsets; names and lines
 * are looked up in the conversion. Only those of Python code are written at once. */
#ifndef TRACE_SITES_H
#define TRACE_SITES_H

#include "trace/journal/stream.h"
#include "trace/recorder.h"

/* An entry holds a key above a site's number. Addresses fit in the key. */
#define SITE_NUMBER_BITS 16
#define SITE_CACHE_BITS 14

extern _Atomic uint64_t site_cache[1 << SITE_CACHE_BITS];

HOT_INLINE size_t site_home(uint64_t key)
{
    return (size_t)((key * GOLDEN_RATIO) >> (64 - SITE_CACHE_BITS));
}

void sites_start(void);
uint32_t site_search(const void *caller);

/* TRACE_NO_ID if the user wants no call sites. The thread must have a recorder. */
HOT_INLINE uint32_t site_of(const void *caller)
{
    uint64_t key = (uintptr_t)caller;
    uint64_t entry = atomic_load_explicit(&site_cache[site_home(key)], memory_order_relaxed);
    return RARELY(entry >> SITE_NUMBER_BITS != key || entry == 0) ? site_search(caller)
                                                                  : (uint16_t)entry;
}

/* The program's frames above `caller`, which is inside a CUDA call. */
uint32_t site_of_cuda_call(const void *caller);

#endif
