/* The one table of the graph's operations. The builder, the verifier, the printer, the interpreter, the
 * passes and the language all read it, and none keeps a list of its own. */
#ifndef ORK_IR_GRAPH_OPS_H
#define ORK_IR_GRAPH_OPS_H

#include "runtime/host_format.h"

#include <stdbool.h>

enum { MAX_OPERANDS = 5 };

/* Indexes of `node->operands`. An optional operand is NULL when absent. A position is one i32. */
enum { OPERAND_X, OPERAND_Y }; /* Of an op that has no names below. A norm's and a rope's rows are X too. */
enum { PRODUCT_LEFT, PRODUCT_RIGHT, PRODUCT_BIAS };
enum { CONV_INPUT, CONV_WEIGHTS, CONV_BIAS };
enum { NORM_GAIN = OPERAND_X + 1, NORM_SHIFT };
enum { ROPE_POSITION = OPERAND_X + 1, ROPE_FREQUENCIES };
enum { HADAMARD_FACTORS = OPERAND_X + 1 };
enum { ARANGE_START };
enum { EMBED_TABLE, EMBED_IDS };
enum { GATHER_INDEXES = OPERAND_X + 1 };
enum { PAD_VALUE = OPERAND_X + 1 };
enum { WINDOWS_EARLIER = OPERAND_X + 1 };
enum { WHERE_CONDITION, WHERE_TRUE, WHERE_FALSE };
enum { STORE_STATE, STORE_ROWS, STORE_POSITION };
enum { ATTENTION_QUERIES, ATTENTION_KEYS, ATTENTION_VALUES, ATTENTION_POSITION, ATTENTION_MASK };

enum op_traits {
    TRAIT_ELEMENTWISE = 1, /* Floats only; operands broadcast to the result and may be of any float type. */
    TRAIT_ROWWISE = 2,     /* Floats only; each row of the result comes from that row of OPERAND_X. */
    TRAIT_MOVES = 4,       /* Only moves elements: operands have the result's type and quantisation. */
    TRAIT_NORM = 8,        /* Scales each row, or each run within a row, to a fixed size. */
    TRAIT_CURVE = 16,      /* A smooth activation, which a chip may read from a table. */
    TRAIT_OPERATOR = 32,   /* A source writes it with a sign, and cannot call it by name. */
    TRAIT_SPATIAL = 64,    /* It takes a feature map, [N, H, W, C], and gives one. */
    TRAIT_EXACT = 128,     /* Operands broadcast to the result, which is integers or bools. */
    TRAIT_JUMPS = 256,     /* The least change in a float operand can change the result by a whole step. */
};

/* Which member of a node's union an op uses. */
enum op_attributes {
    ATTRIBUTES_NONE,
    ATTRIBUTES_WEIGHT,
    ATTRIBUTES_NUMBER,
    ATTRIBUTES_LIMIT, /* In `number`. */
    ATTRIBUTES_PRODUCT,
    ATTRIBUTES_NORM,
    ATTRIBUTES_ROPE,
    ATTRIBUTES_HADAMARD,
    ATTRIBUTES_AXIS,  /* `along.axis` */
    ATTRIBUTES_SLICE, /* `along`, but for its step. */
    ATTRIBUTES_STEPS, /* `along.axis`, `along.start` and `along.step` */
    ATTRIBUTES_PAD,
    ATTRIBUTES_PERMUTATION,
    ATTRIBUTES_ATTENTION,
    ATTRIBUTES_CONV, /* All of `spatial`. */
    ATTRIBUTES_POOL, /* `spatial.window` */
    ATTRIBUTES_UPSAMPLE,
};

// clang-format off
/* Each row gives: id, spelling, operands, exact value in doubles, range rule, further traits. They all have
 * the rule infer_elementwise, and the host computes each with the row op of the same id. */
