/* Which rows to cut, and which operations can be computed a piece of them at a time. */
#include "ir/graph/rules.h"
#include "passes/schedule/cut/cut.h"

/* Panels have up to this many rows. */
enum { ROW_UNIT = 16 };

int leading_axis(const struct shape *shape) {
    int axis = 0;
    while (axis < shape->rank && extent_equal(shape->axes[axis], constant_extent(1))) axis++;
    return axis;
}

/* How many times `rows` the leading axis is; 0 if it is no multiple of them. */
static int64_t leading_multiple(const struct shape *shape, struct extent rows) {
    int axis = leading_axis(shape);
    if (axis == shape->rank) return 0;
    struct extent extent = shape->axes[axis];
    return extent.dim == rows.dim && extent.factor % rows.factor == 0 ? extent.factor / rows.factor : 0;
}

/* Whether the leading axes meet when the shapes are broadcast together. */
static bool leads_alike(const struct shape *a, const struct shape *b) {
    return a->rank - leading_axis(a) == b->rank - leading_axis(b);
}

static bool is_cache_of(const struct node *attention, int operand) {
    const struct node *store = attention->operands[operand];
    return store->op == OP_STORE &&
           store->operands[STORE_POSITION] == attention->operands[ATTENTION_POSITION] &&
           store->shape.rank == 2 &&
           extent_equal(store->operands[STORE_ROWS]->shape.axes[0], axis_from_end(&attention->shape, -2));
}

static bool cut_attention(const struct node *node, int piece_count, enum operand_need *needs) {
    const struct node *mask = node->operands[ATTENTION_MASK];
    needs[ATTENTION_QUERIES] = NEEDS_PIECE;
    if (leading_axis(&node->shape) < node->shape.rank - 2) {
        needs[ATTENTION_KEYS] = NEEDS_PIECE;
        needs[ATTENTION_VALUES] = NEEDS_PIECE;
        if (mask && mask->shape.rank > attention_scores(node).rank) needs[ATTENTION_MASK] = NEEDS_PIECE;
        return true;
    }
    /* Without a position, a window lies around the query's own index. */
    if (!node->operands[ATTENTION_POSITION] && node->attention.window) return false;
    needs[ATTENTION_POSITION] = NEEDS_POSITION;
    /* A store then waits for the piece before, and so for all queued submits. With many, all store first. */
    for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++)
        if (piece_count == 2 && is_cache_of(node, i)) needs[i] = NEEDS_CACHE;

    if (!mask || mask->shape.rank < 2 || extent_equal(axis_from_end(&mask->shape, -2), constant_extent(1)))
        return true;
    needs[ATTENTION_MASK] = NEEDS_PIECE;
    return leading_axis(&mask->shape) == mask->shape.rank - 2;
}

/* False if some row of the result needs other rows of an operand. */
static bool find_needs(const struct node *node, const struct row_cut *row_cut, enum operand_need *needs) {
    int axis = leading_axis(&node->shape);
    const struct node *first = node->operands[OPERAND_X];
    if (node_has_trait(node, TRAIT_ELEMENTWISE)) {
        for (int i = OPERAND_X; i <= OPERAND_Y && node->operands[i]; i++)
            if (leads_alike(&node->operands[i]->shape, &node->shape)) needs[i] = NEEDS_PIECE;
        return true;
    }
    if (node->op == OP_ATTENTION) return cut_attention(node, row_cut->piece_count, needs);

    needs[node->op == OP_EMBED ? EMBED_IDS : OPERAND_X] = NEEDS_PIECE;
    if (node->op == OP_ROPE && axis == node->shape.rank - 2) needs[ROPE_POSITION] = NEEDS_POSITION;
    if (node->op == OP_CONCAT || (node->op == OP_WINDOWS && node->operands[WINDOWS_EARLIER]))
        needs[OPERAND_Y] = NEEDS_PIECE;
    switch (node->op) {
    case OP_LINEAR:
    case OP_EMBED:
    case OP_CAST:
    case OP_QUANTIZE:
    case OP_BOUND: return true;
    case OP_SUM:
    case OP_MEAN:
    case OP_SLICE:
    case OP_CONCAT: return node->along.axis > axis;
    case OP_WINDOWS: return axis == MAP_BATCH;
    case OP_RESHAPE: return leading_multiple(&first->shape, row_cut->rows) != 0;
    case OP_TRANSPOSE: return node->permutation[axis] == leading_axis(&first->shape);
    default: return node_has_trait(node, TRAIT_ROWWISE);
    }
}

struct node_cut cut_of_node(const struct node *node, const struct row_cut *row_cut) {
    struct node_cut cut = {0};
    if (node->op == OP_STORE) {
        const struct shape *stored = &node->operands[STORE_ROWS]->shape;
        cut.multiple = leading_multiple(stored, row_cut->rows);
        cut.is_cut = cut.multiple && leading_axis(stored) == 0;
        cut.needs[STORE_ROWS] = NEEDS_PIECE;
        cut.needs[STORE_POSITION] = NEEDS_POSITION;
    } else {
        cut.multiple = leading_multiple(&node->shape, row_cut->rows);
        bool has_rows = leading_axis(&node->shape) < node->shape.rank - 1;
        cut.is_cut = cut.multiple && has_rows && !node->is_constant && find_needs(node, row_cut, cut.needs);
    }
    /* A state may have changed by the time that a later piece is taken from it. */
    for (int i = 0; i < MAX_OPERANDS && cut.is_cut; i++)
        if (cut.needs[i] == NEEDS_PIECE && node_is_state(node->operands[i])) cut.is_cut = false;
    return cut;
}

/* The first of the largest products. It is the same for every bucket, so a blob needs one dim for the rest.
 */
static const struct node *largest_product(const struct graph *graph) {
    const struct node *largest = NULL;
    int64_t most = 0;
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_LINEAR) continue;
        int64_t channels = axis_from_end(&node->operands[PRODUCT_LEFT]->shape, -1).factor;
        int64_t macs = shape_largest_count(graph, &node->shape) * channels;
        int axis = leading_axis(&node->shape);
        if (axis >= node->shape.rank - 1 || node->shape.axes[axis].dim >= graph->dim_count || macs <= most)
            continue;
        largest = node;
        most = macs;
    }
    return largest;
}

bool find_row_cut(const struct graph *graph, const struct shape_bucket *bucket, int piece_count,
                  struct row_cut *cut) {
    const struct node *product = largest_product(graph);
    if (!product) return false;

    struct extent rows = product->shape.axes[leading_axis(&product->shape)];
    if (rows.dim != NO_DIM) {
        if (graph_free_dim(graph) == NO_DIM) return false;
        rows.factor = 1;
    }
    int64_t most = extent_at(rows, bucket->limit);
    int64_t least = extent_at(rows, bucket->least);
    int64_t piece_rows = divide_up(most, piece_count);
    if (piece_rows > ROW_UNIT) piece_rows = round_up(piece_rows, ROW_UNIT);
    if (piece_count == 2) piece_rows = min_i64(piece_rows, least - 1);
    *cut = (struct row_cut){.rows = rows, .piece_count = piece_count, .piece_rows = piece_rows};
    int64_t before_last = rows_before_last_piece(cut);
    return piece_rows > 0 && before_last < most && before_last - piece_rows < least;
}
