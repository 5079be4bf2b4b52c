/* A plain fp32 interpreter of the graph, which --verify compares a blob with. It rounds nothing to a narrower
 * float. Unless it is asked to quantise as a blob does, only `quantize` and casts to integers round. */
#ifndef ORK_IR_GRAPH_REFERENCE_H
#define ORK_IR_GRAPH_REFERENCE_H

#include "ir/graph/graph.h"

/* Dense at the run's dims. An integer value has `integers`, without its scale; a float value has `floats`. */
struct reference_value {
    int64_t count;
    float *floats;
    int32_t *integers;
    bool overflows; /* An f16 value beyond f16's range, or an f16 product with an operand beyond it. */
};

/* Asks for the weights and rows of integer products to be quantised. The arrays are by node id. */
struct reference_quantising {
    /* Of a weight, by right_is_kn: the scale of each filter, where the compiler chose them; or NULL. */
    const float *(*fixed_scales)[2];
    /* What the blob computed for some nodes; the others have a count of 0. The least error in a value can tip
     * its rounding, and after a few layers two right runs differ by all of the rounding noise. So the
     * reference rounds as the blob did: it gives a row the blob's rounding errors, and takes the blob's
     * integer wherever that is next to its own unrounded value. It also takes the blob's operand where
     * a result jumps with that. Every other error still shows. */
    const struct reference_value *in_blob;
    /* NULL, or whether the blob rounds a `quantize`'s operand on the way. Its integer is then taken wherever
     * it is within a count of the reference's own. */
    const bool *rounds_twice;
    /* NULL, or gets the relative error that quantisation adds in each `quantize`, and in each product on its
     * first few rows. */
    double *losses;
    /* With `losses`: the same graph as it was before calibration put levels in place of any weight. */
    const struct graph *unrounded;
};

struct reference_run {
    int64_t dims[MAX_DIMS];
    /* By node id. The caller fills those of the inputs, and of states that do not start as zeros. Afterwards
     * every node has its own, but for weights that only products and `embed` read, which are streamed. */
    struct reference_value *values;
    const struct reference_quantising *quantising; /* Or NULL. */
    bool skips_quantize; /* Values from `quantize` are neither rounded nor clipped, and have `floats`. */
    const struct node *broken_bound; /* The first `bound` that did not hold, if any. */
};

/* A product whose float rows are quantised at run time. */
bool quantises_rows(const struct node *node);
/* `quantize`, or a cast from a float to an integer. */
bool rounds_to_integers(const struct node *node);
/* Whether that operand is floats, and the least change in them can change the result by a whole step. */
bool jumps_with(const struct node *node, int operand);

/* Fails, with a message, for an index past its axis, a position past its state or a result past i32. */
bool reference_evaluate(const struct graph *graph, struct reference_run *run, struct pool *pool,
                        struct diag *diag);

#endif
