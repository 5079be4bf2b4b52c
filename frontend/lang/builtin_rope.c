/* `rope`: its options become a frequency for each pair, and a magnitude. */
#include "frontend/lang/builtin.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double DEFAULT_BASE = 10000;
/* YaRN keeps the frequency of a pair that turns more often than the first of these in the original context,
 * and fully divides that of one that turns less often than the second. */
static const double DEFAULT_BETA_FAST = 32, DEFAULT_BETA_SLOW = 1;
/* What YaRN's magnitude gains for each e-fold of the context. */
static const double YARN_GAIN = 0.1;
/* The width of a ramp that would have none. */
static const double STEEPEST_RAMP = 0.001;

/* The parameters. */
enum {
    X,
    POSITION,
    HEAD,
    BASE,
    PAIRS,
    FACTORS,
    ROTARY,
    MAGNITUDE,
    LINEAR,
    YARN,
    ORIGINAL,
    BETA_FAST,
    BETA_SLOW,
    TRUNCATE,
    MSCALE,
    MSCALE_ALL_DIM
};

struct rope_scaling {
    double base, linear, yarn;
    double ramp_start, ramp_end; /* The pairs over which YaRN goes from no scaling to all of it. */
    double magnitude;
};

/* The place among the pairs at which one would turn so often in the original context. */
static double pair_that_turns(double turns, int64_t original, double base, int64_t pairs) {
    return (double)pairs * log((double)original / (turns * 2 * M_PI)) / log(base);
}

static double yarn_magnitude(double factor, double mscale) {
    return factor <= 1 ? 1 : YARN_GAIN * mscale * log(factor) + 1;
}

static bool read_yarn(struct expander *ex, const struct builtin_call *call, int64_t pairs,
                      struct rope_scaling *scaling) {
    if (!is_given(&call->arguments[ORIGINAL]))
        return FAIL(ex, call->span,
                    "'yarn' of rope needs 'original', the context that the model was trained on");
    if (scaling->base <= 1) return FAIL(ex, call->span, "'yarn' of rope needs a base above 1");
    int64_t original = 0;
    double fast = DEFAULT_BETA_FAST;
    double slow = DEFAULT_BETA_SLOW;
    double mscale = 0;
    double mscale_all_dim = 0;
    bool truncates = true;
    if (!count_argument(ex, call, ORIGINAL, 1, &original) ||
        !positive_argument(ex, call, BETA_FAST, false, &fast) ||
        !positive_argument(ex, call, BETA_SLOW, false, &slow) ||
        !flag_argument(ex, call, TRUNCATE, &truncates) ||
        !positive_argument(ex, call, MSCALE, true, &mscale) ||
        !positive_argument(ex, call, MSCALE_ALL_DIM, true, &mscale_all_dim))
        return false;
    double start = pair_that_turns(fast, original, scaling->base, pairs);
    double end = pair_that_turns(slow, original, scaling->base, pairs);
    scaling->ramp_start = fmax(truncates ? floor(start) : start, 0);
    /* The models were trained with the last element as the limit, and not the last pair. */
    scaling->ramp_end = fmin(truncates ? ceil(end) : end, (double)(2 * pairs - 1));
    if (scaling->ramp_end == scaling->ramp_start) scaling->ramp_end += STEEPEST_RAMP;
    if (scaling->magnitude != 0) return true;
    scaling->magnitude = yarn_magnitude(scaling->yarn, 1);
    if (mscale != 0 && mscale_all_dim != 0)
        scaling->magnitude =
            yarn_magnitude(scaling->yarn, mscale) / yarn_magnitude(scaling->yarn, mscale_all_dim);
    return true;
}

static bool read_scaling(struct expander *ex, const struct builtin_call *call, int64_t pairs,
                         struct rope_scaling *scaling) {
    *scaling = (struct rope_scaling){.base = DEFAULT_BASE, .linear = 1, .yarn = 1, .ramp_end = 1};
    if (!positive_argument(ex, call, BASE, false, &scaling->base) ||
        !positive_argument(ex, call, LINEAR, false, &scaling->linear) ||
        !positive_argument(ex, call, YARN, false, &scaling->yarn) ||
        !positive_argument(ex, call, MAGNITUDE, true, &scaling->magnitude))
        return false;
    for (int i = ORIGINAL; i <= MSCALE_ALL_DIM && !is_given(&call->arguments[YARN]); i++)
        if (is_given(&call->arguments[i]))
            return FAIL(ex, call->arguments[i].span, "%s means nothing without 'yarn'",
                        argument_role(ex, call, i));
    return scaling->yarn == 1 || read_yarn(ex, call, pairs, scaling);
}

static double scaled_frequency(const struct rope_scaling *scaling, int64_t pair, int64_t pairs) {
    double frequency = pow(scaling->base, -(double)pair / (double)pairs) / scaling->linear;
    if (scaling->yarn == 1) return frequency;
    double ramp = ((double)pair - scaling->ramp_start) / (scaling->ramp_end - scaling->ramp_start);
    ramp = fmin(fmax(ramp, 0), 1);
    return frequency * (1 - ramp + ramp / scaling->yarn);
}

