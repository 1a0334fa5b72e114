/* The characters of a Python str. */
#ifndef TRACE_PYTHON_TEXT_H
#define TRACE_PYTHON_TEXT_H

#include "trace/python/layout.h"

#include <stddef.h>

struct python_text {
    const void *characters;
    size_t size;  /* in bytes */
    size_t width; /* of a character: 1, 2 or 4 */
};

static inline struct python_text python_text_of(const struct python_layout *layout, const void *str)
{
    enum {
        WIDTH_SHIFT = 2,
        IS_COMPACT = 1 << 5,
        IS_ASCII = 1 << 6
    };
    uint8_t state = PYTHON_FIELD(uint8_t, str, TEXT_STATE);
    size_t width = state >> WIDTH_SHIFT & 7;
    if (width == 0) {
        /* Before 3.12, an extension can leave a str without its characters. */
        return (struct python_text){"", 0, 1};
    }
    const void *characters =
        (state & IS_COMPACT) == 0
            ? PYTHON_FIELD(void *, str, layout->text.compact)
            : (const char *)str + (state & IS_ASCII ? layout->text.ascii : layout->text.compact);
    return (struct python_text){characters, PYTHON_FIELD(size_t, str, OBJECT_LENGTH) * width,
                                width};
}

/* Writes as many whole characters as fit, in UTF-8, and a zero. Returns the bytes with the zero. */
size_t python_text_encode(struct python_text text, char *output, size_t room);

#endif
