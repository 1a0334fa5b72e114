#include "common/invariant.h"

#include "common/log.h"

#include <stdlib.h>

void invariant_fail(const char *condition, const char *file, int line)
{
    log_error("a fault in mpiferry itself: at %s:%d it is not true that %s", file, line, condition);
    abort();
}