static bool read_factor(struct expander *ex, const struct value *factors, int64_t pair, double *factor) {
    if (factors->kind == VALUE_LIST) {
        if (!to_number(ex, &factors->list.items[pair], "a factor", factor)) return false;
    } else {
        const struct tensor_data *data = factors->tensor.node->weight.data;
        float stored;
        data->read(data, pair, 1, &stored);
        *factor = stored;
    }
    if (isfinite(*factor) && *factor != 0) return true;
    return FAIL(ex, factors->span, "factor %" PRId64 " of %s is %g, which cannot divide a frequency", pair,
                describe(ex, factors), *factor);
}

static bool has_factor_for_each(const struct value *factors, int64_t pairs) {
    if (factors->kind == VALUE_LIST) return factors->list.count == (size_t)pairs;
    return factors->kind == VALUE_TENSOR && factors->tensor.node->is_constant &&
           node_is_float_row(factors->tensor.node, constant_extent(pairs));
}

static bool make_frequencies(struct expander *ex, const struct builtin_call *call,
                             const struct rope_scaling *scaling, int64_t pairs, struct node **node) {
    const struct value *factors = &call->arguments[FACTORS];
    bool has_factors = is_given(factors) && (factors->kind != VALUE_LIST || factors->list.count > 0);
    if (has_factors && !has_factor_for_each(factors, pairs))
        return FAIL(ex, factors->span,
                    "'factors' of rope must be a list or a float constant of %" PRId64
                    ", one for each pair, not %s",
                    pairs, describe(ex, factors));
    /* Such factors have no values until they are folded, and the division is folded with them. */
    bool are_computed = factors->kind == VALUE_TENSOR && factors->tensor.node->op != OP_WEIGHT;
    if (!spend(ex, pairs, call->span)) return false;
    float *frequencies = POOL_ARRAY(ex->pool, float, pairs);
    for (int64_t pair = 0; pair < pairs; pair++) {
        double factor = 1;
        if (has_factors && !are_computed && !read_factor(ex, factors, pair, &factor)) return false;
        double frequency = scaled_frequency(scaling, pair, pairs) / factor;
        if (fabs(frequency) > FLT_MAX)
            return FAIL(ex, call->span, "the frequency of pair %" PRId64 " is too large for f32", pair);
        frequencies[pair] = (float)frequency;
    }
    const struct tensor_data *data = data_from_floats(ex->pool, "rope frequencies", 1, &pairs, frequencies);
    if (!emit_weight(ex, ORK_F32, data, call->span, node)) return false;
    if (!are_computed) return true;
    struct node request = {.op = OP_DIVIDE, .operands = {*node, factors->tensor.node}, .span = call->span};
    return emit(ex, &request, node);
}

static bool pairs_argument(struct expander *ex, const struct builtin_call *call, bool *adjacent) {
    const struct value *pairs = &call->arguments[PAIRS];
    if (!is_given(pairs)) return true;
    const char *pairing = pairs->kind == VALUE_STRING ? pairs->string : "";
    *adjacent = strcmp(pairing, "adjacent") == 0;
    if (*adjacent || strcmp(pairing, "half") == 0) return true;
    return WRONG_KIND(ex, pairs, argument_role(ex, call, PAIRS), "\"half\" or \"adjacent\"");
}

static bool rotary_argument(struct expander *ex, const struct builtin_call *call, struct node *request) {
    int64_t head = request->rope.head;
    int64_t rotary = head;
    if (!count_argument(ex, call, ROTARY, 1, &rotary)) return false;
    if (rotary > head)
        return FAIL(ex, call->arguments[ROTARY].span,
                    "rope cannot turn %" PRId64 " elements of a head of %" PRId64, rotary, head);
    if (rotary % 2 != 0)
        return FAIL(ex, call->span, "rope turns pairs, so %s must be even, not %" PRId64,
                    rotary == head ? "its head" : "'rotary'", rotary);
    if (rotary < head) request->rope.rotary = rotary;
    return true;
}

bool builtin_rope(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request = {.op = OP_ROPE, .span = call->span, .rope = {0}};
    struct node **operands = request.operands;
    struct rope_scaling scaling;
    if (!count_argument(ex, call, HEAD, 1, &request.rope.head) ||
        !heads_argument(ex, call, X, &request.rope.head, &operands[OPERAND_X]) ||
        !to_position(ex, &call->arguments[POSITION], argument_role(ex, call, POSITION),
                     &operands[ROPE_POSITION]) ||
        !rotary_argument(ex, call, &request) || !pairs_argument(ex, call, &request.rope.adjacent) ||
        !read_scaling(ex, call, rope_pairs(&request), &scaling) ||
        !make_frequencies(ex, call, &scaling, rope_pairs(&request), &operands[ROPE_FREQUENCIES]))
        return false;
    if (scaling.magnitude != 1) request.rope.magnitude = (float)scaling.magnitude;
    return emit_value(ex, &request, result);
}
