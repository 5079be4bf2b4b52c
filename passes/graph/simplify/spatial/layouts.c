/* A transpose only changes how a value's axes are named. The operations after it work on the value as it
 * lies, for as long as they can. */
#include "passes/graph/simplify/spatial/layouts.h"

#include <string.h>

struct reordered in_own_order(struct node *value) {
    struct reordered same = {.base = value};
    for (int axis = 0; axis < ORK_MAX_RANK; axis++) same.axes[axis] = axis;
    return same;
}

bool is_in_order(const struct reordered *reordered, const struct shape *shape) {
    for (int axis = 0, last = NO_AXIS; axis < shape->rank; axis++) {
        if (extent_is_one(shape->axes[axis])) continue;
        if (reordered->axes[axis] < last) return false;
        last = reordered->axes[axis];
    }
    return true;
}

struct node *reorder(struct rebuilder *rebuilder, struct node *base, const int *axes, int rank) {
    struct shape shape = {.rank = rank};
    bool is_placed[ORK_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        shape.axes[i] = axes[i] == NO_AXIS ? constant_extent(1) : base->shape.axes[axes[i]];
        if (axes[i] != NO_AXIS) is_placed[axes[i]] = true;
    }
    /* The axes that are left over have size 1. Where they can fill the gaps, no reshape is needed. */
    int permutation[ORK_MAX_RANK] = {0};
    int count = 0;
    int spare = 0;
    for (int i = 0; count < base->shape.rank; i++) {
        if (i < rank && axes[i] != NO_AXIS) {
            permutation[count++] = axes[i];
        } else if (i >= rank || rank == base->shape.rank) {
            while (is_placed[spare]) spare++;
            permutation[count++] = spare++;
        }
    }
    return rebuild_reshape(rebuilder, rebuild_transpose(rebuilder, base, permutation), shape);
}

struct node *plain_value(struct layout_mover *mover, const struct node *old) {
    struct rebuilder *rebuilder = &mover->rebuilder;
    if (rebuilder->values[old->id]) return rebuilder->values[old->id];
    const struct reordered *order = &mover->orders[old->id];
    const struct node *cause = rebuilder->cause;
    rebuilder->cause = old;
    rebuild_set(rebuilder, old, reorder(rebuilder, order->base, order->axes, old->shape.rank));
    rebuilder->cause = cause;
    return rebuilder->values[old->id];
}

static struct reordered order_of(const struct layout_mover *mover, const struct node *old) {
    return mover->orders[old->id].base ? mover->orders[old->id]
                                       : in_own_order(mover->rebuilder.values[old->id]);
}

static bool is_map(const struct reordered *order) {
    return order->base && order->base == order->map;
}

/* The same order of axes, on another node. */
static struct reordered with_base(const struct reordered *order, struct node *base) {
    struct reordered same = {.base = base, .map = is_map(order) ? base : NULL};
    memcpy(same.axes, order->axes, sizeof same.axes);
    return same;
}

/* An operand of a node whose result has `rank` axes, in the leader's order. */
static struct node *follow(struct layout_mover *mover, const struct node *operand, int rank,
                           const struct reordered *leader) {
    struct reordered own = order_of(mover, operand);
    if (operand->shape.rank == 0 && own.base->shape.rank == 0) return own.base;
    int axes[ORK_MAX_RANK];
    for (int i = 0; i < ORK_MAX_RANK; i++) axes[i] = NO_AXIS;
    for (int i = 0; i < operand->shape.rank; i++) {
        int place = leader->axes[i + rank - operand->shape.rank];
        if (place != NO_AXIS) axes[place] = own.axes[i];
    }
    /* A constant for each channel is a row. */
    int last = leader->base->shape.rank - 1;
    bool is_row = operand->is_constant && last >= 0 && mover->rebuilder.cause->op != OP_CONCAT;
    for (int i = 0; i < last; i++)
        is_row &= axes[i] == NO_AXIS || extent_is_one(own.base->shape.axes[axes[i]]);
    return is_row ? reorder(&mover->rebuilder, own.base, axes + last, 1)
                  : reorder(&mover->rebuilder, own.base, axes, last + 1);
}

