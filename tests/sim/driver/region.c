#include "tests/sim/driver/memory.h"

#include "common/array.h"
#include "tests/sim/sim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static ARRAY_OF(struct region *) regions; /* by address */
static uint64_t pinned_bytes;
static void *last_freed;

uint64_t sim_pinned_bytes(void)
{
    return pinned_bytes;
}

static size_t pinned_size(const struct region *region)
{
    return region->kind == REGION_PINNED || region->kind == REGION_REGISTERED ? region->size : 0;
}

static size_t first_ending_after(CUdeviceptr address)
{
    size_t low = 0;
    size_t high = regions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions.items[middle]->address + regions.items[middle]->size > address) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

bool regions_overlap(CUdeviceptr address, size_t size)
{
    size_t at = first_ending_after(address);
    return at < regions.count && regions.items[at]->address < address + size;
}

struct region *region_at(CUdeviceptr address)
{
    size_t at = first_ending_after(address);
    return at < regions.count && regions.items[at]->address <= address ? regions.items[at] : NULL;
}

struct region *region_numbered(size_t number)
{
    return number < regions.count ? regions.items[number] : NULL;
}

struct region *region_with_id(uint64_t id)
{
    for (size_t i = 0; i < regions.count; i++) {
        if (regions.items[i]->id == id) {
            return regions.items[i];
        }
    }
    return NULL;
}

struct region *region_imported(pid_t exporter, off_t file_offset)
{
    for (size_t i = 0; i < regions.count; i++) {
        struct region *region = regions.items[i];
        if (region->exporter == exporter && region->file_offset == file_offset &&
            region->context == current_context()) {
            return region;
        }
    }
    return NULL;
}

struct region *region_add(struct region region)
{
    static uint64_t last_id;
    struct region *added = allocate(sizeof *added);
    *added = region;
    added->id = ++last_id;
    if (!ARRAY_RESERVE(&regions, regions.count + 1)) {
        abort();
    }
    size_t at = first_ending_after(region.address);
    memmove(regions.items + at + 1, regions.items + at, (regions.count++ - at) * sizeof added);
    regions.items[at] = added;
    pinned_bytes += pinned_size(added);
    return added;
}

void region_remove(struct region *region)
{
    size_t at = first_ending_after(region->address);
    memmove(regions.items + at, regions.items + at + 1, (--regions.count - at) * sizeof region);
    pinned_bytes -= pinned_size(region);
    free(region);
}

CUresult region_map(struct region *region, int file)
{
    int access = PROT_READ | PROT_WRITE;
    void *address =
        file < 0 ? mmap(last_freed, region->size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                 : mmap(last_freed, region->size, PROT_NONE, MAP_SHARED, file, region->file_offset);
    REQUIRE(address != MAP_FAILED, OUT_OF_MEMORY);
    region->address = (CUdeviceptr)address;
    region->alias = file < 0
                        ? address
                        : mmap(NULL, region->size, access, MAP_SHARED, file, region->file_offset);
    if (region->alias == MAP_FAILED) {
        munmap(address, region->size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

void region_release(struct region *region)
{
    if (region->kind == REGION_DEVICE || region->kind == REGION_POOL) {
        size_t page = (size_t)getpagesize();
        fallocate(device_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, region->file_offset,
                  (off_t)((region->size + page - 1) / page * page));
        device_memory_give(region->device, region->size);
    }
    if (region->kind >= REGION_DEVICE) {
        munmap(region->alias, region->size);
    }
    if (region->kind != REGION_REGISTERED) {
        last_freed = (void *)region->address;
        munmap(last_freed, region->size);
    }
    region_remove(region);
}

void regions_release_all(CUcontext context)
{
    for (size_t i = regions.count; i-- > 0;) {
        if (regions.items[i]->context == context) {
            region_release(regions.items[i]);
        }
    }
}

bool place_find(CUdeviceptr address, size_t size, struct place *place)
{
    const struct region *region = region_at(address);
    if (!region) {
        *place = (struct place){(char *)address, REGION_PAGEABLE};
        return address != 0 && !regions_overlap(address, size) && !is_reserved(address);
    }
    *place = (struct place){region->alias + (address - region->address), region->kind};
    const struct reservation *reservation = region->reservation;
    while (region && region->reservation == reservation && (!reservation || region->accessors)) {
        CUdeviceptr end = region->address + region->size;
        if (size <= end - address) {
            return true;
        }
        region = reservation ? region_at(end) : NULL;
    }
    return false;
}
