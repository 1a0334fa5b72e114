#include "trace/journal/reserve.h"

#include "common/files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* For definitions, and for the events that end what has begun. */
#define ALLOWANCE 65536
/* Other programs fill the disk too. */
#define SAFETY_FACTOR 4
#define PLENTY (64 << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *output;
static uint64_t ranks;
static _Atomic uint64_t covered;
static atomic_int ballast = -1;

void reserve_start(const char *folder, int job_size)
{
    output = folder;
    ranks = (uint64_t)job_size;
    covered = 0;
}

static bool room_is_plentiful(uint64_t size)
{
    return free_bytes(output, 0) > PLENTY + SAFETY_FACTOR * ranks * size;
}

static bool hold(uint64_t size)
{
    if (ballast < 0) {
        ballast = open(output, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    }
    /* A file system that cannot hold room just gets the journal. */
    return ballast < 0 || fallocate(ballast, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) == 0 ||
           (errno != ENOSPC && errno != EDQUOT);
}

bool reserve_cover(uint64_t size)
{
    if (size <= covered) {
        return true;
    }
    pthread_mutex_lock(&lock);
    uint64_t ahead = size + size / 8;
    bool has_room = size <= covered || room_is_plentiful(ahead) || hold(ahead + ALLOWANCE);
    if (has_room && ahead > covered) {
        covered = ahead;
    }
    pthread_mutex_unlock(&lock);
    return has_room;
}

/* Takes no lock, which a forked child might never get. */
void reserve_release(void)
{
    covered = UINT64_MAX;
    int file = atomic_exchange(&ballast, -1);
    if (file >= 0) {
        close(file);
    }
}
