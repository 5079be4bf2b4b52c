/* Any call that host_call_check accepts must run within its arenas and scratch, and write only what it may.
 */
#include "runtime/host/host.h"

#include <stdlib.h>
#include <string.h>

enum { ARENAS = 8, MAX_ARENA_BYTES = 4096 };

/* An input is this, and then the call. */
struct setting {
    uint8_t limit[BLOB_MAX_DIMS], dims[BLOB_MAX_DIMS];
    uint16_t arena_bytes[ARENAS];
    uint32_t word;                         /* Fills the arenas, and so is every id and position. */
    uint8_t writable, caches, reserved[2]; /* A bit for each arena. */
};

static uint8_t filling(const struct setting *setting, size_t offset) {
    return setting->word >> offset % 4 * 8;
}

static void run(const struct setting *setting, const struct host_call *call, struct host_arena *arenas,
                size_t scratch) {
    uint32_t dims[BLOB_MAX_DIMS];
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) dims[dim] = 1 + setting->dims[dim] % setting->limit[dim];
    for (int i = 0; i < ARENAS; i++) {
        arenas[i].base = malloc(arenas[i].size);
        for (size_t at = 0; at < arenas[i].size; at++) arenas[i].base[at] = filling(setting, at);
    }
    struct host_pool *pool;
    if (host_pool_create(1, 0, scratch, &pool) != ORK_OK) abort();
    host_call_run(pool, call, arenas, dims);
    host_pool_destroy(pool);
    for (int i = 0; i < ARENAS; i++) {
        for (size_t at = 0; !arenas[i].writable && !arenas[i].is_cache && at < arenas[i].size; at++)
            if (arenas[i].base[at] != filling(setting, at)) abort();
        free(arenas[i].base);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct setting setting;
    if (size <= sizeof setting) return 0;
    memcpy(&setting, data, sizeof setting);
    size_t bytes = size - sizeof setting, scratch = 0;
    struct host_call *call = memcpy(malloc(bytes), data + sizeof setting, bytes);
    uint32_t limit[BLOB_MAX_DIMS];
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) limit[dim] = setting.limit[dim];
    struct host_arena arenas[ARENAS];
    struct byte_range unclean = {0};
    for (int i = 0; i < ARENAS; i++)
        arenas[i] = (struct host_arena){NULL,
                                        1 + setting.arena_bytes[i] % MAX_ARENA_BYTES,
                                        true,
                                        setting.writable >> i & 1,
                                        setting.caches >> i & 1,
                                        &unclean};
    if (host_call_check(call, bytes, arenas, ARENAS, limit, &scratch) == ORK_OK)
        run(&setting, call, arenas, scratch);
    free(call);
    return 0;
}
