/* The layer's kernels, in one module. Neighbouring threads take neighbouring packed bytes, so that
 * the accesses which cross the bus are coalesced. */
#include "intercept/cuda/fold.cuh"
#include "intercept/cuda/pack_job.h"
#include "intercept/cuda/rows_job.h"
#include "intercept/cuda/stream_job.h"

/* Lets the kernel index its argument in place. A copy would need local memory, and growing that
 * waits for the whole GPU. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

/* The packed bytes [start, end) of the job, which begin at `address`. Both are multiples of the
 * unit. */
template <typename Unit>
static __device__ __forceinline__ void move_units(const pack_job &job, uint64_t address,
                                                  uint64_t start, uint64_t end)
{
    const layout_node *nodes =
        job.table ? reinterpret_cast<const layout_node *>(job.table) : job.nodes;
    Unit *packed = reinterpret_cast<Unit *>(address);
    uint64_t threads = uint64_t{gridDim.x} * blockDim.x;
    uint64_t own = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    for (uint64_t i = start / sizeof(Unit) + own; i < end / sizeof(Unit); i += threads) {
        layout_place place = layout_locate(nodes, job.root, job.first + i * sizeof(Unit));
        Unit *spread = reinterpret_cast<Unit *>(job.base + place.offset);
        if (job.unpack) {
            *spread = packed[i];
        } else {
            packed[i] = *spread;
        }
    }
}

static __device__ __forceinline__ void move_whole_units(const pack_job &job, uint64_t address,
                                                        uint64_t end)
{
    switch (job.unit) {
    case 16:
        return move_units<uint4>(job, address, 0, end);
    case 8:
        return move_units<uint64_t>(job, address, 0, end);
    case 4:
        return move_units<uint32_t>(job, address, 0, end);
    case 2:
        return move_units<uint16_t>(job, address, 0, end);
    default:
        return move_units<uint8_t>(job, address, 0, end);
    }
}

/* False if the host cancelled the launch before its first block began, so all blocks work or none.
 * One word holds both flags: either that block sees the one, or the host sees the other. */
static __device__ __forceinline__ bool begin_block(const launch_control &control)
{
    launch_state *state = reinterpret_cast<launch_state *>(control.state);
    return !__syncthreads_or(threadIdx.x == 0 &&
                             atomicCAS(&state->flags, 0U, unsigned{LAUNCH_RUNNING}) ==
                                 LAUNCH_CANCELLED);
}

/* The last block tells the host, which is quicker than a wait for the stream. */
static __device__ __forceinline__ void end_block(const launch_control &control)
{
    launch_state *state = reinterpret_cast<launch_state *>(control.state);
    __syncthreads();
    if (threadIdx.x + 1 != blockDim.x) {
        return;
    }
    unsigned blocks = gridDim.x * gridDim.y;
    if (blocks > 1) {
        __threadfence();
        if (atomicAdd(&state->finished_blocks, 1U) + 1 != blocks) {
            return;
        }
    }
    state->finished_blocks = 0;
    state->last_done = control.number;
    if (control.host_reads_result) {
        __threadfence_system();
    } else {
        __threadfence();
    }
    atomicAnd(&state->flags, ~unsigned{LAUNCH_RUNNING});
    if (control.signal) {
        *reinterpret_cast<volatile uint32_t *>(control.signal) = 1;
        __threadfence_system(); /* or the host may see that the launch has ended without it */
    }
    if (control.finished) {
        *reinterpret_cast<volatile uint32_t *>(control.finished) = control.number;
    }
}

extern "C" __global__ void __launch_bounds__(PACK_BLOCK_THREADS)
    mpiferry_pack(const IN_PLACE pack_launch launch)
{
    if (begin_block(launch.control)) {
        move_whole_units(launch.job, launch.job.packed, launch.job.bytes);
        end_block(launch.control);
    }
}

/* Both addresses are equally far from a multiple of the unit. */
template <typename Unit> static __device__ __forceinline__ void copy_row(const row_copy &row)
{
    uint64_t head = (sizeof(Unit) - row.to % sizeof(Unit)) % sizeof(Unit);
    head = head < row.bytes ? head : row.bytes;
    uint64_t units = (row.bytes - head) / sizeof(Unit);
    const Unit *from = reinterpret_cast<const Unit *>(row.from + head);
    Unit *to = reinterpret_cast<Unit *>(row.to + head);

    const uint64_t tile = ROWS_BLOCK_THREADS * ROWS_UNITS_IN_FLIGHT;
    for (uint64_t i = blockIdx.x * tile + threadIdx.x; i < units; i += gridDim.x * tile) {
        Unit held[ROWS_UNITS_IN_FLIGHT] = {};
#pragma unroll
        for (int j = 0; j < ROWS_UNITS_IN_FLIGHT; j++) {
            if (i + j * ROWS_BLOCK_THREADS < units) {
                held[j] = from[i + j * ROWS_BLOCK_THREADS];
            }
        }
#pragma unroll
        for (int j = 0; j < ROWS_UNITS_IN_FLIGHT; j++) {
            if (i + j * ROWS_BLOCK_THREADS < units) {
                to[i + j * ROWS_BLOCK_THREADS] = held[j];
            }
        }
    }
    uint64_t odd = threadIdx.x < head ? threadIdx.x : threadIdx.x + units * sizeof(Unit);
    if (blockIdx.x == 0 && odd < row.bytes) {
        reinterpret_cast<uint8_t *>(row.to)[odd] = reinterpret_cast<const uint8_t *>(row.from)[odd];
    }
}

