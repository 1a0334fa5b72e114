#include "intercept/io/cufile_handles.h"

#include "common/array.h"
#include "intercept/core/handle_map.h"
#include "intercept/core/layer.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static HANDLE_MAP(storage_by_file);

/* ROMIO's drivers that reach a file as open(2) does. */
static bool has_posix_prefix(const char *name)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* ROMIO drops what stands before a colon, and OMPIO may keep it. The MPI has opened one of the two
 * files, so if only one exists it is that one. Null if there is doubt. */
static const char *path_in(const char *name)
{
    const char *colon = strchr(name, ':');
    if (colon == NULL || access(colon + 1, F_OK) != 0) {
        return name;
    }
    return has_posix_prefix(name) && access(name, F_OK) != 0 ? colon + 1 : NULL;
}

void cufile_handle_open(MPI_File file, const char *name, int access_mode)
{
    if (!layer.running || !layer.staging || (access_mode & MPI_MODE_SEQUENTIAL) != 0 ||
        !storage_is_wanted()) {
        return;
    }
    const char *path = path_in(name);
    int access = (access_mode & MPI_MODE_RDWR) != 0     ? O_RDWR
                 : (access_mode & MPI_MODE_WRONLY) != 0 ? O_WRONLY
                                                        : O_RDONLY;
    struct storage *storage = path != NULL ? storage_open(path, access) : NULL;
    if (storage != NULL && !handle_put(&storage_by_file, (uintptr_t)file, storage)) {
        storage_close(storage);
    }
}

void cufile_handle_close(MPI_File file)
{
    storage_close(handle_take(&storage_by_file, (uintptr_t)file));
}

struct storage *cufile_handle_of(MPI_File file)
{
    return handle_get(&storage_by_file, (uintptr_t)file);
}
