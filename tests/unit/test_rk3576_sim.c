/* The RK3576's simulator against plain arithmetic, at the shapes and settings that no trace has. */
#include "tests/unit/rk3576_test.h"

#include "tests/unit/rk3576_oracle.h"

enum { UNWRITTEN = 0xaa, OUTPUT_BYTES = 1 << 17 };

static int64_t random_within(struct bench *bench, int64_t reach) {
    return (int64_t)(bench_random(bench) % (2 * reach + 1)) - reach;
}

/* Floats get exponents near 1's, so that 32 products add up exactly in a double. */
static void fill(struct bench *bench, const struct rk3576_form *form, enum rk3576_stream stream) {
    struct npu_extent extent = npu_extent_of(rk3576_stream_region(form, stream));
    bool floats =
        rk3576_reads_floats(form->kind) && (stream == RK3576_STREAM_INPUT || form->kind != RK3576_W4);
    for (int64_t at = extent.begin * NPU_ATOM_BYTES; at < extent.end * NPU_ATOM_BYTES; at += 2) {
        uint16_t bits = (uint16_t)bench_random(bench);
        if (floats) bits = form->bf16 ? (bits & 0x83ff) | 0x3c00 : (bits & 0x9fff) | 0x2000;
        memcpy(bench->memory + at, &bits, sizeof bits);
    }
}

static void put_record(struct bench *bench, const struct rk3576_form *form, enum oracle_part part, int64_t n,
                       int64_t value) {
    memcpy(bench->memory + oracle_record_place(form, part, n), &value, part == ORACLE_A ? 4 : 2);
}

/* Random operands, with scales that spread a convolution's values before the converter over some +-2^13. */
static struct oracle random_case(struct bench *bench, struct rk3576_form form) {
    bool has_records = rk3576_requantises(form.kind);
    if (form.kind == RK3576_CONV || form.kind == RK3576_DEPTHWISE || form.kind == RK3576_AVG_POOL)
        form.pad_value = random_within(bench, 127);
    if (has_records) form.converter = (struct rk3576_converter){random_within(bench, 20), 20001, 21};
    fill(bench, &form, RK3576_STREAM_INPUT);
    if (rk3576_convolves(form.kind)) fill(bench, &form, RK3576_STREAM_WEIGHTS);
    for (int64_t n = 0; rk3576_convolves(form.kind) && n < form.output.channels; n++) {
        put_record(bench, &form, ORACLE_A, n, random_within(bench, 5000));
        put_record(bench, &form, ORACLE_B, n, has_records ? random_within(bench, 40) : 0);
        put_record(bench, &form, ORACLE_C, n, (n % 5 ? 1 : -1) * (20000 + random_within(bench, 12000)));
    }
    int64_t products = form.y.size * form.x.size * (form.kind == RK3576_DEPTHWISE ? 1 : form.input.channels);
    bench->memory[BENCH_SHIFTS] = (uint8_t)(15 + log2((double)products) / 2);
    bench->memory[BENCH_SHIFTS + 1] = bench->memory[BENCH_SHIFTS] + bench_random(bench) % 2;
    return (struct oracle){.memory = bench->memory, .form = form};
}

/* The whole output buffer, with the bytes that must stay unwritten. It lasts until the next call. */
static uint8_t *expected_output(const struct oracle *oracle) {
    static uint8_t bytes[OUTPUT_BYTES];
    const struct rk3576_form *form = &oracle->form;
    int64_t count = rk3576_plane(form->output) * form->output.channels;
    int64_t telling = 0;
    memset(bytes, UNWRITTEN, sizeof bytes);
    for (int64_t i = 0; i < count; i++) {
        double value = oracle_result(oracle, i / form->output.channels, i % form->output.channels);
        int64_t size = rk3576_writes_sums(form->kind) ? 4 : 1;
        int64_t at = size * oracle_place(form, i / form->output.channels, i % form->output.channels);
        uint32_t bits = rk3576_reads_floats(form->kind) ? float_bits((float)value) : (uint32_t)(int32_t)value;
        assert_true(at + size <= OUTPUT_BYTES);
        memcpy(bytes + at, &bits, size);
        telling += value != 0 && value != INT8_MIN && value != INT8_MAX;
    }
    assert_true(telling > count / 8);
    return bytes;
}

