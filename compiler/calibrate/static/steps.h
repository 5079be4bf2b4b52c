/* The steps of static calibration, and what they know of each value. */
#ifndef ORK_COMPILER_CALIBRATE_STATIC_STEPS_H
#define ORK_COMPILER_CALIBRATE_STATIC_STEPS_H

#include "compiler/calibrate/static/static.h"
#include "compiler/calibrate/static/statistics.h"
#include "ir/graph/conv_weights.h"

/* How a node could take part in an int8 network. */
enum role {
    ROLE_NONE,
    ROLE_CONVOLUTION,
    ROLE_LINK,       /* Of a chain of element-wise operations on one value, which is one activation. */
    ROLE_ARITHMETIC, /* A sum, a difference or a product of maps, an average, a batch norm or a PReLU. */
    ROLE_MOVE,       /* Its result has its operands' integers, and so their scale. */
};

struct map_value {
    /* These follow from the graph alone. */
    enum role role;
    int uses;
    const struct node *root; /* Where a link's chain starts; otherwise the node itself. */
    bool in_chain;           /* It is only a step towards the end of a chain, and is never stored. */
    bool near_convolution;   /* It could become int8. */

    struct map_statistics *statistics; /* NULL if it is never int8. */
    double *gains;              /* For each channel: how much an error's square counts in the outputs. */
    const char *spoilt;         /* Why a convolution cannot read it in int8; or NULL. */
    const char *spoilt_weights; /* The same of a convolution's weights. */
    struct filter_levels levels;
    const float *biases; /* Those that suit the levels. */

    /* The plan. */
    bool in_int8;      /* It is computed from int8 operands. */
    bool is_quantised; /* It is stored as int8. */
    bool is_exit;      /* No int8 convolution reads it, however indirectly. */
    struct quantisation quantisation;
    double error; /* The relative error that this adds. */
};

struct network {
    struct graph *graph;
    const struct spatial_rules *rules;
    struct pool scratch;
    struct map_value *values; /* By node id. */
};

static inline struct map_value *value_of(const struct network *network, const struct node *node) {
    return &network->values[node->id];
}

/* The operand at that place, if it is one of the feature maps that the node works on; otherwise NULL. */
static inline struct node *map_operand(const struct node *node, int place) {
    struct node *operand = place <= OPERAND_Y ? node->operands[place] : NULL;
    return operand && !operand->is_constant ? operand : NULL;
}

/* roles.c */
void find_roles(struct network *network);

/* gains.c. It needs the statistics. */
void find_gains(struct network *network);

/* filters.c. Gives a convolution its levels and biases, and returns the relative error of its result. */
double round_filters(struct network *network, const struct node *conv);

/* plan.c. Decides what is int8. Nothing that is spoilt is. */
void plan_network(struct network *network);

/* ranges.c. Gives each quantised value of the plan its scale and zero point. */
void choose_ranges(struct network *network);

/* rewrite.c. Carries the plan out. */
void rewrite_network(struct network *network, rounded_constants *rounded);

#endif
