/* Arithmetic with a constant for each channel, such as a batch norm or an image's mean and scale. It goes
 * into the convolution before it, or else the one after it, or else becomes a depthwise convolution of one
 * pixel. */
#include "passes/graph/simplify/spatial/steps.h"

#include <math.h>
#include <string.h>

/* Far more than a batch norm has. It bounds the time for each chain. */
enum { MOST_AFFINE_STEPS = 32 };
/* What fits f16 on one side of a smaller change is taken to fit it on the other. */
static const double mildest_change = 64;

/* scales * source + shifts */
struct channel_affine {
    const struct node *source;
    int64_t channels;
    double *scales, *shifts;
    int steps;
    bool varies, shifts_any; /* From channel to channel; and whether any shift is not 0. */
};

struct affine_folder {
    struct rebuilder rebuilder;
    const struct map_facts *facts; /* By old id, as is the next. */
    bool *is_continued;            /* Its one user is a further step. */
    bool calibrates, has_f16_maps;
};

/* The operand that the node scales, shifts or casts, or NULL. */
static const struct node *step_source(const struct node *node) {
    if (node->shape.rank != MAP_RANK || node->shape.axes[MAP_CHANNELS].dim != NO_DIM ||
        !type_is_float(node->type))
        return NULL;
    const struct node *x = node->operands[OPERAND_X];
    const struct node *y = node->operands[OPERAND_Y];
    if (node->op == OP_CAST) return type_is_float(x->type) && !node_is_state(x) ? x : NULL;
    if (node->op != OP_ADD && node->op != OP_SUBTRACT && node->op != OP_MULTIPLY && node->op != OP_DIVIDE)
        return NULL;
    const struct node *source = is_for_channels(y, node) ? x : y;
    if (source == y && (node->op == OP_DIVIDE || !is_for_channels(x, node))) return NULL;
    return shape_equal(&source->shape, &node->shape) && !source->is_constant && !node_is_state(source)
               ? source
               : NULL;
}

/* Puts a step before those that the affine has. */
static void take_step(struct pool *pool, const struct node *step, struct channel_affine *affine) {
    affine->source = step_source(step);
    if (step->op == OP_CAST) return;
    bool source_is_first = affine->source == step->operands[OPERAND_X];
    const struct node *constant = step->operands[source_is_first ? OPERAND_Y : OPERAND_X];
    double value = 0;
    const float *values =
        node_read_scalar(constant, &value) ? NULL : data_read_all(pool, constant->weight.data);
    for (int64_t i = 0; i < affine->channels; i++) {
        if (values) value = values[i];
        double *scale = &affine->scales[i];
        if (step->op == OP_MULTIPLY || step->op == OP_DIVIDE) {
            *scale = op_evaluate(step->op, *scale, value);
            continue;
        }
        affine->shifts[i] += *scale * (step->op == OP_SUBTRACT && source_is_first ? -value : value);
        if (step->op == OP_SUBTRACT && !source_is_first) *scale = -*scale;
    }
    affine->varies |= values != NULL;
    affine->steps++;
}

/* The steps that end in a node. With `only_private`, no earlier one has another user. */
static struct channel_affine trace_affine(struct affine_folder *folder, struct pool *pool,
                                          const struct node *node, bool only_private) {
    struct channel_affine affine = {.source = node, .channels = map_channels(node)};
    affine.scales = POOL_ARRAY(pool, double, affine.channels);
    affine.shifts = POOL_ARRAY(pool, double, affine.channels);
    for (int64_t i = 0; i < affine.channels; i++) affine.scales[i] = 1;
    for (int i = 0; i < MOST_AFFINE_STEPS && step_source(affine.source); i++) {
        if (i && only_private && folder->rebuilder.uses[affine.source->id] != 1) break;
        take_step(pool, affine.source, &affine);
    }
    for (int64_t i = 0; i < affine.channels; i++) affine.shifts_any |= affine.shifts[i] != 0;
    return affine;
}

