/* How parents learn that the job they spawned has the layer, without sending it anything. The root
 * gives the children a token in their environment, and their layer publishes it as a service name.
 */
#ifndef INTERCEPT_CORE_SPAWN_TOKEN_H
#define INTERCEPT_CORE_SPAWN_TOKEN_H

#include <stdbool.h>
#include <stdint.h>

/* In hexadecimal. It is no setting, and is not passed on to grandchildren. */
#define SPAWN_TOKEN_VARIABLE "_MPIFERRY_SPAWN_TOKEN"

/* Never 0, which stands for none. */
uint64_t spawn_token_new(void);

/* Collective, at the start of a spawned job. Returns its token. */
uint64_t spawn_token_publish(void);

/* The answer is the same in both jobs, for good, once a child has left MPI_Init. */
bool spawn_token_is_published(uint64_t token);

#endif
