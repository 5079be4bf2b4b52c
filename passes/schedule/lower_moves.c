/* Operations that the host does by flat index: moves, and sums along an axis. */
#include "passes/schedule/lower.h"

/* A copy of a whole value of this shape, in order. */
static struct host_copy plain_copy(const struct shape *shape) {
    struct host_copy copy = {.rank = shape->rank ? shape->rank : 1, .shape = {size_constant(1)}};
    for (int axis = 0; axis < shape->rank; axis++) copy.shape[axis] = size_of_extent(shape->axes[axis]);
    copy.from = copy.to = dense_walk((int)copy.rank, copy.shape);
    return copy;
}

static void lower_concat(struct lowering *lowering, const struct node *node) {
    struct view result = result_view(lowering);
    for (int part = 0; part < 2; part++) {
        struct host_copy copy = plain_copy(&node->operands[part]->shape);
        copy.to = plain_copy(&node->shape).to;
        if (part)
            copy.to.start = size_times(size_of_extent(node->operands[0]->shape.axes[node->along.axis]),
                                       copy.to.stride[node->along.axis]);
        struct view from = flat_view(lowering, node->operands[part]);
        set_copy(add_host_for_node(lowering, ROUTINE_COPY), from, result, &copy);
    }
}

static struct host_walk source_walk(const struct node *node) {
    const struct shape *shape = &node->operands[0]->shape;
    struct host_walk dense = plain_copy(shape).from, walk = dense;
    if (node->op == OP_TRANSPOSE) {
        for (int axis = 0; axis < shape->rank; axis++)
            walk.stride[axis] = dense.stride[node->permutation[axis]];
        return walk;
    }
    struct blob_size stride = dense.stride[node->along.axis];
    if (node->along.start >= 0) {
        walk.start = size_times(stride, size_of_extent(slice_start(node)));
    } else {
        walk.start = size_times(stride, size_of_extent(shape->axes[node->along.axis]));
        walk.back = size_scaled(stride, -node->along.start);
    }
    return walk;
}

void lower_move(struct lowering *lowering, const struct node *node) {
    if (node->op == OP_CONCAT) {
        lower_concat(lowering, node);
        return;
    }
    struct view from = flat_view(lowering, node->operands[0]);
    /* A reshape is a new view of the same bytes, unless a store may change them. */
    if (node->op == OP_RESHAPE && !node_is_state(node->operands[0])) {
        lowering->values[node->id].view = from;
        return;
    }
    struct host_copy copy = plain_copy(&node->shape);
    if (node->op != OP_RESHAPE) copy.from = source_walk(node);
    struct view to = result_view(lowering);
    set_copy(add_host_for_node(lowering, ROUTINE_COPY), from, to, &copy);
}

void lower_reduce(struct lowering *lowering, const struct node *node) {
    const struct shape *shape = &node->operands[0]->shape;
    int axis = node->along.axis;
    struct view from = flat_view(lowering, node->operands[0]), to = result_view(lowering);
    struct host_operation *host = add_host_for_node(lowering, ROUTINE_REDUCE);
    host->views[0] = from;
    host->views[1] = to;
    host->view_count = 2;
    host->written_view = 1;
    host->reduce = (struct host_reduce){.outer = shape_span(shape, 0, axis),
                                        .length = shape_span(shape, axis, axis + 1),
                                        .inner = shape_span(shape, axis + 1, shape->rank),
                                        .mean = node->op == OP_MEAN};
}
