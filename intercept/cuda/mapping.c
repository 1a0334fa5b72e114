#include "intercept/cuda/mapping.h"

#include "intercept/cuda/interpose.h"
#include "intercept/cuda/layout/box.h"
#include "intercept/cuda/sharing.h"
#include "intercept/cuda/transfer.h"

#include <string.h>

enum {
    MOST_BOXES = 4,
    MOST_SLICES = 16
};

_Static_assert(sizeof(CUipcMemHandle) == sizeof((struct gpu_offer){0}).handle, "a handle fits");

static bool make_offer(struct gpu_offer *offer, int device, CUdeviceptr address, size_t size)
{
    unsigned capable = 0;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE;
    CUdeviceptr start;
    size_t length;
    CUipcMemHandle handle;
    CUuuid uuid;
    if (driver.cuPointerGetAttributes(1, &name, (void *[]){&capable}, address) != CUDA_SUCCESS ||
        !capable || driver.cuMemGetAddressRange(&start, &length, address) != CUDA_SUCCESS ||
        size > length - (address - start) ||
        driver.cuDeviceGetUuid(&uuid, device) != CUDA_SUCCESS ||
        driver.cuIpcGetMemHandle(&handle, start) != CUDA_SUCCESS) {
        return false;
    }
    memcpy(offer->handle, &handle, sizeof handle);
    memcpy(offer->device, &uuid, sizeof offer->device);
    offer->offset = address - start;
    return true;
}

struct gpu_offer gpu_offer(struct memory memory, const void *address, size_t size)
{
    struct gpu_offer offer = {0};
    struct context_visit visit;
    if (memory.kind == MEMORY_DEVICE && context_enter(memory.context, &visit)) {
        offer.is_made = make_offer(&offer, memory.device, (CUdeviceptr)address, size);
        context_leave(&visit);
    }
    return offer;
}

/* A GPU that this process cannot see may still be in reach: only trying tells. */
static bool may_reach(int own, const struct gpu_offer *offer)
{
    int count = 0;
    driver.cuDeviceGetCount(&count);
    for (int device = 0; device < count; device++) {
        CUuuid uuid;
        int is_peer = 0;
        if (driver.cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS &&
            memcmp(&uuid, offer->device, sizeof offer->device) == 0) {
            return device == own ||
                   (driver.cuDeviceCanAccessPeer(&is_peer, own, device) == CUDA_SUCCESS && is_peer);
        }
    }
    return true;
}

