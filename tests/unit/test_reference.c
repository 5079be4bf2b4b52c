/* The reference interpreter, against values worked out from each operation's definition. */
#include "ir/graph/builder.h"
#include "ir/graph/reference.h"
#include "tests/unit/built_graph.h"
#include "tests/unit/unit.h"

#include <math.h>

/* With M at 2, x is [[1, -2, 3], [4, 5, -6]], ids is [1, 0] and pos is [1]. In the file, w is
 * [[0, 1, 2], [3, 4, 5]], counts is [[1, -8, 7], [0, 8, 2]] and factors is [1, 4]. */
static const char PRELUDE[] =
    "dim M <= 5\n"
    "weights \"" ORK_SOURCE_DIR "/tests/language/weights.npz\"\n"
    "input x : f16[M, 3]\n"
    "input ids : i32[2]\n"
    "input pos : i32[1]\n"
    "weight w : f16[2, 3] = \"proj.weight\"\n"
    "weight counts : i8[2, 3] = \"counts\"\n"
    "weight factors : f32[2] = \"factors\"\n"
    "state cache : f16[3, 3]\n"
    "first = sum(slice(x, axis = 0, end = 1), axis = 0)\n"
    "four = reshape(slice(reshape(w, [6]), axis = 0, start = 1, end = 5), [1, 4])\n";

struct evaluated {
    struct built_graph *built;
    struct reference_run run;
    bool succeeded;
};

static struct evaluated evaluate(const char *expression) {
    static float x[] = {1, -2, 3, 4, 5, -6};
    static int32_t ids[] = {1, 0}, pos[] = {1};
    static char source[2048];
    snprintf(source, sizeof source, "%soutput y = %s\n", PRELUDE, expression);
    struct built_graph *built = build_text(source);
    if (!built->accepted) fail_msg("%s", built_messages(built));
    struct reference_run run = {
        .dims = {2}, .values = POOL_ARRAY(&built->pool, struct reference_value, built->graph.nodes.count)};
    run.values[0] = (struct reference_value){.count = 6, .floats = x};
    run.values[1] = (struct reference_value){.count = 2, .integers = ids};
    run.values[2] = (struct reference_value){.count = 1, .integers = pos};
    bool succeeded = reference_evaluate(&built->graph, &run, &built->pool, &built->diag);
    return (struct evaluated){built, run, succeeded};
}

static void check(const char *expression, const double *expected, size_t count) {
    struct evaluated evaluated = evaluate(expression);
    assert_true(evaluated.succeeded);
    struct reference_value y = evaluated.run.values[evaluated.built->graph.outputs.items[0].value->id];
    assert_int_equal(y.count, count);
    for (size_t i = 0; i < count; i++) {
        double actual = y.floats ? (double)y.floats[i] : (double)y.integers[i];
        if (!(fabs(actual - expected[i]) <= (y.floats ? 2e-6 * (1 + fabs(expected[i])) : 0)))
            fail_msg("%s: element %zu is %.9g, not %.9g", expression, i, actual, expected[i]);
    }
    built_free(evaluated.built);
}

#define GIVES(expression, ...) check(expression, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static void elementwise_operations_broadcast(void **state) {
    (void)state;
    GIVES("x - first", 0, 0, 0, 3, 7, -9);
    GIVES("reshape(factors, [2, 1]) * first + 1", 2, -1, 4, 5, -7, 13);
    GIVES("6 / -first", -6, 3, -2);
    GIVES("min(max(x, -1), first)", 1, -2, 3, 1, -2, -1);
    GIVES("relu(first)", 1, 0, 3);
    GIVES("sigmoid(first)", 0.7310586, 0.1192029, 0.9525741);
    GIVES("silu(first)", 0.7310586, -0.2384058, 2.8577224);
    GIVES("gelu(first)", 0.8413447, -0.0455003, 2.9959503);
    GIVES("gelu_tanh(first)", 0.8411920, -0.0454023, 2.9963626);
    GIVES("abs(first)", 1, 2, 3);
    GIVES("tanh(first)", 0.7615942, -0.9640276, 0.9950548);
    GIVES("exp(first)", 2.7182818, 0.1353353, 20.085537);
    GIVES("sqrt(factors) + rsqrt(factors)", 2, 2.5);
}

static void products(void **state) {
    (void)state;
    GIVES("linear(x, w, factors)", 5, 14, -6, 6);
    GIVES("x @ transpose(w)", 4, 10, -7, 2);
    GIVES("relu(factors) @ w", 12, 17, 22);
    GIVES("x @ transpose(x)", 14, -24, -24, 77);
    GIVES("reshape(x, [M, 1, 1, 3]) @ reshape(w, [2, 3, 1])", 4, 10, -7, 2);
    GIVES("linear(cast(x, i8), counts)", 38, -10, -78, 28);
    GIVES("linear(quantize(x, 0.5), counts)", 38, -10, -78, 28);
    GIVES("quantize(first, 0.25) @ quantize(first, 0.5)", 14);
    /* More columns than one panel holds. */
    GIVES("relu(factors) @ concat(concat(concat(w, w + 1, 1), concat(w + 2, w + 3, 1), 1), concat(w + 4, w + "
          "5, 1), 1)",
          12, 17, 22, 17, 22, 27, 22, 27, 32, 27, 32, 37, 32, 37, 42, 37, 42, 47);
}

