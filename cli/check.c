#include "analysis/check/check.h"
#include "cli/commands.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_count(uint64_t count, const char *noun, const char *after)
{
    printf("%" PRIu64 " %s%s%s", count, noun, count == 1 ? "" : "s", after);
}

static void print_limits(const struct archive *archive, const struct verdict *verdict)
{
    const char *lead = "The trace is ";
    for (enum gap gap = 0; gap < GAP_COUNT; gap++) {
        if (archive->has_gap[gap]) {
            printf("%s%s", lead, gap_names[gap]);
            lead = " and ";
        }
    }
    if (!archive_is_whole(archive)) {
        printf(", so records may lack their partners: ");
        print_count(verdict->excused, "such case", ".\n");
    }
    if (verdict->inexact > 0) {
        print_count(verdict->inexact, "receive", " truncated or of unknown size.\n");
    }
    if (verdict->freed > 0) {
        print_count(verdict->freed, "request", " left open by MPI_Request_free.\n");
    }
}

int command_check(char **operands)
{
    struct archive archive;
    struct verdict verdict;
    bool was_read = archive_open(&archive, operands[0]) && check_archive(&archive, &verdict);
    if (was_read) {
        print_limits(&archive, &verdict);
        if (verdict.problems == 0) {
            printf("ok: ");
        } else {
            print_count(verdict.problems, "problem", ": ");
        }
        print_count(archive.definitions.rank_count, "rank", ", ");
        print_count(verdict.events, "event", ", ");
        print_count(verdict.messages, "message", ", ");
        print_count(verdict.collectives, "collective call", ", ");
        print_count(verdict.accesses, "one-sided operation", ", ");
        printf("%" PRIu64 " GPU %s\n", verdict.copies, verdict.copies == 1 ? "copy" : "copies");
    }
    archive_close(&archive);
    return was_read && verdict.problems == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
