#include "analysis/report/output/text_gpus.h"

#include "analysis/report/output/terminal.h"
#include "analysis/report/words.h"

#include <stdio.h>

void text_print_kernels(const struct report *report, size_t rows)
{
    if (report->kernels.count > 0) {
        print_table_title("By kernel", report->kernels.count, rows);
        printf(TABLE_COLUMNS, "count", "time", "in MPI", "longest", "critical");
    }
    for (size_t i = 0; i < report->kernels.count && i < rows; i++) {
        const struct kernel *kernel = &report->kernels.items[i];
        print_row_name(kernel->name);
        printf(TABLE_COLUMNS, count_words(kernel->count).text, time_words(kernel->time).text,
               percent_words(kernel->overlap, kernel->time).text, time_words(kernel->longest).text,
               kernel->on_path > 0 ? time_words(kernel->on_path).text : "-");
    }
}

static void print_sharing(const struct report *report)
{
    static const char *const endings[] = {[MPS_UNKNOWN] = "",
                                          [MPS_OFF] = " without MPS, and so take turns on it",
                                          [MPS_ON] = " under MPS"};
    const struct device *fullest = NULL;
    for (size_t i = 0; i < report->devices.count; i++) {
        const struct device *device = report->devices.items[i];
        fullest =
            device->ranks.count > (fullest != NULL ? fullest->ranks.count : 1) ? device : fullest;
    }
    if (fullest != NULL) {
        print_wrapped("GPUs       ", "%s%s ranks share a GPU%s",
                      report->devices.count > 1 ? "up to " : "",
                      count_words(fullest->ranks.count).text, endings[fullest->mps]);
    }
}

void text_print_gpus(const struct report *report)
{
    const struct gpu_efficiency *efficiency = &report->gpu_efficiency;
    print_sharing(report);
    if (efficiency->is_known) {
        print_wrapped("GPU use    ",
                      "%s = load balance %s x communication %s x orchestration %s%s%s",
                      fraction_words(efficiency->parallel).text,
                      fraction_words(efficiency->load_balance).text,
                      fraction_words(efficiency->communication).text,
                      fraction_words(efficiency->orchestration).text,
                      efficiency->has_offload ? "; offload " : "",
                      efficiency->has_offload ? fraction_words(efficiency->offload).text : "");
    }
}
