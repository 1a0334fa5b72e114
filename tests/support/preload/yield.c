/* MPICH spins while it waits, so that a job with more ranks than cores crawls. Preloaded by the
 * tests, this gives the core away whenever a poll of UCX finds nothing. */
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

typedef unsigned progress_function(void *worker);

__attribute__((visibility("default"))) progress_function ucp_worker_progress;

unsigned ucp_worker_progress(void *worker)
{
    static progress_function *_Atomic real;
    if (real == NULL) {
        /* RTLD_NEXT would miss a UCX that Python has loaded with local scope. */
        void *library = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
        real = (progress_function *)dlsym(library ? library : RTLD_NEXT, "ucp_worker_progress");
    }
    unsigned events = real(worker);
    if (events == 0) {
        sched_yield();
    }
    return events;
}
