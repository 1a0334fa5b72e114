/* The simulated driver fails on one rank. Rank 0 sends to rank 1. */
#include "tests/programs/short_cuts/short_cuts.h"
#include "tests/programs/support/simulator.h"

#include <stdio.h>

/* True if either rank saw an error. A send that fails may or may not have left, so an empty message
 * follows it. */
static bool pass_despite(const char *rule, struct piece out, struct piece in, int tag, bool is_late)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int has_failed = false;
    piece_fill(out, tag);
    SIM(sim_fail)(rule);
    if (world_rank == 1) {
        CHECK_CLASS(MPI_Irecv(FROM_PREVIOUS(in, tag), &request), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        has_failed = MPI_Isend(TO_NEXT(out, tag), &request) != MPI_SUCCESS;
        has_failed |= is_late && MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    }
    MPI_Bcast(&has_failed, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank == 0 && has_failed) {
        MPI_Send(NULL, 0, MPI_BYTE, 1, tag, MPI_COMM_WORLD);
    } else if (world_rank == 1) {
        MPI_Status status;
        bool is_sound = MPI_Wait(&request, &status) == MPI_SUCCESS;
        bool is_stand_in = has_failed && is_sound && bytes_in(&status) == 0;
        SIM(sim_fail)("");
        is_sound && !is_stand_in ? piece_check(in, in.bytes, tag) : buffer_load(in.buffer);
        if (has_failed && !is_stand_in) {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        has_failed = !is_sound;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    has_failed |= MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    SIM(sim_fail)("");
    MPI_Allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return has_failed;
}

CASE_ON_REQUEST(any_failure_gives_an_error_or_the_right_data)
{
    static const char *const functions[] = {
        "cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync",    "cuMemcpyDtoDAsync",  "cuMemcpy2DAsync",
        "cuLaunchKernel",    "cuStreamWriteValue32", "cuStreamSynchronize"};
    struct ends ends = ends_new();
    struct buffer pooled = buffer_new(POOL, ends.out.size, 3);
    int errors = 0;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int trial = 0; trial < COUNT_OF(functions) * 3; trial++) {
        char rule[100];
        bool is_late = trial % 3 == 2;
        snprintf(rule, sizeof rule, "%s:1", functions[trial / 3]);
        warm_up(ends);
        for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
            check_note("%s, trial %d, sample %d", rule, trial, sample);
            errors += pass_despite(world_rank == trial % 3 % 2 ? rule : "",
                                   sample_in(sample == SMALL_ROW ? pooled : ends.out, sample),
                                   sample_in(ends.in, sample),
                                   1 + trial * SAMPLE_COUNT + (int)sample, is_late);
        }
    }
    CHECK(errors > 0);
    pass_samples(ends);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    buffer_free(pooled);
    ends_free(ends);
}
