/* Which families of calls the job stages, and why. */
#ifndef INTERCEPT_CORE_DECISION_H
#define INTERCEPT_CORE_DECISION_H

/* Collective over the job. Sets `layer.staged` and what follows from it, alike on all ranks.
 * Returns the reason, for the trace and the closing lines. */
const char *decide_on_staging(void);

/* Until a job starts: by the settings alone, which need no agreement. */
void decide_alone(void);

#endif
