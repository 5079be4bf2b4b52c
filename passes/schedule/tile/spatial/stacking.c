/* The chip rounds a task's channels up, so a layer of few channels can waste half of its time. A *stacked*
 * task takes two or four equal bands of the map at once, as further channels: it sees each surface as that
 * many shorter ones. Plain tasks then compute the *seams* again: the rows whose windows reach from one band
 * into the next. */
#include "ir/chip_spatial.h"
#include "passes/schedule/tasks/spatial_tasks.h"
#include "passes/schedule/tile/spatial/spatial_tiler.h"
#include "passes/schedule/tile/tiler.h"

#include <math.h>

enum { MOST_STACKED_BANDS = 4 };
/* Stacking takes a second set of weights, so it must take less than this fraction of the plain tasks' time.
 */
static const double stacked_fraction = 0.98;

/* What all shape buckets share of one work. */
struct known_stacking {
    const struct spatial_work *plain;
    const struct spatial_work *work; /* NULL if stacking does not pay. */
    const struct storage *weights, *records;
};

/* Chooses the tile for a part of the output, which may be empty, and adds its cost that many times. */
static bool add_plain_part(const struct compiler *compiler, const struct kernel *kernel, struct map_part part,
                           int times, struct deal *deal, struct map_size *tile) {
    const struct spatial_work *plain = kernel->spatial.work;
    struct map_share share = {deal->stacked.batches, part, plain->shape.output};
    struct lane_cost cost = {0};
    if (part.rows.count && part.channels.count && !choose_tile(compiler, kernel, plain, &share, &cost))
        return false;
    cost_add_lane(&deal->costs[0], &cost, times);
    *tile = share.tile;
    return true;
}

bool deal_stacked(const struct compiler *compiler, const struct kernel *kernel,
                  const struct spatial_work *stacked, int64_t batches, struct deal *deal) {
    const struct spatial_work *plain = kernel->spatial.work;
    *deal = (struct deal){
        .cores = 1, .shares = {whole_share(plain, batches)}, .stacked = whole_share(stacked, batches)};
    struct map_part seam = seam_part(plain, stacked, 1);
    if (seam.rows.count >= stacked->shape.output.height) return false;
    struct map_part left_out = whole_part(plain->shape.output);
    left_out.channels.count = stacked->unstacked_channels;
    return choose_tile(compiler, kernel, stacked, &deal->stacked, &deal->costs[0]) &&
           add_plain_part(compiler, kernel, left_out, 1, deal, &deal->shares[0].tile) &&
           add_plain_part(compiler, kernel, seam, stacked->stacked_bands - 1, deal, &deal->seam_tile);
}

static void choose_stacking(const struct compiler *compiler, const struct kernel *kernel,
                            struct known_stacking *known) {
    double best_us = INFINITY;
    for (int bands = 2; bands <= MOST_STACKED_BANDS; bands *= 2) {
        const struct spatial_work *work =
            compiler->chip->spatial->stack_bands(compiler->chip_context, known->plain, bands);
        struct deal deal;
        if (!work || !deal_stacked(compiler, kernel, work, 1, &deal)) continue;
        double us = lane_us(compiler->target, &deal.costs[0]);
        if (!is_clearly_less(us, best_us)) continue;
        known->work = work;
        best_us = us;
    }
    if (!known->work) return;

    struct map_share whole = whole_share(known->plain, 1);
    struct lane_cost cost;
    if (!choose_tile(compiler, kernel, known->plain, &whole, &cost) ||
        best_us >= stacked_fraction * lane_us(compiler->target, &cost)) {
        known->work = NULL;
        return;
    }
    known->weights = storage_of_literal(compiler->pool, ARENA_WEIGHTS, known->work->weights,
                                        known->work->weight_bytes, kernel->span);
    known->records = storage_of_literal(compiler->pool, ARENA_WEIGHTS, known->work->records,
                                        known->work->record_bytes, kernel->span);
}

static const struct tensor *add_tensor_like(struct pool *pool, struct kernels *kernels,
                                            const struct tensor *like, const struct storage *storage) {
    struct tensor *tensor = POOL_NEW(pool, struct tensor);
    *tensor = *like;
    tensor->id = kernels->tensors.count;
    tensor->storage = storage;
    tensor->channels = size_constant(storage->bytes);
    tensor->padded_channels = storage->bytes;
    tensor->readers = (kernel_list){0};
    VEC_PUSH(pool, &kernels->tensors, tensor);
    return tensor;
}

void offer_stacking(struct compiler *compiler, struct kernels *kernels) {
    if (!compiler->chip->spatial->stack_bands) return;
    struct pool *pool = compiler->pool;
    size_t tensors = kernels->tensors.count;
    VEC_EACH (kernel, &kernels->list) {
        if (kernel->kind != KERNEL_SPATIAL) continue;
        struct spatial_kernel *spatial = &kernel->spatial;
        struct known_stacking *known =
            map_get(&compiler->tilings, &spatial->work, sizeof(const struct spatial_work *));
        if (!known) {
            known = POOL_NEW(pool, struct known_stacking);
            known->plain = spatial->work;
            choose_stacking(compiler, kernel, known);
            map_set(pool, &compiler->tilings, &known->plain, sizeof(const struct spatial_work *), known);
        }
        if (!known->work) continue;
        spatial->stacked.work = known->work;
        spatial->stacked.weights = add_tensor_like(pool, kernels, spatial->weights, known->weights);
        spatial->stacked.records = add_tensor_like(pool, kernels, spatial->records, known->records);
    }
    if (kernels->tensors.count > tensors) kernels_link(pool, kernels);
}
