/* The flags that are also variables, which is how they reach the library. */
#ifndef COMMON_SETTINGS_TABLE_H
#define COMMON_SETTINGS_TABLE_H

#include "common/flag.h"

extern const struct flag settings_table[];
extern const size_t settings_count;

/* What the variable holds; null if it is unset or empty. */
const char *setting_given(const struct flag *setting);

#endif
