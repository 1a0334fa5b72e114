#include "intercept/p2p/remote/credit.h"

#include "common/invariant.h"
#include "common/log.h"
#include "common/settings.h"
#include "intercept/core/progress.h"
#include "intercept/core/world_handler.h"
#include "intercept/mpi/status.h"
#include "intercept/p2p/get.h"
#include "intercept/p2p/remote/peer.h"
#include "trace/recorder.h"

#include <string.h>

enum {
    /* Of the pinned limit: for all credits, and for all when a peer has one already. */
    SHARE_FOR_FIRST = 2,
    SHARE_FOR_MORE = 8
};

struct credit {
    struct remote_peer *peer; /* null if there is no such credit */
    struct bounce *room;
    uint64_t capacity;
    uint64_t cookie;
    MPI_Request chunks[MOST_CHUNKS];

    /* Of one message. */
    struct packet header;
    int arrived; /* chunks */
    bool has_header;
    bool has_failed;
    bool is_matched; /* by a probe */
    bool is_claimed;
};

static struct credit credits[CREDIT_COUNT];
static MPI_Request header_requests[CREDIT_COUNT];
static atomic_int credit_count;
static uint64_t granted_bytes;

uint64_t largest_credit(void)
{
    return smaller(settings.pinned_limit / SHARE_FOR_FIRST, LARGEST_PIPELINED);
}

static struct region room_for(const struct credit *credit, int chunk)
{
    uint64_t size = chunk_size(credit->capacity);
    return region_part(region_of_bounce(credit->room), (uint64_t)chunk * size, size);
}

static void cancel(MPI_Request *request)
{
    if (*request != MPI_REQUEST_NULL) {
        pmpi.Cancel(request);
        pmpi.Wait(request, MPI_STATUS_IGNORE);
    }
}

static void cancel_chunks_from(struct credit *credit, int first)
{
    for (int chunk = first; chunk < MOST_CHUNKS; chunk++) {
        cancel(&credit->chunks[chunk]);
    }
}

static void drop(struct credit *credit)
{
    cancel(&header_requests[credit - credits]);
    cancel_chunks_from(credit, 0);
    bounce_give(credit->room);
    granted_bytes -= credit->capacity;
    credit->peer->credit_count--;
    credit->peer = NULL;
    credit_count--;
}

/* The receives of chunks that the last message did not need are still posted. */
static bool offer(struct credit *credit)
{
    int index = (int)(credit - credits);
    int source = credit->peer->rank;
    credit->has_header = credit->has_failed = credit->is_matched = credit->is_claimed = false;
    credit->arrived = 0;
    credit->cookie = hash_number(hash_number(credit->cookie, trace_clock()), (uint64_t)layer.rank);
    int error = pmpi.Irecv(&credit->header, sizeof credit->header, MPI_BYTE, source,
                           header_tag(index), layer.comm, &header_requests[index]);
    for (int chunk = 0; chunk < chunk_count(credit->capacity) && error == MPI_SUCCESS; chunk++) {
        struct region room = room_for(credit, chunk);
        if (credit->chunks[chunk] == MPI_REQUEST_NULL) {
            error = pmpi.Irecv(region_start(room), (int)room.slice.bytes, MPI_BYTE, source,
                               chunk_tag(index, chunk), layer.comm, &credit->chunks[chunk]);
        }
    }
    if (error != MPI_SUCCESS) {
        drop(credit);
        return false;
    }
    packet_send(credit->peer, (struct packet){.kind = PACKET_GRANT,
                                              .credit = index,
                                              .cookie = credit->cookie,
                                              .bytes = credit->capacity});
    return true;
}

