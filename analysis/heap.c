#include "analysis/heap.h"

#include "analysis/memory.h"

static bool is_before(const struct heap_entry *one, const struct heap_entry *other)
{
    return one->key != other->key ? one->key < other->key : one->tie < other->tie;
}

void heap_add(struct heap *heap, struct heap_entry entry)
{
    need_memory(ARRAY_RESERVE(heap, heap->count + 1));
    size_t hole = heap->count++;
    for (; hole > 0 && is_before(&entry, &heap->items[(hole - 1) / 2]); hole = (hole - 1) / 2) {
        heap->items[hole] = heap->items[(hole - 1) / 2];
    }
    heap->items[hole] = entry;
}

void heap_replace_least(struct heap *heap, struct heap_entry entry)
{
    struct heap_entry *items = heap->items;
    size_t hole = 0;
    for (size_t child = 1; child < heap->count; child = 2 * hole + 1) {
        child += child + 1 < heap->count && is_before(&items[child + 1], &items[child]);
        if (!is_before(&items[child], &entry)) {
            break;
        }
        items[hole] = items[child];
        hole = child;
    }
    items[hole] = entry;
}

void *heap_take_least(struct heap *heap)
{
    void *least = heap->items[0].value;
    heap_replace_least(heap, heap->items[--heap->count]);
    return least;
}
