/* What the passes share. */
#ifndef ORK_PASSES_COMPILER_H
#define ORK_PASSES_COMPILER_H

#include "passes/graph/rewrite.h"
#include "passes/passes.h"

/* How a product's operands and sums are represented. */
struct product_types {
    ork_type feature, sums;
    int row_levels; /* A float row is quantised to this many levels each side of 0; or 0. */
    bool nibbles;   /* An int8 row goes in as two int4 rows. */
    bool direct;    /* The NPU writes the result itself, rather than sums that the host finishes. */
};

/* A product with its bias, activation and `quantize`, done in the DPU's output stage. */
struct requantisation {
    const struct node *product, *activation;
    const struct table *table;
    int shift;
    struct storage *channels;
};

/* A node of the passes' copy of the graph, and what they have learnt about it. */
struct facts {
    struct node node;
    int uses;
    struct range magnitude; /* Worked out only where an activation needs it. */
    bool absorbed;          /* Into a later node's requantisation. */
    struct storage *storage;
    struct weights *packings[2]; /* Of a weight, by right_is_kn. */
    struct weights *weights;     /* Of a LINEAR, and of a sum done as a product with ones. */
    struct storage *bias;        /* Of a LINEAR that adds it on the NPU. */
    struct product_types types;
    struct requantisation *requantisation;
};

static inline struct facts *facts_of(const struct node *node) {
    return (struct facts *)node;
}

struct compiler {
    struct pool *pool;
    struct diag *diag;
    const struct compile_options *options;
    const struct target *target;
    struct graph graph;
    struct program *program;
    VEC(struct float_table *) float_tables; /* Each is made once, so that its users can share a job. */
    VEC(struct arena *) storage_arenas[ARENA_KIND_COUNT];
    struct arena *work_arenas[ARENA_KIND_COUNT]; /* The last schedule's. */
    struct tiling_memo *memo;
    int64_t task_count;
};

/* On the graph, once. */
bool quantise(struct compiler *compiler);

/* On each schedule, largest first. */
bool place(struct compiler *compiler, struct schedule *schedule);
bool lower(struct compiler *compiler, struct schedule *schedule);
bool fuse(struct compiler *compiler, struct schedule *schedule);
bool tile(struct compiler *compiler, struct schedule *schedule);
bool choose_layouts(struct compiler *compiler, struct schedule *schedule);
bool assign_steps(struct compiler *compiler, struct schedule *schedule);
bool allocate_arenas(struct compiler *compiler, struct schedule *schedule);

/* Adds the empty schedules to the program. */
void build_ladder(struct compiler *compiler);

/* Whether derived forms and fusion are both allowed. */
static inline bool may_derive(const struct compiler *compiler) {
    return compiler->options->optimise && !compiler->options->recorded_only;
}

struct storage *new_storage(struct compiler *compiler, enum blob_arena_kind kind, int64_t bytes,
                            struct span span);
/* Without data; the caller adds that. */
struct weights *new_weights(struct compiler *compiler, enum rk3588_precision precision, int64_t kernels,
                            int64_t channels, struct span span);
/* Gives constant weights their storage, in as many parts as it takes for each to fit an arena. */
void store_weights(struct compiler *compiler, struct weights *weights);
int64_t weight_arena_bytes(const struct target *target);
/* Checks that the NPU's arenas, of `bytes` in all, fit its address window. */
bool check_window(struct compiler *compiler, int64_t bytes);

/* Sorts the operations into alternating phases on the host and the NPU, each as early as it can be. */
void order_phases(struct compiler *compiler, struct schedule *schedule);
/* Lets buffers take the place of others within a submit of several lanes. */
void recycle_within_submit(struct pool *pool, const struct step *step);
void fuse_host(struct compiler *compiler, struct schedule *schedule);

#endif
