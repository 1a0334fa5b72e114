/* Lays out the staging buffer. Its copies are in staging_copies.c. */
#include "intercept/core/staging.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/core/errors.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 64,
    MOST_PADDING = 4096,
    LARGEST_HEAP_MIRROR = 32 << 20,
};

/* A staging in the making. */
struct draft {
    const struct use *use;
    struct staging *staging;
    int64_t extent;
    uint64_t packed_size;
    bool fits; /* the new displacements fit the width of the old */
    bool is_aliased;
};

#define NO_SPAN ((struct byte_range){UINT64_MAX, 0})

static bool continues(const struct part *last, const struct part *next)
{
    uint64_t elements = last->bytes / (uint64_t)last->type->facts.size;
    return last->type == next->type && last->read == next->read && last->written == next->written &&
           last->offset + last->bytes == next->offset && last->memory.kind == next->memory.kind &&
           last->memory.context == next->memory.context &&
           (uintptr_t)last->address + elements * (uint64_t)last->type->facts.extent ==
               (uintptr_t)next->address;
}

/* Takes over the part's hold on its type. */
static int add_part(struct staging *staging, const struct part *part)
{
    size_t count = staging->parts.count;
    int error = MPI_SUCCESS;
    if (count > 0 && continues(&staging->parts.items[count - 1], part)) {
        staging->parts.items[count - 1].bytes += part->bytes;
    } else if (ARRAY_PUSH(&staging->parts, *part)) {
        return MPI_SUCCESS;
    } else {
        error = error_out_of_memory();
    }
    datatype_release(part->type);
    return error;
}

static void set_displacement(struct draft *draft, int index, int64_t value)
{
    void *displacements = draft->staging->displacements;
    if (displacements == NULL) {
        return;
    }
    if (draft->use->operand->displacements.width == sizeof(int)) {
        draft->fits &= value == (int)value;
        ((int *)displacements)[index] = (int)value;
    } else {
        ((int64_t *)displacements)[index] = value;
    }
}

/* What the MPI is given for a type, and how far before the packed bytes it must then start. */
static MPI_Datatype packed_type(const struct datatype *type, MPI_Datatype original)
{
    return type->layout != NULL ? type->packed : original;
}

static int64_t packed_lower_bound(const struct datatype *type)
{
    return type->layout != NULL ? 0 : type->facts.true_lower;
}

static int add_block(struct draft *draft, int index)
{
    const struct use *use = draft->use;
    struct staging *staging = draft->staging;
    struct block block = use_block(use, index, draft->extent);
    if (staging->types != NULL) {
        staging->types[index] = block.type;
    }
    if (block.count == 0) {
        return MPI_SUCCESS;
    }
    struct part part = {.address = block.address,
                        .memory = use->memory,
                        .read = block.read,
                        .written = block.written};
    int error = datatype_hold(block.type, &part.type);
    if (error != MPI_SUCCESS) {
        return error;
    }
    const struct type_facts *facts = &part.type->facts;
    part.bytes = (uint64_t)block.count * (uint64_t)facts->size;
    if (part.bytes == 0) {
        datatype_release(part.type);
        return MPI_SUCCESS;
    }
    if (staging->types != NULL) {
        part.offset = round_up(draft->packed_size, ALIGNMENT);
        part.memory =
            gpu_classify((void *)((uintptr_t)part.address + (uintptr_t)facts->true_lower));
        staging->types[index] = packed_type(part.type, block.type);
        if (use->blocks > 1) {
            set_displacement(draft, index, (int64_t)part.offset - packed_lower_bound(part.type));
        }
    } else {
        part.offset = draft->packed_size;
        set_displacement(draft, index, (int64_t)part.offset / facts->size);
    }
    draft->packed_size = part.offset + part.bytes;
    return add_part(staging, &part);
}

static int add_blocks(struct draft *draft)
{
    const struct operand *operand = draft->use->operand;
    struct staging *staging = draft->staging;
    size_t blocks = (size_t)draft->use->blocks;
    struct type_facts facts = {0};
    if (operand->types == NULL) {
        datatype_facts(operand->type, &facts);
    } else if ((staging->types = calloc(blocks, sizeof *staging->types)) == NULL) {
        return error_out_of_memory();
    }
    draft->extent = facts.extent;
    if (operand->displacements.width &&
        (staging->displacements = calloc(blocks, sizeof(int64_t))) == NULL) {
        return error_out_of_memory();
    }
    int error = MPI_SUCCESS;
    for (int i = 0; i < draft->use->blocks && error == MPI_SUCCESS; i++) {
        error = add_block(draft, i);
    }
    return error;
}

/* The addresses that a part covers, with room for a user's operation to assign whole structs. */
static struct byte_range span_of(const struct part *part)
{
    const struct type_facts *facts = &part->type->facts;
    int64_t reach = ((int64_t)part->bytes / facts->size - 1) * facts->extent;
    int64_t padding = llabs(facts->extent) < MOST_PADDING ? llabs(facts->extent) : MOST_PADDING;
    uintptr_t address = (uintptr_t)part->address;
    return (struct byte_range){
        address + (uint64_t)(facts->true_lower + (reach < 0 ? reach : 0) - padding),
        address + (uint64_t)(facts->true_upper + (reach > 0 ? reach : 0) + padding),
    };
}

static void widen(struct byte_range *span, const struct staging *staging)
{
    for (size_t i = 0; i < staging->parts.count; i++) {
        struct byte_range own = span_of(&staging->parts.items[i]);
        span->first = smaller(own.first, span->first);
        span->end = larger(own.end, span->end);
    }
}

