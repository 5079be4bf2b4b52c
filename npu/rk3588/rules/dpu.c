/* The rules for the DPU, its operand streams and its writer. */
#include "npu/rk3588/rules/checks.h"

static bool is_alone(const struct rk3588_task *task) {
    return !(task->enable & NPU_ENABLE_CNA);
}

static void check_limits(struct rk3588_checker *checker, const struct rk3588_task *task) {
    enum { SIZE_LIMIT = 8191, WIDEST_ALONE = 4096, LONGEST_BURST = 15 };
    static const enum rk3588_field sizes[] = {DPU_WIDTH,      DPU_HEIGHT,      DPU_CHANNEL,
                                              DPU_WIDTH_WDMA, DPU_HEIGHT_WDMA, DPU_NOTCH_ADDR_0};
    const struct rk3588_regs *regs = &task->regs;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t size = rk3588_get(regs, sizes[i]) + (sizes[i] != DPU_NOTCH_ADDR_0);
        if (size >= SIZE_LIMIT)
            rk3588_report(checker, RULE_FIELD_LIMITS, NPU_RISKY, sizes[i], "%" PRId64 " is not under %d",
                          size, SIZE_LIMIT);
    }
    if (is_alone(task) && rk3588_get_size(regs, DPU_WIDTH) > WIDEST_ALONE)
        rk3588_report(checker, RULE_TASK_WIDTH, NPU_RISKY, DPU_WIDTH, "%" PRId64 " pixels are more than %d",
                      rk3588_get_size(regs, DPU_WIDTH), WIDEST_ALONE);
    rk3588_check_value(checker, task, RULE_FIXED_VALUES, NPU_RISKY, DPU_BURST_LEN, LONGEST_BURST);
    if (task->enable & NPU_ENABLE_RDMA)
        rk3588_check_value(checker, task, RULE_FIXED_VALUES, NPU_RISKY, RDMA_BURST_LEN, LONGEST_BURST);
}

/* The surfaces that the writer gets at a time. */
static int64_t writer_group(const struct rk3588_task *task) {
    enum { DEPTHWISE_GROUP = 4 };
    const struct rk3588_regs *regs = &task->regs;
    int bits = rk3588_get_bits(regs, DPU_OUT_PRECISION);
    if (is_alone(task)) return rk3588_divide_up(bits, rk3588_get_bits(regs, RDMA_IN_PRECISION));
    if (rk3588_is_depthwise(regs)) return DEPTHWISE_GROUP;
    return rk3588_surfaces(rk3588_filter_group(rk3588_get(regs, CNA_IN_PRECISION)), bits);
}

static void check_writer(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    int bits = rk3588_get_bits(regs, DPU_OUT_PRECISION);
    int64_t group = writer_group(task);
    /* CORE sends a whole filter group whatever SIZE_E says. With another value a board leaves results
     * unwritten. */
    bool direct = !is_alone(task) && !rk3588_is_depthwise(regs);
    rk3588_check_value(checker, task, RULE_WRITER, direct ? NPU_UNKNOWN : NPU_RISKY, DPU_SIZE_E_0, group - 1);
    rk3588_check_value(checker, task, RULE_WRITER, NPU_RISKY, DPU_SURF_ADD,
                       group * rk3588_get(regs, DPU_DST_SURF_STRIDE));

    /* A smaller writer starts new groups, which is how some programs batch int4 rows. */
    int64_t width = rk3588_get_size(regs, DPU_WIDTH_WDMA);
    int64_t height = rk3588_get_size(regs, DPU_HEIGHT_WDMA);
    if (rk3588_dpu_pixels(regs) % (width * height)) {
        rk3588_report(checker, RULE_WRITER, NPU_RISKY, DPU_WIDTH_WDMA,
                      "a writer of %" PRId64 " x %" PRId64 " does not fit %" PRId64 " pixels", width, height,
                      rk3588_dpu_pixels(regs));
    } else if (width * height == rk3588_dpu_pixels(regs)) {
        int64_t surfaces = rk3588_surfaces(rk3588_get_size(regs, DPU_CHANNEL), bits);
        int64_t stride = rk3588_get(regs, DPU_DST_SURF_STRIDE);
        int64_t line = width + rk3588_get(regs, DPU_NOTCH_ADDR_0);
        bool lines_inside = stride >= (height - 1) * line + width;
        bool surfaces_inside = stride >= width && line >= (surfaces - 1) * stride + width;
        if (surfaces > 1 && !lines_inside && !surfaces_inside)
            rk3588_report(checker, RULE_WRITER, NPU_RISKY, DPU_DST_SURF_STRIDE,
                          "surfaces %" PRId64 " atoms apart and lines %" PRId64 " apart run into each other",
                          stride, line);
    }
}

