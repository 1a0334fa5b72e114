/* Turns OTF2's many kinds of record into struct event. */
#ifndef ANALYSIS_EVENT_CALLBACKS_H
#define ANALYSIS_EVENT_CALLBACKS_H

#include "analysis/event_batch.h"
#include "common/terms.h"

/* The callbacks' user data. */
struct event_sink {
    OTF2_AttributeRef attribute_ids[ATTRIBUTE_COUNT];
    OTF2_ParameterRef parameter_ids[PARAMETER_COUNT];
    int64_t attribute_values[ATTRIBUTE_COUNT]; /* of the record that is being read */
    struct event_batch *batch;
};

/* It has no batch yet. */
struct event_sink event_sink_for(const struct definitions *definitions);

OTF2_EvtReaderCallbacks *event_callbacks_new(void);

#endif
