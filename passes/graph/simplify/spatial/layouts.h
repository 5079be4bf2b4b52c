/* What the files that move layouts share. */
#ifndef ORK_PASSES_GRAPH_SIMPLIFY_SPATIAL_LAYOUTS_H
#define ORK_PASSES_GRAPH_SIMPLIFY_SPATIAL_LAYOUTS_H

#include "passes/graph/simplify/spatial/steps.h"

enum { NO_AXIS = -1 };

/* An old value as a new node with its axes in another order. The transpose is added only for a user that
 * needs it. */
struct reordered {
    struct node *base; /* NULL for a value that is only in its own order. */
    /* For each axis of the value, the base's. An axis of size 1 may have none, on either side. */
    int axes[ORK_MAX_RANK];
    struct node *map;       /* The feature map that the base is, or is a reshape of; or NULL. */
    struct node *flattened; /* The feature map whose batches are the base's rows, channels first; or NULL. */
};

struct layout_mover {
    struct rebuilder rebuilder;
    const struct map_facts *facts; /* By old id, as is the next. */
    struct reordered *orders;
    bool optimise, calibrates, has_f16_maps;
};

/* layouts.c */
struct reordered in_own_order(struct node *value);
/* Whether the base has its elements in the value's order. */
bool is_in_order(const struct reordered *reordered, const struct shape *shape);
/* A node whose axis i is axis `axes[i]` of `base`, or has size 1 for NO_AXIS. */
struct node *reorder(struct rebuilder *rebuilder, struct node *base, const int *axes, int rank);
/* The new node that has an old value in its own order. */
struct node *plain_value(struct layout_mover *mover, const struct node *old);

/* layouts_reshape.c. Of a RESHAPE whose operand is reordered. */
struct reordered reshape_reordered(struct layout_mover *mover, const struct node *reshape);

#endif
