/* Pieces overlap the host with the NPU, and more pieces even out their turns. But each piece reads the
 * weights again and has its own submits. So a bucket is scheduled in several ways, on trial, and the cost
 * model chooses.
 */
#include "passes/pipelining.h"

#include "ir/schedule/timeline.h"
#include "passes/one_bucket.h"

#include <math.h>

/* More pieces mean more steps, and lean harder on the host's threads, so they have to win by this share. */
static const double least_gain = 0.04;
/* A join is a derived form, and adds many tasks. */
static const double least_gain_of_joins = 0.02;
/* Those with the most slices save the host the most for the NPU's time, so they are tried first. */
static const int64_t fewest_joined_slices[] = {5, 3};
/* A piece with fewer rows would only wait for its weights. */
enum { FEWEST_ROWS = 32 };

struct trial_result {
    double us; /* Infinite if the schedule could not be made. */
    bool host_works_between_submits;
};

static bool host_works_between_submits(const struct kernels *kernels) {
    const struct kernel *first = NULL;
    VEC_EACH (kernel, &kernels->list) {
        if (!kernel_on_npu(kernel)) continue;
        if (!first) first = kernel;
        if (kernel->stretch != first->stretch) return true;
    }
    return false;
}

/* On a copy of the compiler, whose arenas and errors are thrown away. `cut` may be NULL. */
static struct trial_result try_schedule(struct compiler compiler, struct shape_bucket bucket,
                                        const struct row_cut *cut) {
    struct compile_options options = *compiler.options;
    struct module module = *compiler.module;
    struct diag silent = {0};
    struct pool pool = {0};
    options.dump_after = NULL;
    compiler.options = &options;
    compiler.module = &module;
    compiler.diag = &silent;
    compiler.pool = &pool;
    bucket.cut = cut;

    begin_schedules(&compiler);
    const struct schedule *schedule = make_schedule(&compiler, &bucket);
    struct trial_result result = {.us = INFINITY};
    if (schedule)
        result = (struct trial_result){model_timeline(&pool, &module, schedule->program, 0).us,
                                       host_works_between_submits(schedule->kernels)};
    pool_free(&pool);
    return result;
}

/* It spares most buckets the time that a trial takes. */
static bool is_worth_a_trial(const struct graph *graph, const struct shape_bucket *bucket, int piece_count) {
    int products = 0;
    VEC_EACH (node, &graph->nodes)
        if (node_is_product(node) || node->op == OP_ATTENTION)
            products += size_at(shape_rows(&node->shape), bucket->limit) / piece_count >= FEWEST_ROWS;
    return products > 1;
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
static double choose_joins(const struct compiler *compiler, const struct shape_bucket *bucket,
                           struct row_cut *cut) {
    double best_us = try_schedule(*compiler, *bucket, cut).us;
    int joined = 0;
    for (size_t i = 0; i < COUNT_OF(fewest_joined_slices); i++) {
        int joinable = count_joinable(compiler, fewest_joined_slices[i]);
        if (joinable == joined) continue;
        joined = joinable;
        struct row_cut joining = *cut;
        joining.fewest_joined_slices = fewest_joined_slices[i];
        double us = try_schedule(*compiler, *bucket, &joining).us;
        if (!(us < (1 - least_gain_of_joins) * best_us)) break;
        *cut = joining;
        best_us = us;
    }
    return best_us;
}

static bool smallest_runs_lack_a_piece(const struct shape_bucket *bucket, const struct row_cut *cut) {
    return extent_at(cut->rows, bucket->least) <= rows_before_last_piece(cut);
}

/* NULL if there is none, or it needs a further bucket for which the blob has no room. */
static struct row_cut *new_cut(const struct compiler *compiler, const struct shape_bucket *bucket,
                               int piece_count, bool has_room) {
    struct row_cut *cut = POOL_NEW(compiler->pool, struct row_cut);
    if (!find_row_cut(compiler->graph, bucket, piece_count, cut)) return NULL;
    return has_room || !smallest_runs_lack_a_piece(bucket, cut) ? cut : NULL;
}

static const struct row_cut *quickest_cut(const struct compiler *compiler, const struct shape_bucket *bucket,
                                          bool has_room) {
    const struct row_cut *best = NULL;
    double best_us = 0;
    for (int count = 2; count <= MOST_PIECES && is_worth_a_trial(compiler->graph, bucket, count);
         count *= 2) {
        struct row_cut *cut = new_cut(compiler, bucket, count, has_room);
        if (!cut) break;
        if (!best) {
            /* Otherwise the NPU has all of its work at once, and the host only the two ends. */
            struct trial_result whole = try_schedule(*compiler, *bucket, NULL);
            if (!whole.host_works_between_submits) break;
            best_us = whole.us;
        }
        double us = choose_joins(compiler, bucket, cut);
        if (!(us < (1 - least_gain) * best_us)) break;
        best = cut;
        best_us = us;
    }
    return best;
}

static const struct row_cut *forced_cut(const struct compiler *compiler, const struct shape_bucket *bucket,
                                        bool has_room) {
    struct row_cut *cut = new_cut(compiler, bucket, MOST_PIECES, has_room);
    if (!cut || cut->piece_rows < FEWEST_ROWS) cut = new_cut(compiler, bucket, 2, has_room);
    if (cut && count_joinable(compiler, 1)) choose_joins(compiler, bucket, cut);
    return cut;
}

/* The runs that end before the last piece get a bucket with the other pieces. */
static void add_smaller_bucket(const struct compiler *compiler, bucket_list *buckets, size_t index) {
    struct row_cut *cut = POOL_NEW(compiler->pool, struct row_cut);
    *cut = *buckets->items[index].cut;
    struct shape_bucket smaller =
        split_bucket(compiler->graph, &buckets->items[index], cut->rows.dim, rows_before_last_piece(cut));
    cut->piece_count--;
    smaller.cut = cut;
    VEC_PUSH(compiler->pool, buckets, smaller);
}

void choose_cuts(const struct compiler *compiler, bucket_list *buckets) {
    enum pipelining pipelining = compiler->options->pipelining;
    if (pipelining != PIPELINE_ON && !compiler->may_choose_cuts) return;
    for (size_t i = buckets->count; i-- > 0;) {
        struct shape_bucket *bucket = &buckets->items[i];
        bool has_room = buckets->count < BLOB_MAX_SCHEDULES;
        bucket->cut = pipelining == PIPELINE_ON ? forced_cut(compiler, bucket, has_room)
                                                : quickest_cut(compiler, bucket, has_room);
        if (bucket->cut && smallest_runs_lack_a_piece(bucket, bucket->cut))
            add_smaller_bucket(compiler, buckets, i);
    }
    sort_buckets(buckets);
}
