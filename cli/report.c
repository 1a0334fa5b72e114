#include "analysis/report/inputs.h"
#include "analysis/report/output/html.h"
#include "analysis/report/output/json.h"
#include "analysis/report/output/output_file.h"
#include "analysis/report/output/perfetto.h"
#include "analysis/report/output/text.h"
#include "analysis/report/sources.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "common/log.h"

#include <stdlib.h>

static bool name_one_file(const char *one, const char *other)
{
    struct file_place places[2];
    return file_place_of(one, &places[0]) && file_place_of(other, &places[1]) &&
           file_places_are_same(&places[0], &places[1]);
}

static bool options_agree(void)
{
    if (options.html != NULL && options.perfetto != NULL &&
        name_one_file(options.html, options.perfetto)) {
        log_error("--html and --perfetto both name '%s'; give each its own file", options.html);
        return false;
    }
    if (options.from >= options.to) {
        log_error("--to must be later than --from");
        return false;
    }
    return true;
}

static bool spares_inputs(const struct report *report, const char *flag, const char *path)
{
    if (path != NULL && inputs_include(report, path)) {
        log_error("%s '%s' would write over the job's own trace or summary; name another file",
                  flag, path);
        return false;
    }
    return true;
}

static bool open_files(const struct report *report, struct output_file *page,
                       struct output_file *export)
{
    if (options.perfetto != NULL && !report->has_trace) {
        log_error("a summary has no timeline for --perfetto; run the job with --record trace");
        return false;
    }
    return spares_inputs(report, "--html", options.html) &&
           spares_inputs(report, "--perfetto", options.perfetto) &&
           (options.html == NULL || output_file_open(page, options.html)) &&
           (options.perfetto == NULL || output_file_open(export, options.perfetto));
}

static bool read_into_files(struct report *report, FILE *page, FILE *export)
{
    struct views views = {.from = options.from, .to = options.to};
    struct sketch sketch = {0};
    struct perfetto perfetto;
    if (page != NULL) {
        views.list[views.count++] = sketch_begin(&sketch, views.from, views.to);
    }
    if (export != NULL) {
        views.list[views.count++] = perfetto_begin(&perfetto, export);
    }
    report->history_limit = options.history_limit;
    bool is_sound = report_read(report, &views);
    if (is_sound && page != NULL) {
        html_write(page, report, &sketch);
    }
    if (export != NULL) {
        perfetto_end(&perfetto);
    }
    sketch_free(&sketch);
    return is_sound;
}

int command_report(char **operands)
{
    if (!options_agree()) {
        return EXIT_USAGE;
    }
    struct report report;
    struct selection selection = {options.from, options.to, options.phase};
    struct output_file page = {0};
    struct output_file export = {0};
    bool was_read = report_open(&report, operands[0], selection) &&
                    open_files(&report, &page, &export) &&
                    read_into_files(&report, page.stream, export.stream);
    bool was_written = output_file_close(&page, was_read);
    was_written &= output_file_close(&export, was_read);
    if (was_read && options.json) {
        json_write_report(&(struct json){.file = stdout}, NULL, &report, JSON_WHOLE);
    } else if (was_read) {
        text_print_report(&report, options.top);
    }
    report_free(&report);
    return was_read && was_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
