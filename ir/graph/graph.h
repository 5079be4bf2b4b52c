/* The graph says what is computed: values in SSA form, each with a type and a shape, in source order.
 * ops.h lists the operations, and builder.h is the way to make a graph. */
#ifndef ORK_IR_GRAPH_GRAPH_H
#define ORK_IR_GRAPH_GRAPH_H

#include "base/diag.h"
#include "base/type.h"
#include "ir/graph/data.h"
#include "ir/graph/ops.h"
#include "ir/graph/window.h"

enum { MAX_DIMS = 4, NO_DIM = -1 };

/* Far more than any model has, and few enough that a runaway loop is refused within a second. */
enum { MAX_NODES = 500000 };

/* Of any one value, with every dim at its bound. */
#define MAX_ELEMENTS INT32_MAX

/* `factor`, times the dim if there is one. */
struct extent {
    int64_t factor;
    int dim;
};

/* Rank 0 is one element. */
struct shape {
    int rank;
    struct extent axes[ORK_MAX_RANK];
};

/* What the integers of a value stand for. With `type` and `shape` it makes up the value's type. */
struct quantisation {
    /* Of an i8 value from `quantize`, or a weight folded from one, which stands for its integers, less
     * `zero_point`, times this; otherwise 0. */
    float scale;
    int32_t zero_point; /* The integer that stands for 0. */
    /* Of a quantised weight, whose scales the compiler chooses: how many channels share one. It is a multiple
     * of 32, or 0 for all of them. */
    int64_t group;
};

static inline bool quantisation_equal(struct quantisation a, struct quantisation b) {
    return a.scale == b.scale && a.zero_point == b.zero_point && a.group == b.group;
}

struct node {
    enum op_kind op;
    size_t id; /* Its index in the graph; operands have lower ones. */
    struct node *operands[MAX_OPERANDS];
    ork_type type;
    struct shape shape;
    struct quantisation quantisation;
    /* Of a state that is a ring, and of a store to one: how many positions it has. Its shape has fewer rows,
     * and position p lies in row p % rows. Otherwise 0. */
    int64_t ring_positions;
    bool is_constant; /* It comes from weights and numbers alone, and has no dim. */
    const char *name; /* What the source first bound it to, or NULL. */
    struct span span;
    const struct node *origin; /* In a copy of a graph, the original's node that this one stands for. */
    const char *kept_in_fp16;  /* Of a convolution: why calibration did not quantise it; or NULL. */
    union {
        /* An integer type with float data is quantised, and is only a LINEAR's right, a CONV's weights or an
         * EMBED's table. */
        struct {
            const struct tensor_data *data;
        } weight;
        double number; /* NUMBER's value; BOUND's limit. */
        struct {
            bool right_is_kn;      /* [K, N], as for `@`, rather than [N, K]. */
            ork_type activation;   /* What a float input to an integer weight becomes: ORK_I8 or ORK_I4. */
            bool names_activation; /* The program chose that type; it is not just the default. */
            bool takes_halves;     /* Set by the passes: the chip takes the input in f16 instead. */
        } product;
        struct {
            float epsilon;
            int64_t segment; /* Set by the passes: normalise each run of this many columns. 0 for the whole
                                row. */
        } norm;
        struct {
            int64_t head;
            bool adjacent;
            int64_t rotary;  /* Only so many elements of each head turn; 0 for all. */
            float magnitude; /* It multiplies those; 0 for 1. */
        } rope;              /* Positions count along the second-last axis. */
        struct {
            int64_t block;
            bool transposed;
        } hadamard;
        struct {
            int axis;
            int64_t start;     /* SLICE only; negative, from the run-time end, only on an axis with a dim. */
            bool start_scales; /* SLICE only: `start` is times the dim of the result's axis. */
            int64_t step;      /* STRIDED_SLICE only, which has a `start` too. */
        } along;               /* Of each op that works along an axis. */
        struct {
            int32_t before[ORK_MAX_RANK], after[ORK_MAX_RANK];
            bool is_filler; /* What it adds meets only weights of 0, so any finite values will do. */
        } pad;
        int permutation[ORK_MAX_RANK];
        /* q, k and v have equal leading axes. The mask broadcasts to [..., heads, queries, keys], and has
         * either all of the leading axes or none. */
        struct {
            int64_t head;
            float scale;
            int64_t window; /* These two are 0 for none. */
            float softcap;
        } attention;
        struct {
            struct window window; /* A convolution's padding may be negative. A pool has nothing else. */
            int64_t groups;
            bool transposed;
            bool wide_sums; /* The result is f32. `legalise` sets it on the parts of an int8 sum. */
        } spatial;
        struct {
            int y, x;
        } upsample;
    };
};

