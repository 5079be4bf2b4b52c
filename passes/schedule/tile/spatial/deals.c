/* Lists the ways to deal a spatial kernel to the cores. A network's layers repeat, so each list is kept. */
#include "passes/schedule/tile/spatial/spatial_tiler.h"

enum deal_axis { BY_BATCHES, BY_ROWS, BY_CHANNELS };

/* All of a kernel that its deals depend on. Its bytes are a map's key, so its padding is zeroed. */
struct deal_key {
    int64_t batches, row_unit, channel_unit, weight_bytes, record_bytes, stacked_bands;
    struct map_size input, output;
    struct window window;
    struct form form;
};

struct known_deals {
    struct deal_key key;
    deal_list deals;
};

struct dealer {
    struct compiler *compiler;
    const struct kernel *kernel;
    struct map_share whole;
    deal_list *deals;
};

static struct axis_part *axis_of(struct map_share *share, enum deal_axis axis) {
    if (axis == BY_BATCHES) return &share->batches;
    return axis == BY_ROWS ? &share->part.rows : &share->part.channels;
}

static bool is_listed(const deal_list *deals, const struct deal *deal) {
    VEC_EACH (other, deals) {
        bool same = other.cores == deal->cores;
        for (int lane = 0; same && lane < deal->cores; lane++)
            same = other.shares[lane].batches.count == deal->shares[lane].batches.count &&
                   other.shares[lane].part.rows.count == deal->shares[lane].part.rows.count &&
                   other.shares[lane].part.channels.count == deal->shares[lane].part.channels.count;
        if (same) return true;
    }
    return false;
}

/* Cuts the axis into even shares of whole units, for at most so many cores. */
static void add_deal(struct dealer *dealer, enum deal_axis axis, int64_t unit, int cores) {
    int64_t size = axis_of(&dealer->whole, axis)->count;
    int64_t units = divide_up(size, unit);
    struct deal deal = {.split = axis == BY_CHANNELS ? SPLIT_COLUMNS : SPLIT_ROWS,
                        .cores = (int)min_i64(cores, units)};
    if (deal.cores == 1) deal.split = SPLIT_NONE;
    for (int lane = 0; lane < deal.cores; lane++) {
        int64_t first = divide_up(units * lane, deal.cores) * unit;
        int64_t end = min_i64(divide_up(units * (lane + 1), deal.cores) * unit, size);
        deal.shares[lane] = dealer->whole;
        *axis_of(&deal.shares[lane], axis) = (struct axis_part){first, end - first};
    }
    if (is_listed(dealer->deals, &deal)) return;
    const struct spatial_work *work = dealer->kernel->spatial.work;
    if (axis == BY_ROWS && deal.shares[deal.cores - 1].part.rows.count < work->least_rows) return;
    for (int lane = 0; lane < deal.cores; lane++)
        if (!choose_tile(dealer->compiler, dealer->kernel, work, &deal.shares[lane], &deal.costs[lane]))
            return;
    VEC_PUSH(dealer->compiler->pool, dealer->deals, deal);
}

static void stack_whole_deal(struct dealer *dealer) {
    const struct compiler *compiler = dealer->compiler;
    const struct spatial_work *work = dealer->kernel->spatial.stacked.work;
    struct deal *whole = &dealer->deals->items[0];
    struct deal stacked;
    if (work && deal_stacked(compiler, dealer->kernel, work, dealer->whole.batches.count, &stacked) &&
        lane_us(compiler->target, stacked.costs) < lane_us(compiler->target, whole->costs))
        *whole = stacked;
}

/* Each core loads the table by a task of its own. */
static void add_table_loads(struct dealer *dealer) {
    const struct spatial_work *work = dealer->kernel->spatial.work;
    struct task_work load = {.type = work->shape.type, .loads_table = true};
    for (size_t i = 0; work->table && i < dealer->deals->count; i++)
        for (int lane = 0; lane < dealer->deals->items[i].cores; lane++)
            cost_add_task(dealer->compiler->target, &load, &dealer->deals->items[i].costs[lane]);
}

static void list_deals(struct dealer *dealer) {
    const struct compile_options *options = dealer->compiler->options;
    const struct spatial_work *work = dealer->kernel->spatial.work;
    add_deal(dealer, BY_BATCHES, 1, 1);
    if (!dealer->deals->count || !options->optimise) return;
    stack_whole_deal(dealer);
    add_deal(dealer, BY_BATCHES, 1, options->cores);
    /* Shares of double units may meet those of a neighbour that has them: an upsampling, or a depthwise
     * convolution. */
    for (int units = 1; units <= 2; units++) {
        add_deal(dealer, BY_ROWS, units * work->row_unit, options->cores);
        if (!work->reads_pair) add_deal(dealer, BY_CHANNELS, units * work->channel_unit, options->cores);
    }
}

const deal_list *deals_for(struct compiler *compiler, const struct kernel *kernel, int64_t batches) {
    const struct spatial_work *work = kernel->spatial.work;
    struct deal_key key;
    memset(&key, 0, sizeof key);
    key.batches = batches;
    key.row_unit = work->row_unit;
    key.channel_unit = work->channel_unit;
    key.weight_bytes = work->weight_bytes;
    key.record_bytes = work->record_bytes;
    key.stacked_bands = kernel->spatial.stacked.work ? kernel->spatial.stacked.work->stacked_bands : 0;
    key.input = work->shape.input;
    key.output = work->shape.output;
    key.window = work->shape.window;
    key.form = work->form;
    struct known_deals *known = map_get(&compiler->tilings, &key, sizeof key);
    if (known) return &known->deals;

    known = POOL_NEW(compiler->pool, struct known_deals);
    memcpy(&known->key, &key, sizeof key);
    map_set(compiler->pool, &compiler->tilings, &known->key, sizeof key, known);
    struct dealer dealer = {compiler, kernel, whole_share(work, batches), &known->deals};
    list_deals(&dealer);
    add_table_loads(&dealer);
    return &known->deals;
}