#define ELEMENTWISE_OPS(X) \
    X(ADD,       "add",       ("a", "b"), a + b,                     range_of_sum,         TRAIT_OPERATOR) \
    X(SUBTRACT,  "subtract",  ("a", "b"), a - b,                     range_of_sum,         TRAIT_OPERATOR) \
    X(MULTIPLY,  "multiply",  ("a", "b"), a * b,                     range_of_product,     TRAIT_OPERATOR) \
    X(DIVIDE,    "divide",    ("a", "b"), a / b,                     range_of_quotient,    TRAIT_OPERATOR) \
    X(MIN,       "min",       ("a", "b"), a < b || isnan(a) ? a : b, range_of_either,      0) \
    X(MAX,       "max",       ("a", "b"), a > b || isnan(a) ? a : b, range_of_either,      0) \
    X(NEGATE,    "negate",    ("x"),      -a,                        range_of_operand,     TRAIT_OPERATOR) \
    X(ABS,       "abs",       ("x"),      fabs(a),                   range_of_operand,     0) \
    X(RELU,      "relu",      ("x"),      a < 0 ? 0 : a,             range_of_relu,        0) \
    X(SILU,      "silu",      ("x"),      a * sigmoid(a),            range_of_smooth_relu, TRAIT_CURVE) \
    X(GELU,      "gelu",      ("x"),      gelu(a),                   range_of_smooth_relu, TRAIT_CURVE) \
    X(GELU_TANH, "gelu_tanh", ("x"),      gelu_tanh(a),              range_of_smooth_relu, TRAIT_CURVE) \
    X(SIGMOID,   "sigmoid",   ("x"),      sigmoid(a),                range_of_sigmoid,     TRAIT_CURVE) \
    X(TANH,      "tanh",      ("x"),      tanh(a),                   range_of_tanh,        TRAIT_CURVE) \
    X(EXP,       "exp",       ("x"),      exp(a),                    range_of_exp,         0) \
    X(SQRT,      "sqrt",      ("x"),      sqrt(a),                   range_unknown,        0) \
    X(RSQRT,     "rsqrt",     ("x"),      1 / sqrt(a),               range_unknown,        0) \
    X(LOG,       "log",       ("x"),      log(a),                    range_unknown,        0) \
    X(POW,       "pow",       ("a", "b"), pow(a, b),                 range_unknown,        0) \
    X(SIN,       "sin",       ("x"),      sin(a),                    range_of_unit,        0) \
    X(COS,       "cos",       ("x"),      cos(a),                    range_of_unit,        0) \
    X(ERF,       "erf",       ("x"),      erf(a),                    range_of_tanh,        TRAIT_CURVE) \
    X(SOFTPLUS,  "softplus",  ("x"),      softplus(a),               range_within_one,     TRAIT_CURVE) \
    X(FLOOR,     "floor",     ("x"),      floor(a),                  range_within_one,     TRAIT_JUMPS) \
    X(CEIL,      "ceil",      ("x"),      ceil(a),                   range_within_one,     TRAIT_JUMPS) \
    X(ROUND,     "round",     ("x"),      rint(a),                   range_within_one,     TRAIT_JUMPS) \
    X(HARDSIGMOID, "hardsigmoid", ("x"),  hardsigmoid(a),            range_of_unit,        TRAIT_CURVE) \
    X(HARDSWISH, "hardswish", ("x"),      hardswish(a),              range_of_smooth_relu, TRAIT_CURVE) \
    X(LEAKY_RELU, "leaky_relu", ("x", "slope"), a < 0 ? a * b : a,   range_of_leaky_relu,  0)

/* The TRAIT_EXACT operations. Each row gives: id, spelling, operands, exact value in doubles, shape and type
 * rule, further traits, and the host's row op. One that is spelled as an operation on floats is what the
 * builder makes of that one for integers. In i8 and u8 it wraps, and a result past i32 fails the run. */
