/* What the files that group nodes share. */
#ifndef ORK_PASSES_GRAPH_GROUPING_GROUPER_H
#define ORK_PASSES_GRAPH_GROUPING_GROUPER_H

#include "ir/chip_spatial.h"
#include "passes/compiler.h"
#include "passes/graph/maps/maps.h"

/* The kind of feature map that a value comes from by element-wise work and moves of channels. */
enum map_lineage { FROM_HOST, FROM_F16_MAP, FROM_INT8_MAP };

/* Each interval runs the whole convolution, so with more a matrix product would be quicker. */
enum { MOST_INTERVALS = 8 };

/* As in `struct spatial_group`. */
struct interval_steps {
    float lowest, steps[MOST_INTERVALS];
    int count;
};

struct grouper {
    const struct compiler *compiler;
    struct pool scratch;
    enum map_lineage *lineages;              /* By node id. */
    struct map_plan **plans;                 /* By node id; NULL for a node that is not on the NPU. */
    const struct interval_steps **intervals; /* By node id: those that would do for a convolution's users. */
    bool has_table;                          /* Some work has been planned with one. */
    struct map constants;                    /* The storage of packed bytes, by those bytes. */
    const char *refusal;                     /* The chip's latest. */
    struct span span;                        /* Of the node that is being planned. */
};

static inline bool is_quantised_map(const struct node *node) {
    return node->type == ORK_I8 && node->quantisation.scale != 0;
}

/* Whether a kernel could leave the value in a feature map, for another to read. */
static inline bool could_be_map(const struct grouper *grouper, const struct node *node) {
    enum map_lineage lineage = grouper->lineages[node->id];
    return is_quantised_map(node) ? lineage == FROM_INT8_MAP
                                  : node->type == ORK_F16 && lineage == FROM_F16_MAP;
}

static inline struct map_plan *add_plan(struct grouper *grouper, const struct node *node,
                                        struct map_plan plan) {
    grouper->plans[node->id] = POOL_NEW(grouper->compiler->pool, struct map_plan);
    *grouper->plans[node->id] = plan;
    return grouper->plans[node->id];
}

/* chains.c: element-wise functions of one value. */

/* Longer than any activation that is written out in steps, with a `quantize` and a cast after each. */
enum { MOST_LINKS = 32 };

/* Nodes that compute a function of `source` alone, the last of them first. */
struct links {
    const struct node *const *nodes;
    int count;
    const struct node *source;
};

/* The links that lead to a node, as far back as no other user needs them stored. */
struct chain {
    const struct node *nodes[MOST_LINKS];
    /* Each value that the node is a function of, from the node itself back, with its number of links. */
    struct {
        const struct node *node;
        int links;
    } sources[MOST_LINKS + 1];
    int source_count;
    bool may_absorb_start; /* A group may compute the earliest source too. */
};

static inline struct links links_from(const struct chain *chain, int source) {
    return (struct links){chain->nodes, chain->sources[source].links, chain->sources[source].node};
}

static inline struct links all_links(const struct chain *chain) {
    return links_from(chain, chain->source_count - 1);
}

/* A cast that keeps the real value. */
bool is_float_cast(const struct node *node);
/* The first value of that type that `node` is a cast of, or is itself; otherwise NULL. */
const struct node *uncast(const struct node *node, ork_type type);
/* Without `is_private`, the group has to leave the node itself to its other users. */
void find_chain(const struct grouper *grouper, const struct node *node, bool is_private, struct chain *chain);

/* How finely the values on each side of an activation are rounded. */
struct activation_steps {
    bool input_has_levels; /* It is int8, so a table is exact even for a curve with steps. */
    double output_step;    /* 0 for floats. */
};

/* False if the links round in a way that no table would follow. The result points into `links`. */
bool find_activation(struct grouper *grouper, struct links links, struct activation_steps steps,
                     struct activation *activation);
/* The curve activation(x) / x. */
struct activation gate_of(struct grouper *grouper, const struct activation *activation);
/* Whether a value may go unrounded, or be rounded otherwise, and the result still be right to a count. */
bool is_fine_step(double step, double output_step);

/* requests.c: what the chip is asked. */

struct spatial_number number_of(const struct node *node);

/* A request with all but its activations, its operand and its output. */
struct core {
    struct spatial_request request;
    const struct node *input;
    const struct node *nodes[2]; /* The second may be NULL. */
};

/* It passes `input` on. */
struct core plain_core(const struct node *input);
/* Of a convolution, a pool or an upsampling. */
struct core spatial_core(struct grouper *grouper, const struct node *node);
/* An average pool as a depthwise convolution. */
struct core averaging_core(struct grouper *grouper, const struct node *pool);
/* Arithmetic with a constant for each channel, as a depthwise convolution of one pixel. */
bool find_affine_core(struct grouper *grouper, const struct node *node, struct core *core);
/* The same for the node's first operand times these factors. */
bool make_scaling_core(struct grouper *grouper, const struct node *node, float *factors, struct core *core);
/* One value for each channel of the map, or NULL if the node is not such a constant. */
float *read_for_channels(struct pool *pool, const struct node *constant, const struct node *map);
/* A depthwise convolution as a direct one, whose other weights are 0. */
void make_direct(struct grouper *grouper, struct spatial_request *request);
/* Quick, since it packs nothing. */
bool chip_takes(struct grouper *grouper, const struct spatial_request *request);
bool plan_work(struct grouper *grouper, const struct spatial_request *request, struct planned_work *planned);

/* spreads.c */

/* Plans the kernels that repeat one pixel over a map of that size, and gives their number; 0 if there are
 * none, or the host is quicker. The last may write up to three pixels more. */
int plan_spreads(struct grouper *grouper, const struct node *pixel, struct map_size size,
                 struct planned_work spreads[MOST_SPREADS]);

/* groups.c */

/* The largest group that ends in the node, or NULL. */
const struct spatial_group *find_group(struct grouper *grouper, const struct node *node);

/* channels.c: slices and concatenations of channels. */

/* A reshape that only cuts a map's pixels into other rows, and so leaves its bytes as they are. */
bool keeps_pixels(const struct node *node);

struct channel_planner;
struct channel_planner *begin_channels(struct grouper *grouper);
/* Takes each node in turn, once its operands' plans and its own group are final. Returns the reason why a
 * slice or a concatenation of a map is left to the host, or NULL. */
const char *plan_channels(struct channel_planner *planner, const struct node *node);
/* Fails, with an error, if the chip cannot make a copy that is needed. */
bool finish_channels(struct channel_planner *planner);

#endif
