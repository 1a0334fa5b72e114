#include "cli/reader_launch.h"

#include "cli/preload.h"
#include "common/array.h"
#include "common/files.h"
#include "common/log.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};

/* A launcher's daemon may be closed to its user, but a rank is not. */
static bool parent_has(const char *variable)
{
    char path[PATH_MAX];
    format_path(path, "/proc/%d/environ", (int)getppid());
    FILE *file = fopen(path, "re");
    char *entry = NULL;
    bool has = false;
    for (size_t room = 0; file != NULL && !has && getdelim(&entry, &room, '\0', file) > 0;) {
        has = strcspn(entry, "=") == strlen(variable) &&
              strncmp(entry, variable, strlen(variable)) == 0;
    }
    free(entry);
    if (file != NULL) {
        fclose(file);
    }
    return has;
}

/* A rank's script or program passes the launcher's variables on, also when it ends in an exec.
 * The other ranks may then never come, or the rank may have used its one start of MPI. */
static bool is_one_of_several_ranks(void)
{
    struct rusage children;
    if (getrusage(RUSAGE_CHILDREN, &children) != 0 || children.ru_minflt > 0) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(size_variables); i++) {
        const char *size = getenv(size_variables[i]);
        if (size != NULL) {
            return strtol(size, NULL, 10) > 1 && !parent_has(size_variables[i]);
        }
    }
    return false;
}

bool reader_job_join(const struct reader_job **job)
{
    *job = NULL;
    enum mpi_family mpi = is_one_of_several_ranks() ? mpi_of_this_rank() : FAMILY_UNKNOWN;
    if (mpi == FAMILY_UNKNOWN) {
        return true;
    }
    char folder[PATH_MAX];
    char path[PATH_MAX];
    library_folder(folder);
    format_path(path, "%s/mpiferry-readers-%s.so", folder, mpi_family_names[mpi]);
    __typeof__(mpiferry_reader_job_start) *start = NULL;
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL); /* Open MPI's plugins need its names */
    if (library == NULL || (*(void **)&start = dlsym(library, READER_JOB_START)) == NULL) {
        log_error("cannot share the reading over MPI: %s; run the report without a launcher",
                  dlerror());
        return false;
    }
    *job = start();
    return true;
}
