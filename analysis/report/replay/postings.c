/* Messages go to receives in the order in which those were posted, but a trace tells what a receive
 * got only when it completes. So a receive is held back from pairing while an earlier one is open
 * that fits its message. */
#include "analysis/heap.h"
#include "analysis/report/replay/state.h"

#include <stdlib.h>

/* The open receives of a process that ask for the same, oldest first. */
struct pattern {
    uint64_t key;
    unsigned wildcards;
    struct posting *first;
    struct posting *last;
};

struct posting {
    uint64_t order;
    struct pattern *pattern;
    struct posting *previous;
    struct posting *next;
    ARRAY_OF(uint64_t) backlogs; /* the keys of those that wait for it */
};

/* The held receives of one envelope. They wait for the oldest open receive that fits it. */
struct backlog {
    struct heap arrivals;
};

static uint64_t pattern_key(const struct envelope *envelope, unsigned wildcards)
{
    return key_of(envelope->receiver->index, wildcards & ANY_COMM ? UINT64_MAX : envelope->comm_id,
                  wildcards & ANY_SOURCE ? UINT64_MAX : envelope->source,
                  wildcards & ANY_TAG ? UINT64_MAX : envelope->tag);
}

struct posting *posting_open(struct replay *replay, const struct event *event)
{
    struct postings *all = &replay->postings;
    int64_t comm = event_attribute(event, ATTRIBUTE_COMMUNICATOR, ABSENT);
    int64_t source = event_attribute(event, ATTRIBUTE_PEER, ABSENT);
    int64_t tag = event_attribute(event, ATTRIBUTE_TAG, ABSENT);
    unsigned wildcards =
        (comm < 0 ? ANY_COMM : 0) | (source < 0 ? ANY_SOURCE : 0) | (tag < 0 ? ANY_TAG : 0);
    uint64_t key = pattern_key(&(struct envelope){event->location->process, (uint32_t)comm,
                                                  (uint32_t)source, (uint32_t)tag},
                               wildcards);
    struct pattern *pattern = map_ensure(&all->patterns[wildcards], key, sizeof *pattern);
    struct posting *posting = malloc(sizeof *posting);
    need_memory(posting != NULL);
    *posting = (struct posting){++all->last_order, pattern, .previous = pattern->last};
    *(pattern->last != NULL ? &pattern->last->next : &pattern->first) = posting;
    *pattern = (struct pattern){key, wildcards, pattern->first, posting};
    return posting;
}

uint64_t posting_order(const struct posting *posting)
{
    return posting->order;
}

/* The oldest open receive that fits, if that was posted earlier. */
static struct posting *earlier_posting(const struct postings *all, const struct arrival *arrival)
{
    struct posting *oldest = NULL;
    for (unsigned wildcards = 0; wildcards < COUNT_OF(all->patterns); wildcards++) {
        const struct map *patterns = &all->patterns[wildcards];
        const struct pattern *pattern =
            patterns->count > 0 ? map_get(patterns, pattern_key(&arrival->envelope, wildcards))
                                : NULL;
        if (pattern != NULL && pattern->first->order < (oldest ? oldest->order : arrival->order)) {
            oldest = pattern->first;
        }
    }
    return oldest;
}

void postings_admit(struct replay *replay, const struct arrival *arrival)
{
    struct posting *earlier = earlier_posting(&replay->postings, arrival);
    if (earlier == NULL) {
        message_pair(replay, arrival);
        return;
    }
    uint64_t key = pattern_key(&arrival->envelope, 0);
    struct backlog *backlog = map_ensure(&replay->postings.backlogs, key, sizeof *backlog);
    if (backlog->arrivals.count == 0) {
        need_memory(ARRAY_PUSH(&earlier->backlogs, key));
    }
    struct arrival *held = new_zeroed(1, sizeof *held);
    *held = *arrival;
    heap_add(&backlog->arrivals, (struct heap_entry){arrival->order, 0, held});
    replay->waiting_ends++;
}

static void pair_oldest(struct replay *replay, struct backlog *backlog)
{
    struct arrival *arrival = heap_take_least(&backlog->arrivals);
    replay->waiting_ends--;
    message_pair(replay, arrival);
    free(arrival);
}

static void try_again(struct replay *replay, uint64_t key)
{
    struct postings *all = &replay->postings;
    struct backlog *backlog = map_get(&all->backlogs, key);
    if (backlog == NULL) {
        return;
    }
    while (backlog->arrivals.count > 0) {
        struct posting *earlier = earlier_posting(all, backlog->arrivals.items[0].value);
        if (earlier != NULL) {
            need_memory(ARRAY_PUSH(&earlier->backlogs, key));
            return;
        }
        pair_oldest(replay, backlog);
    }
    free(backlog->arrivals.items);
    free(map_remove(&all->backlogs, key));
}

void posting_close(struct replay *replay, struct posting *posting)
{
    if (posting == NULL) {
        return;
    }
    struct pattern *pattern = posting->pattern;
    *(posting->previous != NULL ? &posting->previous->next : &pattern->first) = posting->next;
    *(posting->next != NULL ? &posting->next->previous : &pattern->last) = posting->previous;
    if (pattern->first == NULL) {
        free(map_remove(&replay->postings.patterns[pattern->wildcards], pattern->key));
    }
    for (size_t i = 0; i < posting->backlogs.count; i++) {
        try_again(replay, posting->backlogs.items[i]);
    }
    free(posting->backlogs.items);
    free(posting);
}

void postings_release_held(struct replay *replay)
{
    size_t cursor = 0;
    for (struct backlog *backlog; (backlog = map_next(&replay->postings.backlogs, &cursor));) {
        while (backlog->arrivals.count > 0) {
            pair_oldest(replay, backlog);
        }
        free(backlog->arrivals.items);
    }
    map_free_all(&replay->postings.backlogs, NULL);
}

void postings_free(struct postings *postings)
{
    for (size_t i = 0; i < COUNT_OF(postings->patterns); i++) {
        map_clear(&postings->patterns[i]);
    }
    map_clear(&postings->backlogs);
}
