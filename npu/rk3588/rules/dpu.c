/* The rules for the DPU, its operand streams and its writer. */
#include "npu/rk3588/rules/checks.h"

static bool is_alone(const struct npu_task *task) {
    return !(task->enable & NPU_ENABLE_CNA);
}

static void check_limits(struct npu_checker *checker, const struct npu_task *task) {
    enum { SIZE_LIMIT = 8191, WIDEST_ALONE = 4096, LONGEST_BURST = 15 };
    static const enum npu_field sizes[] = {DPU_WIDTH,      DPU_HEIGHT,      DPU_CHANNEL,
                                           DPU_WIDTH_WDMA, DPU_HEIGHT_WDMA, DPU_NOTCH_ADDR_0};
    const struct npu_regs *regs = &task->regs;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t size = npu_get(regs, sizes[i]) + (sizes[i] != DPU_NOTCH_ADDR_0);
        if (size >= SIZE_LIMIT)
            npu_report(checker, RULE_FIELD_LIMITS, NPU_RISKY, sizes[i], "%" PRId64 " is not under %d", size,
                       SIZE_LIMIT);
    }
    if (is_alone(task) && npu_get_size(regs, DPU_WIDTH) > WIDEST_ALONE)
        npu_report(checker, RULE_TASK_WIDTH, NPU_RISKY, DPU_WIDTH, "%" PRId64 " pixels are more than %d",
                   npu_get_size(regs, DPU_WIDTH), WIDEST_ALONE);
    check_value(checker, task, RULE_FIXED_VALUES, NPU_RISKY, DPU_BURST_LEN, LONGEST_BURST);
    if (task->enable & NPU_ENABLE_RDMA)
        check_value(checker, task, RULE_FIXED_VALUES, NPU_RISKY, RDMA_BURST_LEN, LONGEST_BURST);
}

/* The surfaces that the writer gets at a time. */
static int64_t writer_group(const struct npu_task *task) {
    enum { DEPTHWISE_GROUP = 4 };
    const struct npu_regs *regs = &task->regs;
    int bits = npu_get_bits(regs, DPU_OUT_PRECISION);
    if (is_alone(task)) return npu_divide_up(bits, npu_get_bits(regs, RDMA_IN_PRECISION));
    if (npu_is_depthwise(regs)) return DEPTHWISE_GROUP;
    return npu_surfaces(npu_kernel_group(npu_get(regs, CNA_IN_PRECISION)), bits);
}

static void check_writer(struct npu_checker *checker, const struct npu_task *task) {
    const struct npu_regs *regs = &task->regs;
    int bits = npu_get_bits(regs, DPU_OUT_PRECISION);
    int64_t group = writer_group(task);
    /* CORE sends a whole kernel group whatever SIZE_E says. With another value a board leaves results
     * unwritten. */
    bool direct = !is_alone(task) && !npu_is_depthwise(regs);
    check_value(checker, task, RULE_WRITER, direct ? NPU_UNKNOWN : NPU_RISKY, DPU_SIZE_E_0, group - 1);
    check_value(checker, task, RULE_WRITER, NPU_RISKY, DPU_SURF_ADD,
                group * npu_get(regs, DPU_DST_SURF_STRIDE));

    /* A smaller writer starts new groups, which is how some programs batch int4 rows. */
    int64_t width = npu_get_size(regs, DPU_WIDTH_WDMA), height = npu_get_size(regs, DPU_HEIGHT_WDMA);
    if (npu_dpu_pixels(regs) % (width * height)) {
        npu_report(checker, RULE_WRITER, NPU_RISKY, DPU_WIDTH_WDMA,
                   "a writer of %" PRId64 " x %" PRId64 " does not fit %" PRId64 " pixels", width, height,
                   npu_dpu_pixels(regs));
    } else if (width * height == npu_dpu_pixels(regs)) {
        int64_t surfaces = npu_surfaces(npu_get_size(regs, DPU_CHANNEL), bits);
        int64_t stride = npu_get(regs, DPU_DST_SURF_STRIDE), line = width + npu_get(regs, DPU_NOTCH_ADDR_0);
        bool lines_inside = stride >= (height - 1) * line + width;
        bool surfaces_inside = stride >= width && line >= (surfaces - 1) * stride + width;
        if (surfaces > 1 && !lines_inside && !surfaces_inside)
            npu_report(checker, RULE_WRITER, NPU_RISKY, DPU_DST_SURF_STRIDE,
                       "surfaces %" PRId64 " atoms apart and lines %" PRId64 " apart run into each other",
                       stride, line);
    }
}

