/* The decoder, and the bounds that the loader trusts. */
#include "tests/unit/sim_test.h"

static struct rk3588_task decode(const struct rig_task *task) {
    uint64_t words[RIG_MOST_WORDS];
    struct rk3588_task decoded;
    rk3588_decode(words, rig_words(task, words), NULL, &decoded);
    return decoded;
}

static void words_decode_up_to_the_enable_word(void **state) {
    (void)state;
    uint64_t words[] = {
        rk3588_word(REG_DPU_BS_CFG, 7), rk3588_word(REG_DPU_BN_CFG, 9) ^ UINT64_C(3) << 60, 0, 0, 0, 0,
        rk3588_word(REG_DPU_EW_CFG, 1)};
    npu_write_trailer(words + 2, NPU_ENABLE_DPU_ALONE, 0x4000, 73);
    struct rk3588_task task;
    rk3588_decode(words, 7, &(struct rk3588_regs){.value[REG_DPU_EW_CFG] = 5}, &task);
    assert_int_equal(task.word_count, 6);
    assert_int_equal(task.enable, NPU_ENABLE_DPU_ALONE);
    assert_int_equal(task.next_address, 0x4000);
    assert_int_equal(task.next_words, 74);
    assert_int_equal(task.stray_words, 1);
    assert_true(task.written[REG_DPU_BS_CFG] && !task.written[REG_DPU_BN_CFG] &&
                !task.written[REG_DPU_EW_CFG]);
    assert_int_equal(task.regs.value[REG_DPU_EW_CFG], 5);
}

static void bounds_are_exact(void **state) {
    (void)state;
    struct rig_task product = rig_product(RK3588_FP16, RK3588_FP16, 3, 64, 32);
    rig_add_operand(&product, EW_ADD_F16);
    const struct rk3588_access expected[] = {
        {RK3588_STREAM_FEATURE, REG_CNA_FEATURE_DATA_ADDR, RIG_FEATURE, RIG_FEATURE + 384, 384},
        {RK3588_STREAM_WEIGHTS, REG_CNA_DCOMP_ADDR0, RIG_WEIGHTS, RIG_WEIGHTS + 4096, 4096},
        {RK3588_STREAM_MAIN, REG_RDMA_SRC_BASE_ADDR, RIG_OPERAND, RIG_OPERAND + 144, 96},
        {RK3588_STREAM_OPERAND, REG_RDMA_EW_BASE_ADDR, RIG_OPERAND + 48, RIG_OPERAND + 192, 96},
        {RK3588_STREAM_OUTPUT, REG_DPU_DST_BASE_ADDR, RIG_OUTPUT, RIG_OUTPUT + 192, 192}};
    struct rk3588_task task = decode(&product);
    struct rk3588_access accesses[RK3588_STREAM_COUNT];
    assert_int_equal(rk3588_task_accesses(&task, accesses), 5);
    assert_memory_equal(accesses, expected, sizeof expected);

    rk3588_set_signed(&task.regs, CNA_SURF_STRIDE, -4 - 100);
    rk3588_task_accesses(&task, accesses);
    assert_int_equal(accesses[0].begin, RIG_FEATURE - 7 * 100 * 16);
    assert_int_equal(accesses[0].end, RIG_FEATURE + 48);
}

static void what_is_not_understood_is_unbounded(void **state) {
    (void)state;
    static const enum rk3588_field fields[] = {CNA_DMA_HEIGHT,     CNA_WEIGHT_BYTES, CNA_WEIGHT_OFFSET,
                                               CNA_DECOMP_CONTROL, DPU_TP_EN,        DPU_NOTCH_ADDR_1,
                                               DPU_CHANNEL_WDMA,   RDMA_WIDTH};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        struct rig_task product = rig_product(RK3588_INT8, RK3588_INT32, 3, 64, 32);
        rig_set(&product, fields[i], 1);
        struct rk3588_task task = decode(&product);
        struct rk3588_access accesses[RK3588_STREAM_COUNT];
        assert_int_equal(rk3588_task_accesses(&task, accesses), 3);
        assert_true(accesses[2].begin == RK3588_UNBOUNDED_BEGIN && accesses[2].end == RK3588_UNBOUNDED_END);
    }
}

/* A sanitized build also shows that nothing overflows. */
static void extreme_values_keep_spans_in_order(void **state) {
    struct rig *rig = *state;
    for (int round = 0; round < 3000; round++) {
        struct rk3588_task task = {.enable = round % 8 ? NPU_ENABLE_CONVOLUTION : NPU_ENABLE_POOLING};
        for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++) {
            const uint32_t choices[] = {0, UINT32_MAX, UINT32_MAX, rig_random(rig)};
            rk3588_set(&task.regs, field, choices[rig_random(rig) % 4] & rk3588_field_max(field));
        }
        for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++) {
            struct rk3588_region region;
            if (rk3588_stream_region(&task, stream, &region))
                assert_true(region.begin <= region.origin && region.origin <= region.end);
        }
        struct rk3588_access accesses[RK3588_STREAM_COUNT];
        assert_in_range(rk3588_task_accesses(&task, accesses), 2, RK3588_STREAM_COUNT);
        struct rk3588_checker checker = {.context = &(struct npu_rule_context){0}};
        rk3588_check_task(&checker, &task);
        assert_true(checker.findings > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_decode_up_to_the_enable_word), cmocka_unit_test(bounds_are_exact),
        cmocka_unit_test(what_is_not_understood_is_unbounded), RIG_TEST(extreme_values_keep_spans_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
