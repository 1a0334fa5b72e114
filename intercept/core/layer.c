#include "intercept/core/layer.h"

struct layer layer = {.no_short_cuts = "the job has not started on all ranks"};
