#include "cli/probe/trial.h"
#include "cli/probe/voice.h"

void errors_check(int code)
{
    if (code == MPI_SUCCESS) {
        return;
    }
    char text[MPI_MAX_ERROR_STRING] = "";
    int class, length;
    MPI_Error_class(code, &class);
    MPI_Error_string(class, text, &length);
    give_up(FINDING_ERROR, "%s", text);
}

static void on_comm_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    errors_check(*code);
}

static void on_window_error(MPI_Win *window, int *code, ...)
{
    (void)window;
    errors_check(*code);
}

void errors_start(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_comm_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
}

void errors_watch_window(MPI_Win window)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(on_window_error, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_Errhandler_free(&handler);
}