/* The copies of a line follow each other. */
static void check_upsampling(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    int64_t factor = rk3588_upsampling_factor(regs);
    int64_t width = rk3588_get_size(regs, DPU_WIDTH);
    rk3588_check_value(checker, task, RULE_SIZES_AGREE, NPU_HANGS, DPU_WIDTH,
                       factor * rk3588_get_size(regs, RDMA_WIDTH) - 1);
    rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_HEIGHT, rk3588_get(regs, DPU_HEIGHT));
    rk3588_check_value(checker, task, RULE_WRITER, NPU_RISKY, DPU_DST_SURF_STRIDE, width);
    rk3588_check_value(checker, task, RULE_WRITER, NPU_RISKY, DPU_NOTCH_ADDR_0, (factor - 1) * width);
    if (rk3588_get(regs, DPU_SURF_ADD) < factor * rk3588_dpu_pixels(regs))
        rk3588_check_value(checker, task, RULE_WRITER, NPU_RISKY, DPU_SURF_ADD,
                           factor * rk3588_dpu_pixels(regs));
}

static void check_affine_stage(struct rk3588_checker *checker, const struct rk3588_task *task,
                               const struct rk3588_affine_fields *stage) {
    const struct rk3588_regs *regs = &task->regs;
    uint32_t algorithm = rk3588_get(regs, stage->algorithm);
    bool multiplies = rk3588_stage_multiplies(regs, stage);
    rk3588_check_unknown_if(checker, task,
                            rk3588_stage_adds(regs, stage) && algorithm != RK3588_ADD &&
                                algorithm != RK3588_SUBTRACT,
                            stage->algorithm);
    rk3588_check_unknown_if(checker, task, multiplies && rk3588_get(regs, stage->prelu), stage->prelu);
    rk3588_check_unknown_if(checker, task, multiplies && rk3588_get(regs, stage->shift_source),
                            stage->shift_source);
    if (!rk3588_get(regs, stage->bypass) && !rk3588_is_float(rk3588_get(regs, DPU_PROC_PRECISION)))
        rk3588_check_value(checker, task, RULE_SHIFTS, NPU_RISKY, stage->negative_shift,
                           rk3588_get(regs, stage->shift));
}

static void check_table_settings(struct rk3588_checker *checker, const struct rk3588_task *task) {
    enum { KNOWN_CONFIGURATION = 0x68, MOST_INDEX_BITS = 16 };
    const struct rk3588_regs *regs = &task->regs;
    if (regs->value[REG_DPU_LUT_CFG] != KNOWN_CONFIGURATION)
        rk3588_report(checker, RULE_MODELLED, NPU_UNKNOWN, DPU_LUT_LO_LE_MUX,
                      "LUT_CFG is 0x%" PRIx32 ", and only the effect of 0x68 is known",
                      regs->value[REG_DPU_LUT_CFG]);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, DPU_LUT_LE_INDEX_SELECT) > MOST_INDEX_BITS,
                            DPU_LUT_LE_INDEX_SELECT);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, DPU_LUT_LO_INDEX_SELECT) > MOST_INDEX_BITS,
                            DPU_LUT_LO_INDEX_SELECT);
    bool rescales = rk3588_is_float(rk3588_get(regs, DPU_PROC_PRECISION)) && rk3588_get(regs, DPU_CVT_TYPE);
    rk3588_check_unknown_if(checker, task, rescales && rk3588_get(regs, DPU_OUT_CVT_SCALE) != 1,
                            DPU_OUT_CVT_SCALE);
    if (rk3588_ew_operation(regs) != RK3588_NO_OPERATION)
        rk3588_report(checker, RULE_EW_WORD, NPU_UNKNOWN, DPU_EW_OP_BYPASS,
                      "EW takes an operand or the table, never both");
}

