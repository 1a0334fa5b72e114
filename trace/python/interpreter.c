/* Only a thread itself changes its frames, so it can read them without the GIL. The exception is
 * the interpreter's shutdown, which frees the states of daemon threads while they run. Just before
 * that it drops the arguments of its atexit functions, so one of those, a capsule with a
 * destructor, tells when reading must stop. */
#include "trace/python/interpreter.h"

#include "common/thread.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <unistd.h>

/* All of them are in Python's stable ABI. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(const char *, Py_GetVersion, (void))                                                         \
    X(int, Py_IsInitialized, (void))                                                               \
    X(int, Py_AddPendingCall, (int (*)(void *), void *))                                           \
    X(void, Py_DecRef, (void *))                                                                   \
    X(void *, PyGILState_GetThisThreadState, (void))                                               \
    X(void *, PyImport_ImportModule, (const char *))                                               \
    X(void *, PyCapsule_New, (void *, const char *, void (*)(void *)))                             \
    X(void *, PyObject_CallMethod, (void *, const char *, const char *, ...))                      \
    X(int, PyErr_ExceptionMatches, (void *))                                                       \
    X(void, PyErr_Clear, (void))

// NOLINTNEXTLINE(bugprone-macro-parentheses): a type and a list of parameters
#define DECLARE(result, name, parameters) result(*name) parameters;
static struct {
    PYTHON_FUNCTIONS(DECLARE)
    void *(*state_with_gil)(void);
    void *bool_type;
    void **exception_type;
} python;

const struct python_layout *_Atomic python_layout;
const void *python_code_type;
const void *python_function;

enum watch {
    WATCH_NOT_ASKED_FOR,
    WATCH_ASKED_FOR,
    WATCH_ON,
    WATCH_OVER,
};

static _Atomic enum watch watch;
static pid_t watched_process;
static atomic_uint readers;
static THREAD_LOCAL bool is_shutting_python_down;

/* The loader then keeps the module that has it. */
static void *find(const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    if (found == NULL) {
        dlerror();
    }
    return found;
}

static bool find_symbols(void)
{
    bool is_whole = true;
#define RESOLVE(result, name, parameters)                                                          \
    is_whole = is_whole && (*(void **)&python.name = find(#name)) != NULL;
    PYTHON_FUNCTIONS(RESOLVE)
    if (!is_whole) {
        return false;
    }
    void *getter = find("PyThreadState_GetUnchecked");
    *(void **)&python.state_with_gil = getter ? getter : find("_PyThreadState_UncheckedGet");
    python.bool_type = find("PyBool_Type");
    python.exception_type = find("PyExc_Exception");
    python_code_type = find("PyCode_Type");
    python_function = *(void **)&python.Py_GetVersion;
    return python.state_with_gil && python.bool_type && python.exception_type;
}

static bool has_size(const void *type, int64_t size)
{
    return type != NULL && PYTHON_FIELD(int64_t, type, TYPE_BASIC_SIZE) == size;
}

/* A free-threaded build has other sizes. Only a debug build counts references. */
static bool is_ordinary_build(const struct python_layout *layout)
{
    return has_size(python_code_type, layout->code_size) &&
           has_size(find("PyFrame_Type"), layout->frame_size) &&
           find("_Py_NegativeRefcount") == NULL;
}

/* No thread waits for another here: that one may be waiting for the loader's lock. */
void python_find(void)
{
    static atomic_bool is_taken;
    if (find("Py_GetVersion") == NULL || atomic_exchange(&is_taken, true) || !find_symbols()) {
        return;
    }
    const struct python_layout *layout = python_layout_of(python.Py_GetVersion());
    if (layout != NULL && is_ordinary_build(layout)) {
        python_layout = layout;
    }
}

static void end_watch(void *capsule)
{
    (void)capsule;
    is_shutting_python_down = true;
    watch = WATCH_OVER;
    /* A forked child has the count, but not the threads. */
    while (readers != 0 && getpid() == watched_process) {
        sched_yield();
    }
}

/* The interpreter runs this on its main thread, between two instructions. */
static int begin_watch(void *unused)
{
    (void)unused;
    if (!python.Py_IsInitialized()) {
        return 0;
    }
    void *module = python.PyImport_ImportModule("atexit");
    void *capsule = module != NULL ? python.PyCapsule_New(&python, "mpiferry", end_watch) : NULL;
    /* bool(capsule) does nothing. */
    void *result = capsule != NULL ? python.PyObject_CallMethod(module, "register", "OO",
                                                                python.bool_type, capsule)
                                   : NULL;
    int status = 0;
    if (result != NULL) {
        watched_process = getpid();
        watch = WATCH_ON;
    } else if (python.PyErr_ExceptionMatches(*python.exception_type)) {
        python.PyErr_Clear();
    } else {
        status = -1; /* a KeyboardInterrupt or a SystemExit, from a signal, is the program's */
    }
    python.Py_DecRef(result);
    python.Py_DecRef(capsule);
    python.Py_DecRef(module);
    return status;
}

static bool may_read_unwatched(const void *state)
{
    enum watch expected = WATCH_NOT_ASKED_FOR;
    if (python.Py_IsInitialized() &&
        atomic_compare_exchange_strong(&watch, &expected, WATCH_ASKED_FOR) &&
        python.Py_AddPendingCall(begin_watch, NULL) != 0) {
        watch = WATCH_NOT_ASKED_FOR;
    }
    return is_shutting_python_down || python.state_with_gil() == state;
}

const void *python_begin_reading(void)
{
    const void *state = python.PyGILState_GetThisThreadState();
    if (state == NULL) {
        return NULL;
    }
    readers++;
    if (watch == WATCH_ON || may_read_unwatched(state)) {
        return state;
    }
    readers--;
    return NULL;
}

void python_end_reading(void)
{
    readers--;
}
