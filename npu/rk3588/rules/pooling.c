/* The rules for the PPU. */
#include "npu/rk3588/limits.h"
#include "npu/rk3588/rules/checks.h"

struct pool_axis {
    const char *unit;
    enum rk3588_field input, output, size, stride, pad_before, pad_after;
};

static const struct pool_axis pool_axes[] = {
    {"rows", PPU_CUBE_IN_HEIGHT, PPU_CUBE_OUT_HEIGHT, PPU_KERNEL_HEIGHT, PPU_KERNEL_STRIDE_HEIGHT,
     PPU_PAD_TOP, PPU_PAD_BOTTOM},
    {"columns", PPU_CUBE_IN_WIDTH, PPU_CUBE_OUT_WIDTH, PPU_KERNEL_WIDTH, PPU_KERNEL_STRIDE_WIDTH,
     PPU_PAD_LEFT, PPU_PAD_RIGHT},
};

static void check_window(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                         const struct pool_axis *axis) {
    int64_t size = rk3588_get_size(regs, axis->size);
    int64_t stride = rk3588_get_size(regs, axis->stride);
    if (size > RK3588_MOST_POOL_SIDE)
        rk3588_report(checker, RULE_POOL_WINDOW, NPU_HANGS, axis->size,
                      "a window of %" PRId64 " %s is more than %d", size, axis->unit, RK3588_MOST_POOL_SIDE);
    if (stride > size)
        rk3588_report(checker, RULE_POOL_WINDOW, NPU_HANGS, axis->stride,
                      "a stride of %" PRId64 " is more than the window's %" PRId64 " %s", stride, size,
                      axis->unit);
    const enum rk3588_field paddings[] = {axis->pad_before, axis->pad_after};
    for (size_t i = 0; i < COUNT_OF(paddings); i++)
        if (rk3588_get(regs, paddings[i]) >= size)
            rk3588_report(checker, RULE_POOL_WINDOW, NPU_HANGS, paddings[i],
                          "is %" PRIu32 " and must be less than the window's %" PRId64 " %s",
                          rk3588_get(regs, paddings[i]), size, axis->unit);
}

static void check_input(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                        const struct pool_axis *axis) {
    int64_t declared = rk3588_get_size(regs, axis->input);
    int64_t reached = rk3588_get(regs, axis->output) * rk3588_get_size(regs, axis->stride) +
                      rk3588_get_size(regs, axis->size) - rk3588_get(regs, axis->pad_before);
    if (reached < declared)
        rk3588_report(checker, RULE_POOL_INPUT, NPU_RISKY, axis->input,
                      "the windows read %" PRId64 " of %" PRId64 " %s, and the rest can hang the next pool",
                      reached, declared, axis->unit);
    if (reached > declared + rk3588_get(regs, axis->pad_after))
        rk3588_report(checker, RULE_POOL_INPUT, NPU_HANGS, axis->input,
                      "the windows wait for %" PRId64 " %s, but there are %" PRId64 " and %" PRIu32
                      " of padding",
                      reached, axis->unit, declared, rk3588_get(regs, axis->pad_after));
}

static void check_output(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    struct rk3588_walk output;
    rk3588_stream_walk(task, RK3588_STREAM_OUTPUT, &output);
    int64_t most = rk3588_most_pool_columns(rk3588_get_size(regs, PPU_KERNEL_HEIGHT),
                                            rk3588_get_size(regs, PPU_KERNEL_STRIDE_HEIGHT));
    if (output.width > most)
        rk3588_report(checker, RULE_POOL_WIDTH, NPU_HANGS, PPU_CUBE_OUT_WIDTH,
                      "%" PRId64 " columns are more than the %" PRId64 " that this window leaves room for",
                      output.width, most);
    int64_t span = (output.lines.count - 1) * output.lines.group_stride + output.width;
    if (output.surfaces.count > 1 && output.surfaces.group_stride < span)
        rk3588_report(checker, RULE_WRITER, NPU_RISKY, PPU_DST_SURF_STRIDE,
                      "surfaces of %" PRId64 " atoms lie only %" PRId64 " apart", span,
                      output.surfaces.group_stride);
}

void rk3588_check_pooling(struct rk3588_checker *checker, const struct rk3588_task *task) {
    enum { LAST_METHOD = 2 };
    const struct rk3588_regs *regs = &task->regs;
    enum rk3588_precision type = rk3588_get(regs, PPU_PROC_PRECISION);
    rk3588_check_unknown_if(checker, task, type != RK3588_INT8 && type != RK3588_INT16 && type != RK3588_FP16,
                            PPU_PROC_PRECISION);
    rk3588_check_unknown_if(checker, task,
                            4 << rk3588_get(regs, PPU_RDMA_IN_PRECISION) != rk3588_precision_bits(type),
                            PPU_RDMA_IN_PRECISION);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, PPU_POOLING_METHOD) > LAST_METHOD,
                            PPU_POOLING_METHOD);
    int64_t expected;
    enum rk3588_field field = rk3588_contradicting_size(task, &expected);
    if (field != RK3588_FIELD_COUNT)
        rk3588_check_value(checker, task, RULE_SIZES_AGREE, NPU_HANGS, field, expected);
    for (size_t i = 0; i < COUNT_OF(pool_axes); i++) {
        check_window(checker, regs, &pool_axes[i]);
        check_input(checker, regs, &pool_axes[i]);
    }
    check_output(checker, task);
}
