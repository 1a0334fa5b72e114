/* A window is used only between its creation and its destruction, by which time its operations are
 * complete and its locks released. The windows that stand for GPU copies need no creation. */
#include "analysis/check/checker.h"
#include "analysis/comm.h"
#include "analysis/memory.h"

#include <inttypes.h>
#include <stdlib.h>

/* A process's hold on a window, on a lock or on an operation. */
struct hold {
    struct place place;
    const struct window *window;
    uint64_t inner_holds; /* of a window: its open locks and operations */
};

static bool is_of_mpi(const struct window *window)
{
    return window->comm->groups[0]->paradigm == OTF2_PARADIGM_MPI;
}

/* False if it was held already. */
static bool take_hold(struct map *holds, uint64_t key, const struct event *event,
                      const struct window *window)
{
    struct hold *hold = map_ensure(holds, key, sizeof *hold);
    if (hold->window != NULL) {
        return false;
    }
    *hold = (struct hold){.place = place_of(event), .window = window};
    return true;
}

static bool drop_hold(struct map *holds, uint64_t key)
{
    void *hold = map_remove(holds, key);
    bool was_held = hold != NULL;
    free(hold);
    return was_held;
}

static void out_of_turn(struct checker *checker, const struct event *event,
                        const struct window *window, const char *what)
{
    problem_unless(checker, may_have_lost_earlier(checker, event->location->process),
                   place_of(event), "on %s: %s", label_of("window", &window->is).text, what);
}

/* These two return the change in the number of holds. */
static int check_lock(struct checker *checker, const struct event *event,
                      const struct window *window)
{
    uint64_t key =
        key_of(event->location->process->index, event->object, event->peer, event->number);
    if (event->type == EVENT_LOCK_RELEASED) {
        if (drop_hold(&checker->locks, key)) {
            return -1;
        }
        out_of_turn(checker, event, window, "releases a lock that it does not hold");
    } else if (take_hold(&checker->locks, key, event, window)) {
        return 1;
    } else if (event->type == EVENT_LOCK_REQUESTED) {
        out_of_turn(checker, event, window, "asks for a lock that it holds");
    }
    return 0;
}

static int check_access(struct checker *checker, const struct event *event,
                        const struct window *window)
{
    const struct location *location = event->location;
    uint64_t stream = location->type == OTF2_LOCATION_TYPE_CPU_THREAD ? 0 : location->index + 1;
    uint64_t key = key_of(location->process->index, stream, event->object, event->number);
    if (event->type == EVENT_ACCESS) {
        ++*(is_of_mpi(window) ? &checker->verdict->accesses : &checker->verdict->copies);
        if (is_of_mpi(window) && comm_peer(window->comm, location->process, event->peer) == NULL) {
            PROBLEM(checker, place_of(event), "%s has no rank %d",
                    label_of("window", &window->is).text, (int32_t)event->peer);
        }
        /* Operations that complete together may share a number. */
        return take_hold(&checker->accesses, key, event, window);
    }
    if (drop_hold(&checker->accesses, key)) {
        return -1;
    }
    if (event->type == EVENT_ACCESS_ENDED) {
        out_of_turn(checker, event, window, "completes an operation that is not open");
    }
    return 0;
}

static int check_use(struct checker *checker, const struct event *event,
                     const struct window *window)
{
    switch (event->type) {
    case EVENT_LOCK_REQUESTED:
    case EVENT_LOCK_ACQUIRED:
    case EVENT_LOCK_RELEASED:
        return check_lock(checker, event, window);
    case EVENT_ACCESS:
    case EVENT_ACCESS_ENDED:
    case EVENT_ACCESS_ENDED_REMOTELY:
        return check_access(checker, event, window);
    default:
        return 0;
    }
}

void check_window_event(struct checker *checker, const struct event *event)
{
    const struct window *window = map_get(&checker->definitions->windows, event->object);
    if (window == NULL) {
        if (event->object != OTF2_UNDEFINED_RMA_WIN) {
            PROBLEM(checker, place_of(event), "window %u is not defined", event->object);
        }
        return;
    }
    if (!is_of_mpi(window)) {
        check_use(checker, event, window);
        return;
    }
    uint64_t key = key_of(event->location->process->index, event->object, 0, 0);
    struct hold *life = map_get(&checker->windows, key);
    if (event->type == EVENT_WINDOW_COLLECTIVE_END) {
        tally_collective(checker, event, window->comm, window);
    } else if (event->type == EVENT_WINDOW_CREATED) {
        if (!take_hold(&checker->windows, key, event, window)) {
            out_of_turn(checker, event, window, "creates it a second time");
        }
    } else if (life == NULL) {
        out_of_turn(checker, event, window, "uses it while it does not exist");
        check_use(checker, event, window);
    } else if (event->type == EVENT_WINDOW_DESTROYED) {
        if (life->inner_holds > 0) {
            out_of_turn(checker, event, window, "destroys it with locks or operations open");
        }
        drop_hold(&checker->windows, key);
    } else {
        life->inner_holds += (uint64_t)(int64_t)check_use(checker, event, window);
    }
}

static void report_holds(struct checker *checker, struct map *holds, const char *what)
{
    size_t cursor = 0;
    for (const struct hold *hold; (hold = map_next(holds, &cursor)) != NULL;) {
        /* A program may leave its windows to MPI_Finalize. */
        if (holds != &checker->windows ||
            !checker->processes[hold->place.location->process->index].has_finalized) {
            MISSING_PARTNER(checker, hold->place, "on %s: %s",
                            label_of("window", &hold->window->is).text, what);
        }
    }
    map_free_all(holds, NULL);
}

void finish_windows(struct checker *checker)
{
    report_holds(checker, &checker->accesses, "an operation never completes");
    report_holds(checker, &checker->locks, "a lock is never released");
    report_holds(checker, &checker->windows, "it is never destroyed");
}