static void check_operation(struct rk3588_checker *checker, const struct rk3588_task *task) {
    enum { BITS_8 = 1, BITS_16, BITS_32 };
    static const enum rk3588_field unknown[] = {DPU_EW_BINARY_EN, DPU_EW_MUL_PRELU, DPU_EW_TRUNCATE,
                                                DPU_EW_TRUNCATE_NEG};
    const struct rk3588_regs *regs = &task->regs;
    enum rk3588_operation operation = rk3588_ew_operation(regs);
    bool floating = rk3588_is_float(rk3588_get(regs, DPU_PROC_PRECISION));
    uint32_t size = rk3588_get(regs, DPU_EDATA_SIZE);
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        rk3588_check_unknown_if(checker, task, rk3588_get(regs, unknown[i]), unknown[i]);
    bool selects = operation == RK3588_MAX || operation == RK3588_MIN;
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, DPU_EW_EQUAL_EN) && !selects, DPU_EW_EQUAL_EN);
    rk3588_check_unknown_if(checker, task, !rk3588_get(regs, DPU_EW_OP_SRC), DPU_EW_OP_SRC);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, DPU_EW_DATA_MODE) > 1, DPU_EW_DATA_MODE);
    rk3588_check_unknown_if(checker, task, size < (floating ? BITS_16 : BITS_8), DPU_EDATA_SIZE);
    bool known = operation == RK3588_MULTIPLY ||
                 (operation <= RK3588_SUBTRACT && (floating || operation != RK3588_DIVIDE));
    rk3588_check_unknown_if(checker, task, !known, DPU_EW_ALU_ALGO);

    /* With the other setting of the bypass, a board drops the operand or hangs. */
    bool bypass =
        size == BITS_32 || (floating && (operation == RK3588_MULTIPLY || operation == RK3588_DIVIDE));
    rk3588_check_value(checker, task, RULE_EW_WORD, floating || size != BITS_16 ? NPU_HANGS : NPU_RISKY,
                       DPU_EW_OP_CVT_BYPASS, bypass);
    rk3588_check_value(checker, task, RULE_EW_WORD, NPU_RISKY, DPU_EW_DATA_MODE, 1);
    bool either_type_works = !floating && (size == BITS_16 || (size == BITS_8 && is_alone(task)));
    if (!either_type_works)
        rk3588_check_value(checker, task, RULE_EW_WORD, NPU_RISKY, DPU_EW_CVT_TYPE, size == BITS_8);
    if (operation == RK3588_DIVIDE)
        rk3588_check_value(checker, task, RULE_EW_WORD, NPU_RISKY, RDMA_MRDMA_FP16TOFP32_EN, 0);
    bool takes_vector = is_alone(task) && (operation == RK3588_MULTIPLY || operation == RK3588_ADD);
    if (!rk3588_get(regs, RDMA_ERDMA_DATA_MODE) && !takes_vector)
        rk3588_report(checker, RULE_EW_WORD, NPU_UNKNOWN, RDMA_ERDMA_DATA_MODE,
                      "an operand for each channel works only to multiply or to add, on the DPU alone");
    if (!is_alone(task) && (size == BITS_32 || (size == BITS_8 && operation == RK3588_MULTIPLY)))
        rk3588_report(checker, RULE_COMBINATION, NPU_HANGS, DPU_EDATA_SIZE,
                      "behind a convolution, a 32-bit operand or an int8 multiplier hangs");
}

