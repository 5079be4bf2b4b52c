/* Chooses each NPU operation's tiles, mode and cores, by asking the cost model.
 *
 * Operations that share a tiled buffer form a region, and get one tile height, so that a result is the next
 * input as it lies. The part of a region that falls in one phase is a cluster, and is dealt to the cores by
 * one strategy, since operations that deal their tiles alike can share a submit. */
#include "passes/schedule/tile_options.h"
#include "passes/schedule/waves.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum strategy {
    WHOLE_CHAINS, /* Each chain of dependent operations goes whole to the idlest core. */
    ALL_BY_ROWS,
    ALL_BY_COLUMNS,
    EACH_ITS_BEST,
    STRATEGY_COUNT
};

struct tiler {
    struct compiler *compiler;
    struct schedule *schedule;
    size_t *regions, *chains; /* Disjoint sets of operations, by index. */
    int *chain_cores;
    struct tiling_options **options; /* By index. */
};

struct run {
    struct operation **items;
    size_t count;
};

static size_t find_set(size_t *sets, size_t index) {
    while (sets[index] != index) index = sets[index] = sets[sets[index]];
    return index;
}

static void unite(size_t *sets, size_t a, size_t b) {
    a = find_set(sets, a);
    b = find_set(sets, b);
    sets[a > b ? a : b] = a > b ? b : a;
}

static void find_regions_and_chains(struct tiler *tiler) {
    const struct schedule *schedule = tiler->schedule;
    for (size_t i = 0; i < schedule->operations.count; i++) tiler->regions[i] = tiler->chains[i] = i;
    VEC_EACH (buffer, &schedule->buffers) {
        if (!buffer->tiled || !buffer->writers.count) continue;
        const struct operation *writer = buffer->writers.items[0], *first = writer->on_npu ? writer : NULL;
        VEC_EACH (reader, &buffer->readers) {
            if (!reader->on_npu) continue;
            if (!first) first = reader;
            unite(tiler->regions, first->index, reader->index);
            if (writer->phase == reader->phase) unite(tiler->chains, writer->index, reader->index);
        }
    }
}

static const struct priced_tiling *option_for(struct tiler *tiler, const struct operation *operation,
                                              int64_t rows, enum strategy strategy) {
    static const enum split splits[] = {
        [WHOLE_CHAINS] = SPLIT_NONE, [ALL_BY_ROWS] = SPLIT_ROWS, [ALL_BY_COLUMNS] = SPLIT_COLUMNS};
    struct tiling_options *options = tiler->options[operation->index];
    if (strategy != EACH_ITS_BEST)
        return best_tiling(tiler->compiler, tiler->schedule, operation, options, rows, splits[strategy]);
    const struct priced_tiling *best =
        best_tiling(tiler->compiler, tiler->schedule, operation, options, rows, SPLIT_NONE);
    for (enum split split = SPLIT_ROWS; split < SPLIT_COUNT; split++) {
        const struct priced_tiling *option =
            best_tiling(tiler->compiler, tiler->schedule, operation, options, rows, split);
        if (option->feasible && (!best->feasible || option->alone_us < best->alone_us)) best = option;
    }
    return best;
}

static int idlest_core(const struct compiler *compiler, const double busy_us[NPU_MAX_CORES]) {
    int idlest = 0;
    for (int core = 1; core < compiler->options->cores; core++)
        if (busy_us[core] < busy_us[idlest]) idlest = core;
    return idlest;
}

static double waves_us(const struct compiler *compiler, struct run cluster) {
    int waves = assign_waves(cluster.items, cluster.count);
    struct pool pool = {0};
    struct lane_cost *lanes = POOL_ARRAY(&pool, struct lane_cost, (size_t)waves * NPU_MAX_CORES);
    for (size_t i = 0; i < cluster.count; i++) {
        const struct npu_operation *npu = &cluster.items[i]->npu;
        for (int lane = 0; lane < npu->tiling.lanes; lane++)
            cost_add_lane(&lanes[npu->wave * NPU_MAX_CORES + core_of_lane(compiler, &npu->tiling, lane)],
                          &npu->cost[lane], 1);
    }
    double us = (waves - 1) * compiler->target->costs.extra_submit_us;
    for (int wave = 0; wave < waves; wave++)
        us += cost_submit_us(compiler->target, NPU_DRIVER_RKNPU, &lanes[wave * NPU_MAX_CORES],
                             compiler->options->cores);
    pool_free(&pool);
    return us;
}

/* Gives the cluster's operations the strategy's tilings, and returns its modelled time; infinity if there are
 * none. */
