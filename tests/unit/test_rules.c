/* Each rule is broken, and seen to be caught; and tasks at each limit pass. */
#include "tests/unit/sim_test.h"

#include <stdio.h>

static const int16_t flat_table[2 * RK3588_TABLE_ENTRIES],
    other_table[2 * RK3588_TABLE_ENTRIES] = {[700] = 1};

enum base { F16, I8, FUSED_ADD, ALONE_F16, ALONE_I32, POOLING };

static struct rig_task base_task(enum base base) {
    struct rig_task task = rig_product(RK3588_FP16, RK3588_FP16, 16, 64, 32);
    if (base == I8) task = rig_product(RK3588_INT8, RK3588_INT32, 16, 64, 32);
    if (base == ALONE_F16) task = rig_copy(RK3588_FP16, 16, 32);
    if (base == ALONE_I32) task = rig_copy(RK3588_INT32, 16, 32);
    if (base == POOLING) task = rig_pooling(4);
    if (base == FUSED_ADD || base == ALONE_F16) rig_add_operand(&task, EW_ADD_F16);
    if (base == ALONE_I32) rig_add_operand(&task, EW_ADD_32);
    return task;
}

static const struct {
    enum base base;
    enum rk3588_field field;
    int64_t value;
    const char *rule;
    enum sim_outcome outcome;
    enum rk3588_field blamed; /* If not the field that was changed. */
} breaks[] = {
    {F16, CNA_DATAIN_HEIGHT, 0, "field-limits", SIM_HANG, 0},
    {F16, CNA_DATAIN_HEIGHT, 1023, "field-limits", SIM_DONE, 0},
    {F16, DPU_NOTCH_ADDR_0, 8191, "field-limits", SIM_DONE, 0},
    {F16, DPU_CHANNEL, 8190, "field-limits", SIM_DONE, 0},
    {F16, CNA_DMA_CHANNEL, 32, "sizes-agree", SIM_DONE, 0},
    {F16, CNA_WEIGHT_BYTES, 32, "sizes-agree", SIM_DONE, 0},
    {F16, DPU_WIDTH, 1, "sizes-agree", SIM_HANG, 0},
    {FUSED_ADD, RDMA_EW_SURF_STRIDE, 12, "sizes-agree", SIM_DONE, 0},
    {POOLING, PPU_RDMA_CUBE_IN_WIDTH, 1, "sizes-agree", SIM_HANG, 0},
    {F16, DPU_CHANNEL, 23, "whole-groups", SIM_DONE, 0},
    {I8, DPU_CHANNEL, 15, "whole-groups", SIM_DONE, 0},
    {I8, CNA_WEIGHT_KERNELS, 31, "whole-groups", SIM_DONE, 0},
    {F16, CNA_WEIGHT_KERNELS, 16, "sizes-agree", SIM_DONE, DPU_CHANNEL},
    {F16, CNA_DATAIN_CHANNEL, 44, "whole-groups", SIM_DONE, 0},
    {F16, CNA_WEIGHT_KERNELS, 4112, "task-width", SIM_DONE, 0},
    {I8, CNA_WEIGHT_KERNELS, 8192, "task-width", SIM_DONE, 0},
    {ALONE_F16, DPU_WIDTH, 4096, "task-width", SIM_HANG, 0},
    {F16, CNA_DATA_ENTRIES, 3, "feature-banks", SIM_DONE, 0},
    {F16, CNA_DATA_BANK, 0, "feature-banks", SIM_HANG, 0},
    {F16, CNA_WEIGHT_BANK, 10, "feature-banks", SIM_DONE, 0},
    {F16, CNA_FC_DATA_BANK, 1, "feature-banks", SIM_UNMODELLED, 0},
    {F16, CNA_FC_DATA_BANK, 7, "feature-banks", SIM_UNMODELLED, 0},
    {F16, CNA_FEATURE_GRAINS, 16, "feature-grains", SIM_DONE, 0},
    {F16, CNA_WEIGHT_BANK, 1, "weight-banks", SIM_DONE, 0},
    {F16, CNA_WEIGHT_BANK, 0, "weight-banks", SIM_HANG, 0},
    {I8, CNA_DATAIN_CHANNEL, 2080, "tested-shapes", SIM_DONE, 0},
    {F16, DPU_SIZE_E_0, 3, "writer-groups", SIM_UNMODELLED, 0},
    {I8, DPU_SIZE_E_0, 3, "writer-groups", SIM_UNMODELLED, 0},
    {ALONE_F16, DPU_SIZE_E_0, 1, "writer-groups", SIM_DONE, 0},
    {F16, DPU_SIZE_E_2, 3, "writer-groups", SIM_DONE, 0},
    {F16, DPU_SURF_ADD, 64, "writer-groups", SIM_DONE, 0},
    {F16, DPU_NOTCH_ADDR_1, 3, "writer-groups", SIM_DONE, 0},
    {F16, DPU_DST_SURF_STRIDE, 15, "writer-groups", SIM_DONE, 0},
    {F16, CNA_WEIGHT_REUSE, 1, "reuse", SIM_DONE, 0},
    {F16, CNA_DATA_REUSE, 1, "reuse", SIM_DONE, 0},
    {F16, DPU_POINTER_PP_EN, 0, "fixed-values", SIM_DONE, 0},
    {F16, RDMA_POINTER_PP_MODE, 0, "fixed-values", SIM_DONE, 0},
    {F16, CNA_DATA_BURST_LEN, 7, "fixed-values", SIM_DONE, 0},
    {F16, RDMA_ERDMA_DATA_SIZE, 2, "fixed-values", SIM_DONE, RDMA_ERDMA_DISABLE},
    {F16, RDMA_MRDMA_DISABLE, 0, "operand-dma", SIM_HANG, 0},
    {F16, RDMA_ERDMA_DISABLE, 0, "operand-dma", SIM_HANG, 0},
    {F16, RDMA_BRDMA_DATA_USE, 1, "operand-dma", SIM_HANG, 0},
    {F16, RDMA_NRDMA_DATA_USE, 1, "operand-dma", SIM_HANG, 0},
    {FUSED_ADD, RDMA_MRDMA_DISABLE, 1, "operand-dma", SIM_HANG, 0},
    {FUSED_ADD, RDMA_ERDMA_DISABLE, 1, "operand-dma", SIM_HANG, 0},
    {FUSED_ADD, RDMA_COMB_USE, 0, "operand-dma", SIM_HANG, 0},
    {FUSED_ADD, RDMA_HEIGHT, 14, "operand-dma", SIM_HANG, 0},
    {ALONE_F16, RDMA_CHANNEL, 15, "operand-dma", SIM_HANG, 0},
    {FUSED_ADD, DPU_EW_OP_CVT_BYPASS, 1, "ew-settings", SIM_HANG, 0},
    {ALONE_I32, DPU_EW_OP_CVT_BYPASS, 0, "ew-settings", SIM_HANG, 0},
    {FUSED_ADD, RDMA_ERDMA_DATA_MODE, 0, "ew-settings", SIM_UNMODELLED, 0},
    {FUSED_ADD, DPU_EW_LUT_BYPASS, 0, "ew-settings", SIM_UNMODELLED, DPU_EW_OP_BYPASS},
    {FUSED_ADD, DPU_EDATA_SIZE, 3, "type-combinations", SIM_HANG, 0},
    {ALONE_I32, DPU_OUT_PRECISION, RK3588_INT8, "type-combinations", SIM_HANG, 0},
    {I8, DPU_OUT_PRECISION, RK3588_FP16, "type-combinations", SIM_HANG, 0},
    {F16, DPU_FP32TOFP16_EN, 0, "narrowing", SIM_HANG, 0},
    {F16, CNA_FEATURE_BASE_ADDR, RIG_OUTPUT + 1008, "no-overlap", SIM_DONE, 0},
    {FUSED_ADD, RDMA_SRC_BASE_ADDR, RIG_OUTPUT, "no-overlap", SIM_DONE, 0},
    {ALONE_F16, RDMA_SRC_BASE_ADDR, RIG_OUTPUT + 16, "no-overlap", SIM_DONE, 0},
    {F16, CNA_DECOMPRESS_ADDR0, RIG_WEIGHTS + 8, "addresses", SIM_UNMODELLED, 0},
    {F16, CORE_CLIP_TRUNCATE, 1, "modelled-values", SIM_UNMODELLED, 0},
    {I8, CORE_CLIP_TRUNCATE, 1, "fixed-values", SIM_DONE, 0},
    {F16, CNA_DECOMP_CONTROL, 1, "modelled-values", SIM_UNMODELLED, 0},
    {F16, DPU_TP_ORG_EN, 1, "modelled-values", SIM_UNMODELLED, 0},
    {F16, CORE_PROC_PRECISION, RK3588_INT8, "modelled-values", SIM_UNMODELLED, 0},
    {ALONE_F16, DPU_EW_ALU_ALGO, 7, "modelled-values", SIM_UNMODELLED, 0},
    {ALONE_F16, DPU_EW_EQUAL_EN, 1, "modelled-values", SIM_UNMODELLED, 0},
    {F16, CNA_ARGB_IN, 10, "modelled-values", SIM_UNMODELLED, 0},
    {F16, CNA_NONALIGN_DMA, 1, "modelled-values", SIM_UNMODELLED, CNA_ARGB_IN},
    {POOLING, PPU_POOLING_METHOD, 3, "modelled-values", SIM_UNMODELLED, 0},
};

