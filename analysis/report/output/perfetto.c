#include "analysis/report/output/perfetto.h"

#include "analysis/report/words.h"

/* Perfetto keeps process and thread 0 for the idle task. */
static void open_event(struct json *json, const char *phase, const char *name,
                       const struct lane *lane)
{
    json_open(json, NULL, '{');
    json_text(json, "ph", phase);
    json_text(json, "name", name);
    json_number(json, "pid", (uint64_t)lane->rank + 1);
    json_number(json, "tid", lane->number + 1);
}

static void write_name(struct json *json, const char *what, const struct lane *lane,
                       const char *name)
{
    open_event(json, "M", what, lane);
    json_open(json, "args", '{');
    json_text(json, "name", name);
    json_close(json, '}');
    json_close(json, '}');
}

static void add_lane(void *data, const struct lane *lane, size_t lane_count)
{
    (void)lane_count;
    struct perfetto *perfetto = data;
    if (lane->rank != perfetto->named_rank) {
        char name[32];
        snprintf(name, sizeof name, "rank %d", lane->rank);
        write_name(&perfetto->json, "process_name", lane, name);
        perfetto->named_rank = lane->rank;
    }
    write_name(&perfetto->json, "thread_name", lane, lane->name);
}

static void add_span(void *data, const struct span *span)
{
    struct json *json = &((struct perfetto *)data)->json;
    open_event(json, "X", span->name, span->lane);
    json_text(json, "cat", activity_names[span->activity]);
    json_thousandths(json, "ts", span->start);
    json_thousandths(json, "dur", span->end - span->start);
    json_open(json, "args", '{');
    if (span->site != NULL && span->site->file[0] != '\0') {
        json_text(json, "site", place_words(site_place(span->site)).text);
    }
    if (span->bytes > 0) {
        json_number(json, "bytes", span->bytes);
    }
    if (span->completed > 0) {
        json_number(json, "completed_bytes", span->completed);
    }
    if (span->kind != MEMORY_NONE) {
        json_text(json, "memory_kind", memory_kind_names[span->kind]);
    }
    if (span->path != PATH_NONE) {
        json_text(json, "path", path_names[span->path]);
    }
    if (span->wait > 0) {
        json_text(json, "wait", wait_names[span->wait_kind]);
        json_number(json, "wait_ns", span->wait);
        json_number(json, "culprit_rank", (uint64_t)span->culprit_rank);
    }
    json_close(json, '}');
    json_close(json, '}');
}

static void open_arrow_end(struct perfetto *perfetto, const char *phase, const struct lane *lane,
                           uint64_t time)
{
    open_event(&perfetto->json, phase, "message", lane);
    json_text(&perfetto->json, "cat", "message");
    json_number(&perfetto->json, "id", perfetto->arrows);
    json_thousandths(&perfetto->json, "ts", time);
}

/* An arrow clings to the slice around each of its ends, so those lie just inside their calls. */
static void add_arrow(void *data, const struct arrow *arrow)
{
    struct perfetto *perfetto = data;
    struct json *json = &perfetto->json;
    perfetto->arrows++;
    open_arrow_end(perfetto, "s", arrow->from, arrow->sent + 1);
    json_open(json, "args", '{');
    json_number(json, "bytes", arrow->bytes);
    json_number(json, "tag", arrow->tag);
    json_text(json, "communicator", arrow->comm->is.name);
    json_close(json, '}');
    json_close(json, '}');
    open_arrow_end(perfetto, "f", arrow->to, excess(arrow->received, 1));
    json_text(json, "bp", "e");
    json_close(json, '}');
}

struct view perfetto_begin(struct perfetto *perfetto, FILE *file)
{
    *perfetto = (struct perfetto){.json = {.file = file}, .named_rank = NO_RANK};
    json_open(&perfetto->json, NULL, '{');
    json_text(&perfetto->json, "displayTimeUnit", "ns");
    json_open(&perfetto->json, "traceEvents", '[');
    return (struct view){perfetto, add_lane, add_span, add_arrow};
}

void perfetto_end(struct perfetto *perfetto)
{
    json_close(&perfetto->json, ']');
    json_close(&perfetto->json, '}');
}
