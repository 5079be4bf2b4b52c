/* The DPU's stages, on values worked out by hand. */
#include "base/half.h"
#include "tests/unit/sim_test.h"

#define VALUES(...) (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double)

static int16_t table[2 * RK3588_TABLE_ENTRIES];

/* Runs a task of one pixel on `inputs`, one to a channel. */
static void run_on(struct rig *rig, const struct rig_task *task, const double *inputs, size_t count) {
    memset(rig->memory + RIG_FEATURE, 0, 64);
    for (size_t i = 0; i < 16; i++)
        rig_put(rig, RIG_FEATURE, rk3588_get(&task->regs, DPU_IN_PRECISION), i, inputs[i < count ? i : 0]);
    rig_run(rig, task, 1);
    assert_int_equal(rig->result.outcome, SIM_DONE);
}

static void assert_outputs(const struct rig *rig, enum rk3588_precision type, const double *outputs,
                           size_t count) {
    for (size_t i = 0; i < count; i++) assert_same(rig_get(rig, RIG_OUTPUT, type, i), outputs[i]);
}

static void bs_adds_first_and_bn_multiplies_first(void **state) {
    struct rig_task task = rig_copy(RK3588_FP16, 1, 16);
    task.regs.value[REG_DPU_BS_CFG] = 0x40040;
    task.regs.value[REG_DPU_BN_CFG] = 0x20040;
    rig_set(&task, DPU_BS_ALU_OPERAND, float_bits(1));
    rig_set(&task, DPU_BS_MUL_OPERAND, f16_from_float(2));
    rig_set(&task, DPU_BN_ALU_OPERAND, float_bits(0.5f));
    rig_set(&task, DPU_BN_MUL_OPERAND, f16_from_float(-3));
    run_on(*state, &task, VALUES(0, 4, 20000));
    assert_clean(*state);
    assert_outputs(*state, RK3588_FP16, VALUES(6.5, -17.5, -INFINITY));
}

static void each_stage_has_a_relu_with_a_ceiling(void **state) {
    static const struct {
        enum rk3588_field bypass, relu_bypass, relux, ceiling;
    } stages[] = {{DPU_BS_BYPASS, DPU_BS_RELU_BYPASS, DPU_BS_RELUX_EN, DPU_BS_RELUX_CMP_DAT},
                  {DPU_BN_BYPASS, DPU_BN_RELU_BYPASS, DPU_BN_RELUX_EN, DPU_BN_RELUX_CMP_DAT},
                  {DPU_EW_BYPASS, DPU_EW_RELU_BYPASS, DPU_EW_RELUX_EN, DPU_EW_RELUX_CMP_DAT}};
    for (size_t i = 0; i < 6; i++) {
        enum rk3588_precision type = i % 2 ? RK3588_INT8 : RK3588_FP16;
        struct rig_task task = rig_copy(type, 1, 16);
        rig_set(&task, stages[i / 2].bypass, 0);
        rig_set(&task, stages[i / 2].relu_bypass, 0);
        rig_set(&task, stages[i / 2].ceiling, type == RK3588_INT8 ? 6 : float_bits(6));
        run_on(*state, &task, VALUES(-3, 5, 9));
        assert_outputs(*state, type, VALUES(0, 5, 9));
        rig_set(&task, stages[i / 2].relux, 1);
        run_on(*state, &task, VALUES(-3, 5, 9));
        assert_outputs(*state, type, VALUES(0, 5, 6));
    }
}

static void integer_shifts_round_to_even_by_sign(void **state) {
    struct rig_task task = rig_copy(RK3588_INT32, 1, 16);
    task.regs.value[REG_DPU_BS_CFG] = 0x42;
    rig_set(&task, DPU_BS_MUL_OPERAND, 3);
    rig_set(&task, DPU_BS_MUL_SHIFT_VALUE, 1);
    rig_set(&task, DPU_BS_MUL_SHIFT_VALUE_NEG, 2);
    run_on(*state, &task, VALUES(1, 3, -2, -6, INT32_MAX));
    assert_outputs(*state, RK3588_INT32, VALUES(2, 4, -2, -4, INT32_MAX));

    task = rig_copy(RK3588_INT8, 1, 16);
    rig_set(&task, DPU_OUT_CVT_SCALE, -5);
    rig_set(&task, DPU_OUT_CVT_SHIFT, 1);
    rig_set(&task, DPU_OUT_CVT_OFFSET, 1);
    run_on(*state, &task, VALUES(1, -1, 3, 100));
    assert_outputs(*state, RK3588_INT8, VALUES(-1, 3, -7, -128));
    rig_set(&task, DPU_CVT_ROUND, 1);
    run_on(*state, &task, VALUES(1, -1, 3, -100));
    assert_outputs(*state, RK3588_INT8, VALUES(-2, 4, -7, 127));
}

