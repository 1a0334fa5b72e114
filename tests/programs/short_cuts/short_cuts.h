/* Messages between ranks on one node. Unless a case says otherwise, each rank sends to the next and
 * receives from the previous. No case depends on the path that one message takes. */
#ifndef TESTS_PROGRAMS_SHORT_CUTS_SHORT_CUTS_H
#define TESTS_PROGRAMS_SHORT_CUTS_SHORT_CUTS_H

#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"
#include "tests/programs/support/completion.h"
#include "tests/programs/support/kernels.h"
#include "tests/programs/support/random.h"

#include <unistd.h>

/* Datatypes made of bytes, so that each matches the others. */
enum shape {
    ROW,
    STRIDED,
    IRREGULAR,
    SHAPE_COUNT
};

extern MPI_Datatype shape_types[SHAPE_COUNT];

/* A message's place in a buffer that lasts, since only those are mapped. */
struct piece {
    struct buffer buffer;
    enum shape shape;
    int count;
    int bytes;
};

#define OPERAND(piece) (piece).buffer.data, (piece).count, shape_types[(piece).shape]
#define TO_NEXT(piece, tag) OPERAND(piece), next_rank, tag, MPI_COMM_WORLD
#define FROM_PREVIOUS(piece, tag) OPERAND(piece), previous_rank, tag, MPI_COMM_WORLD

/* Rounds up to whole elements. */
int whole_bytes(enum shape shape, int bytes);

/* Cuts a piece at `*used`, and moves that past the piece and its guards. */
struct piece piece_cut(struct buffer buffer, size_t *used, enum shape shape, int bytes);

/* Puts the first bytes of a seed's pattern into the model. */
void piece_expect(struct piece piece, int bytes, uint64_t seed);

/* Of a rank's message with that number. */
uint64_t seed_of(int rank, int number);

/* Writes this rank's message, or checks that the previous rank's has come. */
void piece_fill(struct piece piece, int number);
void piece_check(struct piece piece, int bytes, int number);

/* Keeps the model, so that a copy which comes after the end of a send gives wrong data. */
void piece_spoil(struct piece piece);

int bytes_in(const MPI_Status *status);

/* A message for each path that a route may choose. */
enum sample {
    SMALL_ROW,
    LARGE_ROW, /* --large=BYTES: worth an offer even where ranks take turns on the GPU */
    LARGE_STRIDED,
    SAMPLE_COUNT
};

struct ends {
    struct buffer out, in;
};

/* On the device, with room for any sample. */
struct ends ends_new(void);
void ends_free(struct ends ends);
struct piece sample_in(struct buffer buffer, enum sample sample);

/* A sender's patience runs only while it waits, so no offer of these is withdrawn. */
void pass_in_step(struct piece out, struct piece in);
void pass_samples(struct ends ends);

/* Has `out` and the device ring mapped, and makes up for offers that were withdrawn. */
void warm_up(struct ends ends);

/* Longer than a sender waits. */
static inline void be_late(void)
{
    usleep(40 * 1000);
}

/* If set, it runs just before MPI_Finalize. */
extern void (*last_words)(void);

#endif
