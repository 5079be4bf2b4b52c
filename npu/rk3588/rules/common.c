/* The checker itself, and the rules for every kind of task. */
#include "npu/rk3588/print.h"
#include "npu/rk3588/rules/checks.h"

#define RULE_NAME(id, name) name,
const char *rk3588_rule_name(enum rk3588_rule rule) {
    static const char *const names[RK3588_RULE_COUNT] = {RK3588_RULES(RULE_NAME)};
    return names[rule];
}

void rk3588_report(struct rk3588_checker *checker, enum rk3588_rule rule, enum npu_effect effect,
                   enum rk3588_field field, const char *format, ...) {
    struct npu_finding finding = {.task = checker->index, .rule = rk3588_rule_name(rule), .effect = effect};
    if (field != RK3588_FIELD_COUNT) {
        finding.block = rk3588_block_name(rk3588_registers[rk3588_fields[field].reg].block);
        finding.field = rk3588_field_name(field);
    }
    checker->findings++;
    va_list arguments;
    va_start(arguments, format);
    npu_report(checker->context, &finding, format, arguments);
    va_end(arguments);
}

void rk3588_check_unknown_if(struct rk3588_checker *checker, const struct rk3588_task *task, bool condition,
                             enum rk3588_field field) {
    if (!condition) return;
    char text[NPU_FIELD_TEXT_SIZE];
    rk3588_report(checker, RULE_MODELLED, NPU_UNKNOWN, field, "the effect of %s here is not known",
                  npu_field_text(&rk3588_register_map, task->regs.value, field, text));
}

void rk3588_check_value(struct rk3588_checker *checker, const struct rk3588_task *task, enum rk3588_rule rule,
                        enum npu_effect effect, enum rk3588_field field, int64_t expected) {
    uint32_t value = rk3588_get(&task->regs, field);
    if (value != expected)
        rk3588_report(checker, rule, effect, field, "is %" PRIu32 " and must be %" PRId64, value, expected);
}

void rk3588_check_at_most(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                          enum rk3588_rule rule, enum rk3588_field field, int64_t most, const char *where) {
    if (rk3588_get(regs, field) > most)
        rk3588_report(checker, rule, NPU_RISKY, field,
                      "is %" PRIu32 ", but at most %" PRId64 " is known to work %s", rk3588_get(regs, field),
                      most, where);
}

enum rk3588_field rk3588_field_of_bits(enum rk3588_register reg, uint32_t bits) {
    return npu_field_of_bits(&rk3588_register_map, reg, bits);
}

static bool is_forbidden(enum rk3588_register reg) {
    enum { STATUS = 0, OPERATION_ENABLE = 8, WITHIN_BLOCK = 0xfff };
    /* Pooling tasks that write this one have run on a board. */
    if (reg == REG_PPU_RDMA_OPERATION_ENABLE) return false;
    int offset = rk3588_registers[reg].offset & WITHIN_BLOCK;
    return offset == STATUS || offset == OPERATION_ENABLE || reg == REG_CNA_S_POINTER ||
           reg == REG_CORE_S_POINTER || reg == REG_CNA_CLK_GATE || reg == REG_CORE_MAC_GATING;
}

bool rk3588_register_is_required(enum rk3588_register reg) {
    return !is_forbidden(reg) && reg != REG_PPU_RDMA_OPERATION_ENABLE && reg != REG_PPU_RDMA_UNNAMED_7038;
}

static void check_register_list(struct rk3588_checker *checker, const struct rk3588_task *task) {
    enum rk3588_register first_missing = 0;
    int missing = 0;
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        enum rk3588_block block = rk3588_registers[reg].block;
        if (is_forbidden(reg)) {
            if (task->written[reg])
                rk3588_report(checker, RULE_FORBIDDEN, NPU_HANGS, field_of_register(reg),
                              "no task may write %s.%s", rk3588_block_name(block), rk3588_register_name(reg));
        } else if (!task->written[reg] && rk3588_block_enabled(task->enable, block) &&
                   rk3588_register_is_required(reg)) {
            if (!missing) first_missing = reg;
            missing++;
        }
    }
    if (missing)
        rk3588_report(checker, RULE_COMPLETE, NPU_RISKY, field_of_register(first_missing),
                      "%s.%s and %d more registers are not written, and keep an earlier task's values",
                      rk3588_block_name(rk3588_registers[first_missing].block),
                      rk3588_register_name(first_missing), missing - 1);
    if (task->stray_words)
        rk3588_report(checker, RULE_FORBIDDEN, NPU_RISKY, RK3588_FIELD_COUNT,
                      "%" PRIu32 " words name no register, or the wrong block for theirs", task->stray_words);
    if ((task->enable & NPU_ENABLE_CNA) && !(task->enable & NPU_ENABLE_RDMA))
        rk3588_report(checker, RULE_COMPLETE, NPU_RISKY, RK3588_FIELD_COUNT,
                      "a convolution must enable RDMA too");
}

