#include "intercept/p2p/fallback.h"

#include "common/log.h"
#include "intercept/copy/pipeline.h"
#include "intercept/node/node.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool move(bool writes, int file, char *bytes, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        ssize_t moved = writes ? pwrite(file, bytes + done, size - done, (off_t)(offset + done))
                               : pread(file, bytes + done, size - done, (off_t)(offset + done));
        if (moved == 0 || (moved < 0 && errno != EINTR)) {
            log_error("cannot %s a message in shared memory: %s", writes ? "put" : "read",
                      moved < 0 ? strerror(errno) : "it is cut short");
            return false;
        }
        done += moved > 0 ? (uint64_t)moved : 0;
    }
    return true;
}

static void discard(int file, int slot)
{
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)fallback_offset(slot),
              (off_t)LARGEST_RENDEZVOUS);
}

static bool move_all(bool writes, int file, int slot, struct pipeline *pipeline)
{
    bool is_sound = true;
    for (struct chunk *chunk; is_sound && (chunk = pipeline_next(pipeline)) != NULL;) {
        is_sound =
            move(writes, file, chunk->data, chunk->bytes, fallback_offset(slot) + chunk->first);
        chunk->bytes = is_sound ? chunk->bytes : 0;
    }
    return pipeline_finish(pipeline) && is_sound;
}

bool fallback_write(int slot, struct region data)
{
    int file = node.ranks[node.self].file;
    bool is_sound = move_all(true, file, slot, &(struct pipeline){.from = data});
    if (!is_sound) {
        discard(file, slot);
    }
    return is_sound;
}

bool fallback_read(int sender, int slot, struct region to)
{
    int file = node.ranks[sender].file;
    bool is_sound = move_all(false, file, slot, &(struct pipeline){.to = to});
    discard(file, slot);
    return is_sound;
}
