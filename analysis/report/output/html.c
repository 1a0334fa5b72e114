#include "analysis/report/output/html.h"

#include "analysis/report/output/html_timeline.h"
#include "analysis/report/output/json.h"
#include "analysis/report/output/page_sources.h"

#include <string.h>

/* With the limits of the sketch, these keep the page below 10 MB. */
#define MOST_ROWS 1024
#define MOST_MATRIX_SIDE 128
#define MOST_MATRIX_CELLS 20000
#define LONGEST_TEXT 300

static int ranks_per_cell(const struct report *report)
{
    int side = report->flows.count > MOST_MATRIX_CELLS ? MOST_MATRIX_SIDE / 2 : MOST_MATRIX_SIDE;
    return report->rank_count <= side ? 1 : (report->rank_count + side - 1) / side;
}

static void write_data(FILE *file, const struct report *report, const struct sketch *sketch)
{
    struct json json = {.file = file, .longest_text = LONGEST_TEXT};
    struct json_limits limits = {MOST_ROWS, ranks_per_cell(report)};
    json_open(&json, NULL, '{');
    json_number(&json, "ranksPerCell", (uint64_t)limits.ranks_per_cell);
    json_number(&json, "siteCount", report->sites.count);
    json_number(&json, "communicatorCount", report->comms.count);
    json_number(&json, "rootCauseCount", report->root_causes.count);
    json_number(&json, "pathCount", report->critical_path.count);
    json_number(&json, "kernelCount", report->kernels.count);
    json_number(&json, "phaseCount", report->phases.count);
    json_write_report(&json, "report", report, limits);
    html_write_timeline(&json, report, sketch);
    json_close(&json, '}');
}

/* Copies the markup up to a mark, and returns what follows the mark. */
static const char *copy_until(FILE *file, const char *markup, const char *mark)
{
    const char *found = strstr(markup, mark);
    fwrite(markup, 1, (size_t)(found - markup), file);
    return found + strlen(mark);
}

void html_write(FILE *file, const struct report *report, const struct sketch *sketch)
{
    const char *rest = copy_until(file, page_markup, "/*STYLES*/");
    fputs(page_styles, file);
    rest = copy_until(file, rest, "/*DATA*/");
    write_data(file, report, sketch);
    rest = copy_until(file, rest, "/*SCRIPT*/");
    fputs(page_script, file);
    fputs(rest, file);
}
