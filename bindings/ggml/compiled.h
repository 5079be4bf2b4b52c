/* A subgraph's blobs, one for each expert: from the cache or the compiler, and then onto the NPU. Calls must
 * not overlap. */
#ifndef ORK_GGML_COMPILED_H
#define ORK_GGML_COMPILED_H

#include "bindings/ggml/npu.h"

struct compiled {
    struct cost cost; /* The first expert's. */
    int64_t expert_count;
    struct loaded_model *experts; /* NULL unless all are on the NPU. */
    bool has_failed;
};

/* How many blobs have been compiled, and how many read from the cache. */
struct blob_counts {
    uint64_t compiled, cached;
};

extern struct blob_counts blob_counts;

enum load_condition { LOAD_ALWAYS, LOAD_IF_EVER_QUICKER };

/* Logs the reason if it fails. */
void compiled_load(const struct subgraph *subgraph, enum load_condition condition, struct compiled *compiled);
void compiled_unload(struct compiled *compiled);

#endif
