/* Each clause of each of the RK3576's rules: a task at its limit keeps it, and one just past breaks it. */
#include "tests/unit/rk3576_test.h"

#include <stdio.h>

struct limit {
    const char *rule;
    struct bench_layer keeps, breaks;
};

static void assert_check(struct bench *bench, struct bench_task task, const char *broken_rule) {
    bench_check(bench, &task);
    assert_breaks_only(bench, broken_rule);
}

/* For damage that also makes the task something other than a whole form. */
static void assert_check_finds(struct bench *bench, struct bench_task task, const char *rule) {
    bench_check(bench, &task);
    if (!bench_finding(bench, rule)) assert_breaks_only(bench, rule);
}

static struct bench_task with_field(struct bench_task task, enum rk3576_field field, int64_t value) {
    bench_set(&task, field, value);
    return task;
}

static struct bench_task with_register(struct bench_task task, enum rk3576_register reg, uint32_t value) {
    bench_put(&task, reg, value);
    return task;
}

static void run(struct bench *bench, struct bench_task task) {
    bench_run_each(bench, &task, 1);
}

static void assert_limits(struct bench *bench, const struct limit *limits, size_t count) {
    for (const struct limit *limit = limits; limit < limits + count; limit++) {
        assert_check(bench, bench_encode(bench_form(limit->keeps)), NULL);
        assert_check(bench, bench_encode(bench_form(limit->breaks)), limit->rule);
    }
}

static void channels_and_filters_fill_their_groups(void **state) {
    static const struct limit limits[] = {
        {"whole-groups", {RK3576_CONV, 2, 2, 32, 32}, {RK3576_CONV, 2, 2, 48, 32}},
        {"whole-groups", {RK3576_CONV, 2, 2, 32, 64}, {RK3576_CONV, 2, 2, 32, 48}},
        {"whole-groups", {RK3576_INT32, 2, 2, 32, 32}, {RK3576_INT32, 2, 2, 16, 32}},
        {"whole-groups", {RK3576_INT32, 2, 2, 32, 96}, {RK3576_INT32, 2, 2, 32, 16}},
        {"whole-groups", {RK3576_FLOAT, 2, 1, 32, 64}, {RK3576_FLOAT, 2, 1, 48, 64}},
        {"whole-groups", {RK3576_FLOAT, 2, 1, 32, 80}, {RK3576_FLOAT, 2, 1, 32, 72}},
        {"whole-groups", {RK3576_W4, 1, 2, 32, 32}, {RK3576_W4, 1, 2, 48, 32}},
        {"whole-groups", {RK3576_W4, 1, 2, 32, 64}, {RK3576_W4, 1, 2, 32, 48}},
        {"whole-groups", {RK3576_FLOATCONV, 2, 2, 16, 16}, {RK3576_FLOATCONV, 2, 2, 16, 24}},
        {"whole-groups",
         {RK3576_IMAGE, 3, 16, 3, 32, 3, 3, 1, 1, 1, 1},
         {RK3576_IMAGE, 3, 16, 3, 16, 3, 3, 1, 1, 1, 1}},
        {"whole-groups", {RK3576_COPY, 2, 2, 16}, {RK3576_COPY, 2, 2, 24}},
        {"whole-groups", {RK3576_MAX_POOL, 2, 2, 16, 0, 2, 2}, {RK3576_MAX_POOL, 2, 2, 8, 0, 2, 2}},
    };
    assert_limits(*state, limits, COUNT_OF(limits));
    assert_check(*state, TASK(RK3576_DEPTHWISE, 2, 2, 16), NULL);
    assert_check_finds(*state, with_field(TASK(RK3576_DEPTHWISE, 2, 2, 24), DPU_SIZE_E_LAST, 1),
                       "whole-groups");
    run(*state, TASK(RK3576_CONV, 2, 2, 48, 32));
    assert_stopped(*state, SIM_UNMODELLED, "[whole-groups]");
}

