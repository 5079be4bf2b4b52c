/* The graph says what is computed: values in SSA form, each with a type and a shape, in source order. */
#ifndef ORK_IR_GRAPH_GRAPH_H
#define ORK_IR_GRAPH_GRAPH_H

#include "base/diag.h"
#include "base/type.h"
#include "ir/graph/data.h"

enum { MAX_DIMS = 4, NO_DIM = -1, MAX_OPERANDS = 5 };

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

enum op_traits {
    TRAIT_ELEMENTWISE = 1, /* Floats only; operands broadcast to the result and may be of any float type. */
    TRAIT_ROWWISE = 2,     /* Floats only; each row of the result comes from that row of operand 0. */
    TRAIT_MOVES = 4,       /* Only moves elements: operands have the result's type and scale. */
};

/* An optional operand is NULL when absent. A position is one i32; an id is an i32. */
#define GRAPH_OPS(X) /* id, spelling, operands, traits */                                                   \
    X(INPUT, "input", 0, 0)                                                                                 \
    X(WEIGHT, "weight", 0, 0)                                                                               \
    X(STATE, "state", 0, 0)                                                                                 \
    X(NUMBER, "number", 0, 0) /* f32, rank 0 */                                                             \
    X(LINEAR, "linear", 3, 0) /* x, a WEIGHT of rank 2, optional float bias [N] */                          \
    X(MATMUL, "matmul", 2, 0) /* Any other product: ranks of 2 or more; both float, or both i8 or i4 */     \
    X(ADD, "add", 2, TRAIT_ELEMENTWISE)                                                                     \
    X(SUBTRACT, "subtract", 2, TRAIT_ELEMENTWISE)                                                           \
    X(MULTIPLY, "multiply", 2, TRAIT_ELEMENTWISE)                                                           \
    X(DIVIDE, "divide", 2, TRAIT_ELEMENTWISE)                                                               \
    X(MIN, "min", 2, TRAIT_ELEMENTWISE)                                                                     \
    X(MAX, "max", 2, TRAIT_ELEMENTWISE)                                                                     \
    X(NEGATE, "negate", 1, TRAIT_ELEMENTWISE)                                                               \
    X(RELU, "relu", 1, TRAIT_ELEMENTWISE)                                                                   \
    X(SILU, "silu", 1, TRAIT_ELEMENTWISE)                                                                   \
    X(GELU, "gelu", 1, TRAIT_ELEMENTWISE)                                                                   \
    X(GELU_TANH, "gelu_tanh", 1, TRAIT_ELEMENTWISE)                                                         \
    X(SIGMOID, "sigmoid", 1, TRAIT_ELEMENTWISE)                                                             \
    X(TANH, "tanh", 1, TRAIT_ELEMENTWISE)                                                                   \
    X(EXP, "exp", 1, TRAIT_ELEMENTWISE)                                                                     \
    X(SQRT, "sqrt", 1, TRAIT_ELEMENTWISE)                                                                   \
    X(RSQRT, "rsqrt", 1, TRAIT_ELEMENTWISE)                                                                 \
    X(RMSNORM, "rmsnorm", 2, TRAIT_ROWWISE)     /* x, gain */                                               \
    X(LAYERNORM, "layernorm", 3, TRAIT_ROWWISE) /* x, gain, shift */                                        \
    X(L2NORM, "l2norm", 1, TRAIT_ROWWISE)                                                                   \
    X(SOFTMAX, "softmax", 1, TRAIT_ROWWISE)                                                                 \
    X(ROPE, "rope", 3, TRAIT_ROWWISE) /* x, position, an f32 WEIGHT of each pair's frequency */             \
    X(SUM, "sum", 1, 0)                                                                                     \
    X(MEAN, "mean", 1, 0)                                                                                   \
    X(RESHAPE, "reshape", 1, TRAIT_MOVES)                                                                   \
    X(TRANSPOSE, "transpose", 1, TRAIT_MOVES)                                                               \
    X(SLICE, "slice", 1, TRAIT_MOVES)                                                                       \
    X(CONCAT, "concat", 2, TRAIT_MOVES)                                                                     \
    X(CAST, "cast", 1,                                                                                      \
      0) /* To a float type it applies the operand's scale; to an integer type it drops it. */              \
    X(EMBED, "embed", 2, 0)         /* table of rank 2, ids */                                              \
    X(STORE, "store", 3, 0)         /* the STATE or its latest STORE, rows, position; it writes in place */ \
    X(ATTENTION, "attention", 5, 0) /* q, k, v, optional position, optional mask */                         \
    X(QUANTIZE, "quantize", 1, 0)                                                                           \
    X(BOUND, "bound", 1, 0)

