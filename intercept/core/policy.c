#include "intercept/core/policy.h"

#include "intercept/core/datatype.h"
#include "intercept/cuda/sharing.h"

#include <limits.h>

bool policy_stages(unsigned families, struct memory memory, const void *address)
{
    const unsigned *staged = layer.staged.of;
    if (memory.kind != MEMORY_DEVICE) {
        return memory.kind == MEMORY_MANAGED && (staged[ALLOCATOR_MANAGED] & families) != 0;
    }
    /* What is staged for plain device memory is for all. The driver is asked only if it matters. */
    return (staged[ALLOCATOR_DEVICE] & families) != 0 ||
           ((staged[ALLOCATOR_POOL_OR_VMM] & families) != 0 && gpu_allocation_at(address).id == 0);
}

/* The probes of windows and files try derived types themselves. */
static unsigned families_of_derived_type(unsigned families)
{
    if (families & (WINDOW_FAMILIES | FAMILY_BIT(IO))) {
        return 0;
    }
    bool is_probed = families & (FAMILY_BIT(POINT_TO_POINT) | FAMILY_BIT(COLLECTIVES));
    return FAMILY_BIT(DERIVED_TYPES) | (is_probed ? 0 : FAMILY_BIT(OTHER));
}

static bool is_staged(const struct use *use, unsigned families)
{
    const struct operand *operand = use->operand;
    if (use->mixed || operand->buffer == MPI_BOTTOM || use->bytes_read > INT_MAX ||
        use->bytes_written > INT_MAX) {
        families |= FAMILY_BIT(OTHER);
    }
    struct type_facts facts = {0};
    if (operand->types == NULL) {
        datatype_facts(operand->type, &facts);
    }
    for (int i = 0; i < use->blocks; i++) {
        struct block block = use_block(use, i, facts.extent);
        if (block.count == 0 || !(block.read || block.written) ||
            (operand->types != NULL && !datatype_facts(block.type, &facts))) {
            continue;
        }
        bool is_derived = datatype_plain_size(block.type) == 0;
        const void *first = (void *)((uintptr_t)block.address + (uintptr_t)facts.true_lower);
        /* Only the blocks of a w form can differ from each other, in type or in memory. */
        struct memory memory = operand->types != NULL ? gpu_classify(first) : use->memory;
        if (memory.kind != use->memory.kind) {
            families |= FAMILY_BIT(OTHER);
            memory = use->memory;
        }
        if (policy_stages(families | (is_derived ? families_of_derived_type(families) : 0), memory,
                          first)) {
            return true;
        }
        if (operand->types == NULL) {
            break;
        }
    }
    return false;
}

static bool is_derived_on_host(const struct use *use)
{
    if (use->memory.kind == MEMORY_NONE || memory_is_on_gpu(use->memory)) {
        return false;
    }
    for (int i = 0; i < (use->operand->types != NULL ? use->blocks : 0); i++) {
        struct block block = use_block(use, i, 0);
        if (block.count != 0 && datatype_plain_size(block.type) == 0) {
            return true;
        }
    }
    return use->operand->types == NULL && datatype_plain_size(use->operand->type) == 0;
}

/* The MPI may copy between a call's two buffers, so the type of a host one counts too. */
static bool is_staged_beside(const struct use *use, const struct use *other, unsigned families)
{
    return memory_is_on_gpu(use->memory) &&
           is_staged(use, families |
                              (is_derived_on_host(other) ? families_of_derived_type(families) : 0));
}

void policy_apply(struct plan *plan)
{
    bool passes = !is_staged_beside(&plan->send, &plan->receive, plan->families) &&
                  !is_staged_beside(&plan->receive, &plan->send, plan->families);
    plan->send.is_passed_on = passes && memory_is_on_gpu(plan->send.memory);
    plan->receive.is_passed_on = passes && memory_is_on_gpu(plan->receive.memory);
}
