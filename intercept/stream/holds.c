#include "intercept/stream/holds.h"

#include "common/map.h"
#include "intercept/stream/free_thread.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct hold {
    size_t count;
    size_t frees; /* MPICH's MPI_Type_get_contents hands out a handle again */
    void (*free_later)(uintptr_t handle);
};

/* Handles of different kinds differ too, in both MPIs. */
static struct map holds;
static atomic_bool any_was_taken;
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;

bool hold_take(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    any_was_taken = true;
    struct hold *hold = map_get(&holds, handle);
    if (hold == NULL && (hold = calloc(1, sizeof *hold)) != NULL &&
        !map_put(&holds, handle, hold)) {
        free(hold);
        hold = NULL;
    }
    if (hold != NULL) {
        hold->count++;
    }
    pthread_mutex_unlock(&lock);
    return hold != NULL;
}

void hold_drop(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    struct hold *hold = map_get(&holds, handle);
    bool is_last = --hold->count == 0;
    if (is_last) {
        map_remove(&holds, handle);
        pthread_cond_broadcast(&ended);
    }
    pthread_mutex_unlock(&lock);
    if (is_last) {
        for (size_t i = 0; i < hold->frees; i++) {
            free_thread_add(hold->free_later, handle);
        }
        free(hold);
    }
}

bool hold_puts_off(uintptr_t handle, void (*free_later)(uintptr_t handle))
{
    if (!any_was_taken) {
        return false;
    }
    pthread_mutex_lock(&lock);
    struct hold *hold = map_get(&holds, handle);
    if (hold != NULL) {
        hold->free_later = free_later;
        hold->frees++;
    }
    pthread_mutex_unlock(&lock);
    return hold != NULL;
}

void hold_await_end(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    while (map_get(&holds, handle) != NULL) {
        pthread_cond_wait(&ended, &lock);
    }
    pthread_mutex_unlock(&lock);
}
