/* The decoder, and the bounds that the loader trusts. */
#include "tests/unit/sim_test.h"

static struct npu_task decode(const struct rig_task *task) {
    uint64_t words[RIG_MOST_WORDS];
    struct npu_task decoded;
    npu_decode(words, rig_words(task, words), NULL, &decoded);
    return decoded;
}

static void words_decode_up_to_the_enable_word(void **state) {
    (void)state;
    uint64_t words[] = {
        npu_word(REG_DPU_BS_CFG, 7), npu_word(REG_DPU_BN_CFG, 9) ^ UINT64_C(3) << 60, 0, 0, 0, 0,
        npu_word(REG_DPU_EW_CFG, 1)};
    npu_write_trailer(words + 2, NPU_ENABLE_DPU_ALONE, 0x4000, 73);
    struct npu_task task;
    npu_decode(words, 7, &(struct npu_regs){.value[REG_DPU_EW_CFG] = 5}, &task);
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
    struct rig_task product = rig_product(NPU_FP16, NPU_FP16, 3, 64, 32);
    rig_add_operand(&product, EW_ADD_F16);
    const struct npu_access expected[] = {
        {NPU_STREAM_FEATURE, REG_CNA_FEATURE_DATA_ADDR, RIG_FEATURE, RIG_FEATURE + 384, 384},
        {NPU_STREAM_WEIGHTS, REG_CNA_DCOMP_ADDR0, RIG_WEIGHTS, RIG_WEIGHTS + 4096, 4096},
        {NPU_STREAM_MAIN, REG_RDMA_SRC_BASE_ADDR, RIG_OPERAND, RIG_OPERAND + 144, 96},
        {NPU_STREAM_OPERAND, REG_RDMA_EW_BASE_ADDR, RIG_OPERAND + 48, RIG_OPERAND + 192, 96},
        {NPU_STREAM_OUTPUT, REG_DPU_DST_BASE_ADDR, RIG_OUTPUT, RIG_OUTPUT + 192, 192}};
    struct npu_task task = decode(&product);
    struct npu_access accesses[NPU_STREAM_COUNT];
    assert_int_equal(npu_task_accesses(&task, accesses), 5);
    assert_memory_equal(accesses, expected, sizeof expected);

    npu_set_signed(&task.regs, CNA_SURF_STRIDE, -4 - 100);
    npu_task_accesses(&task, accesses);
    assert_int_equal(accesses[0].begin, RIG_FEATURE - 7 * 100 * 16);
    assert_int_equal(accesses[0].end, RIG_FEATURE + 48);
}

static void what_is_not_understood_is_unbounded(void **state) {
    (void)state;
    static const enum npu_field fields[] = {CNA_DMA_HEIGHT,     CNA_WEIGHT_BYTES, CNA_WEIGHT_OFFSET,
                                            CNA_DECOMP_CONTROL, DPU_TP_EN,        DPU_NOTCH_ADDR_1,
                                            DPU_CHANNEL_WDMA,   RDMA_WIDTH};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        struct rig_task product = rig_product(NPU_INT8, NPU_INT32, 3, 64, 32);
        rig_set(&product, fields[i], 1);
        struct npu_task task = decode(&product);
        struct npu_access accesses[NPU_STREAM_COUNT];
        assert_int_equal(npu_task_accesses(&task, accesses), 3);
        assert_true(accesses[2].begin == NPU_UNBOUNDED_BEGIN && accesses[2].end == NPU_UNBOUNDED_END);
    }
}

/* A sanitized build also shows that nothing overflows. */
static void extreme_values_keep_spans_in_order(void **state) {
    struct rig *rig = *state;
    for (int round = 0; round < 3000; round++) {
        struct npu_task task = {.enable = round % 8 ? NPU_ENABLE_CONVOLUTION : NPU_ENABLE_POOLING};
        for (enum npu_field field = 0; field < NPU_FIELD_COUNT; field++) {
            const uint32_t choices[] = {0, UINT32_MAX, UINT32_MAX, rig_random(rig)};
            npu_set(&task.regs, field, choices[rig_random(rig) % 4] & npu_field_max(field));
        }
        for (enum npu_stream stream = 0; stream < NPU_STREAM_COUNT; stream++) {
            struct npu_region region;
            if (npu_stream_region(&task, stream, &region))
                assert_true(region.begin <= region.origin && region.origin <= region.end);
        }
        struct npu_access accesses[NPU_STREAM_COUNT];
        assert_in_range(npu_task_accesses(&task, accesses), 2, NPU_STREAM_COUNT);
        struct npu_checker checker = {.context = &(struct npu_rule_context){0}};
        npu_check_task(&checker, &task);
        assert_true(checker.findings > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_decode_up_to_the_enable_word), cmocka_unit_test(bounds_are_exact),
        cmocka_unit_test(what_is_not_understood_is_unbounded), RIG_TEST(extreme_values_keep_spans_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