static void one_wrong_field_is_caught(void **state) {
    struct rig *rig = *state;
    for (size_t i = 0; i < sizeof breaks / sizeof *breaks; i++) {
        struct rig_task task = base_task(breaks[i].base);
        run_clean(rig, &task, 1);
        rig_set(&task, breaks[i].field, breaks[i].value);
        rig_run(rig, &task, 1);
        assert_found(rig, breaks[i].rule, breaks[i].blamed ? breaks[i].blamed : breaks[i].field);
        if (rig->result.outcome != breaks[i].outcome)
            fail_msg("case %zu: outcome %d: %s", i, rig->result.outcome, rig->result.message);
        if (breaks[i].outcome != SIM_DONE) assert_int_equal(rig->touched[true], 0);
    }
}

static struct rig_task reshaped(enum rk3588_precision type, int width, int height, int k) {
    struct rig_task task =
        rig_product(type, type == RK3588_FP16 ? RK3588_FP16 : RK3588_INT16, width * height, k, 64);
    int line_bytes = width * k * rk3588_precision_bits(type) / 8,
        banks = (height * line_bytes + 32767) / 32768;
    const int64_t values[][2] = {{CNA_DATAIN_WIDTH, width},           {CNA_DMA_WIDTH, width},
                                 {CNA_DATAOUT_WIDTH, width},          {CORE_DATAOUT_WIDTH, width - 1},
                                 {CNA_DATAIN_HEIGHT, height},         {CNA_DMA_HEIGHT, height},
                                 {CORE_DATAOUT_HEIGHT, height - 1},   {CNA_GROUP_LINE_OFF, 1},
                                 {CNA_LINE_STRIDE, line_bytes / 16},  {CNA_SURF_STRIDE, 0},
                                 {CNA_DATA_ENTRIES, line_bytes / 64}, {CNA_DATA_BANK, banks},
                                 {CNA_WEIGHT_BANK, 12 - banks},       {CNA_FEATURE_GRAINS, height + 1}};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) rig_set(&task, values[i][0], values[i][1]);
    return task;
}

