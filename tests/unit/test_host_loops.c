/* The fused loops of ROUTINE_ROWS: that they give the interpreter's bits, and that models' programs use them.
 * The other tests hold both to plain code in doubles. */
#include "runtime/host/rows.h"
#include "runtime/host/rows_plan.h"
#include "tests/unit/host_expect.h"

#include <float.h>

static bool interprets_all;
static _Atomic uint64_t interpreted_ops; /* A bit for each enum row_op. */
static _Atomic size_t loaded_elements;   /* By the interpreter. */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
__typeof__(host_rows_plan) __real_host_rows_plan, __wrap_host_rows_plan;
__typeof__(host_row_interpret) __real_host_row_interpret, __wrap_host_row_interpret;

void __wrap_host_rows_plan(const struct row_instruction *code, const bool *fills, size_t count,
                           struct row_plan *plan) {
    __real_host_rows_plan(code, fills, count, plan);
    if (!interprets_all) return;
    plan->count = count;
    for (size_t i = 0; i < count; i++)
        plan->passes[i] = (struct row_pass){LOOP_NONE,      NO_INSTRUCTION, i,    NO_INSTRUCTION,
                                            NO_INSTRUCTION, NO_INSTRUCTION, false};
}

void __wrap_host_row_interpret(const struct tile_step *step) {
    interpreted_ops |= (uint64_t)1 << step->instruction->op;
    if (step->instruction->op == ROW_LOAD) loaded_elements += step->result.rows * step->result.columns;
    __real_host_row_interpret(step);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool same_value(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b);
}

/* Frees the builder. The counters then hold what two fused runs left to the interpreter. */
static void expect_interpreters_bits(struct builder *b) {
    struct builder *plain = memcpy(malloc(sizeof *b), b, sizeof *b);
    for (size_t v = 0; v < b->header.view_count; v++)
        plain->arenas[v].base = memcpy(malloc(b->arenas[v].size), b->arenas[v].base, b->arenas[v].size);
    interprets_all = true;
    expect_run(plain);
    interprets_all = false;
    interpreted_ops = 0;
    loaded_elements = 0;
    expect_run(b);
    for (uint32_t v = 0; v < b->header.view_count; v++) {
        if (memcmp(b->arenas[v].base, plain->arenas[v].base, b->arenas[v].size) == 0) continue;
        for (size_t i = 0; i < element_count(b, v); i++)
            if (!same_value(get(b, v, i), get(plain, v, i)))
                fail_msg("element %zu of view %u is %.9g, not %.9g", i, v, get(b, v, i), get(plain, v, i));
    }
    builder_free(plain);
    builder_free(b);
}

/* How a product hands over its sums. */
struct product_form {
    ork_type type;
    uint32_t planes, count;
    bool nibbles;
};

static const struct product_form products[] = {
    {ORK_I32, 1, 1, false}, {ORK_I32, 3, 3, false}, {ORK_I16, 2, 2, false}, {ORK_I16, 3, 3, true},
    {ORK_I16, 5, 2, true},  {ORK_I32, 3, 1, false}, {ORK_I16, 2, 1, false}, {ORK_F32, 2, 2, false},
};

struct layer {
    struct builder *b;
    uint32_t rows, columns;
    struct product_form product;
    ork_type type;       /* Of the values between instructions. */
    uint32_t panel_rows; /* Of what the NPU reads and writes. */
    uint32_t strip_atoms;
    bool awkward; /* Seeded layouts, and rows of zeros, infinities and NaNs. */
};

static struct view_spec matrix(const struct layer *layer, ork_type type, uint32_t rows, uint32_t columns,
                               bool written) {
    if (layer->awkward && random_below(2)) return any_layout(type, rows, columns, written);
    return (struct view_spec){type, 1, rows, columns, .written = written};
}

static struct view_spec npu_matrix(const struct layer *layer, ork_type type, uint32_t rows, bool written) {
    if (layer->awkward) return any_layout(type, rows, layer->columns, written);
    return (struct view_spec){type,
                              1,
                              rows,
                              layer->columns,
                              layer->panel_rows,
                              .written = written,
                              .strip_atoms = written ? 0 : layer->strip_atoms};
}

static uint8_t add_weights(const struct layer *layer, ork_type type, uint32_t rows, uint32_t columns,
                           double range) {
    return add_random(layer->b, (struct view_spec){type, 1, rows, columns, .planes = 1}, range);
}

static uint8_t add_floats(const struct layer *layer, uint32_t columns, double range) {
    static const double specials[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1e-38, FLT_MAX, 70000, 1e-7};
    uint8_t view = add_random(layer->b, matrix(layer, ORK_F32, layer->rows, columns, false), range);
    if (layer->awkward && random_below(2))
        set(layer->b, view, random_below(layer->rows * columns), specials[random_below(COUNT(specials))]);
    return view;
}

