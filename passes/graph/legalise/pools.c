/* Pools and upsampling that no task takes. A large one becomes a row of small ones. */
#include "passes/graph/legalise/legaliser.h"

static bool chip_takes_pool(const struct legaliser *legaliser, enum op_kind op, const struct node *x,
                            struct window window) {
    struct spatial_shape shape = {.operation = op == OP_MAX_POOL ? SPATIAL_MAX_POOL : SPATIAL_AVG_POOL,
                                  .type = x->type,
                                  .window = window,
                                  .input = size_of_map(x)};
    shape.output = (struct map_size){window_output(window.y, map_height(x)),
                                     window_output(window.x, map_width(x)), map_channels(x)};
    return window.y.pad_after >= 0 && window.x.pad_after >= 0 &&
           legaliser->rules->takes_shape(legaliser->compiler->target, &shape);
}

static bool chip_takes_upsample(const struct legaliser *legaliser, const struct node *x, int down,
                                int across) {
    struct spatial_shape shape = {.operation = SPATIAL_UPSAMPLE,
                                  .type = x->type,
                                  .window = {window_axis_of(1, down), window_axis_of(1, across)},
                                  .input = size_of_map(x),
                                  .output = {map_height(x) * down, map_width(x) * across, map_channels(x)}};
    return (x->type == ORK_F16 || x->quantisation.scale != 0) &&
           legaliser->rules->takes_shape(legaliser->compiler->target, &shape);
}

static const struct node *quantize_of(const struct tail *tail) {
    return tail->count && tail->nodes[tail->count - 1]->op == OP_QUANTIZE ? tail->nodes[tail->count - 1]
                                                                          : NULL;
}

/* The host takes any window in one pass, so there is nothing to gain from parts that it would get too. */
static bool is_left_to_host(const struct legaliser *legaliser, const struct node *pool,
                            const struct tail *tail) {
    const struct spatial_rules *rules = legaliser->rules;
    if (type_is_float(pool->operands[OPERAND_X]->type)) return !rules->has_f16_maps;
    bool is_quantised = quantize_of(tail) && legaliser->compiler->options->optimise;
    return pool->op == OP_AVG_POOL && !is_quantised && !rules->leaves_sums;
}

bool is_legal_pool(const struct legaliser *legaliser, const struct node *pool, const struct tail *tail) {
    const struct node *x = pool->operands[OPERAND_X];
    if (is_left_to_host(legaliser, pool, tail)) return true;
    if (pool->op == OP_UPSAMPLE) return chip_takes_upsample(legaliser, x, pool->upsample.y, pool->upsample.x);
    /* An int8 pool cannot change the scale. */
    if (pool->op == OP_AVG_POOL && x->type == ORK_I8) {
        bool keeps_scale = tail->count == 1 && quantize_of(tail) &&
                           quantisation_equal(quantize_of(tail)->quantisation, x->quantisation);
        if (!keeps_scale || !legaliser->compiler->options->optimise) return false;
    }
    return chip_takes_pool(legaliser, pool->op, x, pool->spatial.window);
}

/* Stages. */

static bool covers_all(struct window_axis window, int64_t input) {
    return window.dilation == 1 && window_output(window, input) == 1 &&
           window.size - window.pad_before >= input;
}

/* A first stage that pools blocks side by side, of at most `largest` places. It leaves in `window` what is
 * still to do, and has the size 1 if the window is not made of such blocks. */
static struct window_axis take_blocks(struct window_axis *window, int64_t input, int largest) {
    int block = largest;
    if (covers_all(*window, input)) {
        block = (int)min_i64(block, input);
        *window = window_axis_of((int)divide_up(input, block), 1);
    } else {
        int64_t outputs = window_output(*window, input);
        while (window->size % block || window->stride % block || window->pad_before % block) block--;
        if (block == 1 || window->dilation > 1) return window_axis_of(1, 1);
        *window = (struct window_axis){window->size / block, window->stride / block, 1,
                                       window->pad_before / block, 0};
        window->pad_after = (int)padding_read_after(*window, divide_up(input, block), outputs);
    }
    struct window_axis stage = window_axis_of(block, block);
    stage.pad_after = (int)(round_up(input, block) - input);
    return stage;
}

/* Maxima. */

/* Puts each window's places side by side. One that lies in the padding repeats its neighbour. */
static struct node *gather_windows(struct legaliser *legaliser, struct node *x, int axis,
                                   struct window_axis *window) {
    int64_t input = side_of(x, axis);
    int64_t outputs = window_output(*window, input);
    int32_t *places = new_places(legaliser, x, axis, outputs * window->size);
    for (int64_t i = 0; places && i < outputs * window->size; i++) {
        int64_t place =
            i / window->size * window->stride + i % window->size * window->dilation - window->pad_before;
        if (place < 0) place += round_up(-place, window->dilation);
        if (place >= input) place -= round_up(place - input + 1, window->dilation);
        if (place < 0) return stop(legaliser, "one of its windows meets only padding", x);
        places[i] = (int32_t)place;
    }
    x = gather_places(legaliser, x, axis, places, outputs * window->size);
    *window = window_axis_of(window->size, window->size);
    return x;
}