static void records_give_each_channel_its_operands(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_product(RK3588_INT8, RK3588_INT32, 1, 32, 32);
    task.regs.value[REG_DPU_BS_CFG] = 0x20140;
    rig_set(&task, DPU_BS_MUL_SRC, 1);
    rig_set(&task, RDMA_BRDMA_DATA_USE, 7);
    rig_set(&task, RDMA_BS_BASE_ADDR, RIG_BIAS);
    memset(rig->memory + RIG_FEATURE, 2, 32);
    memset(rig->memory + RIG_WEIGHTS, 1, 1024);
    for (int n = 0; n < 32; n++) {
        uint32_t record = RIG_BIAS + n / 8 * 64;
        rig_put(rig, record, RK3588_INT32, n % 8, 1000 * n);
        rig_put(rig, record + 32, RK3588_INT16, n % 8, -n);
        rig_put(rig, record + 48, RK3588_INT16, n % 8, n - 16);
    }
    run_clean(rig, &task, 1);
    for (int n = 0; n < 32; n++)
        assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT32, n), (64 + 1000 * n) * (n - 16));

    rig_set(&task, CORE_QD_EN, 1);
    rig_set(&task, DPU_OD_BYPASS, 0);
    rig_set(&task, DPU_OW_SRC, 1);
    run_clean(rig, &task, 1);
    for (int n = 0; n < 32; n++)
        assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT32, n), (64 * (1 - n) + 1000 * n) * (n - 16));
}

static void a_product_takes_a_bias_a_partial_and_a_relu(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_product(RK3588_FP16, RK3588_FP16, 3, 32, 32);
    rig_add_operand(&task, EW_ADD_F16);
    rig_set(&task, DPU_EW_RELU_BYPASS, 0);
    task.regs.value[REG_DPU_BS_CFG] = 0x20150;
    rig_set(&task, RDMA_BRDMA_DATA_USE, 1);
    rig_set(&task, RDMA_BS_BASE_ADDR, RIG_BIAS);
    for (int i = 0; i < 3 * 32; i++) {
        rig_put(rig, RIG_BIAS, RK3588_FP32, i % 32, 40 - 3 * (i % 32));
        rig_put(rig, RIG_OPERAND, RK3588_FP16, rig_cube_index(RK3588_FP16, 3, i / 32, i % 32), i);
    }
    run_clean(rig, &task, 1);
    for (int i = 0; i < 3 * 32; i++)
        assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP16, rig_cube_index(RK3588_FP16, 3, i / 32, i % 32)),
                    fmax(0, 40 - 3 * (i % 32) + i));
}

/* Entry i from the middle is `rise * i`, up to `limit` either way. */
static struct rig_task ramp_task(enum rk3588_precision type, int rise, int limit) {
    for (int i = 0; i < RK3588_TABLE_ENTRIES; i++) {
        table[RK3588_TABLE_ENTRIES + i] = (int16_t)fmin(rise * i, limit);
        table[RK3588_TABLE_ENTRIES - 1 - i] = (int16_t)-table[RK3588_TABLE_ENTRIES + i];
    }
    struct rig_task task = rig_copy(type, 1, 16);
    rig_add_table(&task, table);
    return task;
}

static void the_table_rounds_floats_down_and_integers_to_even(void **state) {
    struct rig_task task = ramp_task(RK3588_FP32, 3, INT16_MAX);
    run_on(*state, &task, VALUES(0, 16, 48, -16, -1, 21.5, 21.4, 16384, -16384));
    assert_clean(*state);
    assert_outputs(*state, RK3588_FP32, VALUES(0, 1, 4, -2, -1, 2, 1, 1536, -1536));
    task = ramp_task(RK3588_INT32, 3, INT16_MAX);
    run_on(*state, &task, VALUES(16, 48, -16, -1));
    assert_outputs(*state, RK3588_INT32, VALUES(2, 4, -2, 0));
}

static void the_lower_slope_stops_at_zero(void **state) {
    struct rig_task task = ramp_task(RK3588_FP32, 0, 0);
    table[0] = 10;
    rig_set(&task, DPU_LUT_LE_SLOPE_UFLOW_SCALE, 1);
    run_on(*state, &task, VALUES(-16384, -16388, -16394, -20000));
    assert_outputs(*state, RK3588_FP32, VALUES(10, 6, 0, 0));
}

