/* Communicators and windows, as the journal knows them. */
#include "trace/journal/files.h"
#include "trace/policy.h"

#include <string.h>

static bool is_within_job(struct trace_members members)
{
    for (uint32_t i = 0; i < members.count; i++) {
        if (members.ranks[i] < 0 || members.ranks[i] >= policy.job_size) {
            return false;
        }
    }
    return true;
}

static uint32_t define_group(struct trace_members members)
{
    return members.count == 0 ? TRACE_NO_ID
                              : journal_define_once(DEFINE_GROUP, NULL, members.ranks,
                                                    members.count * sizeof *members.ranks);
}

uint32_t trace_define_comm(uint64_t key, uint32_t parent, struct trace_members local,
                           struct trace_members remote)
{
    /* The processes of another job have no locations in this trace. */
    if (!trace_is_on || local.count == 0 || !is_within_job(local) || !is_within_job(remote)) {
        return TRACE_NO_ID;
    }
    uint64_t values[4] = {key, parent, define_group(local), define_group(remote)};
    if (journal_keeps_totals_only()) {
        /* Totals need only the members, so a loop that makes communicators takes no more room. */
        values[0] = 0;
        values[1] = TRACE_NO_ID;
        return journal_define_once(DEFINE_COMM, values, NULL, 0);
    }
    return journal_define(DEFINE_COMM, values, NULL, 0);
}

uint32_t trace_define_window(uint32_t comm)
{
    return trace_is_on && comm != TRACE_NO_ID && !journal_keeps_totals_only()
               ? journal_define(DEFINE_WINDOW, (uint64_t[4]){comm}, NULL, 0)
               : TRACE_NO_ID;
}

static void define_name(enum definition_type type, uint32_t handle, const char *name)
{
    if (trace_is_on && handle != TRACE_NO_ID && name != NULL && !journal_keeps_totals_only()) {
        journal_define(type, (uint64_t[4]){handle}, name, strlen(name) + 1);
    }
}

void trace_name_comm(uint32_t comm, const char *name)
{
    define_name(DEFINE_COMM_NAME, comm, name);
}

void trace_name_window(uint32_t window, const char *name)
{
    define_name(DEFINE_WINDOW_NAME, window, name);
}
