/* A plain fp32 interpreter of the graph, which --verify compares a blob with. It rounds nothing to a narrower
 * float and quantises no weight or row; only `quantize` and casts to integers round. */
#ifndef ORK_IR_REFERENCE_H
#define ORK_IR_REFERENCE_H

#include "ir/graph.h"

/* Dense at the run's dims. An integer value has `integers`, without its scale; a float value has `floats`. */
struct reference_value {
    int64_t count;
    float *floats;
    int32_t *integers;
};

struct reference_run {
    int64_t dims[MAX_DIMS];
    /* By node id. The caller fills those of the inputs, and of states that do not start as zeros. Afterwards
     * every node has its own, but for weights that only products and `embed` read, which are streamed. */
    struct reference_value *values;
    /* The first f16 value beyond f16's range, or f16 product with an operand beyond it, if any. */
    const struct node *overflow;
    const struct node *broken_bound; /* The first `bound` that did not hold, if any. */
};

/* Fails, with a message, for an id past its table, a position past its state or a sum past i32. */
bool reference_evaluate(const struct graph *graph, struct reference_run *run, struct pool *pool,
                        struct diag *diag);

#endif
