/* Doctor's probe: a plain MPI program that gives the MPI GPU buffers and checks what becomes of
 * them. It runs without the layer. protocol.h says how it is started. */
#include "cli/probe/cell.h"
#include "cli/probe/gpu.h"
#include "cli/probe/protocol.h"
#include "cli/probe/trial.h"
#include "cli/probe/voice.h"
#include "common/array.h"
#include "common/parse.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FIRST_ROW = 3
};

static void prepare_process(unsigned seconds)
{
    /* Doctor cannot reach a rank that its launcher has left behind. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(seconds);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* Launchers bind every job to the same cores. The kernel keeps to those that are allowed. */
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

static int place_on_node(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                        "SLURM_LOCALID"};
    uint64_t place = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value != NULL && parse_number(value, &place)) {
            break;
        }
    }
    return (int)(place % MOST_PROBED_RANKS);
}

static int count_nodes(void)
{
    MPI_Comm node;
    int place;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_free(&node);
    int nodes = place == 0;
    MPI_Allreduce(MPI_IN_PLACE, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return nodes;
}

/* The library, its claim and its key are found as the layer finds them. */
static void describe_mpi(void)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    void *landmark = dlsym(RTLD_DEFAULT, "PMPI_Get_version");
    Dl_info place = {.dli_fname = "?"};
    void *library =
        dladdr(landmark, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    int (*query)(void) =
        (int (*)(void))(library ? dlsym(library, "MPIX_Query_cuda_support") : NULL);
    bool claims = query != NULL && query();
    say(fact_names[FACT_KEY], "%s", mpi_key_make(version, landmark, claims).text);
    say(fact_names[FACT_MPI], "%.*s", (int)strcspn(version, ",\n"), version);
    say(fact_names[FACT_LIBRARY], "%s", place.dli_fname);
    say(fact_names[FACT_CLAIM], "%s", claims ? "yes" : query != NULL ? "no" : "absent");
}

/* The MPI may add to the list, so this is a copy. */
static char **copy_variables(void)
{
    size_t count = 0;
    while (environ[count] != NULL) {
        count++;
    }
    char **copy = calloc(count + 1, sizeof *copy);
    return copy != NULL ? memcpy(copy, environ, count * sizeof *copy) : NULL;
}

static void describe(int rank, int size, const struct probe_gpu *gpu, char **variables)
{
    /* One rank tells all, since the lines of several could pass each other. */
    struct probe_gpu worst = *gpu;
    int lacking = gpu->obstacle[0] != '\0' ? rank : 0;
    MPI_Allreduce(MPI_IN_PLACE, &lacking, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Bcast(&worst, sizeof worst, MPI_BYTE, lacking, MPI_COMM_WORLD);
    int nodes = count_nodes();
    if (rank != 0) {
        return;
    }
    describe_mpi();
    say(fact_names[FACT_RANKS], "%d", size);
    say(fact_names[FACT_NODES], "%d", nodes);
    say(fact_names[FACT_DRIVER], "%s", driver_version().text);
    if (gpu->cuda_version != 0) {
        say(fact_names[FACT_CUDA], "%d.%d", gpu->cuda_version / 1000,
            gpu->cuda_version % 1000 / 10);
    }
    bool has_gpu = worst.obstacle[0] == '\0';
    say(fact_names[has_gpu ? FACT_GPU : FACT_NO_GPU], "%s", has_gpu ? gpu->name : worst.obstacle);
    for (char **entry = variables; entry != NULL && *entry != NULL; entry++) {
        if (mpi_key_counts(*entry)) {
            say(fact_names[FACT_SETTING], "%s", *entry);
        }
    }
    say("ready", "%s", "");
}

static void try_row(char *row, int first_cell, const char *folder)
{
    unsigned family, memory;
    const char *name = strsep(&row, "/");
    if (row == NULL || !parse_word(name, family_names, FAMILY_OTHER, &family) ||
        !parse_word(row, probed_memory_names, PROBED_MEMORY_COUNT, &memory)) {
        log_error("the probe knows no such row: %s", name);
        exit(EXIT_FAILURE);
    }
    for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
        voice_enter_cell(first_cell + size);
        try_cell(family, memory, probed_sizes[size], folder);
    }
}

int main(int argc, char **argv)
{
    uint64_t seconds;
    if (argc < FIRST_ROW || !parse_number(argv[1], &seconds)) {
        log_error("this program is for `mpiferry doctor` to start");
        return EXIT_FAILURE;
    }
    prepare_process((unsigned)seconds);
    mpi_key_note_variables();
    char **variables = copy_variables();
    /* Some MPIs look for a context when they start. */
    struct probe_gpu gpu = probe_gpu_open(place_on_node());
    MPI_Init(NULL, NULL);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    describe(rank, size, &gpu, variables);
    free(variables);
    voice_start(rank);
    errors_start();
    for (int i = FIRST_ROW; i < argc && size <= MOST_PROBED_RANKS; i++) {
        try_row(argv[i], (i - FIRST_ROW) * PROBED_SIZE_COUNT, argv[2]);
    }
    voice_enter_cell((argc - FIRST_ROW) * PROBED_SIZE_COUNT);
    if (rank == 0) {
        say("done", "%s", "");
    }
    return MPI_Finalize();
}
