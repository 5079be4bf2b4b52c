/* A convolution that no task computes is *unfolded*: the host puts each window's values in a row, and the NPU
 * multiplies those rows by the filters. The host computes all of a depthwise one, since such a product would
 * be mostly zeros. */
#include "ir/graph/conv_weights.h"
#include "passes/graph/legalise/legaliser.h"

/* A band's windows and sums may take twice the bytes of the whole input and result, within these limits. */
enum { LEAST_BAND_BYTES = 32 << 20, MOST_BAND_BYTES = 256 << 20 };
/* About what a chip pads a product's channels and filters to, and the channels that give one partial sum. */
enum { USUAL_PADDING = 64, USUAL_SLICE = 1024 };
/* Taps with nodes of their own join into a few row programs, which store no products. But each takes a step
 * of the host, which only a result of some size is worth. */
enum { MOST_SEPARATE_TAPS = 49, LEAST_RESULTS_FOR_SEPARATE_TAPS = 4096 };

enum unfolding_way { AS_PRODUCT, EACH_TAP_ON_HOST, ALL_TAPS_ON_HOST };

/* The weights as the rewrite needs them. All users of the same weights share these. */
struct filter_nodes {
    int count;
    struct node *nodes[MOST_SEPARATE_TAPS];
};

struct unfolding {
    struct legaliser *legaliser;
    struct node *input; /* With its padding. */
    struct window window;
    enum unfolding_way way;
    const struct filter_nodes *filters;
    struct node *bias;
    int64_t band_pixels;
    struct node *last_band;
};

/* Weights for a product. */

struct filter_matrix {
    struct tensor_data data;
    const struct tensor_data *filters;
};

static void read_filter_matrix(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    const struct tensor_data *filters = ((const struct filter_matrix *)data)->filters;
    filters->read(filters, first, count, values);
}

/* A row for each filter. With `scales` they are whole int8 levels of those, and otherwise f16. */
static struct node *add_matrix(struct rebuilder *rebuilder, const struct tensor_data *filters,
                               const float *scales) {
    struct filter_matrix *matrix = POOL_NEW(rebuilder->graph->pool, struct filter_matrix);
    *matrix = (struct filter_matrix){{.name = filters->name,
                                      .rank = 2,
                                      .shape = {filters->shape[0], data_count(filters) / filters->shape[0]},
                                      .read = read_filter_matrix,
                                      .row_scales = scales,
                                      .level_type = ORK_I8},
                                     filters};
    return rebuild_weight(rebuilder, scales ? ORK_I8 : ORK_F16, &matrix->data);
}

/* A product's weights have no zero points, so levels that need one are halved. The half that is rounded up
 * may reach 128, which fits once it is negated, with its scale. */
static struct filter_levels half_of(struct pool *pool, const struct filter_levels *whole, int sign) {
    struct filter_levels half = new_filter_levels(pool, whole->filters, whole->length);
    for (int64_t filter = 0; filter < whole->filters; filter++) {
        half.scales[filter] = (float)sign * whole->scales[filter];
        for (int64_t i = filter * whole->length; i < (filter + 1) * whole->length; i++) {
            int level = sign * (whole->levels[i] - whole->zero_points[filter]);
            half.levels[i] = (int8_t)((level - (level & 1)) / 2);
        }
    }
    return half;
}

static void add_matrices(struct rebuilder *rebuilder, const struct node *weights, struct filter_nodes *made) {
    struct pool *pool = rebuilder->graph->pool;
    const struct tensor_data *data = weights->weight.data;
    if (weights->type == ORK_F16) {
        made->nodes[made->count++] = add_matrix(rebuilder, data, NULL);
        return;
    }
    struct filter_levels levels = read_filter_levels(pool, weights);
    const struct tensor_data *whole = data_from_levels(pool, data->name, data->shape, levels);
    if (whole->level_type == ORK_I8) {
        made->nodes[made->count++] = add_matrix(rebuilder, whole, levels.scales);
        return;
    }
    for (int sign = 1; sign >= -1; sign -= 2) {
        struct filter_levels half = half_of(pool, &levels, sign);
        made->nodes[made->count++] =
            add_matrix(rebuilder, data_from_levels(pool, data->name, data->shape, half), half.scales);
    }
}

