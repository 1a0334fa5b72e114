/* The cheapest messages that there are, from one rank to itself, so that recording is most of the
 * work. Rank 0 prints the CPU seconds of the calls and of MPI_Finalize, and the
 * peak of resident KiB. With --alone=1 only it makes calls. With --gpu=1 the ranks first pass GPU
 * messages, which opens the short cuts.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/options.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CALLS_PER_ROUND 3

static double cpu_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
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

static __attribute__((noinline)) void exchange_with_self(long rounds)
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

/* By name, so that no other run has CUDA loaded. */
static void pass_gpu_messages(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(driver != NULL);
    void *context, *buffer;
    CHECK(((int (*)(unsigned))dlsym(driver, "cuInit"))(0) == 0);
    CHECK(((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0) == 0);
    CHECK(((int (*)(void *))dlsym(driver, "cuCtxSetCurrent"))(context) == 0);
    CHECK(((int (*)(void **, size_t))dlsym(driver, "cuMemAlloc_v2"))(&buffer, 1024) == 0);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 4; round++) {
        MPI_Sendrecv_replace(buffer, 1024, MPI_BYTE, (rank + 1) % size, 0, (rank + size - 1) % size,
                             0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* The other ranks sleep meanwhile, so that they take no time from rank 0. */
static void meet(void)
{
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int is_over = 0; MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE), !is_over;) {
        usleep(2000);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (option_number("gpu", 0)) {
        pass_gpu_messages();
    }
    bool is_idle = rank != 0 && option_number("alone", 0);
    double start = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    exchange_with_self(is_idle ? 0 : option_number("calls", 1000000) / CALLS_PER_ROUND);
    double calls = cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - start;
    double middle = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
    meet();
    MPI_Finalize();
    double end = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) {
        printf("%.6f %.6f %ld\n", calls, end - middle, peak_kibibytes());
    }
    return EXIT_SUCCESS;
}
