/* A location's own .def file: the id mappings and clock offsets that OTF2 applies to its events. */
#ifndef ANALYSIS_LOCAL_DEFINITIONS_H
#define ANALYSIS_LOCAL_DEFINITIONS_H

#include "analysis/archive.h"

/* Also sets the locations' clock errors. False after one line with the cause. */
bool local_definitions_read(struct archive *archive, struct location_range range);

#endif