static struct row_instruction *apply(const struct layer *layer, enum row_op op, uint8_t result) {
    return add_op(layer->b, op, layer->type, result, layer->columns);
}

static void add_sum(const struct layer *layer, uint8_t result) {
    struct product_form form = layer->product;
    uint32_t groups = (form.planes + form.count - 1) / form.count;
    struct view_spec planes = npu_matrix(layer, form.type, layer->rows << form.nibbles, false);
    planes.planes = form.planes;
    struct row_instruction *sum = add_op(layer->b, ROW_SUM, ORK_F32, result, layer->columns);
    sum->count = form.count;
    sum->flags = form.nibbles ? ROW_NIBBLES : 0;
    sum->view[0] = add_random(layer->b, planes, form.type == ORK_F32 ? 9 : 32768);
    if (form.nibbles) sum->view[1] = add_weights(layer, ORK_I32, groups, layer->columns, 1e5);
    if (form.type != ORK_F32) sum->view[2] = add_weights(layer, ORK_F32, groups, layer->columns, 1e-4);
}

/* Also uses the next register. */
static void add_dequantised(const struct layer *layer, uint8_t result) {
    add_sum(layer, result);
    add_load(layer->b, result + 1, add_floats(layer, 1, 1))->columns = fixed(layer->columns);
    apply(layer, ROW_MULTIPLY, result)->b = result + 1;
}

static void add_norm(const struct layer *layer, enum row_op op, uint8_t result, uint32_t run) {
    struct row_instruction *norm = apply(layer, op, result);
    norm->count = run;
    norm->value = 1e-6f;
    ork_type type = layer->awkward ? any_float() : ORK_F32;
    if (op != ROW_L2NORM) norm->view[0] = add_weights(layer, type, 1, run ? run : layer->columns, 2);
    if (op == ROW_LAYERNORM) norm->view[1] = add_weights(layer, type, 1, run ? run : layer->columns, 2);
}

static void add_hadamard(const struct layer *layer, uint8_t result, uint32_t block) {
    struct row_instruction *hadamard = add_op(layer->b, ROW_HADAMARD, ORK_F32, result, layer->columns);
    hadamard->count = block;
    hadamard->view[0] = add_weights(layer, ORK_F32, 1, round_up(layer->columns, block), 0.1);
}

static void add_quantised_store(const struct layer *layer, uint8_t source) {
    bool nibbles = layer->product.nibbles;
    struct row_instruction *quantise = add_op(layer->b, ROW_QUANTISE_ROW, ORK_I8, source, layer->columns);
    quantise->count = 127;
    quantise->view[0] = add_view(layer->b, matrix(layer, ORK_F32, layer->rows, 1, true));
    struct view_spec input =
        npu_matrix(layer, nibbles ? ORK_I4_PACKED : ORK_I8, layer->rows << nibbles, true);
    add_store(layer->b, source, add_view(layer->b, input))->op = nibbles ? ROW_STORE_NIBBLES : ROW_STORE;
}

static struct row_instruction *add_result(const struct layer *layer, uint8_t source, ork_type type) {
    return add_store(layer->b, source,
                     add_view(layer->b, matrix(layer, type, layer->rows, layer->columns, true)));
}

static void add_rope(const struct layer *layer, uint8_t result, uint32_t head) {
    struct row_instruction *rope = apply(layer, ROW_ROPE, result);
    rope->count = head;
    rope->turned = head % 64 == 0 && random_below(2) ? head / 2 : 0;
    rope->flags = random_below(2) ? ROW_ADJACENT_PAIRS : 0;
    rope->period = fixed(layer->rows);
    rope->view[0] = add_integer(layer->b, (int32_t)random_below(layer->awkward ? 1000000 : 4000));
    rope->view[1] = add_weights(layer, ORK_F32, 1, (rope->turned ? rope->turned : head) / 2, 1);
}

static void add_softmax(const struct layer *layer, uint8_t result) {
    struct row_instruction *softmax = apply(layer, ROW_SOFTMAX, result);
    softmax->period = fixed(1 + random_below(layer->rows));
    softmax->view[0] = add_integer(layer->b, (int32_t)random_below(layer->columns + 4) - 4);
    if (random_below(3) == 0) softmax->sliding.size = 1 + random_below(50);
}

static void build_gate(const struct layer *layer) {
    add_dequantised(layer, 0);
    apply(layer, random_below(3) ? ROW_SILU : ROW_GELU_TANH, 0);
    add_dequantised(layer, 1);
    apply(layer, ROW_MULTIPLY, 0)->b = 1;
    add_hadamard(layer, 0, 32);
    add_quantised_store(layer, 0);
}

