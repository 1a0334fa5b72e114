#!/bin/sh
# Stands between the launcher and each rank of a test job: rank.sh COMMAND...
# Output goes straight to files, because launchers drop what a dying rank has just printed.
set -eu
rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${PMIX_RANK:-${SLURM_PROCID:-0}}}}
exec >>"$TEST_JOB_LOGS/$rank.out" 2>>"$TEST_JOB_LOGS/$rank.err"
echo $$ >"$TEST_JOB_LOGS/$rank.pid"
# shellcheck source=/dev/null
. "$TEST_JOB_LOGS/$rank.env"
exec "$@"
