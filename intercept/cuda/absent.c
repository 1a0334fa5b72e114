/* The GPU interface of a build without CUDA, in which all memory is host memory. */
#include "common/log.h"
#include "intercept/cuda/activity/activity.h"
#include "intercept/cuda/allocation.h"
#include "intercept/cuda/pageable.h"
#include "intercept/cuda/sharing.h"
#include "intercept/cuda/storage.h"
#include "intercept/cuda/tray.h"

#include <stdlib.h>

bool gpu_is_built_in(void)
{
    return false;
}

void gpu_start(bool staging)
{
    (void)staging;
    activity_start();
}

void gpu_finish(void)
{
}

bool gpu_may_have_memory(void)
{
    return false;
}

struct memory gpu_classify(const void *address)
{
    (void)address;
    return (struct memory){.kind = MEMORY_HOST, .device = -1};
}

bool gpu_is_one_allocation(const void *first, uint64_t bytes)
{
    (void)first, (void)bytes;
    return false;
}

bool gpu_await_program(struct memory memory)
{
    (void)memory;
    return true;
}

bool gpu_await_program_everywhere(void)
{
    return true;
}

bool gpu_program_is_busy(struct memory memory)
{
    (void)memory;
    return false;
}

struct bounce *gpu_bounce_take(struct memory near, size_t size)
{
    (void)near;
    return pageable_take(size);
}

void gpu_bounce_give(struct bounce *bounce)
{
    free(bounce);
}

void gpu_download(struct gpu_batch *batch, struct memory memory, const struct stretch *from,
                  struct bounce *to, size_t offset)
{
    (void)memory, (void)from, (void)to, (void)offset;
    log_error("this build of mpiferry cannot copy GPU memory: build it with a CUDA toolkit");
    batch->failed = true;
}

void gpu_upload(struct gpu_batch *batch, struct memory memory, const struct stretch *to,
                struct bounce *from, size_t offset)
{
    gpu_download(batch, memory, to, from, offset);
}

void gpu_end_joining(struct gpu_batch *batch)
{
    batch->joins = false;
}

bool gpu_await(struct gpu_batch *batch)
{
    bool succeeded = !batch->failed;
    batch->failed = false;
    return succeeded;
}

struct gpu_totals gpu_totals(void)
{
    return (struct gpu_totals){0};
}

struct gpu_offer gpu_offer(struct memory memory, const void *address, size_t size)
{
    (void)memory, (void)address, (void)size;
    return (struct gpu_offer){0};
}

struct gpu_mapping gpu_map(const struct gpu_offer *offer, struct memory near)
{
    (void)offer, (void)near;
    return (struct gpu_mapping){0};
}

struct gpu_mapping gpu_map_at_once(const struct gpu_offer *offer, struct memory near)
{
    return gpu_map(offer, near);
}

bool gpu_is_mapped(const struct gpu_mapping *mapping)
{
    (void)mapping;
    return false;
}

void gpu_unmap_then(struct gpu_mapping *mapping, struct gpu_sequel *sequel)
{
    (void)mapping;
    if (sequel != NULL) {
        sequel->run(sequel);
    }
}

bool gpu_watch_frees(const struct gpu_free_watcher *watcher)
{
    (void)watcher;
    return false;
}

void gpu_notice_library(const struct object *object, size_t new_objects)
{
    (void)object, (void)new_objects;
}

struct memory gpu_memory_of_thread(void)
{
    return (struct memory){MEMORY_DEVICE, -1, NULL, false};
}

struct gpu_mapping gpu_allocate(struct memory near, size_t size)
{
    (void)near, (void)size;
    return (struct gpu_mapping){.refusal = "this build has no CUDA"};
}

void gpu_free_then(struct gpu_mapping *allocated, const atomic_int *mappings,
                   struct gpu_sequel *sequel)
{
    (void)mappings;
    gpu_unmap_then(allocated, sequel);
}

struct memory gpu_prepare_for_helper(struct memory memory)
{
    return memory;
}

bool gpu_copy_across(struct gpu_batch *batch, struct memory to_memory, const struct stretch *to,
                     struct memory from_memory, const struct stretch *from)
{
    (void)batch, (void)to_memory, (void)to, (void)from_memory, (void)from;
    return false;
}

struct gpu_identity gpu_identity_of(struct memory memory)
{
    (void)memory;
    return (struct gpu_identity){0};
}

struct gpu_allocation gpu_allocation_at(const void *address)
{
    (void)address;
    return (struct gpu_allocation){0};
}

char *gpu_allocate_spare(struct memory near, size_t size)
{
    (void)near, (void)size;
    return NULL;
}

bool gpu_pin(struct gpu_pinning *pinning, struct memory near)
{
    (void)pinning, (void)near;
    return false;
}

void gpu_set_pinned_aside(size_t size)
{
    (void)size;
}

bool gpu_copy_by_kernel(struct gpu_batch *batch, struct memory memory,
                        const struct stretch *stretch, char *row, bool to_row,
                        _Atomic uint32_t *signal)
{
    (void)batch, (void)memory, (void)stretch, (void)row, (void)to_row, (void)signal;
    return false;
}

bool gpu_signal(struct gpu_batch *batch, struct memory memory, _Atomic uint32_t *word,
                uint32_t value)
{
    (void)batch, (void)memory, (void)word, (void)value;
    return false;
}

bool storage_is_wanted(void)
{
    return false;
}

struct storage *storage_open(const char *path, int access)
{
    (void)path, (void)access;
    return NULL;
}

void storage_close(struct storage *storage)
{
    (void)storage;
}

bool storage_serves(struct storage *storage, struct memory memory)
{
    (void)storage, (void)memory;
    return false;
}

uint64_t storage_size(const struct storage *storage)
{
    (void)storage;
    return 0;
}

uint64_t storage_move(struct storage *storage, const struct storage_move *move)
{
    (void)storage, (void)move;
    return 0;
}

struct memory gpu_memory_of_device(int device)
{
    return (struct memory){MEMORY_DEVICE, device, NULL, false};
}

bool gpu_share_a_context(struct memory a, struct memory b)
{
    (void)a, (void)b;
    return false;
}

struct tray *tray_open(void *stream)
{
    (void)stream;
    log_error("a CUDA stream was named, but mpiferry was built without CUDA");
    return NULL;
}

/* No tray is ever opened, so none of these is called. */
#define WITHOUT_TRAY(name, ...)                                                                    \
    bool name(__VA_ARGS__)                                                                         \
    {                                                                                              \
        return false;                                                                              \
    }

#pragma GCC diagnostic ignored "-Wunused-parameter"
WITHOUT_TRAY(tray_drain, struct tray *tray)
WITHOUT_TRAY(tray_serves, const struct tray *tray, struct memory memory)
WITHOUT_TRAY(tray_enter, struct tray *tray)
WITHOUT_TRAY(tray_signal, struct tray *tray)
WITHOUT_TRAY(tray_stop, struct tray *tray)
WITHOUT_TRAY(tray_pack, struct tray *tray, const struct tray_move *move)
WITHOUT_TRAY(tray_unpack, struct tray *tray, const struct tray_move *moves, size_t count)
WITHOUT_TRAY(tray_find_table, struct tray *tray, const struct layout *layout,
             struct tray_table *table)

void tray_leave(struct tray *tray)
{
}

void tray_close(struct tray *tray)
{
}