static void check_types(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    enum rk3588_precision output = rk3588_get(regs, DPU_OUT_PRECISION);
    enum rk3588_precision processing = rk3588_get(regs, DPU_PROC_PRECISION);
    enum rk3588_precision input = rk3588_get(regs, is_alone(task) ? RDMA_IN_PRECISION : CNA_IN_PRECISION);
    rk3588_check_unknown_if(checker, task, output == RK3588_INT4 || output == RK3588_TF32, DPU_OUT_PRECISION);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, DPU_OFFSET_PEND), DPU_OFFSET_PEND);
    rk3588_check_unknown_if(checker, task, !rk3588_is_float(processing) && output == RK3588_BF16,
                            DPU_OUT_PRECISION);
    rk3588_check_unknown_if(checker, task,
                            !rk3588_is_float(processing) && output != RK3588_FP16 &&
                                rk3588_get(regs, DPU_MINUS_EXP),
                            DPU_MINUS_EXP);
    if (rk3588_ew_operation(regs) == RK3588_DIVIDE)
        rk3588_check_value(checker, task, RULE_NARROWING, NPU_RISKY, DPU_FP32TOFP16_EN, 0);
    else if (rk3588_must_narrow(regs))
        rk3588_check_value(checker, task, RULE_NARROWING, NPU_HANGS, DPU_FP32TOFP16_EN, 1);

    if (is_alone(task)) {
        bool usable = input != RK3588_INT4 && input != RK3588_TF32 &&
                      rk3588_is_float(input) == rk3588_is_float(processing);
        rk3588_check_unknown_if(checker, task, !usable, RDMA_IN_PRECISION);
    }
    bool hangs =
        (input == RK3588_INT16 && output == RK3588_FP16) || (input == RK3588_INT32 && output == RK3588_INT8);
    bool widens_int16 = input == RK3588_INT16 && output == RK3588_INT32;
    bool resizes =
        is_alone(task) && rk3588_precision_bits(input) != rk3588_precision_bits(output) && !widens_int16;
    if (hangs || resizes || (!rk3588_is_float(input) && output == RK3588_FP16))
        rk3588_report(checker, RULE_COMBINATION, hangs ? NPU_HANGS : NPU_RISKY, DPU_OUT_PRECISION,
                      "%s written as %s %s", rk3588_precision_name(input), rk3588_precision_name(output),
                      hangs ? "hangs" : "is not reliable here");
}

static void check_stream(struct rk3588_checker *checker, enum rk3588_field field, bool on, bool needed) {
    if (on != needed)
        rk3588_report(checker, RULE_DMA, NPU_HANGS, field,
                      on ? "this DMA is on, but no stage takes what it reads"
                         : "a stage waits for this DMA, which is off");
}

/* One project reports that a task finishes although it reads one atom that no stage takes. */
static void check_operand_stream(struct rk3588_checker *checker, const struct rk3588_task *task, bool on,
                                 bool needed) {
    const struct rk3588_regs *regs = &task->regs;
    int64_t bits = rk3588_dpu_pixels(regs) * rk3588_get_size(regs, DPU_CHANNEL)
                   << (2 + rk3588_get(regs, RDMA_ERDMA_DATA_SIZE));
    if (on && !needed && is_alone(task) && bits <= 8 * NPU_ATOM_BYTES)
        rk3588_report(checker, RULE_DMA, NPU_RISKY, RDMA_ERDMA_DISABLE,
                      "no stage takes what this DMA reads, which may spoil the next task's operand");
    else
        check_stream(checker, RDMA_ERDMA_DISABLE, on, needed);
}

/* The DATA_USE that brings what a stage takes from memory: 0, a dense vector, or records for both. */
static uint32_t needed_vector(const struct rk3588_regs *regs, const struct rk3588_affine_fields *stage) {
    bool addends = rk3588_stage_adds(regs, stage) && rk3588_get(regs, stage->addend_source);
    bool multipliers = rk3588_stage_multiplies(regs, stage) && rk3588_get(regs, stage->multiplier_source);
    if (addends) return multipliers ? RK3588_BIAS_RECORDS : RK3588_BIAS_ADDENDS;
    return multipliers ? RK3588_BIAS_MULTIPLIERS : 0;
}

