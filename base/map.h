/* A hash map from keys of any bytes to pointers. It starts zeroed, and lives in a pool. */
#ifndef ORK_BASE_MAP_H
#define ORK_BASE_MAP_H

#include "base/pool.h"

#include <string.h>

struct map_slot {
    const void *key; /* NULL in an empty slot. */
    size_t key_size;
    void *value;
};

struct map {
    struct map_slot *slots;
    size_t count;
    size_t capacity;
};

/* NULL if the key is absent. */
void *map_get(const struct map *map, const void *key, size_t key_size) __attribute__((nonnull(2)));
/* The map keeps both pointers, so the key must not change afterwards. */
void map_set(struct pool *pool, struct map *map, const void *key, size_t key_size, void *value)
    __attribute__((nonnull(3)));

static inline void *map_get_name(const struct map *map, const char *name) {
    return map_get(map, name, strlen(name));
}

static inline void map_set_name(struct pool *pool, struct map *map, const char *name, void *value) {
    map_set(pool, map, name, strlen(name), value);
}

#endif
