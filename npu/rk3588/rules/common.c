/* The checker itself, and the rules for every kind of task. */
#include "npu/rk3588/print.h"
#include "npu/rk3588/rules/checks.h"

#include <stdarg.h>
#include <stdio.h>

#define RULE_NAME(id, name) name,
const char *npu_rule_name(enum npu_rule rule) {
    static const char *const names[NPU_RULE_COUNT] = {NPU_RULES(RULE_NAME)};
    return names[rule];
}

void npu_finding_text(const struct npu_finding *finding, char *text, size_t size) {
    if (finding->field == NPU_FIELD_COUNT) {
        snprintf(text, size, "%s [%s]", finding->message, finding->rule);
        return;
    }
    const char *block = npu_block_name(npu_registers[npu_fields[finding->field].reg].block);
    snprintf(text, size, "%s.%s: %s [%s]", block, npu_field_name(finding->field), finding->message,
             finding->rule);
}

void npu_report(struct npu_checker *checker, enum npu_rule rule, enum npu_effect effect, enum npu_field field,
                const char *format, ...) {
    struct npu_finding finding = {checker->index, npu_rule_name(rule), field, "", effect};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.message, sizeof finding.message, format, arguments);
    va_end(arguments);
    checker->findings++;
    if (checker->context->report) checker->context->report(checker->context->user, &finding);
}

void check_unknown_if(struct npu_checker *checker, const struct npu_task *task, bool condition,
                      enum npu_field field) {
    if (!condition) return;
    char text[NPU_FIELD_TEXT_SIZE];
    npu_report(checker, RULE_MODELLED, NPU_UNKNOWN, field, "the effect of %s here is not known",
               npu_field_text(&task->regs, field, text));
}

void check_value(struct npu_checker *checker, const struct npu_task *task, enum npu_rule rule,
                 enum npu_effect effect, enum npu_field field, int64_t expected) {
    uint32_t value = npu_get(&task->regs, field);
    if (value != expected)
        npu_report(checker, rule, effect, field, "is %" PRIu32 " and must be %" PRId64, value, expected);
}

enum npu_field field_of_bits(enum npu_register reg, uint32_t bits) {
    for (enum npu_field field = NPU_FIELD_COUNT; field-- > 0;)
        if (npu_fields[field].reg == reg && (bits >> npu_fields[field].low & npu_field_max(field)))
            return field;
    return NPU_FIELD_COUNT;
}

static bool is_forbidden(enum npu_register reg) {
    enum { STATUS = 0, OPERATION_ENABLE = 8, WITHIN_BLOCK = 0xfff };
    /* Pooling tasks that write this one have run on a board. */
    if (reg == REG_PPU_RDMA_OPERATION_ENABLE) return false;
    int offset = npu_registers[reg].offset & WITHIN_BLOCK;
    return offset == STATUS || offset == OPERATION_ENABLE || reg == REG_CNA_S_POINTER ||
           reg == REG_CORE_S_POINTER || reg == REG_CNA_CLK_GATE || reg == REG_CORE_MAC_GATING;
}

bool npu_register_is_required(enum npu_register reg) {
    return !is_forbidden(reg) && reg != REG_PPU_RDMA_OPERATION_ENABLE && reg != REG_PPU_RDMA_UNNAMED_7038;
}

static void check_register_list(struct npu_checker *checker, const struct npu_task *task) {
    enum npu_register first_missing = 0;
    int missing = 0;
    for (enum npu_register reg = 0; reg < NPU_REGISTER_COUNT; reg++) {
        enum npu_block block = npu_registers[reg].block;
        if (is_forbidden(reg)) {
            if (task->written[reg])
                npu_report(checker, RULE_FORBIDDEN, NPU_HANGS, field_of_register(reg),
                           "no task may write %s.%s", npu_block_name(block), npu_register_name(reg));
        } else if (!task->written[reg] && npu_block_enabled(task->enable, block) &&
                   npu_register_is_required(reg) && missing++ == 0) {
            first_missing = reg;
        }
    }
    if (missing)
        npu_report(checker, RULE_COMPLETE, NPU_RISKY, field_of_register(first_missing),
                   "%s.%s and %d more registers are not written, and keep an earlier task's values",
                   npu_block_name(npu_registers[first_missing].block), npu_register_name(first_missing),
                   missing - 1);
    if (task->stray_words)
        npu_report(checker, RULE_FORBIDDEN, NPU_RISKY, NPU_FIELD_COUNT,
                   "%" PRIu32 " words name no register, or the wrong block for theirs", task->stray_words);
    if ((task->enable & NPU_ENABLE_CNA) && !(task->enable & NPU_ENABLE_RDMA))
        npu_report(checker, RULE_COMPLETE, NPU_RISKY, NPU_FIELD_COUNT, "a convolution must enable RDMA too");
}

static void check_fixed_values(struct npu_checker *checker, const struct npu_task *task) {
    enum { ALTERNATE_GROUPS = 0xe };
    static const struct {
        enum npu_register reg;
        uint32_t value;
    } fixed[] = {
        {REG_DPU_S_POINTER, ALTERNATE_GROUPS},
        {REG_RDMA_S_POINTER, ALTERNATE_GROUPS},
        {REG_PPU_S_POINTER, ALTERNATE_GROUPS},
        {REG_PPU_RDMA_S_POINTER, ALTERNATE_GROUPS},
        {REG_CNA_CVT_CON0, 0xb},
        {REG_CNA_CVT_CON1, 0x10000},
        {REG_CNA_CVT_CON2, 0x10000},
        {REG_CNA_CVT_CON3, 0x10000},
        {REG_CNA_CVT_CON4, 0x10000},
        {REG_CNA_DMA_CON0, 0xf000f},
        {REG_RDMA_WEIGHT, 0x01010101},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        enum npu_register reg = fixed[i].reg;
        if (task->written[reg] && task->regs.value[reg] != fixed[i].value)
            npu_report(checker, RULE_FIXED_VALUES, NPU_RISKY,
                       field_of_bits(reg, task->regs.value[reg] ^ fixed[i].value),
                       "%s is 0x%" PRIx32 " and must be 0x%" PRIx32, npu_register_name(reg),
                       task->regs.value[reg], fixed[i].value);
    }
}