#define EXACT_OPS(X) \
    X(INTEGER_ADD, "add", ("a", "b"), a + b, infer_integers, TRAIT_OPERATOR, ROW_INTEGER_ADD) \
    X(INTEGER_SUBTRACT, "subtract", ("a", "b"), a - b, infer_integers, TRAIT_OPERATOR, ROW_INTEGER_SUBTRACT) \
    X(INTEGER_MULTIPLY, "multiply", ("a", "b"), a * b, infer_integers, TRAIT_OPERATOR, ROW_INTEGER_MULTIPLY) \
    X(INTEGER_DIVIDE, "divide", ("a", "b"), b == 0 ? 0 : trunc(a / b), infer_integers, TRAIT_OPERATOR, \
      ROW_INTEGER_DIVIDE) \
    X(INTEGER_MIN, "min", ("a", "b"), fmin(a, b), infer_integers, 0, ROW_INTEGER_MIN) \
    X(INTEGER_MAX, "max", ("a", "b"), fmax(a, b), infer_integers, 0, ROW_INTEGER_MAX) \
    X(INTEGER_NEGATE, "negate", ("x"), -a, infer_integers, TRAIT_OPERATOR, ROW_INTEGER_NEGATE) \
    X(INTEGER_ABS, "abs", ("x"), fabs(a), infer_integers, 0, ROW_INTEGER_ABS) \
    X(INTEGER_POW, "pow", ("a", "b"), trunc(pow(a, b)), infer_integers, 0, ROW_INTEGER_POW) \
    X(EQUAL,         "equal",         ("a", "b"), a == b, infer_comparison, COMPARISON_TRAITS, ROW_COMPARE) \
    X(NOT_EQUAL,     "not_equal",     ("a", "b"), a != b, infer_comparison, COMPARISON_TRAITS, ROW_COMPARE) \
    X(LESS,          "less",          ("a", "b"), a < b,  infer_comparison, COMPARISON_TRAITS, ROW_COMPARE) \
    X(LESS_EQUAL,    "less_equal",    ("a", "b"), a <= b, infer_comparison, COMPARISON_TRAITS, ROW_COMPARE) \
    X(GREATER,       "greater",       ("a", "b"), a > b,  infer_comparison, COMPARISON_TRAITS, ROW_COMPARE) \
    X(GREATER_EQUAL, "greater_equal", ("a", "b"), a >= b, infer_comparison, COMPARISON_TRAITS, ROW_COMPARE) \
    X(AND, "and", ("a", "b"), a != 0 && b != 0, infer_logic, TRAIT_OPERATOR, ROW_KEEP) \
    X(OR,  "or",  ("a", "b"), a != 0 || b != 0, infer_logic, TRAIT_OPERATOR, ROW_EITHER) \
    X(NOT, "not", ("x"),      a == 0,           infer_logic, TRAIT_OPERATOR, ROW_COMPARE)

enum { COMPARISON_TRAITS = TRAIT_OPERATOR | TRAIT_JUMPS };

/* Each row gives: id, spelling, operands, how many of them are required, attributes; then the shape and type
 * rule (rules.h), evaluation (reference_ops.h), range rule (range.h), traits, and the host's row op or 0. */
