/* Whether anyone knows what a task's registers mean. Each function here tells whether all is well. */
#include "npu/rk3576/print.h"
#include "npu/rk3576/rules/checks.h"
#include "npu/rk3576/rules/known_values.h"

#define OTHER_CHIP \
    "a program for the RK3588 looks like this, and on an RK3576 it completes and writes nothing"
#define UNTIL_POWER_CYCLES "no later job of any process writes anything until the power cycles"

static bool is_required(enum rk3576_register reg) {
    bool starts_block = (rk3576_register_offsets[reg] & 0xfff) == NPU_PC_OPERATION_ENABLE;
    return !starts_block && rk3576_block_of(reg) != RK3576_CBUF;
}

static bool check_list(struct rk3576_checker *checker, const struct rk3576_task *task) {
    if (!rk3576_enable_is_known(task->enable)) {
        rk3576_report(checker, RK3576_RULE_MODELLED, NPU_UNKNOWN, RK3576_FIELD_COUNT,
                      "the effect of the enable mask 0x%" PRIx32 " is not known%s", task->enable,
                      (task->enable | NPU_ENABLE_RDMA) == NPU_ENABLE_CONVOLUTION ? "; " OTHER_CHIP : "");
        return false;
    }
    if (task->ending == RK3576_TRAILER && task->started_blocks) {
        rk3576_report(checker, RK3576_RULE_ENDING, NPU_UNKNOWN, RK3576_FIELD_COUNT,
                      "some blocks are started before the trailer, to no known effect");
        return false;
    }
    enum rk3576_register first = 0;
    int missing = 0;
    for (enum rk3576_register reg = 0; reg < RK3576_REGISTER_COUNT; reg++) {
        if (task->written[reg] || !is_required(reg) || !rk3576_register_is_enabled(task->enable, reg))
            continue;
        if (!missing) first = reg;
        missing++;
    }
    if (missing)
        rk3576_report_bits(checker, RK3576_RULE_COMPLETE, NPU_UNKNOWN, first, 0,
                           "this register and %d more are not written; " OTHER_CHIP, missing - 1);
    return !missing;
}

/* Whether a wrong value is among the words that turn int8 results into sums, which work only together. */
static bool mixes_sum_words(const struct rk3576_task *task, enum rk3576_register reg) {
    static const uint8_t sum_words[] = {REG_DPU_DATA_FORMAT,   REG_DPU_WDMA_SIZE_0,  REG_DPU_UNDECODED_4038,
                                        REG_DPU_BS_CFG,        REG_DPU_BS_OW_CFG,    REG_DPU_OUT_CVT_OFFSET,
                                        REG_DPU_OUT_CVT_SCALE, REG_DPU_OUT_CVT_SHIFT};
    bool is_listed = false;
    for (size_t i = 0; i < COUNT_OF(sum_words); i++) is_listed |= reg == sum_words[i];
    if (!is_listed || !rk3576_convolves(task->shape.kind)) return false;
    struct rk3576_known_values sums;
    rk3576_find_known_values(RK3576_INT32, false, &sums);
    bool is_as_for_sums = !((task->regs.value[reg] ^ sums.fixed.value[reg]) & ~sums.variable.value[reg]);
    return rk3576_writes_sums(task->shape.kind) || is_as_for_sums;
}

static bool holds_only_sizes(enum rk3576_register reg) {
    return reg == REG_CNA_CONV_CON3 || reg == REG_CNA_WEIGHT_SIZE2 || reg == REG_CNA_DATA_SIZE0 ||
           reg == REG_PPU_POOLING_KERNEL_CFG;
}

