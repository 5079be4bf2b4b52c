/* The one table of the graph's operations. */
#ifndef ORK_IR_GRAPH_OPS_H
#define ORK_IR_GRAPH_OPS_H

#include "runtime/host_format.h"

enum { MAX_OPERANDS = 5 };

/* Indexes of `node->operands`. An optional operand is NULL when absent. */
enum { OPERAND_X, OPERAND_Y }; /* Of an op that has no names below. A norm's and a rope's rows are X too. */
enum { PRODUCT_LEFT, PRODUCT_RIGHT, PRODUCT_BIAS };
enum { NORM_GAIN = OPERAND_X + 1, NORM_SHIFT };
enum { ROPE_POSITION = OPERAND_X + 1, ROPE_FREQUENCIES };
enum { EMBED_TABLE, EMBED_IDS };
enum { STORE_STATE, STORE_ROWS, STORE_POSITION };
enum { ATTENTION_QUERIES, ATTENTION_KEYS, ATTENTION_VALUES, ATTENTION_POSITION, ATTENTION_MASK };

enum op_traits {
    TRAIT_ELEMENTWISE = 1, /* Floats only; operands broadcast to the result and may be of any float type. */
    TRAIT_ROWWISE = 2,     /* Floats only; each row of the result comes from that row of OPERAND_X. */
    TRAIT_MOVES = 4,       /* Only moves elements: operands have the result's type and quantisation. */
    TRAIT_NORM = 8,        /* Has `node->norm`. */
    TRAIT_CURVE = 16,      /* A smooth activation, which a chip may read from a table. */
};

#define GRAPH_OPS(X) /* id, spelling, operands, traits, row op */                \
    X(INPUT, "input", 0, 0, 0)                                                   \
    X(WEIGHT, "weight", 0, 0, 0)                                                 \
    X(STATE, "state", 0, 0, 0)                                                   \
    X(NUMBER, "number", 0, 0, 0)                                                 \
    X(LINEAR, "linear", 3, 0, 0)                                                 \
    X(MATMUL, "matmul", 2, 0, 0)                                                 \
    X(ADD, "add", 2, TRAIT_ELEMENTWISE, ROW_ADD)                                 \
    X(SUBTRACT, "subtract", 2, TRAIT_ELEMENTWISE, ROW_SUBTRACT)                  \
    X(MULTIPLY, "multiply", 2, TRAIT_ELEMENTWISE, ROW_MULTIPLY)                  \
    X(DIVIDE, "divide", 2, TRAIT_ELEMENTWISE, ROW_DIVIDE)                        \
    X(MIN, "min", 2, TRAIT_ELEMENTWISE, ROW_MIN)                                 \
    X(MAX, "max", 2, TRAIT_ELEMENTWISE, ROW_MAX)                                 \
    X(NEGATE, "negate", 1, TRAIT_ELEMENTWISE, ROW_NEGATE)                        \
    X(RELU, "relu", 1, TRAIT_ELEMENTWISE, ROW_RELU)                              \
    X(SILU, "silu", 1, TRAIT_ELEMENTWISE | TRAIT_CURVE, ROW_SILU)                \
    X(GELU, "gelu", 1, TRAIT_ELEMENTWISE | TRAIT_CURVE, ROW_GELU)                \
    X(GELU_TANH, "gelu_tanh", 1, TRAIT_ELEMENTWISE | TRAIT_CURVE, ROW_GELU_TANH) \
    X(SIGMOID, "sigmoid", 1, TRAIT_ELEMENTWISE | TRAIT_CURVE, ROW_SIGMOID)       \
    X(TANH, "tanh", 1, TRAIT_ELEMENTWISE | TRAIT_CURVE, ROW_TANH)                \
    X(EXP, "exp", 1, TRAIT_ELEMENTWISE, ROW_EXP)                                 \
    X(SQRT, "sqrt", 1, TRAIT_ELEMENTWISE, ROW_SQRT)                              \
    X(RSQRT, "rsqrt", 1, TRAIT_ELEMENTWISE, ROW_RSQRT)                           \
    X(RMSNORM, "rmsnorm", 2, TRAIT_ROWWISE | TRAIT_NORM, ROW_RMSNORM)            \
    X(LAYERNORM, "layernorm", 3, TRAIT_ROWWISE | TRAIT_NORM, ROW_LAYERNORM)      \
    X(L2NORM, "l2norm", 1, TRAIT_ROWWISE | TRAIT_NORM, ROW_L2NORM)               \
    X(SOFTMAX, "softmax", 1, TRAIT_ROWWISE, ROW_SOFTMAX)                         \
    X(ROPE, "rope", 3, TRAIT_ROWWISE, ROW_ROPE)                                  \
    X(SUM, "sum", 1, 0, 0)                                                       \
    X(MEAN, "mean", 1, 0, 0)                                                     \
    X(RESHAPE, "reshape", 1, TRAIT_MOVES, 0)                                     \
    X(TRANSPOSE, "transpose", 1, TRAIT_MOVES, 0)                                 \
    X(SLICE, "slice", 1, TRAIT_MOVES, 0)                                         \
    X(CONCAT, "concat", 2, TRAIT_MOVES, 0)                                       \
    X(CAST, "cast", 1, 0, 0)                                                     \
    X(EMBED, "embed", 2, 0, 0)                                                   \
    X(STORE, "store", 3, 0, 0)                                                   \
    X(ATTENTION, "attention", 5, 0, 0)                                           \
    X(QUANTIZE, "quantize", 1, 0, ROW_QUANTISE)                                  \
    X(BOUND, "bound", 1, 0, 0)

#define GRAPH_OP_ENUM(id, ...) OP_##id,
enum op_kind { GRAPH_OPS(GRAPH_OP_ENUM) OP_COUNT };

struct op_info {
    const char *name;
    int operand_count; /* With the optional ones. */
    unsigned traits;
    enum row_op row_op; /* What computes an element-wise op, a row-wise op or `quantize` on the host. */
};

extern const struct op_info op_infos[OP_COUNT];

/* The exact value of a TRAIT_ELEMENTWISE operation; `b` is ignored by those with one operand. */
double op_evaluate(enum op_kind op, double a, double b);

#endif
