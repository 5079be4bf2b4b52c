#include "passes/schedule/lower.h"

struct buffer *dense_buffer(struct lowering *lowering, ork_type type, struct blob_size rows,
                            struct blob_size columns) {
    struct buffer *buffer = POOL_NEW(lowering->pool, struct buffer);
    const struct node *node = lowering->node;
    *buffer = (struct buffer){.id = lowering->schedule->buffers.count,
                              .name = node_label(node),
                              .type = type,
                              .batches = size_constant(1),
                              .rows = rows,
                              .columns = columns,
                              .planes = 1,
                              .planes_per_group = 1};
    VEC_PUSH(lowering->pool, &lowering->schedule->buffers, buffer);
    return buffer;
}

struct buffer *tiled_buffer(struct lowering *lowering, ork_type type, struct blob_size batches,
                            struct blob_size rows, struct blob_size columns) {
    struct buffer *buffer = dense_buffer(lowering, type, rows, columns);
    buffer->batches = batches;
    buffer->tiled = true;
    buffer->layout = NPU_LAYOUT_CUBE;
    buffer->padded_columns = round_up(size_at(columns, lowering->schedule->limit), CHANNEL_GROUP);
    return buffer;
}

struct buffer *stored_buffer(struct lowering *lowering, struct storage *storage, ork_type type,
                             struct blob_size rows, struct blob_size columns) {
    struct buffer *buffer = dense_buffer(lowering, type, rows, columns);
    buffer->storage = storage;
    return buffer;
}

struct view whole_view(struct buffer *buffer) {
    return (struct view){buffer, size_times(buffer->batches, buffer->rows), buffer->columns};
}

static const struct tensor_data *number_data(struct pool *pool, const struct node *node) {
    float *value = POOL_NEW(pool, float);
    *value = (float)node->number;
    return data_from_floats(pool, "a number", 1, (const int64_t[]){1}, value);
}

/* The largest schedule is lowered first, so its sizes are the bounds. */
static struct storage *storage_of_leaf(struct lowering *lowering, const struct node *node) {
    struct facts *facts = facts_of(node);
    if (facts->storage) return facts->storage;
    enum blob_arena_kind kind = node->op == OP_INPUT   ? ARENA_HOST
                                : node->op == OP_STATE ? ARENA_STATE
                                                       : ARENA_CONSTANTS;
    int64_t bytes = shape_count_at(&node->shape, lowering->schedule->limit) * type_bytes(node->type);
    facts->storage = new_storage(lowering->compiler, kind, bytes, node->span);
    facts->storage->type = node->type;
    if (node->op == OP_WEIGHT) facts->storage->data = node->weight.data;
    if (node->op == OP_NUMBER) facts->storage->data = number_data(lowering->pool, node);
    return facts->storage;
}

struct view flat_view(struct lowering *lowering, const struct node *node) {
    struct view *view = &lowering->values[node->id].view;
    if (view->buffer) return *view;
    struct buffer *buffer = stored_buffer(lowering, storage_of_leaf(lowering, node), node->type,
                                          shape_rows(&node->shape), shape_columns(&node->shape));
    buffer->name = node_label(node);
    return *view = whole_view(buffer);
}

struct host_walk dense_walk(int rank, const struct blob_size *shape) {
    struct host_walk walk = {0};
    struct blob_size stride = size_constant(1);
    for (int axis = rank; axis-- > 0; stride = size_times(stride, shape[axis])) walk.stride[axis] = stride;
    return walk;
}

void set_copy(struct host_operation *host, struct view from, struct view to, const struct host_copy *copy) {
    host->views[0] = from;
    host->views[1] = to;
    host->view_count = 2;
    host->written_view = 1;
    host->copy = *copy;
}

struct view view_as(struct lowering *lowering, const struct node *node, struct blob_size rows,
                    struct blob_size columns) {
    struct view view = flat_view(lowering, node);
    if (!view.buffer->tiled || size_equal(view.columns, columns))
        return (struct view){view.buffer, rows, columns};
    struct host_copy copy = {.rank = 2, .shape = {rows, columns}};
    copy.from = copy.to = dense_walk(2, copy.shape);
    struct view dense = whole_view(dense_buffer(lowering, view.buffer->type, rows, columns));
    set_copy(add_host(lowering, ROUTINE_COPY, "reshape", "the NPU cannot change the length of a row"), view,
             dense, &copy);
    return dense;
}

struct view matrix_view(struct lowering *lowering, const struct node *node) {
    return view_as(lowering, node, shape_rows(&node->shape), shape_columns(&node->shape));
}

struct view result_view(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct buffer *buffer =
        dense_buffer(lowering, node->type, shape_rows(&node->shape), shape_columns(&node->shape));
    return lowering->values[node->id].view = whole_view(buffer);
}

struct operation *add_operation(struct lowering *lowering, const char *what, const char *reason) {
    struct operation *operation = POOL_NEW(lowering->pool, struct operation);
    operation->span = lowering->node->span;
    operation->guard = lowering->guard;
    operation->after = lowering->after;
    VEC_PUSH(lowering->pool, &operation->purposes, (struct purpose){lowering->node, what, reason, false});
    VEC_PUSH(lowering->pool, &lowering->schedule->operations, operation);
    return operation;
}

struct operation *last_operation(const struct lowering *lowering) {
    return lowering->schedule->operations.items[lowering->schedule->operations.count - 1];
}

struct host_operation *add_host(struct lowering *lowering, enum host_routine kernel, const char *what,
                                const char *reason) {
    struct host_operation *host = &add_operation(lowering, what, reason)->host;
    host->kernel = kernel;
    host->written_view = -1;
    return host;
}

struct host_operation *add_host_for_node(struct lowering *lowering, enum host_routine kernel) {
    const struct node *node = lowering->node;
    return add_host(lowering, kernel, op_infos[node->op].name,
                    lowering->schedule->placements[node->id].reason);
}
