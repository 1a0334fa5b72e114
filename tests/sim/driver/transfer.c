#include "tests/sim/driver/transfer.h"

#include "tests/sim/driver/memory.h"
#include "tests/sim/driver/queue.h"

#include <string.h>

enum {
    LARGEST_STAGED_UPLOAD = 64 << 10
};

struct copy {
    struct work work;
    struct transfer transfer;
    bool is_staged;
    char staged[];
};

static bool find_side(const struct transfer *transfer, const struct side *side, struct place *place)
{
    size_t extent = (transfer->slices - 1) * side->slice_pitch +
                    (transfer->rows - 1) * side->row_pitch + transfer->width;
    if (!place_find(side->address, extent, place)) {
        return false;
    }
    return side->type == CU_MEMORYTYPE_UNIFIED ||
           (side->type == CU_MEMORYTYPE_HOST && place->kind < REGION_DEVICE) ||
           (side->type == CU_MEMORYTYPE_DEVICE && place->kind != REGION_PAGEABLE);
}

static void move_rows(const struct transfer *transfer, char *to, const char *from)
{
    for (size_t slice = 0; slice < transfer->slices; slice++) {
        for (size_t row = 0; row < transfer->rows; row++) {
            memmove(to + slice * transfer->to.slice_pitch + row * transfer->to.row_pitch,
                    from + slice * transfer->from.slice_pitch + row * transfer->from.row_pitch,
                    transfer->width);
        }
    }
}

static CUresult run_copy(struct work *work)
{
    struct copy *copy = (struct copy *)work;
    struct place to;
    struct place from = {.bytes = copy->staged};
    REQUIRE(find_side(&copy->transfer, &copy->transfer.to, &to) &&
                (copy->is_staged || find_side(&copy->transfer, &copy->transfer.from, &from)),
            ILLEGAL_ADDRESS);
    pthread_mutex_unlock(&driver_lock);
    move_rows(&copy->transfer, to.bytes, from.bytes);
    pthread_mutex_lock(&driver_lock);
    return CUDA_SUCCESS;
}

static void stage(struct copy *copy, const char *from)
{
    struct transfer *transfer = &copy->transfer;
    struct transfer packing = *transfer;
    packing.to = (struct side){.row_pitch = transfer->width,
                               .slice_pitch = transfer->width * transfer->rows};
    move_rows(&packing, copy->staged, from);
    transfer->from = packing.to;
}

/* Returns as early as "API synchronization behavior" in CUDA's manual allows, except that the
 * driver's habit of blocking on pageable memory is kept. */
CUresult transfer_queue(struct transfer transfer, CUstream stream, enum waiting waiting)
{
    queue_await_turn(current_context());
    TRY(stream_find_for_work(&stream));
    size_t bytes = transfer.width * transfer.rows * transfer.slices;
    if (bytes == 0) {
        return CUDA_SUCCESS;
    }
    struct place to;
    struct place from;
    REQUIRE(find_side(&transfer, &transfer.to, &to) && find_side(&transfer, &transfer.from, &from),
            INVALID_VALUE);
    bool is_staged =
        from.kind == REGION_PAGEABLE && to.kind >= REGION_DEVICE && bytes <= LARGEST_STAGED_UPLOAD;
    if (is_staged && waiting == SYNCHRONOUS) {
        queue_await(queue_join(stream));
    }
    struct copy *copy = allocate(sizeof *copy + (is_staged ? bytes : 0));
    copy->work = (struct work){.run = run_copy,
                               .record = {.kind = SIM_WORK_COPY,
                                          .from_device = from.kind >= REGION_MANAGED,
                                          .to_device = to.kind >= REGION_MANAGED,
                                          .bytes = bytes}};
    /* A GPU makes such a copy with a kernel. */
    if (from.kind >= REGION_DEVICE && to.kind >= REGION_DEVICE) {
        copy->work.can_run = queue_has_room;
    }
    copy->transfer = transfer;
    copy->is_staged = is_staged;
    if (is_staged) {
        stage(copy, from.bytes);
    }
    queue_add(stream, &copy->work);
    enum region_kind nearest_to_host = from.kind < to.kind ? from.kind : to.kind;
    bool blocks = nearest_to_host == REGION_PAGEABLE ||
                  (waiting == SYNCHRONOUS && nearest_to_host < REGION_DEVICE);
    if (blocks && !is_staged) {
        queue_await(queue_end(stream));
    }
    return current_context()->sticky_error;
}