static struct gpu_mapping map(const struct gpu_offer *offer, struct memory near, bool may_wait)
{
    struct gpu_mapping mapping = {.refusal = "there is no CUDA context to map it into"};
    if (!offer->is_made || !driver_is_loaded()) {
        return mapping;
    }
    struct gpu_context *context = near.context ? near.context : context_of_thread();
    struct context_visit visit;
    if (!context || !context_enter(context, &visit)) {
        return mapping;
    }
    CUipcMemHandle handle;
    memcpy(&handle, offer->handle, sizeof handle);
    CUdeviceptr start = 0;
    int device = visit.context->device;
    struct gpu_identity own = gpu_identity_of((struct memory){.device = device});
    bool is_on_peer = memcmp(own.uuid, offer->device, sizeof own.uuid) != 0;
    CUresult result = CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (may_reach(device, offer)) {
        result = driver.cuIpcOpenMemHandle(&start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    }
    if (result == CUDA_ERROR_ALREADY_MAPPED && may_wait) {
        interpose_await_unmapping();
        result = driver.cuIpcOpenMemHandle(&start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    }
    if (result == CUDA_SUCCESS) {
        mapping =
            (struct gpu_mapping){.address = (char *)(start + offer->offset),
                                 .offset = offer->offset,
                                 .memory = {MEMORY_DEVICE, device, visit.context, is_on_peer}};
    } else {
        mapping.refusal = driver_error_name(result);
    }
    context_leave(&visit);
    return mapping;
}

struct gpu_mapping gpu_map(const struct gpu_offer *offer, struct memory near)
{
    return map(offer, near, true);
}

struct gpu_mapping gpu_map_at_once(const struct gpu_offer *offer, struct memory near)
{
    return map(offer, near, false);
}

bool gpu_is_mapped(const struct gpu_mapping *mapping)
{
    return mapping->address && gpu_classify(mapping->address).kind == MEMORY_DEVICE &&
           context_is_alive(mapping->memory.context);
}

struct memory gpu_prepare_for_helper(struct memory memory)
{
    struct context_visit visit;
    if (memory.context && context_enter(memory.context, &visit)) {
        memory.context = visit.context;
        kernel_is_ready(visit.context);
        context_leave(&visit);
    }
    return memory;
}

/* A copy between a stretch of any shape and bytes in a row. */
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
    for (uint64_t slice = 0; queued && slice < box.slices.count; slice++) {
        queued = copy_rows(crossing, box.address + slice * (uint64_t)box.slices.stride,
                           crossing->row + box.packed + slice * box.slices.packed_stride, &box);
    }
    return queued;
}

static bool box_suits(struct box box, void *argument)
{
    struct crossing *crossing = argument;
    bool is_grid =
        box.rows.count == 1 || box_axis_is_pitch(box.rows, box.width, crossing->max_pitch);
    return is_grid && box.slices.count <= MOST_SLICES && ++crossing->boxes <= MOST_BOXES &&
           is_in_one_allocation(&box);
}

static bool crossing_suits(struct crossing *crossing, const struct stretch *shaped)
{
    driver_call_depth++;
    bool suits = layout_visit_boxes(shaped, box_suits, crossing);
    driver_call_depth--;
    return suits;
}

struct memory gpu_memory_of_device(int device)
{
    return (struct memory){MEMORY_DEVICE, device, context_record(NULL, device), false};
}

bool gpu_share_a_context(struct memory a, struct memory b)
{
    return a.context && b.context &&
           (a.context == b.context ||
            (a.device == b.device && !a.context->handle != !b.context->handle));
}

bool gpu_copy_across(struct gpu_batch *batch, struct memory to_memory, const struct stretch *to,
                     struct memory from_memory, const struct stretch *from)
{
    if (!gpu_share_a_context(to_memory, from_memory) || (to->layout && from->layout)) {
        return false;
    }
    struct memory home = to_memory.context->handle ? to_memory : from_memory;
    home.kind = to_memory.kind;
    const struct stretch *shaped = to->layout ? to : from;
    const struct stretch *row = to->layout ? from : to;
    char *first = (char *)row->base + row->first;
    /* Even bytes in a row may lie in two allocations, if a type of addresses joins neighbours. */
    if (!gpu_is_one_allocation(first, row->bytes)) {
        return false;
    }
    /* Between GPUs the driver uses the copy engines, which need no room beside the kernels. */
    if (!to_memory.is_on_peer && !from_memory.is_on_peer && !home.context->kernels.unloadable) {
        return gpu_copy_by_kernel(batch, home, shaped, first, row == to, NULL);
    }
    struct crossing crossing = {
        .row = (CUdeviceptr)first, .to_row = row == to, .max_pitch = home.context->max_pitch};
    if (!crossing_suits(&crossing, shaped)) {
        return false;
    }
    struct context_visit visit;
    struct gpu_lane *lane = lane_enter(batch, home, &visit);
    if (lane) {
        crossing.stream = lane_begin(lane, ENGINE_COPY);
        if (crossing.stream && layout_visit_boxes(shaped, copy_box, &crossing)) {
            lane_end(lane, ENGINE_COPY, TRACE_GPU_DEVICE_COPY, to->bytes);
        } else {
            batch->failed = true;
        }
        context_leave(&visit);
    }
    return true;
}
