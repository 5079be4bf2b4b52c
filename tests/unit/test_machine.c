/* Products, CBUF and the register groups: above all what no trace exercises. */
#include "base/half.h"
#include "tests/unit/sim_test.h"

#include <fenv.h>

struct shape {
    enum rk3588_precision input, output;
    int m, k, n;
};

static struct rig_task random_product(struct rig *rig, struct shape shape) {
    rig_fill(rig, RIG_FEATURE, shape.input, (size_t)shape.m * shape.k);
    rig_fill(rig, RIG_WEIGHTS, shape.input, (size_t)shape.n * shape.k);
    return rig_product(shape.input, shape.output, shape.m, shape.k, shape.n);
}

/* Floats are rounded to fp32 after each channel group, and so is each addition of a group. */
static double expected_sum(const struct rig *rig, struct shape shape, int row, int kernel) {
    int group = shape.input == RK3588_TF32 ? 16 : 32;
    bool rounds = shape.input == RK3588_FP16 || shape.input == RK3588_BF16 || shape.input == RK3588_TF32;
    double sum = 0;
    for (int first = 0; first < shape.k; first += group) {
        double part = 0;
        for (int k = first; k < first + group; k++)
            part += rig_get(rig, RIG_FEATURE, shape.input, rig_cube_index(shape.input, shape.m, row, k)) *
                    rig_get(rig, RIG_WEIGHTS, shape.input, rig_weight_index(shape.input, shape.k, kernel, k));
        sum = rounds ? (float)sum + (float)part : sum + part;
    }
    switch (shape.output) {
    case RK3588_FP32: return (float)sum;
    case RK3588_FP16: return f16_to_float(f16_from_float((float)sum));
    case RK3588_BF16: return bf16_to_float(bf16_from_float((float)sum));
    case RK3588_INT16: return fmax(INT16_MIN, fmin(sum, INT16_MAX));
    default: return fmax(INT32_MIN, fmin(sum, INT32_MAX));
    }
}

static double result(const struct rig *rig, struct shape shape, int row, int kernel) {
    return rig_get(rig, RIG_OUTPUT, shape.output, rig_cube_index(shape.output, shape.m, row, kernel));
}

static int wrong_in_row(const struct rig *rig, struct shape shape, int row) {
    int wrong = 0;
    for (int kernel = 0; kernel < shape.n; kernel++)
        wrong += result(rig, shape, row, kernel) != expected_sum(rig, shape, row, kernel);
    return wrong;
}

static void assert_product(const struct rig *rig, struct shape shape) {
    for (int row = 0; row < shape.m; row++) assert_int_equal(wrong_in_row(rig, shape, row), 0);
}

static void every_code_path_is_exact_for_every_type(void **state) {
    static const struct shape shapes[] = {
        {RK3588_FP16, RK3588_FP16, 15, 160, 48},  {RK3588_FP16, RK3588_FP32, 1, 1056, 16},
        {RK3588_FP16, RK3588_FP16, 259, 32, 16},  {RK3588_FP16, RK3588_FP32, 47, 2048, 16},
        {RK3588_BF16, RK3588_BF16, 7, 96, 32},    {RK3588_TF32, RK3588_FP32, 9, 144, 32},
        {RK3588_INT16, RK3588_INT32, 6, 160, 16}, {RK3588_INT8, RK3588_INT32, 23, 288, 64},
        {RK3588_INT8, RK3588_FP32, 1, 32, 32},    {RK3588_INT4, RK3588_INT16, 14, 352, 128}};
    struct rig *rig = *state;
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        struct rig_task task = random_product(rig, shapes[i]);
        size_t output_bytes = (size_t)shapes[i].m * shapes[i].n * rk3588_precision_bits(shapes[i].output) / 8;
        for (size_t path = 0; npu_sim_code_path(path); path++) {
            memset(rig->memory + RIG_OUTPUT, 0xaa, output_bytes);
            npu_sim_use_code_path(rig->machine, npu_sim_code_path(path));
            run_clean(rig, &task, 1);
            assert_product(rig, shapes[i]);
        }
        assert_int_equal(rig->result.macs, shapes[i].m * shapes[i].k * shapes[i].n);
        assert_int_equal(rig->result.bytes_written, output_bytes);
        assert_int_equal(rig->touched[true], output_bytes);
        assert_int_equal(rig->touched[false], (shapes[i].m + shapes[i].n) * shapes[i].k *
                                                  rk3588_precision_bits(shapes[i].input) / 8);
    }
}

