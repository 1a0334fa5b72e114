/* What the probe tells doctor, in the terms of protocol.h. */
#ifndef CLI_PROBE_VOICE_H
#define CLI_PROBE_VOICE_H

#include "common/diagnosis.h"
#include "common/log.h"

void say(const char *word, const char *format, ...) PRINTF_LIKE(2);

/* From here on crashes are reported. Call it once the MPI has set its own handlers. */
void voice_start(int rank);

void voice_enter_cell(int cell);
void voice_enter_call(const char *call);

/* Reports on the current cell, and waits to be ended: launchers drop what a dying rank prints. */
_Noreturn void give_up(enum finding finding, const char *format, ...) PRINTF_LIKE(2);

#endif
