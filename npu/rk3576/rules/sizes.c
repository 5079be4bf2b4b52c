/* The rules about sizes and scales that every kind of task keeps. */
#include "npu/rk3576/rules/checks.h"

static void check_groups(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    enum rk3576_kind kind = shape->kind;
    enum rk3576_field field = rk3576_pools(kind) ? PPU_CUBE_IN_CHANNEL : DPU_CHANNEL;
    /* A w4 task's filters may fill its groups of 16 and still break the rule. */
    bool fills_groups = kind == RK3576_W4 && shape->output.channels % rk3576_filter_group(kind) == 0;
    if (shape->input.channels % rk3576_channel_multiple(kind))
        rk3576_report(checker, RK3576_RULE_WHOLE_GROUPS, NPU_UNKNOWN,
                      rk3576_convolves(kind) ? CNA_DATAIN_CHANNEL : field,
                      "the %" PRId64 " channels of the %s form must be a multiple of %" PRId64,
                      shape->input.channels, rk3576_kind_name(kind), rk3576_channel_multiple(kind));
    else if (shape->output.channels % rk3576_filter_multiple(kind))
        rk3576_report(checker, RK3576_RULE_WHOLE_GROUPS, fills_groups ? NPU_RISKY : NPU_UNKNOWN, field,
                      "the %" PRId64 " filters of the %s form must be a multiple of %" PRId64,
                      shape->output.channels, rk3576_kind_name(kind), rk3576_filter_multiple(kind));
}

static void check_same(struct rk3576_checker *checker, enum rk3576_field field, const char *what,
                       int64_t here, int64_t elsewhere) {
    if (here != elsewhere)
        rk3576_report(checker, RK3576_RULE_SIZES_AGREE, NPU_UNKNOWN, field,
                      "this block takes %" PRId64 " %s, and another %" PRId64, here, what, elsewhere);
}

/* Each block must be given as much as it waits for. Fields that only repeat a size are left to whole-form. */
static void check_blocks_agree(struct rk3576_checker *checker, const struct rk3576_task *task) {
    const struct rk3576_regs *regs = &task->regs;
    const struct rk3576_shape *shape = &task->shape;
    int64_t channels = shape->output.channels;
    if (rk3576_pools(shape->kind)) {
        check_same(checker, PPU_CUBE_IN_CHANNEL, "channels", shape->input.channels, channels);
        check_same(checker, PPU_RDMA_CUBE_IN_CHANNEL, "channels",
                   rk3576_get_size(regs, PPU_RDMA_CUBE_IN_CHANNEL), channels);
        check_same(checker, PPU_RDMA_CUBE_IN_WIDTH, "columns", rk3576_get_size(regs, PPU_RDMA_CUBE_IN_WIDTH),
                   shape->input.width);
        check_same(checker, PPU_RDMA_CUBE_IN_HEIGHT, "lines", rk3576_get_size(regs, PPU_RDMA_CUBE_IN_HEIGHT),
                   shape->input.height);
        return;
    }
    static const uint16_t cubes[][3] = {{DPU_WIDTH, DPU_HEIGHT, DPU_CHANNEL},
                                        {DPU_WIDTH_WDMA, DPU_HEIGHT_WDMA, DPU_CHANNEL_WDMA},
                                        {RDMA_WIDTH, RDMA_HEIGHT, RDMA_CHANNEL}};
    for (size_t i = 0; i < COUNT_OF(cubes); i++) {
        int64_t pixels = rk3576_get_size(regs, cubes[i][0]) * rk3576_get_size(regs, cubes[i][1]);
        check_same(checker, cubes[i][0], "pixels", pixels, rk3576_plane(shape->output));
        check_same(checker, cubes[i][2], "channels", rk3576_get_size(regs, cubes[i][2]), channels);
    }
    if (shape->kind == RK3576_DEPTHWISE)
        check_same(checker, CNA_DATAIN_CHANNEL, "channels", shape->input.channels, channels);
    else if (rk3576_convolves(shape->kind))
        check_same(checker, CNA_WEIGHT_KERNELS, "filters", rk3576_get_size(regs, CNA_WEIGHT_KERNELS),
                   channels);
}

static void check_stride(struct rk3576_checker *checker, const struct rk3576_regs *regs,
                         enum rk3576_field field, int64_t count, int64_t atoms_in_each) {
    if (count > 1)
        rk3576_check_range(checker, RK3576_RULE_SURFACES, field, "the stride", rk3576_get(regs, field),
                           atoms_in_each, INT64_MAX);
}

/* The forms that are left out here fix their own strides. */
static void check_surfaces(struct rk3576_checker *checker, const struct rk3576_task *task) {
    const struct rk3576_regs *regs = &task->regs;
    enum rk3576_kind kind = task->shape.kind;
    struct rk3576_cube input = task->shape.input;
    struct rk3576_cube output = task->shape.output;
    int64_t surfaces = (rk3576_reads_floats(kind) ? 2 : 1) * input.channels / NPU_ATOM_BYTES;
    if (rk3576_pools(kind)) {
        int64_t span = (input.height - 1) * rk3576_get(regs, PPU_RDMA_SRC_LINE_STRIDE) + input.width;
        check_stride(checker, regs, PPU_RDMA_SRC_LINE_STRIDE, input.height, input.width);
        check_stride(checker, regs, PPU_RDMA_SRC_SURF_STRIDE, surfaces, span);
        check_stride(checker, regs, PPU_DST_SURF_STRIDE, surfaces, rk3576_plane(output));
    }
    if (rk3576_convolves(kind) && !rk3576_get(regs, CNA_GROUP_LINE_OFF))
        check_stride(checker, regs, CNA_SURF_STRIDE, surfaces, rk3576_plane(input));
    if (rk3576_requantises(kind))
        check_stride(checker, regs, DPU_DST_SURF_STRIDE, output.channels / NPU_ATOM_BYTES,
                     rk3576_plane(output));
    uint32_t stride = rk3576_get(regs, DPU_DST_SURF_STRIDE);
    if (kind == RK3576_DEPTHWISE && stride % RK3576_DEPTHWISE_SURFACE_MULTIPLE)
        rk3576_report(checker, RK3576_RULE_SURFACES, NPU_RISKY, DPU_DST_SURF_STRIDE,
                      "is %" PRIu32 ", and in a depthwise task must be a multiple of %d", stride,
                      RK3576_DEPTHWISE_SURFACE_MULTIPLE);
}

static void check_scale(struct rk3576_checker *checker, const struct rk3576_regs *regs,
                        enum rk3576_field field) {
    rk3576_check_range(checker, RK3576_RULE_SCALE, field, "the scale", rk3576_get(regs, field), 0,
                       RK3576_MOST_SCALE);
}

void rk3576_check_sizes(struct rk3576_checker *checker, const struct rk3576_task *task) {
    check_groups(checker, &task->shape);
    check_blocks_agree(checker, task);
    check_surfaces(checker, task);
    if (task->enable & NPU_ENABLE_DPU) check_scale(checker, &task->regs, DPU_OUT_CVT_SCALE);
    if (task->shape.kind == RK3576_COPY) check_scale(checker, &task->regs, DPU_EW_OP_CVT_SCALE);
}
