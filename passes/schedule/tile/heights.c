/* Chooses a region's tile height. */
#include "ir/schedule/names.h"
#include "passes/schedule/tile/tiler.h"
#include "passes/slices.h"

#include <math.h>
#include <stdlib.h>

/* Steps of about a fifth to a half: fine enough to meet each way of sharing the chip's memory between rows
 * and weights, and few enough to try them all. */
static const int64_t tallest_tiles[] = {1020, 768, 640, 512, 384, 320, 256, 192, 160, 128, 96,
                                        80,   64,  48,  32,  24,  16,  12,  8,   4,   1};
/* -O0 takes the first height that works, and starts from one that leaves room for a long slice. */
enum { PLAIN_HEIGHT = 128 };
/* Once a height is this many times slower than the best, still shorter tiles only add tasks. */
enum { HOPELESS_RATIO = 3 };

/* About the cost model's median error. */
static const double near_tie = 1.08;
/* A smaller saving than this is not worth any time. */
static const double worthwhile_bytes = 0.96;

struct heights {
    int64_t rows[2 * COUNT_OF(tallest_tiles) + 1];
    int count;
    int64_t multiple;
};

static void add_height(const struct compiler *compiler, struct heights *heights, int64_t rows) {
    if (rows > 1) rows = round_up(rows, heights->multiple);
    for (int i = 0; i < heights->count; i++)
        if (heights->rows[i] == rows) return;
    if (rows <= compiler->target->max_rows) heights->rows[heights->count++] = rows;
}

static int compare_falling(const void *left, const void *right) {
    return compare_i64(*(const int64_t *)right, *(const int64_t *)left);
}

/* Over a cache a tile has whole queries, so that their padded rows are whole queries too. */
static int64_t height_multiple(const struct compiler *compiler, const struct kernel *kernel) {
    int64_t rows_of_query = max_i64(1, kernel->npu.convolution.cache.rows_of_query);
    int64_t multiple = rows_of_query;
    while (multiple % compiler->chip->row_multiple) multiple += rows_of_query;
    return multiple;
}

/* Heights of equal tiles that cover the rows, tallest first. */
static struct heights candidate_heights(const struct compiler *compiler, int64_t total, int64_t multiple) {
    const struct compile_options *options = compiler->options;
    struct heights heights = {.multiple = multiple};
    for (size_t i = 0; i < COUNT_OF(tallest_tiles); i++) {
        if (!options->optimise && tallest_tiles[i] > PLAIN_HEIGHT) continue;
        int64_t tiles = divide_up(total, tallest_tiles[i]);
        add_height(compiler, &heights, divide_up(total, tiles));
        if (options->optimise)
            add_height(compiler, &heights, divide_up(total, round_up(tiles, options->cores)));
    }
    /* Fewer rows cannot add a tensor behind a convolution, so they are also tried padded. */
    add_height(compiler, &heights, operand_height(compiler));
    qsort(heights.rows, heights.count, sizeof *heights.rows, compare_falling);
    return heights;
}

/* Returns the region's modelled time; infinity if some kernel has no tiling of this height. */
static double apply_height(struct tiler *tiler, const kernel_list *region, int64_t rows) {
    double us = 0;
    size_t first = 0;
    while (first < region->count && isfinite(us)) {
        size_t end = first;
        while (end < region->count && region->items[end]->stretch == region->items[first]->stretch) end++;
        kernel_list cluster = {.items = region->items + first, .count = end - first};
        us += deal_cluster(tiler, &cluster, rows);
        first = end;
    }
    return us;
}

static const struct kernel *find_untileable(const struct tiler *tiler, const kernel_list *region) {
    VEC_EACH (kernel, region)
        if (!best_option_alone(&tiler->states[kernel->id].query, operand_height(tiler->compiler))->feasible)
            return kernel;
    return region->items[0];
}

