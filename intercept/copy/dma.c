/* Moves a slice with the copy engines: one 1D, 2D or 3D copy for each box where that is legal. */
#include "common/smaller.h"
#include "intercept/copy/engine.h"
#include "intercept/copy/pinned.h"
#include "intercept/layout/box.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALL_UPLOAD = 32 << 10,
    ROW_PER_BYTE_UP_TO = 512,
    /* A row costs a copy engine about as much as 128 bytes cost the bus. */
    THIN_ROW = 128,
    MAX_THIN_ROWS = 8192,
    MAX_CALLS = 6
};

static bool copy_plain(const struct transfer *transfer, CUdeviceptr device, char *host,
                       size_t bytes)
{
    return transfer->upload ? DRIVER_CALL(cuMemcpyHtoDAsync, device, host, bytes, transfer->stream)
                            : DRIVER_CALL(cuMemcpyDtoHAsync, host, device, bytes, transfer->stream);
}

/* The fields that the driver's 2D and 3D descriptions share. */
#define DESCRIBE_ROWS(copy, upload, device, host, width, rows)                                     \
    do {                                                                                           \
        (copy).WidthInBytes = (width);                                                             \
        (copy).Height = (rows).count;                                                              \
        (copy).srcMemoryType = (upload) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;               \
        (copy).dstMemoryType = (upload) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;               \
        *((upload) ? &(copy).dstDevice : &(copy).srcDevice) = (device);                            \
        *((upload) ? &(copy).dstPitch : &(copy).srcPitch) = (size_t)(rows).stride;                 \
        *((upload) ? &(copy).srcPitch : &(copy).dstPitch) = (rows).packed_stride;                  \
        (copy).srcHost = (upload) ? (host) : NULL;                                                 \
        (copy).dstHost = (upload) ? NULL : (host);                                                 \
    } while (0)

static bool copy_2d(const struct transfer *transfer, CUdeviceptr device, char *host, size_t width,
                    struct box_axis rows)
{
    CUDA_MEMCPY2D copy = {0};
    DESCRIBE_ROWS(copy, transfer->upload, device, host, width, rows);
    return DRIVER_CALL(cuMemcpy2DAsync, &copy, transfer->stream);
}

static bool copy_3d(const struct transfer *transfer, const struct box *box)
{
    CUDA_MEMCPY3D copy = {.Depth = box->planes.count};
    DESCRIBE_ROWS(copy, transfer->upload, box->address, transfer->packed + box->packed, box->width,
                  box->rows);
    size_t device_height = (size_t)(box->planes.stride / box->rows.stride);
    size_t host_height = box->planes.packed_stride / box->rows.packed_stride;
    copy.srcHeight = transfer->upload ? host_height : device_height;
    copy.dstHeight = transfer->upload ? device_height : host_height;
    return DRIVER_CALL(cuMemcpy3DAsync, &copy, transfer->stream);
}

/* Pinned memory that lasts until the batch has finished, or null. */
static char *borrow_pinned(struct lane *lane, size_t size)
{
    struct bounce *scratch = bounce_take(lane_memory(lane), size);
    if (!scratch || !scratch->pinned || !pinned_confirm(scratch->bytes, lane->context) ||
        !ARRAY_PUSH(&lane->borrowed, scratch)) {
        bounce_give(scratch);
        return NULL;
    }
    return scratch->bytes;
}

/* The driver gives a small plain upload to the compute engine, for which ranks that share a GPU
 * take turns. Rows with gaps between them in the source go to a copy engine. */
static bool upload_in_rows(const struct transfer *transfer, CUdeviceptr device, char *host,
                           size_t width, size_t rows)
{
    size_t pitch = width < 16 ? 2 * width : width / 16 * 16 + 16;
    char *spread = borrow_pinned(transfer->lane, pitch * rows);
    if (!spread) {
        return copy_plain(transfer, device, host, width * rows);
    }
    for (size_t row = 0; row < rows; row++) {
        memcpy(spread + row * pitch, host + row * width, width);
    }
    return copy_2d(transfer, device, spread, width, (struct box_axis){rows, (int64_t)width, pitch});
}

static bool copy_run(const struct transfer *transfer, CUdeviceptr device, char *host, size_t bytes)
{
    if (!transfer->upload || bytes >= SMALL_UPLOAD) {
        return copy_plain(transfer, device, host, bytes);
    }
    if (bytes % 2 == 0) {
        return upload_in_rows(transfer, device, host, bytes / 2, 2);
    }
    if (bytes <= ROW_PER_BYTE_UP_TO) {
        return upload_in_rows(transfer, device, host, 1, bytes);
    }
    size_t even = bytes - 3;
    return upload_in_rows(transfer, device, host, even / 2, 2) &&
           upload_in_rows(transfer, device + even, host + even, 1, 3);
}

static bool is_pitch(const struct transfer *transfer, struct box_axis axis, uint64_t width)
{
    return box_axis_is_pitch(axis, width, transfer->lane->context->max_pitch);
}

static bool is_3d_copy(const struct transfer *transfer, const struct box *box)
{
    const struct box_axis *rows = &box->rows;
    const struct box_axis *planes = &box->planes;
    return is_pitch(transfer, *rows, box->width) && is_pitch(transfer, *planes, box->width) &&
           planes->stride % rows->stride == 0 &&
           (uint64_t)(planes->stride / rows->stride) >= rows->count &&
           planes->packed_stride % rows->packed_stride == 0 &&
           planes->packed_stride / rows->packed_stride >= rows->count;
}

