/* What the drivers' contract asks of the words of an RK3576 task. */
#include "base/numbers.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rk3576/chip.h"
#include "lab/vnpu/settings.h"
#include "npu/rk3576/registers.h"

struct rk3576_fetch {
    struct fetched_task task;
    struct rk3576_regs regs;
    bool written[RK3576_REGISTER_COUNT];
    bool has_strays; /* Writes to registers that this chip does not have. */
};

/* The other ending starts each block by itself, in this order. */
static const enum rk3576_register block_starts[NPU_TRAILER_WORDS] = {
    REG_CNA_OPERATION_ENABLE, REG_CORE_OPERATION_ENABLE, REG_DPU_OPERATION_ENABLE, REG_RDMA_OPERATION_ENABLE};

static void read_words(const uint64_t *words, uint32_t count, struct rk3576_fetch *fetch) {
    struct fetched_task *task = &fetch->task;
    while (task->word_count < count) {
        uint64_t word = words[task->word_count++];
        enum rk3576_register reg = rk3576_word_register(word);
        if (npu_word_is_enable(word) || reg == REG_RDMA_OPERATION_ENABLE) {
            task->enable = npu_word_value(word);
            return;
        }
        if (reg != RK3576_REGISTER_COUNT) {
            fetch->regs.value[reg] = npu_word_value(word);
            fetch->written[reg] = true;
        } else if (!npu_word_is_padding(word) &&
                   !npu_read_link(word, &task->next_address, &task->next_words)) {
            fetch->has_strays = true;
        }
    }
}

static bool ends_with_block_starts(const uint64_t *words, uint32_t count) {
    if (count < NPU_TRAILER_WORDS) return false;
    for (uint32_t i = 0; i < NPU_TRAILER_WORDS; i++)
        if (words[count - NPU_TRAILER_WORDS + i] != rk3576_word(block_starts[i], NPU_ENABLE_CONVOLUTION))
            return false;
    return true;
}

static void check_pointers(uint32_t address, const struct rk3576_fetch *fetch) {
    static const struct {
        enum rk3576_register reg;
        uint32_t enable;
    } pointers[] = {{REG_CNA_S_POINTER, NPU_ENABLE_CNA}, {REG_CORE_S_POINTER, NPU_ENABLE_CORE},
                    {REG_DPU_S_POINTER, NPU_ENABLE_DPU}, {REG_RDMA_S_POINTER, NPU_ENABLE_RDMA},
                    {REG_PPU_S_POINTER, NPU_ENABLE_PPU}, {REG_PPU_RDMA_S_POINTER, NPU_ENABLE_PPU_RDMA}};
    for (size_t i = 0; i < COUNT_OF(pointers); i++)
        if (fetch->task.enable & pointers[i].enable && !fetch->written[pointers[i].reg])
            violation(KERNEL_STATE, "the task at %#x does not write %#x, its block's group pointer", address,
                      rk3576_register_offsets[pointers[i].reg]);
}

static void check_series(uint32_t address, const struct rk3576_fetch *fetch) {
    uint32_t enable = fetch->task.enable;
    if (!is_rocket() || has_fault(FAULT_USERSPACE) || !(enable & NPU_ENABLE_DPU)) return;
    bool looks_up = fetch->written[REG_DPU_EW_CFG] && !rk3576_get(&fetch->regs, DPU_EW_LUT_BYPASS);
    if (looks_up || !(enable & NPU_ENABLE_CNA))
        violation(KERNEL_TASK,
                  "the task at %#x uses the table or the DPU alone, which have not been shown to work on the "
                  "posted series",
                  address);
}

struct fetched_task rk3576_vnpu_check_task(const uint64_t *words, struct sim_start fetch) {
    struct rk3576_fetch read = {0};
    struct fetched_task *task = &read.task;
    read_words(words, fetch.word_count, &read);
    task->has_sound_ending =
        ends_with_trailer(words, task->word_count) || ends_with_block_starts(words, task->word_count);
    /* The other chip keeps the result's address in another register. */
    task->is_for_another_chip =
        task->enable & NPU_ENABLE_DPU && read.has_strays && !read.written[REG_DPU_DST_BASE_ADDR];
    if (task->is_for_another_chip) {
        violation(
            KERNEL_OTHER_CHIP,
            "the task at %#x has an RK3588's registers; on an RK3576 its job completes and writes nothing",
            fetch.address);
        return *task;
    }
    check_pointers(fetch.address, &read);
    check_series(fetch.address, &read);
    return *task;
}
