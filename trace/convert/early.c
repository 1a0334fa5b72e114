#include "trace/convert/early.h"

#include "common/files.h"
#include "common/settings.h"
#include "common/smaller.h"
#include "common/thread.h"
#include "trace/journal/room.h"
#include "trace/journal/unmapped.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_BYTES = 2 << 20,         /* of records, which take about 10 ms to convert */
    BYTES_BETWEEN_LOOKS = 1 << 20, /* at the disk */
    MOST_UNSEEN = 16 << 20, /* of events: those in OTF2's buffer, and those until the next look */
    SHORTEST_PAUSE_NS = 1000 * 1000,
    LONG_PAUSE_NS = 50 * 1000 * 1000,
    LONGEST_PAUSE_NS = 1000 * 1000 * 1000
};

static struct {
    struct conversion_plan plan;
    struct rank_conversion conversion;
    int rank;
    struct clock_point start;
    struct clock_point prepared; /* by this process's own clock, which `start` need not be */
    int cpus;
    uint64_t next_look;
    pthread_t thread;
    sem_t wake;
    struct timing last_timing; /* set before `must_finish` */
    atomic_bool must_finish;
    bool is_sound;
} early;

static atomic_bool may_start;
static atomic_bool has_started;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

/* A forked child would write out again what OTF2 has in a FILE's buffer. So a fork waits until the
 * thread pauses, and closes the gate so that it does. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;

static void hold_work(void)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_lock(&working);
}

static void release_work(void)
{
    pthread_mutex_unlock(&working);
    pthread_mutex_unlock(&gate);
}

static void guard_forks(void)
{
    pthread_atfork(hold_work, release_work, release_work);
}

static void begin_work(void)
{
    hold_work();
    pthread_mutex_unlock(&gate);
}

static void end_work(void)
{
    pthread_mutex_unlock(&working);
}

/* The kernel counts the threads that can run on the whole machine, this one among them. A rank that
 * is bound to a few CPUs of a busy node thus never takes one of those from itself. */
static bool has_cpu_to_itself(void)
{
    char text[128];
    read_text("/proc/loadavg", text, sizeof text);
    const char *count = strchr(text, '/');
    while (count != NULL && count > text && count[-1] != ' ') {
        count--;
    }
    return count != NULL && strtol(count, NULL, 10) <= early.cpus;
}

/* The program may fill the disk at any time, so it is also looked at after each long pause. */
static bool may_keep_events(const struct stream_reader *reader, bool has_slept)
{
    if ((reader->journal->flags & RANK_TRUNCATED) != 0) {
        return false;
    }
    if (!has_slept && reader->position < early.next_look) {
        return true;
    }
    early.next_look = reader->position + BYTES_BETWEEN_LOOKS;
    return reader->header.written + rank_conversion_bytes_written(&early.conversion) +
               MOST_UNSEEN <=
           room_share_in(early.plan.journal, (uint64_t)early.plan.job_size);
}

/* The events keep the rate of ticks that was known when they began. The last clock offset makes up
 * for its error, which grows as evenly as the clocks drift. */
static void take_end(struct timing *timing, const struct timing *last)
{
    timing->end = last->end;
    timing->end.nanoseconds = timing->closing_time = timing_time(timing, last->end.tick);
    timing->end.offset += (int64_t)(last->end.nanoseconds - timing->end.nanoseconds);
}

static void follow(struct stream_reader *reader)
{
    for (uint64_t pause = SHORTEST_PAUSE_NS; conversion_failure == 0;
         pause = smaller(2 * pause, LONGEST_PAUSE_NS)) {
        bool is_last = early.must_finish;
        if (is_last || reader->position >= reader->header.committed) {
            stream_reader_renew(reader, is_last);
            references_update(&early.conversion.references);
        }
        bool goes_on =
            is_last || (reader->position < reader->header.committed && has_cpu_to_itself());
        bool has_events = reader->position > 0;
        if ((goes_on || has_events) && !may_keep_events(reader, pause >= LONG_PAUSE_NS)) {
            conversion_fail(ENOSPC);
            break;
        }
        if (is_last) {
            take_end(&early.conversion.timing, &early.last_timing);
            return;
        }
        end_work();
        if (!goes_on) {
            semaphore_wait_for(&early.wake, pause);
        }
        begin_work();
        if (goes_on) {
            return;
        }
    }
    reader->follow = NULL;
}

static void *convert(void *unused)
{
    struct rank_conversion *conversion = &early.conversion;
    struct clock_point now = clock_now();
    begin_work();
    conversion_begin();
    rank_conversion_load(conversion, &early.plan, early.rank,
                         timing_at_rate(early.start, now.tick - early.prepared.tick,
                                        now.nanoseconds - early.prepared.nanoseconds));
    rank_conversion_follow(conversion, follow);
    early.is_sound = early.must_finish && conversion_failure == 0 &&
                     !conversion->journal.is_damaged && !conversion->catalog.has_failed;
    if (!early.is_sound) {
        rank_conversion_free(conversion);
    }
    conversion_end();
    end_work();
    return unused;
}

/* The files must be renamed into the trace, so they cannot lie on another disk. */
void early_conversion_prepare(const struct output_folder *folder, int rank, int job_size,
                              struct clock_point start)
{
    early.plan = (struct conversion_plan){.journal = folder->journal,
                                          .draft = folder->journal,
                                          .job_size = job_size,
                                          .makes_archive = true,
                                          .is_early = true};
    early.rank = rank;
    early.start = start;
    early.prepared = clock_now();
    early.next_look = 0;
    early.must_finish = false;
    may_start = settings.convert == CONVERT_AT_FINALIZE && settings.journal == NULL;
}

/* The definitions in a file that is not mapped may be behind the records. */
void early_conversion_note_growth(uint64_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cpu_set_t cpus;
    if (bytes < LEAST_BYTES || !may_start || has_unmapped_files) {
        return;
    }
    int saved_errno = errno;
    early.cpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
    pthread_mutex_lock(&starting);
    if (atomic_exchange(&may_start, false) && early.cpus > 1) {
        pthread_once(&once, guard_forks);
        sem_init(&early.wake, 0, 0);
        has_started = thread_start(&early.thread, convert, NULL) == 0;
    }
    pthread_mutex_unlock(&starting);
    errno = saved_errno;
}

struct rank_conversion *early_conversion_finish(const struct timing *timing)
{
    pthread_mutex_lock(&starting);
    may_start = false;
    pthread_mutex_unlock(&starting);
    if (!atomic_exchange(&has_started, false)) {
        return NULL;
    }
    early.last_timing = *timing;
    early.must_finish = true;
    sem_post(&early.wake);
    pthread_join(early.thread, NULL);
    sem_destroy(&early.wake);
    /* `mpiferry recover` may have been run on this job meanwhile. */
    if (early.is_sound && rank_conversion_bytes_written(&early.conversion) == 0) {
        rank_conversion_discard(&early.conversion);
        return NULL;
    }
    return early.is_sound ? &early.conversion : NULL;
}

void early_conversion_cancel(void)
{
    if (has_started) {
        conversion_fail(ECANCELED);
    }
    struct rank_conversion *conversion = early_conversion_finish(&(struct timing){0});
    if (conversion != NULL) {
        rank_conversion_discard(conversion);
    }
}

void early_conversion_forget(void)
{
    may_start = has_started = false;
}

void early_conversion_remove(const char *journal, int rank)
{
    char scratch[PATH_MAX];
    if (rank_conversion_scratch(scratch, journal, rank)) {
        remove_tree(scratch);
    }
}