/* The next stage along one axis. It leaves in `window` what is still to do. */
static struct window_axis take_max_stage(struct legaliser *legaliser, struct node **x, int axis,
                                         struct window_axis *window, int largest) {
    *window = tighten_window(*window, side_of(*x, axis));
    if (window->pad_after < 0) {
        *x = fit_axis(legaliser, *x, axis, 0, window->pad_after);
        window->pad_after = 0;
    }
    if (window->dilation > 1 || window->stride > window->size)
        *x = gather_windows(legaliser, *x, axis, window);
    struct window_axis stage = *window;
    if (window->size <= largest || has_stopped(legaliser)) {
        *window = window_axis_of(1, 1);
        return stage;
    }
    stage =
        take_blocks(window, side_of(*x, axis), (int)min_i64(largest, legaliser->rules->largest_pool_stride));
    if (stage.size > 1 || window->size == 1) return stage;

    /* The maximum of overlapping maxima. The stride is left to the last, which has to be at least as large.
     */
    int size = window->stride > largest ? largest : (int)min_i64(largest, window->size - window->stride + 1);
    stage = (struct window_axis){size, 1, 1, (int)min_i64(window->pad_before, size - 1),
                                 (int)min_i64(window->pad_after, size - 1)};
    window->size -= size - 1;
    window->pad_before -= stage.pad_before;
    window->pad_after -= stage.pad_after;
    return stage;
}

/* A maximum passes over its padding. So a chip whose windows have no side of 1 can still pool a lone row or
 * column, together with the padding after it. */
static struct window widen_over_padding(const struct node *x, struct window stage) {
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++)
        if (side_of(x, axis) == 1 && axis_of(&stage, axis)->size == 1)
            *axis_of(&stage, axis) =
                (struct window_axis){.size = 2, .stride = 2, .dilation = 1, .pad_after = 1};
    return stage;
}

/* NULL if no task takes some stage, or there would be more than `most_stages`. */
static struct node *max_in_stages(struct legaliser *legaliser, struct window rest, struct node *x,
                                  int largest, int most_stages) {
    const struct window done = window_of_one_pixel();
    for (int count = 0; !window_equal(&rest, &done); count++) {
        struct window stage;
        stage.y = take_max_stage(legaliser, &x, MAP_HEIGHT, &rest.y, largest);
        stage.x = take_max_stage(legaliser, &x, MAP_WIDTH, &rest.x, largest);
        if (has_stopped(legaliser)) return x;
        if (window_equal(&stage, &done)) continue;
        if (!chip_takes_pool(legaliser, OP_MAX_POOL, x, stage)) stage = widen_over_padding(x, stage);
        if (count >= most_stages || !chip_takes_pool(legaliser, OP_MAX_POOL, x, stage)) return NULL;
        x = rebuild_node(&legaliser->rebuilder,
                         (struct node){.op = OP_MAX_POOL, .operands = {x}, .spatial.window = stage});
    }
    return x;
}

/* Smaller stages overlap less, which may let a task write longer lines. The host is quicker than many. */
struct node *legal_max_pool(struct legaliser *legaliser, const struct node *pool, struct node *x) {
    enum { MOST_SMALL_STAGES = 8 };
    struct rebuilder *rebuilder = &legaliser->rebuilder;
    if (type_is_float(x->type)) x = rebuild_cast(rebuilder, x, ORK_F16);
    int largest = legaliser->rules->largest_pool;
    struct node *result = max_in_stages(legaliser, pool->spatial.window, x, largest, MAX_NODES);
    while (!result && --largest > 1)
        result = max_in_stages(legaliser, pool->spatial.window, x, largest, MOST_SMALL_STAGES);
    if (!result) return rebuild_copy(rebuilder, pool);
    return has_stopped(legaliser) ? result : rebuild_cast(rebuilder, result, pool->type);
}

/* Averages. */

struct node *add_up(struct legaliser *legaliser, struct node *x, struct window window, double weight,
                    const struct tail *tail) {
    if (window_taps(&window) > MAX_ELEMENTS / map_channels(x))
        return stop(legaliser, "a part would have too many elements", x);
    struct conv_layer layer = {.input = x,
                               .window = window,
                               .groups = map_channels(x),
                               .filters = map_channels(x),
                               .name = "an average",
                               .type = x->type};
    layer_clear_weights(&legaliser->layers, &layer);
    for (int64_t i = 0; i < layer.filters * window_taps(&window); i++) layer.weights[i] = (float)weight;
    if (x->type == ORK_I8) layer.scales = layer.weights;
    return legal_conv(legaliser, (struct conv_job){layer, tail});
}

