#include "intercept/stage/shortcut/parcel.h"

#include "common/smaller.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/exports.h"
#include "intercept/stage/shortcut/offers.h"
#include "intercept/stage/shortcut/route.h"
#include "intercept/stage/waiting.h"

#include <sched.h>
#include <stdlib.h>

enum {
    LEAST_CHUNK = 256 << 10,
    CHUNKS = 8,
    LARGEST_CHUNK = 2 << 20,
    USUAL_OFFERS = 64
};

static uint64_t made[PATH_COUNT]; /* under the sender's lock */

uint64_t parcels_made(enum path path)
{
    return made[path];
}

static void point_card(struct parcel *parcel, enum path path, int place, uint64_t offset)
{
    struct slot_card *card = parcel->slot->card;
    parcel->path = path;
    made[path]++;
    card->path = (uint8_t)path;
    card->place = (uint32_t)place;
    card->offset = offset;
    if (path != PATH_SHARED) {
        node.ranks[card->receiver].board->offers_coming++;
    }
    card->state = path == PATH_SHARED ? SLOT_SHARED : SLOT_OFFERED;
}

static bool offer_own_buffer(struct parcel *parcel, int receiver)
{
    char *start = (char *)parcel->data.base + parcel->data.first;
    struct gpu_allocation allocation = gpu_allocation_at(start);
    uint64_t offset = (uint64_t)(start - allocation.start);
    if (allocation.id == 0 || parcel->data.bytes > allocation.size - offset) {
        return false;
    }
    int export = parcel->slot->export = exports_hold(allocation, parcel->memory, receiver, false);
    if (export >= 0) {
        parcel->slot->card->is_packed = true;
        point_card(parcel, PATH_MAPPED, export, offset);
    }
    return export >= 0;
}

static bool offer_in_ring(struct parcel *parcel, int receiver)
{
    struct slot_use *slot = parcel->slot;
    if (!ring_take(&device_ring, &slot->extent, parcel->data.bytes)) {
        return false;
    }
    struct gpu_allocation segment = exports_ring_segment(slot->extent.segment, parcel->memory);
    struct memory home = gpu_classify(segment.start);
    int export = segment.id != 0 && gpu_share_a_context(home, parcel->memory)
                     ? exports_hold(segment, home, receiver, true)
                     : -1;
    if (export >= 0 &&
        offers_pack(slot->card, home, &parcel->data, segment.start + slot->extent.offset)) {
        slot->ring = &device_ring;
        slot->export = export;
        parcel->memory = home;
        parcel->data = (struct stretch){.base = segment.start + slot->extent.offset,
                                        .bytes = parcel->data.bytes};
        point_card(parcel, PATH_RING, export, slot->extent.offset);
        return true;
    }
    if (export >= 0) {
        exports_let_go(export);
    }
    ring_give(&device_ring, &slot->extent);
    return false;
}

static bool reserve_shared(struct parcel *parcel)
{
    struct slot_use *slot = parcel->slot;
    if (!ring_take(&shared_ring, &slot->extent, parcel->data.bytes)) {
        return false;
    }
    slot->ring = &shared_ring;
    point_card(parcel, PATH_SHARED, slot->extent.segment, slot->extent.offset);
    return true;
}

static bool find_a_way(struct parcel *parcel, const struct label *label, bool blocking)
{
    struct route_choice choice =
        route_choose(label, parcel->memory, parcel->data.layout == NULL, blocking);
    slots_reclaim();
    if (slots_have_spilled_enough() || node.ranks[label->receiver].board == NULL) {
        choice = (struct route_choice){0};
    }
    parcel->slot = slot_take(label);
    return parcel->slot != NULL &&
           ((choice.by_mapping && offer_own_buffer(parcel, label->receiver)) ||
            (choice.by_device_ring && offer_in_ring(parcel, label->receiver)) ||
            reserve_shared(parcel));
}

struct parcel *parcel_new(const struct label *label, struct memory memory, struct stretch data,
                          bool blocking)
{
    bool is_open = label->bytes >= TICKET_BYTES && node.board->guests[label->receiver].accepts;
    struct parcel *parcel = is_open ? malloc(sizeof *parcel) : NULL;
    if (parcel == NULL) {
        return NULL;
    }
    *parcel = (struct parcel){.memory = memory,
                              .data = data,
                              .patience = route_patience(label->bytes, blocking),
                              .descriptor_request = MPI_REQUEST_NULL,
                              .request = MPI_REQUEST_NULL};
    node_open_boards();
    if (offer_count > USUAL_OFFERS) {
        offers_advance(); /* for a program that does not wait for its sends */
    }
    pthread_mutex_lock(&sender_lock);
    bool is_found = find_a_way(parcel, label, blocking);
    pthread_mutex_unlock(&sender_lock);
    if (!is_found) {
        parcel_free(parcel);
        return NULL;
    }
    /* A probe could take one that is as long as its message for one that names a slot. */
    slots_note_plain(label);
    return parcel;
}

