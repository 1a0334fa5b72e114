#include "trace/threads.h"

#include "trace/convert/early.h"
#include "trace/gpu_recorder.h"
#include "trace/journal/files.h"
#include "trace/totals.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each thread numbers its requests from its own index times two to this power. */
#define NUMBER_BITS 44

THREAD_LOCAL struct thread_recorder *this_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread_recorder *_Atomic recorders;
static struct thread_recorder *idle_recorders;
static unsigned recorder_count;
static pthread_key_t exit_hook;
static bool has_exit_hook;

static void detach(void *recorder)
{
    struct thread_recorder *self = recorder;
    if (trace_is_on) {
        thread_leave_all();
        while (self->range_depth > 0 && trace_is_on) {
            trace_range_pop();
        }
        thread_end_polls(self);
        this_thread = NULL;
        pthread_mutex_lock(&lock);
        self->next_idle = idle_recorders;
        idle_recorders = self;
        pthread_mutex_unlock(&lock);
    }
}

static bool begin_file(struct thread_recorder *self)
{
    self->call = NULL;
    self->treatment = TREAT_NOTHING;
    self->is_nesting = false;
    self->depth = self->last_end = self->number_base = self->range_depth = 0;
    self->held_sync = TRACE_NO_ID;
    self->synced_at = UINT64_MAX;
    self->totals = NULL;
    python_places_forget(&self->python_places);
    /* No call or message is like these. */
    memset(self->shapes, 0xff, sizeof self->shapes);
    memset(self->arrivals, 0xff, sizeof self->arrivals);
    snprintf(self->stream.name, sizeof self->stream.name, JOURNAL_THREAD_FILE, journal_rank(),
             self->index);
    self->stream.note_growth = self->index == 0 ? early_conversion_note_growth : NULL;
    return stream_open(&self->stream);
}

static struct thread_recorder *create(unsigned index)
{
    struct thread_recorder *self = calloc(1, sizeof *self);
    if (self != NULL) {
        self->index = index;
        self->last_number = (uint64_t)index << NUMBER_BITS;
        if (begin_file(self)) {
            return self;
        }
    }
    free(self);
    journal_fail(ENOMEM);
    return NULL;
}

struct thread_recorder *thread_attach(void)
{
    pthread_mutex_lock(&lock);
    if (idle_recorders != NULL) {
        this_thread = idle_recorders;
        idle_recorders = this_thread->next_idle;
    } else if ((this_thread = create(recorder_count)) != NULL) {
        recorder_count++;
        this_thread->next = recorders;
        recorders = this_thread;
    }
    if (this_thread != NULL) {
        has_exit_hook = has_exit_hook || pthread_key_create(&exit_hook, detach) == 0;
        if (has_exit_hook) {
            pthread_setspecific(exit_hook, this_thread);
        }
    }
    pthread_mutex_unlock(&lock);
    return this_thread;
}

void threads_start(void)
{
    /* A program that uses MPI's sessions can start a second recording. */
    for (struct thread_recorder *each = recorders; each != NULL; each = each->next) {
        begin_file(each);
    }
    thread_recorder();
}

void threads_stop(void)
{
    for (struct thread_recorder *each = recorders; each != NULL; each = each->next) {
        stream_close(&each->stream);
        totals_close(each);
    }
}
