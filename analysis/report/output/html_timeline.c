#include "analysis/report/output/html_timeline.h"

#include "analysis/memory.h"
#include "analysis/report/call_names.h"
#include "analysis/report/words.h"

#include <stdlib.h>

#define MOST_LABELS 2000
#define MOST_LEGS 20000

/* A bin's share of an activity is one character, from this one up; none needs an escape. */
#define FIRST_LEVEL ']'
#define FULL_LEVEL 32

struct label {
    const char *name;
    const struct site *site;
};

/* Spans and arrows name their texts by number. */
struct labels {
    ARRAY_OF(struct label) list;
    struct map numbers;
};

static uint64_t label_number(struct labels *labels, const char *name, const struct site *site)
{
    uint64_t key = site != NULL ? (uintptr_t)site : (uintptr_t)name;
    uintptr_t number = (uintptr_t)map_get(&labels->numbers, key);
    if (number == 0 && labels->list.count < MOST_LABELS) {
        number = labels->list.count;
        need_memory(ARRAY_PUSH(&labels->list, (struct label){name, site}) &&
                    map_put(&labels->numbers, key, (void *)number));
    }
    return number;
}

static void write_row(struct json *json, const uint64_t *numbers, size_t count)
{
    while (count > 0 && numbers[count - 1] == 0) {
        count--;
    }
    json_open(json, NULL, '[');
    for (size_t i = 0; i < count; i++) {
        json_number(json, NULL, numbers[i]);
    }
    json_close(json, ']');
}

static void write_names(struct json *json, const char *key, const char *const *names, size_t count)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        json_text(json, NULL, names[i]);
    }
    json_close(json, ']');
}

static void write_bins(struct json *json, const struct sketch *sketch, const struct bin *bins)
{
    char *levels = new_zeroed(sketch->bins_used * ACTIVITIES_PER_LANE + 1, 1);
    double width = (double)(1ULL << sketch->bin_shift);
    for (size_t i = 0; i < sketch->bins_used * ACTIVITIES_PER_LANE; i++) {
        uint64_t time = bins[i / ACTIVITIES_PER_LANE].time[i % ACTIVITIES_PER_LANE];
        double level = (double)time / width * FULL_LEVEL + 0.5;
        level = level > FULL_LEVEL ? FULL_LEVEL : level < 1 && time > 0 ? 1 : level;
        levels[i] = (char)(FIRST_LEVEL + (int)level);
    }
    size_t longest_text = json->longest_text;
    json->longest_text = 0;
    json_text(json, "bins", levels);
    json->longest_text = longest_text;
    free(levels);
}