static void the_feature_and_the_weights_fit_cbuf(void **state) {
    static const struct limit limits[] = {
        {"feature-banks", {RK3576_CONV, 64, 64, 64, 32}, {RK3576_CONV, 17, 241, 64, 32}},
        /* A line of an odd width takes half an entry more than its bytes. */
        {"feature-banks", {RK3576_CONV, 2048, 3, 32, 32}, {RK3576_CONV, 2049, 3, 32, 32}},
        {"feature-banks", {RK3576_FLOAT, 128, 1, 1024, 64}, {RK3576_FLOAT, 129, 1, 1024, 64}},
        {"feature-banks", {RK3576_W4, 1, 32, 4096, 32}, {RK3576_W4, 1, 34, 4096, 32}},
        {"feature-banks", {RK3576_DEPTHWISE, 64, 64, 48}, {RK3576_DEPTHWISE, 65, 64, 48}},
        {"feature-banks",
         {RK3576_IMAGE, 273, 224, 3, 32, 3, 3, 2, 2, 1, 1},
         {RK3576_IMAGE, 274, 224, 3, 32, 3, 3, 2, 2, 1, 1}},
        {"weight-banks", {RK3576_CONV, 1, 1, 6144, 64}, {RK3576_CONV, 1, 1, 6176, 32}},
        /* Groups of 147456 bytes start 0, 16, 32 and 48 KiB into a bank, and those of 156672 at 0, 25 and 50.
         */
        {"weight-banks", {RK3576_CONV, 3, 3, 512, 512, 3, 3}, {RK3576_CONV, 3, 3, 544, 96, 3, 3}},
        {"weight-banks", {RK3576_CONV, 3, 3, 544, 64, 3, 3}, {RK3576_INT32, 1, 1, 4896, 96}},
        {"weight-banks", {RK3576_FLOAT, 1, 1, 4096, 1024}, {RK3576_FLOAT, 1, 1, 4896, 64}},
        {"weight-banks", {RK3576_DEPTHWISE, 4, 4, 6144, 0, 4, 4}, {RK3576_DEPTHWISE, 4, 4, 6160, 0, 4, 4}},
    };
    assert_limits(*state, limits, COUNT_OF(limits));
    run(*state, TASK(RK3576_CONV, 3, 3, 544, 96, 3, 3));
    assert_stopped(*state, SIM_HANG, "group 2 of the weights");
    run(*state, TASK(RK3576_CONV, 17, 241, 64, 32));
    assert_stopped(*state, SIM_UNMODELLED, "takes 4097 entries");
    for (int weights = 32; weights <= RK3576_SAFE_FILTER_WEIGHTS; weights += 32)
        assert_int_equal(rk3576_completed_groups(256, 32 * weights, RK3576_WEIGHT_BANKS), 256);
}

/* The encoder refuses each, so the words are made as one that did not would make them. */
static void sizes_fit_their_fields(void **state) {
    static const struct {
        struct bench_layer keeps, breaks;
        enum rk3576_field field;
    } limits[] = {
        {{RK3576_CONV, 1, 8192, 32, 32}, {RK3576_CONV, 1, 8193, 32, 32}, CNA_DATAIN_WIDTH},
        {{RK3576_FLOAT, 1, 1, 32, 8192}, {RK3576_FLOAT, 1, 1, 32, 8208}, CNA_WEIGHT_KERNELS},
        {{RK3576_CONV, 33, 1, 32, 32, 32, 1}, {RK3576_CONV, 33, 1, 32, 32, 33, 1}, CNA_WEIGHT_HEIGHT},
        {{RK3576_CONV, 1, 33, 32, 32, 1, 32}, {RK3576_CONV, 1, 33, 32, 32, 1, 33}, CNA_WEIGHT_WIDTH},
        {{RK3576_CONV, 9, 9, 32, 32, 1, 1, 7, 1}, {RK3576_CONV, 9, 9, 32, 32, 1, 1, 8, 1}, CNA_CONV_Y_STRIDE},
        {{RK3576_CONV, 9, 9, 32, 32, 1, 1, 1, 7}, {RK3576_CONV, 9, 9, 32, 32, 1, 1, 1, 8}, CNA_CONV_X_STRIDE},
        {{RK3576_MAX_POOL, 17, 2, 16, 0, 16, 2, 16},
         {RK3576_MAX_POOL, 17, 2, 16, 0, 17, 2, 16},
         PPU_KERNEL_HEIGHT},
        {{RK3576_AVG_POOL, 2, 17, 16, 0, 2, 16}, {RK3576_AVG_POOL, 2, 17, 16, 0, 2, 17}, PPU_KERNEL_WIDTH},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct bench_task task = bench_encode(bench_form(limits[i].keeps));
        struct rk3576_form too_large = bench_form(limits[i].breaks);
        struct rk3576_field_info field = rk3576_fields[limits[i].field];
        assert_check(*state, task, NULL);
        assert_int_equal(rk3576_encode(&too_large, &(struct rk3576_regs){0}), limits[i].field);
        assert_check_finds(*state,
                           with_register(task, field.reg, bench_get(&task, field.reg) + (1U << field.low)),
                           "field-limits");
    }
    /* Where the RK3588 has its dilations. */
    assert_check(*state, with_register(TASK(RK3576_CONV, 5, 5, 32, 32, 3, 3), REG_CNA_CONV_CON3, 0x210009),
                 "field-limits");
}

