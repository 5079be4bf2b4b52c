/* The walk over the graph: it finds what is not legal, and the tail that goes with it. */
#include "passes/graph/legalise/legalise.h"

#include "ir/graph/conv_weights.h"
#include "ir/schedule/spatial.h"
#include "passes/graph/legalise/legaliser.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Of a side, a window, a stride and a padding. Sums of a few of them still fit an int. */
enum { LARGEST_SPATIAL_SIZE = 1 << 28 };

struct legal_walk {
    struct legaliser legaliser;
    /* These are by old id. */
    const struct map_facts *facts;
    const bool *is_taskless;
    const struct node **last_users;
    struct postponed {
        const struct node *node; /* The operation whose tail ends here. */
        struct tail tail;
        bool is_inside; /* It is such an operation, or in a tail but not its end. */
    } * postponed;
};

static bool is_link(const struct node *node) {
    double scalar;
    if (node->op == OP_QUANTIZE || node->op == OP_CAST)
        return node->op == OP_QUANTIZE || type_is_float(node->type);
    return node_has_trait(node, TRAIT_ELEMENTWISE) &&
           (!node->operands[OPERAND_Y] || scalar_side(node, &scalar) >= 0);
}

/* Without a `quantize` at its end, a tail has only what stays in f16. */
static struct tail find_tail(const struct legal_walk *walk, const struct node *node) {
    struct tail tail = {0};
    while (tail.count < LONGEST_TAIL && walk->legaliser.rebuilder.uses[node->id] == 1) {
        node = walk->last_users[node->id];
        if (!node || !is_link(node)) break;
        tail.nodes[tail.count++] = node;
        if (node->op == OP_QUANTIZE) return tail;
    }
    for (int i = 0; i < tail.count; i++)
        if (tail.nodes[i]->type != ORK_F16) tail.count = i;
    return tail;
}

static bool is_quick_as_image(const struct legaliser *legaliser, const struct node *conv,
                              const struct tail *tail) {
    if (!legaliser->rules->has_quick_images || conv->operands[CONV_INPUT]->quantisation.zero_point)
        return false;
    for (int i = 0; i < tail->count; i++) {
        enum op_kind op = tail->nodes[i]->op;
        if (node_has_trait(tail->nodes[i], TRAIT_ELEMENTWISE) && op != OP_RELU && op != OP_MIN &&
            op != OP_MAX)
            return false;
    }
    struct conv_layer outline = outline_of(conv);
    struct spatial_shape shape = shape_of_layer(&outline);
    shape.from_image = true;
    return legaliser->rules->takes_shape(legaliser->compiler->target, &shape);
}

/* The array spends as long on a tap of a few channels as on one of a whole group. The host has to write this
 * input anyway, and can put blocks of pixels together as it does. */
static bool gains_by_folding(const struct legal_walk *walk, const struct node *conv,
                             const struct tail *tail) {
    const struct spatial_rules *rules = walk->legaliser.rules;
    const struct node *x = conv->operands[CONV_INPUT];
    struct window window = conv->spatial.window;
    if (!walk->legaliser.compiler->options->optimise || walk->facts[x->id].is_map) return false;
    if (conv->spatial.groups != 1 || conv->spatial.transposed || map_channels(x) > rules->most_image_channels)
        return false;
    if (window.y.dilation != 1 || window.x.dilation != 1) return false;
    if (map_height(x) % window.y.stride || map_width(x) % window.x.stride) return false;
    if (is_quick_as_image(&walk->legaliser, conv, tail)) return false;
    struct window folded = {folded_window(window.y), folded_window(window.x)};
    return map_channels(x) * window.y.stride * window.x.stride <= channel_group(&walk->legaliser) &&
           2 * window_taps(&folded) <= window_taps(&window);
}

/* A transposed task pays for a whole group of filters at each pixel of its result, while thin phases share
 * one. The host has to read this result anyway, and can interleave them as it does. */
