/* Stores to packed caches, and attention over them. On the NPU that is two batched products, with a batch for
 * each block of the cache and each key head; struct host_blocks describes the host's part. */
#include "passes/caches.h"
#include "passes/schedule/lower/attention.h"

void lower_append(struct lowering *lowering, const struct node *node) {
    static const char reason[] = "the NPU reads its cache as packed weights";
    const struct node *state = node->operands[STORE_STATE];
    struct cache_layout layout = cache_of(lowering->compiler, node)->layout;
    struct view *cache = &lowering->values[state->id].view;
    if (!cache->tensor) {
        struct tensor *tensor =
            stored_tensor(lowering, leaf_storage(lowering->compiler, state), state->type,
                          size_constant(cache_padded_rows(state, layout)), shape_columns(&state->shape));
        tensor->name = node_label(state);
        *cache = whole_view(tensor);
    }

    const struct shape *shape = &node->operands[STORE_ROWS]->shape;
    struct view rows = view_as(lowering, node->operands[STORE_ROWS], shape_span(shape, 0, 1), cache->columns);
    if (rows.tensor->tiled || rows.tensor->type != ORK_F16) {
        struct view dense = whole_view(dense_tensor(lowering, ORK_F16, rows.rows, rows.columns));
        add_row_copy(lowering, rows, dense, "copy", reason);
        rows = dense;
    }

    struct view position = flat_view(lowering, node->operands[STORE_POSITION]);
    struct kernel *kernel = add_transfer(lowering, ROUTINE_APPEND, rows, *cache, "store", reason);
    kernel->host.views[APPEND_POSITION] = position;
    kernel->host.view_count = APPEND_VIEWS;
    kernel->host.append = (struct host_append){layout, (uint32_t)state_positions(node)};
    kernel->after = lowering->last_check;
    lowering->values[node->id].view = *cache;
}

/* Some key heads that go through the NPU together. */
struct head_group {
    const struct attention_operands *attention;
    ork_type sums;
    struct host_blocks arguments;
    const struct tensor *queries; /* Of all heads. */
    struct view scales;           /* If the queries were scaled to fit f16. */
    struct guard guard;
};

static struct blob_size rows_of_head(const struct head_group *group) {
    return size_scaled(group->arguments.queries, group->arguments.group);
}

static struct blob_size batches_of(const struct head_group *group) {
    const struct host_blocks *arguments = &group->arguments;
    return size_constant(divide_up(arguments->keys, cache_block_rows(arguments->layout)) * arguments->heads);
}

/* From [query][key head][group] to [key head][query][group]. It is a row program, so the one that computes
 * the queries takes it on. */
static void stage_queries(struct head_group *group) {
    const struct attention_operands *attention = group->attention;
    struct lowering *lowering = attention->lowering;
    const struct node *node = attention->node;
    struct view source = attention->queries;
    if (lowering->compiler->numerics[node->id].scales_queries)
        source =
            narrow_rows(lowering, node->operands[ATTENTION_QUERIES], node->attention.scale, &group->scales);
    group->queries = input_tensor(lowering, ORK_F16, size_constant(group->arguments.all_heads),
                                  rows_of_head(group), size_constant(attention->shape.head));
    add_row_copy(lowering, source, (struct view){group->queries, source.rows, source.columns}, "copy in",
                 "the NPU reads only tiles of its own");
    mark_as_preparation(lowering->kernels->list.items[lowering->kernels->list.count - 1]);
}

static struct kernel *multiply_by_blocks(const struct head_group *group, const struct tensor *input,
                                         struct view cache, int64_t filters) {
    struct lowering *lowering = group->attention->lowering;
    const struct host_blocks *arguments = &group->arguments;
    struct weights *weights = weights_new(lowering->pool, lowering->compiler->target, ORK_F16, filters,
                                          input->padded_channels, lowering->node->span);
    weights->one_slice = true;
    struct kernel *kernel = add_product(lowering, input, (struct packed_weights){weights, cache.tensor},
                                        group->sums, group->sums == ORK_F32, size_constant(filters));
    lowering->kernels->tensors.items[kernel->npu.output->id]->batches = batches_of(group);
    kernel->npu.convolution.cache = (struct cache_batches){.block_rows = cache_block_rows(arguments->layout),
                                                           .first_head = arguments->first_head,
                                                           .heads = arguments->heads,
                                                           .all_heads = arguments->all_heads,
                                                           .rows_of_query = arguments->group,
                                                           .shares_input = input == group->queries};
    /* A guard of its own gives it a submit of its own, which can end where the position says. */
    struct guard *guard = POOL_NEW(lowering->pool, struct guard);
    *guard = group->guard;
    kernel->guard = guard;
    return kernel;
}

static struct kernel *add_softmax(const struct head_group *group, const struct npu_kernel *scoring) {
    const struct attention_operands *attention = group->attention;
    struct lowering *lowering = attention->lowering;
    struct view scores = whole_view(scoring->output);
    struct view shares =
        whole_view(input_tensor(lowering, ORK_F16, batches_of(group), rows_of_head(group), scores.columns));
    struct view weights = whole_view(dense_tensor(lowering, ORK_F32, shares.rows, size_constant(2)));

