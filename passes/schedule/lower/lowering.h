/* Lowering turns each node into kernels as its placement says: one kernel for each node, and a copy wherever
 * a value has the wrong form. The fuse pass then joins them. */
#ifndef ORK_PASSES_SCHEDULE_LOWER_LOWERING_H
#define ORK_PASSES_SCHEDULE_LOWER_LOWERING_H

#include "passes/schedule/schedule_passes.h"

/* A value made ready for the NPU. All the kernels that take it in one encoding share this. */
struct npu_input {
    struct input_encoding encoding;
    const struct tensor *tensor;
    const struct tensor *row_scales; /* If its rows were quantised or scaled at run time. */
};

/* A `channel_range` of a tensor that is still being made. */
struct map_range {
    struct tensor *tensor;
    int64_t first, count;
};

struct lowered_value {
    struct view view;
    const struct conversion *conversion; /* If it has no view yet: how the host would write it. */
    struct map_range map;                /* Where spatial kernels find it, once it is there. */
    struct tensor *image;                /* The same in image mode. */
    struct tensor *pair;                 /* Of a sum: where its two operands lie side by side. */
    VEC(struct npu_input) npu_inputs;
};

struct lowering {
    struct compiler *compiler;
    struct pool *pool, *scratch;
    const struct placement *placements;
    struct kernels *kernels;
    struct lowered_value *values; /* By node id. */
    const struct kernel *last_check;

    /* What new kernels get. */
    const struct node *node;
    const struct guard *guard;
    const struct kernel *after;
};

static inline const char *node_label(const struct node *node) {
    return node->name ? node->name : op_infos[node->op].name;
}

/* values.c: tensors, the views of values, and new kernels. */

struct tensor *dense_tensor(struct lowering *lowering, ork_type type, struct blob_size rows,
                            struct blob_size columns);
/* `group` is what its columns are padded to a multiple of. */
struct tensor *tiled_tensor(struct lowering *lowering, ork_type type, struct blob_size batches,
                            struct blob_size rows, struct blob_size columns, int64_t group);
/* One for the NPU to read. */
struct tensor *input_tensor(struct lowering *lowering, ork_type type, struct blob_size batches,
                            struct blob_size rows, struct blob_size columns);
struct tensor *stored_tensor(struct lowering *lowering, const struct storage *storage, ork_type type,
                             struct blob_size rows, struct blob_size columns);
/* Bytes in the chip's own format. */
const struct tensor *opaque_tensor(struct lowering *lowering, const struct storage *storage,
                                   const char *name);
/* The weights' scales or offsets: a row for each group of channels, and a column for each filter. */
struct view view_of_groups(struct lowering *lowering, const struct weights *weights,
                           const struct storage *storage, ork_type type, const char *name);
/* Of an input, a weight, a state or a number. */
const struct storage *leaf_storage(struct compiler *compiler, const struct node *node);

/* A value's elements in order, in rows of any length. */
struct view flat_view(struct lowering *lowering, const struct node *node);
/* The same in the given rows, copied if its layout cannot be read so. */
struct view view_as(struct lowering *lowering, const struct node *node, struct blob_size rows,
                    struct blob_size columns);
struct view matrix_view(struct lowering *lowering, const struct node *node);
/* A new dense tensor that holds the current node's value. */
struct view result_view(struct lowering *lowering);

struct kernel *add_kernel(struct lowering *lowering, enum kernel_kind kind, const char *what,
                          const char *reason);
struct kernel *add_routine(struct lowering *lowering, enum host_routine routine, const char *what,
                           const char *reason);
/* A routine from one view to another. */
struct kernel *add_transfer(struct lowering *lowering, enum host_routine routine, struct view from,
                            struct view to, const char *what, const char *reason);
/* Says of a kernel that it computes the node too. */
void add_purpose(struct lowering *lowering, struct kernel *kernel, const struct node *node);
/* Says of a new kernel that it only makes an operand ready. */
void mark_as_preparation(struct kernel *kernel);
/* A walk through a dense array of that shape. */
struct host_walk dense_walk(int rank, const struct blob_size *shape);

/* rows.c: row programs. A program is built apart, since fetching its operands may add copies before it. */

struct rows_builder {
    struct lowering *lowering;
    row_program program;
};

struct row_node *row_source(struct rows_builder *builder, enum row_op op, ork_type type,
                            struct blob_size columns);
struct row_node *row_apply(struct rows_builder *builder, enum row_op op, ork_type type,
                           const struct row_node *a, const struct row_node *b);
struct row_node *row_constant(struct rows_builder *builder, double value, struct blob_size columns);
struct row_node *row_load_view(struct rows_builder *builder, struct view view, ork_type type);
/* `node`, broadcast to `shape`. */
struct row_node *row_load(struct rows_builder *builder, const struct node *node, const struct shape *shape,
                          ork_type type);
