/* Keeps compiled subgraphs on disk. A file that is missing or damaged is a miss, and a failure to write one
 * is only a warning. */
#ifndef ORK_GGML_CACHE_H
#define ORK_GGML_CACHE_H

#include "bindings/ggml/cost.h"

#include <xxhash.h>

struct cache_entry {
    struct cost cost;
    const void *blob; /* Of cost.blob_bytes. */
};

/* Once, before the other calls. */
void cache_open(void);
/* NULL if there is none. */
const char *cache_folder(void);

/* After a hit, the blob lasts until cache_release. */
bool cache_read(XXH128_hash_t key, struct cache_entry *entry);
void cache_release(const struct cache_entry *entry);
void cache_write(XXH128_hash_t key, const struct cache_entry *entry);

#endif
