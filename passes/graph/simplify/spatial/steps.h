/* The steps of `simplify` for graphs with spatial operations. Each takes time in proportion to the graph and
 * the weights that it changes, and leaves a swept graph. */
#ifndef ORK_PASSES_GRAPH_SIMPLIFY_SPATIAL_STEPS_H
#define ORK_PASSES_GRAPH_SIMPLIFY_SPATIAL_STEPS_H

#include "passes/graph/maps/layer.h"
#include "passes/graph/maps/maps.h"

/* layouts.c. Moves the transposes around spatial operations outwards, until they cancel or meet an operation
 * that needs its own order. With `optimise`, what then turns out to be spatial work becomes that: a mean over
 * pixels, a product with a map on its left, and a shuffle of channels. */
void move_layouts(struct graph *graph, bool optimise, bool has_f16_maps);

/* activations.c. Gives SiLU, hardswish and ReLU their own operations where they are written out. */
void name_activations(struct graph *graph);

/* pads.c. Takes a pad into the window of the convolution or pool that reads it. */
void fold_pads(struct graph *graph);

/* affine.c. Takes arithmetic with a constant for each channel into a convolution. */
void fold_channel_arithmetic(struct graph *graph, bool has_f16_maps);

/* narrow.c. Keeps feature maps in f16 where a wider type would only round less. */
void narrow_maps(struct graph *graph);

/* gates.c. Makes x + x * gate into x * (gate + 1), where the gate has one pixel. */
void factor_gates(struct graph *graph);

/* new_layers.c. Convolutions that stand for other operations. */

/* Whether some convolution is waiting for calibration, which then serves new ones too. */
bool awaits_calibration(const struct graph *graph);
/* A new layer on the map is int8 if its neighbours are, or will be. */
bool takes_int8_layer(struct node *map, bool calibrates);
/* Such a layer of one pixel, whose weights are 0. */
struct conv_layer layer_on(struct rebuilder *rebuilder, struct node *map, int64_t groups, bool calibrates);
/* Channel i of the result is channel sources[i] of the map. */
struct node *add_shuffle(struct rebuilder *rebuilder, struct node *map, const int64_t *sources,
                         bool calibrates);

/* What the rows on the left of a LINEAR are. */
enum map_rows { ROWS_ARE_PIXELS, ROWS_ARE_MAPS, ROWS_ARE_MAPS_CHANNELS_FIRST };
/* The LINEAR's result as a map, or NULL if it is better as a product. */
struct node *add_product_layer(struct rebuilder *rebuilder, const struct node *linear, struct node *map,
                               enum map_rows rows, bool calibrates);

#endif