/* Starts each task by itself, with every build of the inner loops. */
static void assert_output(struct bench *bench, const struct bench_task *tasks, size_t count,
                          const uint8_t *expected, const char *broken_rule) {
    for (size_t path = 0; npu_sim_code_path(path); path++) {
        npu_sim_use_code_path(bench->machine, npu_sim_code_path(path));
        memset(bench->memory + BENCH_OUTPUT, UNWRITTEN, OUTPUT_BYTES);
        bench_run_each(bench, tasks, count);
        assert_ran(bench, broken_rule);
        if (memcmp(bench->memory + BENCH_OUTPUT, expected, OUTPUT_BYTES) == 0) continue;
        size_t at = 0;
        while (bench->memory[BENCH_OUTPUT + at] == expected[at]) at++;
        fail_msg("with %s loops, byte %zu is 0x%x and not 0x%x", npu_sim_code_path(path)->name, at,
                 bench->memory[BENCH_OUTPUT + at], expected[at]);
    }
}

static void assert_task_computes(struct bench *bench, const struct oracle *oracle, struct bench_task task,
                                 const char *broken_rule) {
    assert_output(bench, &task, 1, expected_output(oracle), broken_rule);
}

static void assert_form_computes(struct bench *bench, struct rk3576_form form) {
    struct oracle oracle = random_case(bench, form);
    assert_task_computes(bench, &oracle, bench_encode(oracle.form), NULL);
}

static void assert_layers_compute(struct bench *bench, const struct bench_layer *layers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct rk3576_form form = bench_form(layers[i]);
        form.cbuf_window = (int)(i % 2);
        assert_form_computes(bench, form);
    }
}

static void convolutions(void **state) {
    static const struct bench_layer layers[] = {
        {RK3576_CONV, 1, 1, 32, 32},
        {RK3576_CONV, 19, 15, 32, 32},
        {RK3576_CONV, 1, 2, 4096, 64},
        {RK3576_CONV, 6, 5, 96, 64, 3, 3, 1, 1, 1, 1},
        {RK3576_CONV, 9, 10, 32, 96, 2, 5, 3, 2, 2, 1},
        {RK3576_CONV, 16, 15, 32, 32, 7, 7, 7, 7, 3, 3},
        {RK3576_CONV, 2, 33, 32, 32, 1, 32},
    };
    assert_layers_compute(*state, layers, COUNT_OF(layers));
}

static void depthwise_convolutions(void **state) {
    static const struct bench_layer layers[] = {
        {RK3576_DEPTHWISE, 1, 1, 16},
        {RK3576_DEPTHWISE, 17, 17, 48, 0, 3, 3, 1, 1, 1, 1},
        {RK3576_DEPTHWISE, 7, 9, 80, 0, 5, 3, 2, 1, 2, 2},
        {RK3576_DEPTHWISE, 5, 5, 160, 0, 2, 2, 1, 2, 0, 1},
        {RK3576_DEPTHWISE, 3, 3, 176, 0, 3, 3, 2, 2, 1, 1},
        {RK3576_DEPTHWISE, 32, 33, 64, 0, 32, 32},
    };
    assert_layers_compute(*state, layers, COUNT_OF(layers));
}

static void images(void **state) {
    static const struct bench_layer layers[] = {
        {RK3576_IMAGE, 5, 16, 2, 32, 3, 3, 1, 1, 1, 1},
        {RK3576_IMAGE, 9, 32, 3, 64, 7, 7, 2, 2, 3, 3},
        {RK3576_IMAGE, 6, 48, 4, 32, 5, 11, 3, 3, 4, 4},
        {RK3576_IMAGE, 18, 16, 3, 32, 1, 2, 1, 1, 1, 0},
    };
    assert_layers_compute(*state, layers, COUNT_OF(layers));
}