/* A sum of pixels, each times `weight`, that is still to be done. */
struct average {
    struct node *x;
    struct window window;
    double weight;
};

static bool is_large(const struct legaliser *legaliser, struct window_axis window) {
    return window.size > legaliser->rules->largest_window ||
           window.stride > legaliser->rules->largest_depthwise_stride;
}

/* Gives the first stage of the blocks, and leaves the rest in `average`, without changing its input. */
static struct window plan_average_stage(const struct legaliser *legaliser, struct average *average) {
    struct window stage = window_of_one_pixel();
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++) {
        struct window_axis *window = axis_of(&average->window, axis);
        *window = tighten_window(*window, side_of(average->x, axis));
        if (is_large(legaliser, *window))
            *axis_of(&stage, axis) =
                take_blocks(window, side_of(average->x, axis), legaliser->rules->largest_depthwise_stride);
    }
    average->weight *= (double)window_taps(&stage);
    return stage;
}

/* In int8 each stage rounds to the input's levels, so there may be only as many as cannot add up to a count
 * of the result. Otherwise the sum stays exact. */
static void average_blocks(struct legaliser *legaliser, struct average *average, const struct tail *tail) {
    static const double under_a_count = 0.95;
    const struct quantisation levels = average->x->quantisation;
    double allowed_error =
        quantize_of(tail) && tail->count == 1 ? under_a_count * quantize_of(tail)->quantisation.scale : 0;
    while (!has_stopped(legaliser)) {
        struct average rest = *average;
        struct window stage = plan_average_stage(legaliser, &rest);
        allowed_error -= 0.5 * levels.scale * rest.weight * (double)window_taps(&rest.window);
        if (window_taps(&stage) == 1 || allowed_error < 0) return;
        if (levels.scale == 0) allowed_error = 0;
        *average = rest;
        average->x = add_up(legaliser, rest.x, stage, 1 / (double)window_taps(&stage), NULL);
        if (levels.scale != 0 && !has_stopped(legaliser))
            average->x = rebuild_quantize(&legaliser->rebuilder, average->x, levels);
    }
}

static bool overlaps_much(const struct node *pool) {
    enum { FEW_READS_OF_A_PIXEL = 4 };
    const struct node *x = pool->operands[OPERAND_X];
    return window_taps(&pool->spatial.window) >
           FEW_READS_OF_A_PIXEL * map_height(x) * map_width(x) / (map_height(pool) * map_width(pool));
}

struct node *legal_avg_pool(struct legaliser *legaliser, const struct node *pool, struct node *x,
                            const struct tail *tail) {
    struct rebuilder *rebuilder = &legaliser->rebuilder;
    struct average average = {type_is_float(x->type) ? rebuild_cast(rebuilder, x, ORK_F16) : x,
                              pool->spatial.window, 1 / (double)window_taps(&pool->spatial.window)};
    average_blocks(legaliser, &average, tail);
    if (has_stopped(legaliser)) return x;
    struct window *window = &average.window;
    bool has_parts = max_i64(window->y.size, window->x.size) > legaliser->rules->largest_window;
    /* The host would have to add the parts up anyway, and one pass over each window is less. */
    if (has_parts && x->type == ORK_I8 && !(legaliser->rules->leaves_sums && overlaps_much(pool)))
        return add_tail(legaliser, tail, rebuild_copy(rebuilder, pool));
    if (has_parts && x->type != ORK_I8 && window->y.size > 1 && window->x.size > 1) {
        /* Down and then across, so that the parts do not multiply. */
        average.x = add_up(legaliser, average.x, (struct window){window->y, window_axis_of(1, 1)},
                           1.0 / window->y.size, NULL);
        average.weight *= window->y.size;
        window->y = window_axis_of(1, 1);
    }
    x = add_up(legaliser, average.x, *window, average.weight, tail);
    return tail->count || has_stopped(legaliser) ? x : rebuild_cast(rebuilder, x, pool->type);
}

/* Upsampling. */

struct node *legal_upsample(struct legaliser *legaliser, const struct node *upsample, struct node *x) {
    int down = upsample->upsample.y;
    int across = upsample->upsample.x;
    while (down == across && down > 1 && (down & (down - 1)) == 0) {
        int factor = down;
        while (factor > 1 && !chip_takes_upsample(legaliser, x, factor, factor)) factor /= 2;
        if (factor == 1) break;
        x = rebuild_node(&legaliser->rebuilder,
                         (struct node){.op = OP_UPSAMPLE, .operands = {x}, .upsample = {factor, factor}});
        down = across = down / factor;
    }
    return repeat_places(legaliser, repeat_places(legaliser, x, MAP_WIDTH, across), MAP_HEIGHT, down);
}
