/* The shape and type rules. The builder gives a new node the type that they infer, and the verifier checks
 * that each node still has it. They trust a node's operands, which were checked before it, and nothing else.
 */
#ifndef ORK_IR_GRAPH_RULES_H
#define ORK_IR_GRAPH_RULES_H

#include "base/map.h"
#include "ir/graph/graph.h"
#include "ir/graph/refusal.h"

struct value_type {
    ork_type element;
    struct shape shape;
    struct quantisation quantisation;
    int64_t ring_positions;
};

/* Checks the node that is, or would be, number `node->id`. `stores` has what note_store put there for the
 * nodes before it. */
struct refusal infer_node(const struct graph *graph, const struct map *stores, const struct node *node,
                          struct value_type *result);
/* The first of those checks: that it has its operands, and that they can be read there. */
struct refusal check_operands_exist(const struct graph *graph, const struct map *stores,
                                    const struct node *node);
/* What `is_constant` is for a node that has its shape. */
bool gives_constant(const struct node *node);
/* Whether `value` can be an output. */
struct refusal check_output(const struct graph *graph, const struct node *value);

/* If `node` is a store, notes that what it writes to can no longer be read. */
void note_store(struct pool *pool, struct map *stores, struct node *node);
/* The store that overwrote a state's contents, or NULL. */
struct node *store_after(const struct map *stores, const struct node *contents);

/* Parts of the rules, for a front end that has to judge an argument before it has a whole node. */
bool node_is_weight_matrix(const struct node *node); /* What the right of a LINEAR is. */
/* Whether `value` can stand among the elements of `other`: both are floats, or they are alike. */
bool node_can_fill(const struct node *value, const struct node *other);
struct refusal check_sizes(const struct graph *graph, const struct shape *shape);
bool is_usable_scale(float scale);
bool node_is_position(const struct node *node);
bool node_is_float_row(const struct node *node, struct extent length);
/* Whether the shape is [..., rows, heads * head]. */
enum refusal_reason check_heads(const struct shape *shape, int64_t head);
/* The fewest rows that the rings of an attention with a window can have. */
int64_t ring_rows_needed(const struct graph *graph, const struct node *attention);
/* [heads, queries, keys] */
struct shape attention_scores(const struct node *attention);
/* The sizes that the two sides of a product give to K, and that the right gives to N. */
struct product_sizes {
    struct extent left_k, right_k, n;
};
struct product_sizes product_sizes(const struct node *product);

/* The rules that ops.h names. Each finds in `result` the type and shape of the first operand, or else the
 * node's own, and changes what differs. */
type_rule infer_input, infer_weight, infer_as_weight, infer_state, infer_number, infer_elementwise,
    infer_rows, infer_norm, infer_hadamard, infer_reduction, infer_reshape, infer_transpose, infer_slice,
    infer_concat, infer_cast, infer_quantize, infer_bound, infer_linear, infer_matmul;
/* rules_sequence.c */
type_rule infer_arange, infer_embed, infer_store, infer_rope, infer_attention;
/* rules_exact.c */
type_rule infer_integers, infer_comparison, infer_logic, infer_where;
/* rules_axis.c */
type_rule infer_sum, infer_extreme, infer_top, infer_gather, infer_strided_slice, infer_expand, infer_pad;
/* rules_spatial.c */
type_rule infer_conv, infer_pool, infer_upsample, infer_windows;

#endif