static void products_with_32_bit_results(void **state) {
    static const struct bench_layer layers[] = {
        {RK3576_INT32, 1, 1, 576, 64},
        {RK3576_INT32, 7, 1, 32, 96},
        {RK3576_INT32, 1, 6, 288, 32},
        {RK3576_INT32, 53, 5, 32, 64},
        {RK3576_FLOAT, 1, 1, 1056, 64},
        {RK3576_FLOAT, 259, 1, 32, 80},
        {RK3576_FLOAT, 13, 1, 160, 64},
        {RK3576_W4, 1, 1, 4096, 32},
        {RK3576_W4, 1, 2, 32, 96},
        {RK3576_W4, 1, 80, 160, 32},
        {RK3576_FLOATCONV, 7, 6, 16, 16, 3, 3, 2, 1, 1, 1},
        {RK3576_FLOATCONV, 3, 5, 16, 32},
    };
    assert_layers_compute(*state, layers, COUNT_OF(layers));
    struct rk3576_form bf16 = FORM(RK3576_FLOAT, 5, 1, 96, 64);
    bf16.bf16 = true;
    assert_form_computes(*state, bf16);
}

static void pools(void **state) {
    static const struct bench_layer layers[] = {
        {RK3576_MAX_POOL, 8, 9, 16, 0, 2, 2, 2, 2},
        {RK3576_MAX_POOL, 7, 12, 48, 0, 3, 5, 1, 2, 2, 2},
        {RK3576_AVG_POOL, 9, 8, 32, 0, 2, 2, 2, 2},
        {RK3576_AVG_POOL, 6, 7, 16, 0, 3, 3, 1, 1, 1, 1},
        {RK3576_AVG_POOL, 20, 35, 16, 0, 16, 16, 8, 16, 3, 15},
    };
    assert_layers_compute(*state, layers, COUNT_OF(layers));
    struct oracle least = random_case(*state, bench_form(layers[1]));
    struct bench_task task = bench_encode(least.form);
    least.takes_least = true;
    bench_set(&task, PPU_POOLING_METHOD, RK3576_MINIMUM);
    assert_task_computes(*state, &least, task, "whole-form");
}

static void copies(void **state) {
    struct bench *bench = *state;
    struct rk3576_form form = FORM(RK3576_COPY, 17, 19, 48);
    form.input_converter = (struct rk3576_converter){-9, 12345, 3};
    form.converter = (struct rk3576_converter){5, 3, 12};
    assert_form_computes(bench, form);
    assert_true(bench->needs_address_zero);
}

static void surfaces_may_lie_far_apart(void **state) {
    static const struct bench_layer layers[] = {{RK3576_CONV, 3, 7, 64, 64, 3, 3, 1, 1, 1, 1},
                                                {RK3576_DEPTHWISE, 3, 7, 80, 0, 3, 3, 1, 1, 1, 1},
                                                {RK3576_MAX_POOL, 4, 6, 32, 0, 2, 2, 2, 2}};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        struct rk3576_form form = bench_form(layers[i]);
        form.input_line = 11;
        form.input_surface = 9001;
        form.output_surface = 1004;
        assert_form_computes(*state, form);
    }
}

static void floats_round_between_channel_groups_only(void **state) {
    struct bench *bench = *state;
    uint16_t *rows = (uint16_t *)(bench->memory + BENCH_INPUT);
    uint16_t *weights = (uint16_t *)(bench->memory + BENCH_WEIGHTS);
    /* Both rows sum 2^24, 1 and 1. The ones share a group in the first, and are lost one by one in the
     * second.
     */
    for (int k = 0; k < 96; k++) weights[k / 32 * 16 * 32 + k % 32] = f16_from_float(k ? 1 : 4096);
    rows[0] = rows[96] = f16_from_float(4096);
    rows[32] = rows[33] = rows[96 + 32] = rows[96 + 64] = f16_from_float(1);
    struct bench_task task = TASK(RK3576_FLOAT, 2, 1, 96, 64);
    bench_run_each(bench, &task, 1);
    assert_ran(bench, NULL);
    const uint32_t *results = (const uint32_t *)(bench->memory + BENCH_OUTPUT);
    assert_int_equal(results[0], float_bits(0x1p24f + 2));
    assert_int_equal(results[64], float_bits(0x1p24f));
    assert_int_equal(bench->results[0].macs, 2 * 96 * 64);
    assert_int_equal(bench->touched[false], (2 + 64) * 96 * 2);
    assert_int_equal(bench->touched[true], 2 * 64 * 4);
}

