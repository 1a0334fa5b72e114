#include "analysis/diff/output.h"

#include "analysis/report/output/json_place.h"
#include "analysis/report/output/terminal.h"
#include "analysis/report/words.h"

#include <stdio.h>

#define FORMAT_VERSION 1
#define COLUMNS " %10s %10s %10s %10s\n"

static const char *const side_names[SIDE_COUNT] = {"before", "after"};

static struct words change_words(uint64_t before, uint64_t after)
{
    struct words words;
    snprintf(words.text, sizeof words.text, "%s%.20s", after < before ? "-" : "+",
             time_words(excess(before, after) + excess(after, before)).text);
    return words;
}

static struct words side_words(const struct compared_row *row, enum side side)
{
    return row->of[side].is_there ? time_words(compared_time(row, side)) : (struct words){"-"};
}

static void print_table(const char *title, const compared_rows *table, size_t rows)
{
    if (table->count > 0) {
        print_table_title(title, table->count, rows);
        printf(COLUMNS, "before", "after", "change", "in MPI");
    }
    for (size_t i = 0; i < table->count && i < rows; i++) {
        const struct compared_row *row = &table->items[i];
        print_row_name(site_words(&row->site).text);
        printf(COLUMNS, side_words(row, BEFORE).text, side_words(row, AFTER).text,
               change_words(compared_time(row, BEFORE), compared_time(row, AFTER)).text,
               change_words(row->of[BEFORE].in_mpi, row->of[AFTER].in_mpi).text);
    }
}

void diff_print_text(const struct diff *diff, double threshold, size_t rows)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct compared_run *run = &diff->runs[side];
        print_wrapped(side == BEFORE ? "Before  " : "After   ", "%s: %s rank%s, %s%s", run->path,
                      count_words((uint64_t)run->ranks).text, run->ranks == 1 ? "" : "s",
                      time_words(run->time).text, run->has_gaps ? "; its recording has gaps" : "");
    }
    uint64_t before = diff->runs[BEFORE].time;
    uint64_t after = diff->runs[AFTER].time;
    printf("The run takes %s %s time",
           percent_words(excess(before, after) + excess(after, before), before).text,
           after < before ? "less" : "more");
    if (after > before) {
        printf(", which is %s the threshold of %g%%",
               diff_is_slower(diff, threshold) ? "past" : "within", threshold);
    }
    puts(". Times below are means over the ranks.");
    print_table(diff_has_timelines(diff) ? "By source line, with the work before"
                                         : "By source line",
                &diff->lines, rows);
    print_table("By phase", &diff->phases, rows);
}

static void write_figures(struct json *json, const struct diff *diff,
                          const struct compared_row *row, bool is_line)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct compared_figures *figures = &row->of[side];
        if (!figures->is_there) {
            json_null(json, side_names[side]);
            continue;
        }
        json_open(json, side_names[side], '{');
        if (is_line) {
            json_number_if(json, "line", figures->line != 0, figures->line);
        }
        json_number(json, "count", figures->count);
        json_number(json, "mpi_ns", figures->in_mpi);
        json_number_if(json, "outside_ns", diff_has_timelines(diff), figures->outside);
        json_close(json, '}');
    }
    json_difference(json, "change_ns", compared_time(row, BEFORE), compared_time(row, AFTER));
}

static void write_table(struct json *json, const struct diff *diff, bool are_lines)
{
    const compared_rows *table = are_lines ? &diff->lines : &diff->phases;
    json_open(json, are_lines ? "sites" : "phases", '[');
    for (size_t i = 0; i < table->count; i++) {
        json_open(json, NULL, '{');
        if (are_lines) {
            json_place(json, &table->items[i].site);
        } else {
            json_text(json, "name", table->items[i].site.call);
        }
        write_figures(json, diff, &table->items[i], are_lines);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void diff_print_json(const struct diff *diff, double threshold)
{
    struct json *json = &(struct json){.file = stdout};
    json_open(json, NULL, '{');
    json_number(json, "version", FORMAT_VERSION);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct compared_run *run = &diff->runs[side];
        json_open(json, side_names[side], '{');
        json_text(json, "path", run->path);
        json_number(json, "ranks", (uint64_t)run->ranks);
        json_number(json, "run_ns", run->time);
        json_flag(json, "has_gaps", run->has_gaps);
        json_close(json, '}');
    }
    json_difference(json, "change_ns", diff->runs[BEFORE].time, diff->runs[AFTER].time);
    json_flag(json, "slower", diff_is_slower(diff, threshold));
    write_table(json, diff, true);
    write_table(json, diff, false);
    json_close(json, '}');
}
