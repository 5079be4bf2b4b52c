/* Operations that the host does by flat index: moves, work along an axis, and rows out of packed weights. */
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
    if (node->op == OP_STRIDED_SLICE) {
        walk.start = size_scaled(stride, node->along.start);
        walk.stride[node->along.axis] = size_scaled(stride, node->along.step);
    } else if (node->along.start >= 0) {
        walk.start = size_times(stride, size_of_extent(slice_start(node)));
    } else {
        walk.start = size_times(stride, size_of_extent(shape->axes[node->along.axis]));
        walk.back =
            size_times(stride, size_of_extent((struct extent){-node->along.start, slice_start(node).dim}));
    }
    return walk;
}

/* Constants that the graph has no node for. They are f32 or i32. */
static struct view literal_view(struct lowering *lowering, ork_type type, const void *values, int64_t count) {
    struct storage *storage = storage_of_literal(lowering->pool, ARENA_CONSTANTS, values,
                                                 count * type_bytes(type), lowering->node->span);
    return whole_view(stored_tensor(lowering, storage, type, size_constant(1), size_constant(count)));
}

static struct view dense_view(struct lowering *lowering, const struct node *node) {
    struct view view = flat_view(lowering, node);
    if (!view.tensor->tiled) return view;
    struct view dense = whole_view(dense_tensor(lowering, view.tensor->type, view.rows, view.columns));
    add_row_copy(lowering, view, dense, "copy", "a gather reads dense values");
    return dense;
}

static void lower_gather(struct lowering *lowering, const struct node *node, struct view places,
                         struct blob_size count) {
    const struct shape *shape = &node->operands[OPERAND_X]->shape;
    int axis = node->along.axis;
    struct view from = dense_view(lowering, node->operands[OPERAND_X]);
    struct host_kernel *host = add_own_routine(lowering, ROUTINE_GATHER, from, result_view(lowering));
    host->views[GATHER_PLACES] = places;
    host->view_count = GATHER_VIEWS;
    host->gather = (struct host_gather){.outer = shape_span(shape, 0, axis),
                                        .length = shape_span(shape, axis, axis + 1),
                                        .inner = shape_span(shape, axis + 1, shape->rank),
                                        .count = count,
                                        .each_element = node->op == OP_GATHER_ELEMENTS};
}

static void lower_indexing(struct lowering *lowering, const struct node *node) {
    const struct node *indexes = node->operands[GATHER_INDEXES];
    struct blob_size count = node->op == OP_GATHER ? shape_span(&indexes->shape, 0, indexes->shape.rank)
                                                   : size_of_extent(indexes->shape.axes[node->along.axis]);
    lower_gather(lowering, node, dense_view(lowering, indexes), count);
}

/* A copy's strides are never negative. */
static void lower_backward_slice(struct lowering *lowering, const struct node *node) {
    int64_t count = node->shape.axes[node->along.axis].factor;
    int32_t *places = POOL_ARRAY(lowering->pool, int32_t, count);
    for (int64_t i = 0; i < count; i++) places[i] = (int32_t)(node->along.start + i * node->along.step);
    lower_gather(lowering, node, literal_view(lowering, ORK_I32, places, count), size_constant(count));
}

/* What a PAD adds, and a walk through that for each element of the result. */
static struct view padding_view(struct lowering *lowering, const struct node *pad, struct host_walk *walk) {
    const struct node *value = pad->operands[PAD_VALUE];
    *walk = (struct host_walk){0};
    if (!value) {
        int32_t *zero = POOL_NEW(lowering->pool, int32_t);
        *zero = pad->quantisation.zero_point;
        return literal_view(lowering, type_is_float(pad->type) ? ORK_F32 : ORK_I32, zero, 1);
    }
    const struct shape *shape = &value->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!extent_equal(shape->axes[axis], constant_extent(1)))
            walk->stride[axis + pad->shape.rank - shape->rank] = shape_span(shape, axis + 1, shape->rank);
    return flat_view(lowering, value);
}

/* One axis at a time, since a walk cannot start at a sum of strides that have dims. Each is a concatenation.
 */
static void lower_pad(struct lowering *lowering, const struct node *node) {
    struct shape shape = node->operands[OPERAND_X]->shape;
    struct view from = flat_view(lowering, node->operands[OPERAND_X]);
    struct host_walk padding_walk;
    struct view padding = padding_view(lowering, node, &padding_walk);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!pad_width(node, axis)) continue;
        struct host_copy middle = plain_copy(&shape);
        shape.axes[axis] = node->shape.axes[axis];
        struct view to =
            whole_view(dense_tensor(lowering, node->type, shape_rows(&shape), shape_columns(&shape)));
        struct host_copy edge = plain_copy(&shape);
        struct blob_size stride = edge.to.stride[axis];
        middle.to = edge.to;
        middle.to.start = size_scaled(stride, node->pad.before[axis]);
        add_own_routine(lowering, ROUTINE_COPY, from, to)->copy = middle;

        edge.from = padding_walk;
        edge.shape[axis] = size_constant(node->pad.before[axis]);
        if (node->pad.before[axis]) add_own_routine(lowering, ROUTINE_COPY, padding, to)->copy = edge;
        edge.shape[axis] = size_constant(node->pad.after[axis]);
        edge.to.start = size_times(stride, size_of_extent(shape.axes[axis]));
        edge.to.back = size_times(stride, edge.shape[axis]);
        if (node->pad.after[axis]) add_own_routine(lowering, ROUTINE_COPY, padding, to)->copy = edge;
        from = to;
    }
    lowering->values[node->id].view = from;
}

