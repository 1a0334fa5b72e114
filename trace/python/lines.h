/* Decodes the table in which a code object has the line of each instruction. */
#ifndef TRACE_PYTHON_LINES_H
#define TRACE_PYTHON_LINES_H

#include "trace/python/layout.h"

#include <stddef.h>

struct python_line {
    int64_t below_first; /* how far below the code's first line */
    size_t table_used;   /* the bytes at the table's start that this depends on */
};

/* `position` is in bytes. An instruction without a line gets that of the one before it. */
struct python_line python_line_at(enum line_format format, const uint8_t *table, size_t size,
                                  int64_t position);

#endif
