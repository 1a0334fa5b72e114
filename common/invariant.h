/* Checks of the layer's own logic. They cost a branch, and are made with `--assertions on`. */
#ifndef COMMON_INVARIANT_H
#define COMMON_INVARIANT_H

#include "common/settings.h"

_Noreturn void invariant_fail(const char *condition, const char *file, int line);

#define INVARIANT(condition)                                                                       \
    (__builtin_expect(settings.assertions, 0) && !(condition)                                      \
         ? invariant_fail(#condition, __FILE__, __LINE__)                                          \
         : (void)0)

#endif
