/* The layer's kernels, in one module. Neighbouring threads take neighbouring packed bytes, so that
 * the accesses which cross the bus are coalesced. */
#include "intercept/cuda/pack_job.h"
#include "intercept/cuda/rows_job.h"

/* Lets the kernel index its argument in place. A copy would need local memory, and growing that
 * waits for the whole GPU. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

template <typename Unit>
static __device__ __forceinline__ void move_units(const pack_job &job, const layout_node *nodes)
{
    Unit *packed = reinterpret_cast<Unit *>(job.packed);
    uint64_t threads = uint64_t{gridDim.x} * blockDim.x;
    uint64_t units = job.bytes / sizeof(Unit);
    for (uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < units; i += threads) {
        layout_place place = layout_locate(nodes, job.root, job.first + i * sizeof(Unit));
        Unit *spread = reinterpret_cast<Unit *>(job.base + place.offset);
        if (job.unpack) {
            *spread = packed[i];
        } else {
            packed[i] = *spread;
        }
    }
}

extern "C" __global__ void __launch_bounds__(PACK_BLOCK_THREADS)
    mpiferry_pack(const IN_PLACE pack_job job)
{
    const layout_node *nodes =
        job.table ? reinterpret_cast<const layout_node *>(job.table) : job.nodes;
    switch (job.unit) {
    case 16:
        return move_units<uint4>(job, nodes);
    case 8:
        return move_units<uint64_t>(job, nodes);
    case 4:
        return move_units<uint32_t>(job, nodes);
    case 2:
        return move_units<uint16_t>(job, nodes);
    default:
        return move_units<uint8_t>(job, nodes);
    }
}

template <typename Unit> static __device__ __forceinline__ void copy_row(const row_copy &row)
{
    uint64_t threads = uint64_t{gridDim.x} * blockDim.x;
    uint64_t own = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    uint64_t units = row.bytes / sizeof(Unit);
    for (uint64_t i = own; i < units; i += threads) {
        reinterpret_cast<Unit *>(row.to)[i] = reinterpret_cast<const Unit *>(row.from)[i];
    }
    uint64_t odd = units * sizeof(Unit) + own;
    if (odd < row.bytes) {
        reinterpret_cast<uint8_t *>(row.to)[odd] = reinterpret_cast<const uint8_t *>(row.from)[odd];
    }
}

/* Each row of the grid makes one copy. */
extern "C" __global__ void __launch_bounds__(ROWS_BLOCK_THREADS)
    mpiferry_copy_rows(const IN_PLACE rows_job job)
{
    const row_copy &row = job.rows[blockIdx.y];
    uint64_t addresses = row.to | row.from;
    if (addresses % 16 == 0) {
        copy_row<uint4>(row);
    } else if (addresses % 4 == 0) {
        copy_row<uint32_t>(row);
    } else {
        copy_row<uint8_t>(row);
    }
}