static void limit_holds(struct rig *rig, struct rig_task at, struct rig_task past, const char *rule,
                        enum rk3588_field field) {
    run_clean(rig, &at, 1);
    rig_run(rig, &past, 1);
    assert_found(rig, rule, field);
}

static void limits_are_exact(void **state) {
    struct rig *rig = *state;
    const char *tested = "tested-shapes";
    limit_holds(rig, reshaped(RK3588_FP16, 64, 1, 1024), reshaped(RK3588_FP16, 65, 1, 1024), tested,
                CNA_DATA_BANK);
    limit_holds(rig, reshaped(RK3588_INT8, 128, 1, 64), reshaped(RK3588_INT8, 129, 1, 64), tested,
                CNA_DATAIN_WIDTH);
    limit_holds(rig, reshaped(RK3588_FP16, 8, 2, 1024), reshaped(RK3588_FP16, 8, 2, 1056), tested,
                CNA_DATAIN_CHANNEL);
    limit_holds(rig, reshaped(RK3588_FP16, 8, 3, 1024), reshaped(RK3588_FP16, 8, 4, 1024), "feature-grains",
                CNA_FEATURE_GRAINS);
    limit_holds(rig, reshaped(RK3588_INT8, 1, 4, 4096), reshaped(RK3588_INT8, 1, 5, 4096), tested,
                CNA_DATAIN_CHANNEL);
    limit_holds(rig, reshaped(RK3588_INT4, 5, 1, 256), reshaped(RK3588_INT4, 5, 1, 224), "feature-banks",
                CNA_DATA_ENTRIES);
    limit_holds(rig, rig_product(RK3588_TF32, RK3588_FP32, 1, 2816, 16),
                rig_product(RK3588_TF32, RK3588_FP32, 1, 4112, 16), tested, CNA_DATAIN_CHANNEL);
    limit_holds(rig, rig_product(RK3588_FP16, RK3588_FP16, 1, 5632, 16),
                rig_product(RK3588_FP16, RK3588_FP16, 1, 5664, 16), "weight-banks", CNA_WEIGHT_BANK);
    limit_holds(rig, rig_product(RK3588_FP16, RK3588_FP16, 160, 1024, 32),
                rig_product(RK3588_FP16, RK3588_FP16, 176, 1024, 32), "weight-banks", CNA_WEIGHT_BANK);
    assert_int_equal(rig->result.outcome, SIM_HANG);
    run_clean(rig,
              (struct rig_task[]){rig_product(RK3588_FP16, RK3588_FP16, 1022, 32, 16),
                                  rig_product(RK3588_FP16, RK3588_FP16, 1, 32, 4096),
                                  rig_product(RK3588_INT8, RK3588_INT32, 1, 32, 8160)},
              3);
}

