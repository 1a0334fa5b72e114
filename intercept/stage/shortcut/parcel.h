/* One message on its way to a neighbour by a short cut, as its sender sees it. */
#ifndef INTERCEPT_STAGE_SHORTCUT_PARCEL_H
#define INTERCEPT_STAGE_SHORTCUT_PARCEL_H

#include "intercept/mpi/call.h"
#include "intercept/stage/shortcut/slots.h"

struct parcel {
    struct slot_use *slot; /* null once it is let go */
    enum path path;
    struct memory memory;
    struct stretch data; /* of an offer: its bytes in a row */
    bool may_have_left;  /* the descriptor has been, or is being, given to the MPI */
    bool is_awaited;     /* probably, since its descriptor has left in a blocking send */
    bool is_filled;
    bool has_failed;

    /* Of an offer that has been posted. */
    struct parcel *next;
    uint64_t patience;
    _Atomic uint64_t deadline; /* 0 until the program waits */
    MPI_Request descriptor_request;
    MPI_Request request; /* a generalised one, which ends when the buffer is the program's again */
    bool is_settled;
    atomic_bool is_done;
};

/* Null if the message must take the plain path. The data's layout must last until parcel_fill. */
struct parcel *parcel_new(const struct label *label, struct memory memory, struct stretch data,
                          bool blocking);

uint64_t parcels_made(enum path path);

/* What the MPI is to send. */
struct operand parcel_descriptor(const struct parcel *parcel);

/* Copies the data to the shared ring, if they go that way and are not there yet. The receiver
 * uploads the first chunks meanwhile if it has the descriptor. False if that fails. */
bool parcel_fill(struct parcel *parcel);

/* The descriptor has been given to the MPI. Without a request this waits until the buffer is free.
 * With one, an offer swaps it for a request of its own. False if a copy failed. */
bool parcel_send(struct parcel *parcel, MPI_Request *request);

/* Null is allowed. */
void parcel_free(struct parcel *parcel);

#endif
