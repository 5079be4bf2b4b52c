/* Runs a graph in floats on many samples at once, one node at a time, so that each weight is read once and
 * only the live values are held. The caller walks the nodes, and may step in at any product. */
#ifndef ORK_COMPILER_CALIBRATE_RUN_H
#define ORK_COMPILER_CALIBRATE_RUN_H

#include "compiler/blas.h"
#include "compiler/calibrate/samples.h"

/* The share of all the work that one walk over a graph is. */
struct progress_span {
    void (*report)(void *user, double fraction); /* Or NULL. */
    void *user;
    double start;
    double end;
};

struct run_context {
    const struct blas *blas;
    struct diag *diag;
    struct progress_span progress;
};

/* What the runs of one walk share. */
struct walk {
    struct pool pool;
    struct run_context context;
    const struct graph *graph;     /* From graph_for_samples. */
    const struct node *projection; /* A language model's last product, or NULL. */
    struct walk_node *nodes;       /* By node id. */
    VEC(struct sample_run *) runs;
    int64_t resident_bytes;
};

struct walk_node {
    bool is_needed;  /* It has a value, and the walk visits it. */
    bool varies;     /* From sample to sample. Otherwise all of them share one copy of it. */
    bool is_logits;  /* It is the projection or comes from it, and so is too large to compute for all. */
    size_t last_use; /* The id after which its value is dropped, or SIZE_MAX for never. */
};

struct sample_run {
    struct walk *walk;
    struct samples samples;
    /* Or NULL. A run with a base holds only the values that differ from the base's. */
    const struct sample_run *base;
    struct run_value *values; /* By node id. */
};

void walk_start(struct walk *walk, const struct graph *graph, const struct samples *samples,
                const struct run_context *context);
void walk_finish(struct walk *walk);

struct sample_run *walk_add_run(struct walk *walk, struct samples samples);
/* A run that is the same as `base`, until run_multiply gives one of its products another weight. */
struct sample_run *walk_add_branch(struct walk *walk, const struct sample_run *base);

/* The next four return false, with a message, if a node cannot be computed or there is no room for it. */

/* Calls `visit` for each needed node in turn, and drops the values that no later node reads. */
bool walk_nodes(struct walk *walk, bool (*visit)(void *user, const struct node *node), void *user);
/* Computes the node in every run. */
bool walk_evaluate(struct walk *walk, const struct node *node);
bool run_evaluate(struct sample_run *run, const struct node *node);
/* Computes a LINEAR that the walk samples, perhaps again, with this matrix of [N, K] for its weight. */
bool run_multiply(struct sample_run *run, const struct node *linear, const struct tensor_data *filters);

/* Whether the rows of a LINEAR come from the samples, and are computed for all of them. */
bool walk_samples_product(const struct walk *walk, const struct node *linear);
/* Whether the run has a value of its own for the node. */
bool run_holds(const struct sample_run *run, const struct node *node);
/* A float value, with the rows of one sample after those of another. */
struct matrix run_rows(const struct sample_run *run, const struct node *node);

#endif
