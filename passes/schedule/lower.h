/* Lowering turns each node into operations on buffers, plainly: one host pass or one NPU operation for each,
 * and a copy wherever a value has the wrong form. The fuse pass then joins them. */
#ifndef ORK_PASSES_SCHEDULE_LOWER_H
#define ORK_PASSES_SCHEDULE_LOWER_H

#include "passes/compiler.h"

/* A value made ready for the NPU. All the products that share an input share this. */
struct feature {
    struct buffer *buffer;
    struct buffer *row_scales; /* If its rows were quantised at run time. */
    struct product_types types;
    struct feature *next;
};

struct lowered {
    struct view view;
    struct feature *features;
};

struct lowering {
    struct compiler *compiler;
    struct pool *pool;
    struct schedule *schedule;
    struct lowered *values; /* By node id. */
    /* What new operations get. */
    const struct node *node;
    const struct guard *guard;
    struct operation *after;
    struct operation *last_check;
};

static inline const char *node_label(const struct node *node) {
    return node->name ? node->name : op_infos[node->op].name;
}

/* lower_values.c: buffers, and the views of values. */
struct buffer *dense_buffer(struct lowering *lowering, ork_type type, struct blob_size rows,
                            struct blob_size columns);
struct buffer *tiled_buffer(struct lowering *lowering, ork_type type, struct blob_size batches,
                            struct blob_size rows, struct blob_size columns);
struct buffer *stored_buffer(struct lowering *lowering, struct storage *storage, ork_type type,
                             struct blob_size rows, struct blob_size columns);
struct view whole_view(struct buffer *buffer);
/* A value's elements in order, in rows of any length. */
struct view flat_view(struct lowering *lowering, const struct node *node);
/* The same in the given rows, copied if its layout cannot be read so. */
struct view view_as(struct lowering *lowering, const struct node *node, struct blob_size rows,
                    struct blob_size columns);
struct view matrix_view(struct lowering *lowering, const struct node *node);
/* A new dense buffer that holds the current node's value. */
struct view result_view(struct lowering *lowering);
struct operation *add_operation(struct lowering *lowering, const char *what, const char *reason);
struct operation *last_operation(const struct lowering *lowering);
struct host_operation *add_host(struct lowering *lowering, enum host_routine kernel, const char *what,
                                const char *reason);
/* For the current node itself, with the place pass's reason. */
struct host_operation *add_host_for_node(struct lowering *lowering, enum host_routine kernel);
/* A walk through a dense array of that shape. */
struct host_walk dense_walk(int rank, const struct blob_size *shape);
void set_copy(struct host_operation *host, struct view from, struct view to, const struct host_copy *copy);

/* lower_rows.c: row programs. A program is built apart, since fetching its operands may add copies before it.
 */
struct rows_builder {
    struct lowering *lowering;
    row_program program;
};

struct row_step *row_apply(struct rows_builder *builder, enum row_op op, ork_type type, struct row_step *a,
                           struct row_step *b);
struct row_step *row_load_view(struct rows_builder *builder, struct view view, ork_type type);
/* `node`, broadcast to `shape`. */
struct row_step *row_load(struct rows_builder *builder, const struct node *node, const struct shape *shape,
                          ork_type type);
struct row_step *row_constant(struct rows_builder *builder, double value, struct blob_size columns);
struct row_step *row_source(struct rows_builder *builder, enum row_op op, ork_type type,
                            struct blob_size columns);
struct row_step *row_store(struct rows_builder *builder, struct row_step *value, struct view view);
void add_rows(struct rows_builder *builder, struct blob_size rows, const char *what, const char *reason);
void add_row_copy(struct lowering *lowering, struct view from, struct view to, const char *what,
                  const char *reason);
void lower_on_rows(struct lowering *lowering, const struct node *node);
void lower_state_write(struct lowering *lowering, const struct node *node);

/* lower_moves.c */
void lower_move(struct lowering *lowering, const struct node *node);
void lower_reduce(struct lowering *lowering, const struct node *node);

/* lower_npu.c */
void lower_on_npu(struct lowering *lowering, const struct node *node);
/* Packs a computed right side. `pack` has its sizes and strides; the padding is filled in here. */
struct buffer *add_pack(struct lowering *lowering, struct view source, struct view position,
                        struct host_pack pack, ork_type type, struct weights **weights);
struct npu_operation *add_product(struct lowering *lowering, struct buffer *input, struct buffer *packed,
                                  struct weights *weights, ork_type sums, struct blob_size columns);
/* Has the host add up a product's fp32 slices, into a dense buffer of `type`. */
struct view add_up_slices(struct lowering *lowering, struct buffer *partials, ork_type type);
struct row_step *row_sum(struct rows_builder *builder, struct buffer *partials, ork_type type);

/* lower_attention.c */
void lower_attention_versions(struct lowering *lowering, const struct node *node);

#endif
