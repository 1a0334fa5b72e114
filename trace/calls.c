/* Entering and leaving MPI calls: the hot path. A call that has begun stands in the header of its
 * thread's file, and gets one record when it returns. */
#include "trace/clock.h"
#include "trace/sites.h"
#include "trace/threads.h"
#include "trace/totals.h"

HOT_INLINE void end_turn(struct thread_recorder *self)
{
    _Atomic uint64_t *turn = &self->stream.header->turn;
    atomic_store_explicit(turn, (atomic_load_explicit(turn, memory_order_relaxed) + 1) & ~1ULL,
                          memory_order_release);
    self->call = NULL;
    self->treatment = TREAT_NOTHING;
}

/* `start` is null for a call that begins now. */
HOT_INLINE void enter(const struct trace_call *call, const uint64_t *start)
{
    struct thread_recorder *self = trace_is_on ? thread_recorder() : NULL;
    if (RARELY(self == NULL || call->function >= policy.function_count)) {
        return;
    }
    if (RARELY(self->call != NULL)) {
        /* An error handler left the last call by longjmp. */
        trace_leave(PATH_NONE);
    }
    enum treatment treatment = atomic_load_explicit(
        &policy.treatment[policy.functions[call->function].group], memory_order_relaxed);
    uint32_t site = site_of(call->caller);
    struct stream_header *header = self->stream.header;
    uint64_t turn = atomic_load_explicit(&header->turn, memory_order_relaxed) + 1;
    struct begun_call *begun = &header->calls[place_of_call(turn)];
    begun->shape.bytes = call->bytes;
    begun->shape.envelope = pack_halves((uint32_t)call->peer, (uint32_t)call->tag);
    begun->shape.place = pack_halves(site, call->comm);
    begun->shape.what = call->function | (uint64_t)call->kind << WHAT_KIND_SHIFT |
                        (uint64_t)(uint8_t)call->device << WHAT_DEVICE_SHIFT;
    begun->timeline = treatment == TREAT_TIMELINE;
    begun->start = treatment == TREAT_NOTHING ? 0 : start != NULL ? *start : clock_tick();
    atomic_store_explicit(&header->turn, turn, memory_order_release);
    self->call = begun;
    self->treatment = treatment;
}

void trace_enter(const struct trace_call *call)
{
    enter(call, NULL);
}

void trace_enter_since(const struct trace_call *call, uint64_t since)
{
    if (trace_is_on) {
        enter(call, &(uint64_t){clock_tick_at(clock_now(), since)});
    }
}

/* Programs repeat themselves, so a call's record only names the slot that holds its shape. */
HOT_INLINE uint32_t slot_of(struct thread_recorder *self, const struct call_shape *shape,
                            enum path path)
{
    uint64_t bytes = shape->bytes;
    uint64_t envelope = shape->envelope;
    uint64_t place = shape->place;
    uint64_t what = shape->what | (uint64_t)path << WHAT_PATH_SHIFT;
    uint64_t mixed = (place * GOLDEN_RATIO + envelope) * GOLDEN_RATIO + bytes + (what << 7);
    uint32_t slot = slot_of_hash(mixed);
    struct call_shape *known = &self->shapes[slot];
    if (((known->bytes ^ bytes) | (known->envelope ^ envelope) | (known->place ^ place) |
         (known->what ^ what)) != 0) {
        *known = (struct call_shape){bytes, envelope, place, what};
        stream_append(&self->stream, RECORD_SHAPE, slot, WORDS(bytes, envelope, place, what));
    }
    return slot;
}

void thread_end_polls(struct thread_recorder *self)
{
    struct poll_run *run = &self->stream.header->polls;
    uint64_t count = run->count;
    if (count != 0) {
        stream_append(&self->stream, RECORD_LONG_CALL, slot_of(self, &run->shape, PATH_NONE),
                      WORDS(run->start, run->end, count, run->busy));
        self->last_end = run->end;
        atomic_store_explicit(&run->count, 0, memory_order_release);
    }
}

HOT_INLINE void record_call(struct thread_recorder *self, enum path path, uint64_t end)
{
    if (RARELY(atomic_load_explicit(&self->stream.header->polls.count, memory_order_relaxed) !=
               0)) {
        thread_end_polls(self);
    }
    uint32_t slot = slot_of(self, &self->call->shape, path);
    uint64_t start = self->call->start;
    uint64_t gap = start - self->last_end;
    self->last_end = end;
    if ((gap | (end - start)) >> BRIEF_TICK_BITS == 0) {
        stream_append(&self->stream, RECORD_BRIEF_CALL, brief_call(slot, gap, end - start), NULL,
                      0);
    } else if (RARELY(high_half(gap | (end - start)) != 0)) {
        stream_append(&self->stream, RECORD_LONG_CALL, slot, WORDS(start, end));
    } else {
        stream_append(&self->stream, RECORD_CALL, slot,
                      WORDS(pack_halves((uint32_t)gap, (uint32_t)(end - start))));
    }
}

HOT_INLINE void fold_poll(struct thread_recorder *self, uint64_t end)
{
    struct poll_run *run = &self->stream.header->polls;
    uint64_t count = atomic_load_explicit(&run->count, memory_order_relaxed);
    if (count == 0) {
        run->shape = self->call->shape;
        run->start = self->call->start;
        run->busy = 0;
    }
    run->end = end;
    run->busy += end - self->call->start;
    atomic_store_explicit(&run->count, count + 1, memory_order_release);
}

HOT_INLINE void leave(enum path path, bool is_failed_poll)
{
    struct thread_recorder *self = this_thread;
    if (RARELY(self == NULL || self->call == NULL)) {
        return;
    }
    if (self->treatment != TREAT_NOTHING && trace_is_on) {
        uint64_t end = clock_tick();
        if (self->treatment == TREAT_TOTALS) {
            uint64_t start = self->call->start;
            totals_add(self, &self->call->shape, path, end > start ? end - start : 0);
        } else if (is_failed_poll) {
            fold_poll(self, end);
        } else {
            record_call(self, path, end);
        }
        if (RARELY(end > atomic_load_explicit(&clock_rate_due, memory_order_relaxed))) {
            clock_note_rate();
        }
    }
    end_turn(self);
}

void trace_leave(enum path path)
{
    leave(path, false);
}

void trace_leave_failed_poll(void)
{
    leave(PATH_NONE, true);
}
