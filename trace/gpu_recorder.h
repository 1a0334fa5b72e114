/* What the layer tells the trace about GPUs. Times are trace_clock's. Any thread may report on any
 * stream, late and out of order: the converter keeps time from going back. */
#ifndef TRACE_GPU_RECORDER_H
#define TRACE_GPU_RECORDER_H

#include "common/terms.h"

#include <stdbool.h>
#include <stdint.h>

/* Whether this rank keeps a timeline just now, so that timing GPU work is worth its cost. */
bool trace_wants_gpu_times(void);

#define TRACE_UUID_SIZE 16

/* The rank uses this GPU. */
void trace_define_gpu(int device, const char uuid[TRACE_UUID_SIZE], enum mps mps);

struct trace_stream {
    uint64_t context; /* cuCtxGetId */
    uint64_t stream;  /* any number that is unique in the context, among the layer's or the rest */
    int device;
    bool is_layers;
};

/* Defining a stream again gives the same id. */
uint32_t trace_define_stream(const struct trace_stream *stream);

/* Journals hold the numbers: only append. */
enum trace_gpu_work {
    TRACE_GPU_UPLOAD,
    TRACE_GPU_DOWNLOAD,
    TRACE_GPU_DEVICE_COPY,
    TRACE_GPU_MEMSET,
    TRACE_GPU_KERNEL,
    TRACE_GPU_MPI, /* the stream has got to a queued MPI call, and may wait for it */
};

struct trace_gpu_span {
    uint32_t stream;
    enum trace_gpu_work work;
    uint64_t start;
    uint64_t end;
    uint64_t bytes;
    const char *name; /* a call's, or a kernel's and perhaps mangled; copied */
};

void trace_gpu_span(const struct trace_gpu_span *span);

/* Whether the calling thread is between trace_enter and trace_leave. */
bool trace_is_inside_call(void);

/* NVTX ranges of the calling thread. They nest, and enclose MPI calls. */
void trace_range_push(const char *name);
void trace_range_pop(void);

/* A CUDA call of the program, which waits for the GPU, has just ended on this thread. */
void trace_gpu_wait(const char *function, uint64_t since);

/* A CUDA call of the program has just failed on this thread. Its call site is the first frame
 * outside CUDA, CUPTI and the layer. */
void trace_cuda_failure(const char *function, const char *error);

/* Inside an MPI call: its buffer is on a GPU that has not finished the program's work. */
void trace_unfinished_work(int device);

#endif
