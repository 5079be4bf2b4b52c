/* A subgraph's blobs, one for each expert: from the cache or the compiler, and then onto the NPU. Calls must
 * not overlap. */
#ifndef ORK_GGML_COMPILED_H
#define ORK_GGML_COMPILED_H

#include "bindings/ggml/npu.h"

struct compiled {
    struct cost cost; /* The first expert's. */
    int64_t expert_count;
    struct loaded_model *experts;
};

/* How many blobs have been compiled, and how many read from the cache. */
struct blob_counts {
    uint64_t compiled, cached;
};

extern struct blob_counts blob_counts;

enum load_condition { LOAD_ALWAYS, LOAD_IF_EVER_QUICKER };

enum outcome { OUTCOME_UNTRIED, OUTCOME_LOADED, OUTCOME_NEVER_QUICKER, OUTCOME_NO_ROOM, OUTCOME_FAILED };

/* Loads all the experts, or none. It logs the reason for the last two outcomes. */
enum outcome compiled_load(const struct subgraph *subgraph, enum load_condition condition,
                           struct compiled *compiled);
void compiled_unload(struct compiled *compiled);

#endif
