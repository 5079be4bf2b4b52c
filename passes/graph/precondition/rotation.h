/* The compiler's rotations, and weights as they are after them. */
#ifndef ORK_PASSES_GRAPH_PRECONDITION_ROTATION_H
#define ORK_PASSES_GRAPH_PRECONDITION_ROTATION_H

#include "ir/graph/data.h"
#include "ir/graph/hadamard.h"

/* Multiplies each channel by its scale, unless `scales` is NULL, and then rotates the row. The rotation
 * depends only on the number of channels. */
struct hadamard make_rotation(struct pool *pool, int64_t channels, const float *scales);

/* Where weights whose filters are mixed keep the last few that were asked for. All share one. */
struct band_cache *new_band_cache(struct pool *pool);

struct rotated_weight {
    const struct tensor_data *base;
    bool is_kn;
    struct hadamard channels; /* What each filter goes through. */
    struct hadamard filters;  /* What mixes the filters, if it has factors. */
    struct band_cache *cache;
};

/* A matrix of [filters, channels], which is worked out piece by piece as it is read. */
const struct tensor_data *rotated_data(struct pool *pool, struct rotated_weight weight);

#endif
