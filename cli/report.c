#include "analysis/report/inputs.h"
#include "analysis/report/output/html.h"
#include "analysis/report/output/json.h"
#include "analysis/report/output/output_file.h"
#include "analysis/report/output/perfetto.h"
#include "analysis/report/output/text.h"
#include "analysis/report/sources.h"
#include "analysis/report/words.h"
#include "cli/commands.h"
#include "common/log.h"
#include "common/parse.h"
#include "common/spelling.h"

#include <stdlib.h>
#include <string.h>

#define ROWS_ON_A_SCREEN 4
#define MOST_SECONDS 1e9

enum flag {
    FLAG_JSON,
    FLAG_HTML,
    FLAG_PERFETTO,
    FLAG_TOP,
    FLAG_FROM,
    FLAG_TO,
    FLAG_COUNT
};

static const struct {
    const char *name;
    const char *value; /* empty if it takes none */
    const char *help;
} flags[FLAG_COUNT] = {
    [FLAG_JSON] = {"--json", "", "Print every figure as JSON, in place of the text."},
    [FLAG_HTML] = {"--html", "FILE", "Also write a page that needs no network."},
    [FLAG_PERFETTO] = {"--perfetto", "FILE", "Also write the timeline for Perfetto."},
    [FLAG_TOP] = {"--top", "N", "Print N rows of each table, and N findings. The default is 4."},
    [FLAG_FROM] = {"--from", "SECONDS", "Start those two timelines here."},
    [FLAG_TO] = {"--to", "SECONDS", "End them here. The figures always cover the whole run."},
};

struct request {
    const char *path;
    const char *values[FLAG_COUNT]; /* null if the flag was not given */
    uint64_t rows;
    uint64_t from;
    uint64_t to;
};

void print_report_flags(void)
{
    puts("\nFlags of report:");
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        printf("  %s %-*s %s\n", flags[flag].name, 16 - (int)strlen(flags[flag].name),
               flags[flag].value, flags[flag].help);
    }
}

/* Takes the flag at argv[*at], and moves past its value. */
static bool read_flag(struct request *request, char **argv, int *at)
{
    const char *word = argv[*at];
    size_t length = strcspn(word, "=");
    struct spelling spelling = {.typed = word, .typed_length = length};
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        const char *name = flags[flag].name;
        spelling_consider(&spelling, name);
        if (strlen(name) != length || strncmp(word, name, length) != 0) {
            continue;
        }
        if (flags[flag].value[0] == '\0') {
            request->values[flag] = word;
            if (word[length] != '\0') {
                log_error("%s takes no value; it prints to the standard output", name);
            }
            return word[length] == '\0';
        }
        const char *value = word[length] == '=' ? word + length + 1 : argv[++*at];
        if (value == NULL || value[0] == '\0' || strncmp(value, "--", 2) == 0) {
            log_error("%s needs a value; say: %s %s", name, name, flags[flag].value);
            return false;
        }
        request->values[flag] = value;
        return true;
    }
    log_error("report has no flag '%s'; did you mean '%s'?", word, spelling.nearest);
    return false;
}

static bool read_moment(const struct request *request, enum flag flag, uint64_t *nanoseconds)
{
    const char *text = request->values[flag];
    if (text == NULL) {
        return true;
    }
    char *end;
    double seconds = strtod(text, &end);
    if (*end != '\0' || !(seconds >= 0 && seconds <= MOST_SECONDS)) {
        log_error("%s takes seconds, such as 1.5, not '%s'", flags[flag].name, text);
        return false;
    }
    if (request->values[FLAG_HTML] == NULL && request->values[FLAG_PERFETTO] == NULL) {
        log_error("%s limits only a timeline; add --html FILE or --perfetto FILE",
                  flags[flag].name);
        return false;
    }
    *nanoseconds = (uint64_t)(seconds * 2e9 + 1) / 2;
    return true;
}

static bool name_one_file(const char *one, const char *other)
{
    struct file_place places[2];
    return file_place_of(one, &places[0]) && file_place_of(other, &places[1]) &&
           file_places_are_same(&places[0], &places[1]);
}

