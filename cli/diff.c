#include "analysis/diff/output.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "common/log.h"

#include <stdlib.h>

int command_diff(char **operands)
{
    struct diff diff;
    double threshold = (double)options.threshold / 1e9;
    int status = EXIT_FAILURE;
    if (diff_make(&diff, operands[0], operands[1])) {
        if (options.json) {
            diff_print_json(&diff, threshold);
        } else {
            diff_print_text(&diff, threshold, options.top);
        }
        if (diff_is_slower(&diff, threshold)) {
            status = EXIT_SLOWER;
        } else if (diff.runs[AFTER].is_partial) {
            log_error("the recording in '%s' ends early, so the run's length is not known; "
                      "compare a job that finished",
                      operands[1]);
        } else {
            status = EXIT_SUCCESS;
        }
    }
    diff_free(&diff);
    return status;
}