static void both_shifts_round_ties_to_even_and_the_first_saturates(void **state) {
    static const int32_t addends[] = {1, 3, 5, -2, -6, -10, INT32_MAX, INT32_MIN};
    static const int8_t halved[] = {0, 2, 2, 0, -2, -2, 127, -128};
    struct bench *bench = *state;
    struct rk3576_form form = FORM(RK3576_CONV, 1, 1, 32, 32);
    for (size_t n = 0; n < COUNT_OF(addends); n++) put_record(bench, &form, ORACLE_A, (int64_t)n, addends[n]);
    bench->memory[BENCH_SHIFTS] = 1;
    bench->memory[BENCH_SHIFTS + 1] = 2;
    bench_run_each(bench, (struct bench_task[]){bench_encode(form)}, 1);
    assert_memory_equal(bench->memory + BENCH_OUTPUT, halved, sizeof halved);

    bench->memory[BENCH_SHIFTS] = 0;
    bench->memory[BENCH_SHIFTS + 1] = 1;
    form.converter.shift = 1;
    bench_run_each(bench, (struct bench_task[]){bench_encode(form)}, 1);
    assert_memory_equal(bench->memory + BENCH_OUTPUT, halved, sizeof halved);

    put_record(bench, &form, ORACLE_C, 6, INT16_MAX);
    put_record(bench, &form, ORACLE_C, 7, INT16_MAX);
    form.converter.shift = 25;
    bench_run_each(bench, (struct bench_task[]){bench_encode(form)}, 1);
    assert_memory_equal(bench->memory + BENCH_OUTPUT + 6, ((int8_t[]){64, -64}), 2);
}

static void the_vendors_clamps(void **state) {
    struct oracle oracle = random_case(*state, FORM(RK3576_CONV, 4, 4, 32, 32));
    struct bench_task task = bench_encode(oracle.form);
    oracle.floor = -1000;
    oracle.ceiling = 3000;
    bench_set(&task, DPU_BN_MIN, -1000);
    bench_set(&task, DPU_BN_MIN_1, -1000);
    bench_set(&task, DPU_BN_MAX, 3000);
    bench_set(&task, DPU_BN_MAX_1, 3000);
    assert_task_computes(*state, &oracle, task, "whole-form");
    oracle.clamps = true;
    bench_put(&task, REG_DPU_BN_CFG, 0x902);
    assert_task_computes(*state, &oracle, task, "whole-form");
}

static void the_peers_variants_change_no_result(void **state) {
    struct oracle oracle = random_case(*state, FORM(RK3576_CONV, 5, 3, 32, 32));
    struct bench_task lines = bench_encode(oracle.form);
    struct bench_task heights = lines;
    struct bench_task starts = lines;
    struct bench_task padded = lines;
    bench_put(&lines, REG_CNA_CBUF_WEIGHT_START, 0x40000505);
    bench_set(&heights, CNA_WIDTH_0, 4);
    starts.starts_blocks = true;
    padded.count += 3;
    assert_task_computes(*state, &oracle, lines, "whole-form");
    assert_task_computes(*state, &oracle, heights, "whole-form");
    assert_task_computes(*state, &oracle, starts, NULL);
    assert_task_computes(*state, &oracle, padded, NULL);
}

static struct bench_task with_a_bank_moved(struct bench_task task) {
    bench_put(&task, REG_CNA_CBUF_WEIGHT_START, bench_get(&task, REG_CNA_CBUF_WEIGHT_START) + 0x101);
    bench_put(&task, REG_CNA_CBUF_CON0, bench_get(&task, REG_CNA_CBUF_CON0) + 0x4000000);
    return task;
}