static void floats_round_between_channel_groups_only(void **state) {
    struct rig *rig = *state;
    struct shape shape = {RK3588_FP16, RK3588_FP32, 2, 96, 16};
    struct rig_task task = rig_product(shape.input, shape.output, shape.m, shape.k, shape.n);
    /* Both rows sum 2^24, 1 and 1. The ones share a group in the first, and are lost one by one in the
     * second. */
    static const int ones[2][2] = {{32, 33}, {32, 64}};
    for (int k = 0; k < shape.k; k++)
        rig_put(rig, RIG_WEIGHTS, RK3588_FP16, rig_weight_index(RK3588_FP16, shape.k, 0, k), k ? 1 : 4096);
    for (int row = 0; row < 2; row++) {
        rig_put(rig, RIG_FEATURE, RK3588_FP16, rig_cube_index(RK3588_FP16, 2, row, 0), 4096);
        for (int i = 0; i < 2; i++)
            rig_put(rig, RIG_FEATURE, RK3588_FP16, rig_cube_index(RK3588_FP16, 2, row, ones[row][i]), 1);
    }
    run_clean(rig, &task, 1);
    assert_same(result(rig, shape, 0, 0), 0x1p24 + 2);
    assert_same(result(rig, shape, 1, 0), 0x1p24);
}

static void code_paths_agree_on_every_fp16_value(void **state) {
    enum { VALUES = 65536 };
    struct rig *rig = *state;
    struct rig_task task = rig_copy(RK3588_FP16, 512, VALUES / 512);
    rig_add_operand(&task, EW_MULTIPLY_F16);
    for (int i = 0; i < VALUES; i++) {
        rig_put(rig, RIG_FEATURE, RK3588_INT16, i, (int16_t)i);
        rig_put(rig, RIG_OPERAND, RK3588_INT16, i, (int16_t)rig_random(rig));
    }
    for (size_t path = 0; npu_sim_code_path(path); path++) {
        npu_sim_use_code_path(rig->machine, npu_sim_code_path(path));
        run_clean(rig, &task, 1);
        for (int i = 0; i < VALUES; i++) {
            float product = (float)(rig_get(rig, RIG_FEATURE, RK3588_FP16, i) *
                                    rig_get(rig, RIG_OPERAND, RK3588_FP16, i));
            assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT16, i),
                        (int16_t)(isnan(product) ? 0x7e00 : f16_from_float(product)));
        }
    }
}

static void extreme_integers_saturate_only_as_int16(void **state) {
    struct rig *rig = *state;
    static const struct shape shapes[] = {{RK3588_INT4, RK3588_INT16, 1, 480, 64},
                                          {RK3588_INT4, RK3588_INT16, 1, 512, 64},
                                          {RK3588_INT8, RK3588_INT32, 1, 4096, 32}};
    static const double sums[] = {480 * 64, INT16_MAX, 4096 * 16384};
    for (size_t i = 0; i < 3 * 3 && npu_sim_code_path(i / 3); i++) {
        struct shape shape = shapes[i % 3];
        struct rig_task task = rig_product(shape.input, shape.output, shape.m, shape.k, shape.n);
        memset(rig->memory + RIG_FEATURE, shape.input == RK3588_INT4 ? 0x88 : 0x80, shape.k);
        memset(rig->memory + RIG_WEIGHTS, shape.input == RK3588_INT4 ? 0x88 : 0x80,
               (size_t)shape.k * shape.n);
        npu_sim_use_code_path(rig->machine, npu_sim_code_path(i / 3));
        run_clean(rig, &task, 1);
        assert_same(result(rig, shape, 0, shape.n - 1), sums[i % 3]);
    }
}

