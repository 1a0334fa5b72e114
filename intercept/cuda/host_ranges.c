#include "intercept/cuda/host_ranges.h"

#include "common/thread.h"

#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

struct range {
    uintptr_t first;
    uintptr_t end;
};

/* The C library's end of the heap. Under UCX, sbrk(0) is a system call that costs more than the
 * question to the driver which it is to save. */
extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct range static_data;
static uintptr_t heap_start = UINTPTR_MAX; /* another library's constructor may call MPI first */
static THREAD_LOCAL struct range stack;

static bool holds(struct range range, uintptr_t address)
{
    return address >= range.first && address < range.end;
}

/* The first object is the program, and its last writable segment holds .data and .bss. */
static int note_static_data(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W)) {
            static_data.first = program->dlpi_addr + segment->p_vaddr;
            static_data.end = static_data.first + segment->p_memsz;
        }
    }
    return 1;
}

__attribute__((constructor)) static void note_ranges(void)
{
    dl_iterate_phdr(note_static_data, NULL);
    heap_start = (uintptr_t)sbrk(0);
}

static struct range find_stack(void)
{
    pthread_attr_t attributes;
    void *first = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &first, &size);
        pthread_attr_destroy(&attributes);
    }
    return size > 0 ? (struct range){(uintptr_t)first, (uintptr_t)first + size}
                    : (struct range){1, 1};
}

/* Only the part in use counts: below it the main thread's stack is not mapped. Without a limit on
 * its size, the range that it is given even takes in other mappings, such as a coroutine's stack,
 * so a frame far from its end proves nothing. */
static bool is_on_stack(uintptr_t address)
{
    static const uintptr_t deepest = 64 << 20; /* Linux keeps 128 MiB free of other mappings */
    if (stack.end == 0) {
        stack = find_stack();
    }
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return holds(stack, frame) && stack.end - frame < deepest &&
           holds((struct range){frame, stack.end}, address);
}

bool is_in_host_range(const void *address)
{
    uintptr_t at = (uintptr_t)address;
    return holds(static_data, at) || is_on_stack(at) ||
           holds((struct range){heap_start, (uintptr_t)__curbrk}, at);
}