static void each_form_keeps_its_own_limits(void **state) {
    static const struct limit limits[] = {
        {"conv-size", {RK3576_CONV, 1, 1, 32, 2944}, {RK3576_CONV, 1, 1, 32, 2976}},
        {"conv-size", {RK3576_CONV, 1, 1, 4096, 1536}, {RK3576_CONV, 1, 1, 4096, 1568}},
        {"int32-shape", {RK3576_INT32, 3, 3, 32, 32}, {RK3576_INT32, 3, 3, 32, 32, 1, 3}},
        {"int32-shape", {RK3576_INT32, 1, 1, 32, 8192}, {RK3576_INT32, 3, 3, 32, 32, 1, 1, 2, 1}},
        {"float-shape", {RK3576_FLOAT, 1, 1, 32, 64}, {RK3576_FLOAT, 1, 1, 32, 48}},
        {"w4-shape", {RK3576_W4, 1, 1, 4096, 32}, {RK3576_W4, 1, 1, 4128, 32}},
        {"w4-shape", {RK3576_W4, 1, 2, 32, 32}, {RK3576_W4, 1, 3, 32, 32}},
        {"w4-shape", {RK3576_W4, 1, 80, 32, 32}, {RK3576_W4, 1, 82, 32, 32}},
        {"floatconv-shape", {RK3576_FLOATCONV, 3, 3, 16, 16, 3, 3}, {RK3576_FLOATCONV, 3, 3, 32, 16, 3, 3}},
        {"floatconv-shape", {RK3576_FLOATCONV, 3, 3, 16, 32, 3, 3}, {RK3576_FLOATCONV, 3, 3, 16, 48, 3, 3}},
        {"image-shape",
         {RK3576_IMAGE, 3, 32, 3, 32, 3, 3, 2, 2, 1, 1},
         {RK3576_IMAGE, 3, 32, 3, 32, 3, 3, 2, 2, 0, 1}},
        {"image-shape",
         {RK3576_IMAGE, 5, 16, 4, 32, 5, 5, 1, 1, 2, 2},
         {RK3576_IMAGE, 7, 20, 4, 32, 7, 7, 1, 1, 1, 1}},
        {"image-shape",
         {RK3576_IMAGE, 3, 48, 2, 32, 3, 3, 1, 1, 1, 1},
         {RK3576_IMAGE, 3, 48, 2, 32, 3, 3, 2, 2, 1, 1}},
        {"image-shape",
         {RK3576_IMAGE, 3, 16, 3, 64, 3, 3, 1, 1, 1, 1},
         {RK3576_IMAGE, 3, 16, 3, 96, 3, 3, 1, 1, 1, 1}},
        {"modelled-values",
         {RK3576_IMAGE, 3, 16, 2, 32, 3, 3, 1, 1, 1, 1},
         {RK3576_IMAGE, 3, 16, 1, 32, 3, 3, 1, 1, 1, 1}},
        {"modelled-values",
         {RK3576_IMAGE, 3, 16, 4, 32, 3, 3, 1, 1, 1, 1},
         {RK3576_IMAGE, 3, 16, 5, 32, 3, 3, 1, 1, 1, 1}},
        {"pool-window", {RK3576_MAX_POOL, 4, 4, 16, 0, 2, 2}, {RK3576_MAX_POOL, 4, 4, 16, 0, 1, 2}},
        {"pool-window", {RK3576_AVG_POOL, 4, 4, 16, 0, 2, 2}, {RK3576_AVG_POOL, 4, 4, 16, 0, 2, 1}},
        {"pool-width",
         {RK3576_MAX_POOL, 2, 256, 16, 0, 2, 2, 2, 2},
         {RK3576_MAX_POOL, 2, 258, 16, 0, 2, 2, 2, 2}},
        {"pool-width",
         {RK3576_MAX_POOL, 3, 129, 16, 0, 3, 3, 2, 2},
         {RK3576_MAX_POOL, 3, 131, 16, 0, 3, 3, 2, 2}},
        {"pool-width", {RK3576_AVG_POOL, 4, 17, 16, 0, 4, 2}, {RK3576_AVG_POOL, 4, 18, 16, 0, 4, 2}},
        {"pool-width", {RK3576_AVG_POOL, 8, 8, 16, 0, 8, 8}, {RK3576_AVG_POOL, 9, 9, 16, 0, 9, 9}},
    };
    assert_limits(*state, limits, COUNT_OF(limits));
}