static bool grant_one(struct remote_peer *peer, struct memory near)
{
    uint64_t capacity = peer->request.bytes;
    uint64_t limit =
        settings.pinned_limit / (peer->credit_count == 0 ? SHARE_FOR_FIRST : SHARE_FOR_MORE);
    if (credit_count == CREDIT_COUNT || granted_bytes + capacity > limit) {
        return false;
    }
    struct bounce *room = bounce_take(near, (uint64_t)chunk_count(capacity) * chunk_size(capacity));
    if (room == NULL || !room->pinned) {
        bounce_give(room);
        return false;
    }
    struct credit *credit = credits;
    while (credit->peer != NULL) {
        credit++;
    }
    *credit = (struct credit){.peer = peer, .room = room, .capacity = capacity};
    header_requests[credit - credits] = MPI_REQUEST_NULL;
    for (int chunk = 0; chunk < MOST_CHUNKS; chunk++) {
        credit->chunks[chunk] = MPI_REQUEST_NULL;
    }
    granted_bytes += capacity;
    peer->credit_count++;
    credit_count++;
    progress_expect_protocols();
    return offer(credit);
}

/* A credit that has been returned is gone afterwards. */
static bool test_header(struct credit *credit)
{
    int has_come = 0;
    if (!credit->has_header) {
        pmpi.Test(&header_requests[credit - credits], &has_come, MPI_STATUS_IGNORE);
    }
    if (has_come) {
        credit->peer->headers_seen++;
        credit->has_header = credit->header.bytes != 0;
        if (!credit->has_header) {
            drop(credit);
        }
    }
    return credit->has_header;
}

static void test_headers_of(const struct remote_peer *peer)
{
    for (struct credit *credit = credits; credit < credits + CREDIT_COUNT; credit++) {
        if (credit->peer == peer) {
            test_header(credit);
        }
    }
}

static uint64_t bytes_in_chunk(const struct credit *credit, int chunk)
{
    uint64_t size = chunk_size(credit->header.bytes);
    return smaller(credit->header.bytes - FIRST_CHUNK - (uint64_t)chunk * size, size);
}

/* A sender whose download has failed sends empty chunks. */
static bool test_next_chunk(struct credit *credit)
{
    int has_come = 0;
    int length = 0;
    MPI_Status status;
    int error = pmpi.Test(&credit->chunks[credit->arrived], &has_come, &status);
    if (error == MPI_SUCCESS && !has_come) {
        return false;
    }
    credit->has_failed |= error != MPI_SUCCESS ||
                          pmpi.Get_count(&status, MPI_BYTE, &length) != MPI_SUCCESS ||
                          (uint64_t)length != bytes_in_chunk(credit, credit->arrived);
    credit->arrived++;
    return true;
}

static bool test_all_chunks(struct credit *credit)
{
    int count = chunk_count(credit->header.bytes);
    while (credit->arrived < count && test_next_chunk(credit)) {
    }
    return credit->arrived == count;
}

void credits_grant(struct comm *comm, int source, struct memory near)
{
    int rank = comm_job_rank(comm, source);
    layer_lock(&remote_lock);
    struct remote_peer *peer = rank >= 0 && !remote_has_ended ? remote_peer_of(rank) : NULL;
    if (peer != NULL) {
        packets_read(peer);
        test_headers_of(peer);
        while ((uint64_t)peer->credit_count < peer->request.count &&
               peer->header_total == UINT64_MAX && grant_one(peer, near)) {
        }
    }
    layer_unlock(&remote_lock);
}

static bool is_head_of(const struct credit *credit, const char *received)
{
    return credit->peer != NULL && !credit->is_claimed &&
           memcmp(received + FIRST_CHUNK, &credit->cookie, sizeof credit->cookie) == 0;
}

static void pause_unlocked(unsigned *rounds)
{
    layer_unlock(&remote_lock);
    wait_a_little(rounds);
    layer_lock(&remote_lock);
}

struct credit *credit_claim(const char *received, uint64_t length)
{
    int index = credit_of_length(length);
    if (index < 0) {
        return NULL;
    }
    layer_lock(&remote_lock);
    struct credit *credit = is_head_of(&credits[index], received) ? &credits[index] : NULL;
    if (credit != NULL) {
        credit->is_claimed = true;
        controls_matched++;
        for (unsigned rounds = 0; !test_header(credit); pause_unlocked(&rounds)) {
            INVARIANT(credit->peer != NULL);
        }
    }
    layer_unlock(&remote_lock);
    return credit;
}

uint64_t credit_length(const struct credit *credit)
{
    return credit->header.bytes;
}