struct dim {
    const char *name;
    int64_t bound;
    /* Nobody sets a capped dim. Its value is that of the earlier dim `source` plus `added`, or `bound` if
     * that is less. */
    bool is_capped;
    int source;
    int64_t added;   /* Of a size such as T + 1, whose bound is as far past its source's. */
    int64_t skipped; /* Only the cut pass sets this. It is first taken from the source's value. */
};

struct output {
    const char *name;
    struct node *value; /* Of a state, as it is at that point in the source. */
    struct span span;
};

struct meta {
    const char *key, *value;
};

/* In the form of runtime/text/vocabulary_format.h. The size is 0 if there is none. */
struct packed_vocabulary {
    const void *bytes;
    size_t size;
};

struct graph {
    struct pool *pool;
    VEC(struct node *) nodes;
    VEC(struct output) outputs;
    VEC(struct meta) meta;
    struct packed_vocabulary vocabulary;
    struct dim dims[MAX_DIMS];
    int dim_count; /* Of those that a caller sets. Any capped ones follow them. */
};

/* `annotate`, unless it is NULL, appends a pass's findings to a node's line. It writes the space before them.
 */
void graph_print(const struct graph *graph, FILE *stream,
                 void (*annotate)(const void *user, const struct node *node, FILE *stream), const void *user);
/* Reports a broken invariant as an internal error that names `after`. */
bool graph_verify(const struct graph *graph, struct diag *diag, const char *after);

/* Gives each capped dim its value, from those of the others. */
void graph_cap_dims(const struct graph *graph, int64_t dims[MAX_DIMS]);
/* The first dim that is not in use, or NO_DIM. */
int graph_free_dim(const struct graph *graph);

bool extent_equal(struct extent a, struct extent b);
bool shape_equal(const struct shape *a, const struct shape *b);
/* The size that it has with every dim at 1. */
int64_t extent_least(const struct graph *graph, struct extent extent);
/* A size as a multiple of a dim to which nothing is added, and a constant after that. */
struct extent extent_base(const struct graph *graph, struct extent extent);
int64_t extent_addend(const struct graph *graph, struct extent extent);
/* False if the sum needs a dim that the graph does not have; builder_extent_plus can add that. */
bool extent_plus(const struct graph *graph, struct extent extent, int64_t count, struct extent *sum);
int64_t extent_at(struct extent extent, const int64_t dims[MAX_DIMS]);
int64_t shape_count_at(const struct shape *shape, const int64_t dims[MAX_DIMS]);
bool shape_is_constant(const struct shape *shape);
/* NumPy's rule; false if the shapes do not broadcast together. */
bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *result);
/* The first `rank` axes. */
struct shape shape_leading(const struct shape *shape, int rank);
struct shape shape_without_axis(const struct shape *shape, int axis);
/* Whether both have `axis`, and agree in all the others. */
bool shape_equal_off_axis(const struct shape *a, const struct shape *b, int axis);
/* With every dim at its bound; past MAX_ELEMENTS it gives MAX_ELEMENTS + 1. */
int64_t shape_largest_count(const struct graph *graph, const struct shape *shape);
/* Whether the shapes have equal counts, and each dim is the leading factor of an axis at the same place. */
bool shape_can_become(const struct shape *from, const struct shape *to);
/* Whether `length` elements from `start` on lie inside an axis for every run-time value of the dims. */
bool slice_fits(const struct graph *graph, struct extent axis, int64_t start, struct extent length);

