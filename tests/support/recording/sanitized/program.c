/* A program for AddressSanitizer. With an argument it overruns a buffer. */
#include <mpi.h>
#include <stdlib.h>

#ifdef HAS_OWN_OPTIONS
const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "halt_on_error=1";
}
#endif

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int *numbers = calloc(1, sizeof *numbers);
    if (numbers == NULL) {
        return EXIT_FAILURE;
    }
    MPI_Bcast(numbers, 1, MPI_INT, 0, MPI_COMM_WORLD);
    int status = numbers[argc - 1];
    free(numbers);
    MPI_Finalize();
    return status;
}
