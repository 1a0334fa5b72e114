#include "intercept/calls/python.h"

#include <dlfcn.h>
#include <stdlib.h>

/* All are of Python's stable interface. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(int, Py_IsInitialized, void)                                                                 \
    X(void *, PyGILState_GetThisThreadState, void)                                                 \
    X(int, PyGILState_Ensure, void)                                                                \
    X(void, PyGILState_Release, int)                                                               \
    X(void *, PyImport_ImportModule, const char *)                                                 \
    X(void *, PyObject_GetAttrString, void *, const char *)                                        \
    X(void *, PyObject_CallMethod, void *, const char *, const char *, ...)                        \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, void *)

struct python {
#define DECLARE(result, name, ...)                                                                 \
    result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
    PYTHON_FUNCTIONS(DECLARE)
};

static bool find_running(struct python *python)
{
    bool is_whole = true;
#define FIND(result, name, ...)                                                                    \
    is_whole = is_whole && (python->name = dlsym(RTLD_DEFAULT, #name)) != NULL;
    PYTHON_FUNCTIONS(FIND)
    dlerror();
    return is_whole && python->Py_IsInitialized();
}

bool python_is_running(void)
{
    struct python python;
    return find_running(&python);
}

void python_set_default(const char *name, const char *value)
{
    struct python python;
    setenv(name, value, false);
    /* On any other thread, the holder of the interpreter's lock may be waiting for this call. */
    if (!find_running(&python) || python.PyGILState_GetThisThreadState() == NULL) {
        return;
    }
    int state = python.PyGILState_Ensure();
    void *os = python.PyImport_ImportModule("os");
    void *variables = os != NULL ? python.PyObject_GetAttrString(os, "environ") : NULL;
    void *result = variables != NULL ? python.PyObject_CallMethod(variables, "setdefault", "ss",
                                                                  name, getenv(name))
                                     : NULL;
    if (result == NULL) {
        python.PyErr_Clear();
    }
    python.Py_DecRef(result);
    python.Py_DecRef(variables);
    python.Py_DecRef(os);
    python.PyGILState_Release(state);
}
