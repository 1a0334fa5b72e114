/* Sends, receives and probes, in every form. */
#ifndef INTERCEPT_CALLS_MESSAGE_H
#define INTERCEPT_CALLS_MESSAGE_H

#include "intercept/p2p/message_call.h"

int on_message(struct message_call *message);
int on_matched_receive(struct message_call *message);
int on_probe(struct message_call *probe);

#endif
