#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Most maps hold the few names of one scope. */
enum { FIRST_CAPACITY = 8 };

/* The key's slot, or the empty one where it belongs. The capacity is a power of two. */
static struct map_slot *find_slot(const struct map *map, const void *key, size_t key_size) {
    for (size_t i = XXH64(key, key_size, 0);; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->key) return slot;
        if (slot->key_size == key_size && memcmp(slot->key, key, key_size) == 0) return slot;
    }
}

void *map_get(const struct map *map, const void *key, size_t key_size) {
    return map->count ? find_slot(map, key, key_size)->value : NULL;
}

static void grow(struct pool *pool, struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    map->slots = POOL_ARRAY(pool, struct map_slot, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key) *find_slot(map, old.slots[i].key, old.slots[i].key_size) = old.slots[i];
}

void map_set(struct pool *pool, struct map *map, const void *key, size_t key_size, void *value) {
    /* Half of the slots stay empty, so that a search soon meets one. */
    if (2 * map->count >= map->capacity) grow(pool, map);
    struct map_slot *slot = find_slot(map, key, key_size);
    if (!slot->key) map->count++;
    *slot = (struct map_slot){key, key_size, value};
}
