/* The calling thread's Python frames. */
#ifndef TRACE_PYTHON_STACK_H
#define TRACE_PYTHON_STACK_H

#include "common/settings.h"
#include "trace/python/places.h"

struct python_stack {
    int count; /* 0 if the thread runs no Python code, or its frames cannot be read */
    uint32_t places[CALL_SITES_MAX]; /* the innermost first */
};

/* Only for a process that has a python_layout. */
void python_read_stack(struct python_places *places, int depth, struct python_stack *stack);

#endif
