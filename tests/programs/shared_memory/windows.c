/* What a window of device memory is, and what can be done with it. For three ranks or more. */
#include "tests/programs/shared_memory/shared_memory.h"

#include <limits.h>
#include <stdio.h>

/* Odd, so that contiguous parts are not aligned. The first rank has none. */
static MPI_Aint size_of(int rank)
{
    return rank == 0 ? 0 : 1001 * (MPI_Aint)rank;
}

CASE(kernels_reach_every_part)
{
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        struct device_window window = window_new(shape, size_of(world_rank), 1 + world_rank);
        CHECK(part_of(window, world_rank).base == window.base);
        struct part next = part_of(window, next_rank);
        fill(next.base, (size_t)next.size, (uint64_t)next_rank);
        publish(window);
        for (int rank = 0; rank < world_size; rank++) {
            struct part part = part_of(window, rank);
            CHECK_EQUAL(part.size, size_of(rank));
            CHECK_EQUAL(part.unit, 1 + rank);
            CHECK_EQUAL(kernel_count_wrong(part.base, (size_t)part.size, (uint64_t)rank), 0);
            if (shape == CONTIGUOUS && rank > 0) {
                CHECK(part.base == part_of(window, rank - 1).base + size_of(rank - 1));
            } else if (rank > 0) {
                CHECK_EQUAL((uintptr_t)part.base % 256, 0);
            }
        }
        struct part first = part_of(window, MPI_PROC_NULL);
        CHECK(first.base == part_of(window, 1).base && first.size == size_of(1) && first.unit == 2);
        MPI_Win_free(&window.handle);
        CHECK(window.handle == MPI_WIN_NULL);
    }
}

CASE(parts_lie_apart_only_if_all_ranks_allow_it)
{
    struct device_window window = window_new(world_rank == 1 ? CONTIGUOUS : APART, 24, 8);
    CHECK(part_of(window, 2).base == part_of(window, 0).base + 48);
    MPI_Win_free(&window.handle);
}

CASE(no_rank_asks_for_any)
{
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        struct device_window window = window_new(shape, 0, 1);
        struct part first = part_of(window, MPI_PROC_NULL);
        CHECK(window.base == NULL && first.base == NULL && first.size == 0);
        MPI_Win_fence(0, window.handle);
        MPI_Win_free(&window.handle);
    }
}

static void *attribute(MPI_Win window, int key)
{
    void *value = NULL;
    int found = 0;
    MPI_Win_get_attr(window, key, &value, &found);
    CHECK(found);
    return value;
}

static const char *hint(MPI_Win window, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    MPI_Info info;
    int found = 0;
    MPI_Win_get_info(window, &info);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    return found ? value : "";
}

