/* The process's one device, and the memory that the models on it take. Calls must not overlap. */
#ifndef ORK_GGML_NPU_H
#define ORK_GGML_NPU_H

#include "bindings/ggml/cache.h"

#include <sys/queue.h>

/* What blobs are compiled for. */
struct npu_machine {
    const char *chip;
    const char *driver; /* "rknpu" or "rocket" */
};

struct loaded_model {
    ork_model *model;
    /* The rest is this module's own. */
    LIST_ENTRY(loaded_model) link;
    XXH128_hash_t shape;
    uint64_t domain;
    uint64_t group; /* Those of one group share working memory, which is counted for just one of them. */
    uint64_t own_bytes, working_bytes;
};

/* Opens the NPU, or the simulator if the settings ask for it. Logs why if it cannot. */
bool npu_open(void);
/* Once every model is unloaded. */
void npu_close(void);
struct npu_machine npu_machine(void);

uint64_t npu_used_bytes(void);
uint64_t npu_most_bytes(void);

/* `shape` is the subgraph's shape_key. `loaded` must stay where it is until it is unloaded. A failure gives
 * libork's reason, or NULL if the model would exceed npu_most_bytes. */
ork_status npu_load(const struct cache_entry *entry, XXH128_hash_t shape, struct loaded_model *loaded,
                    const char **reason);
void npu_unload(struct loaded_model *loaded);

#endif
