/* Sends, receives and probes, in every form. */
#ifndef INTERCEPT_CALLS_MESSAGE_H
#define INTERCEPT_CALLS_MESSAGE_H

#include "intercept/calls/envelope.h"
#include "intercept/mpi/call.h"

struct message_call {
    struct call call;
    struct operand send;
    struct operand receive;
    struct envelope to;
    struct envelope from;
    bool sends;
    bool receives;
    bool replaces; /* `receive` is sent too */
    bool synchronous;
    bool stays_plain;
    bool partitioned;
    int partitions;
    MPI_Message *message;
    struct early_message **early; /* of that message, for its landing to take; may be null */
    bool is_buffered; /* its data are copied, and it is the send half of an MPI_Isendrecv */
    struct operation **send_half; /* for its receive half to take; may be null */
    int *found;
};

int on_message(struct message_call *message);
int on_matched_receive(struct message_call *message);
int on_probe(struct message_call *probe);

#endif
