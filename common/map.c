#include "common/map.h"

#include <stdlib.h>
#include <string.h>

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        size_t left = size - done;
        memcpy(&word, (const char *)bytes + done, left < sizeof word ? left : sizeof word);
        hash = hash_number(hash, word);
    }
    return hash_number(hash, size);
}

static size_t home_of(const struct map *map, uint64_t key)
{
    return (size_t)((key * 0x9e3779b97f4a7c15U) >> (64 - __builtin_ctzl(map->capacity)));
}

/* The slot that holds the key, or the free one where it would go. */
static struct map_slot *slot_of(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->slots[at].value != NULL && map->slots[at].key != key) {
        at = (at + 1) & (map->capacity - 1);
    }
    return &map->slots[at];
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count == 0 ? NULL : slot_of(map, key)->value;
}

static bool grow(struct map *map)
{
    struct map larger = {.capacity = map->capacity ? map->capacity * 2 : 16, .count = map->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (larger.slots == NULL) {
        return false;
    }
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].value != NULL) {
            *slot_of(&larger, map->slots[i].key) = map->slots[i];
        }
    }
    free(map->slots);
    *map = larger;
    return true;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->capacity && map_get(map, key) == NULL && !grow(map)) {
        return false;
    }
    struct map_slot *slot = slot_of(map, key);
    map->count += slot->value == NULL;
    *slot = (struct map_slot){key, value};
    return true;
}

void *map_remove(struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count == 0 ? NULL : slot_of(map, key);
    if (slot == NULL || slot->value == NULL) {
        return NULL;
    }
    void *removed = slot->value;
    /* Close the hole with later entries of the run, so that no search stops short. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].value != NULL; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return removed;
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value != NULL) {
            return value;
        }
    }
    return NULL;
}

void map_clear(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

void map_free_all(struct map *map, void (*release)(void *value))
{
    size_t cursor = 0;
    for (void *value; (value = map_next(map, &cursor)) != NULL;) {
        if (release != NULL) {
            release(value);
        }
        free(value);
    }
    map_clear(map);
}
