/* Copies between two GPUs, or within one that lacks the layer's kernels. */
#include "intercept/copy/engine.h"

enum {
    MOST_BOXES = 4,
    MOST_PLANES = 16
};

/* A copy between a slice of any shape and contiguous bytes. */
struct crossing {
    CUstream stream; /* null while it is only being judged */
    CUdeviceptr row;
    bool to_row;
    size_t max_pitch;
    int boxes;
};

static bool copy_rows(const struct crossing *crossing, CUdeviceptr shaped, CUdeviceptr row,
                      const struct box *box)
{
    CUdeviceptr to = crossing->to_row ? row : shaped;
    CUdeviceptr from = crossing->to_row ? shaped : row;
    if (box->rows.count == 1) {
        return DRIVER_CALL(cuMemcpyDtoDAsync, to, from, box->width, crossing->stream);
    }
    size_t pitches[] = {(size_t)box->rows.stride, box->rows.packed_stride};
    /* Within a device, a 2D copy may refuse pitches that cuMemAllocPitch did not choose. */
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = from,
                          .srcPitch = pitches[!crossing->to_row],
                          .srcHeight = box->rows.count,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = to,
                          .dstPitch = pitches[crossing->to_row],
                          .dstHeight = box->rows.count,
                          .WidthInBytes = box->width,
                          .Height = box->rows.count,
                          .Depth = 1};
    return DRIVER_CALL(cuMemcpy3DAsync, &copy, crossing->stream);
}

static bool copy_box(struct box box, void *argument)
{
    const struct crossing *crossing = argument;
    bool queued = true;
    for (uint64_t plane = 0; queued && plane < box.planes.count; plane++) {
        queued = copy_rows(crossing, box.address + plane * (uint64_t)box.planes.stride,
                           crossing->row + box.packed + plane * box.planes.packed_stride, &box);
    }
    return queued;
}

static bool box_suits(struct box box, void *argument)
{
    struct crossing *crossing = argument;
    bool is_grid =
        box.rows.count == 1 || box_axis_is_pitch(box.rows, box.width, crossing->max_pitch);
    return is_grid && box.planes.count <= MOST_PLANES && ++crossing->boxes <= MOST_BOXES &&
           is_in_one_allocation(&box);
}

bool driver_copy_start(struct batch *batch, struct memory home, const struct transfer *transfer)
{
    struct crossing crossing = {.row = (CUdeviceptr)transfer->packed,
                                .to_row = !transfer->upload,
                                .max_pitch = home.context->max_pitch};
    if (!layout_visit_boxes(&transfer->slice, box_suits, &crossing)) {
        return false;
    }
    struct context_guard guard;
    struct lane *lane = lane_enter(batch, home, &guard);
    if (lane) {
        crossing.stream = lane_begin(lane, ENGINE_COPY, transfer->slice.bytes);
        if (crossing.stream && layout_visit_boxes(&transfer->slice, copy_box, &crossing)) {
            lane_end(lane, ENGINE_COPY, TRACE_GPU_DEVICE_COPY, transfer->slice.bytes);
        } else {
            batch->failed = true;
        }
        context_leave(&guard);
    }
    return true;
}