static double apply_strategy(struct tiler *tiler, struct run cluster, int64_t rows, enum strategy strategy) {
    double extra_us = 0, busy_us[NPU_MAX_CORES] = {0};
    for (size_t i = 0; i < cluster.count; i++) {
        struct operation *operation = cluster.items[i];
        const struct priced_tiling *option = option_for(tiler, operation, rows, strategy);
        if (!option->feasible) return INFINITY;
        struct tiling *tiling = &operation->npu.tiling;
        *tiling = option->tiling;
        memcpy(operation->npu.cost, option->lanes, sizeof option->lanes);
        extra_us += option->extra_us;
        /* A chain's set is named by its first operation. */
        size_t chain = find_set(tiler->chains, operation->index);
        if (chain == operation->index) tiler->chain_cores[chain] = idlest_core(tiler->compiler, busy_us);
        tiling->first_lane = tiler->chain_cores[chain];
        for (int lane = 0; lane < tiling->lanes; lane++)
            busy_us[core_of_lane(tiler->compiler, tiling, lane)] += option->lanes[lane].us;
    }
    return waves_us(tiler->compiler, cluster) + extra_us;
}

/* Small gains are within the model's error, so they go to the plainer choice, which is tried first. */
static bool is_clearly_less(double us, double best_us) {
    const double least_gain = 0.002;
    return us < best_us * (1 - least_gain);
}

static double apply_best_strategy(struct tiler *tiler, struct run cluster, int64_t rows) {
    if (!tiler->compiler->options->optimise) return apply_strategy(tiler, cluster, rows, ALL_BY_COLUMNS);
    enum strategy best = WHOLE_CHAINS;
    double best_us = INFINITY;
    for (enum strategy strategy = WHOLE_CHAINS; strategy < STRATEGY_COUNT; strategy++) {
        double us = apply_strategy(tiler, cluster, rows, strategy);
        if (is_clearly_less(us, best_us)) {
            best = strategy;
            best_us = us;
        }
    }
    return apply_strategy(tiler, cluster, rows, best);
}

static double apply_height(struct tiler *tiler, struct run region, int64_t rows) {
    double us = 0;
    for (size_t first = 0, end = 0; first < region.count && isfinite(us); first = end) {
        while (end < region.count && region.items[end]->phase == region.items[first]->phase) end++;
        us += apply_best_strategy(tiler, (struct run){region.items + first, end - first}, rows);
    }
    return us;
}

enum { MAX_HEIGHTS = 64 };

struct heights {
    int64_t rows[MAX_HEIGHTS];
    int count;
};

/* Every recorded cube of more than one row has a multiple of 4. */
static void add_height(const struct target *target, struct heights *heights, int64_t rows) {
    rows = rows == 1 ? 1 : round_up(rows, 4);
    for (int i = 0; i < heights->count; i++)
        if (heights->rows[i] == rows) return;
    if (rows <= target->max_rows) heights->rows[heights->count++] = rows;
}

static int compare_falling(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return a > b ? -1 : a < b;
}

/* Equal tiles that cover the rows, in about as many sizes as there are bank counts, tallest first. */
static struct heights candidate_heights(const struct compiler *compiler, int64_t total) {
    static const int64_t tallest[] = {1020, 768, 640, 512, 384, 320, 256, 192, 160, 128, 96,
                                      80,   64,  48,  32,  24,  16,  12,  8,   4,   1};
    enum { PLAIN_HEIGHT = 128 };
    struct heights heights = {0};
    for (size_t i = 0; i < COUNT_OF(tallest); i++) {
        if (!compiler->options->optimise && tallest[i] > PLAIN_HEIGHT) continue;
        int64_t tiles = divide_up(total, tallest[i]);
        add_height(compiler->target, &heights, divide_up(total, tiles));
        if (compiler->options->optimise)
            add_height(compiler->target, &heights,
                       divide_up(total, round_up(tiles, compiler->options->cores)));
    }
    /* Fewer rows cannot add a tensor behind a product, so they are also tried padded. */
    add_height(compiler->target, &heights, operand_height(compiler->target));
    qsort(heights.rows, heights.count, sizeof *heights.rows, compare_falling);
    return heights;
}

static void report_no_tiling(struct tiler *tiler, struct run region, int64_t rows) {
    const struct compile_options *options = tiler->compiler->options;
    const struct operation *operation = region.items[0];
    for (size_t i = region.count; i-- > 0;)
        if (!option_for(tiler, region.items[i], rows, EACH_ITS_BEST)->feasible) operation = region.items[i];
    const struct weights *weights = operation->npu.weights;
    const char *type = rk3588_precision_name(weights ? weights->precision : RK3588_FP16);
    struct diag *diag = tiler->compiler->diag;
    if (weights && options->mode != MODE_AUTO &&
        !options->target.types[rk3588_type_of(weights->precision)].modes[options->mode].allowed) {
        diag_error(diag, operation->span, "target %s does not allow %s mode for %s products",
                   options->target.name, mode_name(options->mode), type);
    } else if (weights && options->recorded_only &&
               (options->mode == NPU_MODE_BATCH ||
                !options->target.types[rk3588_type_of(weights->precision)].modes[NPU_MODE_STREAM].allowed)) {
        diag_error(diag, operation->span, "no recorded form runs this %s product in batch mode", type);
        diag_hint(diag, "use --forms=all, or --mode=stream with a target that allows it");
    } else {
        diag_error(diag, operation->span,
                   "no tiling of this %s operation fits the limits of target %s in at most %d tasks", type,
                   options->target.name, MAX_TASKS);
    }
}

