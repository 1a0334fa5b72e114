/* A courier's thread, and its life. */
#include "common/log.h"
#include "common/thread.h"
#include "intercept/stage/scope.h"
#include "intercept/stage/stream/steps.h"
#include "intercept/stage/stream/sweeper.h"

#include <sched.h>
#include <string.h>
#include <time.h>

enum {
    SPIN_NS = 3 * 1000 * 1000,
    NAP_NS = 20 * 1000
};

/* Each stays here until its thread has been joined and nobody holds it. */
static struct courier *couriers;
static pthread_mutex_t couriers_lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool is_couriers_thread;

static void hand_over(const struct tray *tray, const struct handover *handover)
{
    const struct cargo *cargo = handover->cargo != NULL ? handover->cargo : &handover->table;
    uint64_t left =
        cargo->bytes != NULL && cargo->size > handover->first ? cargo->size - handover->first : 0;
    uint64_t bytes = left < handover->bytes ? left : handover->bytes;
    if (handover->is_upload) {
        *tray_count(tray, handover->place) = bytes;
    }
    if (bytes > 0 && handover->is_upload) {
        memcpy(tray->bytes + handover->place, cargo->bytes + handover->first, bytes);
    } else if (bytes > 0) {
        memcpy(cargo->bytes + handover->first, tray->bytes + handover->place, bytes);
    }
}

/* `*stopped_at` is when the first step that holds the stream began, or 0. */
static void run_step(struct courier *courier, struct step *step, uint64_t *stopped_at)
{
    bool is_shown = trace_wants_gpu_times();
    if (is_shown && step->holds_stream && *stopped_at == 0) {
        *stopped_at = trace_clock();
    }
    if (step->handover.bytes > 0) {
        hand_over(courier->tray, &step->handover);
    } else if (step->run != NULL) {
        step->run(step->subject);
    }
    if (step->ends != NULL) {
        uint64_t now = is_shown ? trace_clock() : 0;
        /* Even if the stream does not wait: 2^31 numbers behind, it would count as ahead. */
        atomic_store_explicit(courier->tray->released, step->number, memory_order_release);
        if (is_shown) {
            trace_gpu_span(&(struct trace_gpu_span){courier->trace_stream, TRACE_GPU_MPI,
                                                    *stopped_at != 0 ? *stopped_at : now, now, 0,
                                                    step->ends});
        }
        *stopped_at = 0;
    }
}

/* Frees the step that has been run, if any, and returns the next. */
static struct step *advance(struct courier *courier, struct step *done)
{
    pthread_mutex_lock(&courier->lock);
    if (done != NULL) {
        courier->queue.first = done->next;
        courier->queue.last = done->next != NULL ? courier->queue.last : NULL;
    }
    struct step *next = courier->queue.first;
    courier->has_steps = next != NULL;
    pthread_mutex_unlock(&courier->lock);
    free(done);
    return next;
}

void courier_add_chore(struct courier *courier, struct chore *chore)
{
    chore->next = courier->chores;
    courier->chores = chore;
    courier->rests = false;
}

bool courier_rests(const struct courier *courier)
{
    return courier->rests;
}

const struct chore *courier_chores(const struct courier *courier)
{
    return courier->chores;
}

void courier_do_chores(struct courier *courier)
{
    for (struct chore **link = &courier->chores; *link != NULL;) {
        struct chore *next = (*link)->next;
        if ((*link)->poll(*link)) {
            *link = next;
        } else {
            link = &(*link)->next;
        }
    }
}

/* False once no step will come. */
static bool sleep_until_needed(struct courier *courier)
{
    pthread_mutex_lock(&courier->lock);
    while (courier->queue.first == NULL && courier->holders > 0 && !courier->is_abandoned) {
        pthread_cond_wait(&courier->changed, &courier->lock);
    }
    bool is_needed = courier->queue.first != NULL;
    pthread_mutex_unlock(&courier->lock);
    return is_needed;
}

static bool has_one_core(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) == 1;
}

static void *convey(void *argument)
{
    struct courier *courier = argument;
    is_couriers_thread = true;
    scope_begin_own_work();
    /* A thread that wakes gets the core from one that spins in cudaStreamSynchronize. */
    uint64_t spin = has_one_core() ? 0 : SPIN_NS;
    uint64_t idle_since = 0;
    uint64_t stopped_at = 0;
    for (struct step *step = NULL; !courier->is_abandoned;) {
        if (step != NULL && tray_has_reached(*courier->tray->reached, step->number)) {
            run_step(courier, step, &stopped_at);
            step = advance(courier, step);
            idle_since = 0;
            continue;
        }
        if (step == NULL && courier->has_steps) {
            step = advance(courier, NULL);
            continue;
        }
        courier_do_chores(courier);
        uint64_t now = trace_clock();
        idle_since = idle_since != 0 ? idle_since : now;
        if (now - idle_since < spin) {
            sched_yield();
        } else if (step != NULL || courier->chores != NULL) {
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        } else if (!sleep_until_needed(courier)) {
            break;
        }
    }
    if (*courier->tray->reached == courier->tray->issued && !courier->is_abandoned) {
        tray_close(courier->tray);
    }
    courier->has_ended = true;
    return NULL;
}

static void destroy(struct courier *courier)
{
    steps_free(&courier->queue);
    free(courier->loading.reserve);
    free(courier->loading.unpacks.items);
    free(courier);
}

static bool is_held(struct courier *courier)
{
    pthread_mutex_lock(&courier->lock);
    bool held = courier->holders > 0;
    pthread_mutex_unlock(&courier->lock);
    return held;
}

