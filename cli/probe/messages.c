/* Each rank sends a block to the next. */
#include "cli/probe/trial.h"
#include "cli/probe/voice.h"

#define OUT(trial)                                                                                 \
    (trial)->buffers[SOURCE], (trial)->count, (trial)->type, (trial)->next, 0, (trial)->comm
#define IN(trial)                                                                                  \
    (trial)->buffers[TARGET], (trial)->count, (trial)->type, (trial)->previous, 0, (trial)->comm

typedef int send_function(const void *, int, MPI_Datatype, int, int, MPI_Comm);

static void end_with_arrival(struct trial *trial, enum side side)
{
    trial_expect(trial, TARGET, 0, FROM(trial->previous, side, 0), MPI_REPLACE);
    trial_end(trial);
}

/* The buffer has room for more than comes. */
static void send_to_posted_receive(struct trial *trial, const char *name, send_function *send)
{
    MPI_Status status;
    int count = -1;
    trial_begin(trial, name, 2);
    MPI_Irecv(trial->buffers[TARGET], 2 * trial->count, trial->type, MPI_ANY_SOURCE, 0, trial->comm,
              &trial->request);
    MPI_Barrier(trial->comm);
    send(OUT(trial));
    MPI_Wait(&trial->request, &status);
    MPI_Get_count(&status, trial->type, &count);
    if (count != trial->count) {
        give_up(FINDING_WRONG_DATA, "the status counts %d elements, not %d", count, trial->count);
    }
    end_with_arrival(trial, SOURCE);
}

static void receive_what_has_come(struct trial *trial)
{
    trial_begin(trial, "MPI_Isend and MPI_Recv", 1);
    MPI_Isend(OUT(trial), &trial->request);
    MPI_Probe(trial->previous, 0, trial->comm, MPI_STATUS_IGNORE);
    MPI_Recv(IN(trial), MPI_STATUS_IGNORE);
    MPI_Wait(&trial->request, MPI_STATUS_IGNORE);
    end_with_arrival(trial, SOURCE);

    MPI_Message message;
    trial_begin(trial, "MPI_Issend and MPI_Mrecv", 1);
    MPI_Issend(OUT(trial), &trial->request);
    MPI_Mprobe(trial->previous, 0, trial->comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(trial->buffers[TARGET], trial->count, trial->type, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&trial->request, MPI_STATUS_IGNORE);
    end_with_arrival(trial, SOURCE);
}

static void restart(struct trial *trial)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    voice_enter_call("MPI_Send_init and MPI_Recv_init");
    MPI_Recv_init(IN(trial), &requests[0]);
    MPI_Send_init(OUT(trial), &requests[1]);
    for (int round = 0; round < 2; round++) {
        trial_begin(trial, "MPI_Startall", 1);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        end_with_arrival(trial, SOURCE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

void try_one_exchange(struct trial *trial)
{
    trial_begin(trial, "MPI_Sendrecv", 1);
    MPI_Sendrecv(trial->buffers[SOURCE], trial->count, trial->type, trial->next, 0, IN(trial),
                 MPI_STATUS_IGNORE);
    end_with_arrival(trial, SOURCE);
}

void try_messages(struct trial *trial)
{
    send_to_posted_receive(trial, "MPI_Send", MPI_Send);
    send_to_posted_receive(trial, "MPI_Ssend", MPI_Ssend);
    send_to_posted_receive(trial, "MPI_Rsend", MPI_Rsend);
    receive_what_has_come(trial);
    restart(trial);
    try_one_exchange(trial);

    trial_begin(trial, "MPI_Sendrecv_replace", 1);
    MPI_Sendrecv_replace(trial->buffers[TARGET], trial->count, trial->type, trial->next, 0,
                         trial->previous, 0, trial->comm, MPI_STATUS_IGNORE);
    end_with_arrival(trial, TARGET);
}
