/* The settings of a target file, and the values that the RK3588's encoder can honour. */
#include "npu/rk3588/target.h"

#include "base/numbers.h"
#include "npu/target_keys.h"

#define MODE(name, type, mode)                              \
    FLAG(name ".allowed", types[type].modes[mode].allowed), \
        OF_TYPE(name ".data_banks", type, modes[mode].data_banks, 1, 10, 1)
#define TYPE(name, type, group, filters, channels, panel8)                                            \
    SPEED_SETTING(name, type), GROUP_SETTINGS(name, type, group),                                     \
        OF_TYPE(name ".max_kernels", type, max_filters, (group) < 32 ? 32 : (group), filters, group), \
        OF_TYPE(name ".max_channels", type, max_channels, 32, channels, 32),                          \
        OF_TYPE(name ".panel8_channels", type, panel8_channels, 0, panel8, 32),                       \
        OF_TYPE(name ".panel16_channels", type, panel16_channels, 0, 2 * (panel8), 32),               \
        MODE(name ".stream", type, NPU_MODE_STREAM), MODE(name ".batch", type, NPU_MODE_BATCH),       \
        OF_TYPE(name ".batch.weight_banks", type, modes[NPU_MODE_BATCH].weight_banks, 1, 11, 1)

/* The bounds are those of the register fields and of npu/rk3588/rules/, which checks every emitted task. */
static const struct setting settings[] = {
    CHIP_SETTINGS(NPU_MAX_CORES),
    FIXED("cbuf.banks", banks, 12),
    FIXED("cbuf.bank_bytes", bank_bytes, 32768),
    FIXED("cbuf.entry_bytes", entry_bytes, 64),
    WHOLE("cbuf.min_weight_banks", min_weight_banks, 2, 11, 1),
    WHOLE("limits.max_rows", max_rows, 16, 1022, 1),
    WHOLE("limits.min_operand_rows", min_operand_rows, 12, 1022, 1),
    WHOLE("limits.max_dpu_channels", max_dpu_channels, 32, 8160, 32),
    MEMORY_SETTINGS,
    TYPE("types.fp16", ORK_F16, 16, 4096, 8192, 1024),
    TYPE("types.bf16", ORK_BF16, 16, 4096, 8192, 0),
    TYPE("types.int8", ORK_I8, 32, 8160, 2048, 2048),
    TYPE("types.int4", ORK_I4, 64, 8128, 2048, 0),
    NPU_COST_SETTINGS,
    RATE("read_gbps", read_gbps),
    RATE("write_gbps", write_gbps),
    RATE("feature_gbps", feature_gbps),
    DRIVER_COST_SETTINGS,
    TIME("rknpu.launch_us", launch_us[NPU_DRIVER_RKNPU]),
    HOST_COST_SETTINGS,
    RATE("host.panel_gbps", host_gbps[NPU_LAYOUT_PANEL]),
};

_Static_assert(COUNT_OF(settings) <= MAX_SETTINGS, "raise MAX_SETTINGS");

static void complete(struct target *target) {
    for (int kind = 0; kind < HOST_KIND_COUNT; kind++) target->costs.host_factors[kind] = 1;
    target->roofline = (struct target_roofline){
        .clock_mhz = 1000, .operand_bits_a_cycle = 8192, .core_gbps = 11, .dram_gbps = 26};
    target->driver = NPU_DRIVER_RKNPU;
    target->default_cores = target->cores;
}

const struct target_schema rk3588_target_schema = {
    .name = "rk3588",
    .title = "RK3588",
    .text = rk3588_target_text,
    .settings = settings,
    .setting_count = COUNT_OF(settings),
    .complete = complete,
};
