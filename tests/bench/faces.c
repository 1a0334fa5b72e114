/* Two ranks exchange the six faces of a cube: as subarray types, or by hand as contiguous GPU
 * buffers that a kernel packs and unpacks. Both ways need the layer or a CUDA-aware MPI. */
#include "tests/bench/faces.h"

#include "tests/bench/face.h"
#include "tests/programs/support/driver.h"
#include "tests/programs/support/memory.h"
#include "tests/programs/support/random.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 256

extern const unsigned char face_kernel_image[];

/* The faces that go out, or the ghost cells that they come into. */
struct side {
    MPI_Datatype types[FACES];
    double *packed;
};

static struct side out, in;
static double *cube;
static double *model; /* on the host */
static size_t cube_bytes;
static unsigned edge;
static unsigned this_round;
static CUfunction kernel;

static struct side side_new(bool is_ghost)
{
    struct side side = {.packed = memory_new(DEVICE, sizeof(double) * FACES * edge * edge)};
    for (unsigned face = 0; face < FACES; face++) {
        int cells = (int)edge;
        int sizes[] = {cells + 2, cells + 2, cells + 2};
        int lengths[] = {cells, cells, cells};
        int starts[] = {1, 1, 1};
        lengths[face / 2] = 1;
        starts[face / 2] = (int)plane_of(edge, face, is_ghost);
        MPI_Type_create_subarray(3, sizes, lengths, starts, MPI_ORDER_C, MPI_DOUBLE,
                                 &side.types[face]);
        MPI_Type_commit(&side.types[face]);
    }
    return side;
}

static void move_faces(const struct side *side)
{
    struct face_job job = {cube, side->packed, edge, side == &in};
    unsigned blocks = (FACES * edge * edge + THREADS - 1) / THREADS;
    CHECK_CUDA(
        cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, (void *[]){&job}, NULL));
    CHECK_CUDA(cuStreamSynchronize(stream));
}

struct message {
    void *data;
    int count;
    MPI_Datatype type;
};

static struct message message_of(const struct side *side, int face)
{
    size_t cells = (size_t)edge * edge;
    return by_hand ? (struct message){side->packed + face * cells, (int)cells, MPI_DOUBLE}
                   : (struct message){cube, 1, side->types[face]};
}

static void exchange(void)
{
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    for (int face = 0; face < FACES; face++) {
        struct message ghost = message_of(&in, face);
        MPI_Irecv(ghost.data, ghost.count, ghost.type, other_rank, face, MPI_COMM_WORLD,
                  &requests[face]);
    }
    if (by_hand) {
        move_faces(&out);
    }
    for (int face = 0; face < FACES; face++) {
        struct message own = message_of(&out, face);
        int opposite = face ^ 1;
        MPI_Isend(own.data, own.count, own.type, other_rank, opposite, MPI_COMM_WORLD,
                  &requests[FACES + face]);
    }
    MPI_Waitall(2 * FACES, requests, statuses);
    if (by_hand) {
        move_faces(&in);
    }
}

static void make_cube(size_t cells)
{
    CHECK(cells >= 1 && cells <= 2048);
    edge = (unsigned)cells;
    if (by_hand) {
        CUmodule module;
        CHECK_CUDA(cuModuleLoadData(&module, face_kernel_image));
        CHECK_CUDA(cuModuleGetFunction(&kernel, module, "move_faces"));
    }
    cube_bytes = sizeof(double) * (edge + 2) * (edge + 2) * (edge + 2);
    cube = memory_new(DEVICE, cube_bytes);
    model = memory_new(HOST, cube_bytes);
    random_bytes(1, model, cube_bytes);
    out = side_new(false);
    in = side_new(true);
}

/* What a rank's cell on a face holds in this round. */
static double value_of(int rank, size_t cell)
{
    return (double)(2 * cell + (size_t)rank) + 1.0 / (2 + this_round);
}

static size_t prepare(size_t cells, unsigned round)
{
    if (cube == NULL) {
        make_cube(cells);
    }
    CHECK_EQUAL(cells, edge);
    this_round = round;
    for (unsigned packed = 0; packed < FACES * edge * edge; packed++) {
        size_t cell = cell_of(edge, packed, false);
        model[cell] = value_of(own_rank, cell);
    }
    memory_copy(DEVICE, cube, model, cube_bytes);
    return sizeof(double) * FACES * edge * edge;
}

/* Each ghost cell must mirror the other rank's opposite face, and no other cell may change. */
static bool has_right_ghosts(void)
{
    unsigned cells = edge * edge;
    for (unsigned packed = 0; packed < FACES * cells; packed++) {
        unsigned opposite = (packed / cells ^ 1) * cells + packed % cells;
        model[cell_of(edge, packed, true)] = value_of(other_rank, cell_of(edge, opposite, false));
    }
    void *actual = memory_new(HOST, cube_bytes);
    memory_copy(DEVICE, actual, cube, cube_bytes);
    bool is_right = memcmp(actual, model, cube_bytes) == 0;
    free(actual);
    return is_right;
}

const struct measure faces_measure = {"faces", prepare, exchange, NULL, has_right_ghosts};

void faces_end(void)
{
    for (int face = 0; cube != NULL && face < FACES; face++) {
        MPI_Type_free(&out.types[face]);
        MPI_Type_free(&in.types[face]);
    }
}
