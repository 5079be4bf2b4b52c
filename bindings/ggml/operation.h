/* Reads a node of a ggml graph as an operation on rows, if it is one that the backend can compile. */
#ifndef ORK_GGML_OPERATION_H
#define ORK_GGML_OPERATION_H

#include <ggml.h>

/* Some columns of every row of a tensor. */
struct columns {
    const struct ggml_tensor *tensor;
    int64_t first, count;
};

enum operation_kind {
    OPERATION_PRODUCT, /* left times the transposed weight */
    OPERATION_BIAS,    /* left + weight */
    OPERATION_GATE     /* activation(left) * right, without whichever of those two is missing */
};

struct operation {
    enum operation_kind kind;
    struct columns left, right;
    const struct ggml_tensor *weight;
    const struct ggml_tensor *experts; /* Of a product with a matrix for each expert: each row's choice. */
    const char *activation;            /* Its name in <ork/compiler.h>. */
};

bool operation_read(const struct ggml_tensor *node, struct operation *operation);

/* Whether the node computes nothing: it is a leaf, or a view of another tensor. */
bool is_view_or_leaf(const struct ggml_tensor *node);

#endif
