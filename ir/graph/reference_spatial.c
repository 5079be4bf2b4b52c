/* Convolutions, pools and upsampling, in doubles, which hold any sum of i8 products exactly. */
#include "ir/graph/conv_weights.h"
#include "ir/graph/tap_walk.h"

#include <math.h>
#include <string.h>

enum { PANEL_FILTER_COUNT = 16 }; /* As many sums as stay in vector registers. */

const float *centred_input(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    float zero = (float)evaluation->node->operands[OPERAND_X]->quantisation.zero_point;
    if (x->floats && zero == 0) return x->floats;
    float *values = POOL_ARRAY(evaluation->scratch, float, x->count);
    for (int64_t i = 0; i < x->count; i++)
        values[i] = (x->floats ? x->floats[i] : (float)x->integers[i]) - zero;
    return values;
}

float *conv_filter_values(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node->operands[CONV_WEIGHTS];
    const struct array *array = &evaluation->operands[CONV_WEIGHTS];
    float *values = POOL_ARRAY(evaluation->scratch, float, array->count);
    if (node->op == OP_WEIGHT)
        node->weight.data->read(node->weight.data, 0, array->count, values);
    else
        for (int64_t i = 0; i < array->count; i++)
            values[i] = array->floats ? array->floats[i] : (float)array->integers[i];
    if (!evaluation->quantising || !node_is_quantised_weight(node)) return values;
    if (node->op == OP_WEIGHT && filters_have_levels(node->weight.data)) return values;
    int64_t length = array->count / array->sizes[0];
    for (int64_t first = 0; first < array->count; first += length) round_filter_to_i8(values + first, length);
    return values;
}

struct reference_conv {
    const struct evaluation *evaluation;
    struct tap_lists lists;
    const float *input, *filters, *bias;
    int64_t channels, filter_count, taps;
    double scale;
};

static void put_sums(const struct reference_conv *conv, int64_t pixel, int64_t first, int64_t count,
                     const double *sums) {
    float *result = conv->evaluation->result.floats + pixel * conv->filter_count + first;
    for (int64_t i = 0; i < count; i++)
        result[i] = (float)(sums[i] * conv->scale + (conv->bias ? conv->bias[first + i] : 0));
}

static void convolve_depthwise(const struct reference_conv *conv) {
    struct pool *scratch = conv->evaluation->scratch;
    int64_t channels = conv->channels;
    float *by_tap = POOL_ARRAY(scratch, float, conv->taps *channels);
    for (int64_t i = 0; i < conv->taps * channels; i++)
        by_tap[i % conv->taps * channels + i / conv->taps] = conv->filters[i];
    double *sums = POOL_ARRAY(scratch, double, channels);
    for (int64_t pixel = 0; pixel < conv->lists.pixels; pixel++) {
        memset(sums, 0, channels * sizeof *sums);
        for (struct tap_walk walk = walk_taps(conv->evaluation, &conv->lists, pixel); next_tap(&walk);) {
            const float *values = conv->input + walk.pixel * channels;
            const float *weights = by_tap + walk.tap * channels;
            for (int64_t i = 0; i < channels; i++) sums[i] += (double)values[i] * weights[i];
        }
        put_sums(conv, pixel, 0, channels, sums);
    }
}

/* `count` filters of one group, from `first` on. `panel` has room for them, with a tap's channel in each row.
 */
static void convolve_panel(const struct reference_conv *conv, int64_t first, int64_t count,
                           double (*panel)[PANEL_FILTER_COUNT]) {
    int64_t groups = conv->evaluation->node->spatial.groups;
    int64_t depth = conv->channels / groups;
    const float *input = conv->input + first / (conv->filter_count / groups) * depth;
    for (int64_t j = 0; j < count; j++)
        for (int64_t k = 0; k < conv->taps * depth; k++)
            panel[k][j] = conv->filters[(first + j) * conv->taps * depth + k];
    for (int64_t pixel = 0; pixel < conv->lists.pixels; pixel++) {
        double sums[PANEL_FILTER_COUNT] = {0};
        for (struct tap_walk walk = walk_taps(conv->evaluation, &conv->lists, pixel); next_tap(&walk);) {
            const float *values = input + walk.pixel * conv->channels;
            for (int64_t k = 0; k < depth; k++)
                for (int j = 0; j < PANEL_FILTER_COUNT; j++)
                    sums[j] += values[k] * panel[walk.tap * depth + k][j];
        }
        put_sums(conv, pixel, first, count, sums);
    }
}

