/* Scenes on two ranks, which survive any error that MPI returns and check all data for which it
 * returns none. trials.c plays them while the driver fails. */
#ifndef TESTS_PROGRAMS_FAULTS_FAULTS_H
#define TESTS_PROGRAMS_FAULTS_FAULTS_H

#include "tests/programs/support/piece.h"

enum {
    PLAYS_TO_WARM = 6 /* by then an allocation has been remembered, exported, mapped and used */
};

struct scene {
    const char *name;
    enum kind from, to;
    enum shape shape;
    int bytes;
    int form; /* the family's own */
};

struct props {
    const struct scene *scene;
    struct buffer out, in; /* of the scene's two kinds */
    int number;            /* of the play, and so of its data */
    MPI_Win window;
    MPI_File file;
};

struct family {
    const struct scene *scenes;
    int count;
    void (*play)(struct props *props);
    void (*set_up)(struct props *props); /* these two may be null */
    void (*clear_up)(struct props *props);
};

void family_try(const struct family *family);

/* From rank 0 to rank 1, often enough to open the short cut that suits it. */
void warm_up(struct piece piece);

/* Counts the error, if it is one. */
bool fails(int code);

/* Collective: whether any rank has counted an error in this play. */
bool any_has_failed(void);

/* The scene's piece at the start of a buffer. */
struct piece piece_of(const struct props *props, struct buffer buffer);

/* The same data in host memory, with which a rank joins a call that it could not enter. */
#define MODEL(piece) (piece).buffer.model, (piece).count, shape_types[(piece).shape]

/* After an error a piece's own bytes may be anything, so the model takes them. Not so its gaps. */
void piece_excuse(struct piece piece);

#endif
