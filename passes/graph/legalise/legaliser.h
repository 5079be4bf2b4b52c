/* What the files of `legalise` share. Each rewrite takes a convolution or a pool that no task takes, and
 * makes it of smaller ones, which are looked at in their turn. */
#ifndef ORK_PASSES_GRAPH_LEGALISE_LEGALISER_H
#define ORK_PASSES_GRAPH_LEGALISE_LEGALISER_H

#include "base/map.h"
#include "ir/chip_spatial.h"
#include "passes/compiler.h"
#include "passes/graph/maps/layer.h"
#include "passes/graph/maps/maps.h"

/* Longer than an activation that is written out in steps. */
enum { LONGEST_TAIL = 8 };

/* The old nodes after an operation that compute a function of its result alone, up to a `quantize`. Where the
 * result comes in parts, each part gets its own tail, which its tasks can then apply. */
struct tail {
    const struct node *nodes[LONGEST_TAIL];
    int count;
};

struct legaliser {
    struct rebuilder rebuilder;
    const struct compiler *compiler;
    const struct spatial_rules *rules;
    struct pool layers; /* For the operation at hand. */
    const char *fault;  /* Why that cannot be made, unless the rebuilder has a refusal. */
    bool unfolds; /* The convolution at hand gets no task, and has only to become what `unfold` takes. */
    struct map unfolded_filters;
};

/* A convolution that is still to be made, and its tail, which may be NULL. */
struct conv_job {
    struct conv_layer layer;
    const struct tail *tail;
};

/* The array multiplies so many channels by so many int8 filters at once, and fewer take as long. */
static inline int channel_group(const struct legaliser *legaliser) {
    return legaliser->compiler->target->types[ORK_I8].channel_group;
}

static inline int filter_group(const struct legaliser *legaliser) {
    return legaliser->compiler->target->types[ORK_I8].filter_group;
}

static inline struct window_axis *axis_of(struct window *window, int axis) {
    return axis == MAP_HEIGHT ? &window->y : &window->x;
}

static inline int64_t side_of(const struct node *map, int axis) {
    return map->shape.axes[axis].factor;
}

/* Whether the NPU would take longer over so many products with zeros for each of some elements than the host
 * would to move those elements. The second bound is the NPU's work in the time of a further submit. */
static inline bool host_is_quicker(int64_t idle_products_each, int64_t elements) {
    enum { PRODUCTS_FOR_A_MOVE = 2048, PRODUCTS_FOR_A_SUBMIT = 50000000 };
    return idle_products_each >= PRODUCTS_FOR_A_MOVE && idle_products_each > PRODUCTS_FOR_A_SUBMIT / elements;
}

/* After a fault the rewrites stop, and give whatever node they have. */
static inline bool has_stopped(const struct legaliser *legaliser) {
    return legaliser->fault || legaliser->rebuilder.refusal.reason != NOT_REFUSED;
}

/* moves.c */
struct node *stop(struct legaliser *legaliser, const char *fault, struct node *x);
/* Says why the rebuilder's cause could not be made. Gives false. */
bool report_stop(const struct legaliser *legaliser);
struct node *add_tail(struct legaliser *legaliser, const struct tail *tail, struct node *x);
/* A reshape that keeps the batches. `sizes` has the `count` axes after them. */
struct node *reshape_batches(struct legaliser *legaliser, struct node *x, int count, const int64_t *sizes);
/* Adds zeros at each end of an axis, or cuts places off for a negative number. */
struct node *fit_axis(struct legaliser *legaliser, struct node *x, int axis, int64_t before, int64_t after);
/* Room for `count` places to gather from an axis of `x`; NULL, after a fault, if that would be too large.
 */
int32_t *new_places(struct legaliser *legaliser, struct node *x, int axis, int64_t count);
struct node *gather_places(struct legaliser *legaliser, struct node *x, int axis, const int32_t *places,
                           int64_t count);
struct node *repeat_places(struct legaliser *legaliser, struct node *x, int axis, int64_t factor);
/* Leaves the same results with no more stride, dilation and padding than they need. */
struct window_axis tighten_window(struct window_axis window, int64_t input);

/* convolutions.c */
/* A layer without its weights. */
struct conv_layer outline_of(const struct node *conv);
struct spatial_shape shape_of_layer(const struct conv_layer *layer);
int64_t layer_outputs(const struct conv_layer *layer, int axis);
bool is_legal_layer(const struct legaliser *legaliser, const struct conv_layer *layer);
bool is_ready_to_unfold(const struct conv_layer *layer);
struct node *legal_conv(struct legaliser *legaliser, struct conv_job job);

/* splits.c: in two parts each. */
struct node *split_groups(struct legaliser *legaliser, struct conv_job job);
struct node *split_channels(struct legaliser *legaliser, struct conv_job job, int64_t most_channels);
struct node *split_window(struct legaliser *legaliser, struct conv_job job, int axis);
struct node *split_results(struct legaliser *legaliser, struct conv_job job, int axis);
/* Keeps `count` taps along an axis, from `first` on, and the same results' places. */
void keep_taps(struct legaliser *legaliser, struct conv_layer *layer, int axis, int first, int count);

/* strides.c */
/* Space-to-depth: blocks of pixels become channels, and the stride along each axis that is asked for
 * becomes 1. */
struct conv_layer fold_strides(struct legaliser *legaliser, struct conv_layer layer, bool down, bool across);
/* The window that this gives along one axis, but for its padding after. */
struct window_axis folded_window(struct window_axis window);
/* For a depthwise convolution, which space-to-depth would give groups: a stride that a task has, and then
 * only some of its results. */
struct node *stride_in_two_steps(struct legaliser *legaliser, struct conv_job job);
struct node *transpose_by_phases(struct legaliser *legaliser, struct conv_job job);

/* dilation.c */
struct node *remove_dilation(struct legaliser *legaliser, struct conv_job job, int axis);
/* Gathers the places that the taps read into runs, so that no place lies unread between them. */
struct node *gather_taps(struct legaliser *legaliser, struct conv_job job, int axis);

/* pixel_pairs.c. A rewrite of the whole graph, before the others. */
void pair_pixels(const struct compiler *compiler, struct graph *graph);

/* parts.c. Another such rewrite. */
void align_parts(const struct spatial_rules *rules, struct graph *graph);

/* taskless.c */
/* By node id: whether it is a convolution that the chip has no task for, whatever its shape. */
const bool *find_taskless(struct pool *pool, const struct compiler *compiler, const struct graph *graph);
/* A rewrite of the whole graph, after the others. It leaves only convolutions that get a group. */
bool unfold_taskless(const struct compiler *compiler, struct graph *graph);

/* unfold.c. Of an old node that is ready to unfold, or that a task takes. */
struct node *unfold(struct legaliser *legaliser, const struct node *conv);

/* pools.c */
/* A depthwise convolution whose weights are all `weight`, which in int8 is exactly one level. */
struct node *add_up(struct legaliser *legaliser, struct node *x, struct window window, double weight,
                    const struct tail *tail);
/* Each of these takes an old node, and the last three the value of its operand. */
bool is_legal_pool(const struct legaliser *legaliser, const struct node *pool, const struct tail *tail);
struct node *legal_max_pool(struct legaliser *legaliser, const struct node *pool, struct node *x);
struct node *legal_avg_pool(struct legaliser *legaliser, const struct node *pool, struct node *x,
                            const struct tail *tail);
struct node *legal_upsample(struct legaliser *legaliser, const struct node *upsample, struct node *x);

#endif