static void an_index_past_a_changing_end_is_reported(void **state) {
    struct rig *rig = *state;
    struct rig_task task = ramp_task(RK3588_FP32, 3, INT16_MAX);
    run_on(rig, &task, VALUES(16385));
    assert_found(rig, "table-range", DPU_LUT_LO_SLOPE_OFLOW_SCALE);
    run_on(rig, &task, VALUES(-16385));
    assert_found(rig, "table-range", DPU_LUT_LE_SLOPE_UFLOW_SCALE);
    run_on(rig, &task, VALUES(1, INFINITY, NAN));
    assert_clean(rig);
    assert_outputs(rig, RK3588_FP32, VALUES(0, 1536, 1536));

    task = ramp_task(RK3588_FP32, 3, 1500);
    run_on(rig, &task, VALUES(1e30, -20000));
    assert_clean(rig);
    assert_outputs(rig, RK3588_FP32, VALUES(1500, -1500));
}

static void only_fp32_keeps_the_index_from_saturating(void **state) {
    for (int narrow = 0; narrow < 2; narrow++) {
        struct rig_task task = ramp_task(narrow ? RK3588_FP16 : RK3588_FP32, 1, INT16_MAX);
        task.regs.value[REG_DPU_BN_CFG] = 0x42;
        rig_set(&task, DPU_BN_MUL_OPERAND, f16_from_float(4096));
        rig_set(&task, DPU_LUT_LO_SLOPE_OFLOW_SCALE, 1);
        rig_set(&task, DPU_LUT_LO_SLOPE_OFLOW_SHIFT, 5);
        run_on(*state, &task, VALUES(8, 32));
        assert_outputs(*state, narrow ? RK3588_FP16 : RK3588_FP32, VALUES(1024, narrow ? 2047 : 4096));
        assert_int_equal(rig_finding(*state, "table-range") != NULL, narrow);
    }
}

static void an_integer_zero_spikes_in_fp16(void **state) {
    struct rig_task task = ramp_task(RK3588_FP16, 32, INT16_MAX);
    rig_set(&task, DPU_CVT_TYPE, 1);
    rig_set(&task, DPU_MINUS_EXP, 15);
    rig_set(&task, DPU_OUT_CVT_OFFSET, -1024);
    run_on(*state, &task, VALUES(0, 2048));
    assert_clean(*state);
    run_on(*state, &task, VALUES(0, 2048, 1024));
    assert_outputs(*state, RK3588_FP16, VALUES(-0x1p-5, 0x1p-5, 4));
    assert_found(*state, "zero-to-fp16", DPU_OUT_CVT_OFFSET);
}

static void the_fp16_exponent_wraps(void **state) {
    struct rig *rig = *state;
    struct rig_task task = ramp_task(RK3588_FP16, 32, INT16_MAX);
    rig_set(&task, DPU_CVT_TYPE, 1);
    run_on(rig, &task, VALUES(0, 5));
    assert_clean(rig);
    assert_outputs(rig, RK3588_FP16, VALUES(0, 5));

    rig_set(&task, DPU_MINUS_EXP, 17);
    run_on(rig, &task, VALUES(8, 1));
    assert_outputs(rig, RK3588_FP16, VALUES(0x1p-14, 0x1p15));
    assert_found(rig, "fp16-exponent", DPU_MINUS_EXP);

    rig_set(&task, DPU_MINUS_EXP, 10);
    rig_set(&task, DPU_OUT_CVT_OFFSET, 60000);
    run_on(rig, &task, VALUES(0, 16000));
    assert_outputs(rig, RK3588_FP16, VALUES(60000.0 / 1024, 64));
    assert_found(rig, "fp16-exponent", DPU_MINUS_EXP);
}

