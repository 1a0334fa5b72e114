#include "analysis/report/cuda_failures.h"

#include "analysis/memory.h"
#include "analysis/report/words.h"
#include "common/smaller.h"

#include <string.h>

#define MOST_SHOWN 10

/* Those of one source line with one error. */
struct cuda_failure {
    const struct site *site;
    const char *error;
    size_t order;
    int lowest_rank;
    uint64_t count;
};

void cuda_failures_add(struct report *report, const struct site *site, const char *error, int rank)
{
    size_t known = report->cuda_failure_map.count;
    uint64_t key = hash_bytes((uintptr_t)site, error, strlen(error));
    struct cuda_failure *failure = map_ensure(&report->cuda_failure_map, key, sizeof *failure);
    if (failure->count == 0) {
        *failure = (struct cuda_failure){site, error, known, rank, 0};
    }
    failure->lowest_rank = rank < failure->lowest_rank ? rank : failure->lowest_rank;
    failure->count++;
}

static const char *advice_for(const struct site *site)
{
    if (strstr(site->call, "IpcOpenMemHandle") != NULL) {
        return "See that this rank has received the handle of another process, or let "
               "MPI_Win_allocate_shared share the array (info mpiferry_memory=device).";
    }
    return "Check the result of this call, unless the program expects it to fail.";
}

static struct finding finding_of(const struct cuda_failure *failure)
{
    return (struct finding){
        .kind = LOSS_CUDA_FAILURE,
        .site = failure->site,
        .rank = failure->lowest_rank,
        .culprit_rank = NO_RANK,
        .text = new_text("%s failed with %s: %s call%s %d.", site_words(failure->site).text,
                         failure->error, count_words(failure->count).text,
                         failure->count == 1 ? ", on rank" : "s; the lowest rank is",
                         failure->lowest_rank),
        .advice = new_text("%s", advice_for(failure->site)),
    };
}

void cuda_failures_lead_findings(struct report *report)
{
    const struct map *failures = &report->cuda_failure_map;
    size_t shown = smaller(failures->count, MOST_SHOWN);
    if (shown == 0) {
        return;
    }
    need_memory(ARRAY_RESERVE(&report->findings, report->findings.count + shown));
    struct finding *findings = report->findings.items;
    memmove(findings + shown, findings, report->findings.count * sizeof *findings);
    report->findings.count += shown;
    size_t cursor = 0;
    for (const struct cuda_failure *failure; (failure = map_next(failures, &cursor)) != NULL;) {
        if (failure->order < shown) {
            findings[failure->order] = finding_of(failure);
        }
    }
}