/* Weights for the host: a row for each tap, in one node or in one each. */

static void add_tap_rows(struct rebuilder *rebuilder, const struct node *weights, enum unfolding_way way,
                         struct filter_nodes *made) {
    struct pool *pool = rebuilder->graph->pool;
    const struct tensor_data *data = weights->weight.data;
    int64_t filters = data->shape[0];
    int64_t taps = data_count(data) / filters;
    const float *by_filter = data_read_all(&rebuilder->scratch, data);
    float *by_tap = POOL_ARRAY(pool, float, data_count(data));
    for (int64_t i = 0; i < taps * filters; i++) by_tap[i % taps * filters + i / taps] = by_filter[i];

    made->count = way == EACH_TAP_ON_HOST ? (int)taps : 1;
    const int64_t shape[] = {taps / made->count, filters};
    for (int i = 0; i < made->count; i++)
        made->nodes[i] = rebuild_weight(rebuilder, ORK_F32,
                                        data_from_floats(pool, data->name, 2, shape, by_tap + i * filters));
}

static const struct filter_nodes *filters_for(struct legaliser *legaliser, const struct node *weights,
                                              enum unfolding_way way) {
    struct rebuilder *rebuilder = &legaliser->rebuilder;
    const int64_t wanted[] = {(intptr_t)weights->weight.data, weights->type, way};
    struct filter_nodes *made = map_get(&legaliser->unfolded_filters, wanted, sizeof wanted);
    if (made) return made;

    made = POOL_NEW(&rebuilder->scratch, struct filter_nodes);
    if (way == AS_PRODUCT)
        add_matrices(rebuilder, weights, made);
    else
        add_tap_rows(rebuilder, weights, way, made);
    int64_t *key = memcpy(POOL_ARRAY(&rebuilder->scratch, int64_t, COUNT_OF(wanted)), wanted, sizeof wanted);
    map_set(&rebuilder->scratch, &legaliser->unfolded_filters, key, sizeof wanted, made);
    return made;
}

/* One band. */

static struct node *gather(struct unfolding *unfolding, struct window window, struct node *earlier) {
    const struct window whole = window_of_one_pixel();
    if (window_equal(&window, &whole)) return unfolding->input;
    return rebuild_node(
        &unfolding->legaliser->rebuilder,
        (struct node){.op = OP_WINDOWS, .operands = {unfolding->input, earlier}, .spatial.window = window});
}

/* `sum` may be NULL. */
static struct node *add_term(struct rebuilder *rebuilder, struct node *sum, struct node *term) {
    return sum ? rebuild_arithmetic(rebuilder, OP_ADD, sum, term) : term;
}

static struct node *multiply_on_npu(struct unfolding *unfolding, struct window window) {
    struct rebuilder *rebuilder = &unfolding->legaliser->rebuilder;
    struct node *rows = gather(unfolding, window, unfolding->last_band);
    struct node *sum = NULL;
    for (int i = 0; i < unfolding->filters->count; i++) {
        struct node product = {.op = OP_LINEAR,
                               .operands = {rows, unfolding->filters->nodes[i], unfolding->bias},
                               .kept_in_fp16 = rebuilder->cause->kept_in_fp16};
        sum = add_term(rebuilder, sum, rebuild_node(rebuilder, product));
    }
    return sum;
}

static struct node *multiply_in_f32(struct rebuilder *rebuilder, struct node *x, struct node *weights) {
    return rebuild_node(rebuilder,
                        (struct node){.op = OP_MULTIPLY, .operands = {x, weights}, .type = ORK_F32});
}

/* The window of one of its taps alone. */
static struct window_axis only_tap(struct window_axis window, int tap) {
    return (struct window_axis){1, window.stride, 1, window.pad_before - tap * window.dilation,
                                window.pad_after - (window.size - 1 - tap) * window.dilation};
}

