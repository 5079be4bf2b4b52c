/* Attention and RotaryEmbedding. Attention is written out as exporters write it, and the patterns join it up.
 */
#include "frontend/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

/* The axes of a tensor that is split into heads. */
enum { BATCH_AXIS, HEAD_AXIS, ROW_AXIS, ELEMENT_AXIS, HEADS_RANK };

/* An input of [batch, rows, heads * elements] gets an axis of heads, as many as the attribute says. */
static struct onnx_value *split_heads(struct onnx_call *call, struct onnx_value *x, const char *attribute) {
    if (x->shape.rank == HEADS_RANK) return x;
    int64_t heads = onnx_integer(call, attribute, 0);
    if (x->shape.rank != HEADS_RANK - 1 || heads < 1)
        onnx_refuse(call, "%s cannot be split into %" PRId64 " heads", onnx_describe(call, x), heads);
    struct shape shape = shape_leading(&x->shape, 2);
    onnx_append_axis(call, &shape, constant_extent(heads));
    onnx_append_axis(call, &shape, constant_extent(onnx_fixed_size(call, x, 2) / heads));
    return onnx_swap_axes(call, onnx_reshape(call, x, shape), HEAD_AXIS, ROW_AXIS);
}

static struct onnx_value *join_heads(struct onnx_call *call, struct onnx_value *x) {
    x = onnx_swap_axes(call, x, HEAD_AXIS, ROW_AXIS);
    struct shape shape = shape_leading(&x->shape, 2);
    onnx_append_axis(call, &shape, onnx_merged_size(call, &x->shape, 2, HEADS_RANK));
    return onnx_reshape(call, x, shape);
}

/* Keys or values, after any that came before, with each head repeated for the queries that share it. */
static struct onnx_value *shared_heads(struct onnx_call *call, size_t index, int64_t heads) {
    enum { TO_PAST_INPUT = 3 };
    struct onnx_value *x = split_heads(call, onnx_input(call, index), "kv_num_heads");
    struct onnx_value *past = onnx_optional_input(call, index + TO_PAST_INPUT);
    if (past && past->shape.rank != HEADS_RANK) onnx_refuse(call, "its past must have %d axes", HEADS_RANK);
    if (past) x = onnx_concat_two(call, past, x, ROW_AXIS);
    onnx_set_output(call, index, x);
    int64_t own = onnx_fixed_size(call, x, HEAD_AXIS);
    if (own == 0 || heads % own)
        onnx_refuse(call,
                    "its %" PRId64 " query heads are not a multiple of its %" PRId64 " key and value heads",
                    heads, own);
    if (own == heads) return x;
    struct onnx_value *places = onnx_arange(call, constant_extent(heads));
    int64_t sharers = heads / own;
    return onnx_gather(call, x, onnx_apply_number(call, OP_DIVIDE, places, (double)sharers), HEAD_AXIS);
}

static struct onnx_value *hide_unless(struct onnx_call *call, struct onnx_value *is_seen,
                                      enum onnx_type type) {
    struct onnx_value *zero = onnx_scalar(call, type, 0);
    return onnx_where(call, is_seen, zero, onnx_scalar(call, type, -INFINITY));
}

/* What is added to the scores, or NULL. */
static struct onnx_value *score_mask(struct onnx_call *call, const struct onnx_value *scores) {
    enum { MASK = 3, PAST_KEYS };
    struct onnx_value *mask = onnx_optional_input(call, MASK);
    struct extent keys = scores->shape.axes[ELEMENT_AXIS];
    if (mask && (mask->shape.rank == 0 || !extent_equal(axis_from_end(&mask->shape, -1), keys)))
        onnx_refuse(call, "its mask, %s, must have a column for each key", onnx_describe(call, mask));
    if (mask && mask->type == ONNX_BOOL) mask = hide_unless(call, mask, scores->type);
    if (!onnx_integer(call, "is_causal", 0)) return mask;
    struct onnx_value *past = onnx_optional_input(call, PAST_KEYS);
    struct onnx_value *earlier =
        onnx_from_extent(call, past ? past->shape.axes[ROW_AXIS] : constant_extent(0));
    struct onnx_value *is_seen =
        onnx_compare_diagonals(call, OP_LESS_EQUAL, scores->shape.axes[ROW_AXIS], keys, earlier);
    struct onnx_value *causal = hide_unless(call, is_seen, scores->type);
    return mask ? onnx_apply(call, OP_ADD, mask, causal) : causal;
}