/* Returns how many are left in that context. */
static int reap(uint64_t context)
{
    int left = 0;
    for (struct courier **link = &couriers; *link != NULL;) {
        struct courier *courier = *link;
        if (!courier->has_ended || courier->is_abandoned) {
            left += courier->tray->name.context == context && is_held(courier);
            link = &courier->next;
            continue;
        }
        *link = courier->next;
        pthread_join(courier->thread, NULL);
        destroy(courier);
    }
    return left;
}

struct courier *courier_open(void *stream)
{
    struct courier *courier = malloc(sizeof *courier);
    struct tray *tray = courier != NULL ? tray_open(stream) : NULL;
    if (tray == NULL) {
        if (courier == NULL) {
            log_error("no host memory for a stream");
        }
        free(courier);
        return NULL;
    }
    *courier = (struct courier){.tray = tray,
                                .loading.lock = PTHREAD_MUTEX_INITIALIZER,
                                .trace_stream = trace_define_stream(&tray->name),
                                .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .holders = 1};
    int error = thread_start(&courier->thread, convey, courier);
    if (error != 0) {
        log_error("cannot start a stream's thread: %s", strerror(error));
        tray_close(tray);
        destroy(courier);
        return NULL;
    }
    pthread_mutex_lock(&couriers_lock);
    int others = reap(tray->name.context);
    courier->next = couriers;
    couriers = courier;
    pthread_mutex_unlock(&couriers_lock);
    if (others >= tray->most_blocked) {
        LOG_WARNING_ONCE("%d MPI streams share %d of the GPU's queues, so one that waits for a "
                         "message can hold up the one that would send it: raise "
                         "CUDA_DEVICE_MAX_CONNECTIONS",
                         others + 1, tray->most_blocked);
    }
    return courier;
}

static void change_holders(struct courier *courier, int change)
{
    if (courier != NULL) {
        pthread_mutex_lock(&courier->lock);
        courier->holders += change;
        if (courier->holders == 0) {
            pthread_cond_signal(&courier->changed);
        }
        pthread_mutex_unlock(&courier->lock);
    }
}

struct courier *courier_hold(struct courier *courier)
{
    change_holders(courier, 1);
    return courier;
}

void courier_release(struct courier *courier)
{
    change_holders(courier, -1);
}

/* False if no step is queued. */
static bool find_last_number(struct courier *courier, uint32_t *number)
{
    pthread_mutex_lock(&courier->lock);
    const struct step *last = courier->queue.last;
    *number = last != NULL ? last->number : 0;
    pthread_mutex_unlock(&courier->lock);
    return last != NULL;
}

static void await_steps(struct courier *courier)
{
    uint32_t number;
    while (!courier->is_abandoned && find_last_number(courier, &number)) {
        if (!tray_has_reached(*courier->tray->reached, number) && !tray_drain(courier->tray)) {
            log_error("calls that were queued on a stream have not been made");
            courier->is_abandoned = true;
        }
        sched_yield();
    }
}

static void rest(void *subject)
{
    struct courier *courier = subject;
    courier_do_chores(courier);
    courier->rests = true;
    courier_do_chores(courier); /* for those that are left to learn of it */
}

static void queue_rest(struct courier *courier)
{
    pthread_mutex_lock(&courier->lock);
    /* One that nobody holds has no chores, and its thread may have ended. */
    struct step *step = courier->holders > 0 ? malloc(sizeof *step) : NULL;
    if (step != NULL) {
        *step = (struct step){.run = rest, .subject = courier, .number = *courier->tray->reached};
        steps_append(&courier->queue, (struct steps){step, step});
        courier->has_steps = true;
        pthread_cond_signal(&courier->changed);
    }
    pthread_mutex_unlock(&courier->lock);
}

void couriers_drain(void)
{
    pthread_mutex_lock(&couriers_lock);
    for (struct courier *courier = couriers; courier != NULL; courier = courier->next) {
        await_steps(courier);
        queue_rest(courier);
        await_steps(courier);
    }
    pthread_mutex_unlock(&couriers_lock);
    sweeper_finish();
}

void couriers_finish(void)
{
    couriers_drain();
    pthread_mutex_lock(&couriers_lock);
    while (couriers != NULL) {
        struct courier *courier = couriers;
        couriers = courier->next;
        pthread_mutex_lock(&courier->lock);
        courier->is_abandoned = true;
        pthread_cond_signal(&courier->changed);
        pthread_mutex_unlock(&courier->lock);
        pthread_join(courier->thread, NULL);
        /* A communicator that the program never freed lets go only inside the MPI's own end. */
        if (!is_held(courier)) {
            destroy(courier);
        }
    }
    pthread_mutex_unlock(&couriers_lock);
    sweeper_finish(); /* a chore that ended after the drain may have started it again */
}

bool courier_serves(const struct courier *courier, struct memory memory)
{
    return tray_serves(courier->tray, memory);
}

void courier_catch_up(struct courier *courier)
{
    uint32_t reached = *courier->tray->reached;
    for (bool lags = !is_couriers_thread; lags && !courier->has_ended;) {
        pthread_mutex_lock(&courier->lock);
        const struct step *step = courier->queue.first;
        lags = step != NULL && tray_has_reached(reached, step->number) &&
               (!step->holds_stream || tray_has_reached(*courier->tray->released, step->number));
        pthread_mutex_unlock(&courier->lock);
        if (lags) {
            sched_yield();
        }
    }
}

void courier_note_error(struct courier *courier, int error)
{
    atomic_compare_exchange_strong(&courier->error, &(int){MPI_SUCCESS}, error);
}

int courier_error(const struct courier *courier)
{
    return courier->error;
}
