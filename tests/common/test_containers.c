#include "common/array.h"
#include "common/map.h"
#include "tests/support/unit/expect.h"

static void array_keeps_its_items_as_it_grows(void)
{
    ARRAY_OF(int) numbers = {0};
    for (int i = 0; i < 1000; i++) {
        EXPECT(ARRAY_PUSH(&numbers, i * 3));
    }
    EXPECT(!ARRAY_RESERVE(&numbers, SIZE_MAX / 2));
    EXPECT_EQUAL(numbers.count, 1000);
    for (size_t i = 0; i < numbers.count; i++) {
        EXPECT_EQUAL(numbers.items[i], i * 3);
    }
    free(numbers.items);
}

static void map_agrees_with_a_plain_table(void)
{
    enum {
        KEYS = 300
    };
    static char values[KEYS];
    void *table[KEYS] = {0};
    struct map map = {0};
    for (uint64_t step = 0; step < 100000; step++) {
        uint64_t draw = hash_number(1, step);
        uint64_t slot = draw % KEYS;
        uint64_t key = slot << (slot % 2 * 40);
        EXPECT(map_get(&map, key) == table[slot]);
        if (draw >> 63) {
            table[slot] = &values[step % KEYS];
            EXPECT(map_put(&map, key, table[slot]));
        } else {
            EXPECT(map_remove(&map, key) == table[slot]);
            table[slot] = NULL;
        }
    }
    size_t present = 0;
    for (size_t slot = 0; slot < KEYS; slot++) {
        present += table[slot] != NULL;
    }
    size_t visited = 0;
    for (size_t cursor = 0; map_next(&map, &cursor) != NULL;) {
        visited++;
    }
    EXPECT_EQUAL(map.count, present);
    EXPECT_EQUAL(visited, present);
    map_clear(&map);
    EXPECT(map_get(&map, 0) == NULL);
}

int main(void)
{
    array_keeps_its_items_as_it_grows();
    map_agrees_with_a_plain_table();
    EXPECT(hash_bytes(0, "a\0", 2) != hash_bytes(0, "a", 1));
    return 0;
}
