#include "common/sanitizer.h"

/* The runtime calls this as it starts, and then reads ASAN_OPTIONS. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);

__attribute__((no_sanitize_address)) const char *__asan_default_options(void)
{
    return ASAN_MAY_COME_LATER;
}