#define GRAPH_OP_ENUM(id, spelling, operands, traits) OP_##id,
enum op_kind { GRAPH_OPS(GRAPH_OP_ENUM) OP_COUNT };

struct op_info {
    const char *name;
    int operands;
    unsigned traits;
};

extern const struct op_info op_infos[OP_COUNT];

struct node {
    enum op_kind op;
    size_t id; /* Its index in the graph; operands have lower ones. */
    struct node *operands[MAX_OPERANDS];
    ork_type type;
    struct shape shape;
    float scale;      /* Of an i8 value from `quantize`; otherwise 0. */
    const char *name; /* What the source first bound it to, or NULL. */
    struct span span;
    union {
        /* An integer type with float data is quantised, and is only ever operand 1 of a LINEAR. */
        struct {
            const struct tensor_data *data;
            int64_t group; /* Channels that share a scale: a multiple of 32, or 0 for all of them. */
        } weight;
        double number; /* NUMBER's value; BOUND's limit. */
        struct {
            bool right_is_kn;    /* [K, N], as for `@`, rather than [N, K]. */
            ork_type activation; /* What a float input to an integer weight becomes: ORK_I8 or ORK_I4. */
        } product;
        struct {
            float epsilon;
            int64_t segment; /* Set by the passes: normalise each run of this many columns. 0 for the whole
                                row. */
        } norm;
        struct {
            int64_t head;
            bool adjacent;
        } rope; /* Positions count along the second-last axis. */
        struct {
            int axis;
            int64_t start;     /* SLICE only; negative, from the run-time end, only on an axis with a dim. */
            bool start_scales; /* SLICE only: `start` is times the axis's dim. */
        } along;               /* SUM, MEAN, SLICE, CONCAT */
        int permutation[ORK_MAX_RANK];
        /* q, k and v have equal leading axes. The mask broadcasts to [..., heads, queries, keys], and has
         * either all of the leading axes or none. */
        struct {
            int64_t head;
            float scale;
        } attention;
    };
};

struct dim {
    const char *name;
    int64_t bound;
};

struct output {
    const char *name;
    struct node *value; /* Of a state, as it is at that point in the source. */
    struct span span;
};

struct meta {
    const char *key, *value;
};

struct graph {
    struct pool *pool;
    VEC(struct node *) nodes;
    VEC(struct output) outputs;
    VEC(struct meta) meta;
    struct dim dims[MAX_DIMS];
    int dim_count;
};

/* Appends a node without operands or attributes. */
struct node *graph_add(struct graph *graph, enum op_kind op, ork_type type, struct shape shape,
                       struct span span);
/* The last node must use nothing from `other` on. */
void graph_move_last_before(struct graph *graph, const struct node *other);

void graph_print(const struct graph *graph, FILE *stream);
/* Reports a broken invariant as an internal error that names `after`. */
bool graph_verify(const struct graph *graph, struct diag *diag, const char *after);

bool extent_equal(struct extent a, struct extent b);
bool shape_equal(const struct shape *a, const struct shape *b);
int64_t extent_at(struct extent extent, const int64_t dims[MAX_DIMS]);
int64_t shape_count_at(const struct shape *shape, const int64_t dims[MAX_DIMS]);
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
    int dim = slice->along.start_scales ? slice->operands[0]->shape.axes[slice->along.axis].dim : NO_DIM;
    return (struct extent){slice->along.start, dim};
}

/* A float tensor that is declared i8 or i4. */
bool node_is_quantised_weight(const struct node *node);

/* "4 * M", "[M, 64]" and "f16[M, 64]" */
const char *extent_text(const struct graph *graph, struct extent extent);
const char *shape_text(const struct graph *graph, const struct shape *shape);
const char *node_type_text(const struct graph *graph, const struct node *node);

/* The exact value of a TRAIT_ELEMENTWISE operation; `b` is ignored by those with one operand. */
double op_evaluate(enum op_kind op, double a, double b);

#endif
