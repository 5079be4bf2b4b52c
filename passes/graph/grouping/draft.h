/* What the ways of finding a group share. A `take_` function fills the draft in if it succeeds. */
#ifndef ORK_PASSES_GRAPH_GROUPING_DRAFT_H
#define ORK_PASSES_GRAPH_GROUPING_DRAFT_H

#include "passes/graph/grouping/grouper.h"

/* A group in the making. */
struct group_draft {
    struct grouper *grouper;
    const struct node *result;
    struct spatial_number output;
    struct spatial_group group;
};

/* groups.c */

/* These add to the group's nodes, which must come in their order. The core gives the group its input too. */
void note_node(struct group_draft *draft, const struct node *node);
void note_links(struct group_draft *draft, struct links links);
void note_core(struct group_draft *draft, const struct core *core, struct links links);

/* A last `quantize` is the kernel's own rounding. */
struct links before_rounding(struct links links);
bool set_activation(struct group_draft *draft, struct links links, struct spatial_request *request);
/* The core and an activation, with `output` as the result. */
bool plan_activated(struct group_draft *draft, const struct core *core, struct links links,
                    struct spatial_number output, struct planned_work *planned);
/* A core with weights, which an activation can follow. */
bool find_convolving_core(struct grouper *grouper, const struct node *node, struct core *core);

/* combinations.c */

/* `links` follow an operation on two feature maps. */
bool take_two_maps(struct group_draft *draft, struct links links);

/* intervals.c */

/* An activation whose results matter only from `low` to `high`, and only to a `step`. */
struct rounded_curve {
    struct activation activation;
    double low, high, step;
};

/* Whether nothing but the links uses their source, or any of them but the last. */
bool are_private_links(const struct grouper *grouper, struct links links);
/* Whether they are all that uses a convolution, which the chip cannot leave as sums. */
bool may_need_intervals(const struct grouper *grouper, struct links links);
/* In case the convolution's users get no group: all that they need of it is this curve. */
void offer_intervals(struct grouper *grouper, const struct node *conv, const struct rounded_curve *curve);
bool take_intervals(struct group_draft *draft);

/* two_kernels.c */

bool take_gate(struct group_draft *draft, struct links links);
/* Of a chain that ends in a PReLU, and perhaps its `quantize`. */
bool take_slopes(struct group_draft *draft, const struct chain *chain);

#endif