static void check_vector(struct rk3588_checker *checker, const struct rk3588_task *task,
                         enum rk3588_field field, uint32_t needed) {
    uint32_t use = task->enable & NPU_ENABLE_RDMA ? rk3588_get(&task->regs, field) : 0;
    check_stream(checker, field, use, needed);
    if (use && needed) rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, field, needed);
}

static void check_bias_stream(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    uint32_t needed = needed_vector(regs, &rk3588_bs_fields);
    /* Records serve for multipliers alone too, and behind a convolution nothing else is known to. */
    bool from_records = !is_alone(task) || rk3588_get(regs, RDMA_BRDMA_DATA_USE) == RK3588_BIAS_RECORDS;
    if ((needed == RK3588_BIAS_MULTIPLIERS && from_records) ||
        (rk3588_offsets_weights(task) && rk3588_get(regs, DPU_OW_SRC)))
        needed = RK3588_BIAS_RECORDS;
    check_vector(checker, task, RDMA_BRDMA_DATA_USE, needed);
}

static void check_norm_stream(struct rk3588_checker *checker, const struct rk3588_task *task) {
    uint32_t needed = needed_vector(&task->regs, &rk3588_bn_fields);
    if (needed && !is_alone(task))
        rk3588_report(checker, RULE_DMA, NPU_HANGS, RDMA_NRDMA_DATA_USE,
                      "behind a convolution, BN takes its operands from registers only");
    else
        check_vector(checker, task, RDMA_NRDMA_DATA_USE, needed);
}

static void check_streams(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    bool rdma = task->enable & NPU_ENABLE_RDMA;
    bool alone = is_alone(task);
    bool operand = rk3588_ew_operation(regs) != RK3588_NO_OPERATION && rk3588_get(regs, DPU_EW_OP_SRC);
    bool main_on = rdma && !rk3588_get(regs, RDMA_MRDMA_DISABLE);
    bool operand_on = rdma && !rk3588_get(regs, RDMA_ERDMA_DISABLE);
    rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, DPU_FLYING_MODE, alone);
    check_stream(checker, RDMA_MRDMA_DISABLE, main_on, alone || operand);
    check_operand_stream(checker, task, operand_on, operand);
    check_bias_stream(checker, task);
    check_norm_stream(checker, task);
    if (!rdma) return;
    rk3588_check_value(checker, task, RULE_DMA, NPU_RISKY, RDMA_FLYING_MODE, alone);
    if (main_on)
        rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_COMB_USE,
                           alone ? 0 : RK3588_SHARED_OPERAND);
    if (operand_on && operand)
        rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_ERDMA_DATA_SIZE,
                           rk3588_get(regs, DPU_EDATA_SIZE));
    if (!operand_on && regs->value[REG_RDMA_ERDMA_CFG] != 1)
        rk3588_report(checker, RULE_FIXED_VALUES, NPU_RISKY, RDMA_ERDMA_DISABLE,
                      "an unused ERDMA_CFG must be just 1");
    if (rk3588_upsamples(task)) return;
    if (main_on || operand_on || rk3588_get(regs, RDMA_BRDMA_DATA_USE)) {
        rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_WIDTH, rk3588_get(regs, DPU_WIDTH));
        rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_HEIGHT, rk3588_get(regs, DPU_HEIGHT));
        rk3588_check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_CHANNEL, rk3588_get(regs, DPU_CHANNEL));
    }
}

void rk3588_check_dpu(struct rk3588_checker *checker, const struct rk3588_task *task) {
    check_limits(checker, task);
    if (rk3588_upsamples(task)) {
        check_upsampling(checker, task);
    } else {
        check_types(checker, task);
        check_writer(checker, task);
    }
    check_affine_stage(checker, task, &rk3588_bs_fields);
    check_affine_stage(checker, task, &rk3588_bn_fields);
    if (rk3588_uses_table(&task->regs))
        check_table_settings(checker, task);
    else if (rk3588_ew_operation(&task->regs) != RK3588_NO_OPERATION)
        check_operation(checker, task);
    check_streams(checker, task);
}
