/* What a chip writes its table of settings with, and the settings that every chip has. */
#ifndef ORK_NPU_TARGET_KEYS_H
#define ORK_NPU_TARGET_KEYS_H

#include "npu/target_settings.h"

#define SETTING(path, kind, step, member, min, max) \
    { path, kind, step, offsetof(struct target, member), min, max }
#define FLAG(path, member) SETTING(path, SETTING_FLAG, 1, member, 0, 1)
#define WHOLE(path, member, min, max, step) SETTING(path, SETTING_INT, step, member, min, max)
#define FIXED(path, member, value) WHOLE(path, member, value, value, 1)
#define BYTES(path, member, min, max) SETTING(path, SETTING_BYTES, 1, member, min, max)
#define OF_TYPE(path, type, member, min, max, step) WHOLE(path, types[type].member, min, max, step)
#define COST(path, member, min, max) SETTING("costs." path, SETTING_REAL, 0, costs.member, min, max)
#define TIME(path, member) COST(path, member, 0, 1e6)
#define RATE(path, member) COST(path, member, 0.001, 1e4)

#define CHIP_SETTINGS(most_cores)                                                          \
    {.path = "format", .kind = SETTING_FORMAT, .step = 1, .min = 1, .max = TARGET_FORMAT}, \
        {.path = "name", .kind = SETTING_NAME}, WHOLE("cores", cores, 1, most_cores, 1)

#define MEMORY_SETTINGS                                                                 \
    BYTES("memory.address_space_bytes", address_space_bytes, 1 << 20, 1ULL << 32),      \
        BYTES("memory.max_arena_bytes", max_arena_bytes, 1 << 16, (1ULL << 31) - 4096), \
        BYTES("memory.weight_arena_bytes", weight_arena_bytes, 1 << 16, (1ULL << 31) - 4096)

#define SPEED_SETTING(name, type) OF_TYPE(name ".macs_per_cycle", type, macs_per_cycle, 1, 65536, 1)

#define GROUP_SETTINGS(name, type, group)                               \
    OF_TYPE(name ".kernel_group", type, filter_group, group, group, 1), \
        OF_TYPE(name ".channel_group", type, channel_group, 32, 32, 1)

#define NPU_COST_SETTINGS                                                                                 \
    COST("clock_mhz", clock_mhz, 1, 1e4), COST("mac_efficiency", mac_efficiency, 0.01, 1),                \
        COST("unhidden_share", unhidden_share, 0, 1), RATE("dram_gbps", dram_gbps),                       \
        COST("dram_write_factor", dram_write_factor, 0.01, 100), COST("contention", contention, 0, 100),  \
        COST("free_row_bytes", free_row_bytes, 16, 1e9), COST("row_penalty", row_penalty, 0, 100),        \
        RATE("dpu_values_per_cycle", dpu_values_per_cycle),                                               \
        RATE("table_values_per_cycle", table_values_per_cycle), COST("pool_cycles", pool_cycles, 0, 1e4), \
        TIME("task_us", task_us), TIME("table_us", table_us)

#define DRIVER_COST_SETTINGS                                                                          \
    TIME("extra_submit_us", extra_submit_us), TIME("sync_us", sync_us), RATE("sync_gbps", sync_gbps), \
        TIME("rknpu.submit_us", submit_us[NPU_DRIVER_RKNPU]),                                         \
        FLAG("costs.rknpu.parallel_lanes", costs.parallel_lanes[NPU_DRIVER_RKNPU]),                   \
        TIME("rknpu.switch_us", switch_us), TIME("rknpu.switch_pause_us", switch_pause_us),           \
        TIME("rocket.submit_us", submit_us[NPU_DRIVER_ROCKET]),                                       \
        TIME("rocket.launch_us", launch_us[NPU_DRIVER_ROCKET]),                                       \
        FLAG("costs.rocket.parallel_lanes", costs.parallel_lanes[NPU_DRIVER_ROCKET]),                 \
        RATE("rocket.copy_gbps", copy_gbps)

#define HOST_COST_SETTINGS                                                                         \
    WHOLE("costs.host.threads", costs.host_threads, 1, 64, 1), TIME("host.step_us", host_step_us), \
        TIME("host.wake_us", host_wake_us), RATE("host.rows_gbps", host_gbps[NPU_LAYOUT_ROWS]),    \
        RATE("host.cube_gbps", host_gbps[NPU_LAYOUT_CUBE]),                                        \
        COST("host.memory_speedup", host_memory_speedup, 1, 64),                                   \
        COST("host.clock_mhz", host_clock_mhz, 1, 1e5), TIME("host.simple_ns", host_simple_ns),    \
        TIME("host.function_ns", host_function_ns), TIME("host.mac_ns", host_mac_ns)

#endif