static bool gains_by_phases(const struct legal_walk *walk, const struct node *conv) {
    enum { FEW_PIXELS = 1024 };
    if (!walk->legaliser.compiler->options->optimise || walk->facts[conv->id].feeds_map) return false;
    struct conv_layer outline = outline_of(conv);
    return outline.transposed && outline.filters <= channels_in_atom(outline.input->type) &&
           map_height(conv) * map_width(conv) > FEW_PIXELS && is_legal_layer(&walk->legaliser, &outline);
}

static bool is_legal(const struct legal_walk *walk, const struct node *node, const struct tail *tail) {
    if (node->op != OP_CONV) return is_legal_pool(&walk->legaliser, node, tail);
    struct conv_layer outline = outline_of(node);
    if (walk->is_taskless[node->id]) return is_ready_to_unfold(&outline);
    return is_legal_layer(&walk->legaliser, &outline) && !gains_by_folding(walk, node, tail) &&
           !gains_by_phases(walk, node);
}

static bool check_sizes(const struct compiler *compiler, const struct node *node) {
    const struct node *x = node->operands[OPERAND_X];
    int64_t largest =
        max_i64(max_i64(map_height(x), map_width(x)), max_i64(map_height(node), map_width(node)));
    struct window window = node->op == OP_UPSAMPLE ? window_of_one_pixel() : node->spatial.window;
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++) {
        struct window_axis own = *axis_of(&window, axis);
        largest = max_i64(largest, max_i64(window_reach(own), own.stride));
        largest = max_i64(largest, max_i64(llabs(own.pad_before), llabs(own.pad_after)));
    }
    return largest <= LARGEST_SPATIAL_SIZE ||
           DIAG_FAIL(compiler->diag, node->span,
                     "this %s has a side, a window, a stride or a padding of %" PRId64
                     ", and the limit is %d",
                     op_infos[node->op].name, largest, LARGEST_SPATIAL_SIZE);
}

static bool check_quantised(const struct compiler *compiler, const struct node *node) {
    if (!needs_calibration(node)) return true;
    diag_error(
        compiler->diag, node->span,
        "the weights '%s' of this convolution are i8, but its input is floats, whose range is not known",
        node->operands[CONV_WEIGHTS]->weight.data->name);
    diag_hint(compiler->diag,
              "pass --calibrate with samples of the inputs, quantize the input, or make the weights f16");
    return false;
}

/* Once, so that all parts of a filter have its scale. */
static bool round_weights(const struct compiler *compiler, struct node *weights) {
    const struct tensor_data *data = weights->weight.data;
    if (weights->type != ORK_I8 || (!data->is_integer && filters_have_levels(data))) return true;
    struct filter_levels levels = read_filter_levels(compiler->pool, weights);
    for (int64_t filter = 0; filter < levels.filters; filter++)
        if (isnan(levels.scales[filter]))
            return DIAG_FAIL(compiler->diag, weights->span, "tensor '%s' is not finite in filter %" PRId64,
                             data->name, filter);
    weights->weight.data = data_from_levels(compiler->pool, data->name, data->shape, levels);
    weights->quantisation.scale = 0;
    return true;
}

/* An operation is made at the end of its tail, when all that the tail needs is there. */
static void postpone_illegal(struct legal_walk *walk) {
    VEC_EACH (node, &walk->legaliser.rebuilder.old.nodes) {
        if (!node_has_trait(node, TRAIT_SPATIAL)) continue;
        bool has_tail = (node->op == OP_CONV || node->op == OP_AVG_POOL) && node->type == ORK_F16;
        struct tail tail = has_tail ? find_tail(walk, node) : (struct tail){0};
        if (is_legal(walk, node, &tail)) continue;
        const struct node *end = node;
        for (int i = 0; i < tail.count; end = tail.nodes[i++]) walk->postponed[end->id].is_inside = true;
        walk->postponed[end->id] = (struct postponed){.node = node, .tail = tail};
    }
}

/* Integers may serve elsewhere as they are, so a convolution gets a weight of its own for them. */
static bool prepare_conv(struct legal_walk *walk, struct node *conv) {
    struct node **weights = &conv->operands[CONV_WEIGHTS];
    if ((*weights)->weight.data->is_integer) *weights = rebuild_node(&walk->legaliser.rebuilder, **weights);
    return round_weights(walk->legaliser.compiler, *weights);
}

