#include "trace/julia.h"

#include "trace/journal/files.h"
#include "trace/recorder.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BINDING_FOLDER "/packages/MPI/"

/* Julia's jl_frame_t. */
struct frame {
    char *function;
    char *file;
    int line;
    void *method;
    int is_from_c;
    int is_inlined;
};

/* The function at an address, after those that were inlined there. */
struct frames {
    struct frame *items;
    int count;
};

/* Julia's signal handlers use this function too, so it never starts the garbage collector. */
static struct frames frames_at(const void *return_address)
{
    int (*look_up)(struct frame **, uintptr_t address, int skips_c, int skips_inlined);
    struct frames frames = {0};
    *(void **)&look_up = dlsym(RTLD_DEFAULT, "jl_getFunctionInfo");
    if (look_up != NULL) {
        frames.count = look_up(&frames.items, (uintptr_t)return_address - 1, true, false);
    } else {
        dlerror();
    }
    return frames;
}

static void free_frames(struct frames frames)
{
    for (int i = 0; i < frames.count; i++) {
        free(frames.items[i].function);
        free(frames.items[i].file);
    }
    free(frames.items);
}

static bool is_in_binding(const struct frame *frame)
{
    return frame->file != NULL && strstr(frame->file, BINDING_FOLDER) != NULL;
}

uint32_t julia_place_of(const void *return_address)
{
    struct frames frames = frames_at(return_address);
    int at = frames.count;
    while (at > 0 && !is_in_binding(&frames.items[at - 1])) {
        at--;
    }
    const struct frame *frame = at < frames.count ? &frames.items[at] : NULL;
    char *texts;
    int size = frame != NULL && frame->function != NULL && frame->file != NULL
                   ? asprintf(&texts, "%s%c%s", frame->function, 0, frame->file)
                   : -1;
    uint32_t place = TRACE_NO_ID;
    if (size >= 0) {
        uint64_t values[4] = {frame->line > 0 ? (uint64_t)frame->line : 0};
        place = journal_define_once(DEFINE_PLACE, values, texts, (size_t)size + 1);
        free(texts);
    }
    free_frames(frames);
    return place;
}

bool julia_is_in_binding(const void *return_address)
{
    struct frames frames = frames_at(return_address);
    bool is_inside = frames.count > 0 && is_in_binding(&frames.items[frames.count - 1]);
    free_frames(frames);
    return is_inside;
}