static void check_affine_stage(struct npu_checker *checker, const struct npu_task *task,
                               const struct npu_affine_fields *stage) {
    const struct npu_regs *regs = &task->regs;
    uint32_t algorithm = npu_get(regs, stage->algorithm);
    bool multiplies = npu_stage_multiplies(regs, stage);
    check_unknown_if(checker, task,
                     npu_stage_adds(regs, stage) && algorithm != NPU_ADD && algorithm != NPU_SUBTRACT,
                     stage->algorithm);
    check_unknown_if(checker, task, multiplies && npu_get(regs, stage->prelu), stage->prelu);
    check_unknown_if(checker, task, multiplies && npu_get(regs, stage->shift_source), stage->shift_source);
}

static void check_table_settings(struct npu_checker *checker, const struct npu_task *task) {
    enum { KNOWN_CONFIGURATION = 0x68, MOST_INDEX_BITS = 16 };
    const struct npu_regs *regs = &task->regs;
    if (regs->value[REG_DPU_LUT_CFG] != KNOWN_CONFIGURATION)
        npu_report(checker, RULE_MODELLED, NPU_UNKNOWN, DPU_LUT_LO_LE_MUX,
                   "LUT_CFG is 0x%" PRIx32 ", and only the effect of 0x68 is known",
                   regs->value[REG_DPU_LUT_CFG]);
    check_unknown_if(checker, task, npu_get(regs, DPU_LUT_LE_INDEX_SELECT) > MOST_INDEX_BITS,
                     DPU_LUT_LE_INDEX_SELECT);
    check_unknown_if(checker, task, npu_get(regs, DPU_LUT_LO_INDEX_SELECT) > MOST_INDEX_BITS,
                     DPU_LUT_LO_INDEX_SELECT);
    bool rescales = npu_is_float(npu_get(regs, DPU_PROC_PRECISION)) && npu_get(regs, DPU_CVT_TYPE);
    check_unknown_if(checker, task, rescales && npu_get(regs, DPU_OUT_CVT_SCALE) != 1, DPU_OUT_CVT_SCALE);
    if (npu_ew_operation(regs) != NPU_NO_OPERATION)
        npu_report(checker, RULE_EW_WORD, NPU_UNKNOWN, DPU_EW_OP_BYPASS,
                   "EW takes an operand or the table, never both");
}

static void check_operation(struct npu_checker *checker, const struct npu_task *task) {
    enum { BITS_8 = 1, BITS_16, BITS_32 };
    static const enum npu_field unknown[] = {DPU_EW_BINARY_EN, DPU_EW_MUL_PRELU, DPU_EW_TRUNCATE,
                                             DPU_EW_TRUNCATE_NEG};
    const struct npu_regs *regs = &task->regs;
    enum npu_operation operation = npu_ew_operation(regs);
    bool floating = npu_is_float(npu_get(regs, DPU_PROC_PRECISION));
    uint32_t size = npu_get(regs, DPU_EDATA_SIZE);
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        check_unknown_if(checker, task, npu_get(regs, unknown[i]), unknown[i]);
    bool selects = operation == NPU_MAX || operation == NPU_MIN;
    check_unknown_if(checker, task, npu_get(regs, DPU_EW_EQUAL_EN) && !selects, DPU_EW_EQUAL_EN);
    check_unknown_if(checker, task, !npu_get(regs, DPU_EW_OP_SRC), DPU_EW_OP_SRC);
    check_unknown_if(checker, task, npu_get(regs, DPU_EW_DATA_MODE) > 1, DPU_EW_DATA_MODE);
    check_unknown_if(checker, task, size < (floating ? BITS_16 : BITS_8), DPU_EDATA_SIZE);
    bool known =
        operation == NPU_MULTIPLY || (operation <= NPU_SUBTRACT && (floating || operation != NPU_DIVIDE));
    check_unknown_if(checker, task, !known, DPU_EW_ALU_ALGO);

    /* With the other setting of the bypass, a board drops the operand or hangs. */
    bool bypass = size == BITS_32 || (floating && (operation == NPU_MULTIPLY || operation == NPU_DIVIDE));
    check_value(checker, task, RULE_EW_WORD, floating || size != BITS_16 ? NPU_HANGS : NPU_RISKY,
                DPU_EW_OP_CVT_BYPASS, bypass);
    check_value(checker, task, RULE_EW_WORD, NPU_RISKY, DPU_EW_DATA_MODE, 1);
    bool either_type_works = !floating && (size == BITS_16 || (size == BITS_8 && is_alone(task)));
    if (!either_type_works)
        check_value(checker, task, RULE_EW_WORD, NPU_RISKY, DPU_EW_CVT_TYPE, size == BITS_8);
    if (operation == NPU_DIVIDE)
        check_value(checker, task, RULE_EW_WORD, NPU_RISKY, RDMA_MRDMA_FP16TOFP32_EN, 0);
    bool takes_vector = is_alone(task) && (operation == NPU_MULTIPLY || operation == NPU_ADD);
    if (!npu_get(regs, RDMA_ERDMA_DATA_MODE) && !takes_vector)
        npu_report(checker, RULE_EW_WORD, NPU_UNKNOWN, RDMA_ERDMA_DATA_MODE,
                   "an operand for each channel works only to multiply or to add, on the DPU alone");
    if (!is_alone(task) && (size == BITS_32 || (size == BITS_8 && operation == NPU_MULTIPLY)))
        npu_report(checker, RULE_COMBINATION, NPU_HANGS, DPU_EDATA_SIZE,
                   "behind a convolution, a 32-bit operand or an int8 multiplier hangs");
}