static void a_line_ends_at_entry_2047(void **state) {
    struct rig *rig = *state;
    struct rig_task at = reshaped(RK3588_FP16, 89, 1, 24 * 32), past = reshaped(RK3588_FP16, 90, 1, 24 * 32);
    rig_run(rig, &at, 1);
    assert_int_equal(rig->result.outcome, SIM_DONE);
    assert_null(rig_finding(rig, "line-length"));
    rig_run(rig, &past, 1);
    assert_found(rig, "line-length", CNA_DATAIN_WIDTH);
    assert_int_equal(rig->touched[true], 0);
}

static void one_weight_bank_hangs_only_when_a_group_fills_it(void **state) {
    struct rig *rig = *state;
    struct rig_task roomy = rig_product(RK3588_FP16, RK3588_FP16, 176, 992, 16),
                    full = rig_product(RK3588_FP16, RK3588_FP16, 176, 1024, 16);
    rig_run(rig, &roomy, 1);
    assert_found(rig, "weight-banks", CNA_WEIGHT_BANK);
    assert_int_equal(rig->result.outcome, SIM_DONE);
    rig_run(rig, &full, 1);
    assert_int_equal(rig->result.outcome, SIM_HANG);
}

/* The strides suit a group of 8 surfaces, so only SIZE_E itself is wrong. */
static void int16_with_the_writer_of_int8_gives_no_results(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_product(RK3588_INT16, RK3588_INT32, 4, 32, 32);
    run_clean(rig, &task, 1);
    for (enum rk3588_field size = DPU_SIZE_E_2; size <= DPU_SIZE_E_0; size++) rig_set(&task, size, 7);
    rig_set(&task, DPU_SURF_ADD, 8 * 4);
    rig_run(rig, &task, 1);
    assert_found(rig, "writer-groups", DPU_SIZE_E_0);
    assert_int_equal(rig->touched[true], 0);
}

static void pooling_may_enable_its_own_reader(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_pooling(4);
    task.written[REG_PPU_RDMA_OPERATION_ENABLE] = true;
    rig_set(&task, PPU_RDMA_OP_EN, 1);
    run_clean(rig, &task, 1);
    task.written[REG_PPU_OPERATION_ENABLE] = true;
    rig_run(rig, &task, 1);
    assert_int_equal(rig->result.outcome, SIM_HANG);
}

/* 171 rows of 160 int8 channels are 27360 bytes, but each takes three entries of 64. */
static void banks_count_entries_not_bytes(void **state) {
    struct rig_task past = rig_product(RK3588_INT8, RK3588_INT32, 171, 160, 32);
    rig_set(&past, CNA_DATA_BANK, 1);
    rig_set(&past, CNA_WEIGHT_BANK, 11);
    limit_holds(*state, rig_product(RK3588_INT8, RK3588_INT32, 170, 160, 32), past, "feature-banks",
                CNA_DATA_BANK);
}

