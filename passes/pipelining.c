/* Two pieces overlap the host with the NPU, but read the weights twice and take twice the submits. So each
 * bucket is scheduled both ways, on trial, and the cost model chooses. */
#include "passes/pipelining.h"

#include "ir/schedule/timeline.h"

#include <math.h>

/* Pipelining doubles a schedule's steps and leans on the host's threads, so it has to win by this share. */
static const double least_gain = 0.05;
/* A join is a derived form, and adds many tasks. */
static const double least_gain_of_joins = 0.02;
/* Those with the most slices save the host the most for the NPU's time, so they are tried first. */
static const int64_t fewest_joined_slices[] = {5, 3};
/* With fewer rows a product only waits for its weights, and two pieces would wait twice. */
enum { FEWEST_ROWS = 64 };

/* A compiler whose schedules, arenas and errors are thrown away. */
struct trial_compiler {
    struct compiler compiler;
    struct compile_options options;
    struct module module;
    struct diag diag;
    struct pool pool;
};

static void begin_trial(struct trial_compiler *trial, const struct compiler *compiler) {
    *trial = (struct trial_compiler){
        .compiler = *compiler, .options = *compiler->options, .module = *compiler->module};
    trial->options.dump_after = NULL;
    trial->compiler.options = &trial->options;
    trial->compiler.module = &trial->module;
    trial->compiler.diag = &trial->diag;
    trial->compiler.pool = &trial->pool;
    begin_schedules(&trial->compiler);
}

/* NULL if it, or an earlier one, could not be made. */
static const struct schedule *try_schedule(struct trial_compiler *trial, const struct shape_bucket *bucket,
                                           const struct row_cut *cut) {
    return trial->diag.errors ? NULL : make_schedule(&trial->compiler, bucket, cut);
}

static double modelled_us(struct trial_compiler *trial, const struct schedule *schedule) {
    return schedule ? model_timeline(&trial->pool, &trial->module, schedule->program, 0).us : INFINITY;
}

/* It spares most buckets the time that a trial takes. */
static bool is_worth_a_trial(const struct graph *graph, const struct shape_bucket *bucket) {
    int products = 0;
    VEC_EACH (node, &graph->nodes)
        if (node_is_product(node) || node->op == OP_ATTENTION)
            products += size_at(shape_rows(&node->shape), bucket->limit) >= FEWEST_ROWS;
    return products > 1;
}

/* Without that, the NPU has all of its work at once, and the host only the two ends. */
static bool host_works_between_submits(const struct kernels *kernels) {
    const struct kernel *first = NULL;
    VEC_EACH (kernel, &kernels->list) {
        if (!kernel_on_npu(kernel)) continue;
        if (!first) first = kernel;
        if (kernel->stretch != first->stretch) return true;
    }
    return false;
}

static int count_joinable(const struct compiler *compiler, int64_t fewest_slices) {
    int count = 0;
    VEC_EACH (node, &compiler->graph->nodes) {
        const struct product_numerics *product = compiler->numerics[node->id].product;
        count += product && product->weights && product->weights->joined_slices >= fewest_slices;
    }
    return count;
}

/* Moves work from the host to the NPU for as long as that pays. Returns the time of the cut that it leaves.
 */
static double choose_joins(struct trial_compiler *trial, const struct shape_bucket *bucket,
                           struct row_cut *cut) {
    double best_us = modelled_us(trial, try_schedule(trial, bucket, cut));
    int joined = 0;
    for (size_t i = 0; i < COUNT_OF(fewest_joined_slices); i++) {
        int joinable = count_joinable(&trial->compiler, fewest_joined_slices[i]);
        if (joinable == joined) continue;
        joined = joinable;
        struct row_cut joining = *cut;
        joining.fewest_joined_slices = fewest_joined_slices[i];
        double us = modelled_us(trial, try_schedule(trial, bucket, &joining));
        if (!(us < (1 - least_gain_of_joins) * best_us)) break;
        *cut = joining;
        best_us = us;
    }
    return best_us;
}

static bool pays(struct trial_compiler *whole, struct trial_compiler *pipelined,
                 const struct shape_bucket *bucket, struct row_cut *cut) {
    if (!is_worth_a_trial(whole->compiler.graph, bucket)) return false;
    const struct schedule *plain = try_schedule(whole, bucket, NULL);
    if (!plain || !host_works_between_submits(plain->kernels)) return false;
    return choose_joins(pipelined, bucket, cut) < (1 - least_gain) * modelled_us(whole, plain);
}

const struct row_cut *const *choose_cuts(const struct compiler *compiler, const bucket_list *buckets) {
    const struct row_cut **cuts = POOL_ARRAY(compiler->pool, const struct row_cut *, buckets->count);
    enum pipelining pipelining = compiler->options->pipelining;
    if (pipelining == PIPELINE_OFF) return cuts;

    struct trial_compiler *whole = POOL_NEW(compiler->pool, struct trial_compiler);
    struct trial_compiler *pipelined = POOL_NEW(compiler->pool, struct trial_compiler);
    begin_trial(whole, compiler);
    begin_trial(pipelined, compiler);
    for (size_t i = buckets->count; i-- > 0;) {
        struct row_cut *cut = POOL_NEW(compiler->pool, struct row_cut);
        if (!find_row_cut(compiler->graph, &buckets->items[i], cut)) continue;
        if (pipelining == PIPELINE_ON && count_joinable(compiler, 1))
            choose_joins(pipelined, &buckets->items[i], cut);
        if (pipelining == PIPELINE_ON || pays(whole, pipelined, &buckets->items[i], cut)) cuts[i] = cut;
    }
    pool_free(&whole->pool);
    pool_free(&pipelined->pool);
    return cuts;
}
