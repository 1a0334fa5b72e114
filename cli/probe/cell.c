#include "cli/probe/cell.h"

#include "cli/probe/gpu.h"
#include "cli/probe/trial.h"
#include "cli/probe/voice.h"
#include "common/files.h"

#include <stdlib.h>

static void use_memory(struct trial *trial, enum side side, enum probed_memory memory)
{
    static char *buffers[PROBED_MEMORY_COUNT][SIDE_COUNT];
    char **buffer = &buffers[memory][side];
    if (*buffer == NULL) {
        *buffer = memory == PROBED_HOST ? malloc(trial_capacity())
                                        : probe_gpu_allocate(memory, trial_capacity());
    }
    if (*buffer == NULL) {
        give_up(FINDING_UNTRIED, "there is no %s memory to be had", probed_memory_names[memory]);
    }
    trial->buffers[side] = *buffer;
    trial->is_on_gpu[side] = memory != PROBED_HOST;
}

static void try_derived_types(struct trial *trial)
{
    trial_shape(trial, NUMBER_ANY_INT, SHAPE_VECTOR);
    try_messages(trial);
    try_collectives(trial);
    for (enum shape shape = SHAPE_VECTOR + 1; shape < SHAPE_COUNT; shape++) {
        trial_shape(trial, NUMBER_ANY_INT, shape);
        try_one_exchange(trial);
    }
}

static void try_family(enum call_family family, struct trial trial, MPI_Comm comm,
                       enum probed_memory source, enum probed_memory target)
{
    static void (*const tries[FAMILY_OTHER])(struct trial *) = {
        [FAMILY_POINT_TO_POINT] = try_messages,
        [FAMILY_DERIVED_TYPES] = try_derived_types,
        [FAMILY_COLLECTIVES] = try_collectives,
        [FAMILY_NONBLOCKING_COLLECTIVES] = try_collectives,
        [FAMILY_REDUCTIONS] = try_reductions,
        [FAMILY_NONBLOCKING_REDUCTIONS] = try_reductions,
        [FAMILY_PUT_GET] = try_put_and_get,
        [FAMILY_ATOMICS] = try_atomics,
        [FAMILY_IO] = try_files,
    };
    use_memory(&trial, SOURCE, source);
    use_memory(&trial, TARGET, target);
    trial_use_comm(&trial, comm);
    trial_shape(&trial, NUMBER_ANY_INT, SHAPE_ROW);
    tries[family](&trial);
    trial_shape(&trial, NUMBER_ANY_INT, SHAPE_ROW); /* frees a derived type */
    MPI_Barrier(MPI_COMM_WORLD);
}

void try_cell(enum call_family family, enum probed_memory memory, int bytes, const char *folder)
{
    char file[PATH_MAX];
    format_path(file, "%s/%s", folder, probed_memory_names[memory]);
    struct trial trial = {.bytes = bytes,
                          .file = file,
                          .nonblocking = family == FAMILY_NONBLOCKING_COLLECTIVES ||
                                         family == FAMILY_NONBLOCKING_REDUCTIONS};
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    voice_enter_call("allocating");
    if (memory == PROBED_MIXED) {
        memory = PROBED_DEVICE;
        try_family(family, trial, MPI_COMM_WORLD, memory, PROBED_HOST);
        try_family(family, trial, MPI_COMM_WORLD, PROBED_HOST, memory);
    } else {
        try_family(family, trial, MPI_COMM_WORLD, memory, memory);
        /* With itself alone a rank copies by other code, which is often the CPU's. */
        if (family < FAMILY_PUT_GET) {
            try_family(family, trial, MPI_COMM_SELF, memory, memory);
        }
        if (memory <= PROBED_DEVICE) {
            return;
        }
    }
    /* Some ranks have host memory, as they do when they stage a call that others pass on. */
    enum probed_memory own = rank % 2 == 0 ? memory : PROBED_HOST;
    try_family(family, trial, MPI_COMM_WORLD, own, own);
}
