#include "passes/caches.h"

#include "passes/schedule/schedule_passes.h"
#include "passes/slices.h"

/* Each takes an arena, of which a blob has at most 4096. */
enum { MOST_CACHES = 1024 };

/* A run does whole blocks, so short ones follow the position closely. But each costs tasks in every bucket.
 */
static uint8_t block_shift_for(int64_t rows) {
    enum { USUAL_SHIFT = 8, LONGEST_SHIFT = 10, MOST_BLOCKS = 16 };
    uint8_t shift = MIN_BLOCK_SHIFT;
    while (shift < USUAL_SHIFT && INT64_C(1) << shift < rows) shift++;
    while (shift < LONGEST_SHIFT && (int64_t)MOST_BLOCKS << shift < rows) shift++;
    return shift;
}

/* Whether the operand is a matrix of f16 that one store writes, and nothing else reads. */
static bool is_private_cache(const struct compiler *compiler, const struct node *store) {
    if (store->op != OP_STORE || store->type != ORK_F16 || store->shape.rank != 2 || store->ring_positions)
        return false;
    const struct node *state = store->operands[STORE_STATE];
    return state->op == OP_STATE && compiler->uses[state->id] == 1 && compiler->uses[store->id] == 1 &&
           state->shape.axes[0].dim == NO_DIM && state->shape.axes[1].dim == NO_DIM;
}

static bool one_task_takes(const struct compiler *compiler, int64_t filters, int64_t channels) {
    const struct chip *chip = compiler->chip;
    struct weights weights = weights_shaped(compiler->target, ORK_F16, filters, channels);
    return weights.filter_group == CACHE_FILTER_GROUP && weights.channel_group == PACKED_CHANNEL_GROUP &&
           weights.padded_filters == filters &&
           longest_slice_in_mode(compiler, &weights, NPU_MODE_STREAM, chip->row_multiple) >= channels &&
           chip->most_filters(compiler->target, &weights, NPU_MODE_STREAM, chip->row_multiple, channels) >=
               filters;
}

/* Queries at the positions of the stored rows see no further back than the cache is long. */
static bool window_hides_keys(const struct node *attention) {
    const struct node *keys = attention->operands[ATTENTION_KEYS];
    if (!attention->attention.window) return false;
    return keys->op != OP_STORE || attention->attention.window < keys->shape.axes[0].factor ||
           keys->operands[STORE_POSITION] != attention->operands[ATTENTION_POSITION] ||
           !extent_equal(keys->operands[STORE_ROWS]->shape.axes[0], attention->shape.axes[0]);
}

/* The layout of its keys, or zeros if it cannot have packed caches. */
static struct cache_layout layout_for(const struct compiler *compiler, const struct node *attention) {
    const struct node *queries = attention->operands[ATTENTION_QUERIES];
    const struct node *keys = attention->operands[ATTENTION_KEYS];
    int64_t head = attention->attention.head;
    bool is_plain = attention->operands[ATTENTION_POSITION] && !attention->operands[ATTENTION_MASK] &&
                    !window_hides_keys(attention) && queries->shape.rank == 2 && queries->type != ORK_BF16;
    if (!is_plain || head % PACKED_CHANNEL_GROUP || head > UINT16_MAX || !is_private_cache(compiler, keys) ||
        !is_private_cache(compiler, attention->operands[ATTENTION_VALUES]))
        return (struct cache_layout){0};

    struct cache_layout layout = {(uint16_t)head, block_shift_for(keys->shape.axes[0].factor), CACHE_OF_KEYS};
    int64_t block = cache_block_rows(layout);
    bool fits = cache_bytes(keys, layout) <= (int64_t)compiler->target->max_arena_bytes &&
                one_task_takes(compiler, block, head) && one_task_takes(compiler, head, block);
    return fits ? layout : (struct cache_layout){0};
}

/* By node id: whether the last product before it rounded its input to integers. */
static const bool *find_rounded_values(struct pool *pool, const struct compiler *compiler) {
    bool *rounded = POOL_ARRAY(pool, bool, compiler->graph->nodes.count);
    VEC_EACH (node, &compiler->graph->nodes) {
        const struct product_numerics *product = compiler->numerics[node->id].product;
        if (product)
            rounded[node->id] = product->input.row_levels != 0;
        else if (node->operands[OPERAND_X])
            rounded[node->id] = rounded[node->operands[OPERAND_X]->id];
    }
    return rounded;
}

static void choose_for_operand(struct cache_choice *choices, const struct node *store,
                               struct cache_choice choice) {
    choices[store->id] = choice;
    choices[store->operands[STORE_STATE]->id] = choice;
}

const struct cache_choice *choose_caches(const struct compiler *compiler) {
    if (!compiler->options->optimise || !mode_is_allowed(compiler, ORK_F16, NPU_MODE_STREAM)) return NULL;
    struct pool scratch = {0};
    const bool *rounded = find_rounded_values(&scratch, compiler);
    bucket_list buckets = choose_buckets(&scratch, compiler->graph);
    const int64_t *largest = buckets.items[buckets.count - 1].limit;

    struct cache_choice *choices =
        POOL_ARRAY(compiler->pool, struct cache_choice, compiler->graph->nodes.count);
    int count = 0;
    VEC_EACH (node, &compiler->graph->nodes) {
        if (node->op != OP_ATTENTION || count == MOST_CACHES) continue;
        /* Queries that carry the error of 8 bits lose nothing more by scores of 11. */
        bool narrows = rounded[node->operands[ATTENTION_QUERIES]->id] &&
                       compiler->chip->narrows_sums(compiler->chip_context, ORK_F16, false);
        struct cache_choice choice = {layout_for(compiler, node), narrows ? ORK_F16 : ORK_F32};
        if (choice.layout.role == NOT_A_CACHE || !cache_would_pay(compiler, node, &choice, largest)) continue;
        choices[node->id] = choice;
        choose_for_operand(choices, node->operands[ATTENTION_KEYS], choice);
        choice.layout.role = CACHE_OF_VALUES;
        choose_for_operand(choices, node->operands[ATTENTION_VALUES], choice);
        count += 2;
    }
    pool_free(&scratch);
    return count ? choices : NULL;
}
