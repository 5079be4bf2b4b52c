/* Reads the work of a task from its registers. */
#include "npu/rk3588/work.h"

static uint64_t count_macs(const struct rk3588_regs *regs) {
    enum { CONV_DEPTHWISE = 3 };
    uint64_t outputs =
        (rk3588_get(regs, CORE_DATAOUT_WIDTH) + 1ULL) * (rk3588_get(regs, CORE_DATAOUT_HEIGHT) + 1);
    uint64_t taps = (uint64_t)rk3588_get(regs, CNA_WEIGHT_WIDTH) * rk3588_get(regs, CNA_WEIGHT_HEIGHT);
    uint64_t filters =
        rk3588_get(regs, CNA_CONV_MODE) == CONV_DEPTHWISE ? 1 : rk3588_get(regs, CNA_WEIGHT_KERNELS);
    return outputs * taps * rk3588_get(regs, CNA_DATAIN_CHANNEL) * filters;
}

/* The rows layout is a writer one pixel wide whose surfaces lie side by side. */
static uint32_t row_pitch_bytes(const struct rk3588_regs *regs) {
    bool is_rows = rk3588_get(regs, DPU_WIDTH_WDMA) == 0 && rk3588_get(regs, DPU_HEIGHT_WDMA) > 0 &&
                   rk3588_get(regs, DPU_DST_SURF_STRIDE) == 1;
    return is_rows ? (rk3588_get(regs, DPU_NOTCH_ADDR_0) + 1) * NPU_ATOM_BYTES : 0;
}

struct task_work rk3588_task_work(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    bool convolves = task->enable & RK3588_ENABLE_CNA;
    enum rk3588_field precision = convolves ? CNA_PROC_PRECISION : DPU_PROC_PRECISION;
    struct task_work work = {
        .type = rk3588_type_of(rk3588_get(regs, precision)),
        .macs = convolves ? count_macs(regs) : 0,
        .row_pitch_bytes = task->enable & RK3588_ENABLE_DPU ? row_pitch_bytes(regs) : 0,
        .loads_table = task->table_writes >= RK3588_TABLE_ENTRIES,
    };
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