static void a_pool_declares_what_it_reads_and_counts_its_padding(void **state) {
    struct rk3576_form form = FORM(RK3576_AVG_POOL, 5, 5, 16, 0, 2, 2, 2, 2);
    struct rk3576_form wide = form;
    struct rk3576_form tall = form;
    struct rk3576_form padded = form;
    wide.input.width++;
    tall.input.height++;
    padded.x.pad_after++;
    assert_check(*state, bench_encode(form), NULL);
    assert_check(*state, bench_encode(wide), "pool-input");
    assert_check(*state, bench_encode(tall), "pool-input");
    assert_check(*state, bench_encode(padded), "pool-input");
    assert_check_finds(*state, with_register(bench_encode(form), REG_PPU_OPERATION_MODE_CFG, 0x18),
                       "pool-mode");
    run(*state, with_register(TASK(RK3576_AVG_POOL, 4, 4, 16, 0, 3, 3, 1, 1, 1, 1),
                              REG_PPU_OPERATION_MODE_CFG, 0x18));
    assert_stopped(*state, SIM_UNMODELLED, "[pool-mode]");
}

/* A form with one member changed. */
#define ASSERT_CHANGE(form, change, rule)                  \
    do {                                                   \
        struct rk3576_form changed = (form);               \
        changed.change;                                    \
        assert_check(*state, bench_encode(changed), rule); \
    } while (0)

static void sizes_strides_and_padding_agree(void **state) {
    /* The last window reads the padding below, and not that on the right. */
    struct rk3576_form conv = FORM(RK3576_CONV, 7, 8, 32, 32, 3, 3, 2, 2, 1, 1);
    ASSERT_CHANGE(conv, x.pad_after = 0, NULL);
    ASSERT_CHANGE(conv, x.pad_after = 1, "pad-after");
    ASSERT_CHANGE(conv, y.pad_after = 0, "pad-after");
    ASSERT_CHANGE(conv, output.width = 3, "sizes-agree");
    ASSERT_CHANGE(conv, output.height = 2, "sizes-agree");
    ASSERT_CHANGE(conv, pad_value = -128, NULL);
    ASSERT_CHANGE(conv, pad_value = 128, "pad-value");
    ASSERT_CHANGE(conv, input_surface = 55, "surface-strides");
    ASSERT_CHANGE(conv, output_surface = 15, "surface-strides");
    ASSERT_CHANGE(conv, output_surface = 17, NULL);
    ASSERT_CHANGE(FORM(RK3576_DEPTHWISE, 3, 3, 32), output_surface = 12, NULL);
    ASSERT_CHANGE(FORM(RK3576_DEPTHWISE, 3, 3, 32), output_surface = 10, "surface-strides");
    struct rk3576_form pool = FORM(RK3576_AVG_POOL, 4, 4, 32, 0, 2, 2, 2, 2);
    ASSERT_CHANGE(pool, input_line = 3, "surface-strides");
    ASSERT_CHANGE(pool, input_surface = 15, "surface-strides");
    ASSERT_CHANGE(pool, output_surface = 3, "surface-strides");
    ASSERT_CHANGE(pool, pad_value = -129, "pad-value");

    static const enum rk3576_field repeated[] = {CNA_WEIGHT_KERNELS, DPU_HEIGHT, DPU_CHANNEL_WDMA,
                                                 DPU_WIDTH_WDMA, RDMA_CHANNEL};
    for (size_t i = 0; i < COUNT_OF(repeated); i++) {
        run(*state, with_field(bench_encode(conv), repeated[i], 63));
        assert_stopped(*state, SIM_UNMODELLED, "[sizes-agree]");
    }
}

