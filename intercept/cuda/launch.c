#include "intercept/cuda/launch.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/cuda/pinned.h"
#include "trace/recorder.h"

#include <sched.h>
#include <string.h>

enum {
    QUIET_NS = 100 * 1000, /* for which only the kernel's own word is watched */
    PATIENCE_NS = 100 * 1000 * 1000,
    PATIENCE_AFTER_STALL_NS = 5 * 1000 * 1000,
    REDO_CHUNK = 2 << 20
};

struct launched {
    struct transfer transfer; /* its layout is held */
    _Atomic uint32_t *signal;
};

static _Atomic uint64_t cancellations;

uint64_t launch_cancellations(void)
{
    return cancellations;
}

static struct bounce *take_bounce(struct gpu_lane *lane, size_t size)
{
    return gpu_bounce_take((struct memory){.context = lane->context}, size);
}

static bool reset_state(struct gpu_lane *lane)
{
    static const struct launch_state idle;
    CUstream stream = lane_stream(lane, ENGINE_COMPUTE);
    return stream &&
           DRIVER_CALL(cuMemcpyHtoDAsync, lane->launches.state, &idle, sizeof idle, stream);
}

static bool set_up(struct gpu_lane *lane)
{
    struct lane_launches *launches = &lane->launches;
    if (!launches->state &&
        driver.cuMemAlloc(&launches->state, sizeof(struct launch_state)) != CUDA_SUCCESS) {
        launches->state = 0;
        return false;
    }
    if (!launches->word && lane->context->kernels_reach_pinned) {
        launches->word = take_bounce(lane, sizeof(uint32_t));
    }
    return reset_state(lane);
}

bool launch_is_possible(struct gpu_lane *lane)
{
    struct lane_launches *launches = &lane->launches;
    if (launches->is_stalled) {
        launches->is_stalled =
            driver.cuStreamQuery(lane->streams[ENGINE_COMPUTE].handle) == CUDA_ERROR_NOT_READY;
    }
    if (!launches->is_set_up && !launches->is_stalled && kernel_is_ready(lane->context)) {
        launches->is_set_up = set_up(lane);
    }
    return launches->is_set_up;
}

bool launch_add(const struct transfer *part, _Atomic uint32_t *signal)
{
    if (!ARRAY_PUSH(&part->lane->launches.parts, (struct launched){*part, signal})) {
        log_error("no memory to keep track of a copy");
        return false;
    }
    layout_hold(part->stretch.layout);
    part->lane->launches.host_reads_next |= !part->writes_device_memory;
    return true;
}

bool launch_start(struct gpu_lane *lane, CUfunction kernel, unsigned columns, unsigned rows,
                  unsigned threads, struct launch_control *control)
{
    struct lane_launches *launches = &lane->launches;
    if (launches->is_stalled) {
        return true; /* launch_await does its parts */
    }
    const struct bounce *word = launches->word;
    bool has_word = word && word->pinned && pinned_confirm(word->bytes, lane->context);
    *control = (struct launch_control){
        .state = launches->state,
        .finished = has_word ? (uintptr_t)word->bytes : 0,
        .signal = (uintptr_t)launches->parts.items[launches->parts.count - 1].signal,
        .number = ++launches->number,
        .host_reads_result = launches->host_reads_next};
    launches->host_reads_next = false;
    launches->finished = (_Atomic uint32_t *)control->finished;
    if (has_word && !launches->is_queued) {
        *launches->finished = launches->number - 1;
    }
    launches->is_queued = true;
    return DRIVER_CALL(cuLaunchKernel, kernel, columns, rows, 1, threads, 1, 1, 0,
                       lane->streams[ENGINE_COMPUTE].handle, (void *[]){control}, NULL);
}

static bool copy_through(struct gpu_lane *lane, struct stretch stretch, struct bounce *bounce,
                         bool upload)
{
    return copies_make((struct transfer){.lane = lane,
                                         .stretch = stretch,
                                         .packed = bounce->bytes,
                                         .home = bounce->pinned ? PACKED_IN_POOL : PACKED_PAGEABLE,
                                         .upload = upload});
}

/* The driver's own copies within a GPU are kernels too, so these pass through the host. */
static bool redo(const struct transfer *part)
{
    if (part->home != PACKED_ON_GPU) {
        return copies_make(*part);
    }
    struct bounce *bounce = take_bounce(part->lane, smaller(part->stretch.bytes, REDO_CHUNK));
    bool is_sound = bounce;
    for (uint64_t done = 0; is_sound && done < part->stretch.bytes; done += REDO_CHUNK) {
        struct stretch shaped = part->stretch;
        shaped.first += done;
        shaped.bytes = smaller(shaped.bytes - done, REDO_CHUNK);
        struct stretch row = {.base = part->packed + done, .bytes = shaped.bytes};
        is_sound = copy_through(part->lane, part->upload ? row : shaped, bounce, false) &&
                   copy_through(part->lane, part->upload ? shaped : row, bounce, true);
    }
    gpu_bounce_give(bounce);
    return is_sound;
}

