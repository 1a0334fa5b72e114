/* Ranks, their channel and their clocks. */
#include "tests/support/recording/rehearsal.h"
#include "tests/support/unit/expect.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000LL

/* A send waits for its receive, as MPI's may. */
struct channel {
    sem_t filled;
    sem_t emptied;
    size_t total;
    char bytes[2048];
};

struct trace_peers peers;
static struct channel *channels;
static int host;
static long long skewed_since;

/* These two take the place of the C library's. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC && host != 0) {
        long long time = now->tv_sec * SECOND + now->tv_nsec;
        time += (host % 2 == 0 ? 1 : -1) * (host * SECOND + (time - skewed_since) / 10);
        *now = (struct timespec){time / SECOND, time % SECOND};
    }
    return result;
}

int gethostname(char *name, size_t size)
{
    snprintf(name, size, "%s%d", getenv("NODE") != NULL ? getenv("NODE") : "host", host);
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static size_t piece_of(size_t left)
{
    return left < sizeof channels->bytes ? left : sizeof channels->bytes;
}

static void send_bytes(int peer, const void *bytes, size_t size)
{
    struct channel *channel = &channels[peers.rank * peers.size + peer];
    for (size_t done = 0; done < size; done += piece_of(size - done)) {
        channel->total = size;
        memcpy(channel->bytes, (const char *)bytes + done, piece_of(size - done));
        sem_post(&channel->filled);
        while (sem_wait(&channel->emptied) != 0) {
        }
    }
}

static void receive_bytes(int peer, void *bytes, size_t size)
{
    struct channel *channel = &channels[peer * peers.size + peers.rank];
    for (size_t done = 0; done < size; done += piece_of(size - done)) {
        while (sem_wait(&channel->filled) != 0) {
        }
        EXPECT_EQUAL(channel->total, size);
        memcpy((char *)bytes + done, channel->bytes, piece_of(size - done));
        sem_post(&channel->emptied);
    }
}

void fork_ranks(int count)
{
    size_t pairs = (size_t)count * (size_t)count;
    channels = mmap(NULL, pairs * sizeof *channels, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(channels != MAP_FAILED);
    for (size_t i = 0; i < pairs; i++) {
        sem_init(&channels[i].filled, true, 0);
        sem_init(&channels[i].emptied, true, 0);
    }
    const char *skew = getenv("SKEW");
    skewed_since = (long long)trace_clock();
    for (int rank = 0; rank < count; rank++) {
        pid_t child = fork();
        EXPECT(child >= 0);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            peers = (struct trace_peers){rank, count, send_bytes, receive_bytes};
            host = skew == NULL ? 0 : strcmp(skew, "pairs") == 0 ? rank / 2 : rank;
            return;
        }
    }
    int worst = 0;
    for (int status; wait(&status) > 0;) {
        int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        worst = code > worst ? code : worst;
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL) {
            break;
        }
    }
    exit(worst);
}
