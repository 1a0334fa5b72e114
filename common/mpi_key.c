#include "common/mpi_key.h"

#include "common/array.h"
#include "common/files.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)

static const char *const prefixes[] = {
    "OMPI_MCA_", "MPIR_CVAR_", "MPIR_PARAM_", "MPICH_", "MV2_",  "MVP_",  "I_MPI_",
    "UCX_",      "UCC_",       "HCOLL_",      "FI_",    "PSM2_", "PSM3_", "ROMIO_",
};

/* These differ from job to job or from rank to rank, or only steer launching, building or logs. */
static const char *const ignored[] = {
    "OMPI_MCA_orte_*",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix*",
    "OMPI_MCA_prte*",
    "OMPI_MCA_plm*",
    "OMPI_MCA_ras*",
    "OMPI_MCA_rmaps*",
    "OMPI_MCA_hwloc*",
    "OMPI_MCA_odls*",
    "OMPI_MCA_oob*",
    "OMPI_MCA_routed*",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "OMPI_MCA_cpu_type",
    "OMPI_MCA_PREFIXES",
    "OMPI_MCA_mpi_oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle",
    "OMPI_MCA_shmem_RUNTIME_QUERY_hint",
    "*_INTERFACE_HOSTNAME",
    "*_COMM_WORLD_*",
    "I_MPI_HYDRA_*",
    "I_MPI_INFO_*",
    "I_MPI_PIN*",
    "MPICH_CC",
    "MPICH_CXX",
    "MPICH_FC",
    "*_LOG_LEVEL",
    "*_verbose",
};

/* Libraries that move an MPI's data and are upgraded apart from it. */
static const char *const transports[] = {"*/libucp.so*", "*/libfabric.so*"};

/* Sums of hashes, since neither variables nor libraries come in a fixed order. */
static uint64_t variables_sum;

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
        hash ^= hash >> 29; /* or two variables could swap values and leave the sum as it was */
    }
    return hash;
}

static uint64_t hash_text(const char *text)
{
    return hash_bytes(EMPTY_HASH, text, strlen(text));
}

static bool fits_any(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], text, 0) == 0) {
            return true;
        }
    }
    return false;
}

bool mpi_key_counts(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0) {
            char name[256];
            snprintf(name, sizeof name, "%.*s", (int)strcspn(variable, "="), variable);
            return !fits_any(name, ignored, COUNT_OF(ignored));
        }
    }
    return false;
}

void mpi_key_note_variables(void)
{
    static bool is_noted; /* a second start finds what the first has set */
    for (char **entry = environ; !is_noted && entry != NULL && *entry != NULL; entry++) {
        variables_sum += mpi_key_counts(*entry) ? hash_text(*entry) : 0;
    }
    is_noted = true;
}

/* The linker's build id or, for want of one, the file's size. */
static uint64_t hash_object(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr);
        size_t mask = segment->p_align == 8 ? 7 : 3;
        for (size_t at = 0;
             segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
            size_t body = (at + sizeof *note + note->n_namesz + mask) & ~mask;
            if (note->n_type == NT_GNU_BUILD_ID && body + note->n_descsz <= segment->p_memsz) {
                return hash_bytes(EMPTY_HASH, notes + body, note->n_descsz);
            }
            at = (body + note->n_descsz + mask) & ~mask;
        }
    }
    struct stat status = {0};
    stat(object->dlpi_name, &status);
    return hash_bytes(EMPTY_HASH, &status.st_size, sizeof status.st_size);
}

struct survey {
    const char *library;
    uint64_t build;
    uint64_t settings;
};

static int add_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct survey *survey = argument;
    if (strcmp(object->dlpi_name, survey->library) == 0) {
        survey->build += hash_object(object);
    } else if (fits_any(object->dlpi_name, transports, COUNT_OF(transports))) {
        survey->settings += hash_object(object);
    }
    return 0;
}

/* 0 if there is no such file. */
static uint64_t hash_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    FILE *file =
        folder != NULL && format_path(path, "%s/%s", folder, name) ? fopen(path, "re") : NULL;
    if (file == NULL) {
        return 0;
    }
    uint64_t hash = EMPTY_HASH;
    char bytes[4096];
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, file)) > 0;) {
        hash = hash_bytes(hash, bytes, size);
    }
    fclose(file);
    return hash;
}

static uint64_t hash_configuration(const char *library)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(library, '/');
    format_path(folder, "%.*s/../etc", slash != NULL ? (int)(slash - library) : 0, library);
    const char *home = getenv("HOME");
    return hash_file(home, ".openmpi/mca-params.conf") + hash_file(home, "ucx.conf") +
           hash_file(folder, "openmpi-mca-params.conf") +
           hash_file("/etc", "openmpi/openmpi-mca-params.conf") +
           hash_file(folder, "ucx/ucx.conf") + hash_file("/etc", "ucx/ucx.conf");
}

struct mpi_key mpi_key_make(const char *version, const void *function, bool claims_cuda)
{
    Dl_info place;
    struct survey survey = {.library = dladdr(function, &place) != 0 ? place.dli_fname : "?",
                            .build = hash_text(version),
                            .settings = variables_sum + claims_cuda};
    dl_iterate_phdr(add_object, &survey);
    struct mpi_key key;
    snprintf(key.text, sizeof key.text, "%016" PRIx64 "-%016" PRIx64, survey.build,
             survey.settings + hash_configuration(survey.library));
    return key;
}

struct driver_version driver_version(void)
{
    struct driver_version version = {"unknown"};
    char text[256];
    read_text("/proc/driver/nvidia/version", text, sizeof text);
    char *rest;
    for (char *word = strtok_r(text, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest)) {
        if (isdigit((unsigned char)word[0]) && strchr(word, '.') != NULL) {
            snprintf(version.text, sizeof version.text, "%s", word);
            break;
        }
    }
    return version;
}