static void register_lists_are_checked(void **state) {
    static const enum rk3588_register forbidden[] = {REG_CNA_S_POINTER, REG_CORE_S_POINTER,
                                                     REG_DPU_S_STATUS,  REG_RDMA_OPERATION_ENABLE,
                                                     REG_CNA_CLK_GATE,  REG_CORE_MAC_GATING};
    struct rig *rig = *state;
    const struct rig_task whole = base_task(F16);
    run_clean(rig, (struct rig_task[]){whole, whole}, 2);
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        struct rig_task task = whole;
        task.written[reg] = false;
        rig_run(rig, &task, 1);
        assert_int_equal(rig_finding(rig, "all-registers") != NULL, whole.written[reg]);
    }
    for (size_t i = 0; i < sizeof forbidden / sizeof *forbidden; i++) {
        struct rig_task task = whole;
        task.written[forbidden[i]] = true;
        rig_run(rig, &task, 1);
        assert_non_null(rig_finding(rig, "forbidden-registers"));
        assert_int_equal(rig->result.outcome, SIM_HANG);
    }
    struct rig_task task = whole;
    task.enable &= ~NPU_ENABLE_RDMA;
    rig_run(rig, &task, 1);
    assert_found(rig, "all-registers", RK3588_FIELD_COUNT);
}

static void reuse_needs_the_same_bytes_and_banks(void **state) {
    struct rig *rig = *state;
    struct rig_task first = base_task(F16), again = first, copy = rig_copy(RK3588_FP16, 1, 8);
    rig_set(&again, CNA_WEIGHT_REUSE, 1);
    run_clean(rig, (struct rig_task[]){first, again, copy, again}, 4);

    static const int64_t changes[][2] = {
        {CNA_DECOMPRESS_ADDR0, RIG_WEIGHTS + 4096}, {CNA_WEIGHT_BANK, 10}, {CNA_DATA_REUSE, 1}};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        struct rig_task changed = again;
        rig_set(&changed, changes[i][0], changes[i][1]);
        rig_run(rig, (struct rig_task[]){first, changed}, 2);
        assert_found(rig, "reuse", CNA_WEIGHT_REUSE);
    }
    rig_set(&copy, DPU_DST_BASE_ADDR, RIG_WEIGHTS + 64);
    rig_run(rig, (struct rig_task[]){first, copy, again}, 3);
    assert_found(rig, "reuse", CNA_WEIGHT_REUSE);
    assert_int_equal(rig->findings[0].task, 2);
}

static void interleaved_streams_do_not_overlap(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_product(RK3588_FP16, RK3588_FP16, 8, 32, 32);
    rig_set(&task, CNA_SURF_STRIDE, 16 - 4);
    rig_set(&task, DPU_DST_SURF_STRIDE, 16);
    rig_set(&task, DPU_SURF_ADD, 32);
    rig_set(&task, DPU_DST_BASE_ADDR, RIG_FEATURE + 8 * 16);
    struct rig_task past = task;
    rig_set(&past, DPU_DST_BASE_ADDR, RIG_FEATURE + 9 * 16);
    limit_holds(rig, task, past, "no-overlap", CNA_FEATURE_BASE_ADDR);

    struct rig_task add = base_task(ALONE_F16);
    rig_set(&add, DPU_DST_BASE_ADDR, RIG_FEATURE);
    struct rig_task multiply = add;
    rig_add_operand(&multiply, EW_MULTIPLY_F16);
    limit_holds(rig, add, multiply, "no-overlap", RDMA_SRC_BASE_ADDR);
}

/* x > 0 as 1 or 0: BN multiplies by infinity and clamps, with the operand of an earlier add still switched
 * on. */
static struct rig_task step_with_idle_operand(int rows) {
    enum { F16_INFINITY = 0x7c00, F32_ONE = 0x3f800000 };
    struct rig_task task = rig_copy(RK3588_FP16, rows, 8);
    rig_add_operand(&task, EW_ADD_F16);
    rig_set(&task, DPU_EW_BYPASS, 1);
    rig_set(&task, DPU_BN_BYPASS, 0);
    rig_set(&task, DPU_BN_MUL_BYPASS, 0);
    rig_set(&task, DPU_BN_MUL_OPERAND, F16_INFINITY);
    rig_set(&task, DPU_BN_RELU_BYPASS, 0);
    rig_set(&task, DPU_BN_RELUX_EN, 1);
    rig_set(&task, DPU_BN_RELUX_CMP_DAT, F32_ONE);
    return task;
}