static struct node *rewrite(struct legal_walk *walk, const struct node *old, const struct tail *tail) {
    struct legaliser *legaliser = &walk->legaliser;
    struct node request = rebuild_request(&legaliser->rebuilder, old);
    struct node *x = request.operands[OPERAND_X];
    legaliser->unfolds = walk->is_taskless[old->id];
    if (old->op == OP_MAX_POOL) return legal_max_pool(legaliser, old, x);
    if (old->op == OP_AVG_POOL) return legal_avg_pool(legaliser, old, x, tail);
    if (old->op == OP_UPSAMPLE) return legal_upsample(legaliser, old, x);
    if (!prepare_conv(walk, &request)) return NULL;
    struct conv_layer layer = layer_read(&legaliser->layers, &request);
    if (legaliser->unfolds) return legal_conv(legaliser, (struct conv_job){layer, tail});
    if (gains_by_phases(walk, old)) return transpose_by_phases(legaliser, (struct conv_job){layer, tail});
    if (gains_by_folding(walk, old, tail)) layer = fold_strides(legaliser, layer, true, true);
    return legal_conv(legaliser, (struct conv_job){layer, tail});
}

static struct node *keep(struct legal_walk *walk, const struct node *old) {
    struct rebuilder *rebuilder = &walk->legaliser.rebuilder;
    if (old->op != OP_CONV) return rebuild_copy(rebuilder, old);
    struct node request = rebuild_request(rebuilder, old);
    return prepare_conv(walk, &request) ? rebuild_node(rebuilder, request) : NULL;
}

static bool make_node(struct legal_walk *walk, const struct node *old) {
    struct rebuilder *rebuilder = &walk->legaliser.rebuilder;
    const struct postponed *postponed = &walk->postponed[old->id];
    if (postponed->is_inside) return true;
    const struct node *cause = rebuilder->cause = postponed->node ? postponed->node : old;
    struct node *value = postponed->node ? rewrite(walk, cause, &postponed->tail) : keep(walk, old);
    pool_free(&walk->legaliser.layers);
    if (!value) return false;
    rebuild_set(rebuilder, old, value);
    return !has_stopped(&walk->legaliser) || report_stop(&walk->legaliser);
}

bool legalise(const struct compiler *compiler, struct graph *graph) {
    if (!has_spatial_operation(graph)) return true;
    keep_maps_quantised(graph);
    VEC_EACH (node, &graph->nodes)
        if (node_has_trait(node, TRAIT_SPATIAL) &&
            (!check_sizes(compiler, node) || !check_quantised(compiler, node)))
            return false;
    if (compiler->options->optimise) {
        pair_pixels(compiler, graph);
        align_parts(compiler->chip->spatial, graph);
    }

    struct legal_walk walk = {.legaliser = {.compiler = compiler, .rules = compiler->chip->spatial}};
    struct rebuilder *rebuilder = &walk.legaliser.rebuilder;
    rebuild_begin(rebuilder, graph);
    size_t count = rebuilder->old.nodes.count;
    walk.facts = find_map_facts(&rebuilder->scratch, &rebuilder->old);
    walk.is_taskless = find_taskless(&rebuilder->scratch, compiler, &rebuilder->old);
    walk.last_users = POOL_ARRAY(&rebuilder->scratch, const struct node *, count);
    walk.postponed = POOL_ARRAY(&rebuilder->scratch, struct postponed, count);
    VEC_EACH (node, &rebuilder->old.nodes)
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) walk.last_users[node->operands[i]->id] = node;

    postpone_illegal(&walk);
    bool going = true;
    for (size_t id = 0; going && id < count; id++) going = make_node(&walk, rebuilder->old.nodes.items[id]);
    if (going)
        rebuild_end(rebuilder);
    else
        pool_free(&rebuilder->scratch);
    return going && unfold_taskless(compiler, graph);
}