struct onnx_value *onnx_attention(struct onnx_call *call) {
    struct onnx_value *queries = split_heads(call, onnx_input(call, 0), "q_num_heads");
    int64_t heads = onnx_fixed_size(call, queries, HEAD_AXIS);
    struct onnx_value *keys = shared_heads(call, 1, heads);
    struct onnx_value *values = shared_heads(call, 2, heads);
    double scale = onnx_real(call, "scale", 1 / sqrt((double)onnx_fixed_size(call, queries, ELEMENT_AXIS)));
    double cap = onnx_real(call, "softcap", 0);

    struct onnx_value *scores =
        onnx_matmul(call, queries, onnx_swap_axes(call, keys, ROW_AXIS, ELEMENT_AXIS), NULL);
    scores = onnx_apply_number(call, OP_MULTIPLY, scores, cap != 0 ? scale / cap : scale);
    if (cap != 0) scores = onnx_apply_number(call, OP_MULTIPLY, onnx_apply(call, OP_TANH, scores, NULL), cap);
    struct onnx_value *mask = score_mask(call, scores);
    if (mask) scores = onnx_apply(call, OP_ADD, scores, mask);
    struct onnx_value *probabilities =
        onnx_over_rows(call, (struct onnx_making){.op = OP_SOFTMAX, .operands = {scores}});
    struct onnx_value *result = onnx_matmul(call, probabilities, values, NULL);
    if (result->shape.rank != HEADS_RANK) onnx_refuse(call, "its mask has too many axes");
    return onnx_input(call, 0)->shape.rank == HEADS_RANK ? result : join_heads(call, result);
}

/* The cosines or the sines, as [batch, 1, rows, pairs]. */
static struct onnx_value *turns(struct onnx_call *call, size_t index, int64_t pairs) {
    struct onnx_value *table = onnx_input(call, index);
    struct onnx_value *positions = onnx_optional_input(call, 3);
    if (positions) table = onnx_gather(call, table, positions, onnx_axis(call, 0, table->shape.rank));
    if (table->shape.rank != HEADS_RANK - 1 || onnx_fixed_size(call, table, 2) != pairs)
        onnx_refuse(call, "it needs %" PRId64 " cosines and sines for each position", pairs);
    return onnx_unsqueeze(call, table, HEAD_AXIS);
}

struct onnx_value *onnx_rotary(struct onnx_call *call) {
    struct onnx_value *x = split_heads(call, onnx_input(call, 0), "num_heads");
    int64_t size = onnx_fixed_size(call, x, ELEMENT_AXIS);
    int64_t turned = onnx_integer(call, "rotary_embedding_dim", 0);
    if (turned == 0) turned = size;
    if (turned < 2 || turned > size || turned % 2) onnx_refuse(call, "it must turn whole pairs of a head");
    struct extent pairs = constant_extent(turned / 2);
    int64_t step = onnx_integer(call, "interleaved", 0) ? 2 : 1;
    struct onnx_value *first = onnx_slice(call, x, ELEMENT_AXIS, 0, pairs, step);
    struct onnx_value *second = onnx_slice(call, x, ELEMENT_AXIS, step == 2 ? 1 : pairs.factor, pairs, step);
    struct onnx_value *cosines = turns(call, 1, pairs.factor);
    struct onnx_value *sines = turns(call, 2, pairs.factor);

    struct onnx_value *real = onnx_apply(call, OP_MULTIPLY, first, cosines);
    real = onnx_apply(call, OP_SUBTRACT, real, onnx_apply(call, OP_MULTIPLY, second, sines));
    struct onnx_value *imaginary = onnx_apply(call, OP_MULTIPLY, first, sines);
    imaginary = onnx_apply(call, OP_ADD, imaginary, onnx_apply(call, OP_MULTIPLY, second, cosines));
    int joined_axis = step == 2 ? ELEMENT_AXIS + 1 : ELEMENT_AXIS;
    real = onnx_unsqueeze(call, real, joined_axis);
    struct onnx_value *result =
        onnx_concat_two(call, real, onnx_unsqueeze(call, imaginary, joined_axis), joined_axis);
    struct shape shape = x->shape;
    shape.axes[ELEMENT_AXIS].factor = turned;
    result = onnx_reshape(call, result, shape);
    struct onnx_value *rest = onnx_slice(call, x, ELEMENT_AXIS, turned, constant_extent(size - turned), 1);
    result = onnx_concat_two(call, result, rest, ELEMENT_AXIS);
    return onnx_input(call, 0)->shape.rank == HEADS_RANK ? result : join_heads(call, result);
}