/* Whether the host's pass that brings the value to the NPU can transpose it on the way. */
static bool is_reordered_freely(const struct layout_mover *mover, const struct node *value) {
    while (!mover->facts[value->id].feeds_map && (value->op == OP_CAST || value->op == OP_QUANTIZE))
        value = value->operands[OPERAND_X];
    return mover->facts[value->id].feeds_map || value->op == OP_INPUT;
}

/* The operand whose order the others take, or NULL. To reorder a value from elsewhere costs a transpose,
 * which pays only if a spatial operation needs one anyway. */
static const struct reordered *find_leader(const struct layout_mover *mover, const struct node *node) {
    const struct reordered *leader = NULL;
    bool needs_map = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const struct node *operand = node->operands[i];
        if (!operand || operand->is_constant) continue;
        const struct reordered *order = &mover->orders[operand->id];
        if (!order->base && !is_reordered_freely(mover, operand)) return NULL;
        needs_map |= !order->base && !mover->facts[operand->id].feeds_map;
        bool spans_result = node->op == OP_CONCAT || shape_equal(&operand->shape, &node->shape);
        if (order->base && spans_result && (!leader || (is_map(order) && !is_map(leader)))) leader = order;
    }
    return leader && needs_map && !is_map(leader) ? NULL : leader;
}

static struct reordered move_each_element(struct layout_mover *mover, const struct node *node) {
    const struct reordered *leader = find_leader(mover, node);
    if (!leader) return (struct reordered){0};
    struct node request = *node;
    if (node->op == OP_CONCAT) request.along.axis = leader->axes[node->along.axis];
    if (node->op == OP_CONCAT && request.along.axis == NO_AXIS) return (struct reordered){0};
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i])
            request.operands[i] = follow(mover, node->operands[i], node->shape.rank, leader);
    return with_base(leader, rebuild_node(&mover->rebuilder, request));
}

static struct reordered move_pad(struct layout_mover *mover, const struct node *node,
                                 const struct reordered *order) {
    struct node request = *node;
    memset(&request.pad, 0, sizeof request.pad);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (!pad_width(node, axis)) continue;
        if (order->axes[axis] == NO_AXIS) return (struct reordered){0};
        request.pad.before[order->axes[axis]] = node->pad.before[axis];
        request.pad.after[order->axes[axis]] = node->pad.after[axis];
    }
    request.operands[OPERAND_X] = order->base;
    if (node->operands[PAD_VALUE])
        request.operands[PAD_VALUE] = follow(mover, node->operands[PAD_VALUE], node->shape.rank, order);
    return with_base(order, rebuild_node(&mover->rebuilder, request));
}

/* An operation along one axis, which it keeps or drops. */
static struct reordered move_along(struct layout_mover *mover, const struct node *node,
                                   const struct reordered *order) {
    int axis = order->axes[node->along.axis];
    if (axis == NO_AXIS) return (struct reordered){0};
    struct node request = *node;
    request.operands[OPERAND_X] = order->base;
    if (node->op == OP_GATHER)
        request.operands[GATHER_INDEXES] = plain_value(mover, node->operands[GATHER_INDEXES]);
    request.along.axis = axis;
    request.shape.axes[axis] = node->shape.axes[node->along.axis];
    struct reordered moved = with_base(order, rebuild_node(&mover->rebuilder, request));
    if (node->shape.rank == node->operands[OPERAND_X]->shape.rank) return moved;
    moved.map = NULL;
    for (int i = 0; i < node->shape.rank; i++) {
        int kept = order->axes[i + (i >= node->along.axis)];
        moved.axes[i] = kept - (kept > axis);
    }
    return moved;
}

/* A pool of whole columns after one of whole rows, or the other way round, is one pool. */
static void join_pools(struct node *pool) {
    const struct node *earlier = pool->operands[OPERAND_X];
    if (earlier->op != pool->op || window_has_padding(&earlier->spatial.window)) return;
    struct node *source = earlier->operands[OPERAND_X];
    struct window both = {window_axis_of(earlier->spatial.window.y.size * pool->spatial.window.y.size, 1),
                          window_axis_of(earlier->spatial.window.x.size * pool->spatial.window.x.size, 1)};
    bool crosses = (map_height(earlier) == 1 && earlier->spatial.window.x.size == 1) ||
                   (map_width(earlier) == 1 && earlier->spatial.window.y.size == 1);
    if (!crosses || both.y.size != map_height(source) || both.x.size != map_width(source)) return;
    pool->operands[OPERAND_X] = source;
    pool->spatial.window = both;
}

