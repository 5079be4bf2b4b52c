/* What the drivers' contract asks of the words of an RK3588 task. */
#include "base/numbers.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rk3588/chip.h"
#include "npu/rk3588/stages.h"

static bool has_operand_set_up(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (!(task->enable & NPU_ENABLE_RDMA)) return false;
    for (int reg = REG_RDMA_DATA_CUBE_WIDTH; reg <= REG_RDMA_EW_SURF_NOTCH; reg++)
        if (!task->written[reg]) return false;
    bool has_operand = rk3588_get(regs, DPU_EW_OP_SRC) && !rk3588_get(regs, DPU_EW_BYPASS);
    return has_operand || (rk3588_get(regs, RDMA_MRDMA_DISABLE) && rk3588_get(regs, RDMA_ERDMA_DISABLE));
}

static void check_registers(uint32_t address, const struct rk3588_task *task) {
    static const enum rk3588_register pointers[] = {REG_DPU_S_POINTER, REG_RDMA_S_POINTER, REG_PPU_S_POINTER,
                                                    REG_PPU_RDMA_S_POINTER};
    if (task->written[REG_CNA_S_POINTER] || task->written[REG_CORE_S_POINTER])
        violation(KERNEL_STATE, "the task at %#x writes 0x1004 or 0x3004, which belong to the kernel",
                  address);
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        const struct rk3588_register_info *pointer = &rk3588_registers[pointers[i]];
        if (rk3588_block_enabled(task->enable, pointer->block) && !rk3588_stays_in_first_group(task) &&
            task->regs.value[pointers[i]] != RK3588_ALTERNATE_GROUPS)
            violation(KERNEL_STATE, "the task at %#x does not write 0xe to %#x, its block's group pointer",
                      address, pointer->offset);
    }
    if (task->enable & NPU_ENABLE_CNA && !has_operand_set_up(task))
        violation(KERNEL_STATE,
                  "the convolution at %#x does not enable DPU_RDMA, write all its registers and turn off the "
                  "reads it does not use, so it depends on what ran before",
                  address);
}

struct fetched_task rk3588_vnpu_check_task(const uint64_t *words, struct sim_start fetch) {
    struct rk3588_task task;
    rk3588_decode(words, fetch.word_count, NULL, &task);
    check_registers(fetch.address, &task);
    return (struct fetched_task){.enable = task.enable,
                                 .word_count = task.word_count,
                                 .next_address = task.next_address,
                                 .next_words = task.next_words,
                                 .has_sound_ending = ends_with_trailer(words, task.word_count)};
}