static void report_register(struct rk3576_checker *checker, const struct rk3576_task *task,
                            enum rk3576_register reg, uint32_t wrong_bits) {
    uint32_t value = task->regs.value[reg];
    if (mixes_sum_words(task, reg))
        rk3576_report_bits(checker, RK3576_RULE_SUM_WORDS, NPU_UNKNOWN, reg, wrong_bits,
                           "with 0x%08" PRIx32
                           " here, the task has only some of the words for 32-bit results; "
                           "after that, " UNTIL_POWER_CYCLES,
                           value);
    else if (holds_only_sizes(reg))
        rk3576_report_bits(
            checker, RK3576_RULE_FIELD_LIMITS, NPU_UNKNOWN, reg, wrong_bits,
            "0x%08" PRIx32 " has bits outside its fields, as from too large a size or a dilation", value);
    else
        rk3576_report_bits(checker, RK3576_RULE_MODELLED, NPU_UNKNOWN, reg, wrong_bits,
                           "the register is 0x%08" PRIx32
                           ", to no known effect; the %s form has 0x%08" PRIx32,
                           value, rk3576_kind_name(task->shape.kind), value ^ wrong_bits);
}

static bool check_fixed_bits(struct rk3576_checker *checker, const struct rk3576_task *task) {
    if ((task->enable & NPU_ENABLE_DPU) && rk3576_get(&task->regs, DPU_OUT_PRECISION) == RK3576_FP16) {
        rk3576_report(checker, RK3576_RULE_NO_FP16, NPU_UNKNOWN, DPU_OUT_PRECISION,
                      "after a task with fp16 results, " UNTIL_POWER_CYCLES);
        return false;
    }
    struct rk3576_known_values known;
    rk3576_find_known_values(task->shape.kind, task->shape.looks_up, &known);
    for (enum rk3576_register reg = 0; reg < RK3576_REGISTER_COUNT; reg++) {
        uint32_t wrong_bits = (task->regs.value[reg] ^ known.fixed.value[reg]) & ~known.variable.value[reg];
        if (!wrong_bits || !rk3576_register_is_enabled(task->enable, reg)) continue;
        report_register(checker, task, reg, wrong_bits);
        return false;
    }
    return true;
}

static bool check_pointers(struct rk3576_checker *checker, const struct rk3576_task *task) {
    static const uint8_t pointers[] = {REG_CNA_S_POINTER,  REG_CORE_S_POINTER, REG_DPU_S_POINTER,
                                       REG_RDMA_S_POINTER, REG_PPU_S_POINTER,  REG_PPU_RDMA_S_POINTER};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        uint32_t value = task->regs.value[pointers[i]];
        if (value == RK3576_ALTERNATE_GROUPS || value == RK3576_FIRST_GROUP) continue;
        if (!rk3576_register_is_enabled(task->enable, pointers[i])) continue;
        rk3576_report_bits(checker, RK3576_RULE_MODELLED, NPU_UNKNOWN, pointers[i], 0,
                           "the effect of 0x%" PRIx32 " here is not known", value);
        return false;
    }
    return true;
}

/* The rest find a field that varies, but not to this value. They return RK3576_FIELD_COUNT if there is none.
 */

struct rk3576_wanted {
    enum rk3576_field field;
    int64_t value; /* May be negative. */
};

static enum rk3576_field first_unwanted(const struct rk3576_regs *regs, const struct rk3576_wanted *wanted,
                                        size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rk3576_get(regs, wanted[i].field) != (wanted[i].value & rk3576_field_max(wanted[i].field)))
            return wanted[i].field;
    return RK3576_FIELD_COUNT;
}

/* DATA_END divides the window, and may give the feature whole banks of the weights'. Working programs also
 * raise DATA_BANKS and WEIGHT_START_BANK alone, to no effect. */
