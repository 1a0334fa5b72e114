#include "intercept/stage/stream/sweeper.h"

#include "common/thread.h"
#include "intercept/stage/scope.h"

#include <stdlib.h>

struct litter {
    void (*free_object)(uintptr_t handle);
    uintptr_t handle;
    struct litter *next;
};

static struct litter *first;
static struct litter **end = &first;
static pthread_t thread;
static bool has_thread;
static bool is_finishing;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* Null when the thread is to end. */
static struct litter *take(void)
{
    pthread_mutex_lock(&lock);
    while (first == NULL && !is_finishing) {
        pthread_cond_wait(&changed, &lock);
    }
    struct litter *litter = first;
    first = litter != NULL ? litter->next : NULL;
    end = first != NULL ? end : &first;
    has_thread = litter != NULL;
    is_finishing &= has_thread;
    pthread_mutex_unlock(&lock);
    return litter;
}

static void *sweep(void *unused)
{
    scope_begin_own_work();
    for (struct litter *litter; (litter = take()) != NULL;) {
        litter->free_object(litter->handle);
        free(litter);
    }
    return unused;
}

void sweeper_add(void (*free_object)(uintptr_t handle), uintptr_t handle)
{
    struct litter *litter = malloc(sizeof *litter);
    pthread_mutex_lock(&lock);
    has_thread = has_thread || thread_start(&thread, sweep, NULL) == 0;
    bool is_added = has_thread && litter != NULL;
    if (is_added) {
        *litter = (struct litter){free_object, handle, NULL};
        *end = litter;
        end = &litter->next;
        pthread_cond_signal(&changed);
    }
    pthread_mutex_unlock(&lock);
    if (!is_added) {
        free(litter);
        free_object(handle);
    }
}

void sweeper_finish(void)
{
    pthread_mutex_lock(&lock);
    bool must_join = has_thread && !is_finishing;
    pthread_t ending = thread;
    is_finishing = has_thread;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    if (must_join) {
        pthread_join(ending, NULL);
    }
}