static void a_lost_row_harms_no_other(void **state) {
    struct rig *rig = *state;
    struct shape shape = {RK3588_FP16, RK3588_FP16, 9, 64, 16};
    struct rig_task task = random_product(rig, shape);
    for (int kernel = 0; kernel < shape.n; kernel++)
        rig_put(rig, RIG_WEIGHTS, RK3588_FP16, rig_weight_index(RK3588_FP16, 64, kernel, 63), 0);
    for (int k = 0; k < shape.k; k++)
        rig_put(rig, RIG_FEATURE, RK3588_FP16, rig_cube_index(RK3588_FP16, 9, 3, k), NAN);
    rig_put(rig, RIG_FEATURE, RK3588_FP16, rig_cube_index(RK3588_FP16, 9, 5, 62), INFINITY);
    run_clean(rig, &task, 1);
    for (int row = 0; row < shape.m; row++)
        assert_int_equal(wrong_in_row(rig, shape, row), row == 3 ? shape.n : 0);

    rig_put(rig, RIG_FEATURE, RK3588_FP16, rig_cube_index(RK3588_FP16, 9, 7, 63), INFINITY);
    rig_run(rig, &task, 1);
    assert_found(rig, "finite-padding", CNA_FEATURE_BASE_ADDR);
    assert_true(isnan(result(rig, shape, 7, 0)));
}

static void reuse_serves_the_held_bytes(void **state) {
    static const enum rk3588_field bits[] = {CNA_WEIGHT_REUSE, CNA_DATA_REUSE},
                                   addresses[] = {CNA_DECOMPRESS_ADDR0, CNA_FEATURE_BASE_ADDR};
    struct rig *rig = *state;
    struct shape shape = {RK3588_FP16, RK3588_FP32, 5, 96, 32};
    for (int i = 0; i < 2; i++) {
        struct rig_task first = random_product(rig, shape), second = first;
        rig_set(&first, DPU_DST_BASE_ADDR, RIG_BIAS);
        rig_set(&second, bits[i], 1);
        rig_set(&second, addresses[i], RIG_OPERAND);
        rig_run(rig, (struct rig_task[]){first, second}, 2);
        assert_product(rig, shape);
        assert_found(rig, "reuse", bits[i]);
        assert_int_equal(rig->result.bytes_read, (i ? 5 + 2 * 32 : 2 * 5 + 32) * 96 * 2);

        npu_sim_scramble(rig->machine, 0, 1);
        rig_run(rig, &second, 1);
        assert_int_equal(wrong_in_row(rig, shape, 0), shape.n);
    }
}

static void only_the_last_weights_that_fit_are_reused(void **state) {
    struct rig *rig = *state;
    struct shape shape = {RK3588_INT8, RK3588_INT32, 1, 1024, 512};
    struct rig_task first = random_product(rig, shape), second = first;
    rig_set(&second, CNA_WEIGHT_REUSE, 1);
    rig_run(rig, (struct rig_task[]){first, second}, 2);
    assert_found(rig, "reuse", CNA_WEIGHT_REUSE);
    for (int kernel = 0; kernel < shape.n; kernel++)
        assert_int_equal(result(rig, shape, 0, kernel) == expected_sum(rig, shape, 0, kernel),
                         kernel >= 512 - 11 * 32);
}

static void rows_past_the_data_banks_are_wrong(void **state) {
    struct rig *rig = *state;
    struct shape shape = {RK3588_FP16, RK3588_FP32, 35, 512, 16};
    struct rig_task task = random_product(rig, shape);
    rig_set(&task, CNA_DATA_BANK, 1);
    rig_set(&task, CNA_WEIGHT_BANK, 11);
    rig_run(rig, &task, 1);
    for (int row = 0; row < shape.m; row++)
        assert_int_equal(wrong_in_row(rig, shape, row), row < 32 ? 0 : shape.n);
}

