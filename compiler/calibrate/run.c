#include "compiler/calibrate/run.h"

#include "compiler/calibrate/product_weights.h"
#include "compiler/calibrate/storage.h"
#include "compiler/fast_ops.h"

/* Values beyond this many bytes in all go to the disk. */
enum { MOST_RESIDENT_BYTES = 1 << 30 };
/* Both a float and an int32. */
enum { ELEMENT_BYTES = 4 };

struct run_value {
    struct pool pool;
    void *elements;
    int64_t bytes;
    bool is_on_disk;
};

static bool is_read_in_pieces(const struct node *user, int operand) {
    return user->operands[operand]->op == OP_WEIGHT && user->op != OP_MATMUL && is_streamed(user, operand);
}

static void find_uses(struct walk *walk) {
    const struct graph *graph = walk->graph;
    VEC_EACH (output, &graph->outputs)
        walk->nodes[output.value->id] = (struct walk_node){.is_needed = true, .last_use = SIZE_MAX};
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        for (int i = 0; i < MAX_OPERANDS && walk->nodes[id].is_needed; i++) {
            if (!node->operands[i] || is_read_in_pieces(node, i)) continue;
            struct walk_node *operand = &walk->nodes[node->operands[i]->id];
            if (!operand->is_needed) operand->last_use = id;
            operand->is_needed = true;
        }
    }
}

void walk_start(struct walk *walk, const struct graph *graph, const struct samples *samples,
                const struct run_context *context) {
    *walk = (struct walk){.context = *context};
    walk->graph = graph_for_samples(&walk->pool, graph, samples);
    walk->projection = find_output_projection(walk->graph);
    walk->nodes = POOL_ARRAY(&walk->pool, struct walk_node, graph->nodes.count);
    find_uses(walk);
    if (walk->projection) walk->nodes[walk->projection->operands[PRODUCT_LEFT]->id].last_use = SIZE_MAX;
    VEC_EACH (node, &walk->graph->nodes) {
        struct walk_node *facts = &walk->nodes[node->id];
        facts->varies = node->op == OP_INPUT;
        facts->is_logits = node == walk->projection;
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (!node->operands[i]) continue;
            facts->varies |= walk->nodes[node->operands[i]->id].varies;
            facts->is_logits |= walk->nodes[node->operands[i]->id].is_logits;
        }
    }
}

static void drop_value(struct walk *walk, struct run_value *value) {
    if (!value->is_on_disk) walk->resident_bytes -= value->bytes;
    pool_free(&value->pool);
    *value = (struct run_value){0};
}

void walk_finish(struct walk *walk) {
    VEC_EACH (run, &walk->runs)
        for (size_t id = 0; id < walk->graph->nodes.count; id++) pool_free(&run->values[id].pool);
    pool_free(&walk->pool);
}

struct sample_run *walk_add_run(struct walk *walk, struct samples samples) {
    struct sample_run *run = POOL_NEW(&walk->pool, struct sample_run);
    *run = (struct sample_run){.walk = walk, .samples = samples};
    graph_cap_dims(walk->graph, run->samples.dims);
    run->values = POOL_ARRAY(&walk->pool, struct run_value, walk->graph->nodes.count);
    VEC_PUSH(&walk->pool, &walk->runs, run);
    return run;
}

struct sample_run *walk_add_branch(struct walk *walk, const struct sample_run *base) {
    struct sample_run *run = walk_add_run(walk, base->samples);
    run->base = base;
    return run;
}

bool walk_samples_product(const struct walk *walk, const struct node *linear) {
    const struct node *left = linear->operands[PRODUCT_LEFT];
    return type_is_float(left->type) && walk->nodes[left->id].varies &&
           (linear == walk->projection || !walk->nodes[linear->id].is_logits);
}

bool run_holds(const struct sample_run *run, const struct node *node) {
    return run->values[node->id].elements != NULL;
}

static int64_t copies_of(const struct sample_run *run, const struct node *node) {
    return run->walk->nodes[node->id].varies ? run->samples.count : 1;
}

/* One sample of a value. A weight that is read in pieces has sizes, but no elements. */
static struct array array_of(const struct sample_run *run, const struct node *node, int64_t sample) {
    if (!node) return (struct array){0};
    const int64_t *dims = run->samples.dims;
    struct array array = {.rank = node->shape.rank, .count = shape_count_at(&node->shape, dims)};
    for (int i = 0; i < array.rank; i++) array.sizes[i] = extent_at(node->shape.axes[i], dims);
    char *elements = (run_holds(run, node) || !run->base ? run : run->base)->values[node->id].elements;
    if (elements) elements += sample % copies_of(run, node) * array.count * ELEMENT_BYTES;
    if (type_is_float(node->type))
        array.floats = (void *)elements;
    else
        array.integers = (void *)elements;
    return array;
}

struct matrix run_rows(const struct sample_run *run, const struct node *node) {
    struct array first = array_of(run, node, 0);
    int64_t columns = size_from_end(&first, -1);
    return matrix_of(first.floats, copies_of(run, node) * first.count / columns, columns);
}

static bool make_value(struct sample_run *run, const struct node *node) {
    struct walk *walk = run->walk;
    struct run_value *value = &run->values[node->id];
    if (value->elements) return true;
    value->bytes = copies_of(run, node) * shape_count_at(&node->shape, run->samples.dims) * ELEMENT_BYTES;
    value->is_on_disk = walk->resident_bytes + value->bytes > MOST_RESIDENT_BYTES;
    if (value->is_on_disk) {
        value->elements = disk_array(&value->pool, value->bytes, walk->context.diag);
    } else {
        value->elements = pool_array(&value->pool, value->bytes, 1);
        walk->resident_bytes += value->bytes;
    }
    return value->elements != NULL;
}