void credit_deliver(struct credit *credit, struct region to, struct batch *batch)
{
    uint64_t size = chunk_size(credit->header.bytes);
    for (int chunk = 0; chunk < chunk_count(credit->header.bytes); chunk++) {
        for (unsigned rounds = 0; credit->arrived <= chunk && !test_next_chunk(credit);
             wait_a_little(&rounds)) {
            progress_poll();
        }
        struct region part =
            region_part(to, FIRST_CHUNK + (uint64_t)chunk * size, bytes_in_chunk(credit, chunk));
        if (!credit->has_failed && part.slice.bytes > 0) {
            copy_start(batch, part, region_part(room_for(credit, chunk), 0, part.slice.bytes));
        }
    }
    if (credit->has_failed) {
        log_error("rank %d has failed to send a part of a message", credit->peer->rank);
    }
    batch->failed = !batch_wait(batch) || credit->has_failed;
    layer_lock(&remote_lock);
    if (!remote_has_ended && credit->capacity >= credit->peer->request.bytes) {
        offer(credit);
    } else {
        drop(credit);
    }
    layer_unlock(&remote_lock);
}

/* One that is incomplete could get its head in the very test that reports it. */
bool credits_are_ready_for(const char *received, uint64_t room, MPI_Comm comm, MPI_Request request)
{
    int is_complete = 0;
    MPI_Status status;
    if (credit_count == 0 ||
        get_status_of_receive(comm, request, &is_complete, &status) != MPI_SUCCESS) {
        return true;
    }
    uint64_t length = is_complete ? status_bytes(&status) : 0;
    if (credit_of_length(length) < 0 || length > room) {
        return is_complete;
    }
    struct credit *credit = &credits[credit_of_length(length)];
    layer_lock(&remote_lock);
    bool are_ready =
        !is_head_of(credit, received) || (test_header(credit) && test_all_chunks(credit));
    layer_unlock(&remote_lock);
    return are_ready;
}

/* A sender that has a credit sends a header with each head, and PACKET_LAST before the first other
 * message of such a length. */
bool credit_find_probed(struct comm *comm, const MPI_Status *status, uint64_t length,
                        const unsigned *matched, struct probed_head *found)
{
    struct credit *credit = &credits[credit_of_length(length)];
    int rank = credit_count > 0 ? comm_job_rank(comm, status->MPI_SOURCE) : -1;
    layer_lock(&remote_lock);
    struct remote_peer *peer = remote_peer_if_known(rank);
    bool is_head = false;
    for (unsigned rounds = 0;
         peer != NULL && credit->peer == peer && (matched == NULL || *matched == controls_matched);
         pause_unlocked(&rounds)) {
        packets_read(peer);
        test_headers_of(peer);
        if (credit->has_header || peer->headers_seen == peer->header_total) {
            is_head = credit->has_header && !credit->is_matched && !credit->is_claimed &&
                      credit->header.comm_key == comm->key && credit->header.tag == status->MPI_TAG;
            *found = (struct probed_head){credit->cookie, credit->header.bytes,
                                          peer->header_total != UINT64_MAX};
            break;
        }
    }
    layer_unlock(&remote_lock);
    return is_head;
}

void credit_note_match(uint64_t length)
{
    layer_lock(&remote_lock);
    credits[credit_of_length(length)].is_matched = true;
    controls_matched++;
    layer_unlock(&remote_lock);
}

/* A credit that has been used is kept, since a session may yet receive its head. */
void credits_finish(void)
{
    if (remote_has_ended || !layer.staging || layer.size == 1) {
        return;
    }
    remote_peers_finish();
    layer_lock(&remote_lock);
    for (struct credit *credit = credits; credit < credits + CREDIT_COUNT; credit++) {
        if (credit->peer == NULL || credit->is_claimed) {
            continue;
        }
        if (test_header(credit)) {
            cancel_chunks_from(credit, chunk_count(credit->header.bytes));
            for (unsigned rounds = 0; !test_all_chunks(credit); wait_a_little(&rounds)) {
            }
        } else if (credit->peer != NULL) {
            drop(credit);
        }
    }
    layer_unlock(&remote_lock);
}
