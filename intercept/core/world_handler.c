#include "intercept/core/world_handler.h"

#include "common/log.h"
#include "common/thread.h"
#include "intercept/core/layer.h"
#include "intercept/mpi/quirks.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic MPI_Errhandler stand_in;
static atomic_bool has_stand_in;
static THREAD_LOCAL bool ignores_errors;

/* A communicator that is made meanwhile keeps it. */
static void be_fatal_unless_ignored(MPI_Comm *comm, int *code, ...)
{
    if (!ignores_errors) {
        char text[MPI_MAX_ERROR_STRING] = "";
        pmpi.Error_string(*code, text, &(int){0});
        log_error("an MPI call has failed, and its errors are fatal: %s", text);
        pmpi.Abort(*comm, *code);
    }
}

static void hide_stand_in(MPI_Errhandler *handler)
{
    if (has_stand_in && *handler == stand_in) {
        pmpi.Errhandler_free(handler);
        *handler = MPI_ERRORS_ARE_FATAL;
    }
}

bool has_default_handler(MPI_Comm comm)
{
    MPI_Errhandler handler;
    pmpi.Comm_get_errhandler(comm, &handler);
    hide_stand_in(&handler);
    bool is_default = handler == MPI_ERRORS_ARE_FATAL;
    pmpi.Errhandler_free(&handler);
    return is_default;
}

static bool make_stand_in(void)
{
    MPI_Errhandler made;
    if (!has_stand_in &&
        pmpi.Comm_create_errhandler(be_fatal_unless_ignored, &made) == MPI_SUCCESS) {
        stand_in = made;
        has_stand_in = true;
    }
    return has_stand_in;
}

int get_status_of_receive(MPI_Comm comm, MPI_Request request, int *is_complete, MPI_Status *status)
{
    if (quirks.get_status_hides_errors || comm == MPI_COMM_WORLD || !layer.has_world ||
        (comm != MPI_COMM_NULL && has_default_handler(comm))) {
        return pmpi.Request_get_status(request, is_complete, status);
    }
    layer_lock(&lock);
    bool stands_in = has_default_handler(MPI_COMM_WORLD) && make_stand_in();
    if (stands_in) {
        pmpi.Comm_set_errhandler(MPI_COMM_WORLD, stand_in);
    }
    ignores_errors = true;
    int error = pmpi.Request_get_status(request, is_complete, status);
    ignores_errors = false;
    if (stands_in) {
        pmpi.Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    }
    layer_unlock(&lock);
    return error;
}

/* In a callback, the thread may hold a lock of the MPI's that the holder of this one waits for. */
int invoke_past_stand_in(struct call *call, MPI_Errhandler *found)
{
    bool locks = layer.threaded && !call->nested;
    if (locks) {
        pthread_mutex_lock(&lock);
    }
    int error = call_invoke(call);
    if (locks) {
        pthread_mutex_unlock(&lock);
    }
    if (error == MPI_SUCCESS && found != NULL) {
        hide_stand_in(found);
    }
    return error;
}
