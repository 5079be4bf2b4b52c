/* Folds the kernels of repeated layers, and the pieces of one layer, into one row of a report. */
#ifndef ORK_BACKEND_INSPECT_FOLDS_H
#define ORK_BACKEND_INSPECT_FOLDS_H

#include "backend/inspect/labels.h"
#include "base/json.h"
#include "base/map.h"

struct fold {
    size_t index;       /* In its set. */
    struct label label; /* Its name is a pattern once the kernels' names differ. */
    int64_t count;      /* Of layers, however many kernels each has. */
    struct map nodes;   /* That give those layers their names. */
};

/* It starts zeroed, but for the pool. */
struct fold_set {
    struct pool *pool;
    VEC(struct fold *) folds; /* In the order of their first kernels. */
    struct map by_key;
};

/* Labels share a fold if they differ only in numbers, and come with equal `traits`. Each label without a node
 * counts as a layer. */
const struct fold *fold_label(struct fold_set *set, struct label label, const char *traits);

/* Adds a kernel's row of the report to the row of its fold in `folded`. Amounts add up, and a text that is
 * not the same for all kernels becomes "various". */
void fold_layer(struct fold_set *set, const struct kernel *kernel, struct label label, json_t *layer,
                json_t *folded);

#endif
