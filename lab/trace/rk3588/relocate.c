/* A trace's tasks, rewritten for a device whose buffers lie elsewhere. */
#include "base/numbers.h"
#include "lab/trace/rk3588/trace.h"
#include "npu/rk3588/work.h"

/* The same share of the bus for each of DPU_RDMA's four readers. */
enum { EQUAL_READ_WEIGHTS = 0x01010101 };

/* The mainline driver starts DPU_RDMA with every convolution, and hangs unless it is told to read nothing. */
void rk3588_trace_adapt_to_rocket(struct rk3588_task *task) {
    if (task->enable & (NPU_ENABLE_RDMA | NPU_ENABLE_PPU)) return;
    struct rk3588_regs *regs = &task->regs;
    task->enable |= NPU_ENABLE_RDMA;
    for (enum rk3588_register reg = REG_RDMA_S_POINTER; reg <= REG_RDMA_EW_SURF_NOTCH; reg++) {
        regs->value[reg] = 0;
        task->written[reg] = false;
    }
    regs->value[REG_RDMA_S_POINTER] = regs->value[REG_DPU_S_POINTER];
    regs->value[REG_RDMA_WEIGHT] = EQUAL_READ_WEIGHTS;
    rk3588_set(regs, RDMA_WIDTH, rk3588_get(regs, DPU_WIDTH));
    rk3588_set(regs, RDMA_HEIGHT, rk3588_get(regs, DPU_HEIGHT));
    rk3588_set(regs, RDMA_CHANNEL, rk3588_get(regs, DPU_CHANNEL));
    rk3588_set(regs, RDMA_BURST_LEN, rk3588_get(regs, DPU_BURST_LEN));
    rk3588_set(regs, RDMA_MRDMA_DISABLE, 1);
    rk3588_set(regs, RDMA_ERDMA_DISABLE, 1);
}

/* A device's registers hold whatever ran last, so what the task inherits on the simulator is written out too.
 * The device adds its own trailer. */
struct device_task rk3588_trace_copy_task(const void *tasks, size_t index, const uint64_t *words,
                                          const struct trace_relocation *relocation, uint8_t *commands,
                                          size_t offset) {
    const struct rk3588_task *decoded = (const struct rk3588_task *)tasks + index;
    uint64_t *start = (uint64_t *)(commands + offset);
    uint64_t *next = start;
    for (uint32_t i = 0; i < decoded->word_count; i++) {
        enum rk3588_register reg = rk3588_word_register(words[i]);
        if (reg != RK3588_REGISTER_COUNT) *next++ = trace_relocate_word(relocation, words[i]);
    }
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        if (decoded->written[reg] || !rk3588_register_is_required(reg)) continue;
        if (!rk3588_block_enabled(decoded->enable, rk3588_registers[reg].block)) continue;
        bool opens_table = reg == REG_DPU_LUT_ACCESS_CFG || reg == REG_DPU_LUT_ACCESS_DATA;
        uint64_t word = rk3588_word(reg, opens_table ? 0 : decoded->regs.value[reg]);
        *next++ = trace_relocate_word(relocation, word);
    }
    struct device_task task = {.offset = (uint32_t)offset,
                               .word_count = next - start + NPU_TRAILER_WORDS,
                               .enable = decoded->enable};
    task.cycles = trace_guess_cycles(rk3588_task_work(decoded));
    return task;
}

size_t rk3588_trace_task_bytes(const void *tasks, size_t index) {
    const struct rk3588_task *task = (const struct rk3588_task *)tasks + index;
    int64_t words = (int64_t)task->word_count + RK3588_REGISTER_COUNT + NPU_TRAILER_WORDS;
    return round_up(words * (int64_t)sizeof(uint64_t), NPU_ATOM_BYTES);
}

static bool touches_output(const struct rk3588_task *task, const struct rk3588_task *writer) {
    struct rk3588_region output;
    struct rk3588_region region;
    if (!rk3588_stream_region(writer, RK3588_STREAM_OUTPUT, &output)) return false;
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++)
        if (rk3588_stream_region(task, stream, &region) && rk3588_regions_overlap(&output, &region))
            return true;
    return false;
}

bool rk3588_trace_tasks_conflict(const void *tasks, size_t index, size_t other) {
    const struct rk3588_task *all = tasks;
    return touches_output(&all[index], &all[other]) || touches_output(&all[other], &all[index]);
}
