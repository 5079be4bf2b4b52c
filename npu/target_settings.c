#include "npu/target_settings.h"

#define SETTING(path, kind, step, member, min, max) \
    { path, kind, step, offsetof(struct target, member), min, max }
#define FLAG(path, member) SETTING(path, SETTING_FLAG, 1, member, 0, 1)
#define WHOLE(path, member, min, max, step) SETTING(path, SETTING_INT, step, member, min, max)
#define FIXED(path, member, value) WHOLE(path, member, value, value, 1)
#define BYTES(path, member, min, max) SETTING(path, SETTING_BYTES, 1, member, min, max)
#define COST(path, member, min, max) SETTING("costs." path, SETTING_REAL, 0, costs.member, min, max)
#define TIME(path, member) COST(path, member, 0, 1e6)
#define RATE(path, member) COST(path, member, 0.001, 1e4)

#define OF_TYPE(name, code, member, min, max, step) \
    WHOLE(name "." #member, types[code].member, min, max, step)
#define MODE(name, code, mode)                              \
    FLAG(name ".allowed", types[code].modes[mode].allowed), \
        WHOLE(name ".data_banks", types[code].modes[mode].data_banks, 1, 10, 1)
#define TYPE(name, code, group, kernels, channels, panel8)                                                \
    OF_TYPE(name, code, macs_per_cycle, 1, 65536, 1), OF_TYPE(name, code, kernel_group, group, group, 1), \
        OF_TYPE(name, code, channel_group, 32, 32, 1),                                                    \
        OF_TYPE(name, code, max_kernels, (group) < 32 ? 32 : (group), kernels, group),                    \
        OF_TYPE(name, code, max_channels, 32, channels, 32),                                              \
        OF_TYPE(name, code, panel8_channels, 0, panel8, 32),                                              \
        OF_TYPE(name, code, panel16_channels, 0, 2 * (panel8), 32),                                       \
        MODE(name ".stream", code, NPU_MODE_STREAM), MODE(name ".batch", code, NPU_MODE_BATCH),           \
        WHOLE(name ".batch.weight_banks", types[code].modes[NPU_MODE_BATCH].weight_banks, 1, 11, 1)

#define DRIVER(name, code)                                                              \
    TIME(name ".submit_us", submit_us[code]), TIME(name ".launch_us", launch_us[code]), \
        FLAG("costs." name ".parallel_lanes", costs.parallel_lanes[code])

/* The bounds are those of the register fields and of npu/rk3588/rules/, which checks every emitted task. */
const struct setting target_settings[] = {
    {.path = "format", .kind = SETTING_FORMAT, .step = 1, .min = 1, .max = TARGET_FORMAT},
    {.path = "name", .kind = SETTING_NAME},
    WHOLE("cores", cores, 1, NPU_MAX_CORES, 1),
    FIXED("cbuf.banks", banks, 12),
    FIXED("cbuf.bank_bytes", bank_bytes, 32768),
    FIXED("cbuf.entry_bytes", entry_bytes, 64),
    WHOLE("cbuf.min_weight_banks", min_weight_banks, 2, 11, 1),
    WHOLE("limits.max_rows", max_rows, 16, 1022, 1),
    WHOLE("limits.min_operand_rows", min_operand_rows, 12, 1022, 1),
    WHOLE("limits.max_dpu_channels", max_dpu_channels, 32, 8160, 32),
    BYTES("memory.address_space_bytes", address_space_bytes, 1 << 20, 1ULL << 32),
    BYTES("memory.max_arena_bytes", max_arena_bytes, 1 << 16, (1ULL << 31) - 4096),
    BYTES("memory.weight_arena_bytes", weight_arena_bytes, 1 << 16, (1ULL << 31) - 4096),
    TYPE("types.fp16", RK3588_FP16, 16, 4096, 8192, 1024),
    TYPE("types.bf16", RK3588_BF16, 16, 4096, 8192, 0),
    TYPE("types.int8", RK3588_INT8, 32, 8160, 2048, 2048),
    TYPE("types.int4", RK3588_INT4, 64, 8128, 2048, 0),
    COST("clock_mhz", clock_mhz, 1, 1e4),
    COST("mac_efficiency", mac_efficiency, 0.01, 1),
    COST("unhidden_share", unhidden_share, 0, 1),
    RATE("read_gbps", read_gbps),
    RATE("write_gbps", write_gbps),
    RATE("dram_gbps", dram_gbps),
    COST("free_row_bytes", free_row_bytes, 16, 1e9),
    COST("row_penalty", row_penalty, 0, 100),
    TIME("task_us", task_us),
    TIME("table_us", table_us),
    TIME("extra_submit_us", extra_submit_us),
    TIME("sync_us", sync_us),
    RATE("sync_gbps", sync_gbps),
    DRIVER("rknpu", NPU_DRIVER_RKNPU),
    DRIVER("rocket", NPU_DRIVER_ROCKET),
    WHOLE("costs.host.threads", costs.host_threads, 1, 64, 1),
    TIME("host.step_us", host_step_us),
    TIME("host.wake_us", host_wake_us),
    RATE("host.rows_gbps", host_gbps[NPU_LAYOUT_ROWS]),
    RATE("host.panel_gbps", host_gbps[NPU_LAYOUT_PANEL]),
    RATE("host.cube_gbps", host_gbps[NPU_LAYOUT_CUBE]),
    COST("host.memory_speedup", host_memory_speedup, 1, 64),
    TIME("host.simple_ns", host_simple_ns),
    TIME("host.function_ns", host_function_ns),
    TIME("host.mac_ns", host_mac_ns),
};

const size_t target_setting_count = sizeof target_settings / sizeof target_settings[0];
_Static_assert(sizeof target_settings / sizeof target_settings[0] <= MAX_SETTINGS, "raise MAX_SETTINGS");