/* Some contradictions fall under a rule of their own. */
static void check_sizes(struct npu_checker *checker, const struct npu_task *task) {
    int64_t expected;
    enum npu_field field = npu_contradicting_size(task, &expected);
    if (field == NPU_FIELD_COUNT) return;
    enum npu_register reg = npu_fields[field].reg;
    bool of_writer = reg == REG_DPU_BS_OW_CFG || reg == REG_DPU_DATA_CUBE_NOTCH_ADDR;
    bool of_dma = reg >= REG_RDMA_DATA_CUBE_WIDTH && reg <= REG_RDMA_DATA_CUBE_CHANNEL;
    check_value(checker, task,
                of_writer ? RULE_WRITER
                : of_dma  ? RULE_DMA
                          : RULE_SIZES_AGREE,
                NPU_RISKY, field, expected);
}

static bool adds_in_place(const struct npu_task *task, const struct npu_region *read,
                          const struct npu_region *output) {
    return task->enable == NPU_ENABLE_DPU_ALONE && npu_ew_operation(&task->regs) == NPU_ADD &&
           npu_regions_equal(read, output);
}

static void check_address(struct npu_checker *checker, const struct npu_task *task,
                          const struct npu_region *region) {
    const struct npu_rule_context *context = checker->context;
    enum npu_register base = region->walk.base;
    int64_t begin = region->begin * NPU_ATOM_BYTES, end = region->end * NPU_ATOM_BYTES;
    if (task->regs.value[base] % NPU_ATOM_BYTES)
        npu_report(checker, RULE_ADDRESSES, NPU_UNKNOWN, field_of_register(base),
                   "0x%08" PRIx32 " is no multiple of 16", task->regs.value[base]);
    else if (context->is_mapped && begin < end && !context->is_mapped(context->user, begin, end))
        npu_report(checker, RULE_ADDRESSES, NPU_HANGS, field_of_register(base),
                   "no one buffer holds the %" PRId64 " bytes that 0x%08" PRIx32 " leads to", end - begin,
                   task->regs.value[base]);
}

static void check_memory(struct npu_checker *checker, const struct npu_task *task) {
    struct npu_region output, read;
    if (!npu_stream_region(task, NPU_STREAM_OUTPUT, &output)) return;
    check_address(checker, task, &output);
    for (enum npu_stream stream = 0; stream < NPU_STREAM_OUTPUT; stream++) {
        if (!npu_stream_region(task, stream, &read)) continue;
        check_address(checker, task, &read);
        if (!adds_in_place(task, &read, &output) && npu_regions_overlap(&output, &read))
            npu_report(checker, RULE_OVERLAP, NPU_RISKY, field_of_register(read.walk.base),
                       "the task writes memory that it reads through this address");
    }
    if (task->next_address % NPU_ATOM_BYTES)
        npu_report(checker, RULE_ADDRESSES, NPU_RISKY, NPU_FIELD_COUNT,
                   "the link to 0x%08" PRIx32 " is no multiple of 16", task->next_address);
}

void check_pooling(struct npu_checker *checker, const struct npu_task *task) {
    enum { LAST_METHOD = 2 };
    const struct npu_regs *regs = &task->regs;
    enum npu_precision type = npu_get(regs, PPU_PROC_PRECISION);
    check_unknown_if(checker, task, type != NPU_INT8 && type != NPU_INT16 && type != NPU_FP16,
                     PPU_PROC_PRECISION);
    check_unknown_if(checker, task, 4 << npu_get(regs, PPU_RDMA_IN_PRECISION) != npu_precision_bits(type),
                     PPU_RDMA_IN_PRECISION);
    check_unknown_if(checker, task, npu_get(regs, PPU_POOLING_METHOD) > LAST_METHOD, PPU_POOLING_METHOD);
    int64_t expected;
    enum npu_field field = npu_contradicting_size(task, &expected);
    if (field != NPU_FIELD_COUNT) check_value(checker, task, RULE_SIZES_AGREE, NPU_HANGS, field, expected);
}

void npu_check_task(struct npu_checker *checker, const struct npu_task *task) {
    if (!task->enable) {
        npu_report(checker, RULE_CHAIN, NPU_HANGS, NPU_FIELD_COUNT, "the task's words enable no block");
    } else if (!npu_enable_is_known(task->enable)) {
        npu_report(checker, RULE_MODELLED, NPU_UNKNOWN, NPU_FIELD_COUNT,
                   "the effect of the enable mask 0x%" PRIx32 " is not known", task->enable);
    } else {
        enum npu_field unknown = npu_unknown_feature(task);
        check_unknown_if(checker, task, unknown != NPU_FIELD_COUNT, unknown);
        check_register_list(checker, task);
        check_fixed_values(checker, task);
        if (task->enable & NPU_ENABLE_CNA) check_convolution(checker, task);
        if (task->enable & NPU_ENABLE_DPU) {
            check_dpu(checker, task);
            check_sizes(checker, task);
        } else {
            check_pooling(checker, task);
        }
        check_memory(checker, task);
        check_sequence(checker, task);
    }
    checker->index++;
}
