/* Carrying an access to GPU memory, or to any memory of a window that stands in. */
#ifndef INTERCEPT_ONESIDED_CARRY_H
#define INTERCEPT_ONESIDED_CARRY_H

#include "intercept/onesided/access.h"
#include "intercept/onesided/window.h"

/* The target is host memory of a dynamic window, which is for the MPI to reach. */
#define CARRY_DECLINED (-1)
/* The target spans kinds of memory, and nothing has been touched. */
#define CARRY_MIXED (-2)

/* False if the access is surely the MPI's. May wait until the target is ready for it. */
bool carry_is_wanted(struct window *window, const struct access *access);

/* Returns MPI_SUCCESS, one of those two or, after logging the cause, an error class that is yet to
 * be raised. The access is complete at the next ferry_await, or at once if the call has a request.
 */
int carry(struct window *window, const struct access *access, struct access_uses uses,
          struct call *call);

#endif