static void report_no_tiling(const struct compiler *compiler, const struct kernel *kernel) {
    const struct compile_options *options = compiler->options;
    const struct target *target = compiler->target;
    bool convolves = kernel->kind == KERNEL_CONVOLUTION;
    ork_type type = convolves ? kernel->npu.convolution.weights->type : kernel->npu.output->type;
    const struct target_mode *modes = target->types[type].modes;
    bool must_batch = options->mode == NPU_MODE_BATCH || !modes[NPU_MODE_STREAM].allowed;

    if (convolves && options->mode != MODE_AUTO && !modes[options->mode].allowed) {
        diag_error(compiler->diag, kernel->span, "target %s does not allow %s mode for %s products",
                   target->name, mode_name(options->mode), type_name(type));
    } else if (convolves && options->recorded_only && must_batch) {
        diag_error(compiler->diag, kernel->span, "no recorded form runs this %s product in batch mode",
                   type_name(type));
        diag_hint(compiler->diag, "use --forms=all, or --mode=stream with a target that allows it");
    } else {
        (void)REFUSE_SIZE(compiler, kernel->span,
                          "no tiling of this %s operation fits the limits of target %s in at most %d tasks",
                          type_name(type), target->name, MAX_TASKS);
    }
}

/* The bytes that the region's present tilings move, or 0 unless the NPU adds up slices of floats in one. */
static uint64_t sliced_traffic(const struct tiler *tiler, const kernel_list *region) {
    uint64_t bytes = 0;
    bool adds_slices = false;
    VEC_EACH (kernel, region) {
        const struct priced_tiling *option = tiler->states[kernel->id].option;
        for (int lane = 0; lane < NPU_MAX_CORES; lane++)
            bytes += option->lanes[lane].bytes_read + option->lanes[lane].bytes_written;
        const struct convolution *convolution = &kernel->npu.convolution;
        if (kernel->kind == KERNEL_CONVOLUTION && !convolution->wide_sums)
            adds_slices |= weights_slice_count(convolution->weights, option->tiling.slice) > 1;
    }
    return adds_slices ? bytes : 0;
}

struct tried_height {
    int64_t rows;
    double us;
    uint64_t sliced_bytes;
};

/* No published timing has several cores adding up slices, so the model is untested there. Bytes are counted,
 * so among such tilings they settle a near tie. */
static int64_t leanest_height(const struct tried_height *tried, int count, struct tried_height quickest) {
    struct tried_height leanest = quickest;
    for (int i = 0; i < count; i++) {
        bool is_leaner = tried[i].sliced_bytes &&
                         (double)tried[i].sliced_bytes < worthwhile_bytes * (double)leanest.sliced_bytes;
        if (is_leaner && tried[i].us < near_tie * quickest.us) leanest = tried[i];
    }
    return leanest.rows;
}

bool tile_region(struct tiler *tiler, const kernel_list *region) {
    struct compiler *compiler = tiler->compiler;
    const int64_t *limit = tiler->plan->kernels->limit;
    VEC_EACH (kernel, region)
        tiler->states[kernel->id].query = tiling_query_for(compiler, tiler->plan->kernels, kernel);

    int64_t total = size_at(tensor_rows(region->items[0]->npu.input), limit);
    struct heights heights = candidate_heights(compiler, total, height_multiple(compiler, region->items[0]));
    struct tried_height tried[COUNT_OF(heights.rows)] = {0};
    struct tried_height best = {.us = INFINITY};
    for (int i = 0; i < heights.count; i++) {
        double us = apply_height(tiler, region, heights.rows[i]);
        tried[i] =
            (struct tried_height){heights.rows[i], us, isfinite(us) ? sliced_traffic(tiler, region) : 0};
        /* On a tie the shorter tile wins if it has less padding. */
        bool pads_less = best.rows > total && us <= best.us;
        if (is_clearly_less(us, best.us) || pads_less) best = tried[i];
        /* A forced batch goes on, since only shorter tiles give it weights to reuse. */
        bool hopeless =
            isfinite(us) && us > HOPELESS_RATIO * best.us && compiler->options->mode != NPU_MODE_BATCH;
        if (hopeless || (best.rows && !compiler->options->optimise)) break;
    }

    if (!best.rows) {
        report_no_tiling(compiler, find_untileable(tiler, region));
        return false;
    }
    apply_height(tiler, region, leanest_height(tried, heights.count, best));
    return true;
}
