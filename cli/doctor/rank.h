/* What doctor's launcher starts: `mpiferry --as-rank MPI ARGUMENTS`. Only inside a rank do the
 * launcher's variables tell which probe fits. */
#ifndef CLI_DOCTOR_RANK_H
#define CLI_DOCTOR_RANK_H

#define AS_RANK_FLAG "--as-rank"
#define ANY_MPI "any"

/* `words` starts with the MPI. Returns only after one line with the cause. */
int become_probe(char **words);

#endif