static void rows(void **state) {
    (void)state;
    double r = sqrt(14.0 / 3 + 2), d = sqrt(2.0 / 3), e = 1 + M_E + M_E * M_E;
    GIVES("rmsnorm(first, first, eps = 2)", 1 / r, 4 / r, 9 / r);
    GIVES("layernorm(w, first, first * 2, eps = 0)", 2 - 1 / d, -4, 6 + 3 / d, 2 - 1 / d, -4, 6 + 3 / d);
    GIVES("l2norm(first, eps = 2)", 0.25, -0.5, 0.75);
    GIVES("softmax(w + 1000)", 1 / e, M_E / e, M_E * M_E / e, 1 / e, M_E / e, M_E * M_E / e);
    GIVES("softmax(-exp(factors * 100))", 0, 0);
    GIVES("sum(x, axis = 0)", 5, 3, -3);
    GIVES("mean(x, axis = -1)", 2.0 / 3, 1);
}

static void moves_and_conversions(void **state) {
    (void)state;
    GIVES("transpose(reshape(x, [M, 1, 3]), [2, 0, 1])", 1, 4, -2, 5, 3, -6);
    GIVES("slice(x, axis = 0, start = -1)", 4, 5, -6);
    GIVES("slice(counts, axis = 1, start = 1)", -8, 7, 8, 2);
    GIVES("concat(x, slice(-x, axis = 1, end = 1), axis = 1)", 1, -2, 3, -1, 4, 5, -6, -4);
    GIVES("embed(counts, ids)", 0, 8, 2, 1, -8, 7);
    GIVES("embed(x, pos)", 4, 5, -6);
    GIVES("store(cache, x, pos)", 0, 0, 0, 1, -2, 3, 4, 5, -6);
    GIVES("quantize(x, 2)", 0, -1, 2, 2, 2, -3);
    GIVES("quantize(first, 0.01)", 100, -128, 127);
    GIVES("cast(quantize(first, 2), f32)", 0, -2, 4);
    GIVES("cast(quantize(first, 0.25), i4)", 4, -8, 7);
    GIVES("cast(sqrt(first) * 1e10, i32)", INT32_MAX, 0, INT32_MAX);
}

static void rope_turns_pairs(void **state) {
    (void)state;
    /* `four` is [[1, 2, 3, 4]]. With a base of 100 the frequencies are 1 and 0.1. */
    GIVES("rope(four, pos, base = 100)", cos(1) - 3 * sin(1), 2 * cos(0.1) - 4 * sin(0.1),
          sin(1) + 3 * cos(1), 2 * sin(0.1) + 4 * cos(0.1));
    GIVES("rope(four, 2, base = 100, pairs = \"adjacent\", factors = factors)", cos(2) - 2 * sin(2),
          sin(2) + 2 * cos(2), 3 * cos(0.05) - 4 * sin(0.05), 3 * sin(0.05) + 4 * cos(0.05));
    GIVES("rope(reshape(four, [2, 2]), 0)", 1, 2, 3 * cos(1) - 4 * sin(1), 3 * sin(1) + 4 * cos(1));
    GIVES("rope(reshape(four, [2, 1, 2]), 0)", 1, 2, 3, 4);
}

static void attention_mixes_values(void **state) {
    (void)state;
    /* With two keys, the second's share is the sigmoid of the difference of their scores. */
    double p = 1 / (1 + exp(-6 / sqrt(3))), q = 1 / (1 + exp(-9 / sqrt(3)));
    GIVES("attention(x, w, w)", 3 * p, 1 + 3 * p, 2 + 3 * p, 3 * q, 1 + 3 * q, 2 + 3 * q);
    GIVES("attention(x, w, w, causal = 0)", 0, 1, 2, 3 * q, 1 + 3 * q, 2 + 3 * q);
    GIVES("attention(x, w, w, causal = cast(-5, i32))", 0, 0, 0, 0, 0, 0);
    /* Four heads of queries share two of keys; with a scale of 0 each gives the mean of its values. */
    GIVES("attention(four, reshape(four, [2, 2]), reshape(four, [2, 2]), head = 1, scale = 0)", 2, 2, 3, 3);
    double m = 1 / (1 + exp(-3));
    GIVES("attention(reshape(first, [1, 3]), w, w, head = 1, scale = 0, mask = factors)", 3 * m, 1 + 3 * m,
          2 + 3 * m);
}

static void assert_fails(const char *expression, const char *phrase) {
    struct evaluated evaluated = evaluate(expression);
    assert_false(evaluated.succeeded);
    assert_non_null(strstr(built_messages(evaluated.built), phrase));
    built_free(evaluated.built);
}

