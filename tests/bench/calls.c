/* The cheapest messages that there are, from one rank to itself, so that recording is most of the
 * work. Prints the CPU seconds of the calls and of MPI_Finalize, and the peak of resident KiB. */
#include "tests/programs/support/check.h"
#include "tests/programs/support/options.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CALLS_PER_ROUND 3

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* getrusage would also count the programs that this process was before. */
static long peak_kibibytes(void)
{
    static const char label[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "re");
    CHECK(status != NULL);
    char line[256] = "";
    while (strncmp(line, label, strlen(label)) != 0) {
        CHECK(fgets(line, sizeof line, status) != NULL);
    }
    fclose(status);
    return strtol(line + strlen(label), NULL, 10);
}

static void exchange_with_self(long rounds)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (long round = 0; round < rounds; round++) {
        long received = -1;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(&received, 1, MPI_LONG, rank, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&round, 1, MPI_LONG, rank, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        CHECK(received == round);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    double start = cpu_seconds();
    exchange_with_self(option_number("calls", 1000000) / CALLS_PER_ROUND);
    double middle = cpu_seconds();
    MPI_Finalize();
    double end = cpu_seconds();
    printf("%.6f %.6f %ld\n", middle - start, end - middle, peak_kibibytes());
    return EXIT_SUCCESS;
}
