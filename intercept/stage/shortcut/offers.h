/* Parcels whose data stay in device memory until the receiver copies them. Their sends end when it
 * has, or when the sender has lost patience and moved the data to the spill. */
#ifndef INTERCEPT_STAGE_SHORTCUT_OFFERS_H
#define INTERCEPT_STAGE_SHORTCUT_OFFERS_H

#include "intercept/stage/shortcut/parcel.h"

extern atomic_int offer_count;

/* Under the sender's lock: queues a copy into the device ring, after which the GPU marks the card.
 * False if that cannot be done. */
bool offers_pack(struct slot_card *card, struct memory home, const struct stretch *data, char *row);

/* Under the sender's lock: until those copies are done. */
void offers_await_packs(void);

/* As parcel_send. */
bool offers_follow(struct parcel *parcel, MPI_Request *request);

/* Under the sender's lock: stops following an offer whose call has failed, and withdraws it if the
 * receiver may know of it. */
void offers_recall(struct parcel *parcel);

/* The program is waiting for this one, so its patience starts to run. */
void offers_urge(struct parcel *parcel);

/* It is withdrawn at the next chance. */
void offers_hurry(struct parcel *parcel);

/* Until an offer that has been urged has ended. */
void offers_await(const struct parcel *parcel);

/* Ends those that can end. */
void offers_advance(void);

/* Withdraws all that are unclaimed, before this rank's memory goes. */
void offers_finish(void);

#endif
