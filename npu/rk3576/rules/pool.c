/* The rules for the PPU. */
#include "npu/rk3576/rules/checks.h"

struct rk3576_pool_fields {
    enum rk3576_field size, inputs;
};

/* Tells whether a window reads any padding along this axis. */
static bool check_axis(struct rk3576_checker *checker, struct rk3576_axis axis, int64_t inputs,
                       int64_t outputs, struct rk3576_pool_fields fields) {
    int64_t reach = rk3576_window_reach(axis, outputs);
    rk3576_check_range(checker, RK3576_RULE_POOL_WINDOW, fields.size, "the window's side", axis.size,
                       RK3576_LEAST_POOL_SIDE, RK3576_MOST_POOL_SIDE);
    if (reach != inputs + axis.pad_after)
        rk3576_report(checker, RK3576_RULE_POOL_INPUT, NPU_RISKY, fields.inputs,
                      "the input has %" PRId64 " pixels and then %" PRId64
                      " of padding, but the windows read %" PRId64,
                      inputs, axis.pad_after, reach);
    return axis.pad_before > 0 || reach > inputs;
}

void rk3576_check_pool(struct rk3576_checker *checker, const struct rk3576_task *task) {
    const struct rk3576_shape *shape = &task->shape;
    bool pads_lines = check_axis(checker, shape->y, shape->input.height, shape->output.height,
                                 (struct rk3576_pool_fields){PPU_KERNEL_HEIGHT, PPU_CUBE_IN_HEIGHT});
    bool pads_columns = check_axis(checker, shape->x, shape->input.width, shape->output.width,
                                   (struct rk3576_pool_fields){PPU_KERNEL_WIDTH, PPU_CUBE_IN_WIDTH});
    rk3576_check_range(checker, RK3576_RULE_POOL_WIDTH, PPU_CUBE_OUT_WIDTH, "the output's width",
                       shape->output.width, 0, rk3576_most_pool_columns(shape->y.size, shape->y.stride));
    if (shape->kind == RK3576_AVG_POOL)
        rk3576_check_range(checker, RK3576_RULE_PAD_VALUE, PPU_PAD_VALUE_1, "the value",
                           rk3576_get_signed(&task->regs, PPU_PAD_VALUE_1), INT8_MIN, INT8_MAX);
    if (rk3576_get(&task->regs, PPU_EXCLUDE_PAD))
        rk3576_report(checker, RK3576_RULE_POOL_MODE, pads_lines || pads_columns ? NPU_UNKNOWN : NPU_RISKY,
                      PPU_EXCLUDE_PAD, "a pool that excludes its padding is wrong at times");
}
