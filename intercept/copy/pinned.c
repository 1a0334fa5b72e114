#include "intercept/copy/pinned.h"

#include "common/log.h"
#include "common/settings.h"
#include "common/smaller.h"
#include "intercept/copy/pool.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    GROWTH_UNIT = 2 << 20, /* a huge page */
    MAX_REGISTRATIONS = 128,
    REQUESTS_BEFORE_RETRY = 1000
};

struct registration {
    char *start;
    size_t size;
    _Atomic(struct gpu_context *) owner;
};

/* Only ever appended to, so readers need no lock. */
static struct registration registrations[MAX_REGISTRATIONS];
static atomic_size_t registration_count;
static atomic_size_t total;
static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;

static size_t set_aside;
static char *range;
static size_t range_size;
static size_t refused_size;
static unsigned requests_to_skip;

void pool_set_aside(size_t size)
{
    set_aside = size;
}

/* Takes addresses only, and fewer of them under a limit on address space. */
static void reserve_range(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t pages =
        smaller((settings.pinned_limit - set_aside) / page, (size_t)sysconf(_SC_PHYS_PAGES));
    for (; pages && !range; pages /= 2) {
        void *start = mmap(NULL, pages * page + GROWTH_UNIT, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start != MAP_FAILED) {
            range = (char *)round_up((size_t)start, GROWTH_UNIT);
            range_size = pages * page;
            madvise(range, range_size, MADV_DONTFORK);
            madvise(range, range_size, MADV_HUGEPAGE);
        }
    }
}

bool pinned_register(char *start, size_t size)
{
    CUresult result = driver.cuMemHostRegister(
        start, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS) {
        LOG_WARNING_ONCE("cannot pin %zu bytes (%s): staging through pageable memory, which is "
                         "slower",
                         size, driver_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

static bool add_registration(struct gpu_context *near, size_t size)
{
    char *start = range + total;
    struct context_guard guard;
    if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0 || !context_enter(near, &guard)) {
        return false;
    }
    bool pinned = pinned_register(start, size);
    context_leave(&guard);
    if (!pinned) {
        madvise(start, size, MADV_DONTNEED);
        return false;
    }
    registrations[registration_count] = (struct registration){start, size, guard.context};
    registration_count++;
    total += size;
    return true;
}

char *pinned_grow(struct gpu_context *near, size_t wanted, size_t *added)
{
    if (!range) {
        reserve_range();
    }
    size_t room = range_size - total;
    if (wanted > room || registration_count == MAX_REGISTRATIONS) {
        return NULL;
    }
    if (requests_to_skip && wanted >= refused_size) {
        requests_to_skip--;
        return NULL;
    }
    /* Growing by a quarter at least keeps the registrations few. */
    *added = smaller(round_up(wanted > total / 4 ? wanted : total / 4, GROWTH_UNIT), room);
    if (!add_registration(near, *added)) {
        refused_size = wanted > GROWTH_UNIT ? wanted : 0;
        requests_to_skip = REQUESTS_BEFORE_RETRY;
        return NULL;
    }
    return range + total - *added;
}

uint64_t pinned_total(void)
{
    return total;
}

static struct registration *registration_of(const char *address)
{
    struct registration *found = registrations;
    while (address >= found->start + found->size) {
        found++;
    }
    return found;
}

size_t pinned_run_length(const char *address)
{
    const struct registration *found = registration_of(address);
    return (size_t)(found->start + found->size - address);
}

bool pinned_confirm(const char *address, struct gpu_context *current)
{
    struct registration *found = registration_of(address);
    if (found->owner == current || gpu_classify(found->start).kind == MEMORY_PINNED) {
        return true;
    }
    pthread_mutex_lock(&renewing);
    bool pinned = gpu_classify(found->start).kind == MEMORY_PINNED;
    if (!pinned && pinned_register(found->start, found->size)) {
        found->owner = current;
        pinned = true;
    }
    pthread_mutex_unlock(&renewing);
    return pinned;
}

bool pinning_ensure(struct pinning *pinning, struct memory near)
{
    /* A record without a handle outlives a reset, and so proves nothing. */
    if (near.context && near.context->handle && pinning->owner == near.context) {
        return true;
    }
    if (gpu_classify(pinning->start).kind == MEMORY_PINNED) {
        return true;
    }
    struct context_guard guard;
    if (pinning->is_refused || !near.context || !context_enter(near.context, &guard)) {
        return false;
    }
    pthread_mutex_lock(&renewing);
    if (gpu_classify(pinning->start).kind != MEMORY_PINNED) {
        pinning->is_refused = !pinned_register(pinning->start, pinning->size);
        pinning->owner = pinning->is_refused ? NULL : guard.context;
    }
    pthread_mutex_unlock(&renewing);
    context_leave(&guard);
    return !pinning->is_refused;
}
