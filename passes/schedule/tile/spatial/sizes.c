/* Chooses the size of the tiles in one core's share of a spatial kernel. Larger tiles read fewer halos, and
 * smaller ones may leave room for the weights to stay. */
#include "ir/chip_spatial.h"
#include "passes/schedule/tasks/spatial_tasks.h"
#include "passes/schedule/tile/spatial/spatial_tiler.h"
#include "passes/schedule/tile/tiler.h"

#include <math.h>

/* A band of whole lines that is this many windows tall loses little to its halo. */
enum { AMPLE_WINDOWS = 4 };
/* Column tiles are tried at the widest that fits, and then at each half of that, this many widths in all. */
enum { COLUMN_WIDTHS = 4 };
/* Fewer boards have run column tiles, so where whole lines fit they must take less than this fraction of the
 * time. */
static const double column_tiles_fraction = 0.9;

struct size_search {
    const struct compiler *compiler;
    const struct kernel *kernel;
    const struct spatial_work *work;
    struct map_share best;
    struct lane_cost best_cost;
    double best_us;
};

typedef bool tile_test(const struct target *target, const struct spatial_work *work, struct map_size output);

/* The largest `*side` of the tile, up to `most`, that passes the test: `most`, a multiple of `unit`, or 0. */
static int64_t largest_side(const struct size_search *search, tile_test *test, struct map_size *tile,
                            int64_t *side, int64_t most, int64_t unit) {
    const struct target *target = search->compiler->target;
    *side = most;
    if (test(target, search->work, *tile)) return most;
    int64_t passes = 0;
    int64_t fails = divide_up(most, unit);
    while (fails - passes > 1) {
        int64_t middle = (passes + fails) / 2;
        *side = middle * unit;
        if (test(target, search->work, *tile))
            passes = middle;
        else
            fails = middle;
    }
    return passes * unit;
}

/* The smallest side that cuts `whole` into as few tiles as `side` does. */
static int64_t even_side(int64_t whole, int64_t side, int64_t unit) {
    return min_i64(whole, round_up(divide_up(whole, divide_up(whole, side)), unit));
}

static void try_tile(struct size_search *search, struct map_size tile) {
    struct map_share share = search->best;
    share.tile = tile;
    struct lane_cost cost;
    if (!price_share(search->compiler, search->kernel, search->work, &share, &cost)) return;
    double us = lane_us(search->compiler->target, &cost);
    if (!is_clearly_less(us, search->best_us)) return;
    search->best = share;
    search->best_cost = cost;
    search->best_us = us;
}

/* Tries the tallest band that fits, and the tallest that holds its weights. Returns the first's height. */
static int64_t try_bands(struct size_search *search, struct map_size tile) {
    const struct spatial_rules *rules = search->compiler->chip->spatial;
    int64_t rows = search->best.part.rows.count;
    int64_t unit = search->work->row_unit;
    int64_t tallest = largest_side(search, rules->tile_fits, &tile, &tile.height, rows, unit);
    if (!tallest) return 0;
    int64_t even = even_side(rows, tallest, unit);
    try_tile(search, (struct map_size){even, tile.width, tile.channels});
    /* An even cut can leave a last band that lies wholly in the padding. */
    if (!isfinite(search->best_us)) try_tile(search, (struct map_size){tallest, tile.width, tile.channels});
    if (!search->work->weights || !rules->holds_weights) return tallest;

    int64_t holding = largest_side(search, rules->holds_weights, &tile, &tile.height, even, unit);
    if (holding && holding < even)
        try_tile(search, (struct map_size){even_side(rows, holding, unit), tile.width, tile.channels});
    return tallest;
}

/* From the most channels that fit down to one unit, in steps of about a third. */
static void try_width(struct size_search *search, int64_t width) {
    const struct spatial_work *work = search->work;
    struct map_part part = search->best.part;
    struct map_size tile = {min_i64(work->row_unit, part.rows.count), width, 0};
    int64_t unit = work->channel_unit;
    int64_t channels = largest_side(search, search->compiler->chip->spatial->tile_fits, &tile, &tile.channels,
                                    part.channels.count, unit);
    while (channels) {
        tile.channels = even_side(part.channels.count, channels, unit);
        bool is_one_band = try_bands(search, tile) == part.rows.count;
        /* With no halo and no weights that come twice, fewer channels only add tasks. */
        bool repeats_weights =
            work->weights && (search->best.batches.count > 1 || width < part.columns.count);
        if (is_one_band && !repeats_weights) return;
        channels = (divide_up(tile.channels, unit) * 2 / 3) * unit;
    }
}

/* A task that reads a pair can take several units of channels only if it has all of the rows. */
static void try_all_rows(struct size_search *search) {
    struct map_part part = search->best.part;
    struct map_size tile = size_of_part(part);
    int64_t unit = search->work->channel_unit;
    int64_t channels = largest_side(search, search->compiler->chip->spatial->tile_fits, &tile, &tile.channels,
                                    part.channels.count, unit);
    if (channels)
        try_tile(search,
                 (struct map_size){tile.height, tile.width, even_side(part.channels.count, channels, unit)});
}

static bool has_ample_bands(const struct size_search *search) {
    int64_t ample = AMPLE_WINDOWS * (window_reach(search->work->shape.window.y) - 1);
    return isfinite(search->best_us) &&
           search->best.tile.height >= min_i64(ample, search->best.part.rows.count);
}

static void try_column_tiles(struct size_search *search) {
    const struct spatial_work *work = search->work;
    struct map_part part = search->best.part;
    if (part.columns.count == 1) return;
    struct map_size tile = {min_i64(work->row_unit, part.rows.count), 0,
                            min_i64(work->channel_unit, part.channels.count)};
    int64_t width = largest_side(search, search->compiler->chip->spatial->tile_fits, &tile, &tile.width,
                                 part.columns.count - 1, 1);
    search->best_us *= column_tiles_fraction;
    for (int i = 0; i < COLUMN_WIDTHS && width; i++) {
        width = even_side(part.columns.count, width, 1);
        try_width(search, width);
        width /= 2;
    }
}

bool choose_tile(const struct compiler *compiler, const struct kernel *kernel,
                 const struct spatial_work *work, struct map_share *share, struct lane_cost *cost) {
    struct size_search search = {
        .compiler = compiler, .kernel = kernel, .work = work, .best = *share, .best_us = INFINITY};
    try_width(&search, share->part.columns.count);
    if (work->reads_pair) try_all_rows(&search);
    if (!has_ample_bands(&search)) try_column_tiles(&search);
    *share = search.best;
    *cost = search.best_cost;
    return isfinite(search.best_us);
}