static void lower_copy(struct lowering *lowering, const struct node *node) {
    struct host_copy copy = plain_copy(&node->shape);
    if (node->op == OP_TRANSPOSE) copy.from = transposing_walk(node);
    if (node->op == OP_SLICE || node->op == OP_STRIDED_SLICE) copy.from = slicing_walk(node);
    struct view from = flat_view(lowering, node->operands[OPERAND_X]);
    struct view to = result_view(lowering);
    add_own_routine(lowering, ROUTINE_COPY, from, to)->copy = copy;
}

/* One copy, whose walk reads a pixel once for each window that it lies in. */
static void lower_windows(struct lowering *lowering, const struct node *node) {
    const struct node *x = node->operands[OPERAND_X];
    struct window_axis down = node->spatial.window.y;
    struct window_axis across = node->spatial.window.x;
    struct host_walk map = plain_copy(&x->shape).from;
    int64_t line = map.stride[MAP_HEIGHT].factor;
    int64_t pixel = map_channels(x);
    struct host_copy copy = {
        .rank = 6,
        .shape = {size_of_extent(node->shape.axes[MAP_BATCH]), size_constant(map_height(node)),
                  size_constant(map_width(node)), size_constant(down.size), size_constant(across.size),
                  size_constant(pixel)},
        .from = {.start = size_constant(-down.pad_before * line - across.pad_before * pixel),
                 .stride = {map.stride[MAP_BATCH], size_constant(down.stride * line),
                            size_constant(across.stride * pixel), size_constant(down.dilation * line),
                            size_constant(across.dilation * pixel), size_constant(1)}}};
    copy.to = dense_walk((int)copy.rank, copy.shape);

    /* The nodes are lowered in order, so the latest kernel comes no sooner than the earlier value's. */
    const struct kernels *kernels = lowering->kernels;
    if (node->operands[WINDOWS_EARLIER]) lowering->after = kernels->list.items[kernels->list.count - 1];
    struct view from = flat_view(lowering, x);
    const char *reason = x->type == ORK_F16 ? "this NPU convolves only int8 feature maps"
                                            : "no task computes this convolution from its feature map";
    add_transfer(lowering, ROUTINE_COPY, from, result_view(lowering), op_infos[node->op].name, reason)
        ->host.copy = copy;
    lowering->after = NULL;
}

static void lower_reduce(struct lowering *lowering, const struct node *node) {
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

static void lower_scan(struct lowering *lowering, const struct node *node, enum host_scan_kind kind) {
    const struct shape *shape = &node->operands[OPERAND_X]->shape;
    int axis = node->along.axis;
    bool keeps_several = node->op == OP_TOP || node->op == OP_BOTTOM;
    struct host_scan scan = {.outer = shape_span(shape, 0, axis),
                             .length = shape_span(shape, axis, axis + 1),
                             .inner = shape_span(shape, axis + 1, shape->rank),
                             .kind = kind,
                             .least =
                                 node->op == OP_REDUCE_MIN || node->op == OP_ARGMIN || node->op == OP_BOTTOM,
                             .kept = keeps_several ? (uint32_t)node->shape.axes[axis].factor : 1};
    struct view from = flat_view(lowering, node->operands[OPERAND_X]);
    add_own_routine(lowering, ROUTINE_SCAN, from, result_view(lowering))->scan = scan;
}

static bool pads_nothing(const struct node *pad) {
    return shape_equal(&pad->shape, &pad->operands[OPERAND_X]->shape);
}

bool lower_by_index(struct lowering *lowering, const struct node *node) {
    switch (node->op) {
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE: lower_copy(lowering, node); break;
    case OP_STRIDED_SLICE:
        if (node->along.step > 0)
            lower_copy(lowering, node);
        else
            lower_backward_slice(lowering, node);
        break;
    case OP_PAD:
        if (pads_nothing(node))
            lower_copy(lowering, node);
        else
            lower_pad(lowering, node);
        break;
    case OP_WINDOWS: lower_windows(lowering, node); break;
    case OP_CONCAT: lower_concat(lowering, node); break;
    case OP_GATHER:
    case OP_GATHER_ELEMENTS: lower_indexing(lowering, node); break;
    case OP_SUM:
    case OP_MEAN:
        if (type_is_float(node->type))
            lower_reduce(lowering, node);
        else
            lower_scan(lowering, node, SCAN_SUM);
        break;
    case OP_CUMSUM: lower_scan(lowering, node, SCAN_RUNNING_SUM); break;
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN: lower_scan(lowering, node, SCAN_BEST); break;
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_TOP:
    case OP_BOTTOM: lower_scan(lowering, node, SCAN_INDEXES); break;
    default: return false;
    }
    return true;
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