/* The copies come first, so that no copy stands between the row programs. */
static struct node *add_each_tap(struct unfolding *unfolding, struct window window) {
    struct rebuilder *rebuilder = &unfolding->legaliser->rebuilder;
    const struct filter_nodes *filters = unfolding->filters;
    struct node *seen[MOST_SEPARATE_TAPS];
    for (int tap = 0; tap < filters->count; tap++) {
        struct window own = {only_tap(window.y, tap / window.x.size),
                             only_tap(window.x, tap % window.x.size)};
        seen[tap] = gather(unfolding, own, NULL);
    }
    struct node *sum = NULL;
    for (int tap = 0; tap < filters->count; tap++)
        sum = add_term(rebuilder, sum, multiply_in_f32(rebuilder, seen[tap], filters->nodes[tap]));
    return sum;
}

static struct node *add_all_taps(struct unfolding *unfolding, struct window window) {
    struct rebuilder *rebuilder = &unfolding->legaliser->rebuilder;
    struct node *rows = gather(unfolding, window, NULL);
    const int64_t sizes[] = {map_height(rows), map_width(rows), window_taps(&window),
                             map_channels(unfolding->input)};
    struct node *taps = reshape_batches(unfolding->legaliser, rows, COUNT_OF(sizes), sizes);
    struct node *terms = multiply_in_f32(rebuilder, taps, unfolding->filters->nodes[0]);
    return rebuild_node(rebuilder,
                        (struct node){.op = OP_SUM, .operands = {terms}, .along.axis = MAP_WIDTH + 1});
}

static struct node *multiply_on_host(struct unfolding *unfolding, struct window window) {
    struct rebuilder *rebuilder = &unfolding->legaliser->rebuilder;
    struct node *sum = unfolding->way == EACH_TAP_ON_HOST ? add_each_tap(unfolding, window)
                                                          : add_all_taps(unfolding, window);
    if (unfolding->bias) sum = add_term(rebuilder, sum, unfolding->bias);
    return rebuild_cast(rebuilder, sum, ORK_F16);
}

/* Bands. */

/* The window that gives only some of the results along an axis. */
static struct window_axis window_for(struct window_axis window, int64_t input, struct axis_part results) {
    window.pad_before -= (int)(results.first * window.stride);
    if (results.count == 1) window.stride = 1;
    window.pad_after = (int)padding_read_after(window, input, results.count);
    return window;
}

static struct node *compute_in_bands(struct unfolding *unfolding, struct map_part part) {
    if (has_stopped(unfolding->legaliser)) return unfolding->input;
    if (part.rows.count * part.columns.count <= unfolding->band_pixels) {
        struct window window = {window_for(unfolding->window.y, map_height(unfolding->input), part.rows),
                                window_for(unfolding->window.x, map_width(unfolding->input), part.columns)};
        unfolding->last_band = unfolding->way == AS_PRODUCT ? multiply_on_npu(unfolding, window)
                                                            : multiply_on_host(unfolding, window);
        return unfolding->last_band;
    }
    int axis = part.rows.count > 1 ? MAP_HEIGHT : MAP_WIDTH;
    struct axis_part *halved = axis == MAP_HEIGHT ? &part.rows : &part.columns;
    const struct axis_part whole = *halved;
    halved->count /= 2;
    struct node *first = compute_in_bands(unfolding, part);
    *halved = (struct axis_part){whole.first + halved->count, whole.count - halved->count};
    struct node *second = compute_in_bands(unfolding, part);
    return rebuild_concat(&unfolding->legaliser->rebuilder, first, second, axis);
}

/* What one pixel of one batch takes between the input and the result. */
static int64_t working_bytes(const struct unfolding *unfolding, int64_t filters) {
    int64_t length = window_taps(&unfolding->window) * map_channels(unfolding->input);
    int64_t element = type_bytes(unfolding->input->type);
    if (unfolding->way == EACH_TAP_ON_HOST) return length * element;
    if (unfolding->way == ALL_TAPS_ON_HOST) return length * (element + type_bytes(ORK_F32));
    return round_up(length, USUAL_PADDING) * element +
           round_up(filters, USUAL_PADDING) * divide_up(length, USUAL_SLICE) * type_bytes(ORK_F32);
}