/* A MEAN or a REDUCE_MAX over a map's rows, its columns or all of its pixels. */
static struct reordered reduce_by_pool(struct layout_mover *mover, const struct node *node,
                                       const struct reordered *order) {
    struct node *map = order->map;
    int axis = order->axes[node->along.axis];
    if (!mover->optimise || !map || axis == NO_AXIS || !type_is_float(map->type))
        return (struct reordered){0};
    /* A pool runs in f16. */
    if (mover->facts[node->id].needs_wide_floats) return (struct reordered){0};
    struct shape pixels = shape_without_axis(&map->shape, MAP_WIDTH);
    pixels.axes[MAP_HEIGHT].factor *= map_width(map);
    bool takes_pixels = axis == MAP_HEIGHT && shape_equal(&order->base->shape, &pixels);
    if (!takes_pixels && !(is_map(order) && (axis == MAP_HEIGHT || axis == MAP_WIDTH)))
        return (struct reordered){0};

    struct node pool = {.op = node->op == OP_MEAN ? OP_AVG_POOL : OP_MAX_POOL,
                        .operands = {map},
                        .spatial.window = window_of_one_pixel()};
    if (axis == MAP_HEIGHT) pool.spatial.window.y.size = (int)map_height(map);
    if (axis == MAP_WIDTH || takes_pixels) pool.spatial.window.x.size = (int)map_width(map);
    join_pools(&pool);
    struct reordered pooled = {.base = rebuild_node(&mover->rebuilder, pool)};
    pooled.map = pooled.base;
    for (int i = 0; i < node->shape.rank; i++) {
        int kept = order->axes[i + (i >= node->along.axis)];
        pooled.axes[i] = kept + (takes_pixels && kept > MAP_HEIGHT);
    }
    return pooled;
}

static struct reordered multiply_map(struct layout_mover *mover, const struct node *linear,
                                     const struct reordered *order) {
    bool is_f16 = linear->operands[PRODUCT_RIGHT]->type == ORK_F16;
    if (!mover->optimise || (is_f16 && !mover->has_f16_maps)) return (struct reordered){0};
    const struct shape *left = &linear->operands[PRODUCT_LEFT]->shape;
    if (is_map(order) && order->axes[left->rank - 1] == MAP_CHANNELS)
        return with_base(order, add_product_layer(&mover->rebuilder, linear, order->map, ROWS_ARE_PIXELS,
                                                  mover->calibrates));

    struct node *map = order->flattened ? order->flattened : order->map;
    if (!map || left->rank != 2 || !extent_equal(left->axes[0], map->shape.axes[MAP_BATCH]) ||
        !is_in_order(order, left))
        return (struct reordered){0};
    enum map_rows rows = order->flattened ? ROWS_ARE_MAPS_CHANNELS_FIRST : ROWS_ARE_MAPS;
    struct node *result = add_product_layer(&mover->rebuilder, linear, map, rows, mover->calibrates);
    return (struct reordered){.base = result, .axes = {MAP_BATCH, MAP_CHANNELS}, .map = result};
}

static struct reordered move_transpose(const struct node *node, const struct reordered *order) {
    struct reordered moved = {.base = order->base, .map = order->map};
    for (int axis = 0; axis < node->shape.rank; axis++)
        moved.axes[axis] = order->axes[node->permutation[axis]];
    return moved;
}

