#include "intercept/mpi/quirks.h"

#include "intercept/mpi/library.h"

#include <stdlib.h>
#include <string.h>

struct quirks quirks;

struct quirks quirks_of(bool is_open_mpi, int version)
{
    if (is_open_mpi) {
        return (struct quirks){.counts_whole_message = true,
                               .get_status_hides_errors = true,
                               .handlers_get_own_error = true,
                               .only_waits_tell_persistent = true,
                               .converts_reads_when_freed = true,
                               .makes_one_comm_at_a_time = true,
                               .searches_group_for_each_rank = true,
                               .ends_before_world_callbacks = true};
    }
    return (struct quirks){.completions_raise_on_world = version == 400,
                           .lists_raise_on_world = version <= 399,
                           .lists_raise_on_self = version >= 401,
                           .handlers_change_errors = true,
                           .handled_errors_succeed = version >= 500,
                           .isendrecv_tells_no_status = true,
                           .changes_sums_after_warm_up = version >= 401,
                           .completes_accesses_early = true,
                           .start_takes_any_post = true,
                           .atomics_refuse_derived_types = true,
                           .hangs_unless_ranks_end_together = version < 402};
}

/* An MPI that is derived from MPICH names only itself. It is taken for the first MPICH that had
 * its calls. Intel's has added the standard's to an old base, so streams are asked for first. */
static int version_by_exports(void)
{
    if (pmpi.MPIX_Stream_create == NULL) {
        return pmpi.Session_init == NULL ? 304 : 400;
    }
    if (library_function("PMPI_Comm_toint") != NULL) {
        return 500;
    }
    return pmpi.Request_get_status_any == NULL ? 401 : 402;
}

void quirks_detect(void)
{
    static const char heading[] = "MPICH Version:";
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    long version = version_by_exports();
    if (pmpi.Get_library_version != NULL &&
        pmpi.Get_library_version(text, &(int){0}) == MPI_SUCCESS &&
        strncmp(text, heading, strlen(heading)) == 0) {
        char *minor;
        version = 100 * strtol(text + strlen(heading), &minor, 10);
        version += *minor == '.' ? strtol(minor + 1, NULL, 10) : 0;
    }
#ifdef OPEN_MPI
    bool is_open_mpi = true;
#else /* Either may be behind the standard ABI. */
    bool is_open_mpi = strncmp(text, "Open MPI", strlen("Open MPI")) == 0;
#endif
    quirks = quirks_of(is_open_mpi, (int)version);
    quirks.cancels_sends = strstr(text, "ch3:") != NULL; /* MPICH's older device */
}

void quirks_try(MPI_Comm comm, int rank, int tag)
{
    MPI_Request request;
    MPI_Status status;
    if (pmpi.Recv_init(NULL, 0, MPI_BYTE, rank, tag, comm, &request) != MPI_SUCCESS) {
        return;
    }
    int error = pmpi.Start(&request);
    error = error == MPI_SUCCESS ? pmpi.Send(NULL, 0, MPI_BYTE, rank, tag, comm) : error;
    for (int is_complete = 0; error == MPI_SUCCESS && !is_complete;) {
        error = pmpi.Request_get_status(request, &is_complete, &status);
    }
    quirks.get_status_ends_persistent = error == MPI_SUCCESS &&
                                        pmpi.Wait(&request, &status) == MPI_SUCCESS &&
                                        status.MPI_TAG != tag;
    pmpi.Request_free(&request);
}
