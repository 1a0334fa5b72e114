/* Prints what doctor found. */
#include "cli/doctor/examination.h"
#include "cli/options.h"

#include <stdio.h>
#include <string.h>

#define ROW_START "%-24s %-29s"

static const char *const shown[FINDING_COUNT] = {"-",     "works", "crashes",
                                                 "hangs", "wrong", "error"};

static const struct row *row_at(const struct examination *examination, int family, int memory)
{
    return &examination->rows[memory * FAMILY_OTHER + family];
}

static void print_facts(const struct examination *examination)
{
    const char(*facts)[FACT_SIZE] = examination->facts;
    printf("MPI       ");
    for (const char *at = facts[FACT_MPI]; *at != '\0'; at++) {
        if (at[0] != ' ' || at[1] != ' ') {
            putchar(*at);
        }
    }
    printf(" (%s)\n", facts[FACT_LIBRARY]);
    printf("launcher  %s (%s ranks on %s node%s)\n", options.launcher, facts[FACT_RANKS],
           facts[FACT_NODES], examination->diagnosis.nodes == 1 ? "" : "s");
    if (facts[FACT_SETTING][0] != '\0') {
        printf("settings  %s\n", facts[FACT_SETTING]);
    }
    if (facts[FACT_CUDA][0] != '\0') {
        printf("driver    %s, for CUDA %s\n", facts[FACT_DRIVER], facts[FACT_CUDA]);
    }
    printf("GPU       %s%s\n",
           examination_has_gpu(examination) ? facts[FACT_GPU] : "none: ", facts[FACT_NO_GPU]);
}

/* Kinds of memory that fared alike share a line, as far as it has room. */
static void print_family(const struct examination *examination, int family)
{
    const uint8_t(*findings)[PROBED_SIZE_COUNT] = examination->diagnosis.findings[family];
    unsigned left = 0;
    for (int memory = 0; memory < PROBED_MEMORY_COUNT; memory++) {
        left |= (unsigned)(row_at(examination, family, memory)->state != ROW_UNWANTED) << memory;
    }
    for (const char *name = family_names[family]; left != 0; name = "") {
        int first = __builtin_ctz(left);
        unsigned alike = 0;
        char kinds[64] = "";
        for (int memory = first; memory < PROBED_MEMORY_COUNT; memory++) {
            if ((left & 1U << memory) &&
                memcmp(findings[memory], findings[first], PROBED_SIZE_COUNT) == 0) {
                size_t used = strlen(kinds);
                snprintf(kinds + used, sizeof kinds - used, "%s%s", used > 0 ? "," : "",
                         probed_memory_names[memory]);
                alike |= 1U << memory;
            }
        }
        left &= ~alike;
        bool is_all = alike == (1U << PROBED_MEMORY_COUNT) - 1;
        printf(ROW_START, name, is_all ? "all" : kinds);
        for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
            printf(" %7s", shown[findings[first][size]]);
        }
        putchar('\n');
    }
}

/* One line for each different way in which a family failed. */
static void print_failures(const struct examination *examination, int family, bool *is_first)
{
    for (int memory = 0; memory < PROBED_MEMORY_COUNT; memory++) {
        const char *detail = row_at(examination, family, memory)->detail;
        bool is_new = detail[0] != '\0';
        for (int earlier = 0; earlier < memory; earlier++) {
            is_new &= strcmp(detail, row_at(examination, family, earlier)->detail) != 0;
        }
        if (!is_new) {
            continue;
        }
        printf("%s  %s (%s", *is_first ? "\nWhat went wrong:\n" : "", family_names[family],
               probed_memory_names[memory]);
        for (int later = memory + 1; later < PROBED_MEMORY_COUNT; later++) {
            if (strcmp(detail, row_at(examination, family, later)->detail) == 0) {
                printf(",%s", probed_memory_names[later]);
            }
        }
        printf("): %s\n", detail);
        *is_first = false;
    }
}

void print_findings(const struct examination *examination)
{
    print_facts(examination);
    printf("\n" ROW_START, "family", "memory");
    for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
        printf(" %7s", probed_size_names[size]);
    }
    putchar('\n');
    for (int family = 0; family < FAMILY_OTHER; family++) {
        print_family(examination, family);
    }
    puts(
        "wrong: wrong data.  error: an MPI error.  -: not tried; a row ends at its first failure.");
    if (examination->shortfall[0] != '\0') {
        printf("Some rows are unfinished, since %s\n", examination->shortfall);
    }
    bool is_first = true;
    for (int family = 0; family < FAMILY_OTHER; family++) {
        print_failures(examination, family, &is_first);
    }
}