static void scales_have_15_bits(void **state) {
    ASSERT_CHANGE(FORM(RK3576_CONV, 1, 1, 32, 32), converter.scale = 0x7fff, NULL);
    ASSERT_CHANGE(FORM(RK3576_CONV, 1, 1, 32, 32), converter.scale = 0x8000, "scale");
    ASSERT_CHANGE(FORM(RK3576_COPY, 1, 1, 16), input_converter.scale = 0x7fff, NULL);
    ASSERT_CHANGE(FORM(RK3576_COPY, 1, 1, 16), input_converter.scale = 0x8000, "scale");
}

static void streams_are_aligned_mapped_and_apart(void **state) {
    struct rk3576_form conv = FORM(RK3576_CONV, 1, 1, 32, 32);
    static const int64_t bytes[RK3576_STREAM_COUNT] = {32, 1024, 256, 64, 0, 32};
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        if (stream == RK3576_STREAM_UNUSED) continue;
        ASSERT_CHANGE(conv, addresses[stream] += 8, "addresses");
        ASSERT_CHANGE(conv, addresses[stream] = BENCH_END - bytes[stream], NULL);
        ASSERT_CHANGE(conv, addresses[stream] = BENCH_END - bytes[stream] + 16,
                      stream == RK3576_STREAM_SHIFTS ? "spare-mapping" : "addresses");
        if (stream == RK3576_STREAM_OUTPUT) continue;
        ASSERT_CHANGE(conv, addresses[stream] = BENCH_OUTPUT - bytes[stream], NULL);
        ASSERT_CHANGE(conv, addresses[stream] = BENCH_OUTPUT - bytes[stream] + 16, "no-overlap");
    }
    uint32_t last_records = BENCH_END - 512 - (256 << 10);
    for (enum rk3576_kind kind = RK3576_FLOAT; kind <= RK3576_W4; kind++) {
        ASSERT_CHANGE(FORM(kind, 1, 1, 32, 64), addresses[RK3576_STREAM_RECORDS] = last_records, NULL);
        ASSERT_CHANGE(FORM(kind, 1, 1, 32, 64), addresses[RK3576_STREAM_RECORDS] = last_records + 16,
                      "spare-mapping");
    }
    ASSERT_CHANGE(FORM(RK3576_COPY, 2, 1, 16), addresses[RK3576_STREAM_UNUSED] = BENCH_END - 16,
                  "spare-mapping");
    ASSERT_CHANGE(FORM(RK3576_LOAD), addresses[RK3576_STREAM_OUTPUT] = 0, "addresses");

    run(*state, with_field(TASK(RK3576_FLOAT, 1, 1, 32, 64), RDMA_BS_BASE_ADDR, last_records + 16));
    assert_ran(*state, "spare-mapping");
    run(*state, with_field(bench_encode(conv), DPU_DST_BASE_ADDR, BENCH_END - 16));
    assert_stopped(*state, SIM_FAULT, "DPU.DST_BASE_ADDR: no buffer holds all of the output");
}