static bool tile_region(struct tiler *tiler, struct run region) {
    struct compiler *compiler = tiler->compiler;
    for (size_t i = 0; i < region.count; i++)
        tiler->options[region.items[i]->index] =
            tiling_options_of(compiler, tiler->schedule, region.items[i]);
    struct heights heights =
        candidate_heights(compiler, size_at(region.items[0]->npu.output->rows, tiler->schedule->limit));
    int64_t best = 0;
    double best_us = INFINITY;
    for (int i = 0; i < heights.count; i++) {
        double us = apply_height(tiler, region, heights.rows[i]);
        /* On a tie the shorter tile wins if it has less padding. */
        bool pads_less =
            best > size_at(region.items[0]->npu.output->rows, tiler->schedule->limit) && us <= best_us;
        if (is_clearly_less(us, best_us) || pads_less) {
            best = heights.rows[i];
            best_us = us;
        }
        /* Still shorter tiles only add tasks. A forced batch has its own reason to go on. */
        bool hopeless = isfinite(us) && us > 3 * best_us && compiler->options->mode != NPU_MODE_BATCH;
        if (hopeless || (best && !compiler->options->optimise)) break;
    }
    if (!best) {
        report_no_tiling(tiler, region, operand_height(compiler->target));
        return false;
    }
    apply_height(tiler, region, best);
    return true;
}

static void set_geometry(const struct schedule *schedule, struct buffer *buffer, int64_t rows) {
    if (!buffer) return;
    buffer->panel_rows = rows;
    buffer->padded_rows = round_up(size_at(buffer->rows, schedule->limit), rows);
}

static void commit(struct compiler *compiler, struct schedule *schedule, struct operation *operation) {
    struct npu_operation *npu = &operation->npu;
    const struct tiling *tiling = &npu->tiling;
    set_geometry(schedule, npu->input, tiling->rows);
    set_geometry(schedule, npu->output, tiling->rows);
    for (int i = 0; i < npu->stage_count; i++) set_geometry(schedule, npu->stages[i].operand, tiling->rows);
    if (npu->weights) npu->weights->slice = tiling->slice;
    npu->output->planes = output_planes(npu, tiling);
    if (npu->weights)
        npu->output->planes_per_group =
            min_i64(npu->output->planes, divide_up(npu->weights->scale_group, tiling->slice));
    struct sweeps sweeps;
    plan_sweeps(compiler, operation, tiling, &sweeps);
    for (int i = 0; i < sweeps.scratch_count; i++) {
        struct buffer *scratch = npu->scratch[i] = POOL_NEW(compiler->pool, struct buffer);
        *scratch = *npu->output;
        scratch->id = schedule->buffers.count;
        scratch->name = "scratch";
        memset(&scratch->readers, 0, sizeof scratch->readers);
        memset(&scratch->writers, 0, sizeof scratch->writers);
        VEC_PUSH(compiler->pool, &schedule->buffers, scratch);
    }
}

/* Before the search, whose time grows with the size. */
static bool check_size(struct compiler *compiler, const struct schedule *schedule,
                       const struct operation *operation) {
    const struct npu_operation *npu = &operation->npu;
    const struct buffer *buffers[] = {npu->input, npu->output,
                                      npu->packed.count ? npu->packed.items[0] : NULL};
    for (size_t i = 0; i < COUNT_OF(buffers) && buffers[i]; i++) {
        int64_t bytes = buffer_bytes(buffers[i], schedule->limit);
        if (bytes > (int64_t)compiler->target->max_arena_bytes)
            return DIAG_FAIL(compiler->diag, operation->span,
                             "'%s' takes %" PRId64
                             " bytes or more in the NPU's layout, but one buffer holds at most %" PRIu64,
                             buffers[i]->name, bytes, compiler->target->max_arena_bytes);
    }
    return true;
}

bool tile(struct compiler *compiler, struct schedule *schedule) {
    size_t count = schedule->operations.count;
    struct tiler tiler = {compiler,
                          schedule,
                          POOL_ARRAY(compiler->pool, size_t, count),
                          POOL_ARRAY(compiler->pool, size_t, count),
                          POOL_ARRAY(compiler->pool, int, count),
                          POOL_ARRAY(compiler->pool, struct tiling_options *, count)};
    find_regions_and_chains(&tiler);
    operation_list *regions = POOL_ARRAY(compiler->pool, operation_list, count);
    VEC_EACH (operation, &schedule->operations) {
        if (!operation->on_npu) continue;
        if (!check_size(compiler, schedule, operation)) return false;
        struct weights *weights = operation->npu.weights;
        if (weights && !weights->slice && weights->users > 1)
            weights->slice = shared_slice(compiler, weights);
        VEC_PUSH(compiler->pool, &regions[find_set(tiler.regions, operation->index)], operation);
    }
    for (size_t i = 0; i < count; i++) {
        if (regions[i].count && !tile_region(&tiler, (struct run){regions[i].items, regions[i].count}))
            return false;
        VEC_EACH (operation, &regions[i]) commit(compiler, schedule, operation);
    }
    schedule_link(compiler->pool, schedule);
    return true;
}
