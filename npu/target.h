/* Everything that the compiler knows about a chip, from a YAML description. */
#ifndef ORK_NPU_TARGET_H
#define ORK_NPU_TARGET_H

#include "npu/registers.h"

enum npu_mode { NPU_MODE_STREAM, NPU_MODE_BATCH, NPU_MODE_COUNT };
enum npu_driver { NPU_DRIVER_RKNPU, NPU_DRIVER_ROCKET, NPU_DRIVER_COUNT };
enum npu_layout { NPU_LAYOUT_ROWS, NPU_LAYOUT_CUBE, NPU_LAYOUT_PANEL, NPU_LAYOUT_COUNT };

struct target_mode {
    bool allowed;
    int data_banks;   /* The most that a task's rows may fill. */
    int weight_banks; /* Batch only: the most that the held weights may fill. */
};

/* Products of one input type. */
struct target_type {
    int macs_per_cycle; /* On one core. */
    int kernel_group, channel_group;
    int max_kernels, max_channels;         /* N and K of one task. */
    int panel8_channels, panel16_channels; /* The largest K in each panel layout; 0 forbids it. */
    struct target_mode modes[NPU_MODE_COUNT];
};

/* The cost model's constants; npu/cost.c says how each is used. */
struct target_costs {
    double clock_mhz;
    double submit_us[NPU_DRIVER_COUNT];
    /* What the search charges on top for a submit that only spreads work over the cores. */
    double extra_submit_us;
};

struct target {
    char name[32];
    int cores;
    int banks, bank_bytes, entry_bytes, min_weight_banks;
    int max_rows;         /* Of one task. */
    int min_operand_rows; /* Of a product that takes a tensor in its output stage. */
    int max_dpu_channels; /* Of a task for the DPU alone. */
    uint64_t address_space_bytes, max_arena_bytes;
    struct target_type types[NPU_PRECISION_COUNT];
    struct target_costs costs;
};

/* `name` is a built-in target or a file. On failure `error` reads "file:line: what is wrong". */
bool target_load(const char *name, struct target *target, char *error, size_t error_size);

#endif