static void put_away(const struct run_value *value) {
    if (value->is_on_disk && value->elements) disk_array_put_away(value->elements, value->bytes);
}

/* What lies on the disk leaves memory again as soon as a node has been computed. */
static void put_away_values(const struct sample_run *run, const struct node *node) {
    put_away(&run->values[node->id]);
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i]) put_away(&run->values[node->operands[i]->id]);
}

static void finish_product(const struct sample_run *run, const struct node *linear) {
    struct matrix result = run_rows(run, linear);
    const struct node *bias = linear->operands[PRODUCT_BIAS];
    int64_t rows_in_sample = result.rows / copies_of(run, linear);
    for (int64_t row = 0; bias && row < result.rows; row++) {
        const float *biases = array_of(run, bias, row / rows_in_sample).floats;
        for (int64_t i = 0; i < result.columns; i++) result.values[row * result.columns + i] += biases[i];
    }
    put_away_values(run, linear);
}

/* Each panel of the weight is read once for all of the runs. */
static bool multiply_runs(struct sample_run *const *runs, size_t count, const struct node *linear,
                          const struct tensor_data *weight, bool is_kn) {
    for (size_t i = 0; i < count; i++)
        if (!make_value(runs[i], linear)) return false;
    int64_t filters = weight->shape[is_kn];
    int64_t channels = weight->shape[!is_kn];
    struct pool scratch = {0};
    float *panel = POOL_ARRAY(&scratch, float, min_i64(PANEL_FILTERS, filters) * channels);
    for (int64_t first = 0; first < filters; first += PANEL_FILTERS) {
        int64_t width = min_i64(PANEL_FILTERS, filters - first);
        data_read_filters(weight, is_kn, first, width, panel);
        for (size_t i = 0; i < count; i++) {
            struct matrix result = run_rows(runs[i], linear);
            blas_multiply(runs[i]->walk->context.blas, (float)product_sum_scale(linear),
                          run_rows(runs[i], linear->operands[PRODUCT_LEFT]),
                          matrix_transposed(matrix_of(panel, width, channels)), 0,
                          matrix_part(result, 0, result.rows, first, width));
            if (first + width == filters) finish_product(runs[i], linear);
        }
    }
    pool_free(&scratch);
    return true;
}

bool run_multiply(struct sample_run *run, const struct node *linear, const struct tensor_data *filters) {
    return multiply_runs(&run, 1, linear, filters, false);
}

static bool evaluate_sample(const struct sample_run *run, const struct node *node, int64_t sample) {
    struct pool scratch = {0};
    struct evaluation evaluation = {.node = node,
                                    .result = array_of(run, node, sample),
                                    .scratch = &scratch,
                                    .diag = run->walk->context.diag};
    for (int i = 0; i < MAX_OPERANDS; i++) evaluation.operands[i] = array_of(run, node->operands[i], sample);
    if (node->op == OP_INPUT) {
        void *elements = evaluation.result.floats;
        samples_fill(&run->samples, node, sample, elements ? elements : evaluation.result.integers);
    }
    bool computed = evaluate_fast(run->walk->context.blas, &evaluation);
    pool_free(&scratch);
    return computed;
}

static bool evaluate_runs(struct sample_run *const *runs, size_t count, const struct node *node) {
    if (count && node->op == OP_LINEAR && walk_samples_product(runs[0]->walk, node))
        return multiply_runs(runs, count, node, node->operands[PRODUCT_RIGHT]->weight.data,
                             node->product.right_is_kn);
    for (size_t i = 0; i < count; i++) {
        if (!make_value(runs[i], node)) return false;
        for (int64_t sample = 0; sample < copies_of(runs[i], node); sample++)
            if (!evaluate_sample(runs[i], node, sample)) return false;
        put_away_values(runs[i], node);
    }
    return true;
}

bool run_evaluate(struct sample_run *run, const struct node *node) {
    return evaluate_runs(&run, 1, node);
}

static bool differs_from_base(const struct sample_run *run, const struct node *node) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i] && run_holds(run, node->operands[i])) return true;
    return false;
}

bool walk_evaluate(struct walk *walk, const struct node *node) {
    struct pool scratch = {0};
    VEC(struct sample_run *) runs = {0};
    VEC_EACH (run, &walk->runs)
        if (!run->base || differs_from_base(run, node)) VEC_PUSH(&scratch, &runs, run);
    bool computed = evaluate_runs(runs.items, runs.count, node);
    pool_free(&scratch);
    return computed;
}

bool walk_nodes(struct walk *walk, bool (*visit)(void *user, const struct node *node), void *user) {
    const struct progress_span *progress = &walk->context.progress;
    VEC_EACH (node, &walk->graph->nodes) {
        if (!walk->nodes[node->id].is_needed) continue;
        double done = (double)node->id / (double)walk->graph->nodes.count;
        if (progress->report)
            progress->report(progress->user, progress->start + done * (progress->end - progress->start));
        if (!visit(user, node)) return false;
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const struct node *operand = node->operands[i];
            if (!operand || walk->nodes[operand->id].last_use != node->id) continue;
            VEC_EACH (run, &walk->runs) drop_value(walk, &run->values[operand->id]);
        }
    }
    return true;
}