static void what_is_out_of_range_fails(void **state) {
    (void)state;
    assert_fails("embed(w, cast(first, i32))", "the id -2 is outside a table of 2 rows");
    assert_fails("store(cache, x, 2)", "2 rows at position 2 do not fit in a state of 3 rows");
    assert_fails("0\nstate zeros : f16[131072]\nq = cast(zeros - 128, i8)\nz = q @ q",
                 "2147483648 does not fit");
}

static const struct node *first_overflow(const struct evaluated *evaluated) {
    VEC_EACH (node, &evaluated->built->graph.nodes)
        if (evaluated->run.values[node->id].overflows) return node;
    return NULL;
}

static void the_first_overflow_and_broken_bound_are_found(void **state) {
    (void)state;
    struct evaluated evaluated = evaluate("bound(x, 6) * 10919 + cast(x, f32) * 1e6 * 0");
    assert_null(first_overflow(&evaluated));
    assert_null(evaluated.run.broken_bound);
    built_free(evaluated.built);

    evaluated = evaluate("-(bound(bound(x, 5.5), 1) * 10920)");
    assert_int_equal(first_overflow(&evaluated)->op, OP_MULTIPLY);
    assert_true(evaluated.run.broken_bound->number == 5.5);
    built_free(evaluated.built);

    /* Rows of f32 are scaled to fit before they are narrowed. */
    evaluated = evaluate("linear(cast(x, f32) * 1e5, w)");
    assert_null(first_overflow(&evaluated));
    built_free(evaluated.built);

    evaluated = evaluate("linear(x * 1e4, w)");
    assert_int_equal(first_overflow(&evaluated)->op, OP_LINEAR);
    built_free(evaluated.built);
}

/* Each value is 2.2, and the blob has the integers from 0 to 4. */
static void check_following(bool rounds_twice, const int32_t wanted[5]) {
    struct built_graph *built = build_text("input x : f32[5]\noutput y = quantize(x, 1)\n");
    const struct node *y = built->graph.outputs.items[0].value;
    size_t count = built->graph.nodes.count;
    struct reference_value *in_blob = POOL_ARRAY(&built->pool, struct reference_value, count);
    bool *twice = POOL_ARRAY(&built->pool, bool, count);
    in_blob[y->id] = (struct reference_value){.count = 5, .integers = (int32_t[]){0, 1, 2, 3, 4}};
    twice[y->id] = rounds_twice;
    struct reference_run run = {
        .values = POOL_ARRAY(&built->pool, struct reference_value, count),
        .quantising = &(struct reference_quantising){.in_blob = in_blob, .rounds_twice = twice}};
    run.values[0] = (struct reference_value){.count = 5, .floats = (float[]){2.2f, 2.2f, 2.2f, 2.2f, 2.2f}};
    assert_true(reference_evaluate(&built->graph, &run, &built->pool, &built->diag));
    assert_memory_equal(run.values[y->id].integers, wanted, 5 * sizeof *wanted);
    built_free(built);
}

static void only_a_near_integer_of_the_blob_is_followed(void **state) {
    (void)state;
    check_following(false, (const int32_t[]){2, 2, 2, 3, 2});
    check_following(true, (const int32_t[]){2, 1, 2, 3, 2});
}

/* No source can ask for these. */
static void windows_hold_each_tap_and_take_no_padding(void **state) {
    (void)state;
    struct evaluated evaluated = evaluate("reshape(w, [1, 2, 3, 1])");
    struct built_graph *built = evaluated.built;
    struct graph_builder builder = {.graph = &built->graph};
    struct node request = {.op = OP_WINDOWS,
                           .operands = {built->graph.outputs.items[0].value},
                           .spatial.window = {window_axis_of(2, 1), window_axis_of(2, 1)}};
    request.spatial.window.x.pad_before = 1;
    assert_int_equal(builder_check(&builder, &request).reason, REFUSED_WINDOW_FIT);
    request.spatial.window.x.pad_before = -1;
    struct node *windows;
    assert_int_equal(builder_add(&builder, &request, &windows).reason, NOT_REFUSED);

    struct reference_run run = evaluated.run;
    run.values = POOL_ARRAY(&built->pool, struct reference_value, built->graph.nodes.count);
    for (size_t id = 0; built->graph.nodes.items[id]->op == OP_INPUT; id++)
        run.values[id] = evaluated.run.values[id];
    assert_true(reference_evaluate(&built->graph, &run, &built->pool, &built->diag));
    const float wanted[] = {1, 2, 4, 5};
    assert_int_equal(run.values[windows->id].count, COUNT_OF(wanted));
    assert_memory_equal(run.values[windows->id].floats, wanted, sizeof wanted);
    built_free(built);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_operations_broadcast),
        cmocka_unit_test(products),
        cmocka_unit_test(rows),
        cmocka_unit_test(moves_and_conversions),
        cmocka_unit_test(rope_turns_pairs),
        cmocka_unit_test(attention_mixes_values),
        cmocka_unit_test(what_is_out_of_range_fails),
        cmocka_unit_test(the_first_overflow_and_broken_bound_are_found),
        cmocka_unit_test(only_a_near_integer_of_the_blob_is_followed),
        cmocka_unit_test(windows_hold_each_tap_and_take_no_padding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
