/* Which loaded file an address of code belongs to. */
#ifndef TRACE_MODULES_H
#define TRACE_MODULES_H

#include "trace/journal/format.h"

enum module_role {
    MODULE_PROGRAM,
    MODULE_GO_BETWEEN, /* the layer, or an MPI's binding for another language */
    MODULE_CUDA,
    MODULE_PYTHON, /* the interpreter, or what makes the calls that Python code asks for */
};

enum module_role module_role_of(const void *address);

/* For a new journal. */
void modules_start(void);

/* Writes the module to the journal if it is new there. */
struct site_frame module_frame_of(const void *address);

/* Changes when a module is unloaded, after which its addresses may be another's. */
uint64_t module_unloads(void);

#endif