struct operand parcel_descriptor(const struct parcel *parcel)
{
    return (struct operand){.buffer = parcel->slot->descriptor,
                            .count =
                                descriptor_length(parcel->slot->card->bytes, parcel->slot->index),
                            .type = MPI_BYTE};
}

static uint64_t chunk_size(const struct stretch *data)
{
    uint64_t size = data->bytes / CHUNKS / LEAST_CHUNK * LEAST_CHUNK;
    size = size < LEAST_CHUNK ? LEAST_CHUNK : smaller(size, LARGEST_CHUNK);
    return data->layout != NULL ? data->bytes : size;
}

static void queue_chunk(const struct parcel *parcel, struct gpu_batch *batch, uint64_t first,
                        uint64_t size)
{
    const struct extent *extent = &parcel->slot->extent;
    struct bounce segment = node_segment(node.self, extent->segment, parcel->memory);
    struct stretch chunk = parcel->data;
    chunk.first += first;
    chunk.bytes = smaller(chunk.bytes - first, size);
    gpu_download(batch, parcel->memory, &chunk, &segment, extent->offset + first);
}

/* A word that the GPU sets reaches a waiting receiver 2 µs sooner than one that this rank sets. But
 * it stalls the copy engine, for later chunks and for other ranks. */
static bool download_whole(const struct parcel *parcel)
{
    struct slot_card *card = parcel->slot->card;
    struct gpu_batch batch = {0};
    uint32_t bytes = (uint32_t)parcel->data.bytes;
    queue_chunk(parcel, &batch, 0, bytes);
    bool signals = parcel->is_awaited && gpu_pin(&node.pinned_slots, parcel->memory) &&
                   gpu_signal(&batch, parcel->memory, &card->filled, bytes);
    bool is_sound = gpu_await(&batch);
    if (is_sound && !signals) {
        card->filled = bytes;
    }
    return is_sound;
}

/* Two chunks are queued at any time, so that the copy engine does not idle between them. */
static bool download_in_chunks(const struct parcel *parcel, uint64_t size)
{
    struct gpu_batch batches[2] = {0};
    uint64_t total = parcel->data.bytes;
    bool is_sound = true;
    queue_chunk(parcel, &batches[0], 0, size);
    for (uint64_t i = 0, end = size; is_sound && end - size < total; i++, end += size) {
        if (end < total) {
            queue_chunk(parcel, &batches[(i + 1) % 2], end, size);
        }
        is_sound = gpu_await(&batches[i % 2]);
        if (is_sound) {
            parcel->slot->card->filled = (uint32_t)smaller(end, total);
        }
    }
    gpu_await(&batches[0]);
    gpu_await(&batches[1]);
    return is_sound;
}

static bool download(const struct parcel *parcel)
{
    uint64_t size = chunk_size(&parcel->data);
    return size < parcel->data.bytes ? download_in_chunks(parcel, size) : download_whole(parcel);
}

bool parcel_fill(struct parcel *parcel)
{
    if (parcel->path == PATH_SHARED && !parcel->is_filled) {
        parcel->is_filled = true;
        parcel->has_failed = !download(parcel);
        uint8_t shared = SLOT_SHARED; /* a receiver with little room may have finished */
        if (parcel->has_failed) {
            atomic_compare_exchange_strong(&parcel->slot->card->state, &shared, SLOT_FAILED);
        }
    }
    return !parcel->has_failed;
}

bool parcel_send(struct parcel *parcel, MPI_Request *request)
{
    parcel->slot->is_posted = true;
    if (parcel->path != PATH_SHARED) {
        return offers_follow(parcel, request);
    }
    parcel->is_awaited = request == NULL;
    bool is_sound = parcel_fill(parcel);
    parcel->slot->is_held = false;
    parcel->slot = NULL;
    return is_sound;
}

/* Though the call failed, the receiver may have the descriptor. If it has not, the slot is lost. */
static void abandon(struct parcel *parcel)
{
    struct slot_use *slot = parcel->slot;
    uint8_t shared = SLOT_SHARED;
    pthread_mutex_lock(&sender_lock);
    if (parcel->path != PATH_SHARED) {
        offers_recall(parcel);
    }
    if (!parcel->may_have_left) {
        node_end_offer(slot->card, SLOT_IDLE);
        slot->card->state = SLOT_IDLE;
    } else if (parcel->path == PATH_SHARED && !parcel->is_filled) {
        atomic_compare_exchange_strong(&slot->card->state, &shared, SLOT_FAILED);
    }
    pthread_mutex_unlock(&sender_lock);
    while (slot->card->state == SLOT_CLAIMED &&
           !neighbour_has_died(node.ranks[slot->card->receiver].address.process)) {
        sched_yield();
    }
    slot->is_held = false;
}

void parcel_free(struct parcel *parcel)
{
    if (parcel != NULL && parcel->slot != NULL) {
        abandon(parcel);
    }
    free(parcel);
}
