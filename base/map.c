#include "base/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The name's slot, or the empty one where it belongs. The capacity is a power of two. */
static struct table_entry *find_slot(const struct table *table, const char *name) {
    for (size_t i = XXH64(name, strlen(name), 0);; i++) {
        struct table_entry *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->name || strcmp(slot->name, name) == 0) return slot;
    }
}

void *table_get(const struct table *table, const char *name) {
    return table->count ? find_slot(table, name)->value : NULL;
}

static void grow(struct pool *pool, struct table *table) {
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 8;
    table->slots = POOL_ARRAY(pool, struct table_entry, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].name) *find_slot(table, old.slots[i].name) = old.slots[i];
}

void table_set(struct pool *pool, struct table *table, const char *name, void *value) {
    if (2 * table->count >= table->capacity) grow(pool, table);
    struct table_entry *slot = find_slot(table, name);
    table->count += !slot->name;
    *slot = (struct table_entry){name, value};
}