static void a_task_is_a_whole_form(void **state) {
    struct bench *bench = *state;
    const struct bench_task conv = TASK(RK3576_CONV, 4, 4, 32, 32, 3, 3);
    struct bench_task swapped = conv;
    struct bench_task longer = conv;
    swapped.words[5] = conv.words[6];
    swapped.words[6] = conv.words[5];
    longer.words[longer.count++] = npu_word(NPU_TARGET_DPU, 0x40c4, 0);
    assert_check(bench, swapped, "whole-form");
    assert_check(bench, longer, "whole-form");
    assert_check(bench, with_field(conv, CNA_KERNEL_SPAN, 288), "whole-form");
    assert_string_equal(bench->findings[0].field, "KERNEL_SPAN");
    assert_check(bench, with_register(conv, REG_CNA_S_POINTER, 0x30), "whole-form");
    for (uint32_t i = 0; i < conv.count; i++) {
        struct bench_task shorter = conv;
        shorter.words[i] = 0;
        bool is_written_twice = rk3576_word_register(conv.words[i]) == REG_CNA_CBUF_WEIGHT_END;
        assert_check(bench, shorter, is_written_twice ? "whole-form" : "all-registers");
    }
}

static void values_of_unknown_effect_stop_the_task(void **state) {
    static const uint32_t changes[][2] = {{REG_CNA_S_POINTER, 0},
                                          {REG_CNA_UNDECODED_1010, 0x7ff},
                                          {REG_CNA_DCOMP_CTRL, 1},
                                          {REG_CNA_CBUF_CON0, 0x11000000},
                                          {REG_CNA_CBUF_WEIGHT_START, 0xc0000404},
                                          {REG_CNA_CBUF_WEIGHT_END, 0x10e},
                                          {REG_CORE_CLIP_TRUNCATE, 1},
                                          {REG_DPU_OUT_MIN, 0},
                                          {REG_DPU_EW_CFG, 0x1004140},
                                          {REG_RDMA_ERDMA_CFG, 0x40000044}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        run(*state, with_register(TASK(RK3576_CONV, 2, 2, 32, 32), changes[i][0], changes[i][1]));
        assert_stopped(*state, SIM_UNMODELLED, "[modelled-values]");
    }
    run(*state, with_field(TASK(RK3576_DEPTHWISE, 2, 2, 48), DPU_SIZE_E_LAST, 3));
    assert_stopped(*state, SIM_UNMODELLED, "DPU.SIZE_E_LAST");
    run(*state, with_field(TASK(RK3576_W4, 1, 1, 32, 32), CORE_PROC_PRECISION, RK3576_BF16));
    assert_stopped(*state, SIM_UNMODELLED, "CORE.PROC_PRECISION");
}

static void results_are_never_fp16_nor_half_way_to_int32(void **state) {
    const struct bench_task conv = TASK(RK3576_CONV, 2, 2, 32, 32);
    const struct bench_task sums = TASK(RK3576_INT32, 2, 2, 32, 32);
    run(*state, with_field(TASK(RK3576_FLOAT, 1, 1, 32, 64), DPU_OUT_PRECISION, RK3576_FP16));
    assert_stopped(*state, SIM_UNMODELLED, "[no-fp16-output]");

    static const enum rk3576_register modes[] = {REG_DPU_DATA_FORMAT, REG_DPU_WDMA_SIZE_0,
                                                 REG_DPU_UNDECODED_4038, REG_DPU_BS_CFG, REG_DPU_BS_OW_CFG};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        assert_check(*state, with_register(conv, modes[i], bench_get(&sums, modes[i])), "sum-words");
        assert_check(*state, with_register(sums, modes[i], bench_get(&conv, modes[i])), "sum-words");
    }
    for (enum rk3576_register reg = REG_DPU_OUT_CVT_OFFSET; reg <= REG_DPU_OUT_CVT_SHIFT; reg++)
        assert_check(*state, with_register(sums, reg, 2), "sum-words");
    assert_check(*state, with_register(sums, REG_DPU_SURFACE_ADD, bench_get(&conv, REG_DPU_SURFACE_ADD)),
                 "whole-form");
}