static void build_residual(const struct layer *layer) {
    add_dequantised(layer, 0);
    add_load(layer->b, 1, add_floats(layer, layer->columns, 5));
    apply(layer, ROW_ADD, 0)->b = 1;
    add_result(layer, 0, ORK_F32);
    add_norm(layer, random_below(3) ? ROW_RMSNORM : ROW_LAYERNORM, 0, 0);
    add_quantised_store(layer, 0);
}

static void build_queries_and_keys(const struct layer *layer) {
    uint32_t head = layer->columns % 64 ? 2 : 64;
    add_dequantised(layer, 0);
    add_dequantised(layer, 1);
    add_norm(layer, ROW_RMSNORM, 0, head);
    add_rope(layer, 0, head);
    add_rope(layer, 1, head);
    add_op(layer->b, ROW_CAST, ORK_F16, 1, layer->columns);
    uint8_t ring =
        add_view(layer->b, (struct view_spec){ORK_F16, 1, layer->rows + 3, layer->columns, .written = true});
    struct row_instruction *store = add_store(layer->b, 1, ring);
    store->op = ROW_STORE_AT;
    store->ring_positions = 1000;
    store->view[1] = add_integer(layer->b, (int32_t)random_below(layer->awkward ? 500 : 3));
    struct view_spec queries = npu_matrix(layer, ORK_F16, layer->rows, true);
    if (!layer->awkward || random_below(2)) {
        queries.panel_rows = 1;
        queries.strip_atoms = 8; /* A head in each. */
    }
    add_store(layer->b, 0, add_view(layer->b, queries));
}

static void build_scores(const struct layer *layer) {
    add_sum(layer, 0);
    add_op(layer->b, ROW_CONSTANT, ORK_F32, 1, layer->columns)->value = 0.3f;
    apply(layer, ROW_MULTIPLY, 0)->b = 1;
    add_softmax(layer, 0);
    add_result(layer, 0, ORK_F16);
}

static void build_logits(const struct layer *layer) {
    add_dequantised(layer, 0);
    add_result(layer, 0, ORK_F32);
}

/* With the ops that each leaves to the interpreter. */
static const struct {
    void (*build)(const struct layer *layer);
    uint64_t interpreted;
} programs[] = {{build_gate, 0},
                {build_residual, 1 << ROW_STORE}, /* The norm needs the sum too. */
                {build_queries_and_keys, 0},
                {build_scores, 0},
                {build_logits, 0}};

static void the_programs_of_models_run_as_loops(void **state) {
    (void)state;
    static const struct layer shapes[] = {{.rows = 1, .columns = 1088, .panel_rows = 4},
                                          {.rows = 6, .columns = 192, .panel_rows = 1, .strip_atoms = 12},
                                          {.rows = 7, .columns = 320, .panel_rows = 6}};
    for (size_t p = 0; p < COUNT(programs); p++)
        for (size_t i = 0; i < COUNT(products) * COUNT(shapes); i++) {
            struct layer layer = shapes[i % COUNT(shapes)];
            layer.b = builder_new_rows(layer.rows);
            layer.product = products[i / COUNT(shapes)];
            layer.type = random_below(2) ? ORK_F32 : ORK_F16;
            programs[p].build(&layer);
            expect_interpreters_bits(layer.b);
            assert_int_equal(interpreted_ops, programs[p].interpreted);
        }
}

static struct layer awkward_layer(void) {
    static const uint32_t widths[] = {32, 48, 64, 64, 70, 128, 192};
    struct layer layer = {.rows = 1 + random_below(9),
                          .columns = widths[random_below(COUNT(widths))],
                          .product = products[random_below(COUNT(products))],
                          .type = any_float(),
                          .awkward = true};
    layer.b = builder_new_rows(layer.rows);
    return layer;
}

static void awkward_sizes_layouts_and_values_give_the_same_bits(void **state) {
    (void)state;
    for (size_t i = 0; i < 30 * COUNT(programs); i++) {
        struct layer layer = awkward_layer();
        programs[i % COUNT(programs)].build(&layer);
        expect_interpreters_bits(layer.b);
    }
}

enum { REGISTERS = 3, CASES = 250 };

/* Something that sets register `result`, mostly from the register set just before. */
static void add_any_step(const struct layer *layer, uint8_t result, uint8_t latest) {
    static const enum row_op ops[] = {ROW_ADD,  ROW_MULTIPLY,  ROW_MULTIPLY, ROW_MULTIPLY,
                                      ROW_SILU, ROW_GELU_TANH, ROW_CAST,     ROW_TANH};
    struct builder *b = layer->b;
    switch (random_below(16)) {
    case 0: add_sum(layer, result); return;
    case 1: add_load(b, result, add_floats(layer, layer->columns, 3))->type = layer->type; return;
    case 2: add_load(b, result, add_floats(layer, 1, 3))->columns = fixed(layer->columns); return;
    case 3: apply(layer, ROW_CONSTANT, result)->value = 0.7f; return;
    case 4: add_norm(layer, ROW_RMSNORM + random_below(3), result, 0); break;
    case 5: add_softmax(layer, result); break;
    case 6: add_hadamard(layer, result, 4U << random_below(4)); break;
    case 7: add_rope(layer, result, layer->columns); break;
    default: apply(layer, ops[random_below(COUNT(ops))], result); break;
    }
    struct row_instruction *added = &b->code[b->rows.instruction_count - 1];
    bool swaps = random_below(4) == 0;
    added->a = swaps ? random_below(REGISTERS) : latest;
    added->b = swaps ? latest : random_below(REGISTERS);
}

