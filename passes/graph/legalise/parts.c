/* The NPU joins only parts that start at whole atoms. Where a convolution alone reads a concatenation, each
 * part can be filled up to its atom's end, with channels that the convolution multiplies by 0. */
#include "ir/schedule/spatial.h"
#include "passes/graph/legalise/legaliser.h"

struct aligner {
    struct rebuilder rebuilder;
    const struct spatial_rules *rules;
    const struct map_facts *facts; /* By old id. */
};

typedef VEC(const struct node *) part_list;

static bool is_private_join(const struct aligner *aligner, const struct node *node) {
    return node->op == OP_CONCAT && node->along.axis == MAP_CHANNELS &&
           aligner->rebuilder.uses[node->id] == 1;
}

static part_list find_parts(const struct aligner *aligner, struct pool *pool, const struct node *concat) {
    part_list parts = {0}, waiting = {0};
    VEC_PUSH(pool, &waiting, concat);
    while (waiting.count) {
        const struct node *node = waiting.items[--waiting.count];
        if (is_private_join(aligner, node)) {
            VEC_PUSH(pool, &waiting, node->operands[OPERAND_Y]);
            VEC_PUSH(pool, &waiting, node->operands[OPERAND_X]);
        } else {
            VEC_PUSH(pool, &parts, node);
        }
    }
    return parts;
}

/* The last part needs none. */
static int64_t filler_after(const part_list *parts, size_t index) {
    const struct node *part = parts->items[index];
    if (index + 1 == parts->count) return 0;
    return round_up(map_channels(part), channels_in_atom(part->type)) - map_channels(part);
}

static bool gains_by_fillers(const struct aligner *aligner, const struct node *conv, const part_list *parts) {
    const struct node *x = conv->operands[CONV_INPUT];
    if (x->type == ORK_F16 && !aligner->rules->has_f16_maps) return false;
    int64_t fillers = 0;
    for (size_t i = 0; i < parts->count; i++) {
        if (!aligner->facts[parts->items[i]->id].is_map) return false;
        fillers += filler_after(parts, i);
    }
    int64_t idle = window_taps(&conv->spatial.window) * map_channels(conv) * fillers / map_channels(x);
    return fillers && fillers <= map_channels(x) + channels_in_atom(x->type) &&
           !host_is_quicker(idle, map_height(x) * map_width(x) * map_channels(x));
}

static struct node *join_with_fillers(struct rebuilder *rebuilder, const part_list *parts) {
    struct node *joined = NULL;
    for (size_t i = 0; i < parts->count; i++) {
        struct node *part = rebuilder->values[parts->items[i]->id];
        struct node pad = {.op = OP_PAD, .operands = {part}, .pad.is_filler = true};
        pad.pad.after[MAP_CHANNELS] = (int32_t)filler_after(parts, i);
        if (pad.pad.after[MAP_CHANNELS]) part = rebuild_node(rebuilder, pad);
        joined = joined ? rebuild_concat(rebuilder, joined, part, MAP_CHANNELS) : part;
    }
    return joined;
}

static struct node *read_with_fillers(struct rebuilder *rebuilder, struct pool *pool, const struct node *conv,
                                      const part_list *parts) {
    struct node request = rebuild_request(rebuilder, conv);
    const struct conv_layer dense = layer_read(pool, &request);
    struct conv_layer layer = dense;
    layer.input = join_with_fillers(rebuilder, parts);
    layer_clear_weights(pool, &layer);
    const float *from = dense.weights;
    float *to = layer.weights;
    for (int64_t tap = 0; tap < layer.filters * window_taps(&layer.window); tap++) {
        for (size_t i = 0; i < parts->count; i++) {
            int64_t channels = map_channels(parts->items[i]);
            memcpy(to, from, channels * sizeof *from);
            from += channels;
            to += channels + filler_after(parts, i);
        }
    }
    return layer_add(rebuilder, &layer);
}

static struct node *align_node(void *user, const struct node *old) {
    struct aligner *aligner = user;
    if (old->op != OP_CONV || old->spatial.groups != 1) return rebuild_copy(&aligner->rebuilder, old);
    struct pool scratch = {0};
    part_list parts = find_parts(aligner, &scratch, old->operands[CONV_INPUT]);
    struct node *value = gains_by_fillers(aligner, old, &parts)
                             ? read_with_fillers(&aligner->rebuilder, &scratch, old, &parts)
                             : rebuild_copy(&aligner->rebuilder, old);
    pool_free(&scratch);
    return value;
}

void align_parts(const struct spatial_rules *rules, struct graph *graph) {
    struct aligner aligner = {.rules = rules};
    rebuild_begin(&aligner.rebuilder, graph);
    aligner.facts = find_map_facts(&aligner.rebuilder.scratch, &aligner.rebuilder.old);
    rebuild_each(&aligner.rebuilder, align_node, &aligner);
    rebuild_end(&aligner.rebuilder);
}
