#include "analysis/report/findings.h"

#include "analysis/memory.h"
#include "analysis/report/call_names.h"
#include "analysis/report/words.h"
#include "common/size_text.h"

#include <stdlib.h>
#include <string.h>

#define MOST_FINDINGS 10
#define LEAST_PERCENT_LOST 1
#define LEAST_PERCENT_IMBALANCE 5
#define MANY_CALLS 1000
#define SMALL_BYTES 4096

/* The causes of waiting come first, as in enum wait_kind. */
enum cause {
    CAUSE_STAGING = WAIT_KIND_COUNT,
    CAUSE_GPU_IDLE,
    CAUSE_UNFINISHED,
    CAUSE_PAGEABLE, /* these three name the time that nothing above explains */
    CAUSE_SMALL_MESSAGES,
    CAUSE_MPI_TIME,
    CAUSE_COUNT
};

static const struct {
    const char *kind;
    const char *text; /* follows the site */
    const char *advice;
} causes[CAUSE_COUNT] = {
    [WAIT_LATE_SENDER] = {"late_sender", "waits for late senders",
                          "Send earlier, or post MPI_Irecv and compute before the wait."},
    [WAIT_LATE_RECEIVER] = {"late_receiver", "waits for late receivers",
                            "Post the receive earlier with MPI_Irecv, or send with MPI_Isend."},
    [WAIT_COLLECTIVE] = {"collective_wait", "waits for ranks that come late",
                         "Even out the work before it, or overlap it with the non-blocking form."},
    [WAIT_FENCE] = {"fence_wait", "waits for ranks that come late",
                    "Even out the work before it, or synchronise only neighbours (MPI_Win_post)."},
    [WAIT_LOCK] = {"lock_wait", "waits for a lock that others hold",
                   "Hold the lock for less time, or use shared locks and atomic calls."},
    [CAUSE_STAGING] = {"staging", "copies GPU buffers for the MPI",
                       "Send fewer bytes, or start transfers together; try a CUDA-aware MPI."},
    [CAUSE_GPU_IDLE] = {"gpu_idle", "runs while the GPU has no work",
                        "Launch kernels that do not need these data before the call."},
    [CAUSE_UNFINISHED] = {"unfinished", "never returned",
                          "See what each rank was doing with mpiferry recover."},
    [CAUSE_PAGEABLE] = {"pageable", "stages through pageable memory",
                        "Raise --pinned-limit, keep less in flight, or receive sooner."},
    [CAUSE_SMALL_MESSAGES] = {"small_messages", "is called often with little data",
                              "Gather the data into fewer, larger calls."},
    [CAUSE_MPI_TIME] = {"mpi_time", "takes time in the MPI",
                        "Call it less often or with less data, or overlap it with other work."},
};

/* The table's advice is for blocking calls. A program may have taken it already. */
static const char *advice_for(const struct finding *finding, enum cause cause)
{
    const struct costs *costs = &finding->site->costs;
    bool completes = call_traits_of(finding->site->call).completes_requests;
    bool is_posted =
        finding->culprit_site != NULL && call_traits_of(finding->culprit_site->call).posts_receive;
    if (cause == (int)WAIT_LATE_SENDER && completes) {
        return "Send earlier, or move work that does not need these data before the wait.";
    }
    if (cause == (int)WAIT_LATE_RECEIVER && completes) {
        return is_posted ? "Post that receive earlier, or wait for the send later."
                         : "Post the receive earlier with MPI_Irecv, or wait for the send later.";
    }
    if (cause == (int)WAIT_LATE_RECEIVER && is_posted) {
        return "Post that receive earlier, or send with MPI_Isend.";
    }
    if (cause == (int)WAIT_COLLECTIVE && completes) {
        return "Even out the work before the collective starts, or wait for it later.";
    }
    /* The MPI's part of a staged call is spent on copies in host memory too. */
    if (cause == CAUSE_MPI_TIME && costs->host_staged_time > costs->time / 2) {
        return "Keep the data on the GPU; --log protocols says why they pass through the host.";
    }
    return causes[cause].advice;
}