static void a_bank_moves_from_the_weights_to_the_feature(void **state) {
    struct bench *bench = *state;
    for (int window = 0; window < RK3576_CBUF_WINDOWS; window++) {
        struct rk3576_form tall = FORM(RK3576_CONV, 5120, 1, 32, 32, 1, 1, 7, 1);
        struct rk3576_form deep = FORM(RK3576_CONV, 1, 1, 4128, 32);
        tall.cbuf_window = deep.cbuf_window = window;
        struct oracle oracle = random_case(bench, tall);
        assert_task_computes(bench, &oracle, with_a_bank_moved(bench_encode(oracle.form)), "whole-form");
        bench_run_each(bench, (struct bench_task[]){with_a_bank_moved(bench_encode(deep))}, 1);
        assert_stopped(bench, SIM_HANG, "[weight-banks]");
    }
}

static void int32_takes_weight_offsets(void **state) {
    struct oracle oracle = random_case(*state, FORM(RK3576_INT32, 3, 1, 64, 32));
    for (int n = 0; n < 32; n++) put_record(*state, &oracle.form, ORACLE_B, n, 7 * n - 100);
    assert_task_computes(*state, &oracle, bench_encode(oracle.form), "weight-offsets");
}

/* The writer gets another shape, a notch, and a gap between its runs. Beats keep their order. */
static void the_writer_follows_its_general_rule(void **state) {
    enum {
        PIXELS = 6,
        WIDTH = 2,
        HEIGHT = 3,
        NOTCH = 1,
        STRIDE = 9,
        ADD = 7 * STRIDE,
        BEATS = 2 * 2 * PIXELS
    };
    static uint8_t moved[OUTPUT_BYTES];
    struct oracle oracle = random_case(*state, FORM(RK3576_INT32, 1, PIXELS, 32, 64));
    const uint8_t *dense = expected_output(&oracle);
    memset(moved, UNWRITTEN, sizeof moved);
    for (int i = 0; i < 4 * BEATS; i++) {
        int run = i / 4 / PIXELS;
        int r = i / 4 % PIXELS;
        int to = run * (PIXELS + (HEIGHT - 1) * NOTCH + ADD) + r / WIDTH * (WIDTH + NOTCH) + r % WIDTH +
                 i % 4 * STRIDE;
        memcpy(moved + 16 * to, dense + 16 * ((4 * run + i % 4) * PIXELS + r), 16);
    }
    struct bench_task task = bench_encode(oracle.form);
    bench_set(&task, DPU_WIDTH_WDMA, WIDTH - 1);
    bench_set(&task, DPU_HEIGHT_WDMA, HEIGHT - 1);
    bench_set(&task, DPU_NOTCH, NOTCH);
    bench_set(&task, DPU_DST_SURF_STRIDE, STRIDE);
    bench_set(&task, DPU_SURF_ADD, ADD);
    assert_output(*state, &task, 1, moved, "whole-form");
}

static void a_table_is_interpolated_and_belongs_to_its_core(void **state) {
    static int16_t table[2 * RK3576_TABLE_ENTRIES];
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(table); i++) table[i] = (int16_t)random_within(bench, 12000);
    struct rk3576_form load = FORM(RK3576_LOAD);
    load.table = table;
    struct bench_task tasks[2] = {bench_encode(load)};
    const uint8_t *expected = NULL;
    for (int step_shift = 0; step_shift < 6; step_shift++) {
        struct oracle oracle =
            random_case(bench, FORM(step_shift % 2 ? RK3576_CONV : RK3576_DEPTHWISE, 6, 6, 32, 32));
        oracle.form.lookup = (struct rk3576_lookup){true, step_shift, -3000, 7000};
        oracle.table = table;
        tasks[1] = bench_encode(oracle.form);
        expected = expected_output(&oracle);
        assert_output(bench, tasks, 2, expected, NULL);
    }
    assert_true(bench->needs_address_zero);

    assert_output(bench, &tasks[1], 1, expected, "table-job");
    npu_sim_scramble(bench->machine, 0, 1);
    for (int core = 0; core < RK3576_SIM_CORES; core++) {
        struct sim_start start = bench_chain(bench, &tasks[1], 1);
        bench_run_jobs(bench, &(struct sim_job){core, false, &start, 1}, 1);
        assert_ran(bench, "table-job");
        assert_memory_not_equal(bench->memory + BENCH_OUTPUT, expected, OUTPUT_BYTES);
    }
}

