/* The settings of a target file, and the values that the RK3576's forms can honour. */
#include "npu/rk3576/target.h"

#include "base/numbers.h"
#include "npu/rk3576/limits.h"
#include "npu/target_keys.h"

#define TYPE(name, type, group, fewest_filters, most_filters)                              \
    GROUP_SETTINGS(name, type, group),                                                     \
        OF_TYPE(name ".max_kernels", type, max_filters, fewest_filters, most_filters, 32), \
        OF_TYPE(name ".max_channels", type, max_channels, 32, RK3576_SAFE_FILTER_WEIGHTS, 32)

static const struct setting settings[] = {
    CHIP_SETTINGS(RK3576_CBUF_WINDOWS),
    WHOLE("limits.max_rows", max_rows, 16, RK3576_MOST_WIDTH, 1),
    MEMORY_SETTINGS,
    SPEED_SETTING("types.fp16", ORK_F16),
    TYPE("types.fp16", ORK_F16, 16, RK3576_LEAST_FLOAT_FILTERS, RK3576_MOST_FILTERS),
    SPEED_SETTING("types.bf16", ORK_BF16),
    TYPE("types.bf16", ORK_BF16, 16, RK3576_LEAST_FLOAT_FILTERS, RK3576_MOST_FILTERS),
    SPEED_SETTING("types.int8", ORK_I8),
    TYPE("types.int8", ORK_I8, 32, 32, RK3576_MOST_CONV_FILTERS),
    TYPE("types.int4", ORK_I4, 16, RK3576_LEAST_FLOAT_FILTERS, RK3576_MOST_FILTERS),
    NPU_COST_SETTINGS,
    RATE("read_bytes_per_cycle", read_bytes_per_cycle),
    RATE("write_bytes_per_cycle", write_bytes_per_cycle),
    DRIVER_COST_SETTINGS,
    FLAG("costs.rocket.follows_chains", costs.follows_chains[NPU_DRIVER_ROCKET]),
    HOST_COST_SETTINGS,
    COST("host.simple_factor", host_factors[HOST_SIMPLE], 0.01, 100),
    COST("host.function_factor", host_factors[HOST_FUNCTION], 0.01, 100),
    COST("host.mac_factor", host_factors[HOST_MAC], 0.01, 100),
};

_Static_assert(COUNT_OF(settings) <= MAX_SETTINGS, "raise MAX_SETTINGS");

static void complete_limits(struct target *target) {
    target->banks = RK3576_CBUF_WINDOW_BANKS;
    target->bank_bytes = RK3576_BANK_BYTES;
    target->entry_bytes = RK3576_ENTRY_BYTES;
    target->min_weight_banks = RK3576_WEIGHT_BANKS;
    /* No form takes a second tensor, so no task is ever padded for one. */
    target->min_operand_rows = 1;
    target->max_dpu_channels = RK3576_MOST_FILTERS;
    target->types[ORK_F16].least_filters = RK3576_LEAST_FLOAT_FILTERS;
    target->types[ORK_BF16].least_filters = RK3576_LEAST_FLOAT_FILTERS;
    /* Every task fetches both its operands. */
    for (int type = 0; type < TYPE_COUNT; type++)
        if (target->types[type].filter_group)
            target->types[type].modes[NPU_MODE_STREAM] =
                (struct target_mode){.allowed = true, .data_banks = RK3576_FEATURE_BANKS};
}

static void complete(struct target *target) {
    complete_limits(target);
    /* int4 weights meet an fp16 input. */
    target->types[ORK_I4].macs_per_cycle = target->types[ORK_F16].macs_per_cycle;

    struct target_costs *costs = &target->costs;
    /* rknpu starts nothing but a chain, so a task outside one takes a submit of its own. */
    costs->follows_chains[NPU_DRIVER_RKNPU] = true;
    costs->launch_us[NPU_DRIVER_RKNPU] = costs->submit_us[NPU_DRIVER_RKNPU];
    /* Most programs have one lane and no mirrors here, so that case counts the sentinel too. */
    costs->sentinel_us = costs->launch_us[NPU_DRIVER_ROCKET] + costs->task_us + 2 * costs->sync_us;
    /* No form has panels, but a pass over no bytes of them still needs a rate. */
    costs->host_gbps[NPU_LAYOUT_PANEL] = costs->host_gbps[NPU_LAYOUT_CUBE];

    /* The forms reach half of the array's nominal rate, so that half is the yardstick. */
    target->roofline = (struct target_roofline){
        .clock_mhz = 786, .operand_bits_a_cycle = 8192, .core_gbps = 12, .dram_gbps = 15};
    /* The evidence for every form comes from rocket. */
    target->driver = NPU_DRIVER_ROCKET;
    target->default_cores = 1;
}

const struct target_schema rk3576_target_schema = {
    .name = "rk3576",
    .title = "RK3576",
    .text = rk3576_target_text,
    .settings = settings,
    .setting_count = COUNT_OF(settings),
    .complete = complete,
    .cores_warning =
        "Two cores need an NPU at 594 MHz or 800 mV: boards give rare wrong results at 786 MHz and "
        "750 mV.",
    .driver_is_untried = {[NPU_DRIVER_RKNPU] = true},
};