static void division_is_not_ieee(void **state) {
    /* 18 / 7 lies just over a tie, which the divider no longer sees. */
    static const uint16_t cases[][3] = {
        {0x4c80, 0x4700, 0x4124}, {0x3c00, 0xc200, 0xb555}, {0x0003, 0x4000, 0x0002},
        {0x7bff, 0x3800, 0x7c00}, {0x0000, 0x0000, 0x7c01}, {0x8000, 0x0000, 0xfc00},
        {0x0000, 0x8000, 0x7c00}, {0x3c00, 0x8000, 0x7c00}, {0x7c00, 0xbc00, 0x7c00},
        {0xfc00, 0xfc00, 0xfc00}, {0x0000, 0xbc00, 0x0000}, {0xbc00, 0xfc00, 0x8000},
        {0x7e00, 0x3c00, 0x7c01}, {0x0000, 0xfe00, 0x7c01}};
    enum { EW_DIVIDE_F16 = 0x108303c0, COUNT = sizeof cases / sizeof *cases };
    struct rig *rig = *state;
    struct rig_task task = rig_copy(RK3588_FP16, 1, 16);
    rig_add_operand(&task, EW_DIVIDE_F16);
    rig_set(&task, DPU_FP32TOFP16_EN, 0);
    rig_set(&task, RDMA_MRDMA_FP16TOFP32_EN, 0);
    for (size_t i = 0; i < COUNT; i++) {
        rig_put(rig, RIG_FEATURE, RK3588_INT16, i, (int16_t)cases[i][0]);
        rig_put(rig, RIG_OPERAND, RK3588_INT16, i, (int16_t)cases[i][1]);
    }
    run_clean(rig, &task, 1);
    for (size_t i = 0; i < COUNT; i++)
        assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT16, i), (int16_t)cases[i][2]);
}

static void integers_add_and_select_on_the_dpu_alone(void **state) {
    enum { EW_ADD_I8 = 0x104202c0, EW_MAX_I8_WITH_EQUAL = 0x106002c0 };
    struct rig *rig = *state;
    for (int i = 0; i < 16; i++) rig_put(rig, RIG_OPERAND, RK3588_INT8, i, 100);
    struct rig_task task = rig_copy(RK3588_INT8, 1, 16);
    rig_add_operand(&task, EW_ADD_I8);
    run_on(rig, &task, VALUES(-128, 27, 101));
    assert_clean(rig);
    assert_outputs(rig, RK3588_INT8, VALUES(-28, 127, 127));
    rig_add_operand(&task, EW_MAX_I8_WITH_EQUAL);
    run_on(rig, &task, VALUES(-128, 100, 101));
    assert_clean(rig);
    assert_outputs(rig, RK3588_INT8, VALUES(100, 100, 101));

    task = rig_copy(RK3588_INT16, 1, 8);
    rig_add_operand(&task, EW_ADD_F16); /* The word is the same for int16. */
    rig_set(&task, DPU_OUT_PRECISION, RK3588_INT32);
    for (enum rk3588_field size = DPU_SIZE_E_2; size <= DPU_SIZE_E_0; size++) rig_set(&task, size, 1);
    rig_set(&task, DPU_SURF_ADD, 2);
    for (int i = 0; i < 8; i++) rig_put(rig, RIG_OPERAND, RK3588_INT16, i, 30000);
    run_on(rig, &task, VALUES(30000, -1, 2, 3, 4));
    assert_clean(rig);
    assert_outputs(rig, RK3588_INT32, VALUES(60000, 29999, 30002, 30003, 30004));
}

static void a_vector_is_added_to_every_pixel(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_copy(RK3588_FP16, 3, 16);
    rig_add_operand(&task, EW_ADD_F16);
    rig_set(&task, RDMA_ERDMA_DATA_MODE, 0);
    for (int channel = 0; channel < 16; channel++) rig_put(rig, RIG_OPERAND, RK3588_FP16, channel, channel);
    rig_put(rig, RIG_FEATURE, RK3588_FP16, rig_cube_index(RK3588_FP16, 3, 2, 9), 100);
    run_clean(rig, &task, 1);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP16, rig_cube_index(RK3588_FP16, 3, 1, 9)), 9);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP16, rig_cube_index(RK3588_FP16, 3, 2, 9)), 109);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(bs_adds_first_and_bn_multiplies_first),
        RIG_TEST(each_stage_has_a_relu_with_a_ceiling),
        RIG_TEST(integer_shifts_round_to_even_by_sign),
        RIG_TEST(records_give_each_channel_its_operands),
        RIG_TEST(a_product_takes_a_bias_a_partial_and_a_relu),
        RIG_TEST(the_table_rounds_floats_down_and_integers_to_even),
        RIG_TEST(the_lower_slope_stops_at_zero),
        RIG_TEST(an_index_past_a_changing_end_is_reported),
        RIG_TEST(only_fp32_keeps_the_index_from_saturating),
        RIG_TEST(an_integer_zero_spikes_in_fp16),
        RIG_TEST(the_fp16_exponent_wraps),
        RIG_TEST(division_is_not_ieee),
        RIG_TEST(integers_add_and_select_on_the_dpu_alone),
        RIG_TEST(a_vector_is_added_to_every_pixel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