static void ensure_biases(struct pool *pool, struct conv_layer *layer) {
    if (!layer->biases) layer->biases = POOL_ARRAY(pool, float, layer->filters);
}

/* After a layer. A filter's levels stay as they are, but for their sign. */
static void apply_to_results(struct pool *pool, const struct channel_affine *affine,
                             struct conv_layer *layer) {
    if (affine->shifts_any) ensure_biases(pool, layer);
    int64_t length = layer_filter_length(layer);
    for (int64_t filter = 0; filter < layer->filters; filter++) {
        double scale = affine->scales[filter];
        float *weights = layer->weights + filter * length;
        for (int64_t i = 0; i < length; i++) weights[i] = (float)(weights[i] * scale);
        if (layer->scales) layer->scales[filter] = (float)(layer->scales[filter] * fabs(scale));
        if (layer->biases)
            layer->biases[filter] = (float)(layer->biases[filter] * scale + affine->shifts[filter]);
    }
}

static void scale_inputs(const double *scales, struct conv_layer *layer) {
    int64_t depth = layer_depth(layer);
    float *weights = layer->weights;
    for (int64_t filter = 0; filter < layer->filters; filter++) {
        const double *own = scales + layer_first_channel(layer, filter);
        for (int64_t tap = 0; tap < window_taps(&layer->window); tap++, weights += depth)
            for (int64_t i = 0; i < depth; i++) weights[i] = (float)(weights[i] * own[i]);
    }
}

/* Right only where every tap meets the input. */
static void shift_inputs(struct pool *pool, const double *shifts, struct conv_layer *layer) {
    ensure_biases(pool, layer);
    int64_t depth = layer_depth(layer);
    const float *weights = layer->weights;
    for (int64_t filter = 0; filter < layer->filters; filter++) {
        const double *own = shifts + layer_first_channel(layer, filter);
        double sum = layer->biases[filter];
        for (int64_t tap = 0; tap < window_taps(&layer->window); tap++, weights += depth)
            for (int64_t i = 0; i < depth; i++) sum += weights[i] * own[i];
        layer->biases[filter] = (float)sum;
    }
}

static bool meets_zeros(const struct node *conv) {
    return conv->spatial.transposed || window_has_padding(&conv->spatial.window);
}

/* An image. */

/* The pixel of each channel that stands for 0, and whether they are alike once they are rounded. */
struct image_means {
    double *exact;
    int32_t *rounded;
    bool are_alike;
};

static bool find_means(struct pool *pool, const struct channel_affine *affine, struct image_means *means) {
    *means = (struct image_means){POOL_ARRAY(pool, double, affine->channels),
                                  POOL_ARRAY(pool, int32_t, affine->channels), true};
    for (int64_t i = 0; i < affine->channels; i++) {
        means->exact[i] = -affine->shifts[i] / affine->scales[i];
        if (!(means->exact[i] > -0.5 && means->exact[i] < UINT8_MAX + 0.5)) return false;
        means->rounded[i] = (int32_t)rint(means->exact[i]);
        means->are_alike &= means->rounded[i] == means->rounded[0];
    }
    return true;
}

/* A window has one value for all of its padding, so unlike means are written around the image. */
static struct node *pad_with_means(struct rebuilder *rebuilder, struct node *image, const int32_t *means,
                                   struct window *window) {
    struct pool *pool = rebuilder->graph->pool;
    int64_t channels = map_channels(image);
    int32_t *kept = memcpy(POOL_ARRAY(pool, int32_t, channels), means, channels * sizeof *means);
    struct node *value =
        rebuild_weight(rebuilder, ORK_U8, data_from_integers(pool, "an image's means", 1, &channels, kept));
    struct node pad = {.op = OP_PAD, .operands = {image, value}};
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++) {
        struct window_axis *own = axis == MAP_HEIGHT ? &window->y : &window->x;
        pad.pad.before[axis] = (int32_t)max_i64(own->pad_before, 0);
        pad.pad.after[axis] = (int32_t)max_i64(own->pad_after, 0);
        own->pad_before -= pad.pad.before[axis];
        own->pad_after -= pad.pad.after[axis];
    }
    return rebuild_node(rebuilder, pad);
}

