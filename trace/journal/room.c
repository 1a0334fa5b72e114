#include "trace/journal/room.h"

#include "common/files.h"
#include "common/settings.h"
#include "common/smaller.h"
#include "trace/journal/format.h"
#include "trace/journal/layout.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define MOST_A_RANK (UINT64_C(2) << 30)
#define MOST_A_JOB (UINT64_C(16) << 30)
#define PARTS_OF_FREE_SPACE 16
/* The disk is looked at again when the journal has grown by this much, and by a sixteenth. */
#define LEAST_STEP 65536
#define STEPS_TO_DOUBLE 16
/* What the smallest files of a rank's trace and summary take. */
#define LEAST_RESULT 16384

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_counting;
static struct {
    const struct output_folder *folder;
    uint64_t ranks;
    uint64_t journal_ranks; /* that share the journal's disk */
    uint64_t share;
    uint64_t journal_share;
    uint64_t next_look;
    uint64_t records;
    uint64_t definitions;
    uint64_t whole_files;
    uint64_t most_definitions; /* 0 until the timeline ends */
    bool was_short;
} room;

static bool holds_rank(const char *journal, int rank)
{
    char name[32];
    snprintf(name, sizeof name, JOURNAL_RANK_FILE, rank);
    char folder[PATH_MAX];
    layout_rank_folder(folder, journal, rank);
    return folder_holds(folder, name);
}

static bool count_rank(int rank, void *count)
{
    (void)rank;
    ++*(uint64_t *)count;
    return false;
}

/* Journals on each node's own disk share it with that node's ranks only. */
static uint64_t count_ranks_in(const char *journal, int job_size)
{
    uint64_t count = 0;
    if (settings.journal != NULL &&
        !(holds_rank(journal, 0) && holds_rank(journal, job_size - 1))) {
        layout_search(journal, JOURNAL_RANK_SUFFIX, count_rank, &count);
    }
    return count > 0 ? count : (uint64_t)job_size;
}

uint64_t room_share_in(const char *folder, uint64_t ranks)
{
    return free_bytes(folder, 0) / PARTS_OF_FREE_SPACE / ranks;
}

static void look_at_disks(void)
{
    room.share = room_share_in(room.folder->path, room.ranks);
    room.journal_share = settings.journal != NULL
                             ? room_share_in(room.folder->journal, room.journal_ranks)
                             : room.share;
    uint64_t written = room.records + room.definitions;
    room.next_look = written + written / STEPS_TO_DOUBLE + LEAST_STEP;
}

void room_start(const struct output_folder *folder, int job_size)
{
    if (settings.trace_limit == LIMIT_AUTO) {
        memset(&room, 0, sizeof room);
        room.folder = folder;
        room.ranks = (uint64_t)job_size;
        room.journal_ranks = count_ranks_in(folder->journal, job_size);
        look_at_disks();
        is_counting = true;
    }
}

void room_stop(void)
{
    is_counting = false;
}

static uint64_t largest_trace(void)
{
    return room.records * JOURNAL_GROWTH + room.definitions;
}

static bool timeline_fits(void)
{
    if (room.records + room.definitions >= room.next_look) {
        look_at_disks();
    }
    uint64_t journal = room.whole_files + room.records + room.definitions;
    room.was_short = journal > room.journal_share || journal + largest_trace() > room.share;
    return !room.was_short && largest_trace() <= smaller(MOST_A_RANK, MOST_A_JOB / room.ranks);
}

enum room_left room_take(uint64_t records, uint64_t definitions)
{
    if (!is_counting) {
        return ROOM_FOR_TIMELINE;
    }
    pthread_mutex_lock(&lock);
    room.records += records;
    room.definitions += definitions;
    if (room.most_definitions == 0 && !timeline_fits()) {
        /* Totals name new call sites and groups. */
        uint64_t more = smaller(smaller(room.share, room.journal_share) / 4, MOST_A_RANK);
        room.most_definitions = room.definitions + more + LEAST_STEP;
    }
    enum room_left left = room.most_definitions == 0                  ? ROOM_FOR_TIMELINE
                          : room.definitions <= room.most_definitions ? ROOM_FOR_TOTALS
                                                                      : ROOM_FOR_NOTHING;
    pthread_mutex_unlock(&lock);
    return left;
}

bool room_take_whole_file(uint64_t size)
{
    if (!is_counting) {
        return true;
    }
    pthread_mutex_lock(&lock);
    bool fits = room.whole_files + size <= smaller(room.share, room.journal_share) / 2;
    room.whole_files += fits ? size : 0;
    pthread_mutex_unlock(&lock);
    return fits;
}

bool room_was_short(void)
{
    return room.was_short;
}

bool room_allows_conversion(void)
{
    if (!is_counting) {
        return true;
    }
    pthread_mutex_lock(&lock);
    uint64_t needed = (largest_trace() + LEAST_RESULT) * room.ranks;
    pthread_mutex_unlock(&lock);
    return needed <= free_bytes(room.folder->path, room.ranks * OUTPUT_FILES_A_RANK / 2) / 2;
}
