/* Between doctor and its probe. The probe is started as
 *
 *     PROBE SECONDS FOLDER ROW...
 *
 * It lives that long at most, keeps its files in the folder, and tries each row, named as
 * FAMILY/MEMORY, at each size. Cells count from 0 through all rows. It answers on standard output,
 * which a launcher brings back from any node:
 *
 *     MARK FACT TEXT             see `enum fact`
 *     MARK ready
 *     MARK trying CELL CALL      so every cell before it has worked on all ranks
 *     MARK FINDING CELL TEXT     a failure is the job's last word; `untried` is for want of memory
 *     MARK done
 */
#ifndef CLI_PROBE_PROTOCOL_H
#define CLI_PROBE_PROTOCOL_H

#define PROBE_MARK "@probe "

enum fact {
    FACT_KEY,
    FACT_MPI,
    FACT_LIBRARY,
    FACT_CLAIM, /* "yes", "no", or "absent" if there is no way to ask */
    FACT_RANKS,
    FACT_NODES,
    FACT_DRIVER,
    FACT_CUDA,
    FACT_GPU,
    FACT_NO_GPU,  /* why not, from any rank */
    FACT_SETTING, /* one for each variable in the key */
    FACT_COUNT
};

static const char *const fact_names[FACT_COUNT] = {
    "key",    "mpi",  "library", "claim",  "ranks",   "nodes",
    "driver", "cuda", "gpu",     "no-gpu", "setting",
};

#endif
