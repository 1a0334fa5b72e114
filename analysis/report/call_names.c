#include "analysis/report/call_names.h"

#include <string.h>
#include <strings.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool has_any(const char *name, const char *const *parts)
{
    for (; *parts != NULL; parts++) {
        if (strcasestr(name, *parts) != NULL) {
            return true;
        }
    }
    return false;
}

static enum activity activity_of(const char *name)
{
    if (has_any(name, WORDS("_file_", "_comm_", "_type_", "_local", "_get_count"))) {
        return has_any(name, WORDS("_win_")) ? ACTIVITY_ONE_SIDED : ACTIVITY_OTHER_MPI;
    }
    if (call_is_get(name) ||
        has_any(name, WORDS("_win_", "_put", "_rput", "accumulate", "_fetch_", "_and_swap"))) {
        return ACTIVITY_ONE_SIDED;
    }
    if (has_any(name,
                WORDS("barrier", "bcast", "gather", "scatter", "reduce", "alltoall", "scan"))) {
        return ACTIVITY_COLLECTIVE;
    }
    return has_any(name, WORDS("send", "recv", "probe", "_wait", "_test", "_start", "_request_"))
               ? ACTIVITY_POINT_TO_POINT
               : ACTIVITY_OTHER_MPI;
}

struct call_traits call_traits_of(const char *name)
{
    if (strncasecmp(name, "MPI_", 4) != 0 && strncasecmp(name, "MPIX_", 5) != 0) {
        return (struct call_traits){.activity = ACTIVITY_RANGE};
    }
    return (struct call_traits){
        .activity = activity_of(name),
        .is_mpi = true,
        .is_setup =
            has_any(name, WORDS("mpi_init", "mpi_finalize", "session_init", "session_finalize")),
        .is_probe = has_any(name, WORDS("probe")),
        .may_await_message =
            has_any(name, WORDS("recv", "probe", "mpi_wait", "mpi_test", "get_status")),
        .may_await_lock = has_any(name, WORDS("win_lock", "win_unlock", "win_flush")),
        .is_unlock = has_any(name, WORDS("win_unlock")),
        .is_file_access =
            has_any(name, WORDS("file_read", "file_iread", "file_write", "file_iwrite")) &&
            !has_any(name, WORDS("_end")),
        .is_among_subgroup = has_any(name, WORDS("_group")),
    };
}

bool call_role_of(const char *name, enum role *role)
{
    struct call_traits traits = call_traits_of(name);
    if (traits.is_file_access) {
        *role = ROLE_FILE;
    } else if (traits.activity == ACTIVITY_OTHER_MPI || has_any(name, WORDS("_init", "_win_"))) {
        return false;
    } else if (traits.activity == ACTIVITY_COLLECTIVE) {
        *role = ROLE_COLLECTIVE;
    } else if (traits.activity == ACTIVITY_ONE_SIDED) {
        *role = ROLE_ONE_SIDED;
    } else if (has_any(name, WORDS("send", "recv"))) {
        *role = has_any(name, WORDS("send")) ? ROLE_SENT : ROLE_RECEIVED;
    } else {
        *role = ROLE_PERSISTENT;
        return has_any(name, WORDS("_start"));
    }
    return true;
}

bool call_is_get(const char *name)
{
    const char *const *names = WORDS("MPI_Get", "MPI_Get_c", "MPI_Rget", "MPI_Rget_c", "mpi_get_");
    for (; *names != NULL; names++) {
        if (strcasecmp(name, *names) == 0) {
            return true;
        }
    }
    return false;
}