/* Gives the layer the pixels less an origin, which its padding stands for. Returns that origin. */
static int32_t enter_in_int8(struct rebuilder *rebuilder, struct node *image, const struct image_means *means,
                             struct conv_layer *layer) {
    int32_t origin = 0;
    if (means->are_alike && (layer->transposed || window_has_padding(&layer->window)))
        origin = means->rounded[0];
    else if (window_has_padding(&layer->window))
        image = pad_with_means(rebuilder, image, means->rounded, &layer->window);
    struct node *pixels = rebuild_cast(rebuilder, image, ORK_F16);
    if (origin)
        pixels = rebuild_arithmetic(rebuilder, OP_SUBTRACT, pixels, rebuild_number(rebuilder, origin));
    layer->input = rebuild_quantize(rebuilder, pixels,
                                    (struct quantisation){.scale = 1, .zero_point = origin + INT8_MIN});
    return origin;
}

/* The weights are rounded first, so that the bias takes back exactly what they make of the means. */
static struct node *fold_image(struct rebuilder *rebuilder, struct pool *pool, const struct node *conv,
                               const struct channel_affine *affine) {
    struct node *image = rebuilder->values[affine->source->operands[OPERAND_X]->id];
    struct conv_layer layer = layer_read(pool, conv);
    struct image_means means;
    if (node_is_state(image) || !find_means(pool, affine, &means)) return NULL;
    if (layer.type == ORK_I8 && affine->steps && (layer.scales || (layer.transposed && affine->shifts_any)))
        return NULL;
    scale_inputs(affine->scales, &layer);
    if (!layer_is_finite(&layer)) return NULL;

    layer.input = rebuild_cast(rebuilder, image, ORK_F16);
    if (layer.type == ORK_F16 && affine->shifts_any && meets_zeros(conv)) {
        float *row = POOL_ARRAY(pool, float, affine->channels);
        for (int64_t i = 0; i < affine->channels; i++) row[i] = (float)means.exact[i];
        struct node *centres = rebuild_row(rebuilder, "an image's means", row, affine->channels);
        layer.input = rebuild_arithmetic(rebuilder, OP_SUBTRACT, layer.input, centres);
        return layer_add(rebuilder, &layer);
    }
    if (layer.type == ORK_I8 && !layer.scales) layer_round(pool, &layer);
    int32_t origin = layer.type == ORK_I8 ? enter_in_int8(rebuilder, image, &means, &layer) : 0;
    for (int64_t i = 0; i < affine->channels; i++) means.exact[i] = origin - means.exact[i];
    if (affine->shifts_any) shift_inputs(pool, means.exact, &layer);
    return layer_add(rebuilder, &layer);
}

/* Feature maps. */

static bool is_mild(const struct channel_affine *affine) {
    double largest = 0;
    for (int64_t i = 0; i < affine->channels; i++) {
        if (fabs(affine->shifts[i]) > mildest_change * mildest_change) return false;
        largest = fmax(largest, fabs(affine->scales[i]));
    }
    return largest <= mildest_change && largest >= 1 / mildest_change;
}

static bool ends_private_conv(const struct affine_folder *folder, const struct channel_affine *affine) {
    const struct rebuilder *rebuilder = &folder->rebuilder;
    return rebuilder->values[affine->source->id]->op == OP_CONV && affine->source->op == OP_CONV &&
           rebuilder->uses[affine->source->id] == 1;
}

