/* The two forms that a constant's values take. A view works out each piece when it is read, and holds
 * nothing. Stored values are worked out once. Both compute with the evaluations of the op table. */
#ifndef ORK_PASSES_GRAPH_SIMPLIFY_FOLD_H
#define ORK_PASSES_GRAPH_SIMPLIFY_FOLD_H

#include "ir/graph/reference_ops.h"

/* An operand of the node that is folded. An absent one has no data. */
struct fold_operand {
    const struct tensor_data *data;
    ork_type type; /* What its values are read as: integers, or floats that are rounded to this type. */
};

struct fold_request {
    const struct node *node;
    struct fold_operand operands[MAX_OPERANDS];
    const struct reference_quantising *quantising; /* For a product with a quantised weight. */
};

/* fold_view.c */
/* Whether each element of the result needs at most one element of each operand. */
bool can_view(const struct node *node);
/* Whether a view of the node passes its operands' elements on as they are. */
bool only_moves(const struct node *node);
struct tensor_data *make_view(struct pool *pool, const struct fold_request *request);
/* `count` values from `first` on, into whichever of the two `into` has. */
void read_operand(struct fold_operand operand, int64_t first, int64_t count, struct array into);
/* An array of the node's shape, with no elements yet. */
struct array array_like(const struct node *node);
bool holds_integers(const struct node *node);

/* fold_stored.c */
enum fold_outcome {
    FOLD_DONE,
    FOLD_FAULTY, /* The operation itself fails, as with an id outside its matrix. */
    FOLD_NO_ROOM,
};

struct fold_result {
    struct tensor_data *data;
    struct stored_values *stored; /* NULL in a view. */
};

/* Frees them before their pool does. */
void release_values(struct stored_values *values);

/* Evaluates any node whole. FOLD_FAULTY is explained to `faults`, and FOLD_NO_ROOM to `diag`. */
enum fold_outcome store_result(struct pool *pool, const struct fold_request *request, struct diag *faults,
                               struct diag *diag, struct fold_result *result);
/* Replaces a view of `node` by its values. */
bool store_view(struct pool *pool, const struct node *node, struct diag *diag, struct fold_result *view);

#endif
