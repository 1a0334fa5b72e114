/* File systems that lack something, in place of the C library's calls:
 *   LOCKS=files    only regular files' locks reach other processes, as between the nodes of NFS
 *   LOCKS=none     no lock does, as between those of Lustre with localflock
 *   MAPPINGS=none  no file of a journal can be mapped for writing
 *   QUOTA=BYTES    the files beside one that is written may take so much, which statvfs hides */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

static bool find_path(int file, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, memset(path, 0, PATH_MAX), PATH_MAX - 1) > 0;
}

static long long bytes_beside(int file)
{
    char path[PATH_MAX];
    DIR *listing = find_path(file, path) ? opendir(dirname(path)) : NULL;
    if (listing == NULL) {
        return 0;
    }
    long long bytes = 0;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        struct stat status;
        bytes += fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 ? status.st_size : 0;
    }
    closedir(listing);
    return bytes;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED int flock(int file, int operation)
{
    const char *locks = getenv("LOCKS");
    struct stat status;
    if (locks != NULL &&
        (strcmp(locks, "none") == 0 || (fstat(file, &status) == 0 && S_ISDIR(status.st_mode)))) {
        return 0;
    }
    return NEXT(flock)(file, operation);
}

EXPORTED void *mmap(void *place, size_t size, int access, int flags, int file, off_t offset)
{
    char path[PATH_MAX];
    if (file >= 0 && (flags & MAP_SHARED) != 0 && (access & PROT_WRITE) != 0 &&
        getenv("MAPPINGS") != NULL && find_path(file, path) && strstr(path, "journal") != NULL) {
        errno = ENODEV;
        return MAP_FAILED;
    }
    return NEXT(mmap)(place, size, access, flags, file, offset);
}

EXPORTED ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset)
{
    const char *quota = getenv("QUOTA");
    if (quota != NULL && bytes_beside(file) + (long long)size > strtoll(quota, NULL, 10)) {
        errno = EDQUOT;
        return -1;
    }
    return NEXT(pwrite)(file, bytes, size, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
