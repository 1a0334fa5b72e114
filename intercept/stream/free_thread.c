#include "intercept/stream/free_thread.h"

#include "common/thread.h"
#include "intercept/core/scope.h"

#include <stdlib.h>

struct deferred_free {
    void (*free_object)(uintptr_t handle);
    uintptr_t handle;
    struct deferred_free *next;
};

static struct deferred_free *first;
static struct deferred_free **end = &first;
static pthread_t thread;
static bool has_thread;
static bool is_finishing;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* Null when the thread is to end. */
static struct deferred_free *take(void)
{
    pthread_mutex_lock(&lock);
    while (first == NULL && !is_finishing) {
        pthread_cond_wait(&changed, &lock);
    }
    struct deferred_free *entry = first;
    first = entry != NULL ? entry->next : NULL;
    end = first != NULL ? end : &first;
    has_thread = entry != NULL;
    is_finishing &= has_thread;
    pthread_mutex_unlock(&lock);
    return entry;
}

static void *free_objects(void *unused)
{
    scope_begin_own_work();
    for (struct deferred_free *entry; (entry = take()) != NULL;) {
        entry->free_object(entry->handle);
        free(entry);
    }
    return unused;
}

void free_thread_add(void (*free_object)(uintptr_t handle), uintptr_t handle)
{
    struct deferred_free *entry = malloc(sizeof *entry);
    pthread_mutex_lock(&lock);
    has_thread = has_thread || thread_start(&thread, free_objects, NULL) == 0;
    bool is_added = has_thread && entry != NULL;
    if (is_added) {
        *entry = (struct deferred_free){free_object, handle, NULL};
        *end = entry;
        end = &entry->next;
        pthread_cond_signal(&changed);
    }
    pthread_mutex_unlock(&lock);
    if (!is_added) {
        free(entry);
        free_object(handle);
    }
}

void free_thread_finish(void)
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
