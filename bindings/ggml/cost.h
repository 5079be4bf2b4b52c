/* Whether a subgraph is quicker on the NPU or in ggml's own CPU code. Every time here is modelled. */
#ifndef ORK_GGML_COST_H
#define ORK_GGML_COST_H

#include "bindings/ggml/subgraph.h"

#include <ork/compiler.h>

enum { MOST_BUCKETS = 16 };

/* Of one expert's blob. The cache stores it as it is. */
struct cost {
    struct bucket {
        int64_t rows;
        double npu_us;
    } buckets[MOST_BUCKETS]; /* Smallest first. */
    int64_t bucket_count;
    int64_t row_macs;
    int64_t row_copy_bytes; /* Of the input and the results. */
    int64_t ggml_bytes;     /* Of the weights, as the CPU would read them. */
    uint64_t blob_bytes;
    uint64_t own_bytes, working_bytes; /* Once loaded. Other models may share the second. */
};

/* From the report of the compiler that has compiled the subgraph. Returns false without memory. */
bool cost_read(ork_compiler *compiler, const struct subgraph *subgraph, size_t blob_bytes, struct cost *cost);

/* The rows are taken to spread evenly over the experts. */
bool cost_favours_npu(const struct cost *cost, int64_t rows, int64_t experts);
bool cost_ever_favours_npu(const struct cost *cost);

#endif
