/* Breaks a sound graph in one way at a time, as a faulty pass might. */
#include "tests/unit/built_graph.h"
#include "tests/unit/unit.h"

static const char SOURCE[] = "dim M <= 4\n"
                             "input x : f16[M, 8]\n"
                             "input pos : i32[1]\n"
                             "weight w : i8[8, 8] = random(1)\n"
                             "weight gain : f32[8] = random(2)\n"
                             "state cache : f16[16, 8]\n"
                             "product = linear(x, w, gain)\n"
                             "total = product + gain\n"
                             "normed = rmsnorm(total, gain)\n"
                             "turned = rope(normed, pos, head = 4)\n"
                             "stored = store(cache, turned, pos)\n"
                             "mixed = attention(x, cache, cache, head = 4)\n"
                             "last = slice(mixed, axis = 0, start = -1)\n"
                             "flipped = transpose(mixed)\n"
                             "square = mixed @ flipped\n"
                             "small = quantize(x, 0.5)\n"
                             "flat = reshape(small, [8 * M])\n"
                             "joined = concat(x, x, axis = 0)\n"
                             "row = embed(x, pos)\n"
                             "output summed = sum(x, axis = 0)\n";

static struct built_graph *built;

static struct node *named(const char *name) {
    VEC_EACH (node, &built->graph.nodes) {
        if (node->name && strcmp(node->name, name) == 0) return node;
    }
    abort();
}

static void begin(void) {
    built = build_text(SOURCE);
    assert_true(built->accepted);
}

static void expect(const char *phrase) {
    assert_false(graph_verify(&built->graph, &built->diag, "the test"));
    const char *message = built_messages(built);
    if (!strstr(message, "internal error after the test") || !strstr(message, phrase))
        fail_msg("'%s' is not in\n%s", phrase, message);
    built_free(built);
}

#define BREAKS(damage, phrase) (begin(), (damage), expect(phrase))

static void the_structure_is_checked(void **state) {
    (void)state;
    BREAKS(named("total")->id = 0, "not its index");
    BREAKS(named("total")->op = OP_COUNT, "no operation");
    BREAKS(named("x")->name = NULL, "no name");
    BREAKS(named("w")->weight.data = NULL, "no data");
    BREAKS(named("x")->shape.rank = ORK_MAX_RANK + 1, "rank");
    BREAKS(named("cache")->shape.axes[0].dim = 0, "a state has no dim");
    BREAKS(built->graph.outputs.items[0].value = NULL, "no value of the graph");
    BREAKS(named("total")->operands[1] = NULL, "missing");
    BREAKS(named("total")->operands[2] = named("x"), "too many operands");
    BREAKS(named("total")->operands[0] = named("normed"), "does not come before");
    BREAKS(named("total")->operands[1] = named("w"), "quantised weight");
    BREAKS(named("mixed")->operands[1] = named("cache"), "before a store");
    BREAKS(built->graph.outputs.items[0].value = named("w"), "no value of the graph");
    BREAKS(built->graph.nodes.count--, "no value of the graph");
    BREAKS(named("x")->shape.axes[0].dim = 1, "no size");
    BREAKS(named("total")->is_constant = true, "marked as a constant");
    BREAKS(built->graph.dims[0].bound = MAX_ELEMENTS, "too many elements");
}

static void types_are_checked(void **state) {
    (void)state;
    BREAKS(named("total")->type = ORK_I32, "floats");
    BREAKS(named("total")->quantisation.scale = 1, "cannot have a scale");
    BREAKS(named("flat")->quantisation.scale = 1, "its type");
    BREAKS(named("small")->quantisation.scale = 0, "no scale");
    BREAKS(named("product")->type = ORK_I32, "its type");
    BREAKS(named("product")->product.activation = ORK_F16, "activations");
    BREAKS(named("w")->type = ORK_F32, "f32");
    BREAKS(named("normed")->type = ORK_F32, "its type is not that of f16[M, 8]");
    BREAKS(named("flat")->quantisation.group = 32, "its type");
    BREAKS(named("x")->type = ORK_I16, "its type is none of");
    BREAKS(named("w")->quantisation.group = 48, "multiple of 32");
    BREAKS(named("turned")->operands[1] = named("x"), "position");
    BREAKS(named("stored")->operands[0] = named("x"), "no state");
    BREAKS(named("row")->operands[1] = named("x"), "i32 ids");
}

static void shapes_are_checked(void **state) {
    (void)state;
    const char *values[] = {"product", "total",  "normed", "turned", "stored", "mixed", "last",
                            "flipped", "square", "small",  "flat",   "joined", "row",   "summed"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        begin();
        struct node *node = named(values[i]);
        node->shape.axes[node->shape.rank - 1].factor += 4;
        expect(pool_printf(&built->pool, "%%%zu = %s: its shape", node->id, op_infos[node->op].name));
    }
    BREAKS(named("square")->product.right_is_kn = false, "differ in K");
    BREAKS(named("product")->operands[2] = named("x"), "bias");
    BREAKS(named("normed")->norm.segment = 4, "gain");
    BREAKS(named("turned")->rope.head = 8, "frequency");
    BREAKS(named("last")->along.start = -2, "reaches outside");
    BREAKS(named("flipped")->permutation[1] = 1, "permutation");
    BREAKS(named("mixed")->attention.head = 3, "whole heads");
    BREAKS(named("mixed")->operands[4] = named("gain"), "mask");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_structure_is_checked),
        cmocka_unit_test(types_are_checked),
        cmocka_unit_test(shapes_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
