/* What the quantise pass decides for the nodes whose values the NPU keeps as feature maps. */
#ifndef ORK_IR_SCHEDULE_MAP_PLAN_H
#define ORK_IR_SCHEDULE_MAP_PLAN_H

#include "ir/graph/graph.h"
#include "ir/schedule/globals.h"
#include "ir/schedule/spatial_work.h"

/* What becomes one spatial kernel in each shape bucket. */
struct planned_work {
    const struct spatial_work *work;
    const struct storage *weights, *records; /* Either may be NULL. */
};

/* Each upsampling makes at least four times the pixels, so these fill any arena. */
enum { MOST_SPREADS = 16 };

/* The work that rounds a result to 256 levels, `step` apart, and saturates outside them. */
struct result_interval {
    struct planned_work planned;
    float step;
};

/* Nodes that the NPU computes together, from one feature map or two. */
struct spatial_group {
    const struct node *input;
    const struct node *operand; /* Or NULL. */
    /* An operand of one pixel goes through these in turn, which repeat it over the whole map. */
    struct planned_work spreads[MOST_SPREADS];
    int spread_count;
    /* If `first` has work, it reads the input, and `last` reads its result. Only `last` has the operand. */
    struct planned_work first, last;
    /* If `last` is for the PPU: what does the same without it. With no work here, the host has to. */
    struct planned_work without_ppu;
    bool is_unfinished; /* The result has another type than its node. */
    /* Any intervals lie end to end from `lowest` on, and the host adds their results up. `last` then repeats
     * the work of the lowest. */
    VEC(struct result_interval) intervals;
    float lowest;
    /* For the report: the nodes in their order, without casts, and how many of them `first` computes. */
    VEC(const struct node *) nodes;
    size_t nodes_of_first;
};

enum map_role {
    MAP_ABSORBED, /* The groups or the concatenation that need it compute it on their way. */
    MAP_COMPUTED, /* It is the result of a group. */
    MAP_RANGE,    /* It is some channels of another map, as they lie. */
    MAP_JOINED,   /* It is a concatenation, whose parts are written in their places or copied there. */
};

/* The channels of a node's value from `first` on. */
struct map_place {
    const struct node *node;
    int64_t first;
    bool is_in_pair; /* The channels are not its value's, but those of the pair that its group reads. */
};

/* It takes a map's channels to their place in a concatenation, which starts at channel `first` of that. */
struct channel_copy {
    struct map_place from;
    int64_t first;
    struct planned_work planned;
};

struct map_plan {
    enum map_role role;
    const struct spatial_group *group; /* Of MAP_COMPUTED. */
    /* Of MAP_RANGE: the map that it is a part of. Of MAP_COMPUTED and MAP_JOINED: the outermost concatenation
     * or the pair that it is written into, or else the node itself. */
    struct map_place place;
    VEC(struct channel_copy) copies; /* Of MAP_JOINED: the parts that are not written in their places. */
    /* A copy of a map of this size, or no work. It takes a pool to its place if the host has had to compute
     * it, the operands to their pair if they are not written there, or a result that `writes_apart` to its
     * place. */
    struct planned_work copy;
    bool writes_apart; /* Its tasks would read their own place, among the channels that the chip adds. */
};

/* The type of the elements that the work writes. */
static inline ork_type result_type_of(const struct spatial_work *work) {
    return work->sum_scales ? ORK_I32 : work->shape.type;
}

/* Whether the NPU leaves the node's own elements, rather than something for the host to finish. */
static inline bool lies_in_map(const struct map_plan *plan) {
    if (!plan || plan->role == MAP_ABSORBED) return false;
    return plan->role != MAP_COMPUTED || !plan->group->is_unfinished;
}

void map_plan_print(const struct node *node, const struct map_plan *plan, FILE *stream);

#endif
