/* The timeline in the Trace Event JSON that Perfetto opens, written as the replay goes. */
#ifndef ANALYSIS_REPORT_OUTPUT_PERFETTO_H
#define ANALYSIS_REPORT_OUTPUT_PERFETTO_H

#include "analysis/report/output/json_writer.h"
#include "analysis/report/views.h"

struct perfetto {
    struct json json;
    int named_rank;
    uint64_t arrows;
};

struct view perfetto_begin(struct perfetto *perfetto, FILE *file);
void perfetto_end(struct perfetto *perfetto);

#endif