static inline struct extent constant_extent(int64_t size) {
    return (struct extent){size, NO_DIM};
}

/* Axis -1 is the last. */
static inline struct extent axis_from_end(const struct shape *shape, int axis) {
    return shape->axes[shape->rank + axis];
}

static inline struct extent slice_start(const struct node *slice) {
    int dim = slice->along.start_scales ? slice->shape.axes[slice->along.axis].dim : NO_DIM;
    return (struct extent){slice->along.start, dim};
}

static inline bool has_axis(const struct shape *shape, int axis) {
    return axis >= 0 && axis < shape->rank;
}

static inline int64_t pad_width(const struct node *pad, int axis) {
    return (int64_t)pad->pad.before[axis] + pad->pad.after[axis];
}

/* Integers or bools that stand for themselves. */
bool node_is_plain_integers(const struct node *node);

static inline bool node_is_product(const struct node *node) {
    return node->op == OP_LINEAR || node->op == OP_MATMUL;
}

/* The axes of a feature map, and also of a convolution's weights, which have a filter in each batch. */
enum { MAP_BATCH, MAP_HEIGHT, MAP_WIDTH, MAP_CHANNELS, MAP_RANK };

static inline int64_t map_height(const struct node *map) {
    return map->shape.axes[MAP_HEIGHT].factor;
}

static inline int64_t map_width(const struct node *map) {
    return map->shape.axes[MAP_WIDTH].factor;
}

static inline int64_t map_channels(const struct node *map) {
    return map->shape.axes[MAP_CHANNELS].factor;
}

/* One filter for each channel, which reads that channel alone. With one channel it counts as direct. */
static inline bool conv_is_depthwise(const struct node *conv) {
    int64_t groups = conv->spatial.groups;
    return groups > 1 && groups == map_channels(conv) && groups == map_channels(conv->operands[CONV_INPUT]);
}

/* What one count of a product's sum stands for, by the scales that `quantize` gave its sides; 1 without any.
 */
double product_sum_scale(const struct node *product);

/* The type of a MATMUL's right side, once floats are narrowed for the NPU. */
ork_type matmul_right_type(const struct node *matmul);

/* Whether the NPU takes this f32 or bf16 operand in f16, in a way that lets the host scale its rows to fit
 * and undo that on the sums. */
bool narrows_with_row_scales(const struct node *user, int operand);

static inline bool node_has_trait(const struct node *node, unsigned traits) {
    return op_infos[node->op].traits & traits;
}

/* A state as it was declared, or after a store. Both lie in the same memory. */
static inline bool node_is_state(const struct node *node) {
    return node->op == OP_STATE || node->op == OP_STORE;
}

/* A state's first axis as a program sees it: a ring has more positions than rows. */
static inline int64_t state_positions(const struct node *state) {
    return state->ring_positions ? state->ring_positions : state->shape.axes[0].factor;
}

static inline int64_t rope_pairs(const struct node *rope) {
    return (rope->rope.rotary ? rope->rope.rotary : rope->rope.head) / 2;
}

/* By node id: whether it is an AS_WEIGHT, or goes into the making of one. */
const bool *find_weight_makers(struct pool *pool, const struct graph *graph);

/* A float tensor that is declared i8 or i4, or an AS_WEIGHT. */
bool node_is_quantised_weight(const struct node *node);

/* As a message calls a constant: the name of a weight's tensor, or "slice of" that. */
const char *constant_label(struct pool *pool, const struct node *constant);

/* "4 * M", "[M, 64]" and "f16[M, 64]" */
const char *extent_text(const struct graph *graph, struct extent extent);
const char *shape_text(const struct graph *graph, const struct shape *shape);
const char *node_type_text(const struct graph *graph, const struct node *node);

#endif