static enum cause cause_of_the_rest(const struct costs *costs)
{
    if (costs->pageable_time > costs->time / 2) {
        return CAUSE_PAGEABLE;
    }
    bool are_small = costs->bytes > 0 && costs->bytes / costs->calls < SMALL_BYTES;
    return costs->calls >= MANY_CALLS && are_small ? CAUSE_SMALL_MESSAGES : CAUSE_MPI_TIME;
}

static uint64_t time_lost(const struct costs *costs, enum cause cause)
{
    switch (cause) {
    case CAUSE_STAGING:
        return costs_copying(costs);
    case CAUSE_GPU_IDLE: /* the waits have findings of their own */
        return excess(costs->gpu_idle_time, costs_waiting(costs));
    case CAUSE_UNFINISHED:
        return costs->unfinished_time;
    case CAUSE_PAGEABLE:
    case CAUSE_SMALL_MESSAGES:
    case CAUSE_MPI_TIME:
        return excess(costs->time,
                      costs_waiting(costs) + costs_copying(costs) + costs->unfinished_time);
    default:
        return costs->waits[cause];
    }
}

static bool matters(const struct report *report, uint64_t lost)
{
    return lost > 0 && lost >= report->active_time / 100 * LEAST_PERCENT_LOST;
}

static int rank_losing_most(const struct site *site, enum cause cause)
{
    int rank = NO_RANK;
    uint64_t most = 0;
    for (size_t i = 0; i < site->shares.count; i++) {
        const struct share *share = site->shares.items[i];
        uint64_t lost = cause == CAUSE_UNFINISHED && share->costs.unfinished_calls > 0
                            ? share->costs.unfinished_time + 1
                            : time_lost(&share->costs, cause);
        if (rank == NO_RANK || lost > most || (lost == most && share->rank < rank)) {
            rank = share->rank;
            most = lost;
        }
    }
    return rank;
}

static const struct blame *largest_blame(const struct site *site, enum cause cause)
{
    const struct blame *largest = NULL;
    for (size_t i = 0; i < site->blames.count; i++) {
        const struct blame *blame = site->blames.items[i];
        if ((int)blame->kind == (int)cause && (largest == NULL || blame->time > largest->time)) {
            largest = blame;
        }
    }
    return largest;
}

/* Another finding accounts for `explained` of the time. */
static void add_site_finding(struct report *report, const struct site *site, enum cause cause,
                             uint64_t explained)
{
    const struct costs *costs = &site->costs;
    struct finding finding = {.kind = causes[cause].kind,
                              .lost = excess(time_lost(costs, cause), explained),
                              .site = site,
                              .culprit_rank = NO_RANK};
    if (cause == CAUSE_UNFINISHED ? costs->unfinished_calls == 0 : !matters(report, finding.lost)) {
        return;
    }
    finding.rank = rank_losing_most(site, cause);
    const struct blame *blame = largest_blame(site, cause);
    char *detail;
    if (blame != NULL) {
        finding.culprit_rank = blame->rank;
        finding.culprit_site = blame->site;
        bool stands_out = blame->time >= finding.lost / 4;
        detail = new_text(stands_out ? "%s of it for rank %d's %s"
                                     : "no rank stands out; the most, %s, is for rank %d's %s",
                          percent_words(blame->time, finding.lost).text, blame->rank,
                          site_words(blame->site).text);
    } else if (cause == CAUSE_UNFINISHED) {
        detail = new_text("%s such call%s, the longest on rank %d",
                          count_words(costs->unfinished_calls).text,
                          costs->unfinished_calls == 1 ? "" : "s", finding.rank);
    } else {
        detail = new_text("%s call%s%s%s; rank %d loses most", count_words(costs->calls).text,
                          costs->calls == 1 ? "" : "s", costs->bytes > 0 ? " with a mean of " : "",
                          costs->bytes > 0 ? size_text(costs->bytes / costs->calls).text : "",
                          finding.rank);
    }
    finding.text = new_text("%s %s: %s.", site_words(site).text, causes[cause].text, detail);
    finding.advice = advice_for(&finding, cause);
    free(detail);
    need_memory(ARRAY_PUSH(&report->findings, finding));
}

