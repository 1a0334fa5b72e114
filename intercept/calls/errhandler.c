#include "intercept/calls/errhandler.h"

#include "intercept/calls/bypass.h"
#include "intercept/core/errors.h"
#include "intercept/core/world_handler.h"
#include "intercept/loader/object.h"
#include "intercept/mpi/quirks.h"

#include <stdarg.h>
#include <string.h>

/* Of any kind of object. Open MPI passes the name of the function too. */
typedef void handler_function(void *handle, int *code, ...);

enum {
    MOST_HANDLERS = 128,
    MOST_DUE = 8
};

struct handler {
    handler_function *function;
    size_t handle_size;
};

struct error {
    handler_function *function;
    uintptr_t handle; /* its bytes, from the first */
    int code;
    bool is_hidden; /* the MPI's call has returned MPI_SUCCESS */
    bool is_one_sided;
    const char *where;
};

static struct handler handlers[MOST_HANDLERS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
THREAD_LOCAL int errhandlers_due;
static THREAD_LOCAL struct error due[MOST_DUE];

static void on_error(const struct handler *handler, void *handle, int *code, const char *where)
{
    /* After MPI_Finalize it would be too late. */
    if (!inside.a_call || functions[inside.function].group == GROUP_ENVIRONMENT ||
        errhandlers_due == MOST_DUE) {
        handler->function(handle, code, where, NULL);
        return;
    }
    struct error *error = &due[errhandlers_due++];
    *error = (struct error){.function = handler->function,
                            .code = *code,
                            .is_one_sided = functions[inside.function].group == GROUP_ONE_SIDED,
                            .where = where};
    memcpy(&error->handle, handle, handler->handle_size);
}

int errhandlers_reveal(int error)
{
    if (error != MPI_SUCCESS || !quirks.handled_errors_succeed) {
        return error;
    }
    due[errhandlers_due - 1].is_hidden = true;
    return due[errhandlers_due - 1].code;
}

/* A message's truncation that the layer has found is to look like the MPI's own. */
static bool is_hidden(const struct error *error)
{
    bool may_be = quirks.handled_errors_succeed && !error->is_one_sided;
    int class = may_be ? error_class_of(error->code) : MPI_SUCCESS;
    return error->is_hidden || class == MPI_ERR_TRUNCATE || class == MPI_ERR_IN_STATUS;
}

int errhandlers_run(int before, int error)
{
    struct error taken[MOST_DUE];
    int count = errhandlers_due - before;
    memcpy(taken, &due[before], (size_t)count * sizeof *taken);
    errhandlers_due = before;
    for (int i = 0; i < count; i++) {
        int code = taken[i].code;
        taken[i].function(&taken[i].handle, &code, taken[i].where, NULL);
        code = is_hidden(&taken[i]) ? MPI_SUCCESS : code;
        error = quirks.handlers_change_errors && error == taken[i].code ? code : error;
    }
    return error;
}

/* A handler is given no state, so each needs a function of its own. */
#define EIGHT(X, high)                                                                             \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define SIXTY_FOUR(X, high)                                                                        \
    EIGHT(X, high##0)                                                                              \
    EIGHT(X, high##1)                                                                              \
    EIGHT(X, high##2)                                                                              \
    EIGHT(X, high##3) EIGHT(X, high##4) EIGHT(X, high##5) EIGHT(X, high##6) EIGHT(X, high##7)
#define EACH_OCTAL(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)

#define DEFINE_TRAMPOLINE(number)                                                                  \
    static void trampoline_##number(void *handle, int *code, ...)                                  \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, code);                                                                      \
        const char *where = va_arg(rest, const char *);                                            \
        va_end(rest);                                                                              \
        on_error(&handlers[number], handle, code, where);                                          \
    }
EACH_OCTAL(DEFINE_TRAMPOLINE)

#define LIST_TRAMPOLINE(number) trampoline_##number,
static handler_function *const trampolines[MOST_HANDLERS] = {EACH_OCTAL(LIST_TRAMPOLINE)};

/* The bindings for C++ have the MPI pass an object of theirs, not a handle. */
static bool is_for_cxx_bindings(const void *caller)
{
    struct object object;
    return object_at(caller, &object) && strncmp(object.soname, "libmpi", strlen("libmpi")) == 0 &&
           strstr(object.soname, "cxx") != NULL;
}

int on_create_errhandler(struct errhandler_call *making)
{
    struct handler wanted = {(handler_function *)making->function, making->handle_size};
    bypass_is_allowed = false;
    if (wanted.function == NULL || is_for_cxx_bindings(making->call.caller)) {
        return call_invoke(&making->call);
    }
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_HANDLERS; i++) {
        if (handlers[i].function == NULL) {
            handlers[i] = wanted;
        }
        if (handlers[i].function == wanted.function &&
            handlers[i].handle_size == wanted.handle_size) {
            making->function = (void *)trampolines[i];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return call_invoke(&making->call);
}

int on_comm_errhandler(struct errhandler_call *access)
{
    return invoke_past_stand_in(&access->call, access->found);
}
