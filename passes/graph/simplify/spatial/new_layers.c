/* Convolutions in place of other operations, which would send a feature map to the host and back. */
#include "passes/graph/simplify/spatial/steps.h"

#include <math.h>

/* A convolution reads its weights again for each batch, and a product does not. Up to here they take less
 * time than a step on the host. */
enum { MOST_REREAD_WEIGHTS = 1 << 18 };
/* Past any of these, reading the weights takes far longer than changing the layout, or one task cannot do it.
 */
enum { MOST_LAYER_WEIGHTS = 1 << 24, LONGEST_LAYER_FILTER = 8192, LARGEST_FLATTENED_SIDE = 8 };

/* Whether a convolution's input will turn out to be integers with a scale, or an image, whose range is known.
 */
static bool has_known_range(const struct node *x) {
    enum { MOST_STEPS_BACK = 64 };
    bool is_computed = false;
    for (int step = 0; step < MOST_STEPS_BACK && x->type != ORK_U8; step++) {
        if (x->quantisation.scale != 0) return !is_computed;
        const struct node *y = x->operands[OPERAND_Y];
        bool computes = node_has_trait(x, TRAIT_ELEMENTWISE) && y && y->is_constant;
        bool passes_on = node_has_trait(x, TRAIT_MOVES) || x->op == OP_CAST || x->op == OP_PAD ||
                         x->op == OP_MAX_POOL || x->op == OP_UPSAMPLE;
        if (!computes && !passes_on) return false;
        is_computed |= computes;
        x = x->operands[OPERAND_X];
    }
    return x->type == ORK_U8;
}

bool awaits_calibration(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes)
        if (needs_calibration(node) && !has_known_range(node->operands[CONV_INPUT])) return true;
    return false;
}

static struct node *integers_of(struct node *map) {
    return map->quantisation.scale != 0 ? map : dequantised_from(map);
}

bool takes_int8_layer(struct node *map, bool calibrates) {
    return calibrates || integers_of(map);
}

struct conv_layer layer_on(struct rebuilder *rebuilder, struct node *map, int64_t groups, bool calibrates) {
    struct node *integers = integers_of(map);
    struct conv_layer layer = {.input = integers ? integers : rebuild_cast(rebuilder, map, ORK_F16),
                               .window = window_of_one_pixel(),
                               .groups = groups,
                               .filters = map_channels(map),
                               .type = takes_int8_layer(map, calibrates) ? ORK_I8 : ORK_F16};
    layer_clear_weights(&rebuilder->scratch, &layer);
    return layer;
}

struct node *add_shuffle(struct rebuilder *rebuilder, struct node *map, const int64_t *sources,
                         bool calibrates) {
    struct conv_layer layer = layer_on(rebuilder, map, 1, calibrates);
    layer.name = "a shuffle of channels";
    for (int64_t filter = 0; filter < layer.filters; filter++)
        layer_tap(&layer, filter, 0, 0)[sources[filter]] = 1;
    struct node *shuffled = layer_add(rebuilder, &layer);
    if (layer.input->type == ORK_I8)
        shuffled = rebuild_quantize(rebuilder, shuffled, layer.input->quantisation);
    return rebuild_cast(rebuilder, shuffled, map->type);
}

/* An int8 product of floats quantises each row by itself, which only calibration may replace. */
static bool has_layer_types(const struct node *linear, struct node *map, bool calibrates) {
    const struct node *weights = linear->operands[PRODUCT_RIGHT];
    const struct node *bias = linear->operands[PRODUCT_BIAS];
    if (weights->op != OP_WEIGHT || (bias && bias->op != OP_WEIGHT)) return false;
    if (weights->type == ORK_F16) return true;
    if (weights->type != ORK_I8 || weights->quantisation.group || weights->quantisation.zero_point)
        return false;
    if (!type_is_float(map->type)) return map->quantisation.scale != 0;
    return linear->product.activation == ORK_I8 &&
           (calibrates || (dequantised_from(map) && weights->weight.data->row_scales));
}

static bool has_layer_sizes(const struct graph *graph, const struct node *linear, const struct node *map,
                            enum map_rows rows) {
    int64_t weights = data_count(linear->operands[PRODUCT_RIGHT]->weight.data);
    int64_t batches = shape_largest_count(graph, &(struct shape){1, {map->shape.axes[MAP_BATCH]}});
    if (weights > (batches == 1 ? MOST_LAYER_WEIGHTS : MOST_REREAD_WEIGHTS)) return false;
    if (weights / axis_from_end(&linear->shape, -1).factor > LONGEST_LAYER_FILTER) return false;
    return rows == ROWS_ARE_PIXELS || max_i64(map_height(map), map_width(map)) <= LARGEST_FLATTENED_SIDE;
}

static void read_product_weights(struct pool *pool, const struct node *linear, enum map_rows rows,
                                 struct conv_layer *layer) {
    const struct node *weights = linear->operands[PRODUCT_RIGHT];
    const struct tensor_data *data = weights->weight.data;
    bool is_kn = linear->product.right_is_kn;
    int64_t length = layer_filter_length(layer);
    int64_t taps = rows == ROWS_ARE_MAPS_CHANNELS_FIRST ? window_taps(&layer->window) : 1;
    float count_value = weights->quantisation.scale != 0 ? weights->quantisation.scale : 1;
    float *stored = POOL_ARRAY(pool, float, layer->filters *length);
    data_read_filters(data, is_kn, 0, layer->filters, stored);
    layer_clear_weights(pool, layer);
    float *to = layer->weights;
    for (int64_t filter = 0; filter < layer->filters; filter++)
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t i = tap; i < length; i += taps) *to++ = stored[filter * length + i] * count_value;

    if (layer->type != ORK_I8 || (!data->is_integer && (!data->row_scales || is_kn))) return;
    layer->scales = POOL_ARRAY(pool, float, layer->filters);
    for (int64_t filter = 0; filter < layer->filters; filter++)
        layer->scales[filter] = data->is_integer ? count_value : fabsf(data->row_scales[filter]);
}

struct node *add_product_layer(struct rebuilder *rebuilder, const struct node *linear, struct node *map,
                               enum map_rows rows, bool calibrates) {
    if (!has_layer_types(linear, map, calibrates) || !has_layer_sizes(rebuilder->graph, linear, map, rows))
        return NULL;
    const struct node *weights = linear->operands[PRODUCT_RIGHT];
    const struct node *bias = linear->operands[PRODUCT_BIAS];
    bool takes_integers = weights->type == ORK_I8 && integers_of(map);
    struct conv_layer layer = {.input =
                                   takes_integers ? integers_of(map) : rebuild_cast(rebuilder, map, ORK_F16),
                               .window = window_of_one_pixel(),
                               .groups = 1,
                               .filters = axis_from_end(&linear->shape, -1).factor,
                               .name = weights->weight.data->name,
                               .type = weights->type};
    if (rows != ROWS_ARE_PIXELS)
        layer.window =
            (struct window){window_axis_of((int)map_height(map), 1), window_axis_of((int)map_width(map), 1)};
    struct pool scratch = {0};
    read_product_weights(&scratch, linear, rows, &layer);
    if (bias) layer.biases = data_read_all(&scratch, bias->weight.data);
    struct node *conv = layer_add(rebuilder, &layer);
    pool_free(&scratch);
    return rebuild_cast(rebuilder, conv, linear->type);
}