static int64_t pixels_in_band(const struct unfolding *unfolding, const struct node *conv) {
    const struct graph *graph = unfolding->legaliser->rebuilder.graph;
    const struct node *x = unfolding->input;
    int64_t map_bytes = shape_largest_count(graph, &x->shape) * type_bytes(x->type) +
                        shape_largest_count(graph, &conv->shape) * type_bytes(conv->type);
    int64_t band_bytes = min_i64(max_i64(2 * map_bytes, LEAST_BAND_BYTES), MOST_BAND_BYTES);
    int64_t batches = shape_largest_count(graph, &(struct shape){1, {conv->shape.axes[MAP_BATCH]}});
    return max_i64(band_bytes / batches / working_bytes(unfolding, map_channels(conv)), 1);
}

/* The input. */

/* Gives each filter a channel of its own, in floats. */
static struct node *channels_for_filters(struct legaliser *legaliser, struct node *x, int64_t filters) {
    if (x->type == ORK_I8) x = rebuild_cast(&legaliser->rebuilder, x, ORK_F32);
    return repeat_places(legaliser, x, MAP_CHANNELS, filters / map_channels(x));
}

static void write_padding(struct unfolding *unfolding, const struct node *conv, int axis) {
    struct window_axis *window = axis_of(&unfolding->window, axis);
    int before = (int)max_i64(window->pad_before, 0);
    int64_t after = padding_read_after(*window, side_of(unfolding->input, axis), side_of(conv, axis));
    unfolding->input = fit_axis(unfolding->legaliser, unfolding->input, axis, before, max_i64(after, 0));
    window->pad_before -= before;
}

/* Each of the products whose sum is the result adds an equal share. */
static struct node *share_of_bias(struct rebuilder *rebuilder, struct node *bias, int shares) {
    if (!bias || shares == 1) return bias;
    const struct tensor_data *data = bias->weight.data;
    float *values = data_read_all(&rebuilder->scratch, data);
    for (int64_t i = 0; i < data_count(data); i++) values[i] /= (float)shares;
    return rebuild_row(rebuilder, data->name, values, data_count(data));
}

static enum unfolding_way choose_way(const struct graph *graph, const struct node *conv) {
    if (conv->spatial.groups == 1) return AS_PRODUCT;
    int64_t taps = window_taps(&conv->spatial.window);
    bool is_large = shape_largest_count(graph, &conv->shape) >= LEAST_RESULTS_FOR_SEPARATE_TAPS;
    return taps == 1 || (taps <= MOST_SEPARATE_TAPS && is_large) ? EACH_TAP_ON_HOST : ALL_TAPS_ON_HOST;
}

struct node *unfold(struct legaliser *legaliser, const struct node *conv) {
    struct node request = rebuild_request(&legaliser->rebuilder, conv);
    struct unfolding unfolding = {.legaliser = legaliser,
                                  .input = request.operands[CONV_INPUT],
                                  .window = conv->spatial.window,
                                  .way = choose_way(legaliser->rebuilder.graph, conv),
                                  .bias = request.operands[CONV_BIAS]};
    unfolding.filters = filters_for(legaliser, conv->operands[CONV_WEIGHTS], unfolding.way);
    if (unfolding.way != AS_PRODUCT)
        unfolding.input = channels_for_filters(legaliser, unfolding.input, map_channels(conv));
    else
        unfolding.bias = share_of_bias(&legaliser->rebuilder, unfolding.bias, unfolding.filters->count);
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++) write_padding(&unfolding, conv, axis);
    unfolding.band_pixels = pixels_in_band(&unfolding, conv);
    return compute_in_bands(&unfolding, whole_part(size_of_map(conv)));
}
