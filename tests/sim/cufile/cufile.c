/* A test double of cuFile in its compatibility mode, for one thread. It aborts where the real one
 * could lose data or crash. CUFILE_SIM_FAULT is read at each call: see
 * docs/developers/simulated-driver.md. */
#include "intercept/cuda/cufile_abi.h"

#include <cuda.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    SHORT_TRANSFER = (1 << 20) + PAGE,
    DRIVER_NOT_INITIALIZED = 5001,
    INVALID_FILE_OPEN_FLAG = 5019,
    HANDLE_NOT_REGISTERED = 5027,
    INTERNAL_ERROR = 5030
};

static bool is_open;
static int files;
static CUstream stream; /* of the first context that moves data, until cuFile is closed */
static void *pinned;    /* likewise */

#define DEMAND(condition) demand(condition, #condition)

static void demand(bool holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "simulated cuFile: %s is false\n", condition);
        abort();
    }
}

static bool has_fault(const char *name)
{
    const char *fault = getenv("CUFILE_SIM_FAULT");
    return fault && strcmp(fault, name) == 0;
}

__attribute__((destructor)) static void check_at_exit(void)
{
    DEMAND(!is_open && files == 0);
}

struct cufile_status cuFileDriverOpen(void)
{
    const char *path = getenv("CUFILE_LOGFILE_PATH");
    FILE *log = fopen(path ? path : "cufile.log", "a");
    DEMAND(log && fputs("opened\n", log) >= 0 && fclose(log) == 0);
    is_open = !has_fault("no-driver");
    return (struct cufile_status){.error = is_open ? CUFILE_OK : DRIVER_NOT_INITIALIZED};
}

struct cufile_status cuFileDriverClose_v2(void)
{
    DEMAND(is_open);
    DEMAND(!stream || cuStreamDestroy(stream) == CUDA_SUCCESS);
    DEMAND(!pinned || cuMemFreeHost(pinned) == CUDA_SUCCESS);
    stream = NULL;
    pinned = NULL;
    is_open = false;
    return (struct cufile_status){.error = CUFILE_OK};
}

struct cufile_status cuFileHandleRegister(void **handle, struct cufile_description *description)
{
    DEMAND(is_open && description->type == CUFILE_LINUX_DESCRIPTOR && !description->operations);
    int flags = fcntl(description->descriptor, F_GETFL);
    if (flags & (O_APPEND | O_PATH) || (flags & O_DIRECT && has_fault("no-o-direct"))) {
        return (struct cufile_status){.error = INVALID_FILE_OPEN_FLAG};
    }
    if (has_fault("refuse")) {
        return (struct cufile_status){.error = HANDLE_NOT_REGISTERED};
    }
    files++;
    *handle = (void *)(intptr_t)description->descriptor;
    return (struct cufile_status){.error = CUFILE_OK};
}

void cuFileHandleDeregister(void *handle)
{
    DEMAND(is_open && files-- > 0 && fcntl((int)(intptr_t)handle, F_GETFD) >= 0);
}

static ssize_t copy(int descriptor, CUdeviceptr address, size_t size, off_t in_file, bool reads)
{
    DEMAND(stream || cuStreamCreate(&stream, CU_STREAM_DEFAULT) == CUDA_SUCCESS);
    DEMAND(pinned || cuMemAllocHost(&pinned, PAGE) == CUDA_SUCCESS);
    char *bounce = aligned_alloc(PAGE, size);
    DEMAND(bounce != NULL);
    ssize_t moved;
    if (reads) {
        moved = pread(descriptor, bounce, size, in_file);
        DEMAND(moved <= 0 || cuMemcpyHtoD(address, bounce, (size_t)moved) == CUDA_SUCCESS);
        DEMAND(cuStreamSynchronize(CU_STREAM_LEGACY) == CUDA_SUCCESS);
    } else {
        DEMAND(cuMemcpyDtoHAsync(bounce, address, size, stream) == CUDA_SUCCESS);
        DEMAND(cuStreamSynchronize(stream) == CUDA_SUCCESS);
        moved = pwrite(descriptor, bounce, size, in_file);
    }
    free(bounce);
    DEMAND(cuCtxSetCurrent(NULL) == CUDA_SUCCESS);
    return moved;
}

static ssize_t move(void *handle, CUdeviceptr address, size_t size, off_t in_file, bool reads)
{
    /* Part of a page would be read, changed and written back, over another rank's data. */
    DEMAND(is_open && in_file % PAGE == 0 && size % PAGE == 0);
    if (has_fault("stall")) {
        return 0;
    }
    if (has_fault("error")) {
        return -INTERNAL_ERROR;
    }
    bool is_short = has_fault("short") || has_fault("error-later");
    size = is_short && size > SHORT_TRANSFER ? SHORT_TRANSFER : size;
    if (has_fault("error-later") && in_file > SHORT_TRANSFER) {
        DEMAND(!reads || cuMemsetD8(address, 0xee, size) == CUDA_SUCCESS);
        DEMAND(cuStreamSynchronize(CU_STREAM_LEGACY) == CUDA_SUCCESS);
        errno = EIO;
        return -1;
    }
    return copy((int)(intptr_t)handle, address, size, in_file, reads);
}

ssize_t cuFileRead(void *handle, void *base, size_t size, off_t in_file, off_t from_base)
{
    return move(handle, (CUdeviceptr)base + (CUdeviceptr)from_base, size, in_file, true);
}

ssize_t cuFileWrite(void *handle, const void *base, size_t size, off_t in_file, off_t from_base)
{
    return move(handle, (CUdeviceptr)base + (CUdeviceptr)from_base, size, in_file, false);
}
