#include "tests/programs/unusual/unusual.h"

MPI_Comm own_world(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_MULTIPLE);
}
