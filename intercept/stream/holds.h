/* MPI objects that queued calls will use. The MPI has not seen those calls yet, so if the program
 * frees such an object, the layer puts that off. A handle is given as a number. */
#ifndef INTERCEPT_STREAM_HOLDS_H
#define INTERCEPT_STREAM_HOLDS_H

#include <stdbool.h>
#include <stdint.h>

/* False when memory is short. */
bool hold_take(uintptr_t handle);
void hold_drop(uintptr_t handle);

/* If the object is held: true, and `free_later` is called once the last hold is dropped. */
bool hold_puts_off(uintptr_t handle, void (*free_later)(uintptr_t handle));

void hold_await_end(uintptr_t handle);

#endif
