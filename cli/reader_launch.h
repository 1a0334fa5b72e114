/* Joins the other processes that a launcher has started with this command. */
#ifndef CLI_READER_LAUNCH_H
#define CLI_READER_LAUNCH_H

#include "analysis/reader_job.h"

/* `*job` is null if this process is alone. False after one line with the cause. */
bool reader_job_join(const struct reader_job **job);

#endif
