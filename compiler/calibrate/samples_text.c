/* Samples from a text: windows of tokens, each of which is run whole from position 0. */
#include "compiler/calibrate/samples.h"

#include "frontend/vocabulary/tokenise.h"
#include "ir/graph/rules.h"
#include "passes/graph/rewrite.h"

#include <stdlib.h>
#include <string.h>

/* Long enough that most tokens have a real context, and short enough that attention costs little. */
enum { WINDOW_TOKENS = 512 };

/* By node id: whether anything but an attention reads it. */
static const bool *find_other_readers(struct pool *pool, const struct graph *graph) {
    bool *has_other_reader = POOL_ARRAY(pool, bool, graph->nodes.count);
    VEC_EACH (output, &graph->outputs) has_other_reader[output.value->id] = true;
    VEC_EACH (node, &graph->nodes)
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i] && !(node->op == OP_ATTENTION && node->operands[ATTENTION_POSITION]))
                has_other_reader[node->operands[i]->id] = true;
    return has_other_reader;
}

static bool takes_last_tokens(const struct node *node, int token_dim) {
    return node->op == OP_SLICE && node->along.start < 0 &&
           node->operands[OPERAND_X]->shape.axes[node->along.axis].dim == token_dim;
}

/* False if some node's rule refuses its new operands. */
static bool infer_shapes(struct graph *graph, struct node *const *replacements) {
    const struct map stores = {0};
    VEC_EACH (node, &graph->nodes) {
        struct value_type due;
        if (replacements[node->id]) continue;
        if (infer_node(graph, &stores, node, &due).reason) return false;
        node->shape = due.shape;
    }
    return true;
}

/* A copy that takes up to `tokens` tokens at once and gives a result for each, or NULL if the graph does not
 * allow that. From position 0, a cache holds only the window's own rows, so attention reads those instead. */
static const struct graph *whole_window_graph(struct pool *pool, const struct graph *graph, int token_dim,
                                              int64_t tokens) {
    struct graph original = *graph;
    original.pool = pool;
    struct graph *copy = graph_copy(&original);
    copy->dims[token_dim].bound = max_i64(tokens, copy->dims[token_dim].bound);

    const bool *has_other_reader = find_other_readers(pool, copy);
    struct node **replacements = POOL_ARRAY(pool, struct node *, copy->nodes.count);
    VEC_EACH (node, &copy->nodes) {
        if (node->op == OP_STORE && has_other_reader[node->id]) return NULL;
        if (node->op == OP_STORE) replacements[node->id] = node->operands[STORE_ROWS];
        if (takes_last_tokens(node, token_dim)) replacements[node->id] = node->operands[OPERAND_X];
    }
    replace_nodes(copy, replacements);
    return infer_shapes(copy, replacements) ? copy : NULL;
}

const struct graph *graph_for_samples(struct pool *pool, const struct graph *graph,
                                      const struct samples *samples) {
    int dim = samples->token_dim;
    const struct graph *whole =
        dim == NO_DIM ? NULL : whole_window_graph(pool, graph, dim, samples->dims[dim]);
    return whole ? whole : graph;
}

/* One run of an imported model takes fewer tokens than its context holds. */
static int64_t longest_window(const struct graph *graph, struct extent tokens) {
    if (tokens.dim == NO_DIM) return tokens.factor;
    int64_t longest = min_i64(WINDOW_TOKENS, graph->dims[tokens.dim].bound);
    int64_t context = 0;
    VEC_EACH (meta, &graph->meta)
        if (strcmp(meta.key, "context") == 0) context = min_i64(WINDOW_TOKENS, strtoll(meta.value, NULL, 10));
    struct pool scratch = {0};
    if (context > longest && whole_window_graph(&scratch, graph, tokens.dim, context)) longest = context;
    pool_free(&scratch);
    return longest;
}

static bool takes_tokens(const struct node *input) {
    return strcmp(input->name, "ids") == 0 && input->type == ORK_I32 && input->shape.rank == 1 &&
           (input->shape.axes[0].dim == NO_DIM || input->shape.axes[0].factor == 1);
}

/* The other inputs are positions and the like, which start at 0. */
static const struct node *find_ids(const struct graph *graph, const char *path, struct diag *diag) {
    const struct node *ids = NULL;
    bool has_floats = false;
    VEC_EACH (node, &graph->nodes) {
        if (node->op == OP_INPUT && takes_tokens(node)) ids = node;
        if (node->op == OP_INPUT && type_is_float(node->type)) has_floats = true;
    }
    if (ids && !has_floats) return ids;
    diag_error(
        diag, NO_SPAN,
        "'%s' is no .npz file, and a text suits only a model with an input 'ids' of i32[T] and no input "
        "of floats",
        path);
    diag_hint(diag, "give --calibrate a .npz with an array for each input and a first axis of samples");
    return NULL;
}

/* Cuts the tokens into `count` windows of `length`, each of which starts as a text does. */
static const struct tensor_data *cut_windows(struct pool *pool, const struct text_tokens *tokens,
                                             int64_t count, int64_t length) {
    int64_t start = tokens->bos >= 0;
    int32_t *ids = POOL_ARRAY(pool, int32_t, count * length);
    for (int64_t i = 0; i < count; i++) {
        ids[i * length] = tokens->bos;
        memcpy(ids + i * length + start, tokens->ids + i * (length - start), (length - start) * sizeof *ids);
    }
    return data_from_integers(pool, "ids", 2, (int64_t[]){count, length}, ids);
}

bool read_text_samples(const char *path, const struct graph *graph, struct pool *pool,
                       struct samples *samples, struct diag *diag) {
    const struct node *ids = find_ids(graph, path, diag);
    struct text_tokens tokens;
    if (!ids || !tokenise_file(pool, graph, path, &tokens, diag)) return false;
    int64_t total = (int64_t)tokens.count;
    if (total == 0) return DIAG_FAIL(diag, NO_SPAN, "'%s' holds no text to calibrate with", path);

    struct extent axis = ids->shape.axes[0];
    int64_t length = max_i64(1, longest_window(graph, axis));
    if (length == 1) tokens.bos = -1;
    int64_t start = tokens.bos >= 0;
    samples->token_dim = axis.dim;
    samples->available = total / (length - start);
    /* Shorter windows leave fewer tokens of a short text unused. */
    if (axis.dim != NO_DIM && total < MOST_CALIBRATION_ROWS) {
        samples->available = divide_up(total, length - start);
        length = start + total / samples->available;
    }
    if (samples->available == 0)
        return DIAG_FAIL(diag, NO_SPAN, "'%s' has %zu tokens, which do not fill 'ids' once", path,
                         tokens.count);
    samples->rows = length;
    if (axis.dim != NO_DIM) samples->dims[axis.dim] = length;

    const struct tensor_data *windows = cut_windows(pool, &tokens, samples->available, length);
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_INPUT)
            VEC_PUSH(pool, &samples->inputs,
                     (struct sample_input){node->name, node == ids ? windows : NULL, length});
    return true;
}
