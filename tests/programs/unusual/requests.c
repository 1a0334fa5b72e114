/* Requests that are freed, cancelled or left. A freed request's buffer is static. */
#include "tests/programs/unusual/unusual.h"

enum {
    LAST_TAG = 99
};

static int out[4], in[8][4];

/* Messages do not overtake, so the earlier ones have arrived after this. */
static void pass_last_message(MPI_Comm comm)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, next_rank, LAST_TAG, NULL, 0, MPI_INT, previous_rank, LAST_TAG,
                 comm, MPI_STATUS_IGNORE);
}

static void post_and_free(int slot, int source, int tag, MPI_Comm comm)
{
    MPI_Request request;
    MPI_Irecv(in[slot], 4, MPI_INT, source, tag, comm, &request);
    MPI_Request_free(&request);
}

CASE(freed_sends)
{
    MPI_Comm comm = own_world();
    for (int i = 0; i < 3; i++) {
        MPI_Request request;
        MPI_Isend(out, 1, MPI_INT, next_rank, 0, comm, &request);
        MPI_Request_free(&request);
        MPI_Recv(in[0], 1, MPI_INT, previous_rank, 0, comm, MPI_STATUS_IGNORE);
    }
}

/* In this order the wildcards take the messages that a greedy pairing would give to each other. */
CASE(freed_receives)
{
    static const int tags[] = {1, 2, 3, 3, 3};
    MPI_Comm comm = own_world();
    post_and_free(0, MPI_ANY_SOURCE, 1, comm);
    post_and_free(1, previous_rank, MPI_ANY_TAG, comm);
    post_and_free(2, previous_rank, 3, comm);
    post_and_free(3, MPI_ANY_SOURCE, 3, comm);
    for (int i = 0; i < COUNT_OF(tags); i++) {
        MPI_Send(out, i % 3, MPI_INT, next_rank, tags[i], comm);
    }
    MPI_Recv(in[4], 4, MPI_INT, previous_rank, 3, comm, MPI_STATUS_IGNORE);
    pass_last_message(comm);
}

CASE(freed_persistent_requests)
{
    MPI_Comm comm = own_world();
    MPI_Request requests[2];
    MPI_Recv_init(in[5], 1, MPI_INT, previous_rank, 0, comm, &requests[0]);
    MPI_Send_init(out, 1, MPI_INT, next_rank, 0, comm, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Startall(2, requests);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    pass_last_message(comm);
}

CASE(persistent_requests_left)
{
    MPI_Request requests[3];
    MPI_Recv_init(in[0], 1, MPI_INT, previous_rank, 0, WORLD, &requests[0]);
    MPI_Send_init(out, 1, MPI_INT, next_rank, 0, WORLD, &requests[1]);
    MPI_Send_init(out, 1, MPI_INT, next_rank, 1, WORLD, &requests[2]);
    MPI_Startall(2, requests);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

CASE(freed_after_its_status)
{
    MPI_Request requests[2];
    MPI_Irecv(in[0], 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[0]);
    MPI_Isend(out, 1, MPI_INT, next_rank, 0, WORLD, &requests[1]);
    for (int i = 0; i < 2; i++) {
        for (int done = 0; !done;) {
            MPI_Request_get_status(requests[i], &done, MPI_STATUS_IGNORE);
        }
        MPI_Request_free(&requests[i]);
    }
}

CASE(cancelled_receives)
{
    MPI_Request request;
    MPI_Irecv(in[0], 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(in[6], 1, MPI_INT, previous_rank, 5, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    MPI_Recv_init(in[0], 1, MPI_INT, previous_rank, 5, WORLD, &request);
    MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Start(&request);
    MPI_Ssend(out, 1, MPI_INT, next_rank, 5, WORLD);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request); /* too late */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

/* Whether a send can be cancelled is the MPI's choice. */
CASE(cancelled_sends)
{
    for (int frees = 0; frees < 2; frees++) {
        MPI_Comm comm = own_world();
        MPI_Request request;
        MPI_Isend(out, 1, MPI_INT, world_rank, 0, comm, &request);
        MPI_Cancel(&request);
        if (frees) {
            MPI_Request_free(&request);
        }
        int has_come;
        MPI_Sendrecv(NULL, 0, MPI_INT, world_rank, 1, NULL, 0, MPI_INT, world_rank, 1, comm,
                     MPI_STATUS_IGNORE);
        MPI_Iprobe(world_rank, 0, comm, &has_come, MPI_STATUS_IGNORE);
        if (has_come) {
            MPI_Recv(in[0], 1, MPI_INT, world_rank, 0, comm, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

CASE(matched_probes)
{
    MPI_Comm comm = own_world();
    MPI_Message messages[3];
    MPI_Request request;
    for (int i = 0; i < 3; i++) {
        MPI_Send(out, i, MPI_INT, next_rank, 0, comm);
    }
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &messages[0], MPI_STATUS_IGNORE);
    MPI_Mprobe(previous_rank, 0, comm, &messages[1], MPI_STATUS_IGNORE);
    for (int found = 0; !found;) {
        MPI_Improbe(previous_rank, 0, comm, &found, &messages[2], MPI_STATUS_IGNORE);
    }
    MPI_Mrecv(in[0], 4, MPI_INT, &messages[2], MPI_STATUS_IGNORE);
    MPI_Imrecv(in[0], 4, MPI_INT, &messages[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Imrecv(in[7], 4, MPI_INT, &messages[0], &request);
    MPI_Request_free(&request);
}

CASE(null_peers)
{
    MPI_Request requests[4];
    MPI_Message message;
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in[0], 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(in[0], 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Send_init(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    MPI_Recv_init(in[1], 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[3]);
    MPI_Startall(2, &requests[2]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv_replace(in[0], 1, MPI_INT, next_rank > 0 ? next_rank : MPI_PROC_NULL, 0,
                         world_rank > 0 ? previous_rank : MPI_PROC_NULL, 0, WORLD,
                         MPI_STATUS_IGNORE);
}

CASE(buffered_sends_left_to_finalize)
{
    static char room[4096];
    MPI_Request request;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(out, 1, MPI_INT, next_rank, 0, WORLD);
    MPI_Ibsend(out, 2, MPI_INT, next_rank, 0, WORLD, &request);
    MPI_Request_free(&request);
    for (int i = 0; i < 2; i++) {
        MPI_Recv(in[0], 4, MPI_INT, previous_rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

CASE_ON_REQUEST(many_in_flight)
{
    enum {
        COUNT = 140000
    };
    for (int i = 0; i < COUNT && world_rank == 0; i++) {
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT && world_rank == 1; i++) {
        MPI_Recv(in[0], 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

CASE(part_of_a_type)
{
    MPI_Datatype pair;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Sendrecv(out, 1, MPI_INT, next_rank, 0, in[0], 1, pair, previous_rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
}

#if MPI_VERSION >= 4
CASE(partitions)
{
    MPI_Request requests[2];
    MPI_Psend_init(out, 4, 1, MPI_INT, next_rank, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in[0], 2, 2, MPI_INT, previous_rank, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Pready_range(0, 3, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

CASE(exchange_in_one_request)
{
    MPI_Comm comm = own_world();
    MPI_Request request;
    MPI_Isendrecv(out, 1, MPI_INT, next_rank, 0, in[0], 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                  comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
#endif
