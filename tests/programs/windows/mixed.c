/* Accesses to a dynamic window whose buffers and targets each span kinds of memory. */
#include "tests/programs/windows/windows.h"

enum {
    PARTS = 4,
    EACH = 6, /* numbers */
    ALL = PARTS * EACH,
    PART_SIZE = EACH * sizeof(int64_t)
};

/* Parts in host memory, on the GPU, in host memory again and in a second context. */
struct spread {
    struct buffer parts[PARTS];
    MPI_Datatype type; /* of their addresses, or of the next rank's once they are attached */
};

static CUcontext usual, second;
static MPI_Win win;

static void begin(void)
{
    usual = current_context();
#if CUDA_VERSION >= 13000
    CHECK_CUDA(cuCtxCreate(&second, NULL, 0, 0));
#else
    CHECK_CUDA(cuCtxCreate(&second, 0, 0));
#endif
    CHECK_CUDA(cuCtxSetCurrent(usual));
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
}

static void end(void)
{
    MPI_Win_free(&win);
    CHECK_CUDA(cuCtxDestroy(second));
}

static void enter_context_of(int part)
{
    CHECK_CUDA(cuCtxSetCurrent(part == PARTS - 1 ? second : usual));
}

static MPI_Aint address_at_next_rank(const void *own)
{
    MPI_Aint address;
    MPI_Get_address(own, &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous_rank, 0, next_rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return address;
}

static MPI_Datatype blocks_at(int count, const MPI_Aint *addresses, int length, MPI_Datatype type)
{
    MPI_Type_create_hindexed_block(count, length, addresses, type, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Its numbers count up from `first`. The parts of a local one begin elsewhere in the type, so that
 * the two sides change memory at different elements. */
static struct spread spread_new(int64_t first, bool is_attached)
{
    struct spread spread;
    MPI_Aint addresses[2 * PARTS];
    for (int i = 0; i < PARTS; i++) {
        enter_context_of(i);
        struct buffer part = spread.parts[i] = buffer_new(i % 2 ? DEVICE : HOST, PART_SIZE, 1);
        for (int j = 0; j < EACH; j++) {
            set_number(part, j, first + (int64_t)i * EACH + j);
        }
        if (is_attached) {
            MPI_Win_attach(win, part.data, PART_SIZE);
            addresses[i] = address_at_next_rank(part.data);
        } else {
            MPI_Get_address(part.data, &addresses[i]);
            addresses[PARTS + i] = addresses[i] + PART_SIZE / 2;
        }
    }
    enter_context_of(0);
    int blocks = is_attached ? PARTS : 2 * PARTS;
    spread.type = blocks_at(blocks, addresses, ALL / blocks, MPI_INT64_T);
    return spread;
}

/* Where the packed numbers of a local one stand among its parts' numbers. */
static int local_index(int packed)
{
    int block = packed / (EACH / 2);
    return block % PARTS * EACH + block / PARTS * (EACH / 2) + packed % (EACH / 2);
}

static int64_t *model_at(struct spread spread, int index)
{
    return &model_numbers(spread.parts[index / EACH])[index % EACH];
}

static void check_spread(struct spread spread)
{
    for (int i = 0; i < PARTS; i++) {
        enter_context_of(i);
        CHECK_BUFFER(spread.parts[i]);
    }
    enter_context_of(0);
}

static void spread_free(struct spread spread, bool is_attached)
{
    MPI_Barrier(MPI_COMM_WORLD);
    check_spread(spread);
    for (int i = 0; i < PARTS; i++) {
        enter_context_of(i);
        if (is_attached) {
            MPI_Win_detach(win, spread.parts[i].data);
        }
        buffer_free(spread.parts[i]);
    }
    enter_context_of(0);
    MPI_Type_free(&spread.type);
}

/* The target holds `times` the origin's numbers, and the result `before` times them. */
static void expect(struct spread target, int64_t times, struct spread result, int64_t before)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < ALL; i++) {
        int index = local_index(i);
        *model_at(target, i) = times * (100 + index);
        *model_at(result, index) = before * (100 + index);
    }
    check_spread(target);
    check_spread(result);
    MPI_Barrier(MPI_COMM_WORLD);
}

CASE_ON_REQUEST(every_call_reaches_host_memory_and_two_contexts)
{
    begin();
    struct spread far = spread_new(0, true), out = spread_new(100, false);
    struct spread in = spread_new(200, false);
    MPI_Win_fence(0, win);
    MPI_Put(MPI_BOTTOM, 1, out.type, next_rank, 0, 1, far.type, win);
    MPI_Win_fence(0, win);
    MPI_Get(MPI_BOTTOM, 1, in.type, next_rank, 0, 1, far.type, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    expect(far, 1, in, 1);

    MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, win);
    MPI_Accumulate(MPI_BOTTOM, 1, out.type, next_rank, 0, 1, far.type, MPI_SUM, win);
    MPI_Get_accumulate(MPI_BOTTOM, 1, out.type, MPI_BOTTOM, 1, in.type, next_rank, 0, 1, far.type,
                       MPI_SUM, win);
    MPI_Win_flush(next_rank, win);
    expect(far, 3, in, 2);

    MPI_Request request;
    MPI_Rget_accumulate(NULL, 0, MPI_INT64_T, MPI_BOTTOM, 1, in.type, next_rank, 0, 1, far.type,
                        MPI_NO_OP, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(far, 3, in, 3);
    MPI_Win_unlock(next_rank, win);
    spread_free(in, false);
    spread_free(out, false);
    spread_free(far, true);
    end();
}

/* The last rank adds to all of rank 0's parts at once, while rank 0 adds to a host part alone. */
CASE_ON_REQUEST(mixed_accumulates_lose_no_update)
{
    const int rounds = 20;
    begin();
    struct spread far = spread_new(0, true);
    int64_t ones[ALL];
    for (int i = 0; i < ALL; i++) {
        ones[i] = 1;
        *model_at(far, i) += world_rank == 0 ? (i < EACH ? 2 : 1) * rounds : 0;
    }
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < rounds; round++) {
        if (next_rank == 0) {
            MPI_Accumulate(ones, ALL, MPI_INT64_T, 0, 0, 1, far.type, MPI_SUM, win);
        } else if (world_rank == 0) {
            MPI_Accumulate(ones, EACH, MPI_INT64_T, 0, (MPI_Aint)far.parts[0].data, EACH,
                           MPI_INT64_T, MPI_SUM, win);
        }
        MPI_Win_flush(0, win);
    }
    MPI_Win_unlock_all(win);
    spread_free(far, true);
    end();
}

CASE_ON_REQUEST(a_mixed_accumulate_of_padded_pairs)
{
    struct pair {
        double value;
        int index;
    } larger[4];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    struct buffer parts[2];
    MPI_Aint places[2];
    for (int i = 0; i < 2; i++) {
        parts[i] = buffer_new(i ? DEVICE : HOST, sizeof larger / 2, 1);
        memset(parts[i].model, 0, parts[i].size);
        buffer_store(parts[i]);
        MPI_Win_attach(win, parts[i].data, (MPI_Aint)parts[i].size);
        places[i] = address_at_next_rank(parts[i].data);
    }
    for (int i = 0; i < 4; i++) {
        struct pair *model = (struct pair *)parts[i / 2].model + i % 2;
        model->value = larger[i].value = 1.5 + i;
        model->index = larger[i].index = i;
    }
    MPI_Datatype both = blocks_at(2, places, 2, MPI_DOUBLE_INT);
    MPI_Win_fence(0, win);
    MPI_Accumulate(larger, 4, MPI_DOUBLE_INT, next_rank, 0, 1, both, MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
    MPI_Type_free(&both);
    MPI_Win_free(&win);
    /* The MPI may copy a pair's padding too. */
    for (int i = 0; i < 2; i++) {
        const struct pair *found = (struct pair *)parts[0].data + i;
        CHECK(found->value == larger[i].value && found->index == i);
    }
    buffer_free(parts[0]);
    CHECK_AND_FREE(parts[1]);
}

/* One range of addresses, whose halves are on two GPUs. */
CASE_ON_REQUEST(a_row_of_bytes_reaches_from_one_gpu_into_another)
{
    const size_t half = 2 << 20;
    CUdeviceptr base;
    current_context();
    CHECK_CUDA(cuMemAddressReserve(&base, 2 * half, 0, 0, 0));
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int device = 1; device >= 0; device--) {
        use_device(device);
        CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
        CUmemAllocationProp wanted = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
        CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CUmemGenericAllocationHandle handle;
        CUdeviceptr start = base + device * half;
        CHECK_CUDA(cuMemCreate(&handle, half, &wanted, 0));
        CHECK_CUDA(cuMemMap(start, half, 0, handle, 0));
        CHECK_CUDA(cuMemSetAccess(start, half, &access, 1));
        MPI_Win_attach(win, (void *)start, (MPI_Aint)half);
    }
    struct buffer out = buffer_new(DEVICE, 100, 1), found = buffer_new(HOST, 100, 2);
    char *first = (char *)base + half - 37;
    MPI_Aint place = address_at_next_rank(first);
    MPI_Win_fence(0, win);
    MPI_Put(out.data, 100, MPI_BYTE, next_rank, place, 100, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    memory_copy(VMM, found.data, first, 37);
    memory_copy(VMM, found.data + 37, first + 37, 63);
    buffer_expect(found, 0, 100, 1);
    CHECK_AND_FREE(found);
    CHECK_AND_FREE(out);
}

CASE_ON_REQUEST(a_mixed_access_with_one_byte_out_of_range)
{
    begin();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    struct spread far = spread_new(0, true);
    MPI_Aint places[] = {address_at_next_rank(far.parts[0].data),
                         address_at_next_rank(far.parts[1].data),
                         address_at_next_rank(far.parts[2].data + 1)};
    MPI_Datatype type = blocks_at(3, places, PART_SIZE, MPI_BYTE);
    const char zeros[3 * PART_SIZE] = {0};
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Put(zeros, sizeof zeros, MPI_BYTE, next_rank, 0, 1, type, win),
                MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, win);
    MPI_Type_free(&type);
    spread_free(far, true);
    end();
}

/* Needs --sync=device. The kernel runs in each context in turn. */
CASE_ON_REQUEST(a_fence_waits_for_every_context_with_memory_attached)
{
    begin();
    struct spread far = spread_new(0, true);
    struct buffer in = buffer_new(HOST, PART_SIZE, 0);
    for (int i = 1; i < PARTS; i += 2) {
        MPI_Aint place = address_at_next_rank(far.parts[i].data);
        enter_context_of(i);
        CUstream stream = stream_new();
        kernel_delay(stream, 20L * 1000 * 1000);
        kernel_fill(stream, far.parts[i].data, PART_SIZE, 5 + i);
        enter_context_of(0);
        MPI_Win_fence(0, win);
        MPI_Get(in.data, PART_SIZE, MPI_BYTE, next_rank, place, PART_SIZE, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        buffer_expect(in, 0, PART_SIZE, 5 + i);
        buffer_expect(far.parts[i], 0, PART_SIZE, 5 + i);
        CHECK_BUFFER(in);
    }
    buffer_free(in);
    spread_free(far, true);
    end();
}