static enum rk3576_field unknown_cbuf_window(const struct rk3576_task *task) {
    const struct rk3576_regs *regs = &task->regs;
    int64_t first = (int64_t)rk3576_get(regs, CNA_SECOND_WINDOW) * RK3576_CBUF_WINDOW_BANKS;
    int64_t declared = rk3576_get(regs, CNA_DATA_BANKS);
    int64_t weight_start = rk3576_get(regs, CNA_WEIGHT_START_BANK);
    if (task->shape.feature_banks < RK3576_FEATURE_BANKS ||
        task->shape.feature_banks >= RK3576_CBUF_WINDOW_BANKS)
        return CNA_DATA_END;
    if (declared < RK3576_FEATURE_BANKS || declared > RK3576_CBUF_WINDOW_BANKS) return CNA_DATA_BANKS;
    if (weight_start != first + declared && weight_start != declared) return CNA_WEIGHT_START_BANK;
    const struct rk3576_wanted wanted[] = {
        {CNA_DATA_START, first * RK3576_BANK_ENTRIES},
        {CNA_DATA_READ_START, first * RK3576_BANK_ENTRIES},
        {CNA_DATA_END, (first + task->shape.feature_banks) * RK3576_BANK_ENTRIES},
        {CNA_WEIGHT_END_BANK, first + RK3576_CBUF_WINDOW_BANKS},
        {CBUF_START_ENTRY, task->written[REG_CBUF_WINDOW0] ? first * RK3576_BANK_ENTRIES : 0},
        {CBUF_START_BANK_TIMES_8, task->written[REG_CBUF_WINDOW1] ? first * 8 : 0}};
    return first_unwanted(regs, wanted, COUNT_OF(wanted));
}

/* The input converter is known only as a multiplication by 1. */
static enum rk3576_field unknown_image_setting(const struct rk3576_task *task) {
    enum { ONE_SHIFT = 14, ONE = 1 << ONE_SHIFT };
    static const struct rk3576_wanted by_channel[] = {{CNA_CVT_TRUNCATE_0, ONE_SHIFT}, {CNA_CVT_SCALE0, ONE},
                                                      {CNA_CVT_TRUNCATE_1, ONE_SHIFT}, {CNA_CVT_SCALE1, ONE},
                                                      {CNA_CVT_TRUNCATE_2, ONE_SHIFT}, {CNA_CVT_SCALE2, ONE},
                                                      {CNA_CVT_TRUNCATE_3, ONE_SHIFT}, {CNA_CVT_SCALE3, ONE}};
    int64_t channels = task->shape.input.channels;
    if (channels < RK3576_LEAST_IMAGE_CHANNELS || channels > RK3576_MOST_IMAGE_CHANNELS) return CNA_ARGB_IN;
    return first_unwanted(&task->regs, by_channel, 2 * channels);
}

/* The two halves meet at 0, and all copies of a value agree. */
static enum rk3576_field unknown_lookup(const struct rk3576_regs *regs) {
    enum { MOST_STEP_SHIFT = 21 }; /* With more, the ends would not fit 32 bits. */
    int64_t step_shift = rk3576_get(regs, DPU_LUT_LO_INDEX_SELECT);
    if (step_shift > MOST_STEP_SHIFT) return DPU_LUT_LO_INDEX_SELECT;
    int64_t end = (int64_t)(RK3576_TABLE_ENTRIES - 1) << step_shift;
    int64_t low = rk3576_get(regs, DPU_LUT_LOW);
    int64_t high = rk3576_get(regs, DPU_LUT_HIGH);
    const struct rk3576_wanted wanted[] = {{DPU_LUT_LE_INDEX_SELECT, step_shift},
                                           {DPU_LUT_LE_START_0, -end},
                                           {DPU_LUT_LE_START_1, -end},
                                           {DPU_LUT_LE_START_2, -end},
                                           {DPU_LUT_LE_START_3, -end},
                                           {DPU_LUT_LO_END_0, end},
                                           {DPU_LUT_LO_END_1, end},
                                           {DPU_LUT_LO_END_2, end},
                                           {DPU_LUT_LO_END_3, end},
                                           {DPU_LUT_LOW_1, low},
                                           {DPU_LUT_LOW_2, low},
                                           {DPU_LUT_HIGH_1, high},
                                           {DPU_LUT_HIGH_2, high}};
    return first_unwanted(regs, wanted, COUNT_OF(wanted));
}

