/* A small library of its own holds the names by which CUDA, NVTX and other profilers reach the
 * layer. It is preloaded only for `--gpu-activity on`, so other runs export none of them. */
#ifndef INTERCEPT_CUDA_ACTIVITY_HOOKS_HOOKS_H
#define INTERCEPT_CUDA_ACTIVITY_HOOKS_HOOKS_H

#include <stdbool.h>

#define HOOKS_CONNECT "mpiferry_hooks_connect"
#define HOOKS_EXPORT __attribute__((visibility("default")))

struct hooks {
    void (*driver_starts)(void);    /* inside cuInit */
    void (*profiler_arrives)(void); /* before someone else subscribes to CUPTI */
    bool wants_ranges;
    void (*push_range)(const char *name);
    void (*pop_range)(void);
};

/* Null until MPI has started. */
extern const struct hooks *_Atomic connected_hooks;

HOOKS_EXPORT void mpiferry_hooks_connect(const struct hooks *hooks, bool awaits_driver);

#endif
