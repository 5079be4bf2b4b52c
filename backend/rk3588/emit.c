#include "backend/rk3588/emit.h"

#include "backend/rk3588/emitter.h"

#include <inttypes.h>

static void note_overflow(struct emitter *emitter, enum rk3588_field field, int64_t value) {
    if (emitter->overflowed) return;
    emitter->overflowed = true;
    emitter->overflowed_field = field;
    emitter->overflowed_value = value;
}

void rk3588_emit_field(struct emitter *emitter, enum rk3588_field field, int64_t value) {
    if (!rk3588_set(&emitter->regs, field, value)) note_overflow(emitter, field, value);
}

void rk3588_emit_signed_field(struct emitter *emitter, enum rk3588_field field, int64_t value) {
    if (!rk3588_set_signed(&emitter->regs, field, value)) note_overflow(emitter, field, value);
}

void rk3588_emit_address(struct emitter *emitter, enum rk3588_field field, const struct tile *tile,
                         int64_t extra_bytes) {
    /* The PPU's field leaves out the low bits, which are 0. */
    rk3588_emit_field(emitter, field, (tile->offset + extra_bytes) >> rk3588_fields[field].low);
    emitter->buffer_of[rk3588_fields[field].reg] = tile->buffer;
}

/* Registers outlive tasks, jobs and processes, so a task writes all of each block that it enables,
 * but for those that the driver owns or that hang the chip. */
static bool in_body(const struct task *task, enum rk3588_register reg) {
    enum { FIRST_SETTING = 0x00c, BLOCK_SPAN = 0x1000 };
    if (rk3588_registers[reg].offset % BLOCK_SPAN < FIRST_SETTING) return false;
    if (reg == REG_CNA_CLK_GATE || reg == REG_CORE_MAC_GATING) return false;
    enum rk3588_block block = rk3588_registers[reg].block;
    if (form_pools(&task->form))
        return (block == RK3588_PPU || block == RK3588_PPU_RDMA) && reg != REG_PPU_RDMA_UNNAMED_7038;
    return block == RK3588_DPU || block == RK3588_RDMA ||
           (task->form.convolves && (block == RK3588_CNA || block == RK3588_CORE));
}

static void write_register(const struct emitter *emitter, enum rk3588_register reg,
                           struct rk3588_task_words *emitted) {
    if (emitter->buffer_of[reg]) {
        struct address_word address = {emitted->word_count, emitter->buffer_of[reg]};
        emitted->addresses[emitted->address_count++] = address;
    }
    emitted->words[emitted->word_count++] = rk3588_word(reg, emitter->regs.value[reg]);
}

static void write_table(struct emitter *emitter, struct rk3588_task_words *emitted) {
    for (int half = 0; half < 2; half++) {
        SET(DPU_LUT_ACCESS_TYPE, 1);
        SET(DPU_LUT_TABLE_ID, half);
        write_register(emitter, REG_DPU_LUT_ACCESS_CFG, emitted);
        for (int i = 0; i < RK3588_TABLE_ENTRIES; i++) {
            int32_t sign_extended = table_of(emitter)->entries[half][i];
            emitted->words[emitted->word_count++] =
                rk3588_word(REG_DPU_LUT_ACCESS_DATA, (uint32_t)sign_extended);
        }
    }
}

static void write_words(struct emitter *emitter, struct rk3588_task_words *emitted) {
    const struct task *task = emitter->task;
    emitted->word_count = emitted->address_count = 0;
    bool pools = form_pools(&task->form);
    write_register(emitter, pools ? REG_PPU_S_POINTER : REG_DPU_S_POINTER, emitted);
    write_register(emitter, pools ? REG_PPU_RDMA_S_POINTER : REG_RDMA_S_POINTER, emitted);
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        if (task->loads_table && reg == REG_DPU_LUT_ACCESS_CFG)
            write_table(emitter, emitted);
        else if (in_body(task, reg) && !(task->loads_table && reg == REG_DPU_LUT_ACCESS_DATA))
            write_register(emitter, reg, emitted);
    }
}

static struct rk3588_arithmetic arithmetic_of(const struct task *task) {
    struct rk3588_arithmetic arithmetic = identity_arithmetic();
    if (task->form.spatial == FORM_TABLE_LOAD) return arithmetic;
    if (task->form.spatial) return *(const struct rk3588_arithmetic *)task->spatial.work->arithmetic;
    arithmetic.input.shift = task->requantise_shift;
    if (task->form.features & FORM_TABLE && task->form.output == ORK_I8)
        arithmetic.output.shift = ((const struct dpu_table *)task->table->encoding)->shift;
    return arithmetic;
}

/* Returns the blocks that the task enables. */
static uint32_t emit_blocks(struct emitter *emitter) {
    const struct form *form = &emitter->task->form;
    if (form_pools(form)) {
        rk3588_emit_pool(emitter);
        return NPU_ENABLE_POOLING;
    }
    if (form->convolves && form->spatial)
        rk3588_emit_window(emitter);
    else if (form->convolves)
        rk3588_emit_product(emitter);
    rk3588_emit_output_stage(emitter);
    return form->convolves ? NPU_ENABLE_CONVOLUTION : NPU_ENABLE_DPU_ALONE;
}

bool rk3588_emit_task(const struct target *target, const struct task *task, struct rk3588_task_words *emitted,
                      struct diag *diag) {
    struct emitter emitter = {.target = target, .task = task, .arithmetic = arithmetic_of(task)};
    emitted->enable = emit_blocks(&emitter);
    if (emitter.overflowed)
        return DIAG_FAIL(diag, task->span, "a task of form %s needs %" PRId64 " in %s, which holds %d bits",
                         form_name(&task->form).text, emitter.overflowed_value,
                         rk3588_field_name(emitter.overflowed_field),
                         rk3588_fields[emitter.overflowed_field].width);
    write_words(&emitter, emitted);
    emitted->data_banks = (int)rk3588_get(&emitter.regs, CNA_DATA_BANK);
    return true;
}
