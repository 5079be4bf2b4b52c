/* Fills in the runtime's interface for the RK3588. */
#include "npu/rk3588/isa.h"

#include "npu/rk3588/geometry.h"
#include "npu/rk3588/sentinel.h"

static bool writes(uint64_t word, enum rk3588_register reg) {
    return npu_word_offset(word) == rk3588_registers[reg].offset;
}

static bool is_table_word(uint64_t word) {
    return writes(word, REG_DPU_LUT_ACCESS_CFG) || writes(word, REG_DPU_LUT_ACCESS_DATA);
}

static uint64_t without_field(uint64_t word, enum rk3588_field field) {
    enum rk3588_register reg = rk3588_fields[field].reg;
    if (!writes(word, reg)) return word;
    uint32_t mask = rk3588_field_max(field) << rk3588_fields[field].low;
    return rk3588_word(reg, npu_word_value(word) & ~mask);
}

/* Returns the new count. */
static uint32_t put_word(uint64_t *words, uint32_t count, uint64_t word) {
    if (words) words[count] = word;
    return count + 1;
}

/* Clears the reuse bits. A task that looks the table up gets the last upload in place of its own table words.
 */
static uint32_t isolate_task(struct npu_words task, struct npu_words *upload, uint64_t *words) {
    struct rk3588_task decoded;
    rk3588_decode(task.items, task.count, NULL, &decoded);
    if (decoded.table_writes) *upload = task;
    bool looks_up =
        !rk3588_get(&decoded.regs, DPU_EW_BYPASS) && !rk3588_get(&decoded.regs, DPU_EW_LUT_BYPASS);
    bool needs_upload = looks_up && upload->count > 0;

    uint32_t count = 0;
    bool uploaded = false;
    for (uint32_t i = 0; i < task.count; i++) {
        uint64_t word = without_field(task.items[i], CNA_DATA_REUSE);
        word = without_field(word, CNA_WEIGHT_REUSE);
        if (writes(word, REG_DPU_S_POINTER) || writes(word, REG_RDMA_S_POINTER))
            word = rk3588_word(rk3588_word_register(word), RK3588_ALTERNATE_GROUPS);
        if (!needs_upload || !is_table_word(word)) {
            count = put_word(words, count, word);
        } else if (!uploaded) {
            for (uint32_t w = 0; w < upload->count; w++)
                if (is_table_word(upload->items[w])) count = put_word(words, count, upload->items[w]);
            uploaded = true;
        }
    }
    return count;
}

struct npu_output rk3588_task_output(const struct rk3588_task *task) {
    struct rk3588_walk walk;
    if (!rk3588_stream_walk(task, RK3588_STREAM_OUTPUT, &walk)) return (struct npu_output){0};
    enum rk3588_field precision = walk.base == REG_PPU_DST_BASE_ADDR ? PPU_PROC_PRECISION : DPU_OUT_PRECISION;
    return (struct npu_output){.region =
                                   rk3588_walk_region(&walk, task->regs.value[walk.base] / NPU_ATOM_BYTES),
                               .type = rk3588_type_of(rk3588_get(&task->regs, precision))};
}

static struct npu_output task_output(struct npu_words task) {
    struct rk3588_task decoded;
    rk3588_decode(task.items, task.count, NULL, &decoded);
    return rk3588_task_output(&decoded);
}

static void write_sentinel(uint64_t *words, uint32_t operands, uint32_t result, struct npu_words before,
                           uint32_t window) {
    (void)window;
    struct rk3588_task decoded;
    rk3588_decode(before.items, before.count, NULL, &decoded);
    rk3588_sentinel_write_task(words, operands, result, &decoded);
}

const struct npu_isa rk3588_isa = {
    .name = "rk3588",
    .family = "rk358", /* The RK3588S, RK3582 and RK3583 have the same NPU. */
    .cores = 3,
    /* Each register once, and both halves of the table, each after a word that selects it. */
    .max_task_words = RK3588_REGISTER_COUNT + 2 * (RK3588_TABLE_ENTRIES + 1),
    .rocket = {.number = 1, .clock_mhz = 200},
    .bound_task = rk3588_bound_task,
    .holds_address = rk3588_holds_address,
    .isolate_task = isolate_task,
    .task_output = task_output,
    .sentinel = {.word_count = RK3588_SENTINEL_WORDS,
                 .operand_bytes = RK3588_SENTINEL_OPERAND_BYTES,
                 .result_bytes = RK3588_SENTINEL_RESULT_BYTES,
                 .write_operands = rk3588_sentinel_write_operands,
                 .write_task = write_sentinel,
                 .has_run = rk3588_sentinel_has_run},
};