static bool read_request(struct request *request, int argc, char **argv)
{
    *request = (struct request){.rows = ROWS_ON_A_SCREEN, .to = UINT64_MAX};
    int paths = 0;
    bool takes_flags = true;
    for (int at = 1; at < argc; at++) {
        if (takes_flags && strcmp(argv[at], "--") == 0) {
            takes_flags = false;
        } else if (!takes_flags || argv[at][0] != '-') {
            request->path = argv[at];
            paths++;
        } else if (!read_flag(request, argv, &at)) {
            return false;
        }
    }
    if (paths != 1) {
        log_error("report takes one trace or summary; say: mpiferry report DIR");
        return false;
    }
    const char *page = request->values[FLAG_HTML];
    const char *export = request->values[FLAG_PERFETTO];
    if (page != NULL && export != NULL && name_one_file(page, export)) {
        log_error("--html and --perfetto both name '%s'; give each its own file", page);
        return false;
    }
    const char *top = request->values[FLAG_TOP];
    if (top != NULL && (!parse_number(top, &request->rows) || request->rows == 0)) {
        log_error("--top takes a number from 1 up, not '%s'", top);
        return false;
    }
    if (!read_moment(request, FLAG_FROM, &request->from) ||
        !read_moment(request, FLAG_TO, &request->to)) {
        return false;
    }
    if (request->from >= request->to) {
        log_error("--to must be later than --from");
    }
    return request->from < request->to;
}

static bool spares_inputs(const struct request *request, const struct report *report,
                          enum flag flag)
{
    const char *path = request->values[flag];
    if (path != NULL && inputs_include(report, path)) {
        log_error("%s '%s' would write over the job's own trace or summary; name another file",
                  flags[flag].name, path);
        return false;
    }
    return true;
}

static bool open_files(const struct request *request, const struct report *report,
                       struct output_file *page, struct output_file *export)
{
    const char *page_path = request->values[FLAG_HTML];
    const char *export_path = request->values[FLAG_PERFETTO];
    if (export_path != NULL && !report->has_trace) {
        log_error("a summary has no timeline for --perfetto; run the job with --record trace");
        return false;
    }
    return spares_inputs(request, report, FLAG_HTML) &&
           spares_inputs(request, report, FLAG_PERFETTO) &&
           (page_path == NULL || output_file_open(page, page_path)) &&
           (export_path == NULL || output_file_open(export, export_path));
}

static bool read_into_files(const struct request *request, struct report *report, FILE *page,
                            FILE *export)
{
    struct views views = {.from = request->from, .to = request->to};
    struct sketch sketch = {0};
    struct perfetto perfetto;
    if (page != NULL) {
        views.list[views.count++] = sketch_begin(&sketch, views.from, views.to);
    }
    if (export != NULL) {
        views.list[views.count++] = perfetto_begin(&perfetto, export);
    }
    bool is_sound = report_read(report, &views);
    if (is_sound && views.from > report->duration) {
        log_error("--from is past the end of the run, at %s", time_words(report->duration).text);
        is_sound = false;
    }
    if (is_sound && page != NULL) {
        html_write(page, report, &sketch);
    }
    if (export != NULL) {
        perfetto_end(&perfetto);
    }
    sketch_free(&sketch);
    return is_sound;
}

int command_report(int argc, char **argv)
{
    struct request request;
    if (!read_request(&request, argc, argv)) {
        return EXIT_USAGE;
    }
    struct report report;
    struct output_file page = {0};
    struct output_file export = {0};
    bool was_read = report_open(&report, request.path) &&
                    open_files(&request, &report, &page, &export) &&
                    read_into_files(&request, &report, page.stream, export.stream);
    bool was_written = output_file_close(&page, was_read);
    was_written &= output_file_close(&export, was_read);
    if (was_read && request.values[FLAG_JSON] != NULL) {
        json_write_report(&(struct json){.file = stdout}, NULL, &report, JSON_WHOLE);
    } else if (was_read) {
        text_print_report(&report, request.rows);
    }
    report_free(&report);
    return was_read && was_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