/* The same for a view that holds an array of `own_shape`. */
struct row_node *row_load_array(struct rows_builder *builder, struct view view, const struct shape *own_shape,
                                const struct shape *shape, ork_type type);
struct row_node *row_dequantise(struct rows_builder *builder, const struct row_node *counts,
                                struct quantisation quantisation, ork_type type);
/* The sum of the planes of `sums`. */
struct row_node *row_sum(struct rows_builder *builder, const struct tensor *sums, ork_type type);
struct row_node *row_store(struct rows_builder *builder, const struct row_node *value, struct view view);
struct kernel *add_rows(struct rows_builder *builder, struct blob_size rows, const char *what,
                        const char *reason);
void add_row_copy(struct lowering *lowering, struct view from, struct view to, const char *what,
                  const char *reason);
void lower_on_rows(struct lowering *lowering, const struct node *node);
void lower_state_write(struct lowering *lowering, const struct node *node);

/* moves.c */

/* Lowers a move or an operation along an axis. For any other node it does nothing, and gives false. */
bool lower_by_index(struct lowering *lowering, const struct node *node);
/* An `embed` whose matrix is stored only as packed weights. */
void lower_packed_embed(struct lowering *lowering, const struct node *node);

/* staging.c: the host makes operands ready for the NPU. */

/* The scales of another operand's rows, as an array that broadcasts to the values that undo them. */
struct row_scales {
    struct view view;
    struct shape shape;
};

/* `node`, broadcast to `shape`, as a matrix for each index of the first `batch_axes` axes. */
struct npu_input stage_input(struct lowering *lowering, const struct node *node, const struct shape *shape,
                             int batch_axes, struct input_encoding encoding);
/* The same, with each element first multiplied by that of `factors`. */
struct npu_input stage_scaled_input(struct lowering *lowering, const struct node *node,
                                    const struct shape *shape, int batch_axes, struct input_encoding encoding,
                                    const struct row_scales *factors);
/* `node` in f16 and dense, with each row that would overflow divided by a power of two. `scales` gets those
 * powers times `factor`, as one column. */
struct view narrow_rows(struct lowering *lowering, const struct node *node, double factor,
                        struct view *scales);
/* `node` as one matrix: as it lies if it can be, or else staged once for all its users. */
struct npu_input npu_input_of(struct lowering *lowering, const struct node *node,
                              struct input_encoding encoding);

struct packed_weights {
    const struct weights *weights;
    const struct tensor *tensor;
};

/* Packs a computed right side. `pack` has its sizes and strides; the padding is filled in here. */
struct packed_weights add_pack(struct lowering *lowering, struct view source, struct view position,
                               struct host_pack pack, ork_type type);

/* npu.c: kernels on the NPU. */

struct kernel *add_product(struct lowering *lowering, const struct tensor *input, struct packed_weights right,
                           ork_type sums, bool wide_sums, struct blob_size columns);
/* Has the host add up a product's f32 slices, into a dense tensor of `type`. */
struct view add_up_slices(struct lowering *lowering, const struct tensor *sums, ork_type type);
void lower_linear(struct lowering *lowering, const struct node *node);
void lower_matmul(struct lowering *lowering, const struct node *node);
void lower_requantised(struct lowering *lowering, const struct node *node);
void lower_sum(struct lowering *lowering, const struct node *node, bool one_slice);
void lower_stage(struct lowering *lowering, const struct node *node, const struct placed_stage *placed);

/* spatial.c */

void lower_on_maps(struct lowering *lowering, const struct node *node);
/* A pool or an upsampling. */
void lower_spatial_on_host(struct lowering *lowering, const struct node *node);

/* conversion*.c: the host's passes into feature maps and out of them. */

static inline bool awaits_conversion(const struct lowering *lowering, const struct node *node) {
    return lowering->values[node->id].conversion && !lowering->values[node->id].view.tensor;
}

/* Adds no kernel for the node itself. False if its arithmetic is past the range of f32. */
bool lower_conversion(struct lowering *lowering, const struct node *node);
/* In one pass, with all that awaits conversion. Only the first axis may have a dim. `purpose` needs no node.
 */
void write_value(struct lowering *lowering, const struct node *node, struct view to, struct purpose purpose);
/* Gives a value that awaits conversion a dense view. */
struct view write_out(struct lowering *lowering, const struct node *node);

/* attention.c */

void lower_attention(struct lowering *lowering, const struct node *node);

/* cache.c */

/* A store to a packed cache. */
void lower_append(struct lowering *lowering, const struct node *node);

#endif
