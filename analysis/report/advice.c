#include "analysis/report/advice.h"

#include "analysis/memory.h"
#include "analysis/report/call_names.h"
#include "analysis/report/history/analyses.h"
#include "analysis/report/words.h"
#include "analysis/threads.h"

#define KEEP_ON_GPU "Keep the data on the GPU; --log protocols says why they pass through the host."

/* For blocking calls. */
static const char *const usual[LOSS_COUNT] = {
    [WAIT_LATE_SENDER] = "Send earlier, or post MPI_Irecv and compute before the wait.",
    [WAIT_LATE_RECEIVER] = "Post the receive earlier with MPI_Irecv, or send with MPI_Isend.",
    [WAIT_COLLECTIVE] = "Even out the work before it, or overlap it with the non-blocking form.",
    [WAIT_FENCE] = "Even out the work before it, or synchronise only neighbours (MPI_Win_post).",
    [WAIT_LOCK] = "Hold the lock for less time, or use shared locks and atomic calls.",
    [LOSS_STAGING] = "Send fewer bytes, or start transfers together; try a CUDA-aware MPI.",
    [LOSS_SHARED_GPU] =
        "Start MPS before the job (nvidia-cuda-mps-control -d), or give each rank its own GPU.",
    [LOSS_UNFINISHED] = "See what each rank was doing with mpiferry recover.",
    [LOSS_PAGEABLE] = "Raise --pinned-limit, keep less in flight, or receive sooner.",
    [LOSS_SMALL_MESSAGES] = "Gather the data into fewer, larger calls.",
    [LOSS_GPU_IDLE] = "Launch kernels that do not need these data before the call.",
    [LOSS_MPI_TIME] = "Call it less often or with less data, or overlap it with other work.",
    [LOSS_IMBALANCE] = "Give that rank less work, or see whether it shares a core or a GPU.",
};

static const char *advice_on_staging(const struct report *report, const struct site *site)
{
    struct call_traits traits = call_traits_of(site->call);
    if (report_has_setting(report, "--off-node=on")) {
        return "Run without --off-node, which keeps the data from staying on the GPU.";
    }
    if (report->has_nodes || traits.activity == ACTIVITY_OTHER_MPI) {
        return usual[LOSS_STAGING];
    }
    if (traits.activity == ACTIVITY_COLLECTIVE) {
        return "Exchange these data as messages, which can stay on the GPU, or try a CUDA-aware "
               "MPI.";
    }
    return report_has_setting(report, "--short-cuts=off")
               ? "Run without --short-cuts off, which keeps the data from staying on the GPU."
               : KEEP_ON_GPU;
}

/* A program may have taken the usual advice already. */
static const char *advice_on(const struct report *report, const struct finding *finding)
{
    const struct costs *costs = &finding->site->costs;
    bool completes = call_traits_of(finding->site->call).completes_requests;
    bool is_posted =
        finding->culprit_site != NULL && call_traits_of(finding->culprit_site->call).posts_receive;
    int kind = (int)finding->kind;
    if (kind == WAIT_LATE_SENDER && completes) {
        return "Send earlier, or move work that does not need these data before the wait.";
    }
    if (kind == WAIT_LATE_RECEIVER && completes) {
        return is_posted ? "Post that receive earlier, or wait for the send later."
                         : "Post the receive earlier with MPI_Irecv, or wait for the send later.";
    }
    if (kind == WAIT_LATE_RECEIVER && is_posted) {
        return "Post that receive earlier, or send with MPI_Isend.";
    }
    if (kind == WAIT_COLLECTIVE && completes) {
        return "Even out the work before the collective starts, or wait for it later.";
    }
    /* A summary does not tell the copies from the rest. */
    bool is_staging =
        kind == LOSS_MPI_TIME && !report->has_trace && costs->host_staged_time > costs->time / 2;
    return kind == LOSS_STAGING || is_staging ? advice_on_staging(report, finding->site)
                                              : usual[kind];
}

static bool is_noticeable(const struct report *report, uint64_t gain)
{
    return gain > report->run_time / 1000;
}

static uint64_t part_of(uint64_t gain, uint64_t part, uint64_t whole)
{
    return part < whole ? (uint64_t)((unsigned __int128)gain * part / whole) : gain;
}

/* Null if the largest root cause lies inside MPI, where there is no work to share out. */
static const struct share *uneven_work(const struct report *report)
{
    const struct share *cause = report->root_causes.count > 0 ? report->root_causes.items[0] : NULL;
    return cause != NULL && 2 * nearest(cause->delay_cost.inside) < share_delay_cost(cause) ? cause
                                                                                            : NULL;
}

/* Waits go by evening out the work or by overlapping them. A program with nothing else to do can
 * only do the first, so that is preferred. True if it is. */
static bool predict_for_wait(struct finding *finding, const struct report *report,
                             const struct history *history)
{
    uint64_t by_evening = part_of(what_if_gain(history, CHANGE_EVEN_LOAD, NULL), finding->lost,
                                  costs_waiting(&report->total));
    uint64_t by_overlap = part_of(what_if_gain(history, CHANGE_NO_WAITS, finding->site),
                                  finding->lost, costs_waiting(&finding->site->costs));
    bool evens = (int)finding->kind != WAIT_LOCK && is_noticeable(report, by_evening) &&
                 2 * by_evening >= by_overlap && uneven_work(report) != NULL;
    finding->gain = evens ? by_evening : by_overlap;
    return evens;
}

static void predict(struct finding *finding, const struct report *report,
                    const struct history *history)
{
    if (finding->kind == LOSS_STAGING) {
        finding->gain = what_if_gain(history, CHANGE_NO_STAGING, NULL);
    } else if (finding->kind == LOSS_IMBALANCE) {
        finding->gain = part_of(what_if_gain(history, CHANGE_EVEN_LOAD, NULL), finding->lost,
                                smaller(report->imbalance.lost, costs_waiting(&report->total)));
    } else {
        finding->gain = part_of(what_if_gain(history, CHANGE_NO_TIME, finding->site), finding->lost,
                                costs_without_waits(&finding->site->costs).inside);
    }
}

struct advice_task {
    struct report *report;
    const struct history *history;
};

static void advise(void *data, size_t index)
{
    const struct report *report = ((const struct advice_task *)data)->report;
    const struct history *history = ((const struct advice_task *)data)->history;
    struct finding *finding = &report->findings.items[index];
    bool is_wait = (int)finding->kind < WAIT_KIND_COUNT;
    bool evens = false;
    finding->has_gain = report->has_whole_history && finding->lost > 0 &&
                        (is_wait || finding->kind == LOSS_STAGING || finding->kind > LOSS_PAGEABLE);
    if (finding->has_gain && is_wait) {
        evens = predict_for_wait(finding, report, history);
    } else if (finding->has_gain) {
        predict(finding, report, history);
    }
    finding->gain = is_noticeable(report, finding->gain) ? finding->gain : 0;
    if (evens) {
        const struct share *cause = uneven_work(report);
        finding->advice = new_text("Even out the work, starting with rank %d's before %s.",
                                   cause->rank, site_words(cause->site).text);
    } else {
        finding->advice = new_text("%s", advice_on(report, finding));
    }
}

/* Each gain takes a replay of the run. */
void advice_give(struct report *report, const struct history *history)
{
    threads_share(report->findings.count, advise, &(struct advice_task){report, history});
}