static void any_program_gives_the_same_bits(void **state) {
    (void)state;
    for (int i = 0; i < CASES; i++) {
        struct layer layer = awkward_layer();
        uint8_t latest = 0;
        for (int r = 0; r < REGISTERS; r++) add_load(layer.b, r, add_floats(&layer, layer.columns, 3));
        for (int step = 0; step < 7; step++) {
            uint8_t result = random_below(2) ? latest : random_below(REGISTERS);
            layer.type = random_below(2) ? ORK_F32 : any_float();
            add_any_step(&layer, result, latest);
            latest = result;
            if (step == 6 || random_below(3) == 0)
                add_result(&layer, random_below(2) ? latest : random_below(REGISTERS), any_float());
        }
        add_quantised_store(&layer, random_below(REGISTERS));
        expect_interpreters_bits(layer.b);
    }
}

static void sums_past_32_bits_are_left_to_the_interpreter(void **state) {
    (void)state;
    for (int nibbles = 0; nibbles <= 1; nibbles++) {
        struct layer layer = {
            builder_new_rows(1), 1, 32, {nibbles ? ORK_I16 : ORK_I32, 2, 2, nibbles}, .type = ORK_F32};
        build_logits(&layer);
        const uint8_t *views = layer.b->code[0].view;
        for (size_t i = 0; i < 2 * element_count(layer.b, views[0]); i++) set(layer.b, views[0], i, 1000);
        set(layer.b, views[nibbles], 21, INT32_MAX - 1);
        expect_interpreters_bits(layer.b);
        assert_true(interpreted_ops >> ROW_SUM & 1);
    }
}

static void keys_that_causality_hides_are_not_read(void **state) {
    (void)state;
    enum { ROWS = 4, KEYS = 2048, SEEN = 64 };
    struct layer layer = {builder_new_rows(ROWS), ROWS, KEYS, .type = ORK_F32};
    add_load(layer.b, 0, add_weights(&layer, ORK_F16, ROWS, KEYS, 9));
    apply(&layer, ROW_TANH, 0);
    struct row_instruction *softmax = apply(&layer, ROW_SOFTMAX, 0);
    softmax->period = fixed(ROWS);
    softmax->view[0] = add_integer(layer.b, SEEN - ROWS);
    add_result(&layer, 0, ORK_F16);
    expect_interpreters_bits(layer.b);
    assert_int_equal(loaded_elements, 2 * ROWS * SEEN);
}

/* The loop multiplies by a reciprocal, and must still round as a division does. */
static void quotients_near_ties_round_as_divisions(void **state) {
    (void)state;
    enum { ROWS = 60, TIES = 127, COLUMNS = 384 };
    struct layer layer = {builder_new_rows(ROWS), ROWS, COLUMNS, .panel_rows = 1};
    uint8_t x = add_floats(&layer, COLUMNS, 0);
    for (size_t row = 0; row < ROWS; row++) {
        float peak = ldexpf(1 + (float)random_below(1 << 23) * 0x1p-23f, 3 * (int)row - 90);
        set(layer.b, x, (row + 1) * COLUMNS - 1, peak);
        for (size_t i = 0; i < TIES; i++) {
            float tie = ((float)i + 0.5f) * (i % 3 ? peak : -peak) / 127;
            set(layer.b, x, row * COLUMNS + 3 * i, tie);
            set(layer.b, x, row * COLUMNS + 3 * i + 1, nextafterf(tie, 0));
            set(layer.b, x, row * COLUMNS + 3 * i + 2, nextafterf(tie, 2 * tie));
        }
    }
    add_load(layer.b, 0, x);
    add_quantised_store(&layer, 0);
    expect_interpreters_bits(layer.b);
    assert_int_equal(interpreted_ops, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_programs_of_models_run_as_loops),
        cmocka_unit_test(awkward_sizes_layouts_and_values_give_the_same_bits),
        cmocka_unit_test(any_program_gives_the_same_bits),
        cmocka_unit_test(sums_past_32_bits_are_left_to_the_interpreter),
        cmocka_unit_test(keys_that_causality_hides_are_not_read),
        cmocka_unit_test(quotients_near_ties_round_as_divisions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
