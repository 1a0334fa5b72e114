/* The input is a summary.tsv, and goes on to the report's text, JSON and page. */
#include "analysis/report/output/html.h"
#include "analysis/report/output/json.h"
#include "analysis/report/output/text.h"
#include "analysis/report/sources.h"
#include "common/output_folder.h"
#include "tests/fuzz/scratch.h"

/* A report on a larger job is only slower. */
#define MOST_REPORTED_RANKS 1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scratch_enter();
    scratch_write(OUTPUT_SUMMARY, data, size);
    struct report report;
    struct sketch sketch = {0};
    struct views views = {.to = UINT64_MAX};
    views.list[views.count++] = sketch_begin(&sketch, views.from, views.to);
    if (report_open(&report, OUTPUT_SUMMARY, SELECT_ALL) &&
        report.rank_count <= MOST_REPORTED_RANKS) {
        require(report_read(&report, &views));
        text_print_report(&report, 4);
        json_write_report(&(struct json){.file = stdout}, NULL, &report, JSON_WHOLE);
        html_write(stdout, &report, &sketch);
    }
    sketch_free(&sketch);
    report_free(&report);
    return 0;
}
