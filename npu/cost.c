/* Every time here grows with the work, so that a search cannot gain by doing more. */
#include "npu/cost.h"

/* The yardstick's constants. */
static const double roofline_task_us = 1, roofline_submit_us = 30, roofline_clock_mhz = 1000;
static const double roofline_core_gbps = 11, roofline_dram_gbps = 26;

static const double ns_per_us = 1000;

static double longer(double a, double b) {
    return a > b ? a : b;
}

static double shorter(double a, double b) {
    return a < b ? a : b;
}

static double transfer_us(double bytes, double gbps) {
    return bytes / (gbps * ns_per_us);
}

static uint64_t count_macs(const struct rk3588_regs *regs) {
    enum { CONV_DEPTHWISE = 3 };
    uint64_t outputs =
        (rk3588_get(regs, CORE_DATAOUT_WIDTH) + 1ULL) * (rk3588_get(regs, CORE_DATAOUT_HEIGHT) + 1);
    uint64_t taps = (uint64_t)rk3588_get(regs, CNA_WEIGHT_WIDTH) * rk3588_get(regs, CNA_WEIGHT_HEIGHT);
    uint64_t kernels =
        rk3588_get(regs, CNA_CONV_MODE) == CONV_DEPTHWISE ? 1 : rk3588_get(regs, CNA_WEIGHT_KERNELS);
    return outputs * taps * rk3588_get(regs, CNA_DATAIN_CHANNEL) * kernels;
}

/* The rows layout is a writer one pixel wide whose surfaces lie side by side. */
static uint32_t row_pitch_bytes(const struct rk3588_regs *regs) {
    bool is_rows = rk3588_get(regs, DPU_WIDTH_WDMA) == 0 && rk3588_get(regs, DPU_HEIGHT_WDMA) > 0 &&
                   rk3588_get(regs, DPU_DST_SURF_STRIDE) == 1;
    return is_rows ? (rk3588_get(regs, DPU_NOTCH_ADDR_0) + 1) * NPU_ATOM_BYTES : 0;
}

struct task_work cost_task_work(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    bool convolves = task->enable & RK3588_ENABLE_CNA;
    struct task_work work = {
        .precision = rk3588_get(regs, convolves ? CNA_PROC_PRECISION : DPU_PROC_PRECISION),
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

/* The target lists only the types that the compiler emits; other projects' programs use two more. */
static double macs_per_cycle(const struct target *target, enum rk3588_precision precision) {
    if (target->types[precision].macs_per_cycle) return target->types[precision].macs_per_cycle;
    return target->types[RK3588_FP16].macs_per_cycle * 16.0 / rk3588_precision_bits(precision);
}

static double peak_macs_per_cycle(enum rk3588_precision precision) {
    enum { OPERAND_BITS_A_CYCLE = 8192 };
    return (double)OPERAND_BITS_A_CYCLE / rk3588_precision_bits(precision);
}

static double write_us(const struct target_costs *costs, const struct task_work *work) {
    double us = transfer_us((double)work->written_bytes, costs->write_gbps);
    if (work->row_pitch_bytes <= costs->free_row_bytes) return us;
    return us * (1 + costs->row_penalty * (work->row_pitch_bytes / costs->free_row_bytes - 1));
}

void cost_add_task(const struct target *target, const struct task_work *work, struct lane_cost *lane) {
    const struct target_costs *costs = &target->costs;
    uint64_t read = work->feature_bytes + work->weight_bytes + work->operand_bytes;
    double macs = (double)work->macs;
    double mac_us =
        macs / (macs_per_cycle(target, work->precision) * costs->mac_efficiency * costs->clock_mhz);
    double memory_us = transfer_us((double)read, costs->read_gbps) + write_us(costs, work);
    double busy_us = longer(mac_us, memory_us) + costs->unhidden_share * shorter(mac_us, memory_us);
    double overhead_us = costs->task_us + (work->loads_table ? costs->table_us : 0);

    lane->tasks++;
    lane->macs += work->macs;
    lane->bytes_read += read;
    lane->bytes_written += work->written_bytes;
    lane->us += overhead_us + busy_us;
    lane->overhead_us += overhead_us;
    *(mac_us > memory_us ? &lane->mac_us : &lane->memory_us) += busy_us;
    lane->roofline_us +=
        roofline_task_us + longer(macs / (peak_macs_per_cycle(work->precision) * roofline_clock_mhz),
                                  transfer_us((double)(read + work->written_bytes), roofline_core_gbps));
}

void cost_add_lane(struct lane_cost *sum, const struct lane_cost *part, int64_t times) {
    sum->tasks += times * part->tasks;
    sum->macs += times * part->macs;
    sum->bytes_read += times * part->bytes_read;
    sum->bytes_written += times * part->bytes_written;
    sum->us += (double)times * part->us;
    sum->roofline_us += (double)times * part->roofline_us;
    sum->mac_us += (double)times * part->mac_us;
    sum->memory_us += (double)times * part->memory_us;
    sum->overhead_us += (double)times * part->overhead_us;
}

static double total_bytes(const struct lane_cost *lanes, int count) {
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += lanes[i].bytes_read + lanes[i].bytes_written;
    return (double)bytes;
}

double cost_submit_us(const struct target *target, enum npu_driver driver, const struct lane_cost *lanes,
                      int count) {
    const struct target_costs *costs = &target->costs;
    double busy_us = 0;
    for (int i = 0; i < count; i++) {
        if (!lanes[i].tasks) continue;
        double us = lanes[i].us + (double)(lanes[i].tasks - 1) * costs->launch_us[driver];
        busy_us = costs->parallel_lanes[driver] ? longer(busy_us, us) : busy_us + us;
    }
    return costs->submit_us[driver] +
           longer(busy_us, transfer_us(total_bytes(lanes, count), costs->dram_gbps));
}

double cost_submit_roofline_us(const struct lane_cost *lanes, int count) {
    double slowest_us = 0;
    for (int i = 0; i < count; i++) slowest_us = longer(slowest_us, lanes[i].roofline_us);
    return roofline_submit_us +
           longer(slowest_us, transfer_us(total_bytes(lanes, count), roofline_dram_gbps));
}

double cost_sync_us(const struct target *target, uint64_t bytes) {
    return bytes ? target->costs.sync_us + transfer_us((double)bytes, target->costs.sync_gbps) : 0;
}

double cost_host_us(const struct target *target, const struct host_work *work) {
    const struct target_costs *costs = &target->costs;
    double memory_us = 0;
    for (int layout = 0; layout < NPU_LAYOUT_COUNT; layout++)
        memory_us += transfer_us((double)work->bytes[layout], costs->host_gbps[layout]);
    double compute_us =
        ((double)work->simple_ops * costs->host_simple_ns +
         (double)work->function_ops * costs->host_function_ns + (double)work->macs * costs->host_mac_ns) /
        ns_per_us;
    double threads = longer(1, shorter((double)work->pieces, costs->host_threads));
    double threaded_us =
        costs->host_wake_us + memory_us / shorter(threads, costs->host_memory_speedup) + compute_us / threads;
    return costs->host_step_us + shorter(memory_us + compute_us, threaded_us);
}