CASE(attributes_and_hints)
{
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        struct device_window window = window_new(shape, size_of(world_rank), 4);
        CHECK(attribute(window.handle, MPI_WIN_BASE) == window.base);
        CHECK_EQUAL(*(MPI_Aint *)attribute(window.handle, MPI_WIN_SIZE), size_of(world_rank));
        CHECK_EQUAL(*(int *)attribute(window.handle, MPI_WIN_DISP_UNIT), 4);
        CHECK_EQUAL(*(int *)attribute(window.handle, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
        CHECK_EQUAL(*(int *)attribute(window.handle, MPI_WIN_CREATE_FLAVOR),
                    shape == UNSHARED ? MPI_WIN_FLAVOR_ALLOCATE : MPI_WIN_FLAVOR_SHARED);
        CHECK(!strcmp(hint(window.handle, "mpiferry_memory"), "device"));
        CHECK(strstr(hint(window.handle, "mpi_memory_alloc_kinds"), "cuda") != NULL);
        CHECK(shape == UNSHARED || !strcmp(hint(window.handle, "alloc_shared_noncontig"),
                                           shape == APART ? "true" : "false"));
        MPI_Win_free(&window.handle);
    }
}

CASE(host_memory_is_left_to_the_mpi)
{
    struct device_window window;
    CHECK_CLASS(try_window(CONTIGUOUS, world_rank == 0 ? NULL : "host", 1, 1, &window),
                MPI_SUCCESS);
    *window.base = (char)world_rank;
    publish(window);
    CHECK_EQUAL(*part_of(window, next_rank).base, next_rank);
    CHECK(strcmp(hint(window.handle, "mpiferry_memory"), "device") != 0);
    MPI_Win_free(&window.handle);
}

#if MPI_VERSION >= 4
#define WIDEST(function) function##_c
static const MPI_Aint wide_unit = (MPI_Aint)1 << 33;
#else
#define WIDEST(function) function
static const int wide_unit = INT_MAX;
#endif

CASE(large_counts)
{
    use_own_gpu();
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpiferry_memory", "device");
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        struct device_window window;
        (is_shared ? WIDEST(MPI_Win_allocate_shared) : WIDEST(MPI_Win_allocate))(
            64, wide_unit, info, MPI_COMM_WORLD, &window.base, &window.handle);
        fill(window.base, 64, (uint64_t)world_rank);
        publish(window);
        MPI_Aint size;
        __typeof__(+wide_unit) unit;
        char *base;
        WIDEST(MPI_Win_shared_query)(window.handle, next_rank, &size, &unit, &base);
        CHECK(size == 64 && unit == wide_unit);
        CHECK_EQUAL(kernel_count_wrong(base, 64, (uint64_t)next_rank), 0);
        MPI_Win_free(&window.handle);
    }
    MPI_Info_free(&info);
}

/* Each part is a counter and then data. */
CASE(one_sided_calls)
{
    enum {
        DATA = 3000
    };
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        struct device_window window = window_new(shape, sizeof(int64_t) + DATA, sizeof(int64_t));
        struct buffer out = buffer_new(DEVICE, DATA, (uint64_t)world_rank);
        struct buffer in = buffer_new(DEVICE, DATA, 99);
        int64_t number = 0;
        memory_copy(DEVICE, window.base, &number, sizeof number);
        MPI_Win_fence(0, window.handle);
        MPI_Put(out.data, DATA, MPI_BYTE, next_rank, 1, DATA, MPI_BYTE, window.handle);
        int64_t own = 1 + world_rank;
        for (int rank = 0; rank < world_size; rank++) {
            MPI_Accumulate(&own, 1, MPI_INT64_T, rank, 0, 1, MPI_INT64_T, MPI_SUM, window.handle);
        }
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
        CHECK_EQUAL(kernel_count_wrong(window.base + sizeof number, DATA, (uint64_t)previous_rank),
                    0);
        MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, window.handle);
        MPI_Get(in.data, DATA, MPI_BYTE, next_rank, 1, DATA, MPI_BYTE, window.handle);
        MPI_Fetch_and_op(NULL, &number, MPI_INT64_T, next_rank, 0, MPI_NO_OP, window.handle);
        MPI_Win_unlock(next_rank, window.handle);
        CHECK_EQUAL(number, world_size * (world_size + 1) / 2);
        buffer_expect(in, 0, DATA, (uint64_t)world_rank);
        MPI_Win_free(&window.handle);
        CHECK_AND_FREE(in);
        CHECK_AND_FREE(out);
    }
}

/* A neighbour maps a buffer that is sent again and again, and the next window takes its address. */
CASE(messages_from_a_buffer_and_then_from_windows)
{
    use_own_gpu();
    struct buffer in = buffer_new(DEVICE, MESSAGE_SIZE, 0);
    char *array = memory_new(DEVICE, 2 << 20);
    memory_copy(DEVICE, array, in.model, MESSAGE_SIZE);
    pass_round(array, in, 0);
    memory_free(DEVICE, array, 2 << 20);
    for (uint64_t round = 1; round <= 2; round++) {
        struct device_window window = window_new(CONTIGUOUS, world_rank == 0 ? MESSAGE_SIZE : 0, 1);
        array = part_of(window, 0).base;
        if (world_rank == 0) {
            buffer_fill(in, round);
            memory_copy(DEVICE, array, in.model, MESSAGE_SIZE);
        }
        publish(window);
        pass_round(array, in, round);
        MPI_Win_free(&window.handle);
    }
    buffer_free(in);
}

