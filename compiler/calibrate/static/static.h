/* Static int8 for convolutional networks: which feature maps are int8, and with what scales and zero points.
 */
#ifndef ORK_COMPILER_CALIBRATE_STATIC_STATIC_H
#define ORK_COMPILER_CALIBRATE_STATIC_STATIC_H

#include "compiler/calibrate/run.h"
#include "ir/chip_spatial.h"
#include "passes/graph/maps/maps.h"

/* What a weight or a bias becomes once it is rounded. */
struct rounded_constant {
    struct node *node;
    const struct tensor_data *data;
};

typedef VEC(struct rounded_constant) rounded_constants;

/* Makes each average that is too large for one task into several, if such a convolution depends on it. */
void split_large_averages(struct graph *graph, const struct spatial_rules *rules);

/* Puts `quantize` into the graph. The weights stay floats, and `rounded` gets what they are to become. False,
 * with a message, if the samples cannot be run. */
bool quantise_feature_maps(struct graph *graph, const struct spatial_rules *rules,
                           const struct samples *samples, const struct run_context *context,
                           rounded_constants *rounded);

#endif
