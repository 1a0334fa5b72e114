/* Finds the CPython of this process, and says when a thread may read its own frames. */
#ifndef TRACE_PYTHON_INTERPRETER_H
#define TRACE_PYTHON_INTERPRETER_H

#include "trace/python/layout.h"

#include <stdatomic.h>

/* Null unless an interpreter of a known layout has been found. */
extern const struct python_layout *_Atomic python_layout;

/* These two are set before the layout. */
extern const void *python_code_type;
extern const void *python_function; /* any one, for telling the interpreter's module */

void python_find(void);

/* The calling thread's PyThreadState, which stays valid until python_end_reading. Null, with
 * nothing to end, if there is none or it may be freed at any moment. Never takes the GIL. */
const void *python_begin_reading(void);
void python_end_reading(void);

#endif