/* NULL if the convolution stays as it is. */
static struct node *fold_into_next(struct affine_folder *folder, struct pool *pool, const struct node *old) {
    struct rebuilder *rebuilder = &folder->rebuilder;
    const struct node *x = old->operands[CONV_INPUT];
    if (x->type != ORK_F16) return NULL;
    struct node conv = rebuild_request(rebuilder, old);
    struct channel_affine affine = trace_affine(folder, pool, x, false);
    if (affine.source->op == OP_CAST && affine.source->operands[OPERAND_X]->type == ORK_U8) {
        bool is_idle = !affine.steps && !needs_calibration(old);
        return is_idle ? NULL : fold_image(rebuilder, pool, &conv, &affine);
    }

    affine = trace_affine(folder, pool, x, true);
    if (!affine.steps || rebuilder->uses[x->id] != 1 || !folder->facts[x->id].is_map) return NULL;
    if (ends_private_conv(folder, &affine) || dequantised_from(affine.source) ||
        (affine.shifts_any && meets_zeros(old)))
        return NULL;
    /* A wide source might not fit f16 before it is scaled. */
    if (affine.source->type != ORK_F16 && !is_mild(&affine)) return NULL;
    struct conv_layer layer = layer_read(pool, &conv);
    if (layer.scales) return NULL;
    if (affine.shifts_any) shift_inputs(pool, affine.shifts, &layer);
    scale_inputs(affine.scales, &layer);
    layer.input = rebuild_cast(rebuilder, rebuilder->values[affine.source->id], ORK_F16);
    return layer_is_finite(&layer) ? layer_add(rebuilder, &layer) : NULL;
}

/* NULL if the steps stay as they are. */
static struct node *fold_steps(struct affine_folder *folder, struct pool *pool, const struct node *last) {
    struct rebuilder *rebuilder = &folder->rebuilder;
    struct channel_affine affine = trace_affine(folder, pool, last, true);
    bool feeds_map = folder->facts[last->id].feeds_map;
    if (!affine.steps || (last->type != ORK_F16 && !feeds_map && !is_mild(&affine))) return NULL;
    struct node *source = rebuilder->values[affine.source->id];
    bool has_task = folder->has_f16_maps || takes_int8_layer(source, folder->calibrates);
    struct conv_layer layer;
    if (ends_private_conv(folder, &affine)) {
        layer = layer_read(pool, source);
        rebuilder->cause = affine.source;
    } else if (has_task && affine.varies && is_mild(&affine) && (feeds_map || last->type == ORK_F16)) {
        layer = layer_on(rebuilder, source, affine.channels, folder->calibrates);
        layer.name = "a scale for each channel";
        for (int64_t i = 0; i < affine.channels; i++) layer.weights[i] = 1;
    } else {
        return NULL;
    }
    apply_to_results(pool, &affine, &layer);
    return layer_is_finite(&layer) ? rebuild_cast(rebuilder, layer_add(rebuilder, &layer), last->type) : NULL;
}

static struct node *fold_node(void *user, const struct node *old) {
    struct affine_folder *folder = user;
    struct pool scratch = {0};
    struct node *folded = NULL;
    if (old->op == OP_CONV)
        folded = fold_into_next(folder, &scratch, old);
    else if (folder->facts[old->id].is_map && !folder->is_continued[old->id] && step_source(old))
        folded = fold_steps(folder, &scratch, old);
    pool_free(&scratch);
    return folded ? folded : rebuild_copy(&folder->rebuilder, old);
}

void fold_channel_arithmetic(struct graph *graph, bool has_f16_maps) {
    struct affine_folder folder = {.calibrates = awaits_calibration(graph), .has_f16_maps = has_f16_maps};
    struct rebuilder *rebuilder = &folder.rebuilder;
    rebuild_begin(rebuilder, graph);
    folder.facts = find_map_facts(&rebuilder->scratch, &rebuilder->old);
    folder.is_continued = POOL_ARRAY(&rebuilder->scratch, bool, rebuilder->old.nodes.count);
    VEC_EACH (node, &rebuilder->old.nodes) {
        const struct node *source = step_source(node);
        if (source && rebuilder->uses[source->id] == 1) folder.is_continued[source->id] = true;
    }
    rebuild_each(rebuilder, fold_node, &folder);
    rebuild_end(rebuilder);
}
