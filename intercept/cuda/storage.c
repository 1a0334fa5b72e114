#include "intercept/cuda/storage.h"

#include "common/log.h"
#include "common/settings.h"
#include "intercept/cuda/cufile_library.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    /* cuFile shares a larger one out among its threads, whose CUDA calls are not in relaxed capture
     * mode. Its min_io_threshold_size_kb may have it share smaller ones too. */
    LARGEST_CALL = 8 << 20
};

struct storage {
    int anchor; /* O_PATH, which asks nothing of a file server */
    int access;
    pthread_mutex_t registering; /* guards the next two until `handle` is set */
    int descriptor;
    void *handle;
    atomic_bool is_given_up;
    bool holds_cufile; /* also under `registering` */
};

/* Under `auto`, so that cuFile is not opened anew for each file there. */
static _Atomic dev_t refused_file_system;

static bool node_has_direct_path(void)
{
    const char *peer_to_peer = getenv("CUFILE_USE_PCIP2PDMA");
    return access("/proc/driver/nvidia-fs/devcount", F_OK) == 0 ||
           (peer_to_peer && strcasecmp(peer_to_peer, "true") == 0);
}

static bool is_fit(int anchor)
{
    struct stat file;
    struct statfs system;
    return fstat(anchor, &file) == 0 && S_ISREG(file.st_mode) &&
           (settings.gpudirect == GPUDIRECT_ON ||
            (file.st_dev != refused_file_system && fstatfs(anchor, &system) == 0 &&
             system.f_type != TMPFS_MAGIC));
}

bool storage_is_wanted(void)
{
    return settings.gpudirect == GPUDIRECT_ON ||
           (settings.gpudirect == GPUDIRECT_AUTO && node_has_direct_path());
}

struct storage *storage_open(const char *path, int access)
{
    int anchor = open(path, O_PATH | O_CLOEXEC);
    if (anchor < 0) {
        return NULL;
    }
    struct storage *storage = is_fit(anchor) ? calloc(1, sizeof *storage) : NULL;
    if (!storage) {
        close(anchor);
        return NULL;
    }
    storage->anchor = anchor;
    storage->access = access;
    pthread_mutex_init(&storage->registering, NULL);
    return storage;
}

void storage_close(struct storage *storage)
{
    if (!storage) {
        return;
    }
    if (storage->handle) {
        cufile_deregister(storage->handle);
        close(storage->descriptor);
    }
    if (storage->holds_cufile) {
        cufile_release();
    }
    close(storage->anchor);
    pthread_mutex_destroy(&storage->registering);
    free(storage);
}

/* Returns CUFILE_OK, an error of cuFile's, or a negated errno. */
static int register_with(struct storage *storage, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", storage->anchor);
    struct cufile_description description = {.type = CUFILE_LINUX_DESCRIPTOR};
    description.descriptor = open(path, storage->access | flags | O_CLOEXEC);
    if (description.descriptor < 0) {
        return -errno;
    }
    void *handle = NULL;
    int error = cufile.cuFileHandleRegister(&handle, &description).error;
    if (error == CUFILE_OK) {
        storage->descriptor = description.descriptor;
        storage->handle = handle;
    } else {
        close(description.descriptor);
    }
    return error;
}

/* Without O_DIRECT there may be only the compatibility mode, which `auto` does not want. */
static void export(struct storage *storage)
{
    int error = register_with(storage, O_DIRECT);
    if (error != CUFILE_OK && settings.gpudirect == GPUDIRECT_ON) {
        error = register_with(storage, 0);
        if (error != CUFILE_OK) {
            LOG_WARNING_ONCE("cuFile refuses a file, so its transfers are staged: error %d (%s)",
                             abs(error), error < 0 ? strerror(-error) : "cuFileHandleRegister");
        }
    }
    storage->is_given_up = error != CUFILE_OK;
    struct stat file;
    if (error > 0 && fstat(storage->anchor, &file) == 0) {
        refused_file_system = file.st_dev;
    }
}

/* cuFile may open the file again by the name that /proc gives. */
static bool has_a_name(const struct storage *storage)
{
    struct stat file;
    return fstat(storage->anchor, &file) == 0 && file.st_nlink > 0;
}

bool storage_serves(struct storage *storage, struct memory memory)
{
    /* Pool and VMM memory have no context. */
    bool is_plain = memory.kind == MEMORY_DEVICE && memory.context && memory.context->handle;
    if (!is_plain || storage->is_given_up || !has_a_name(storage)) {
        return false;
    }
    pthread_mutex_lock(&storage->registering);
    if (!storage->holds_cufile) {
        cufile_hold();
        storage->holds_cufile = true;
    }
    struct context_guard guard;
    if (!cufile_enter(memory.context, &guard)) {
        pthread_mutex_unlock(&storage->registering);
        return false;
    }
    if (!storage->handle && !storage->is_given_up) {
        export(storage);
    }
    pthread_mutex_unlock(&storage->registering);
    cufile_leave(&guard);
    return !storage->is_given_up;
}

uint64_t storage_size(const struct storage *storage)
{
    struct stat file;
    return fstat(storage->anchor, &file) == 0 ? (uint64_t)file.st_size : 0;
}

/* Returns the whole blocks that one call has moved, in bytes. */
static uint64_t call_cufile(struct storage *storage, const struct storage_move *move, uint64_t done)
{
    size_t size = move->bytes - done < LARGEST_CALL ? move->bytes - done : LARGEST_CALL;
    char *address = move->address + done;
    off_t in_file = (off_t)(move->in_file + done);
    ssize_t moved = move->reads ? cufile.cuFileRead(storage->handle, address, size, in_file, 0)
                                : cufile.cuFileWrite(storage->handle, address, size, in_file, 0);
    if (moved < 0) {
        LOG_WARNING_ONCE("%s failed, so the file's transfers are staged: error %zd (%s)",
                         move->reads ? "cuFileRead" : "cuFileWrite", moved == -1 ? errno : -moved,
                         moved == -1 ? strerror(errno) : "cuFile's");
        storage->is_given_up = true;
        return 0;
    }
    return (uint64_t)moved / STORAGE_BLOCK * STORAGE_BLOCK;
}

uint64_t storage_move(struct storage *storage, const struct storage_move *move)
{
    uint64_t done = 0;
    struct context_guard guard;
    while (done < move->bytes && cufile_enter(move->memory.context, &guard)) {
        uint64_t moved = call_cufile(storage, move, done);
        cufile_leave(&guard);
        if (moved == 0) {
            break;
        }
        done += moved;
    }
    return done;
}