static void records_and_shifts_hold_known_values(void **state) {
    struct bench *bench = *state;
    uint8_t *last_record = bench->memory + BENCH_RECORDS + 3 * RK3576_RECORD_BYTES;
    const struct bench_task conv = TASK(RK3576_CONV, 1, 1, 32, 32);
    const struct bench_task sums = TASK(RK3576_INT32, 1, 1, 32, 32);
    memset(bench->memory + BENCH_SHIFTS + RK3576_SHIFT_BYTES, 1, 16);
    for (int byte = 0; byte < RK3576_SHIFT_BYTES; byte++) {
        bench->memory[BENCH_SHIFTS + byte] = 1;
        run(bench, conv);
        assert_ran(bench, byte < 2 ? NULL : "shift-zeros");
        bench->memory[BENCH_SHIFTS + byte] = 0;
    }
    last_record[62] = 0;
    run(bench, conv);
    assert_ran(bench, "multipliers");
    run(bench, sums);
    assert_ran(bench, NULL);

    last_record[62] = last_record[46] = 1;
    run(bench, conv);
    assert_ran(bench, NULL);
    run(bench, sums);
    assert_ran(bench, "weight-offsets");
    run(bench, TASK(RK3576_DEPTHWISE, 2, 2, 16));
    assert_ran(bench, "multipliers");
}

static void padding_is_finite(void **state) {
    enum { INFINITE = 0x7c00 };
    struct bench *bench = *state;
    uint16_t *row = (uint16_t *)(bench->memory + BENCH_INPUT);
    for (enum rk3576_kind kind = RK3576_FLOAT; kind <= RK3576_W4; kind++) {
        /* The first filter has weights up to channel 41. */
        memset(bench->memory + BENCH_WEIGHTS, 0, 4096);
        memset(bench->memory + BENCH_WEIGHTS + (kind == RK3576_W4 ? 256 : 1024), 0x11,
               kind == RK3576_W4 ? 5 : 20);
        for (int channel = 41; channel <= 42; channel++) {
            row[channel] = INFINITE;
            run(bench, TASK(kind, 1, 1, 64, 64));
            assert_ran(bench, channel == 42 ? "finite-padding" : NULL);
            row[channel] = 0;
        }
    }
}

static void only_int8_tasks_are_chained(void **state) {
    struct bench *bench = *state;
    memset(bench->memory + BENCH_RECORDS, 1, 4096);
    const struct bench_task conv = TASK(RK3576_CONV, 2, 2, 32, 32);
    const struct bench_task chain[] = {TASK(RK3576_IMAGE, 3, 16, 3, 32, 3, 3, 1, 1, 1, 1),
                                       TASK(RK3576_DEPTHWISE, 2, 2, 16),
                                       TASK(RK3576_MAX_POOL, 2, 2, 16, 0, 2, 2), conv};
    bench_run_chain(bench, chain, COUNT_OF(chain));
    assert_ran(bench, NULL);
    assert_int_equal(bench->results[0].tasks_done, COUNT_OF(chain));

    const struct bench_task loners[] = {TASK(RK3576_INT32, 1, 1, 32, 32),
                                        TASK(RK3576_FLOATCONV, 1, 1, 16, 16), TASK(RK3576_COPY, 1, 1, 16),
                                        TASK(RK3576_FLOAT, 1, 1, 32, 64), TASK(RK3576_W4, 1, 1, 32, 32)};
    for (size_t i = 0; i < COUNT_OF(loners); i++) {
        bench_run_each(bench, (struct bench_task[]){conv, loners[i], conv}, 3);
        assert_null(bench_finding(bench, "chained-forms"));
        bench_run_chain(bench, (struct bench_task[]){conv, loners[i]}, 2);
        assert_non_null(bench_finding(bench, "chained-forms"));
        bench_run_chain(bench, (struct bench_task[]){loners[i], conv}, 2);
        assert_non_null(bench_finding(bench, loners[i].starts_blocks ? "chain" : "chained-forms"));
    }
}

static void float_products_have_their_own_ending(void **state) {
    for (enum rk3576_kind kind = RK3576_FLOAT; kind <= RK3576_W4; kind++) {
        struct bench_task task = TASK(kind, 1, 1, 32, 64);
        assert_check(*state, task, NULL);
        task.starts_blocks = false;
        assert_check(*state, task, "ending");
    }
    struct bench_task both = TASK(RK3576_CONV, 1, 1, 32, 32);
    both.words[both.count++] = rk3576_word(REG_CNA_OPERATION_ENABLE, NPU_ENABLE_CONVOLUTION);
    run(*state, both);
    assert_stopped(*state, SIM_UNMODELLED, "[ending]");
}

