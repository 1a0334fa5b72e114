#include "analysis/mpi_name.h"

#include <string.h>
#include <strings.h>

/* The text after the first of these beginnings that it has, or null. */
static const char *after_any(const char *text, const char *const *beginnings)
{
    for (; *beginnings != NULL; beginnings++) {
        if (strncasecmp(text, *beginnings, strlen(*beginnings)) == 0) {
            return text + strlen(*beginnings);
        }
    }
    return NULL;
}

const char *mpi_name_stem(const char *name)
{
    return after_any(name, WORDS("MPI_", "MPIX_"));
}

/* Large counts and Fortran add these to a name. */
static bool is_only_decoration(const char *rest)
{
    rest = after_any(rest, WORDS("_c", ""));
    rest = after_any(rest, WORDS("_f08ts", "_f08", "_f", ""));
    return rest[strspn(rest, "_")] == '\0';
}

bool mpi_name_is(const char *name, const char *const *stems)
{
    const char *stem = mpi_name_stem(name);
    for (; stem != NULL && *stems != NULL; stems++) {
        const char *rest = after_any(stem, WORDS(*stems));
        if (rest != NULL && is_only_decoration(rest)) {
            return true;
        }
    }
    return false;
}