static void a_link_may_ask_for_more_words(void **state) {
    struct bench *bench = *state;
    struct oracle oracle = random_case(bench, FORM(RK3576_CONV, 2, 2, 32, 32));
    struct bench_task tasks[2] = {TASK(RK3576_MAX_POOL, 2, 2, 16, 0, 2, 2), bench_encode(oracle.form)};
    struct sim_start start = bench_chain(bench, tasks, 2);
    uint64_t *amount = (uint64_t *)(bench->memory + start.address) + tasks[0].count + 1;
    *amount += 8 << 16;
    memset(bench->memory + BENCH_OUTPUT, UNWRITTEN, OUTPUT_BYTES);
    bench_run_jobs(bench, &(struct sim_job){0, true, &start, 1}, 1);
    assert_ran(bench, NULL);
    assert_memory_equal(bench->memory + BENCH_OUTPUT, expected_output(&oracle), OUTPUT_BYTES);
    assert_false(bench->needs_address_zero);

    *amount -= 9 << 16;
    bench_run_jobs(bench, &(struct sim_job){0, true, &start, 1}, 1);
    assert_breaks_only(bench, "chain");
    assert_int_equal(bench->results[0].outcome, SIM_HANG);
}

static void jobs_at_once_need_different_windows(void **state) {
    enum { HALF = 2 * 64 * 16 };
    struct bench *bench = *state;
    struct oracle oracle = random_case(bench, FORM(RK3576_CONV, 8, 8, 64, 64));
    const uint8_t *expected = expected_output(&oracle);
    for (int windows = 0; windows < 4; windows++) {
        struct sim_start starts[RK3576_SIM_CORES];
        for (int core = 0; core < RK3576_SIM_CORES; core++) {
            struct rk3576_form half = oracle.form;
            half.output.channels = 32;
            half.cbuf_window = windows >> core & 1;
            half.addresses[RK3576_STREAM_WEIGHTS] += core * 32 * 64;
            half.addresses[RK3576_STREAM_RECORDS] += core * 4 * RK3576_RECORD_BYTES;
            half.addresses[RK3576_STREAM_OUTPUT] += core * HALF;
            starts[core] = bench_chain(bench, (struct bench_task[]){bench_encode(half)}, 1);
        }
        bench_run_jobs(bench, (struct sim_job[]){{0, false, &starts[0], 1}, {1, false, &starts[1], 1}}, 2);
        bool shares = windows == 0 || windows == 3;
        assert_ran(bench, shares ? "cbuf-windows" : NULL);
        for (int at = 0; at < 2 * HALF; at += HALF)
            assert_int_equal(memcmp(bench->memory + BENCH_OUTPUT + at, expected + at, HALF) != 0, shares);
    }
}

static void there_is_no_third_core(void **state) {
    struct bench *bench = *state;
    struct sim_start start = bench_chain(bench, (struct bench_task[]){TASK(RK3576_CONV, 1, 1, 32, 32)}, 1);
    bench_run_jobs(bench, &(struct sim_job){2, false, &start, 1}, 1);
    assert_stopped(bench, SIM_UNMODELLED, "cores from 0 to 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(convolutions),
        BENCH_TEST(depthwise_convolutions),
        BENCH_TEST(images),
        BENCH_TEST(products_with_32_bit_results),
        BENCH_TEST(pools),
        BENCH_TEST(copies),
        BENCH_TEST(surfaces_may_lie_far_apart),
        BENCH_TEST(floats_round_between_channel_groups_only),
        BENCH_TEST(both_shifts_round_ties_to_even_and_the_first_saturates),
        BENCH_TEST(the_vendors_clamps),
        BENCH_TEST(the_peers_variants_change_no_result),
        BENCH_TEST(a_bank_moves_from_the_weights_to_the_feature),
        BENCH_TEST(int32_takes_weight_offsets),
        BENCH_TEST(the_writer_follows_its_general_rule),
        BENCH_TEST(a_table_is_interpolated_and_belongs_to_its_core),
        BENCH_TEST(a_link_may_ask_for_more_words),
        BENCH_TEST(jobs_at_once_need_different_windows),
        BENCH_TEST(there_is_no_third_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
