/* The quantisation of a product's operands, as docs/language.md defines it. It shares no code with the packer
 * or the host routines, so a mistake there cannot hide here. Only the search for a scale is shared, since
 * any scale is right, and a poor one shows as a loss. */
#include "ir/graph/clipping.h"
#include "ir/graph/reference_ops.h"

#include <math.h>
#include <string.h>

bool quantises_rows(const struct node *node) {
    return node->op == OP_LINEAR && type_is_float(node->operands[PRODUCT_LEFT]->type) &&
           !type_is_float(node->operands[PRODUCT_RIGHT]->type) && !node->product.takes_halves;
}

/* The first value of the largest magnitude, or else the first NaN. */
static float extreme_of(const float *values, int64_t count) {
    float extreme = 0;
    for (int64_t i = 0; i < count && !isnan(extreme); i++)
        if (!(fabsf(values[i]) <= fabsf(extreme))) extreme = values[i];
    return extreme;
}

static void round_to_scale(float *values, int64_t count, float scale, float highest) {
    for (int64_t i = 0; i < count; i++) {
        float level = scale == 0 ? 0 : rintf(values[i] / scale);
        values[i] = (level > highest ? highest : level < -highest - 1 ? -highest - 1 : level) * scale;
    }
}

void quantise_filter_in_place(const struct reference_quantising *quantising, const struct node *weight,
                              bool is_kn, int64_t filter, float *values, int64_t count) {
    const float *fixed = quantising->fixed_scales[weight->id][is_kn];
    if (weight->op == OP_WEIGHT && data_has_levels_of(weight->weight.data, is_kn, weight->type)) return;
    int64_t group = weight->quantisation.group ? weight->quantisation.group : count;
    float highest = (float)type_largest_integer(weight->type);
    for (int64_t first = 0; first < count; first += group) {
        int64_t length = min_i64(group, count - first);
        float extreme = extreme_of(values + first, length);
        /* i4 puts the extreme at its lowest level, so as to waste none. i8 leaves that level out. */
        float scale = weight->type == ORK_I4 ? extreme / (-highest - 1) : fabsf(extreme) / highest;
        if (weight->type == ORK_I4 && length == count) scale = clipping_scale(values, count);
        if (fixed) scale = fixed[filter];
        round_to_scale(values + first, length, isnormal(scale) ? scale : 0, highest);
    }
}

void round_filter_to_i8(float *values, int64_t count) {
    float scale = fabsf(extreme_of(values, count)) / INT8_MAX;
    round_to_scale(values, count, isnormal(scale) ? scale : 0, INT8_MAX);
}

const float *quantised_rows(const struct evaluation *evaluation) {
    const struct array *own = &evaluation->operands[PRODUCT_LEFT];
    const struct reference_value *blob =
        &evaluation->quantising->in_blob[evaluation->node->operands[PRODUCT_LEFT]->id];
    float levels = (float)type_largest_integer(evaluation->node->product.activation);
    float *rows = POOL_ARRAY(evaluation->scratch, float, own->count);
    int64_t length = size_from_end(own, -1);
    for (int64_t first = 0; first < own->count; first += length) {
        bool follows_blob = blob->count && isfinite(extreme_of(blob->floats + first, length));
        const float *source = (follows_blob ? blob->floats : own->floats) + first;
        float *row = memcpy(rows + first, source, length * sizeof *row);
        round_to_scale(row, length, fabsf(extreme_of(row, length)) / levels, levels);
        for (int64_t i = 0; follows_blob && i < length; i++) row[i] += own->floats[first + i] - source[i];
    }
    return rows;
}

void loss_add(struct loss *loss, double got, double wanted) {
    double error = got - wanted;
    if (!isfinite(error)) return;
    loss->error_squares += error * error;
    loss->squares += wanted * wanted;
}

double loss_relative(struct loss loss) {
    return loss.squares > 0 ? sqrt(loss.error_squares / loss.squares) : 0;
}
