#ifndef TRACE_JOURNAL_TRUNCATION_H
#define TRACE_JOURNAL_TRUNCATION_H

/* Frees nearly all the room that a rank's records take, and keeps their start. */
void truncate_records(const char *journal, int rank);

#endif