#define OTHER_OPS(X) \
    X(INPUT, "input", (), 0, NONE, \
      infer_input, evaluate_given, range_unknown, 0, 0) \
    X(WEIGHT, "weight", (), 0, WEIGHT, \
      infer_weight, evaluate_weight, range_of_weight, 0, 0) \
    /* A quantised weight whose floats are computed from constants. `simplify` makes it a WEIGHT. */ \
    X(AS_WEIGHT, "as_weight", ("x"), 1, NONE, \
      infer_as_weight, evaluate_reshape, range_unknown, 0, 0) \
    X(STATE, "state", (), 0, NONE, \
      infer_state, evaluate_given, range_unknown, 0, 0) \
    X(NUMBER, "number", (), 0, NUMBER, \
      infer_number, evaluate_number, range_of_number, 0, 0) \
    /* A product whose right is a weight of rank 2, which is packed when compiled. */ \
    X(LINEAR, "linear", ("left", "right", "bias"), 2, PRODUCT, \
      infer_linear, evaluate_product, range_of_linear, 0, 0) \
    /* Any other product. */ \
    X(MATMUL, "matmul", ("left", "right"), 2, PRODUCT, \
      infer_matmul, evaluate_product, range_unknown, 0, 0) \
    /* x is f16, or i8 with a scale, and its padding stands for 0. The weights are a constant, f16 or i8, of \
     * shape [F, kh, kw, C / groups]. The result is f16. Front ends use spatial_builder.h for these four. */ \
    X(CONV, "conv", ("x", "weights", "bias"), 2, CONV, \
      infer_conv, evaluate_conv, range_of_conv, TRAIT_SPATIAL, 0) \
    /* It passes over its padding, and keeps its operand's type and quantisation. */ \
    X(MAX_POOL, "max_pool", ("x"), 1, POOL, \
      infer_pool, evaluate_max_pool, range_of_operand, TRAIT_SPATIAL, 0) \
    /* It counts its padding. Of i8 with a scale it gives f16. */ \
    X(AVG_POOL, "avg_pool", ("x"), 1, POOL, \
      infer_pool, evaluate_avg_pool, range_of_operand, TRAIT_SPATIAL, 0) \
    /* It repeats each pixel, and keeps its operand's type and quantisation. */ \
    X(UPSAMPLE, "upsample", ("x"), 1, UPSAMPLE, \
      infer_upsample, evaluate_upsample, range_of_operand, TRAIT_SPATIAL, 0) \
    /* Only `legalise` makes these. A pixel's channels are those of each tap of its window in turn. The padding \
     * is 0 or negative. `earlier` is not read: it is finished first, so that its memory can be used again. */ \
    X(WINDOWS, "windows", ("x", "earlier"), 1, POOL, \
      infer_windows, evaluate_windows, range_unknown, 0, 0) \
    X(RMSNORM, "rmsnorm", ("x", "gain"), 1, NORM, \
      infer_norm, evaluate_norm, range_of_norm, TRAIT_ROWWISE | TRAIT_NORM, ROW_RMSNORM) \
    X(LAYERNORM, "layernorm", ("x", "gain", "shift"), 1, NORM, \
      infer_norm, evaluate_norm, range_of_norm, TRAIT_ROWWISE | TRAIT_NORM, ROW_LAYERNORM) \
    X(L2NORM, "l2norm", ("x"), 1, NORM, \
      infer_norm, evaluate_norm, range_of_l2norm, TRAIT_ROWWISE | TRAIT_NORM, ROW_L2NORM) \
    X(SOFTMAX, "softmax", ("x"), 1, NONE, \
      infer_rows, evaluate_softmax, range_of_softmax, TRAIT_ROWWISE, ROW_SOFTMAX) \
    X(ROPE, "rope", ("x", "position", "frequencies"), 3, ROPE, \
      infer_rope, evaluate_rope, range_of_rope, TRAIT_ROWWISE, ROW_ROPE) \
    /* Only `precondition` makes these. hadamard.h defines the transform. The result is f32. */ \
    X(HADAMARD, "hadamard", ("x", "factors"), 2, HADAMARD, \
      infer_hadamard, evaluate_hadamard, range_unknown, TRAIT_ROWWISE, ROW_HADAMARD) \
    /* These two take plain integers too, and then give i32. */ \
    X(SUM, "sum", ("x"), 1, AXIS, \
      infer_sum, evaluate_reduction, range_unknown, 0, 0) \
    X(CUMSUM, "cumsum", ("x"), 1, AXIS, \
      infer_sum, evaluate_reduction, range_unknown, 0, 0) \
    X(MEAN, "mean", ("x"), 1, AXIS, \
      infer_reduction, evaluate_reduction, range_unknown, 0, 0) \
    /* These six take any type. In either order a NaN comes first, and of equal values the earlier one. */ \
    X(REDUCE_MAX, "reduce_max", ("x"), 1, AXIS, \
      infer_extreme, evaluate_ranking, range_of_operand, 0, 0) \
    X(REDUCE_MIN, "reduce_min", ("x"), 1, AXIS, \
      infer_extreme, evaluate_ranking, range_of_operand, 0, 0) \
    X(ARGMAX, "argmax", ("x"), 1, AXIS, \
      infer_extreme, evaluate_ranking, range_unknown, TRAIT_JUMPS, 0) \
    X(ARGMIN, "argmin", ("x"), 1, AXIS, \
      infer_extreme, evaluate_ranking, range_unknown, TRAIT_JUMPS, 0) \
    /* The i32 indexes of the few largest, or least, in order. */ \
    X(TOP, "top", ("x"), 1, AXIS, \
      infer_top, evaluate_ranking, range_unknown, TRAIT_JUMPS, 0) \
    X(BOTTOM, "bottom", ("x"), 1, AXIS, \
      infer_top, evaluate_ranking, range_unknown, TRAIT_JUMPS, 0) \
    /* The axes of the i32 indexes take the place of x's axis. A negative index counts from the end. */ \
    X(GATHER, "gather", ("x", "indexes"), 2, AXIS, \
      infer_gather, evaluate_gather, range_of_operand, 0, 0) \
    /* The same with an index for each element of the result. */ \
    X(GATHER_ELEMENTS, "gather_elements", ("x", "indexes"), 2, AXIS, \
      infer_gather, evaluate_gather, range_of_operand, 0, 0) \
    /* Both choices are floats, or have one type and quantisation. */ \
    X(WHERE, "where", ("condition", "a", "b"), 3, NONE, \
      infer_where, evaluate_where, range_unknown, 0, 0) \
    /* The value is as a choice of `where`, and broadcasts to x with 1 on each padded axis. Without one, the \
     * padding stands for 0. */ \
    X(PAD, "pad", ("x", "value"), 1, PAD, \
      infer_pad, evaluate_pad, range_of_either, 0, 0) \
    X(EXPAND, "expand", ("x"), 1, NONE, \
      infer_expand, evaluate_expand, range_of_operand, TRAIT_MOVES, 0) \
    /* Every `step`th place of an axis without a dim, from `start` on. The step may be negative. */ \
    X(STRIDED_SLICE, "strided_slice", ("x"), 1, STEPS, \
      infer_strided_slice, evaluate_strided_slice, range_of_operand, TRAIT_MOVES, 0) \
    X(RESHAPE, "reshape", ("x"), 1, NONE, \
      infer_reshape, evaluate_reshape, range_of_operand, TRAIT_MOVES, 0) \
    X(TRANSPOSE, "transpose", ("x"), 1, PERMUTATION, \
      infer_transpose, evaluate_transpose, range_of_operand, TRAIT_MOVES, 0) \
    X(SLICE, "slice", ("x"), 1, SLICE, \
      infer_slice, evaluate_slice, range_of_operand, TRAIT_MOVES, 0) \
    X(CONCAT, "concat", ("a", "b"), 2, AXIS, \
      infer_concat, evaluate_concat, range_of_either, TRAIT_MOVES, 0) \
    /* To a float type it applies the operand's quantisation, and to any other it drops it. To bool, all but 0 \
     * is true. Nothing else reads an i64, and only this and an input give one. */ \
    X(CAST, "cast", ("x"), 1, NONE, \
      infer_cast, evaluate_conversion, range_of_cast, 0, 0) \
    X(ARANGE, "arange", ("start"), 1, NONE, \
      infer_arange, evaluate_arange, range_unknown, 0, ROW_ARANGE) \
    X(EMBED, "embed", ("table", "ids"), 2, NONE, \
      infer_embed, evaluate_embed, range_unknown, 0, 0) \
    /* Its state is a STATE or that state's latest STORE. It writes in place. */ \
    X(STORE, "store", ("state", "rows", "position"), 3, NONE, \
      infer_store, evaluate_store, range_unknown, 0, 0) \
    X(ATTENTION, "attention", ("queries", "keys", "values", "position", "mask"), 3, ATTENTION, \
      infer_attention, evaluate_attention, range_unknown, 0, 0) \
    X(QUANTIZE, "quantize", ("x"), 1, NONE, \
      infer_quantize, evaluate_quantize, range_unknown, 0, ROW_QUANTISE) \
    X(BOUND, "bound", ("x"), 1, LIMIT, \
      infer_bound, evaluate_conversion, range_of_bound, 0, 0)
