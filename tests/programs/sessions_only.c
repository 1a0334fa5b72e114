/* Uses sessions, and MPI_Init only with --world=1. With --holders=N, MPI_Init comes first, and N
 * ranks keep a session past MPI_Finalize. With --uneven=1, rank 0 alone has one from before
 * MPI_Init. With --idle=1 a session makes no communicator but its rank's own. Exits with 77 on an
 * MPI that has none. */
#include "tests/programs/support/buffer.h"
#include "tests/programs/support/options.h"
#include "tests/programs/support/swap.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#if MPI_VERSION >= 4
static MPI_Comm comm_of(MPI_Session session, const char *set)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, set, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void swap_within(MPI_Session session, const char *set)
{
    MPI_Comm comm = comm_of(session, set);
    swap_buffers(comm, 100000);
    MPI_Comm_free(&comm);
}

static int outlive_the_world(int holders)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    swap_buffers(MPI_COMM_WORLD, 100000);
    if (rank >= holders) {
        return MPI_Finalize();
    }
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Finalize();
    swap_within(session, "mpi://SELF");
    return MPI_Session_finalize(&session);
}

static int open_one_before_the_world(void)
{
    const char *rank = getenv("PMI_RANK");
    bool opens = rank != NULL && strcmp(rank, "0") == 0;
    MPI_Session session;
    if (opens) {
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    }
    MPI_Init(NULL, NULL);
    if (opens) {
        swap_within(session, "mpi://SELF");
        MPI_Session_finalize(&session);
    }
    swap_buffers(MPI_COMM_WORLD, 100000);
    return MPI_Finalize();
}

static int open_and_close(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm comm = comm_of(session, "mpi://SELF");
    struct buffer in = buffer_new(chosen_kind(), 64, 1), out = buffer_new(chosen_kind(), 64, 2);
    MPI_Pack(out.data, 64, MPI_BYTE, in.data, 64, &(int){0}, comm);
    buffer_expect(in, 0, 64, 2);
    CHECK_AND_FREE(in);
    buffer_free(out);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}

int main(void)
{
    int holders = (int)option_number("holders", 0);
    if (option_number("uneven", 0)) {
        return open_one_before_the_world();
    }
    if (option_number("idle", 0)) {
        return open_and_close();
    }
    if (holders > 0) {
        return outlive_the_world(holders);
    }
    MPI_Session first, second;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &first);
    swap_within(first, "mpi://WORLD");
    if (option_number("world", 0)) {
        MPI_Init(NULL, NULL);
        swap_buffers(MPI_COMM_WORLD, 100000);
        MPI_Finalize();
    }
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &second);
    swap_within(second, "mpi://SELF");
    MPI_Session_finalize(&first);
    swap_within(second, "mpi://WORLD");
    return MPI_Session_finalize(&second);
}
#else
int main(void)
{
    return 77;
}
#endif