/* Each row of the grid makes one copy. */
extern "C" __global__ void __launch_bounds__(ROWS_BLOCK_THREADS)
    mpiferry_copy_rows(const IN_PLACE rows_job job)
{
    const row_copy &row = job.rows[blockIdx.y];
    uint64_t distance = row.to - row.from;
    if (begin_block(job.control)) {
        if (distance % 16 == 0) {
            copy_row<uint4>(row);
        } else if (distance % 8 == 0) {
            copy_row<uint64_t>(row);
        } else if (distance % 4 == 0) {
            copy_row<uint32_t>(row);
        } else {
            copy_row<uint8_t>(row);
        }
        end_block(job.control);
    }
}

extern "C" __global__ void __launch_bounds__(FOLD_BLOCK_THREADS)
    mpiferry_fold(const IN_PLACE fold_job job)
{
    if (begin_block(job.control)) {
        fold_row(job);
        end_block(job.control);
    }
}

/* `packed` and `room` are those of the place in the stream buffer. */
static __device__ __forceinline__ stream_header find_packed(const stream_signal &signal,
                                                            uint64_t packed, uint64_t room)
{
    if (signal.unpacks) {
        return *reinterpret_cast<const stream_header *>(packed - signal.header_offset);
    }
    uint64_t message = signal.on_device ? *reinterpret_cast<const uint64_t *>(signal.on_device) : 0;
    return {room, message ? message + signal.first : 0};
}

/* The last thread to finish tells the host, which spares the stream a separate operation. A fence
 * to the host takes microseconds, and that thread's covers what the others wrote. */
static __device__ __forceinline__ void tell_host(const stream_signal &signal)
{
    __threadfence();
    unsigned *finished = reinterpret_cast<unsigned *>(signal.finished_threads);
    if (atomicAdd(finished, 1U) + 1 == gridDim.x * gridDim.y * blockDim.x) {
        *finished = 0;
        if (!signal.unpacks) {
            __threadfence_system();
        }
        *reinterpret_cast<volatile uint32_t *>(signal.reached) = signal.number;
    }
}

extern "C" __global__ void __launch_bounds__(PACK_BLOCK_THREADS)
    mpiferry_stream_pack(const IN_PLACE stream_pack_job job)
{
    stream_header found = find_packed(job.signal, job.pack.packed, job.pack.bytes);
    uint64_t address = found.on_device ? found.on_device : job.pack.packed;
    uint64_t whole = found.bytes - found.bytes % job.pack.unit;
    move_whole_units(job.pack, address, whole);
    move_units<uint8_t>(job.pack, address, whole, found.bytes);
    tell_host(job.signal);
}

template <typename Unit>
static __device__ __forceinline__ void copy_stream_row(const stream_signal &signal,
                                                       const row_copy &row)
{
    uint64_t threads = uint64_t{gridDim.x} * blockDim.x;
    uint64_t own = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const Unit *from = reinterpret_cast<const Unit *>(row.from);
    Unit *to = reinterpret_cast<Unit *>(row.to);
    /* Read before it is known to be needed, so that it crosses the bus beside the header. */
    Unit first = own < row.bytes / sizeof(Unit) ? from[own] : Unit{};
    stream_header found = find_packed(signal, row.from, row.bytes);
    uint64_t bytes = found.bytes;
    uint64_t units = bytes / sizeof(Unit);
    if (found.on_device && signal.unpacks) {
        from = reinterpret_cast<const Unit *>(found.on_device);
        first = own < units ? from[own] : Unit{};
    } else if (found.on_device) {
        to = reinterpret_cast<Unit *>(found.on_device);
    }
    if (own < units) {
        to[own] = first;
    }
    for (uint64_t i = own + threads; i < units; i += threads) {
        to[i] = from[i];
    }
    uint64_t odd = units * sizeof(Unit) + own;
    if (odd < bytes) {
        reinterpret_cast<uint8_t *>(to)[odd] = reinterpret_cast<const uint8_t *>(from)[odd];
    }
}

extern "C" __global__ void __launch_bounds__(ROWS_BLOCK_THREADS)
    mpiferry_stream_rows(const IN_PLACE stream_rows_job job)
{
    const row_copy &row = job.rows[blockIdx.y];
    uint64_t addresses = row.to | row.from;
    if (addresses % 16 == 0) {
        copy_stream_row<uint4>(job.signal, row);
    } else if (addresses % 4 == 0) {
        copy_stream_row<uint32_t>(job.signal, row);
    } else {
        copy_stream_row<uint8_t>(job.signal, row);
    }
    tell_host(job.signal);
}