/* How much a site sets the busiest rank apart. A trace shows the work before each call; a summary
 * shows only where the others stay longer. */
static uint64_t lead_at(const struct site *site, int busiest, bool has_timeline)
{
    struct costs own = {0};
    uint64_t others = site->shares.count;
    for (size_t i = 0; i < site->shares.count; i++) {
        if (site->shares.items[i]->rank == busiest) {
            own = site->shares.items[i]->costs;
            others--;
        }
    }
    if (!has_timeline) {
        return excess(site->costs.time - own.time, own.time * others);
    }
    return excess(own.time_before,
                  others == 0 ? 0 : (site->costs.time_before - own.time_before) / others);
}

/* Null if there is none. It may be MPI_Finalize, which is in no table. */
static const struct site *site_of_largest_lead(const struct report *report, int busiest)
{
    const struct site *largest = NULL;
    uint64_t most = 0;
    size_t cursor = 0;
    for (const struct site *site; (site = map_next(&report->site_map, &cursor)) != NULL;) {
        uint64_t lead = lead_at(site, busiest, !report->ranks[busiest].is_summarised);
        if (lead > most || (lead == most && lead > 0 && site->costs.time > largest->costs.time)) {
            most = lead;
            largest = site;
        }
    }
    return largest;
}

/* Returns the site, if the finding stands for waits there that a summary cannot show. */
static const struct site *add_imbalance(struct report *report)
{
    const struct imbalance *imbalance = &report->imbalance;
    if (imbalance->busiest == NO_RANK || report_lacks_calls(report) ||
        !matters(report, imbalance->lost)) {
        return NULL;
    }
    const struct rank *busiest = &report->ranks[imbalance->busiest];
    uint64_t outside = rank_time_outside(busiest);
    const struct site *site = site_of_largest_lead(report, imbalance->busiest);
    if (site == NULL ||
        outside - imbalance->mean < imbalance->mean / 100 * LEAST_PERCENT_IMBALANCE) {
        return NULL;
    }
    struct finding finding = {
        .kind = "imbalance",
        .lost = imbalance->lost,
        .site = site,
        .rank = imbalance->idlest,
        .culprit_rank = imbalance->busiest,
        .text = new_text(
            "Rank %d spends %s outside MPI, against a mean of %s; %s %s.", imbalance->busiest,
            time_words(outside).text, time_words(imbalance->mean).text,
            busiest->is_summarised ? "the others stay longer in" : "it falls behind most before",
            site_words(site).text),
        .advice = "Give that rank less work, or see whether it shares a core or a GPU.",
    };
    need_memory(ARRAY_PUSH(&report->findings, finding));
    return busiest->is_summarised ? site : NULL;
}

static bool is_unfinished(const struct finding *finding)
{
    return finding->kind == causes[CAUSE_UNFINISHED].kind;
}

/* A call that never returned has lost more than any trace can show. */
static int compare_findings(const void *one, const void *other)
{
    const struct finding *a = one;
    const struct finding *b = other;
    int order = larger_first(is_unfinished(a), is_unfinished(b));
    order = order != 0 ? order : larger_first(a->lost, b->lost);
    return order != 0 ? order : strcmp(a->text, b->text);
}

void findings_make(struct report *report)
{
    const struct site *uneven = add_imbalance(report);
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct site *site = report->sites.items[i];
        /* Such a call only waits for room in the stream's queue, while the stream works. */
        if (call_traits_of(site->call).is_queued) {
            add_site_finding(report, site, CAUSE_UNFINISHED, 0);
            continue;
        }
        for (enum cause cause = 0; cause <= CAUSE_UNFINISHED; cause++) {
            add_site_finding(report, site, cause, 0);
        }
        add_site_finding(report, site, cause_of_the_rest(&site->costs),
                         site == uneven ? report->imbalance.lost : 0);
    }
    ARRAY_SORT(&report->findings, compare_findings);
    while (report->findings.count > MOST_FINDINGS) {
        free(report->findings.items[--report->findings.count].text);
    }
}
