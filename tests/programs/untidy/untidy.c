#include "tests/programs/untidy/untidy.h"

void (*afterwards)(void);

int main(int argc, char **argv)
{
    int error = cases_main(argc, argv, MPI_THREAD_SINGLE);
    if (afterwards != NULL) {
        afterwards();
    }
    return error;
}