/* Makes `rows` the axis that saves most calls as a 2D copy. False if neither can be one. */
static bool orient(const struct transfer *transfer, struct box *box)
{
    bool by_rows = is_pitch(transfer, box->rows, box->width);
    if (is_pitch(transfer, box->planes, box->width) &&
        (!by_rows || box->planes.count > box->rows.count)) {
        struct box_axis rows = box->planes;
        box->planes = box->rows;
        box->rows = rows;
        return true;
    }
    return by_rows;
}

static bool copy_within_allocation(const struct transfer *transfer, struct box box)
{
    if (is_3d_copy(transfer, &box)) {
        return copy_3d(transfer, &box);
    }
    bool as_2d = orient(transfer, &box);
    bool queued = true;
    for (uint64_t plane = 0; queued && plane < box.planes.count; plane++) {
        CUdeviceptr device = box.address + plane * (uint64_t)box.planes.stride;
        char *host = transfer->packed + box.packed + plane * box.planes.packed_stride;
        if (as_2d) {
            queued = copy_2d(transfer, device, host, box.width, box.rows);
            continue;
        }
        /* Spreading each of many pieces would tie up pinned memory for every one. */
        bool few = transfer->lane->borrowed.count < 1024;
        for (uint64_t row = 0; queued && row < box.rows.count; row++) {
            queued = (few && box.rows.count <= MAX_CALLS ? copy_run : copy_plain)(
                transfer, device + row * (uint64_t)box.rows.stride,
                host + row * box.rows.packed_stride, box.width);
        }
    }
    return queued;
}

static uint64_t step_of(struct box_axis axis)
{
    return axis.count > 1 ? (uint64_t)llabs(axis.stride) : 0;
}

/* Equal arrays lie equally far apart, so a type made of their addresses looks like one grid. */
bool is_in_one_allocation(const struct box *box)
{
    uint64_t along_rows = step_of(box->rows) * (box->rows.count - 1);
    uint64_t along_planes = step_of(box->planes) * (box->planes.count - 1);
    uint64_t lowest = box->address - (box->rows.stride < 0 ? along_rows : 0) -
                      (box->planes.stride < 0 ? along_planes : 0);
    return along_rows + along_planes + box->width <= gpu_room_at((void *)lowest);
}

/* Cuts the box across its longest step or, if it is one run, where its allocation ends. Returns the
 * second part. */
static struct box cut(struct box *box)
{
    struct box rest = *box;
    bool by_rows = step_of(box->rows) >= step_of(box->planes) && box->rows.count > 1;
    struct box_axis *axis = by_rows ? &box->rows : &box->planes;
    if (axis->count > 1) {
        axis->count /= 2;
        (by_rows ? &rest.rows : &rest.planes)->count -= axis->count;
        rest.address += axis->count * (uint64_t)axis->stride;
        rest.packed += axis->count * axis->packed_stride;
    } else {
        box->width =
            smaller(gpu_room_at((void *)box->address), box->width); /* the driver may fail to say */
        rest.width -= box->width;
        rest.address += box->width;
        rest.packed += box->width;
    }
    return rest;
}

/* The driver refuses a copy that leaves its allocation, even if only its gaps do. */
static bool copy_box(struct box box, void *transfer)
{
    while (!is_in_one_allocation(&box)) {
        struct box rest = cut(&box);
        if (!copy_box(box, transfer)) {
            return false;
        }
        box = rest;
    }
    return copy_within_allocation(transfer, box);
}

struct estimate {
    const struct transfer *transfer;
    uint64_t calls;
    uint64_t thin_rows;
};

static bool add_to_estimate(struct box box, void *argument)
{
    struct estimate *estimate = argument;
    uint64_t rows = box.rows.count * box.planes.count;
    if (!is_in_one_allocation(&box)) {
        estimate->calls += rows;
    } else if (is_3d_copy(estimate->transfer, &box)) {
        estimate->calls++;
    } else {
        estimate->calls += orient(estimate->transfer, &box) ? box.planes.count : rows;
    }
    estimate->thin_rows += box.width < THIN_ROW ? rows : 0;
    return estimate->calls <= MAX_CALLS && estimate->thin_rows <= MAX_THIN_ROWS;
}

bool copies_suit(const struct transfer *transfer)
{
    struct estimate estimate = {.transfer = transfer};
    return !transfer->slice.layout ||
           layout_visit_boxes(&transfer->slice, add_to_estimate, &estimate);
}

bool copies_queue(const struct transfer *transfer)
{
    struct transfer part = *transfer;
    for (uint64_t left = transfer->slice.bytes; left; left -= part.slice.bytes) {
        part.slice.bytes = left;
        if (part.home == HOME_POOL) {
            /* Copies work on memory that could not be pinned again, only more slowly. */
            pinned_confirm(part.packed, part.lane->context);
            part.slice.bytes = smaller(pinned_run_length(part.packed), left);
        }
        if (!layout_visit_boxes(&part.slice, copy_box, &part)) {
            return false;
        }
        part.slice.first += part.slice.bytes;
        part.packed += part.slice.bytes;
    }
    return true;
}

bool copies_make(struct transfer transfer)
{
    transfer.stream = lane_stream(transfer.lane, ENGINE_COPY);
    bool is_queued = transfer.stream && copies_queue(&transfer);
    return transfer.stream && DRIVER_CALL(cuStreamSynchronize, transfer.stream) && is_queued;
}