static void a_table_is_loaded_in_its_own_unchained_job(void **state) {
    struct bench *bench = *state;
    struct rk3576_form form = FORM(RK3576_CONV, 1, 1, 32, 32);
    const struct bench_task plain = bench_encode(form);
    form.lookup.on = true;
    const struct bench_task tasks[] = {TASK(RK3576_LOAD), bench_encode(form), plain, bench_encode(form)};
    bench_run_each(bench, tasks, 4);
    assert_ran(bench, NULL);
    bench_run_each(bench, tasks + 1, 1);
    assert_ran(bench, "table-job");
    bench_run_chain(bench, tasks, 2);
    assert_ran(bench, "table-job");

    const struct sim_start starts[] = {bench_chain(bench, tasks, 1),
                                       bench_chain(bench, (struct bench_task[]){plain, plain}, 2),
                                       bench_chain(bench, tasks + 1, 1)};
    bench_run_jobs(bench, &(struct sim_job){0, false, starts, 3}, 1);
    assert_ran(bench, "table-job");

    struct bench_task partial = tasks[0];
    partial.count--;
    run(bench, partial);
    assert_stopped(bench, SIM_UNMODELLED, "1025 entries");
}

static void cores_keep_out_of_each_others_results(void **state) {
    struct bench *bench = *state;
    struct rk3576_form first = FORM(RK3576_CONV, 1, 1, 32, 32);
    struct rk3576_form second = FORM(RK3576_MAX_POOL, 2, 2, 16, 0, 2, 2);
    for (int gap = 16; gap <= 32; gap += 16) {
        second.addresses[RK3576_STREAM_OUTPUT] = BENCH_OUTPUT + gap;
        const struct sim_start starts[] = {
            bench_chain(bench, (struct bench_task[]){bench_encode(first)}, 1),
            bench_chain(bench, (struct bench_task[]){bench_encode(second)}, 1)};
        bench_run_jobs(bench, (struct sim_job[]){{0, false, &starts[0], 1}, {1, false, &starts[1], 1}}, 2);
        assert_ran(bench, gap < 32 ? "core-conflict" : NULL);
    }
}

static void the_manual_names_every_rule(void **state) {
    (void)state;
    static char page[1 << 16];
    FILE *file = fopen(ORK_SOURCE_DIR "/docs/rk3576.md", "r");
    assert_non_null(file);
    assert_true(fread(page, 1, sizeof page - 1, file) > 0);
    fclose(file);
    for (int rule = 0; rule < RK3576_RULE_COUNT; rule++) {
        char row[64];
        snprintf(row, sizeof row, "\n| `%s` |", rk3576_rule_names[rule]);
        if (!strstr(page, row)) fail_msg("no row for %s", rk3576_rule_names[rule]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(channels_and_filters_fill_their_groups),
        BENCH_TEST(the_feature_and_the_weights_fit_cbuf),
        BENCH_TEST(sizes_fit_their_fields),
        BENCH_TEST(each_form_keeps_its_own_limits),
        BENCH_TEST(a_pool_declares_what_it_reads_and_counts_its_padding),
        BENCH_TEST(sizes_strides_and_padding_agree),
        BENCH_TEST(scales_have_15_bits),
        BENCH_TEST(streams_are_aligned_mapped_and_apart),
        BENCH_TEST(a_task_is_a_whole_form),
        BENCH_TEST(values_of_unknown_effect_stop_the_task),
        BENCH_TEST(results_are_never_fp16_nor_half_way_to_int32),
        BENCH_TEST(records_and_shifts_hold_known_values),
        BENCH_TEST(padding_is_finite),
        BENCH_TEST(only_int8_tasks_are_chained),
        BENCH_TEST(float_products_have_their_own_ending),
        BENCH_TEST(a_table_is_loaded_in_its_own_unchained_job),
        BENCH_TEST(cores_keep_out_of_each_others_results),
        cmocka_unit_test(the_manual_names_every_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
