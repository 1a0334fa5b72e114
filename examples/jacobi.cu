/* Jacobi iteration on a square grid, split by rows among the ranks. Halos and residuals go to MPI
 * as GPU pointers, as they would to a CUDA-aware MPI.
 *
 * Usage: jacobi [--size N] [--iterations N] [--time-kernels]
 *
 * The start is a product of sines, which each iteration only scales by a known factor. So the
 * answer is known exactly, and a single stale halo shows in it. */
#include <math.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HALF_WAVES 7
#define RESIDUAL_INTERVAL 10
#define THREADS 256
#define TOLERANCE 1e-10

#define CUDA(call) require_success(call, #call)

struct options {
    int size;
    int iterations;
    bool time_kernels;
};

/* One rank's rows, with a border of one cell: halos above and below, zeros left and right. */
struct slab {
    int size;
    int first_row; /* in the whole grid, whose inner cells count from 1 */
    int rows;
    double *cells;
};

static void require_success(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "jacobi: %s: %s\n", call, cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

__host__ __device__ static double *row_of(struct slab slab, int row)
{
    return slab.cells + (size_t)row * (slab.size + 2);
}

__device__ static double wave(int position, int size)
{
    return sin(HALF_WAVES * M_PI * position / (size + 1));
}

/* In each kernel a block takes one row. */
__global__ void fill(struct slab slab)
{
    int row = blockIdx.x + 1;
    double height = wave(slab.first_row + row - 1, slab.size);
    for (int column = threadIdx.x + 1; column <= slab.size; column += blockDim.x) {
        row_of(slab, row)[column] = height * wave(column, slab.size);
    }
}

__global__ void relax(struct slab from, struct slab to)
{
    int row = blockIdx.x + 1;
    const double *above = row_of(from, row - 1);
    const double *here = row_of(from, row);
    const double *below = row_of(from, row + 1);
    for (int column = threadIdx.x + 1; column <= from.size; column += blockDim.x) {
        row_of(to, row)[column] =
            0.25 * (above[column] + below[column] + here[column - 1] + here[column + 1]);
    }
}

/* Adds up the squares of a - scale * b. */
__global__ void add_squares(struct slab a, struct slab b, double scale, double *sum)
{
    int row = blockIdx.x + 1;
    double own = 0;
    for (int column = threadIdx.x + 1; column <= a.size; column += blockDim.x) {
        double difference = row_of(a, row)[column] - scale * row_of(b, row)[column];
        own += difference * difference;
    }
    atomicAdd(sum, own);
}

static void await_kernels(void)
{
    CUDA(cudaGetLastError());
    CUDA(cudaDeviceSynchronize());
}

static struct slab new_slab(int size, int rank, int ranks)
{
    int before = (int)((long)size * rank / ranks);
    int rows = (int)((long)size * (rank + 1) / ranks) - before;
    struct slab slab = {size, before + 1, rows, NULL};
    size_t bytes = sizeof(double) * (rows + 2) * (size + 2);
    CUDA(cudaMalloc(&slab.cells, bytes));
    CUDA(cudaMemset(slab.cells, 0, bytes));
    fill<<<rows, THREADS>>>(slab);
    await_kernels();
    return slab;
}

static void exchange_halos(struct slab slab, int rank, int ranks)
{
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    int width = slab.size + 2;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    nvtxRangePushA("halo exchange");
    MPI_Irecv(row_of(slab, 0), width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(row_of(slab, slab.rows + 1), width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
              &requests[1]);
    MPI_Isend(row_of(slab, 1), width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(row_of(slab, slab.rows), width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    nvtxRangePop();
}

/* Returns the kernel's milliseconds, if there are events to time it with. */
static float sweep(struct slab from, struct slab to, const cudaEvent_t *events)
{
    nvtxRangePushA("sweep");
    if (events != NULL) {
        CUDA(cudaEventRecord(events[0]));
    }
    relax<<<from.rows, THREADS>>>(from, to);
    if (events != NULL) {
        CUDA(cudaEventRecord(events[1]));
    }
    await_kernels();
    nvtxRangePop();
    float milliseconds = 0;
    if (events != NULL) {
        CUDA(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
    }
    return milliseconds;
}

/* The Euclidean norm of a - scale * b over the whole grid. `sum` is room on the GPU. */
static double distance(struct slab a, struct slab b, double scale, double *sum)
{
    nvtxRangePushA("norm");
    CUDA(cudaMemset(sum, 0, sizeof *sum));
    add_squares<<<a.rows, THREADS>>>(a, b, scale, sum);
    await_kernels();
    MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    double squares;
    CUDA(cudaMemcpy(&squares, sum, sizeof squares, cudaMemcpyDeviceToHost));
    nvtxRangePop();
    return sqrt(squares);
}

static bool read_options(int argc, char **argv, int ranks, struct options *options)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--time-kernels") == 0) {
            options->time_kernels = true;
        } else if (strcmp(argv[i], "--size") == 0 && i + 1 < argc) {
            options->size = atoi(argv[++i]);
        } else if (strcmp(argv[i], "--iterations") == 0 && i + 1 < argc) {
            options->iterations = atoi(argv[++i]);
        } else {
            return false;
        }
    }
    return options->size >= ranks && options->size >= HALF_WAVES && options->iterations > 0;
}

static bool solve(struct options options, int rank, int ranks)
{
    struct slab now = new_slab(options.size, rank, ranks);
    struct slab next = new_slab(options.size, rank, ranks);
    double *sum;
    cudaEvent_t events[2];
    CUDA(cudaMalloc(&sum, sizeof *sum));
    CUDA(cudaEventCreate(&events[0]));
    CUDA(cudaEventCreate(&events[1]));
    /* Loads the kernel now, so that no timing includes that. */
    struct cudaFuncAttributes attributes;
    CUDA(cudaFuncGetAttributes(&attributes, relax));

    double kernel_milliseconds = 0;
    double residual = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int iteration = 1; iteration <= options.iterations; iteration++) {
        exchange_halos(now, rank, ranks);
        kernel_milliseconds += sweep(now, next, options.time_kernels ? events : NULL);
        if (iteration % RESIDUAL_INTERVAL == 0 || iteration == options.iterations) {
            residual = distance(next, now, 1, sum);
        }
        struct slab done = now;
        now = next;
        next = done;
    }
    double seconds = MPI_Wtime() - start;

    /* Both results are measured against the norm of the start. */
    double factor = cos(HALF_WAVES * M_PI / (options.size + 1));
    double norm = (options.size + 1) / 2.0;
    fill<<<next.rows, THREADS>>>(next);
    double error = distance(now, next, pow(factor, options.iterations), sum) / norm;
    double true_residual = fabs((1 - factor) * pow(factor, options.iterations - 1));
    bool is_correct = error < TOLERANCE && fabs(residual / norm - true_residual) < TOLERANCE;
    if (rank == 0) {
        printf("jacobi: %d x %d cells, %d ranks, %d iterations in %.6f s, error %.1e: %s\n",
               options.size, options.size, ranks, options.iterations, seconds, error,
               is_correct ? "correct" : "WRONG");
    }
    if (options.time_kernels) {
        printf("jacobi: rank %d: relax took %.3f ms in %d launches\n", rank, kernel_milliseconds,
               options.iterations);
    }
    CUDA(cudaFree(sum));
    CUDA(cudaFree(now.cells));
    CUDA(cudaFree(next.cells));
    return is_correct;
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    struct options options = {1024, 200, false};
    bool is_correct = false;
    if (read_options(argc, argv, ranks, &options)) {
        int devices = 0;
        CUDA(cudaGetDeviceCount(&devices));
        CUDA(cudaSetDevice(rank % devices));
        is_correct = solve(options, rank, ranks);
    } else if (rank == 0) {
        fprintf(stderr,
                "usage: jacobi [--size N] [--iterations N] [--time-kernels]\n"
                "The size must be at least %d and at least the number of ranks.\n",
                HALF_WAVES);
    }
    MPI_Finalize();
    return is_correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