static void a_short_task_inherits_from_two_before(void **state) {
    struct rig *rig = *state;
    struct rig_task tasks[3] = {rig_copy(RK3588_INT8, 1, 16), rig_copy(RK3588_INT8, 1, 16),
                                rig_copy(RK3588_INT8, 1, 16)};
    rig_set(&tasks[0], DPU_OUT_CVT_OFFSET, 10);
    rig_set(&tasks[1], DPU_OUT_CVT_OFFSET, 20);
    tasks[2].written[REG_DPU_OUT_CVT_OFFSET] = false;
    rig_run(rig, tasks, 3);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT8, 0), 10);
    /* Registers outlast the job, and a task of other blocks takes no turn. */
    rig_run(rig, (struct rig_task[]){rig_pooling(2), tasks[2]}, 2);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT8, 0), 20);

    tasks[2].regs.value[REG_DPU_S_POINTER] = 0x30;
    rig_run(rig, tasks, 3);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT8, 0), 20);
}

static void a_converter_that_was_never_set_narrows(void **state) {
    struct rig *rig = *state;
    struct rig_task add = rig_copy(RK3588_FP16, 1, 8), unset;
    rig_add_operand(&add, EW_ADD_F16);
    unset = add;
    unset.written[REG_DPU_OUT_CVT_SCALE] = false;
    rig_put(rig, RIG_FEATURE, RK3588_FP16, 0, 0x3p-24);
    rig_put(rig, RIG_OPERAND, RK3588_FP16, 0, 0x5p-24);
    rig_run(rig, &unset, 1);
    assert_int_equal(rig->result.outcome, SIM_DONE);
    assert_non_null(rig_finding(rig, "all-registers"));
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP16, 0), 0x8p-24);

    /* A value that an earlier task left is no default. */
    struct rig_task wide = rig_copy(RK3588_FP32, 1, 8);
    rig_run(rig, (struct rig_task[]){wide, add, unset}, 3);
    assert_int_equal(rig->result.outcome, SIM_HANG);
    assert_found(rig, "narrowing", DPU_FP32TOFP16_EN);
}

static void the_callers_rounding_mode_is_not_the_chips(void **state) {
    struct rig *rig = *state;
    struct rig_task add = rig_copy(RK3588_FP32, 1, 4);
    rig_add_operand(&add, EW_ADD_32);
    rig_put(rig, RIG_FEATURE, RK3588_FP32, 0, 1);
    rig_put(rig, RIG_OPERAND, RK3588_FP32, 0, 0x1p-30);
    fesetround(FE_UPWARD);
    rig_run(rig, &add, 1);
    int after = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(after, FE_UPWARD);
    assert_clean(rig);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP32, 0), 1);
}

static void three_cores_run_at_once(void **state) {
    struct rig *rig = *state;
    struct shape shape = {RK3588_INT8, RK3588_INT32, 64, 512, 192};
    random_product(rig, shape);
    struct sim_start starts[NPU_MAX_CORES];
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        struct rig_task task = rig_product(shape.input, shape.output, shape.m, shape.k, 64);
        rig_set(&task, CNA_DECOMPRESS_ADDR0, RIG_WEIGHTS + core * 64 * shape.k);
        rig_set(&task, DPU_DST_BASE_ADDR, RIG_OUTPUT + core * 64 * shape.m * 4);
        starts[core] = rig_chain(rig, (struct rig_task[]){task, task, task}, 3);
    }
    rig_run_starts(rig, starts, NPU_MAX_CORES);
    assert_clean(rig);
    assert_int_equal(rig->result.tasks_done, 3);
    assert_product(rig, shape);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_code_path_is_exact_for_every_type),
        RIG_TEST(floats_round_between_channel_groups_only),
        RIG_TEST(code_paths_agree_on_every_fp16_value),
        RIG_TEST(extreme_integers_saturate_only_as_int16),
        RIG_TEST(a_lost_row_harms_no_other),
        RIG_TEST(reuse_serves_the_held_bytes),
        RIG_TEST(only_the_last_weights_that_fit_are_reused),
        RIG_TEST(rows_past_the_data_banks_are_wrong),
        RIG_TEST(a_short_task_inherits_from_two_before),
        RIG_TEST(a_converter_that_was_never_set_narrows),
        RIG_TEST(the_callers_rounding_mode_is_not_the_chips),
        RIG_TEST(three_cores_run_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