/* With --off-node. */
CASE_ON_REQUEST(an_unshared_window_spans_nodes)
{
    struct device_window window = window_new(UNSHARED, 64, 1);
    struct buffer out = buffer_new(DEVICE, 64, (uint64_t)world_rank);
    struct part next = part_of(window, next_rank);
    CHECK(next.base == NULL && next.size == 0);
    MPI_Win_fence(0, window.handle);
    MPI_Put(out.data, 64, MPI_BYTE, next_rank, 0, 64, MPI_BYTE, window.handle);
    MPI_Win_fence(0, window.handle);
    CHECK_EQUAL(kernel_count_wrong(window.base, 64, (uint64_t)previous_rank), 0);
    MPI_Win_free(&window.handle);
    CHECK_AND_FREE(out);
}

/* The simulated driver shows zeros for memory that its owner has freed. */
CASE_ON_REQUEST(the_owner_frees_last)
{
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        struct device_window window = window_new(shape, world_rank == 0 ? 64 : 0, 1);
        struct buffer late = buffer_new(PINNED, 64, 99);
        fill(window.base, world_rank == 0 ? 64 : 0, 5);
        publish(window);
        CUstream stream = stream_new();
        kernel_delay(stream, world_rank == 0 ? 0 : 30000000);
        CHECK_CUDA(cuMemcpyDtoHAsync(late.data, (CUdeviceptr)part_of(window, 0).base, 64, stream));
        MPI_Win_free(&window.handle);
        CHECK_CUDA(cuStreamSynchronize(stream));
        buffer_expect(late, 0, 64, 5);
        CHECK_AND_FREE(late);
    }
}

CASE_ON_REQUEST(the_gpu_is_reset_before_the_window_is_freed)
{
    struct device_window window = window_new(APART, 64, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    CUdevice device;
    CHECK_CUDA(cuCtxGetDevice(&device));
    CHECK_CUDA(cuDevicePrimaryCtxReset(device));
    use_own_gpu();
    struct buffer successor = buffer_new(DEVICE, 2 << 20, 1);
    CHECK_CLASS(MPI_Win_free(&window.handle), MPI_SUCCESS);
    CHECK_AND_FREE(successor);
}

/* A GPU tells each process of all its memory, the simulated driver only of that process's. */
static long long used_since(size_t available_before)
{
    MPI_Barrier(MPI_COMM_WORLD);
    long long used = (long long)available_before - (long long)free_device_memory();
    MPI_Allreduce(MPI_IN_PLACE, &used, 1, MPI_LONG_LONG, SIM(sim_calls) ? MPI_SUM : MPI_MAX,
                  MPI_COMM_WORLD);
    return used;
}

CASE_ON_REQUEST(one_array_is_held_once)
{
    long long size = option_number("bytes", 2 << 20);
    use_own_gpu();
    MPI_Barrier(MPI_COMM_WORLD);
    size_t available = free_device_memory();
    MPI_Barrier(MPI_COMM_WORLD);
    struct device_window window = window_new(CONTIGUOUS, world_rank == 0 ? size : 0, 1);
    struct part array = part_of(window, MPI_PROC_NULL);
    CHECK_EQUAL(array.size, size);
    if (world_rank == 0) {
        fill(array.base, (size_t)size, 7);
    }
    publish(window);
    CHECK_EQUAL(kernel_count_wrong(array.base, (size_t)size, 7), 0);
    long long held = used_since(available);
    MPI_Win_free(&window.handle);
    long long left = used_since(available);
    if (world_rank == 0) {
        printf("held %lld left %lld\n", held, left);
    }
}
