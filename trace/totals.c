#include "trace/totals.h"

#include "trace/journal/files.h"

#include <stdio.h>

#define MOST_PROBES 16

static size_t file_size(void)
{
    return JOURNAL_HEADER_SIZE +
           (TOTALS_ROWS + (size_t)policy.function_count) * sizeof(struct totals_row);
}

static __attribute__((noinline)) bool open_table(struct thread_recorder *self)
{
    char name[40];
    snprintf(name, sizeof name, JOURNAL_TOTALS_FILE, journal_rank(), self->index);
    char *mapping = journal_map(name, file_size(), NULL);
    self->totals = mapping != NULL ? (struct totals_row *)(mapping + JOURNAL_HEADER_SIZE) : NULL;
    return mapping != NULL;
}

void *totals_memory(const struct thread_recorder *self)
{
    return self->totals != NULL ? (char *)self->totals - JOURNAL_HEADER_SIZE : NULL;
}

void totals_close(struct thread_recorder *self)
{
    journal_unmap(totals_memory(self), file_size());
}

HOT_INLINE struct totals_row *claim(struct totals_row *row, uint64_t place, uint64_t what,
                                    int64_t peer)
{
    row->place = place;
    row->what = what;
    row->peer = peer;
    row->check = totals_check(place, what, peer);
    return row;
}

HOT_INLINE struct totals_row *find_row(struct totals_row *rows, uint64_t place, uint64_t what,
                                       int64_t peer)
{
    size_t home = totals_check(place, what, peer) >> (64 - TOTALS_ROW_BITS);
    for (size_t i = 0; i < MOST_PROBES; i++) {
        struct totals_row *row = &rows[(home + i) % TOTALS_ROWS];
        if (RARELY(atomic_load_explicit(&row->calls, memory_order_relaxed) == 0)) {
            return claim(row, place, what, peer);
        }
        if (row->place == place && row->what == what && row->peer == peer) {
            return row;
        }
    }
    return claim(&rows[TOTALS_ROWS + low_half(what)], pack_halves(TRACE_NO_ID, TRACE_NO_ID),
                 low_half(what), TRACE_NOBODY);
}

void totals_add(struct thread_recorder *self, const struct call_shape *shape, enum path path,
                uint64_t ticks)
{
    if (RARELY(self->totals == NULL) && !open_table(self)) {
        return;
    }
    uint64_t size_class = shape->bytes == 0 ? 0 : 64 - (uint64_t)__builtin_clzll(shape->bytes);
    uint64_t what = (shape->what & ~(0xffULL << WHAT_DEVICE_SHIFT)) |
                    (uint64_t)path << WHAT_PATH_SHIFT | size_class << WHAT_SIZE_CLASS_SHIFT;
    int32_t peer = (int32_t)low_half(shape->envelope);
    /* The communicator serves only to name the peer. */
    uint64_t place = peer >= 0 ? shape->place : pack_halves(low_half(shape->place), TRACE_NO_ID);
    struct totals_row *row = find_row(self->totals, place, what, peer);
    row->bytes += shape->bytes;
    row->ticks += ticks;
    row->longest = ticks > row->longest ? ticks : row->longest;
    atomic_store_explicit(&row->calls, atomic_load_explicit(&row->calls, memory_order_relaxed) + 1,
                          memory_order_release);
}