/* The mirror covers the span too. */
static int turn_to_mirror(struct staging *staging, struct operand *operand, struct byte_range span)
{
    widen(&span, staging);
    span.first -= span.first % ALIGNMENT;
    size_t size = round_up(span.end - span.first, ALIGNMENT);
    /* The gaps of a large one are never touched, so they cost nothing. */
    void *mirror = size <= LARGEST_HEAP_MIRROR
                       ? aligned_alloc(ALIGNMENT, size)
                       : mmap(NULL, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mirror == NULL || mirror == MAP_FAILED) {
        return error_out_of_memory();
    }
    staging->mirror = mirror;
    staging->mirror_size = size;
    staging->mirror_shift = (uintptr_t)mirror - span.first;
    operand->buffer = (void *)((uintptr_t)operand->buffer + staging->mirror_shift);
    return MPI_SUCCESS;
}

/* A lone block keeps displacement 0 even in a w form: Open MPI 4 wrongly scales any other. */
static void turn_to_bounce(const struct staging *staging, const struct use *use)
{
    struct operand *operand = use->operand;
    const struct datatype *type = staging->parts.items[0].type;
    uintptr_t start = (uintptr_t)staging->bounce->bytes;
    if (staging->types != NULL) {
        operand->types = staging->types;
    } else {
        operand->type = packed_type(type, operand->type);
    }
    if (staging->types == NULL || use->blocks == 1) {
        start -= (uintptr_t)packed_lower_bound(type);
    }
    operand->buffer = (void *)start;
    operand->displacements.values = staging->displacements;
}

/* Preferred to a derived type: MPICH 4.0 can lose the end of a dense one in MPI_Pack and MPI_Bsend.
 */
static bool turn_to_bytes(const struct staging *staging, struct operand *operand)
{
    const struct datatype *type = staging->parts.items[0].type;
    MPI_Count bytes = operand->count * type->facts.size;
    if (type->layout == NULL || bytes > INT_MAX) {
        return false;
    }
    *operand = (struct operand){.buffer = staging->bounce->bytes, .count = bytes, .type = MPI_BYTE};
    return true;
}

/* A predefined type with gaps is not swapped for a derived one either, since MPICH miscounts the
 * references to those in persistent collectives. */
static bool needs_mirror(const struct draft *draft)
{
    bool needed = !draft->fits;
    for (size_t i = 0; i < draft->staging->parts.count; i++) {
        const struct datatype *type = draft->staging->parts.items[i].type;
        needed |= type->layout != NULL &&
                  (draft->use->keeps_layout || (type->predefined && !draft->use->is_typeless));
    }
    return needed;
}

static int fill(struct draft *draft)
{
    const struct use *use = draft->use;
    struct staging *staging = draft->staging;
    int error = add_blocks(draft);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (staging->parts.count == 0) {
        log_error("the arguments of a call changed while it was being staged");
        return MPI_ERR_ARG;
    }
    staging->mixed = use->mixed;
    staging->bounce = use->is_pageable ? bounce_take_pageable(draft->packed_size)
                                       : bounce_take(use->memory, draft->packed_size);
    if (staging->bounce == NULL) {
        return MPI_ERR_NO_MEM;
    }
    if (draft->is_aliased) {
        return MPI_SUCCESS;
    }
    if (needs_mirror(draft)) {
        return turn_to_mirror(staging, use->operand, NO_SPAN);
    }
    if (!use->is_typeless || !turn_to_bytes(staging, use->operand)) {
        turn_to_bounce(staging, use);
    }
    return MPI_SUCCESS;
}

static int create(const struct use *use, struct staging **created, bool is_aliased)
{
    *created = NULL;
    struct draft draft = {.use = use,
                          .staging = calloc(1, sizeof(struct staging)),
                          .fits = true,
                          .is_aliased = is_aliased};
    int error = draft.staging != NULL ? fill(&draft) : error_out_of_memory();
    if (error == MPI_SUCCESS) {
        *created = draft.staging;
    } else {
        staging_destroy(draft.staging);
    }
    return error;
}

int staging_create(const struct use *use, struct staging **created)
{
    return create(use, created, false);
}

int staging_create_aliased(const struct use *send, struct staging **for_send,
                           const struct use *receive, struct staging **for_receive)
{
    *for_receive = NULL;
    int error = create(send, for_send, true);
    error = error == MPI_SUCCESS ? create(receive, for_receive, true) : error;
    if (*for_send == NULL || *for_receive == NULL) {
        return error;
    }
    struct staging *borrower = *for_send;
    struct byte_range span = NO_SPAN;
    widen(&span, borrower);
    error = turn_to_mirror(*for_receive, receive->operand, span);
    borrower->borrows_mirror = true;
    borrower->mirror = (*for_receive)->mirror;
    borrower->mirror_shift = (*for_receive)->mirror_shift;
    send->operand->buffer = (void *)((uintptr_t)send->operand->buffer + borrower->mirror_shift);
    return error;
}

void staging_destroy(struct staging *staging)
{
    if (staging == NULL) {
        return;
    }
    for (size_t i = 0; i < staging->parts.count; i++) {
        datatype_release(staging->parts.items[i].type);
    }
    if (staging->mirror_size > LARGEST_HEAP_MIRROR) {
        munmap(staging->mirror, staging->mirror_size);
    } else if (!staging->borrows_mirror) {
        free(staging->mirror);
    }
    bounce_give(staging->bounce);
    free(staging->parts.items);
    free(staging->displacements);
    free(staging->types);
    free(staging);
}

enum path staging_path(const struct staging *staging)
{
    return staging->bounce->pinned ? PATH_PINNED : PATH_PAGEABLE;
}