bool evaluate_conv(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    struct reference_conv conv = {.evaluation = evaluation,
                                  .lists = list_taps(evaluation),
                                  .input = centred_input(evaluation),
                                  .filters = conv_filter_values(evaluation),
                                  .bias = evaluation->operands[CONV_BIAS].floats,
                                  .channels = map_channels(node->operands[CONV_INPUT]),
                                  .filter_count = map_channels(node),
                                  .taps = window_taps(&node->spatial.window),
                                  .scale = product_sum_scale(node)};
    if (conv_is_depthwise(node)) {
        convolve_depthwise(&conv);
        return true;
    }
    int64_t in_group = conv.filter_count / node->spatial.groups;
    double(*panel)[PANEL_FILTER_COUNT] =
        pool_array(evaluation->scratch, conv.taps * conv.channels / node->spatial.groups, sizeof *panel);
    for (int64_t first = 0, count; first < conv.filter_count; first += count) {
        count = min_i64(PANEL_FILTER_COUNT, in_group - first % in_group);
        convolve_panel(&conv, first, count, panel);
    }
    return true;
}

bool evaluate_avg_pool(const struct evaluation *evaluation) {
    const struct node *x = evaluation->node->operands[OPERAND_X];
    struct tap_lists lists = list_taps(evaluation);
    const float *input = centred_input(evaluation);
    int64_t channels = map_channels(x);
    double scale = x->quantisation.scale != 0 ? x->quantisation.scale : 1;
    scale /= (double)window_taps(&evaluation->node->spatial.window);
    double *sums = POOL_ARRAY(evaluation->scratch, double, channels);
    for (int64_t pixel = 0; pixel < lists.pixels; pixel++) {
        memset(sums, 0, channels * sizeof *sums);
        for (struct tap_walk walk = walk_taps(evaluation, &lists, pixel); next_tap(&walk);)
            for (int64_t i = 0; i < channels; i++) sums[i] += input[walk.pixel * channels + i];
        for (int64_t i = 0; i < channels; i++)
            evaluation->result.floats[pixel * channels + i] = (float)(sums[i] * scale);
    }
    return true;
}

bool evaluate_max_pool(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    const struct array *result = &evaluation->result;
    struct tap_lists lists = list_taps(evaluation);
    int64_t channels = x->sizes[MAP_CHANNELS];
    float *largest = POOL_ARRAY(evaluation->scratch, float, channels);
    for (int64_t pixel = 0; pixel < lists.pixels; pixel++) {
        for (int64_t i = 0; i < channels; i++) largest[i] = result->floats ? -INFINITY : INT8_MIN;
        for (struct tap_walk walk = walk_taps(evaluation, &lists, pixel); next_tap(&walk);) {
            for (int64_t i = 0, at = walk.pixel * channels; i < channels; i++, at++) {
                float value = x->floats ? x->floats[at] : (float)x->integers[at];
                largest[i] = value > largest[i] || isnan(value) ? value : largest[i];
            }
        }
        if (result->floats) memcpy(result->floats + pixel * channels, largest, channels * sizeof *largest);
        for (int64_t i = 0; i < channels && result->integers; i++)
            result->integers[pixel * channels + i] = (int32_t)largest[i];
    }
    return true;
}

bool evaluate_upsample(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    const struct array *result = &evaluation->result;
    int64_t channels = x->sizes[MAP_CHANNELS];
    int64_t width = result->sizes[MAP_WIDTH];
    for (int64_t pixel = 0; pixel < result->count / channels; pixel++) {
        int64_t from = pixel / width / evaluation->node->upsample.y * x->sizes[MAP_WIDTH] +
                       pixel % width / evaluation->node->upsample.x;
        if (result->floats)
            memcpy(result->floats + pixel * channels, x->floats + from * channels, channels * sizeof(float));
        else
            memcpy(result->integers + pixel * channels, x->integers + from * channels,
                   channels * sizeof(int32_t));
    }
    return true;
}

bool evaluate_windows(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    struct tap_lists lists = list_taps(evaluation);
    int64_t channels = x->sizes[MAP_CHANNELS];
    int64_t written = 0;
    for (int64_t pixel = 0; pixel < lists.pixels; pixel++)
        for (struct tap_walk walk = walk_taps(evaluation, &lists, pixel); next_tap(&walk);)
            for (int64_t i = 0; i < channels; i++)
                array_set(&evaluation->result, written++, array_at(x, walk.pixel * channels + i));
    return true;
}