static bool ask_if_running(struct gpu_lane *lane, struct bounce *bounce, bool *is_running)
{
    uint32_t flags = 0;
    struct stretch state = {.base = (void *)lane->launches.state, .bytes = sizeof flags};
    bool is_known = copy_through(lane, state, bounce, false);
    memcpy(&flags, bounce->bytes, sizeof flags);
    *is_running = flags & LAUNCH_RUNNING;
    return is_known;
}

/* Leaves a kernel alone that is merely slow. One that begins just now must end before its work is
 * done again, or it would write after the program has its buffer back. */
static bool cancel_unless_running(struct gpu_lane *lane, struct bounce *bounce)
{
    struct lane_launches *launches = &lane->launches;
    bool is_running;
    bool is_sound = ask_if_running(lane, bounce, &is_running);
    if (!is_sound || is_running ||
        driver.cuStreamQuery(lane->streams[ENGINE_COMPUTE].handle) != CUDA_ERROR_NOT_READY) {
        return is_sound;
    }
    cancellations++;
    launches->is_stalled = launches->was_stalled = true;
    launches->is_set_up = false;
    bounce->bytes[0] = LAUNCH_CANCELLED >> LAUNCH_CANCEL_BYTE * 8;
    struct stretch byte = {.base = (void *)(launches->state + LAUNCH_CANCEL_BYTE), .bytes = 1};
    is_sound = copy_through(lane, byte, bounce, true);
    for (is_running = true; is_sound && is_running;) {
        is_sound = ask_if_running(lane, bounce, &is_running);
    }
    return is_sound;
}

/* CUDA_ERROR_NOT_READY if they take longer than that. */
static CUresult poll_kernels(struct gpu_lane *lane, uint64_t patience)
{
    const struct lane_launches *launches = &lane->launches;
    CUresult result = CUDA_ERROR_NOT_READY;
    uint64_t start = trace_clock();
    for (uint64_t waited = 0; result == CUDA_ERROR_NOT_READY && waited < patience;
         waited = trace_clock() - start) {
        if (launches->finished && *launches->finished == launches->number) {
            return CUDA_SUCCESS;
        }
        if (!launches->finished || waited > QUIET_NS) {
            result = driver.cuStreamQuery(lane->streams[ENGINE_COMPUTE].handle);
        }
        if (waited > QUIET_NS) {
            sched_yield();
        }
    }
    return result;
}

static uint32_t finished_so_far(const struct lane_launches *launches)
{
    return launches->finished ? *launches->finished : 0;
}

static bool await_or_cancel(struct gpu_lane *lane)
{
    struct lane_launches *launches = &lane->launches;
    while (!launches->is_stalled) {
        uint32_t finished = finished_so_far(launches);
        CUresult result =
            launches->is_queued
                ? poll_kernels(lane, launches->was_stalled ? PATIENCE_AFTER_STALL_NS : PATIENCE_NS)
                : CUDA_SUCCESS;
        if (result != CUDA_ERROR_NOT_READY) {
            launches->was_stalled = false;
            return driver_succeeded("cuStreamQuery", result);
        }
        if (finished != finished_so_far(launches)) {
            continue;
        }
        struct bounce *bounce = take_bounce(lane, sizeof(struct launch_state));
        bool is_sound = bounce && cancel_unless_running(lane, bounce);
        gpu_bounce_give(bounce);
        if (!is_sound) {
            return false;
        }
    }
    return true;
}

bool launch_await(struct gpu_lane *lane)
{
    struct lane_launches *launches = &lane->launches;
    if (launches->parts.count == 0) {
        return true;
    }
    bool is_sound = await_or_cancel(lane);
    for (size_t i = 0; is_sound && launches->is_stalled && i < launches->parts.count; i++) {
        const struct launched *part = &launches->parts.items[i];
        is_sound = redo(&part->transfer);
        if (is_sound && part->signal) {
            *part->signal = 1;
        }
    }
    launch_forget(lane);
    return is_sound;
}

void launch_forget(struct gpu_lane *lane)
{
    struct lane_launches *launches = &lane->launches;
    while (launches->parts.count > 0) {
        layout_release(launches->parts.items[--launches->parts.count].transfer.stretch.layout);
    }
    launches->is_queued = false;
}
