/* What the passes share. */
#ifndef ORK_PASSES_COMPILER_H
#define ORK_PASSES_COMPILER_H

#include "ir/graph/range.h"
#include "passes/passes.h"

/* Of a node in a graph that the cut pass has made. */
struct node_piece {
    const struct node *whole; /* The value that it stands for, in the module's graph. */
    bool computes;            /* It does so by that node's operation, and not as a slice or a join. */
    int piece;                /* 0 if it is not cut. */
    int64_t position_offset;
};

struct compiler {
    struct pool *pool;
    struct diag *diag;
    const struct compile_options *options;
    const struct target *target;
    const struct chip *chip;
    struct chip_context *chip_context;
    struct module *module;

    /* What the graph passes found, by node id. */
    const struct graph *graph;
    const int *uses;
    const struct range *ranges;
    const struct numerics *numerics;
    /* For the fallback schedule, which has no tables. Where no driver needs that, it is `numerics`. */
    const struct numerics *fallback_numerics;
    const uint8_t *domains;            /* The address domain of each node's work on the NPU. */
    const struct cache_choice *caches; /* By whole node's id; NULL if no state is packed. */
    const struct node_piece *pieces;   /* NULL unless `graph` is one bucket's, cut into pieces. */
    const struct row_cut *cut;         /* The same. */
    bool may_keep_in_place; /* For rocket, exchanged buffers may get larger arenas that need no copies. */
    bool avoids_ppu;        /* The schedule is for a driver that cannot finish its tasks. */
    bool may_choose_cuts;   /* Without it, only PIPELINE_ON cuts a bucket. */

    /* What one bucket leaves for the next. */
    const struct storage **leaf_storages; /* By whole node's id. Each is made when first needed... */
    const struct weights **ones;          /* ...as are the weights of a sum that is done as a product. */
    const struct storage *blank_records[BLOB_MAX_DOMAINS]; /* The same. */
    struct map tilings;           /* All kernels that are alike share their search. */
    struct map conversion_tables; /* The storage of factors and addends, by their bytes. */
    int64_t task_count;
    VEC(struct arena *) storage_arenas[BLOB_MAX_DOMAINS][ARENA_KIND_COUNT];
    struct arena *work_arenas[BLOB_MAX_DOMAINS][ARENA_KIND_COUNT];
};

static inline const struct node *whole_node(const struct compiler *compiler, const struct node *node) {
    return compiler->pieces ? compiler->pieces[node->id].whole : node;
}

/* The most tasks in a blob. Their words alone take 2 GB. */
enum { MAX_TASKS = 2000000 };

/* An error that smaller sizes or narrower types could mend, as an expression that is false. */
#define REFUSE_SIZE(compiler, span, ...) \
    ((compiler)->module->is_too_large = true, DIAG_FAIL((compiler)->diag, span, __VA_ARGS__))

#endif