static void write_lanes(struct json *json, const struct sketch *sketch)
{
    json_open(json, "lanes", '[');
    for (size_t i = 0; i < sketch->lanes.count; i++) {
        const struct lane *lane = &sketch->lanes.items[i];
        json_open(json, NULL, '{');
        json_number(json, "rank", (uint64_t)lane->rank);
        json_text(json, "name", lane->name);
        json_flag(json, "isStream", lane->is_stream);
        if (sketch->bins != NULL) {
            write_bins(json, sketch, &sketch->bins[i * sketch->bins_per_lane]);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
}

/* timeline_data.js reads these rows by position; zeros at a row's end are left out. */
static void write_spans_and_arrows(struct json *json, const struct sketch *sketch)
{
    struct labels labels = {0};
    need_memory(ARRAY_PUSH(&labels.list, (struct label){"(one of too many names)", NULL}));
    json_open(json, "spans", '[');
    for (size_t i = 0; i < sketch->spans.count; i++) {
        const struct span *span = &sketch->spans.items[i];
        bool waits = span->wait > 0;
        uint64_t row[] = {span->lane->number,
                          span->start,
                          span->end - span->start,
                          span->activity,
                          label_number(&labels, span->name, span->site),
                          span->bytes,
                          span->kind,
                          span->path,
                          span->wait,
                          waits ? span->wait_kind : 0,
                          waits ? (uint64_t)span->culprit_rank : 0,
                          span->completed};
        write_row(json, row, COUNT_OF(row));
    }
    json_close(json, ']');
    json_open(json, "arrows", '[');
    for (size_t i = 0; i < sketch->arrows.count; i++) {
        const struct arrow *arrow = &sketch->arrows.items[i];
        uint64_t row[] = {arrow->from->number, arrow->to->number,
                          arrow->sent,         arrow->received,
                          arrow->bytes,        label_number(&labels, arrow->comm->is.name, NULL),
                          arrow->tag};
        write_row(json, row, COUNT_OF(row));
    }
    json_close(json, ']');
    json_open(json, "labels", '[');
    for (size_t i = 0; i < labels.list.count; i++) {
        const struct label *label = &labels.list.items[i];
        json_text(json, NULL, label->site != NULL ? site_words(label->site).text : label->name);
    }
    json_close(json, ']');
    free(labels.list.items);
    map_clear(&labels.numbers);
}

static void write_mark(struct json *json, const char *key, struct mark mark,
                       const struct sketch *sketch)
{
    if (mark.site == NULL || mark.lane >= sketch->lanes.count) {
        json_null(json, key);
    } else {
        json_open(json, key, '{');
        json_number(json, "lane", mark.lane);
        json_number(json, "start", mark.start);
        json_number(json, "end", mark.end);
        json_text(json, "activity", activity_names[call_traits_of(mark.site->call).activity]);
        json_text(json, "label", site_words(mark.site).text);
        json_close(json, '}');
    }
}

/* These stand apart from the spans, of which the short ones may be gone. */
static void write_worst_instances(struct json *json, const struct report *report,
                                  const struct sketch *sketch)
{
    json_open(json, "worst", '[');
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct instance *worst = &report->findings.items[i].worst;
        json_open(json, NULL, '{');
        json_number(json, "lost", worst->lost);
        write_mark(json, "call", worst->call, sketch);
        write_mark(json, "culprit", worst->culprit, sketch);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static bool is_shown(const struct path_leg *leg, const struct sketch *sketch, uint64_t shortest)
{
    return leg->lane < sketch->lanes.count && leg->end > sketch->from && leg->start < sketch->to &&
           leg->end - leg->start >= shortest;
}

static size_t count_legs(const struct report *report, const struct sketch *sketch,
                         uint64_t shortest)
{
    size_t count = 0;
    for (size_t i = 0; i < report->path_legs.count; i++) {
        count += is_shown(&report->path_legs.items[i], sketch, shortest);
    }
    return count;
}

/* Of too many legs the longest are kept. If those are all alike, that is a sample of them. */
static void write_critical_path(struct json *json, const struct report *report,
                                const struct sketch *sketch)
{
    uint64_t shortest = 1;
    while (count_legs(report, sketch, 2 * shortest) >= MOST_LEGS / 2) {
        shortest *= 2;
    }
    size_t all = count_legs(report, sketch, 0);
    shortest = all > MOST_LEGS ? shortest : 0;
    size_t stride = count_legs(report, sketch, shortest) / (MOST_LEGS / 2) + 1;
    json_number(json, "legsSeen", all);
    json_open(json, "legs", '[');
    for (size_t i = report->path_legs.count, middling = 0; i-- > 0;) {
        const struct path_leg *leg = &report->path_legs.items[i];
        if (is_shown(leg, sketch, 2 * shortest) ||
            (is_shown(leg, sketch, shortest) && middling++ % stride == 0)) {
            write_row(json, (uint64_t[]){leg->lane, leg->start, leg->end - leg->start}, 3);
        }
    }
    json_close(json, ']');
}

void html_write_timeline(struct json *json, const struct report *report,
                         const struct sketch *sketch)
{
    if (sketch->lanes.count == 0) {
        json_null(json, "timeline");
        return;
    }
    bool has_calls = sketch->first_call < sketch->last_call;
    json_open(json, "timeline", '{');
    json_number(json, "from", sketch->from);
    json_number(json, "to", sketch->to < report->duration ? sketch->to : report->duration);
    json_number_if(json, "firstCall", has_calls, sketch->first_call);
    json_number_if(json, "lastCall", has_calls, sketch->last_call);
    json_number(json, "lanesSeen", sketch->lanes_seen);
    json_number(json, "spansSeen", sketch->spans_seen);
    json_number(json, "arrowsSeen", sketch->arrows_seen);
    json_number(json, "shortestKept", sketch->shortest_kept);
    json_number(json, "binWidth", 1ULL << sketch->bin_shift);
    json_number(json, "firstLevel", FIRST_LEVEL);
    json_number(json, "fullLevel", FULL_LEVEL);
    write_names(json, "activities", activity_names, ACTIVITY_COUNT);
    write_names(json, "kinds", memory_kind_names, MEMORY_KIND_COUNT);
    write_names(json, "paths", path_names, PATH_COUNT);
    write_names(json, "waits", wait_names, WAIT_KIND_COUNT);
    write_lanes(json, sketch);
    write_spans_and_arrows(json, sketch);
    write_worst_instances(json, report, sketch);
    write_critical_path(json, report, sketch);
    json_close(json, '}');
}
