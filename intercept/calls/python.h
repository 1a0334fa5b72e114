/* What a process that runs Python needs. The interpreter's functions are looked up at run time. */
#ifndef INTERCEPT_CALLS_PYTHON_H
#define INTERCEPT_CALLS_PYTHON_H

#include <stdbool.h>

bool python_is_running(void);

/* Sets a variable unless it is set, also in os.environ, which Python has copied at its start. */
void python_set_default(const char *name, const char *value);

#endif
