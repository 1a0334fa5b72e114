/* What each thread records with. A thread that ends leaves its recorder to the next new one, so
 * there are only as many as have been needed at once. */
#ifndef TRACE_THREADS_H
#define TRACE_THREADS_H

#include "common/thread.h"
#include "trace/journal/stream.h"
#include "trace/policy.h"
#include "trace/python/places.h"

/* An open call of a thread whose calls nest. */
struct call_frame {
    struct begun_call begun; /* these two are kept while it has an inner call */
    enum treatment treatment;
    bool has_start_record;
    uint64_t inner_ticks; /* that its inner calls have accounted for */
    uint64_t resumed_at;  /* the stream's size when the last of them returned */
};

struct thread_recorder {
    struct stream stream;
    struct begun_call *call;  /* null between calls */
    enum treatment treatment; /* of that call */
    bool is_nesting;          /* from the first inner call until the outermost returns */
    uint64_t depth;           /* how many calls are around the innermost */
    uint64_t last_end;
    uint64_t last_number; /* of requests and accesses */
    uint64_t number_base; /* of brief events */
    uint32_t held_sync;   /* the window of a sync that may yet be folded, or TRACE_NO_ID */
    uint64_t synced_at;   /* the stream's size after its last sync */
    struct totals_row *totals;
    uint64_t recorded_ranges; /* a bit for each depth */
    uint64_t range_depth;
    struct call_shape shapes[SHAPE_SLOTS];
    struct arrival arrivals[SHAPE_SLOTS];
    struct call_frame frames[DEEPEST_CALL];
    struct python_places python_places;
    unsigned index;
    struct thread_recorder *next_idle;
    struct thread_recorder *_Atomic next;
};

extern THREAD_LOCAL struct thread_recorder *this_thread;

/* Null when memory is short. */
struct thread_recorder *thread_attach(void);

HOT_INLINE struct thread_recorder *thread_recorder(void)
{
    return RARELY(this_thread == NULL) ? thread_attach() : this_thread;
}

void threads_start(void);

/* Lets go of the files. Safe in a forked child. */
void threads_stop(void);

HOT_INLINE uint32_t slot_of_hash(uint64_t hash)
{
    return (uint32_t)((hash * GOLDEN_RATIO) >> (64 - SHAPE_SLOT_BITS));
}

void thread_end_polls(struct thread_recorder *self);

/* Unlike other events, this one does not end a run of failed polls. */
void thread_note_sync(struct thread_recorder *self, uint32_t window);

/* Ends the calls that the calling thread is in. */
void thread_leave_all(void);

/* Whatever a thread records ends its run of failed polls. */
HOT_INLINE void thread_append(struct thread_recorder *self, enum record_type type, uint32_t handle,
                              const uint64_t *body, unsigned body_words)
{
    if (RARELY(atomic_load_explicit(&self->stream.header->polls.count, memory_order_relaxed) !=
               0)) {
        thread_end_polls(self);
    }
    stream_append(&self->stream, type, handle, body, body_words);
}

#endif
