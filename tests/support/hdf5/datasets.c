/* Parallel HDF5 with device pointers: the usages that work, and those in which HDF5 itself touches
 * the buffer. */
#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"
#include "tests/support/hdf5/usage.h"

#include <hdf5.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

static const struct usage working[] = {
    {"rows", BY_ROWS},
    {"rows_collective", BY_ROWS | COLLECTIVE},
    {"columns_with_halo", HALO},
    {"columns_with_halo_collective", HALO | COLLECTIVE},
    {"points", POINTS},
    {"points_collective", POINTS | COLLECTIVE},
    {"small", SMALL | BY_ROWS},
    {"fill_value", FILL_VALUE | BY_ROWS},
    {"read_only", READ_ONLY | BY_ROWS},
    {"one_rank", ALONE},
    {"chunked", CHUNKED},
    {"chunked_collective", CHUNKED | HALO | COLLECTIVE},
    {"chunked_fill_value_collective", CHUNKED | FILL_VALUE | COLLECTIVE},
    {"chunked_read_only_collective", CHUNKED | READ_ONLY | COLLECTIVE},
    {"chunked_one_rank", CHUNKED | ALONE},
    {"chunked_one_rank_collective", CHUNKED | ALONE | COLLECTIVE},
};

static const struct usage doubtful[] = {
    {"chunked_read_only", CHUNKED | READ_ONLY},
    {"narrowed", NARROWED | BY_ROWS | COLLECTIVE},
    {"swapped", SWAPPED | BY_ROWS | COLLECTIVE},
    {"transformed", TRANSFORMED | BY_ROWS | COLLECTIVE},
    {"deflated", DEFLATED | COLLECTIVE},
    {"checksummed", CHECKSUMMED | COLLECTIVE},
    {"compact", COMPACT | ALONE},
    {"attribute", ATTRIBUTE | ALONE},
    {"unwritten", UNWRITTEN | BY_ROWS},
    {"unwritten_collective", UNWRITTEN | BY_ROWS | COLLECTIVE},
    {"unwritten_fill_value", UNWRITTEN | FILL_VALUE | BY_ROWS},
    {"serial", SERIAL},
    {"serial_small", SERIAL | SMALL},
    {"serial_chunked", SERIAL | CHUNKED},
};

/* The test compares the files. */
CASE(device_and_host_give_the_same)
{
    for (int i = 0; i < COUNT_OF(working); i++) {
        struct usage usage = working[i];
        check_note("%s", usage.name);
        struct buffer buffer = buffer_new(DEVICE, usage_bytes(usage), (uint64_t)world_rank);
        CHECK(usage_write(usage, "host", buffer.model));
        CHECK(usage_write(usage, "device", buffer.data));
        buffer_fill(buffer, 99);
        CHECK(usage_read(usage, "host", buffer.model));
        CHECK(usage_read(usage, "device", buffer.data));
        CHECK_AND_FREE(buffer);
    }
}

static char *watched;
static size_t watched_size;
static volatile sig_atomic_t was_touched;

/* The simulated driver's device memory is only protected, so HDF5 can go on once it is noted. */
static void let_in(int number, siginfo_t *fault, void *context)
{
    (void)context;
    if ((size_t)((char *)fault->si_addr - watched) < watched_size) {
        was_touched = true;
        mprotect(watched, watched_size, PROT_READ | PROT_WRITE);
    } else {
        signal(number, SIG_DFL);
    }
}

/* Of the rank that fared worst. */
static const char *verdict_on(bool has_succeeded)
{
    static const char *const words[] = {"works", "fails", "faults"};
    int verdict = was_touched ? 2 : !has_succeeded;
    was_touched = false;
    mprotect(watched, watched_size, PROT_NONE);
    MPI_Allreduce(MPI_IN_PLACE, &verdict, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return words[verdict];
}

/* Only on the simulated driver. Prints what becomes of the write and of the read. */
CASE_ON_REQUEST(the_cpu_touches_the_buffer)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = let_in, .sa_flags = SA_SIGINFO}, NULL);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    if (world_rank == 0) {
        printf("version %d.%d.%d\n", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
    }
    for (int i = 0; i < COUNT_OF(doubtful); i++) {
        struct usage usage = doubtful[i];
        check_note("%s", usage.name);
        watched_size = usage_bytes(usage);
        watched = memory_new(DEVICE, watched_size);
        struct buffer host = buffer_new(HOST, watched_size, 1);
        const char *writing = verdict_on(usage_write(usage, "tried", watched));
        CHECK(usage_write(usage, "tried", host.data));
        const char *reading = verdict_on(usage_read(usage, "tried", watched));
        if (world_rank == 0) {
            printf("usage %s %s %s\n", usage.name, writing, reading);
        }
        buffer_free(host);
        memory_free(DEVICE, watched, watched_size);
    }
}

int main(int argc, char **argv)
{
    return cases_main(argc, argv, MPI_THREAD_SINGLE);
}
