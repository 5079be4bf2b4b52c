/* Operations that the host does by flat index: moves, sums along an axis, and rows out of packed weights. */
#include "passes/schedule/lower/lowering.h"

static struct host_kernel *add_own_routine(struct lowering *lowering, enum host_routine routine,
                                           struct view from, struct view to) {
    const struct node *node = lowering->node;
    return &add_transfer(lowering, routine, from, to, op_infos[node->op].name,
                         lowering->placements[node->id].reason)
                ->host;
}

/* A copy of a whole value of this shape, in order. */
static struct host_copy plain_copy(const struct shape *shape) {
    struct host_copy copy = {.rank = shape->rank ? shape->rank : 1, .shape = {size_constant(1)}};
    for (int axis = 0; axis < shape->rank; axis++) copy.shape[axis] = size_of_extent(shape->axes[axis]);
    copy.from = dense_walk((int)copy.rank, copy.shape);
    copy.to = copy.from;
    return copy;
}

static void lower_concat(struct lowering *lowering, const struct node *node) {
    struct view result = result_view(lowering);
    int axis = node->along.axis;
    for (int part = OPERAND_X; part <= OPERAND_Y; part++) {
        struct host_copy copy = plain_copy(&node->operands[part]->shape);
        copy.to = plain_copy(&node->shape).to;
        if (part == OPERAND_Y)
            copy.to.start =
                size_times(size_of_extent(node->operands[OPERAND_X]->shape.axes[axis]), copy.to.stride[axis]);
        struct view from = flat_view(lowering, node->operands[part]);
        add_own_routine(lowering, ROUTINE_COPY, from, result)->copy = copy;
    }
}

static struct host_walk transposing_walk(const struct node *node) {
    struct host_walk dense = plain_copy(&node->operands[OPERAND_X]->shape).from;
    struct host_walk walk = dense;
    for (int axis = 0; axis < node->shape.rank; axis++)
        walk.stride[axis] = dense.stride[node->permutation[axis]];
    return walk;
}

static struct host_walk slicing_walk(const struct node *node) {
    const struct shape *shape = &node->operands[OPERAND_X]->shape;
    struct host_walk walk = plain_copy(shape).from;
    struct blob_size stride = walk.stride[node->along.axis];
    if (node->along.start >= 0) {
        walk.start = size_times(stride, size_of_extent(slice_start(node)));
    } else {
        walk.start = size_times(stride, size_of_extent(shape->axes[node->along.axis]));
        walk.back =
            size_times(stride, size_of_extent((struct extent){-node->along.start, slice_start(node).dim}));
    }
    return walk;
}

void lower_move(struct lowering *lowering, const struct node *node) {
    if (node->op == OP_CONCAT) {
        lower_concat(lowering, node);
        return;
    }
    struct host_copy copy = plain_copy(&node->shape);
    if (node->op == OP_TRANSPOSE) copy.from = transposing_walk(node);
    if (node->op == OP_SLICE) copy.from = slicing_walk(node);
    struct view from = flat_view(lowering, node->operands[OPERAND_X]);
    struct view to = result_view(lowering);
    add_own_routine(lowering, ROUTINE_COPY, from, to)->copy = copy;
}

void lower_reduce(struct lowering *lowering, const struct node *node) {
    const struct shape *shape = &node->operands[OPERAND_X]->shape;
    int axis = node->along.axis;
    struct host_reduce reduce = {.outer = shape_span(shape, 0, axis),
                                 .length = shape_span(shape, axis, axis + 1),
                                 .inner = shape_span(shape, axis + 1, shape->rank),
                                 .mean = node->op == OP_MEAN};
    struct view from = flat_view(lowering, node->operands[OPERAND_X]);
    struct view to = result_view(lowering);
    add_own_routine(lowering, ROUTINE_REDUCE, from, to)->reduce = reduce;
}

/* There is a kernel for each part, and each writes the rows whose ids lie in its part. */
void lower_packed_embed(struct lowering *lowering, const struct node *node) {
    const struct weights *weights = lowering->compiler->numerics[node->id].embeddings;
    struct view ids = flat_view(lowering, node->operands[EMBED_IDS]);
    struct view result = result_view(lowering);
    VEC_EACH (part, &weights->parts) {
        int64_t filters = weights_part_filters(weights, part->first_filter);
        struct tensor *packed =
            stored_tensor(lowering, part, type_packed(weights->type), size_constant(filters),
                          size_constant(weights->padded_channels));
        packed->name = weights->data->name;

        struct kernel *kernel = add_transfer(lowering, ROUTINE_UNPACK, whole_view(packed), result,
                                             op_infos[node->op].name, lowering->placements[node->id].reason);
        struct host_kernel *host = &kernel->host;
        host->unpack = (struct host_unpack){.all_filters = (uint32_t)weights->filters,
                                            .first_filter = (uint32_t)part->first_filter,
                                            .padded_filters = (uint32_t)filters,
                                            .padded_channels = (uint32_t)weights->padded_channels,
                                            .filter_group = (uint32_t)weights->filter_group};
        host->views[VIEW_UNPACK_IDS] = ids;
        host->view_count = VIEW_UNPACK_IDS + 1;
        if (!weights->scales) continue;
        host->unpack.scale_channels = (uint32_t)weights->scale_group;
        host->views[VIEW_UNPACK_SCALES] =
            view_of_groups(lowering, weights, weights->scales, ORK_F32, "weight scales");
        host->view_count = VIEW_UNPACK_SCALES + 1;
    }
}