static void check_types(struct npu_checker *checker, const struct npu_task *task) {
    const struct npu_regs *regs = &task->regs;
    enum npu_precision output = npu_get(regs, DPU_OUT_PRECISION),
                       processing = npu_get(regs, DPU_PROC_PRECISION);
    enum npu_precision input = npu_get(regs, is_alone(task) ? RDMA_IN_PRECISION : CNA_IN_PRECISION);
    check_unknown_if(checker, task, output == NPU_INT4 || output == NPU_TF32, DPU_OUT_PRECISION);
    check_unknown_if(checker, task, npu_get(regs, DPU_OFFSET_PEND), DPU_OFFSET_PEND);
    check_unknown_if(checker, task, !npu_is_float(processing) && output == NPU_BF16, DPU_OUT_PRECISION);
    check_unknown_if(checker, task,
                     !npu_is_float(processing) && output != NPU_FP16 && npu_get(regs, DPU_MINUS_EXP),
                     DPU_MINUS_EXP);
    if (npu_ew_operation(regs) == NPU_DIVIDE)
        check_value(checker, task, RULE_NARROWING, NPU_RISKY, DPU_FP32TOFP16_EN, 0);
    else if (npu_must_narrow(regs))
        check_value(checker, task, RULE_NARROWING, NPU_HANGS, DPU_FP32TOFP16_EN, 1);

    if (is_alone(task)) {
        bool usable =
            input != NPU_INT4 && input != NPU_TF32 && npu_is_float(input) == npu_is_float(processing);
        check_unknown_if(checker, task, !usable, RDMA_IN_PRECISION);
    }
    bool hangs = (input == NPU_INT16 && output == NPU_FP16) || (input == NPU_INT32 && output == NPU_INT8);
    bool widens_int16 = input == NPU_INT16 && output == NPU_INT32;
    bool resizes = is_alone(task) && npu_precision_bits(input) != npu_precision_bits(output) && !widens_int16;
    if (hangs || resizes || (!npu_is_float(input) && output == NPU_FP16))
        npu_report(checker, RULE_COMBINATION, hangs ? NPU_HANGS : NPU_RISKY, DPU_OUT_PRECISION,
                   "%s written as %s %s", npu_precision_name(input), npu_precision_name(output),
                   hangs ? "hangs" : "is not reliable here");
}

static void check_stream(struct npu_checker *checker, enum npu_field field, bool on, bool needed) {
    if (on != needed)
        npu_report(checker, RULE_DMA, NPU_HANGS, field,
                   on ? "this DMA is on, but no stage takes what it reads"
                      : "a stage waits for this DMA, which is off");
}

