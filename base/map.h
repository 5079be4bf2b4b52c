/* A hash table from names to pointers. Starts zeroed. */
#ifndef ORK_BASE_MAP_H
#define ORK_BASE_MAP_H

#include "base/pool.h"

struct table_entry {
    const char *name; /* NULL in an empty slot. */
    void *value;
};

struct table {
    struct table_entry *slots;
    size_t count, capacity;
};

/* NULL if the name is absent. */
void *table_get(const struct table *table, const char *name);
/* Keeps both pointers. */
void table_set(struct pool *pool, struct table *table, const char *name, void *value);

#endif