static void an_idle_operand_hangs_past_one_atom(void **state) {
    struct rig *rig = *state;
    struct rig_task one = step_with_idle_operand(1), two = step_with_idle_operand(2);
    for (int i = 0; i < 8; i++) rig_put(rig, RIG_FEATURE, RK3588_FP16, i, i - 3.5);
    rig_run(rig, &one, 1);
    assert_int_equal(rig->result.outcome, SIM_DONE);
    assert_found(rig, "operand-dma", RDMA_ERDMA_DISABLE);
    for (int i = 0; i < 8; i++) assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP16, i), i >= 4);
    rig_run(rig, &two, 1);
    assert_int_equal(rig->result.outcome, SIM_HANG);
    assert_found(rig, "operand-dma", RDMA_ERDMA_DISABLE);
}

static void a_job_loads_its_tables(void **state) {
    struct rig *rig = *state;
    struct rig_task load = rig_copy(RK3588_INT8, 4, 16), use = load, plain = load, other = load;
    rig_add_table(&load, flat_table);
    rig_add_table(&other, other_table);
    rig_add_table(&use, NULL);
    struct rig_task bystander = use;
    bystander.regs.value[REG_DPU_EW_CFG] = plain.regs.value[REG_DPU_EW_CFG];
    run_clean(rig, (struct rig_task[]){bystander, load, use, load}, 4);

    rig_run(rig, &use, 1);
    assert_found(rig, "table-job", DPU_EW_LUT_BYPASS);
    rig_run(rig, (struct rig_task[]){load, other}, 2);
    assert_found(rig, "table-job", DPU_LUT_ACCESS_DATA);
    rig_set(&use, DPU_LUT_LO_END, 8192);
    rig_run(rig, (struct rig_task[]){load, use}, 2);
    assert_found(rig, "table-job", DPU_LUT_LO_END);
    rig_run(rig, (struct rig_task[]){plain, load}, 2);
    assert_non_null(rig_finding(rig, "table-job"));
    rig_set(&bystander, DPU_LUT_ADDR, 1);
    rig_run(rig, (struct rig_task[]){bystander, load}, 2);
    assert_found(rig, "table-job", DPU_LUT_ADDR);
    rig->pingpong = true;
    rig_run(rig, &load, 1);
    assert_found(rig, "table-job", DPU_LUT_ACCESS_TYPE);
}

static bool below_the_weights(void *user, int64_t begin, int64_t end) {
    (void)user;
    return begin >= 0 && end <= RIG_WEIGHTS + 4095;
}

static void unmapped_memory_is_caught(void **state) {
    struct rig *rig = *state;
    struct rig_task task = base_task(F16);
    uint64_t words[RIG_MOST_WORDS];
    struct rk3588_task decoded;
    rk3588_decode(words, rig_words(&task, words), NULL, &decoded);
    struct rk3588_checker anywhere = {.context = &(struct npu_rule_context){0}},
                          bounded = {.context = &(struct npu_rule_context){.is_mapped = below_the_weights}};
    rk3588_check_task(&anywhere, &decoded);
    rk3588_check_task(&bounded, &decoded);
    assert_int_equal(anywhere.findings, 0);
    assert_int_equal(bounded.findings, 1);

    rig_set(&task, DPU_DST_BASE_ADDR, RIG_END - 1024);
    run_clean(rig, &task, 1);
    rig_set(&task, DPU_DST_BASE_ADDR, RIG_END - 1008);
    rig_run(rig, &task, 1);
    assert_int_equal(rig->result.outcome, SIM_FAULT);
    assert_non_null(strstr(rig->result.message, "task 0: DPU.DST_BASE_ADDR"));
}