/* Of a node whose first operand is reordered. */
static struct reordered move_after(struct layout_mover *mover, const struct node *node,
                                   const struct reordered *order) {
    switch (node->op) {
    case OP_TRANSPOSE: return move_transpose(node, order);
    case OP_RESHAPE: return reshape_reordered(mover, node);
    case OP_PAD: return move_pad(mover, node, order);
    case OP_LINEAR: return multiply_map(mover, node, order);
    case OP_GATHER:
        return node->operands[GATHER_INDEXES]->shape.rank == 1 ? move_along(mover, node, order)
                                                               : (struct reordered){0};
    case OP_MEAN:
    case OP_REDUCE_MAX: {
        struct reordered pooled = reduce_by_pool(mover, node, order);
        return pooled.base ? pooled : move_along(mover, node, order);
    }
    case OP_SLICE:
    case OP_STRIDED_SLICE:
    case OP_SUM:
    case OP_CUMSUM:
    case OP_REDUCE_MIN:
    case OP_ARGMAX:
    case OP_ARGMIN: return move_along(mover, node, order);
    default: return (struct reordered){0};
    }
}

/* On the way to a spatial operation, a transpose may undo the next. And a pad or an image's conversion can
 * fold into a convolution only if no transpose lies between, so theirs goes first. */
static void begin_reordering(struct layout_mover *mover, const struct node *node) {
    const struct node *x = node->operands[OPERAND_X];
    if (!mover->facts[node->id].feeds_channels_first || !x || mover->orders[x->id].base || node_is_state(x))
        return;
    struct node *plain = mover->rebuilder.values[x->id];
    if (node->op == OP_TRANSPOSE) mover->orders[x->id] = in_own_order(plain);
    if (node->op != OP_PAD && (node->op != OP_CAST || x->type != ORK_U8)) return;
    static const int of_image[] = {0, 2, 3, 1};
    static const int of_signal[] = {0, 2, NO_AXIS, 1};
    if (x->shape.rank == MAP_RANK)
        mover->orders[x->id] = (struct reordered){
            .base = reorder(&mover->rebuilder, plain, of_image, MAP_RANK), .axes = {0, 3, 1, 2}};
    else if (x->shape.rank == MAP_RANK - 1)
        mover->orders[x->id] = (struct reordered){
            .base = reorder(&mover->rebuilder, plain, of_signal, MAP_RANK), .axes = {0, 3, 1}};
}

static struct reordered move_node(struct layout_mover *mover, const struct node *node) {
    /* No transpose can follow an i64. */
    if (node->is_constant || node->type == ORK_I64) return (struct reordered){0};
    begin_reordering(mover, node);
    if (works_on_each_element(node) || node->op == OP_CONCAT) return move_each_element(mover, node);
    const struct node *x = node->operands[OPERAND_X];
    return x && mover->orders[x->id].base ? move_after(mover, node, &mover->orders[x->id])
                                          : (struct reordered){0};
}

static void place_node(struct layout_mover *mover, const struct node *node) {
    struct rebuilder *rebuilder = &mover->rebuilder;
    rebuilder->cause = node;
    struct reordered order = move_node(mover, node);
    if (!order.base) {
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) plain_value(mover, node->operands[i]);
        struct node *copy = rebuild_copy(rebuilder, node);
        rebuild_set(rebuilder, node, copy);
        if (!node_has_trait(node, TRAIT_SPATIAL) || node->is_constant) return;
        order = in_own_order(copy);
        order.map = copy;
    }
    if (!order.base->name) order.base->name = node->name;
    mover->orders[node->id] = order;
    /* From here on the graph is as it was written. */
    if (!order.map && !order.flattened && !mover->facts[node->id].feeds_map &&
        is_in_order(&order, &node->shape)) {
        plain_value(mover, node);
        mover->orders[node->id].base = NULL;
    }
}

void move_layouts(struct graph *graph, bool optimise, bool has_f16_maps) {
    struct layout_mover mover = {
        .optimise = optimise, .calibrates = awaits_calibration(graph), .has_f16_maps = has_f16_maps};
    struct rebuilder *rebuilder = &mover.rebuilder;
    rebuild_begin(rebuilder, graph);
    mover.facts = find_map_facts(&rebuilder->scratch, &rebuilder->old);
    mover.orders = POOL_ARRAY(&rebuilder->scratch, struct reordered, rebuilder->old.nodes.count);
    VEC_EACH (node, &rebuilder->old.nodes) place_node(&mover, node);
    VEC_EACH (output, &graph->outputs) plain_value(&mover, output.value);
    rebuild_end(rebuilder);
}
