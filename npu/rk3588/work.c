/* Reads the work of a task from its registers. */
#include "npu/rk3588/work.h"

#include "npu/rk3588/stages.h"

static uint64_t window_steps(const struct rk3588_regs *regs) {
    return rk3588_get_size(regs, CORE_DATAOUT_WIDTH) * rk3588_get_size(regs, CORE_DATAOUT_HEIGHT) *
           rk3588_taps(regs);
}

static uint64_t count_macs(const struct rk3588_regs *regs) {
    uint64_t filters = rk3588_is_depthwise(regs) ? 1 : rk3588_get(regs, CNA_WEIGHT_KERNELS);
    return window_steps(regs) * rk3588_get(regs, CNA_DATAIN_CHANNEL) * filters;
}

/* In a cycle the array takes one tap of one pixel: a channel group times a filter group, or if it is
 * depthwise, one entry's channels. Padding, and the gaps that DECONV leaves, cost as much as pixels. */
static uint64_t count_array_macs(const struct rk3588_regs *regs) {
    enum rk3588_precision type = rk3588_get(regs, CNA_IN_PRECISION);
    int64_t channels = rk3588_get(regs, CNA_DATAIN_CHANNEL);
    int64_t cycles = rk3588_divide_up(channels, rk3588_channel_group(type)) *
                     rk3588_divide_up(rk3588_get(regs, CNA_WEIGHT_KERNELS), rk3588_filter_group(type));
    if (rk3588_is_depthwise(regs)) cycles = rk3588_divide_up(channels, rk3588_depthwise_group(type));
    return window_steps(regs) * cycles * rk3588_channel_group(type) * rk3588_filter_group(type);
}

static uint64_t count_pooled_atoms(const struct rk3588_task *task) {
    struct rk3588_walk input;
    if (!rk3588_stream_walk(task, RK3588_STREAM_MAIN, &input)) return 0;
    int64_t open_windows = rk3588_divide_up(rk3588_get_size(&task->regs, PPU_KERNEL_HEIGHT),
                                            rk3588_get_size(&task->regs, PPU_KERNEL_STRIDE_HEIGHT));
    return input.surfaces.count * input.lines.count * input.width * open_windows;
}

static struct block_loads count_block_loads(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (task->enable & NPU_ENABLE_PPU) return (struct block_loads){.pooled_atoms = count_pooled_atoms(task)};
    uint64_t values = rk3588_dpu_pixels(regs) * rk3588_get_size(regs, DPU_CHANNEL);
    if (rk3588_upsamples(task)) values *= rk3588_upsampling_factor(regs);
    bool looks_up = rk3588_uses_table(regs);
    return (struct block_loads){.array_macs = task->enable & NPU_ENABLE_CNA ? count_array_macs(regs) : 0,
                                .dpu_values = looks_up ? 0 : values,
                                .table_values = looks_up ? values : 0};
}

/* The rows layout is a writer one pixel wide whose surfaces lie side by side. */
static uint32_t row_pitch_bytes(const struct rk3588_regs *regs) {
    bool is_rows = rk3588_get(regs, DPU_WIDTH_WDMA) == 0 && rk3588_get(regs, DPU_HEIGHT_WDMA) > 0 &&
                   rk3588_get(regs, DPU_DST_SURF_STRIDE) == 1;
    return is_rows ? (rk3588_get(regs, DPU_NOTCH_ADDR_0) + 1) * NPU_ATOM_BYTES : 0;
}

struct task_work rk3588_task_work(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    bool convolves = task->enable & NPU_ENABLE_CNA;
    enum rk3588_field precision = convolves ? CNA_PROC_PRECISION : DPU_PROC_PRECISION;
    if (task->enable & NPU_ENABLE_PPU) precision = PPU_PROC_PRECISION;
    struct task_work work = {
        .type = rk3588_type_of(rk3588_get(regs, precision)),
        .macs = convolves ? count_macs(regs) : 0,
        .row_pitch_bytes = task->enable & NPU_ENABLE_DPU ? row_pitch_bytes(regs) : 0,
        .loads_table = task->table_writes >= RK3588_TABLE_ENTRIES,
        .spatial = rk3588_is_spatial(task),
    };
    if (work.spatial) work.blocks = count_block_loads(task);
    struct rk3588_access accesses[RK3588_STREAM_COUNT];
    int count = rk3588_task_accesses(task, accesses);
    for (int i = 0; i < count; i++) {
        uint64_t bytes = accesses[i].bytes;
        switch (accesses[i].stream) {
        case RK3588_STREAM_FEATURE: work.feature_bytes = rk3588_get(regs, CNA_DATA_REUSE) ? 0 : bytes; break;
        case RK3588_STREAM_WEIGHTS: work.weight_bytes = rk3588_get(regs, CNA_WEIGHT_REUSE) ? 0 : bytes; break;
        case RK3588_STREAM_OUTPUT: work.written_bytes = bytes; break;
        default: work.operand_bytes += bytes; break;
        }
    }
    return work;
}