static enum rk3576_field unknown_in_convolution(const struct rk3576_task *task) {
    const struct rk3576_regs *regs = &task->regs;
    const struct rk3576_shape *shape = &task->shape;
    uint32_t precision = rk3576_get(regs, CORE_PROC_PRECISION);
    if (shape->kind == RK3576_FLOAT && precision != RK3576_FP16 && precision != RK3576_BF16)
        return CORE_PROC_PRECISION;
    int64_t last_surface = (shape->input.channels - 1) / NPU_ATOM_BYTES % rk3576_get_size(regs, DPU_SIZE_E);
    if (shape->kind == RK3576_DEPTHWISE && rk3576_get(regs, DPU_SIZE_E_LAST) != last_surface)
        return DPU_SIZE_E_LAST;
    if (!rk3576_get(regs, DPU_BN_BYPASS)) {
        if (rk3576_get(regs, DPU_BN_MIN_1) != rk3576_get(regs, DPU_BN_MIN)) return DPU_BN_MIN_1;
        if (rk3576_get(regs, DPU_BN_MAX_1) != rk3576_get(regs, DPU_BN_MAX)) return DPU_BN_MAX_1;
        if (rk3576_get_signed(regs, DPU_BN_MIN) > rk3576_get_signed(regs, DPU_BN_MAX)) return DPU_BN_MIN;
    }
    enum rk3576_field field = unknown_cbuf_window(task);
    if (field == RK3576_FIELD_COUNT && shape->kind == RK3576_IMAGE) field = unknown_image_setting(task);
    if (field == RK3576_FIELD_COUNT && shape->looks_up) field = unknown_lookup(regs);
    return field;
}

/* An average takes the padding of one to four pixels from a register each. */
static enum rk3576_field unknown_in_pool(const struct rk3576_regs *regs) {
    uint32_t method = rk3576_get(regs, PPU_POOLING_METHOD);
    if (method != RK3576_AVERAGE) return method > RK3576_MINIMUM ? PPU_POOLING_METHOD : RK3576_FIELD_COUNT;
    int64_t pad = rk3576_get_signed(regs, PPU_PAD_VALUE_1);
    const struct rk3576_wanted wanted[] = {
        {PPU_PAD_VALUE_2, 2 * pad}, {PPU_PAD_VALUE_3, 3 * pad}, {PPU_PAD_VALUE_4, 4 * pad}};
    return first_unwanted(regs, wanted, COUNT_OF(wanted));
}

static bool check_variable_fields(struct rk3576_checker *checker, const struct rk3576_task *task) {
    enum rk3576_field field = RK3576_FIELD_COUNT;
    if (rk3576_convolves(task->shape.kind)) field = unknown_in_convolution(task);
    if (rk3576_pools(task->shape.kind)) field = unknown_in_pool(&task->regs);
    if (field == RK3576_FIELD_COUNT) return true;
    char text[NPU_FIELD_TEXT_SIZE];
    rk3576_report(checker, RK3576_RULE_MODELLED, NPU_UNKNOWN, field, "the effect of %s here is not known",
                  npu_field_text(&rk3576_register_map, task->regs.value, field, text));
    return false;
}

static bool check_entries(struct rk3576_checker *checker, const struct rk3576_task *task) {
    uint32_t wanted = task->shape.kind == RK3576_LOAD ? RK3576_TABLE_ENTRIES : 0;
    if (task->table_writes == 2 * wanted && task->table_filled[0] == wanted &&
        task->table_filled[1] == wanted)
        return true;
    rk3576_report(checker, RK3576_RULE_TABLE_JOB, NPU_UNKNOWN, DPU_LUT_ACCESS_DATA,
                  "%" PRIu32 " entries are written, but the %s form must fill %" PRIu32
                  " of each half, in order",
                  task->table_writes, rk3576_kind_name(task->shape.kind), wanted);
    return false;
}

bool rk3576_check_modelled(struct rk3576_checker *checker, const struct rk3576_task *task) {
    return check_list(checker, task) && check_fixed_bits(checker, task) && check_pointers(checker, task) &&
           check_variable_fields(checker, task) && check_entries(checker, task);
}