/* One project reports that a task finishes although it reads one atom that no stage takes. */
static void check_operand_stream(struct npu_checker *checker, const struct npu_task *task, bool on,
                                 bool needed) {
    const struct npu_regs *regs = &task->regs;
    int64_t bits = npu_dpu_pixels(regs) * npu_get_size(regs, DPU_CHANNEL)
                   << (2 + npu_get(regs, RDMA_ERDMA_DATA_SIZE));
    if (on && !needed && is_alone(task) && bits <= 8 * NPU_ATOM_BYTES)
        npu_report(checker, RULE_DMA, NPU_RISKY, RDMA_ERDMA_DISABLE,
                   "no stage takes what this DMA reads, which may spoil the next task's operand");
    else
        check_stream(checker, RDMA_ERDMA_DISABLE, on, needed);
}

static void check_bias_streams(struct npu_checker *checker, const struct npu_task *task) {
    const struct npu_regs *regs = &task->regs;
    bool rdma = task->enable & NPU_ENABLE_RDMA;
    uint32_t use = rdma ? npu_get(regs, RDMA_BRDMA_DATA_USE) : 0;
    bool records = (npu_stage_multiplies(regs, &npu_bs_fields) && npu_get(regs, DPU_BS_MUL_SRC)) ||
                   (npu_offsets_weights(task) && npu_get(regs, DPU_OW_SRC));
    bool addends = npu_stage_adds(regs, &npu_bs_fields) && npu_get(regs, DPU_BS_ALU_SRC);
    check_stream(checker, RDMA_BRDMA_DATA_USE, use, records || addends);
    if (use && (records || addends))
        check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_BRDMA_DATA_USE,
                    records ? NPU_BIAS_RECORDS : NPU_BIAS_ADDENDS);
    if ((rdma && npu_get(regs, RDMA_NRDMA_DATA_USE)) ||
        (npu_stage_adds(regs, &npu_bn_fields) && npu_get(regs, DPU_BN_ALU_SRC)) ||
        (npu_stage_multiplies(regs, &npu_bn_fields) && npu_get(regs, DPU_BN_MUL_SRC)))
        npu_report(checker, RULE_DMA, NPU_HANGS, RDMA_NRDMA_DATA_USE,
                   "BN takes its operands from registers only");
}

static void check_streams(struct npu_checker *checker, const struct npu_task *task) {
    const struct npu_regs *regs = &task->regs;
    bool rdma = task->enable & NPU_ENABLE_RDMA, alone = is_alone(task);
    bool operand = npu_ew_operation(regs) != NPU_NO_OPERATION && npu_get(regs, DPU_EW_OP_SRC);
    bool main_on = rdma && !npu_get(regs, RDMA_MRDMA_DISABLE),
         operand_on = rdma && !npu_get(regs, RDMA_ERDMA_DISABLE);
    check_value(checker, task, RULE_DMA, NPU_HANGS, DPU_FLYING_MODE, alone);
    check_stream(checker, RDMA_MRDMA_DISABLE, main_on, alone || operand);
    check_operand_stream(checker, task, operand_on, operand);
    check_bias_streams(checker, task);
    if (!rdma) return;
    check_value(checker, task, RULE_DMA, NPU_RISKY, RDMA_FLYING_MODE, alone);
    if (main_on)
        check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_COMB_USE, alone ? 0 : NPU_SHARED_OPERAND);
    if (operand_on && operand)
        check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_ERDMA_DATA_SIZE, npu_get(regs, DPU_EDATA_SIZE));
    if (!operand_on && regs->value[REG_RDMA_ERDMA_CFG] != 1)
        npu_report(checker, RULE_FIXED_VALUES, NPU_RISKY, RDMA_ERDMA_DISABLE,
                   "an unused ERDMA_CFG must be just 1");
    if (main_on || operand_on || npu_get(regs, RDMA_BRDMA_DATA_USE)) {
        check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_WIDTH, npu_get(regs, DPU_WIDTH));
        check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_HEIGHT, npu_get(regs, DPU_HEIGHT));
        check_value(checker, task, RULE_DMA, NPU_HANGS, RDMA_CHANNEL, npu_get(regs, DPU_CHANNEL));
    }
}

void check_dpu(struct npu_checker *checker, const struct npu_task *task) {
    check_limits(checker, task);
    check_types(checker, task);
    check_writer(checker, task);
    check_affine_stage(checker, task, &npu_bs_fields);
    check_affine_stage(checker, task, &npu_bn_fields);
    if (npu_uses_table(&task->regs))
        check_table_settings(checker, task);
    else if (npu_ew_operation(&task->regs) != NPU_NO_OPERATION)
        check_operation(checker, task);
    check_streams(checker, task);
}
