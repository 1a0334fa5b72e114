/* Which transfers stay within one node, where they need not pass through host memory. */
#include "analysis/report/replay/state.h"

void nodes_find(struct replay *replay)
{
    struct report *report = replay->report;
    const struct process *first = NULL;
    size_t cursor = 0;
    for (const struct process *process;
         (process = map_next(&replay->definitions->processes, &cursor)) != NULL;) {
        if (process->rank >= 0) {
            first = first != NULL ? first : process;
            report->ranks[process->rank].node = process->node_id;
            report->has_nodes |= process->node_id != first->node_id;
        }
    }
    replay->has_other_nodes = report->has_nodes || report_has_setting(report, "--off-node=on");
}

bool peer_is_off_node(const struct replay *replay, const struct track *track,
                      const struct process *peer)
{
    return replay->has_other_nodes && (!replay->report->has_nodes || peer == NULL ||
                                       peer->node_id != track->location->process->node_id);
}

static bool has_two_nodes(const struct comm *comm)
{
    const struct process *first = NULL;
    for (size_t side = 0; side < COUNT_OF(comm->groups) && comm->groups[side] != NULL; side++) {
        for (uint32_t i = 0; i < comm->groups[side]->size; i++) {
            const struct process *member = comm->groups[side]->members[i];
            first = first != NULL ? first : member;
            if (member != NULL && member->node_id != first->node_id) {
                return true;
            }
        }
    }
    return false;
}

bool comm_spans_nodes(struct replay *replay, const struct comm *comm)
{
    if (comm == NULL || !replay->report->has_nodes) {
        return replay->has_other_nodes;
    }
    struct {
        bool is_known;
        bool spans;
    } *answer = map_ensure(&replay->spanning_comms, comm->is.id, sizeof *answer);
    answer->spans = answer->is_known ? answer->spans : has_two_nodes(comm);
    answer->is_known = true;
    return answer->spans;
}
