/* Where each version of CPython keeps its frames, and what they name. Python's own functions for
 * this need the GIL, which mpi4py has released. */
#ifndef TRACE_PYTHON_LAYOUT_H
#define TRACE_PYTHON_LAYOUT_H

#include <stdint.h>

#define NO_FIELD (-1)
#define INSTRUCTION_SIZE 2

enum line_format {
    LINES_OF_3_9,
    LINES_OF_3_10,
    LINES_OF_3_11,
};

/* Offsets in bytes, with CPython's names for the fields. */
struct python_layout {
    unsigned minor;
    unsigned first_patch;
    int64_t code_size;  /* tp_basicsize of PyCode_Type; from 3.11 the instructions start here */
    int64_t frame_size; /* and of PyFrame_Type */
    enum line_format lines;
    struct {
        int cframe;
        int frame; /* frame or current_frame; within the cframe if there is one */
    } thread;
    struct {
        int previous; /* or f_back */
        int code;     /* f_code or f_executable */
        int position; /* f_lasti; from 3.11 a pointer, prev_instr or instr_ptr */
        int owner;
    } frame;
    struct {
        int file;            /* co_filename */
        int name;            /* co_qualname; before 3.11, co_name */
        int lines;           /* co_linetable or co_lnotab */
        int first_line;      /* co_firstlineno */
        int first_traceable; /* _co_firsttraceable */
        int version;         /* co_version */
    } code;
    struct {
        int ascii;   /* the size of a PyASCIIObject */
        int compact; /* and of a PyCompactUnicodeObject */
    } text;
};

/* The same in all of these versions. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16, /* of a str or a bytes */
    BYTES_DATA = 32,
    TEXT_STATE = 32,
    TYPE_BASIC_SIZE = 32,
};

/* `version` is what Py_GetVersion gives. Null if it is not known to have one of the layouts. */
const struct python_layout *python_layout_of(const char *version);

#define PYTHON_FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

#endif
