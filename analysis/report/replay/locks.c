/* Waits for locks. An MPI may take a lock as late as the flush or the unlock, and no record says
 * when it did. So such a call has waited if the holder of a conflicting lock began to unlock during
 * it. The two unlocks may end in either order. */
#include "analysis/report/replay/state.h"

#include <stdlib.h>

struct lock {
    struct track *track;
    uint32_t target;
    bool is_exclusive;
    struct call *request;
};

struct window_locks {
    ARRAY_OF(struct lock) open;
};

static struct lock *find(struct window_locks *locks, const struct track *track, uint32_t target)
{
    for (size_t i = 0; i < locks->open.count; i++) {
        struct lock *lock = &locks->open.items[i];
        if (lock->track->lane.rank == track->lane.rank && lock->target == target) {
            return lock;
        }
    }
    return NULL;
}

void lock_take(struct replay *replay, struct track *track, const struct event *event)
{
    struct window_locks *locks = map_ensure(&replay->windows, event->object, sizeof *locks);
    if (track->call != NULL && find(locks, track, event->peer) == NULL) {
        struct lock lock = {track, event->peer, event->is_exclusive, call_hold(track->call)};
        need_memory(ARRAY_PUSH(&locks->open, lock));
        track->open_locks++;
    }
}

void lock_note_call(struct replay *replay, struct track *track, struct call *call)
{
    struct call *longest = track->longest_lock_call;
    if (track->open_locks == 0 || longest == NULL || call->span.busy > longest->span.busy) {
        track->longest_lock_call = track->open_locks > 0 ? call_hold(call) : NULL;
        call_release(replay, longest);
    }
}

static bool conflict(const struct lock *one, const struct lock *other)
{
    return one->track->lane.rank != other->track->lane.rank &&
           (one->is_exclusive || other->is_exclusive) &&
           (one->target == other->target || one->target == OTF2_UNDEFINED_UINT32 ||
            other->target == OTF2_UNDEFINED_UINT32);
}

static void blame_holder(const struct lock *waiter, const struct lock *holder)
{
    const struct call *unlock = holder->track->call;
    if (unlock == NULL || !unlock->traits->is_unlock) {
        return;
    }
    struct call *calls[] = {waiter->request, waiter->track->longest_lock_call, waiter->track->call};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (!call_ran_until(calls[i], unlock->span.start) || !calls[i]->traits->may_await_lock) {
            continue;
        }
        /* A slow unlock has not waited for the rank that took the lock over from it. */
        const struct call *asked = calls[i]->traits->is_unlock ? waiter->request : calls[i];
        if (holder->request->span.start <= asked->span.start) {
            wait_blame(calls[i], WAIT_LOCK, holder->request, unlock);
        }
    }
}

void lock_release(struct replay *replay, struct track *track, const struct event *event)
{
    struct window_locks *locks = map_get(&replay->windows, event->object);
    struct lock *lock = locks != NULL ? find(locks, track, event->peer) : NULL;
    if (lock == NULL) {
        return;
    }
    for (size_t i = 0; i < locks->open.count; i++) {
        const struct lock *other = &locks->open.items[i];
        if (conflict(lock, other)) {
            blame_holder(other, lock);
            blame_holder(lock, other);
        }
    }
    lock->track->open_locks--;
    call_release(replay, lock->request);
    *lock = locks->open.items[--locks->open.count];
}

void locks_forget(struct replay *replay)
{
    size_t cursor = 0;
    for (struct window_locks *locks; (locks = map_next(&replay->windows, &cursor)) != NULL;) {
        for (size_t i = 0; i < locks->open.count; i++) {
            call_release(replay, locks->open.items[i].request);
        }
        free(locks->open.items);
    }
    map_free_all(&replay->windows, NULL);
}