    struct kernel *kernel = add_routine(lowering, ROUTINE_SHARES, "softmax", "the NPU has no form for it");
    struct host_kernel *host = &kernel->host;
    host->views[BLOCKS_SUMS] = scores;
    host->views[BLOCKS_SHARES] = shares;
    host->views[BLOCKS_WEIGHTS] = weights;
    host->views[BLOCKS_POSITION] = attention->position;
    host->views[BLOCKS_CACHE] = attention->keys;
    host->views[BLOCKS_QUERIES] = whole_view(scoring->input);
    host->views[BLOCKS_SCALES] = group->scales;
    host->view_count = group->scales.tensor ? BLOCKS_SCALES + 1 : BLOCKS_SCALES;
    host->written_view = BLOCKS_SHARES;
    host->blocks = group->arguments;
    return kernel;
}

static const struct kernel *mix_values(const struct head_group *group, const struct host_kernel *softmax) {
    const struct attention_operands *attention = group->attention;
    const struct kernel *mixing = multiply_by_blocks(group, softmax->views[BLOCKS_SHARES].tensor,
                                                     attention->values, attention->shape.head);
    struct kernel *kernel = add_routine(attention->lowering, ROUTINE_MERGE, "merge blocks",
                                        "the NPU leaves a sum for each block of keys");
    struct host_kernel *host = &kernel->host;
    *host = *softmax;
    host->routine = ROUTINE_MERGE;
    host->views[BLOCKS_SUMS] = whole_view(mixing->npu.output);
    host->views[BLOCKS_CACHE] = attention->values;
    host->views[BLOCKS_RESULT] = attention->result;
    host->views[BLOCKS_SCALES] = (struct view){0};
    host->view_count = BLOCKS_RESULT + 1;
    host->written_view = BLOCKS_RESULT;
    host->blocks.layout.role = CACHE_OF_VALUES;
    return kernel;
}

/* All key heads, unless a long cache would make their scores crowd the address domain. */
static uint32_t heads_in_group(const struct head_group *group) {
    enum { PART_OF_ARENA = 8 };
    const struct lowering *lowering = group->attention->lowering;
    const struct host_blocks *arguments = &group->arguments;
    int64_t scores =
        saturating_product(size_at(rows_of_head(group), lowering->kernels->limit), arguments->keys);
    int64_t room = (int64_t)lowering->compiler->target->max_arena_bytes / PART_OF_ARENA;
    int64_t most = max_i64(1, room / (scores * type_bytes(group->sums)));
    return (uint32_t)divide_up(arguments->all_heads, divide_up(arguments->all_heads, most));
}

static struct head_group all_heads(const struct attention_operands *attention) {
    const struct node *node = attention->node;
    const struct attention_shape *shape = &attention->shape;
    const struct cache_choice *choice = cache_of(attention->lowering->compiler, node);
    return (struct head_group){.attention = attention,
                               .sums = choice->sums,
                               .arguments = {.queries = shape->queries,
                                             .layout = choice->layout,
                                             .keys = shape->keys.factor,
                                             .all_heads = (uint32_t)shape->key_heads,
                                             .group = (uint32_t)(shape->query_heads / shape->key_heads),
                                             .scale = node->attention.scale,
                                             .softcap = node->attention.softcap},
                               .guard = {attention->position.tensor, INT32_MIN, INT32_MAX}};
}

static struct kernel *add_host_version(const struct attention_operands *attention) {
    struct kernel *kernel = add_host_attention(attention);
    kernel->host.attention.block_shift =
        cache_of(attention->lowering->compiler, attention->node)->layout.block_shift;
    kernel->host.attention.window = 0; /* Any that it has hides nothing. */
    kernel->guard = guard_of_version(attention, 0);
    return kernel;
}

void lower_over_caches(const struct attention_operands *attention) {
    struct lowering *lowering = attention->lowering;
    const struct node *node = attention->node;
    const struct placement *placement = &lowering->placements[node->id];
    if (placement->queue == ON_HOST) {
        add_host_version(attention);
        return;
    }

    struct head_group group = all_heads(attention);
    stage_queries(&group);
    lowering->guard = guard_of_version(attention, placement->version_count - 1);
    if (lowering->guard) group.guard = *lowering->guard;

    struct host_blocks *arguments = &group.arguments;
    uint32_t heads = heads_in_group(&group);
    for (; arguments->first_head < arguments->all_heads; arguments->first_head += heads) {
        arguments->heads = (uint32_t)min_i64(heads, arguments->all_heads - arguments->first_head);
        const struct kernel *scoring =
            multiply_by_blocks(&group, group.queries, attention->keys, cache_block_rows(arguments->layout));
        /* It takes the softmax's turn, so that a pipelined schedule has one order for all positions. */
        if (arguments->first_head == 0 && placement->version_count > 1)
            add_host_version(attention)->after = scoring;
        /* Each group follows the last, so that they can share memory. */
        lowering->after = mix_values(&group, &add_softmax(&group, &scoring->npu)->host);
    }
    lowering->guard = NULL;
    lowering->after = NULL;
}