static void broken_chains_hang(void **state) {
    struct rig *rig = *state;
    struct rig_task task = base_task(F16);
    struct sim_start whole = rig_chain(rig, &task, 1), unlinked = whole, cut = whole;
    unlinked.task_count = 2;
    cut.word_count -= 2;
    const struct sim_start starts[] = {unlinked, cut};
    for (size_t i = 0; i < 2; i++) {
        rig_run_starts(rig, &starts[i], 1);
        assert_found(rig, "chain", RK3588_FIELD_COUNT);
        assert_int_equal(rig->result.outcome, SIM_HANG);
        assert_int_equal(rig->result.tasks_done, 1 - i);
    }
    uint64_t *trailer = (uint64_t *)(rig->memory + whole.address) + whole.word_count - NPU_TRAILER_WORDS;
    rig_words(&task, (uint64_t *)(rig->memory + RIG_FAR));
    npu_write_trailer(trailer, task.enable, RIG_FAR, whole.word_count);
    rig_run_starts(rig, &unlinked, 1);
    assert_non_null(strstr(rig->result.message, "another buffer"));
    rig_run_starts(rig, &whole, 1);
    assert_clean(rig);
}

static void cores_must_not_share_what_one_writes(void **state) {
    struct rig *rig = *state;
    struct rig_task upper = rig_product(RK3588_FP16, RK3588_FP16, 64, 512, 512);
    rig_set(&upper, DPU_DST_SURF_STRIDE, 128);
    rig_set(&upper, DPU_SURF_ADD, 256);
    struct rig_task lower = upper, clashing = upper, reading = rig_copy(RK3588_FP16, 1, 8);
    rig_set(&lower, DPU_DST_BASE_ADDR, RIG_OUTPUT + 64 * 16);
    rig_set(&clashing, DPU_DST_BASE_ADDR, RIG_OUTPUT + 63 * 16);
    rig_set(&reading, DPU_DST_BASE_ADDR, RIG_BIAS);
    const struct rig_task bystander = reading;
    rig_set(&reading, RDMA_SRC_BASE_ADDR, RIG_OUTPUT + 128 * 16);
    rig_run_starts(rig, (struct sim_start[]){rig_chain(rig, &upper, 1), rig_chain(rig, &reading, 1)}, 2);
    assert_non_null(
        strstr(rig_finding(rig, "core-conflict")->message, "reads memory that task 0 of core 0 writes"));
    rig_run_starts(rig, (struct sim_start[]){rig_chain(rig, &upper, 1), rig_chain(rig, &clashing, 1)}, 2);
    assert_int_equal(rig->finding_count, 1);
    assert_found(rig, "core-conflict", RK3588_FIELD_COUNT);
    rig_run_starts(rig,
                   (struct sim_start[]){rig_chain(rig, &upper, 1), rig_chain(rig, &lower, 1),
                                        rig_chain(rig, &bystander, 1)},
                   3);
    assert_clean(rig);
}

static void the_manual_has_every_rule(void **state) {
    (void)state;
    static char page[1 << 16];
    FILE *file = fopen(ORK_SOURCE_DIR "/docs/chip.md", "r");
    assert_non_null(file);
    assert_true(fread(page, 1, sizeof page - 1, file) > 0);
    fclose(file);
    for (enum rk3588_rule rule = 0; rule < RK3588_RULE_COUNT; rule++) {
        char row[64];
        snprintf(row, sizeof row, "\n| `%s`", rk3588_rule_name(rule));
        if (!strstr(page, row)) fail_msg("%s is missing", rk3588_rule_name(rule));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(one_wrong_field_is_caught),
        RIG_TEST(limits_are_exact),
        RIG_TEST(a_line_ends_at_entry_2047),
        RIG_TEST(one_weight_bank_hangs_only_when_a_group_fills_it),
        RIG_TEST(int16_with_the_writer_of_int8_gives_no_results),
        RIG_TEST(pooling_may_enable_its_own_reader),
        RIG_TEST(banks_count_entries_not_bytes),
        RIG_TEST(register_lists_are_checked),
        RIG_TEST(reuse_needs_the_same_bytes_and_banks),
        RIG_TEST(interleaved_streams_do_not_overlap),
        RIG_TEST(an_idle_operand_hangs_past_one_atom),
        RIG_TEST(a_job_loads_its_tables),
        RIG_TEST(unmapped_memory_is_caught),
        RIG_TEST(broken_chains_hang),
        RIG_TEST(cores_must_not_share_what_one_writes),
        cmocka_unit_test(the_manual_has_every_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