static void check_fixed_values(struct rk3588_checker *checker, const struct rk3588_task *task) {
    static const struct {
        enum rk3588_register reg;
        uint32_t value;
    } fixed[] = {
        {REG_DPU_S_POINTER, RK3588_ALTERNATE_GROUPS},
        {REG_RDMA_S_POINTER, RK3588_ALTERNATE_GROUPS},
        {REG_PPU_S_POINTER, RK3588_ALTERNATE_GROUPS},
        {REG_PPU_RDMA_S_POINTER, RK3588_ALTERNATE_GROUPS},
        {REG_CNA_CVT_CON0, 0xb},
        {REG_CNA_CVT_CON1, 0x10000},
        {REG_CNA_CVT_CON2, 0x10000},
        {REG_CNA_CVT_CON3, 0x10000},
        {REG_CNA_CVT_CON4, 0x10000},
        {REG_CNA_DMA_CON0, 0xf000f},
        {REG_CORE_CLIP_TRUNCATE, 0},
        {REG_RDMA_WEIGHT, 0x01010101},
        {REG_PPU_MISC_CTRL, 3},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        enum rk3588_register reg = fixed[i].reg;
        if (fixed[i].value == RK3588_ALTERNATE_GROUPS && rk3588_stays_in_first_group(task)) continue;
        if (task->written[reg] && task->regs.value[reg] != fixed[i].value)
            rk3588_report(checker, RULE_FIXED_VALUES, NPU_RISKY,
                          rk3588_field_of_bits(reg, task->regs.value[reg] ^ fixed[i].value),
                          "%s is 0x%" PRIx32 " and must be 0x%" PRIx32, rk3588_register_name(reg),
                          task->regs.value[reg], fixed[i].value);
    }
}

/* Some contradictions fall under a rule of their own. */
static void check_sizes(struct rk3588_checker *checker, const struct rk3588_task *task) {
    int64_t expected;
    enum rk3588_field field = rk3588_contradicting_size(task, &expected);
    if (field == RK3588_FIELD_COUNT) return;
    enum rk3588_register reg = rk3588_fields[field].reg;
    bool of_writer = reg == REG_DPU_BS_OW_CFG || reg == REG_DPU_DATA_CUBE_NOTCH_ADDR;
    bool of_dma = reg >= REG_RDMA_DATA_CUBE_WIDTH && reg <= REG_RDMA_DATA_CUBE_CHANNEL;
    enum rk3588_rule rule = RULE_SIZES_AGREE;
    if (of_dma) rule = RULE_DMA;
    if (of_writer) rule = RULE_WRITER;
    rk3588_check_value(checker, task, rule, NPU_RISKY, field, expected);
}

static bool adds_in_place(const struct rk3588_task *task, const struct rk3588_region *read,
                          const struct rk3588_region *output) {
    return task->enable == NPU_ENABLE_DPU_ALONE && rk3588_ew_operation(&task->regs) == RK3588_ADD &&
           rk3588_regions_equal(read, output);
}

static void check_address(struct rk3588_checker *checker, const struct rk3588_task *task,
                          const struct rk3588_region *region) {
    const struct npu_rule_context *context = checker->context;
    enum rk3588_register base = region->walk.base;
    int64_t begin = region->begin * NPU_ATOM_BYTES;
    int64_t end = region->end * NPU_ATOM_BYTES;
    if (task->regs.value[base] % NPU_ATOM_BYTES)
        rk3588_report(checker, RULE_ADDRESSES, NPU_UNKNOWN, field_of_register(base),
                      "0x%08" PRIx32 " is no multiple of 16", task->regs.value[base]);
    else if (context->is_mapped && begin < end && !context->is_mapped(context->user, begin, end))
        rk3588_report(checker, RULE_ADDRESSES, NPU_HANGS, field_of_register(base),
                      "no one buffer holds the %" PRId64 " bytes that 0x%08" PRIx32 " leads to", end - begin,
                      task->regs.value[base]);
}

static void check_memory(struct rk3588_checker *checker, const struct rk3588_task *task) {
    struct rk3588_region output;
    struct rk3588_region read;
    if (!rk3588_stream_region(task, RK3588_STREAM_OUTPUT, &output)) return;
    check_address(checker, task, &output);
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_OUTPUT; stream++) {
        if (!rk3588_stream_region(task, stream, &read)) continue;
        check_address(checker, task, &read);
        if (!adds_in_place(task, &read, &output) && rk3588_regions_overlap(&output, &read))
            rk3588_report(checker, RULE_OVERLAP, NPU_RISKY, field_of_register(read.walk.base),
                          "the task writes memory that it reads through this address");
    }
    if (task->next_address % NPU_ATOM_BYTES)
        rk3588_report(checker, RULE_ADDRESSES, NPU_RISKY, RK3588_FIELD_COUNT,
                      "the link to 0x%08" PRIx32 " is no multiple of 16", task->next_address);
}

void rk3588_check_task(struct rk3588_checker *checker, const struct rk3588_task *task) {
    if (!task->enable) {
        rk3588_report(checker, RULE_CHAIN, NPU_HANGS, RK3588_FIELD_COUNT, "the task's words enable no block");
    } else if (!rk3588_enable_is_known(task->enable)) {
        rk3588_report(checker, RULE_MODELLED, NPU_UNKNOWN, RK3588_FIELD_COUNT,
                      "the effect of the enable mask 0x%" PRIx32 " is not known", task->enable);
    } else {
        enum rk3588_field unknown = rk3588_unknown_feature(task);
        rk3588_check_unknown_if(checker, task, unknown != RK3588_FIELD_COUNT, unknown);
        check_register_list(checker, task);
        check_fixed_values(checker, task);
        if (task->enable & NPU_ENABLE_CNA) rk3588_check_convolution(checker, task);
        if (task->enable & NPU_ENABLE_DPU) {
            rk3588_check_dpu(checker, task);
            check_sizes(checker, task);
        } else {
            rk3588_check_pooling(checker, task);
        }
        /* Nobody knows where the streams of such a task lie. */
        if (unknown == RK3588_FIELD_COUNT) {
            check_memory(checker, task);
            rk3588_check_sequence(checker, task);
        }
    }
    checker->index++;
}
