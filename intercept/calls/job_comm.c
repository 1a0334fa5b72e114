#include "intercept/calls/job_comm.h"

#include "common/log.h"
#include "common/smaller.h"
#include "common/thread.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    LEAST_SECONDS = 10,
    RANKS_PER_SECOND = 32,
    MOST_SECONDS = 600,
    NS_PER_SECOND = 1000 * 1000 * 1000
};

struct watch {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool is_over;
    unsigned seconds;
};

/* A second at a time, so that a job which has been suspended does not count as late. */
static void *watch_over(void *argument)
{
    struct watch *watch = argument;
    pthread_mutex_lock(&watch->lock);
    for (unsigned waited = 0; !watch->is_over; waited++) {
        if (waited == watch->seconds) {
            log_error(
                "other ranks of this job have not joined in %u s, so they seem to run without "
                "mpiferry; put `mpiferry run` before every program of the job",
                waited);
            _exit(EXIT_FAILURE);
        }
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        pthread_cond_timedwait(&watch->ended, &watch->lock, &deadline);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

MPI_Comm job_comm_create(MPI_Comm (*make_comm)(void), int size, uint64_t busy_ns)
{
    uint64_t more = (uint64_t)size / RANKS_PER_SECOND + 2 * busy_ns / NS_PER_SECOND;
    struct watch watch = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false,
                          (unsigned)smaller(LEAST_SECONDS + more, MOST_SECONDS)};
    pthread_t thread;
    bool is_watched = size > 1 && thread_start(&thread, watch_over, &watch) == 0;
    MPI_Comm comm = make_comm();
    pmpi.Barrier(comm);
    if (is_watched) {
        pthread_mutex_lock(&watch.lock);
        watch.is_over = true;
        pthread_cond_signal(&watch.ended);
        pthread_mutex_unlock(&watch.lock);
        pthread_join(thread, NULL);
    }
    return comm;
}