// clang-format on

#define OP_ENUM(id, ...) OP_##id,
enum op_kind { OTHER_OPS(OP_ENUM) ELEMENTWISE_OPS(OP_ENUM) EXACT_OPS(OP_ENUM) OP_COUNT };

struct evaluation;
struct graph;
struct node;
struct range;
struct value_type;

/* Marks a parameter that a rule has only because all rules of its kind do. */
#define UNUSED __attribute__((unused))

typedef struct refusal type_rule(const struct graph *graph, const struct node *node,
                                 struct value_type *result);
typedef bool evaluator(const struct evaluation *evaluation);
typedef struct range range_rule(const struct graph *graph, const struct range *ranges,
                                const struct node *node);

struct op_info {
    const char *name;
    const char *operand_names[MAX_OPERANDS];
    int operand_count;     /* With the optional ones. */
    int required_operands; /* They come first. */
    enum op_attributes attributes;
    unsigned traits;
    enum row_op row_op; /* What computes an element-wise op, a row-wise op or `quantize` on the host. */
    type_rule *infer;
    evaluator *evaluate;
    range_rule *range;
    double (*value)(double a, double b); /* Of an element-wise or an exact op. */
};

extern const struct op_info op_infos[OP_COUNT];

/* The operation on integers that is spelled as this one on floats; or else the same one. */
enum op_kind op_for_integers(enum op_kind op);

/* The exact value of a TRAIT_ELEMENTWISE or TRAIT_EXACT operation. Those with one operand ignore `b`. */
static inline double op_evaluate(enum op_kind op, double a, double b) {
    return op_infos[op].value(a, b);
}

#endif
