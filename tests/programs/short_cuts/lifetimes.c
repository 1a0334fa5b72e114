/* Device memory comes and goes while neighbours have it mapped. */
#include "tests/programs/short_cuts/short_cuts.h"

#include <string.h>

/* The layer learns of a free on a thread of its own, and only the simulated driver frees and
 * allocates before that has woken. */
static void let_the_free_show(void)
{
    size_t available, total;
    CHECK_CUDA(cuMemGetInfo(&available, &total));
}

/* By then no rank is still asked to map memory that has been freed, which would be a failed call.
 */
static struct ends ends_new_together(void)
{
    struct ends ends = ends_new();
    let_the_free_show();
    MPI_Barrier(MPI_COMM_WORLD);
    return ends;
}

CASE(an_address_comes_back_with_other_data)
{
    for (int round = 0; round < 4; round++) {
        struct ends ends = ends_new_together();
        pass_samples(ends);
        warm_up(ends);
        pass_samples(ends);
        buffer_free(ends.in);
        buffer_free(ends.out); /* last, so that it is the next to be handed out */
    }
}

/* The driver may refuse the handle for as long as the old memory is mapped. In the second round
 * a message from that memory has yet to be received. */
CASE(the_program_maps_an_address_that_was_sent)
{
    for (int round = 0; round < 2; round++) {
        struct ends ends = ends_new_together();
        warm_up(ends);
        pass_samples(ends);
        struct piece out = sample_in(ends.out, LARGE_ROW), in = sample_in(ends.in, LARGE_ROW);
        MPI_Request late = MPI_REQUEST_NULL;
        if (round == 1 && world_rank == 0) {
            piece_fill(out, 0);
            MPI_Send(TO_NEXT(out, 1));
        } else if (round == 1 && world_rank == 1) {
            MPI_Irecv(FROM_PREVIOUS(in, 1), &late);
        }
        buffer_free(ends.out);
        let_the_free_show();
        ends.out = buffer_new(DEVICE, ends.out.size, seed_of(world_rank, round));
        CUipcMemHandle handles[world_size];
        CHECK_CUDA(
            cuIpcGetMemHandle(&handles[world_rank], (CUdeviceptr)ends.out.data - GUARD_BYTES));
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles, sizeof *handles, MPI_BYTE,
                      MPI_COMM_WORLD);
        CUdeviceptr own;
        CHECK_CUDA(
            cuIpcOpenMemHandle(&own, handles[previous_rank], CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        char seen[100], expected[100];
        memory_copy(DEVICE, seen, (char *)own + GUARD_BYTES, sizeof seen);
        random_bytes(seed_of(previous_rank, round), expected, sizeof expected);
        CHECK(memcmp(seen, expected, sizeof seen) == 0);
        if (late != MPI_REQUEST_NULL) {
            MPI_Wait(&late, MPI_STATUS_IGNORE);
            piece_check(in, in.bytes, 0);
        }
        /* Now the layer maps it too, and must not depend on the program's mapping. */
        MPI_Barrier(MPI_COMM_WORLD);
        warm_up(ends);
        CHECK_CUDA(cuIpcCloseMemHandle(own));
        pass_samples(ends);
        ends_free(ends);
    }
}

/* The device is not in use afterwards. */
static void reset(struct ends ends)
{
    CUdevice device;
    CHECK_CUDA(cuCtxGetDevice(&device));
    ends_free(ends);
    CHECK_CUDA(cuDevicePrimaryCtxReset(device));
}

static struct ends start_again(void)
{
    use_device(world_rank % (int)option_number("devices", 1));
    return ends_new();
}

/* Rank 0 resets when its sends have ended but have yet to be fetched. It then sends from new
 * memory, and receives from memory that it had mapped before. */
CASE(either_side_resets)
{
    struct ends ends = ends_new();
    struct buffer late[SAMPLE_COUNT];
    MPI_Request requests[SAMPLE_COUNT];
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        late[sample] = buffer_new(HOST, ends.in.size, 3);
        warm_up(ends);
        if (world_rank == 0) {
            piece_fill(sample_in(ends.out, sample), sample);
            MPI_Send(TO_NEXT(sample_in(ends.out, sample), 1));
        } else if (world_rank == 1) {
            MPI_Irecv(FROM_PREVIOUS(sample_in(late[sample], sample), 1), &requests[sample]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    warm_up(ends);
    if (world_rank == 0) {
        reset(ends);
        ends = start_again();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        struct piece in = sample_in(late[sample], sample);
        if (world_rank == 1) {
            MPI_Wait(&requests[sample], MPI_STATUS_IGNORE);
            piece_check(in, in.bytes, sample);
        }
        buffer_free(late[sample]);
    }
    pass_samples(ends);
    warm_up(ends);
    pass_samples(ends);
    ends_free(ends);
}

CASE_ON_REQUEST(the_receiver_resets_and_goes_on_with_host_memory)
{
    struct ends ends = ends_new();
    warm_up(ends);
    pass_samples(ends);
    if (world_rank == 1) {
        reset(ends);
        ends = (struct ends){buffer_new(HOST, ends.out.size, 1), buffer_new(HOST, ends.in.size, 2)};
    }
    pass_samples(ends);
    ends_free(ends);
}

/* First with freed memory still mapped, since unmapping would wait for the kernel. */
CASE(a_kernel_spins_meanwhile)
{
    struct ends old = ends_new(), ends = ends_new();
    CUstream stream = stream_new();
    kernels_load();
    warm_up(old);
    ends_free(old);
    spin_start(stream);
    let_the_free_show();
    warm_up(ends);
    pass_samples(ends);
    spin_stop(stream);
    usleep(250 * 1000); /* until the layer tries again to unmap */
    warm_up(ends);
    spin_start(stream);
    pass_samples(ends);
    spin_stop(stream);
    ends_free(ends);
}
