/* What a task computes, in one line. Sizes are height x width x channels. */
#include "npu/rk3588/print.h"
#include "npu/rk3588/stages.h"

#include <inttypes.h>

static void print_cube(FILE *stream, const struct rk3588_regs *regs, enum rk3588_field type,
                       enum rk3588_field height, enum rk3588_field width, enum rk3588_field channels) {
    fprintf(stream, "%s %" PRId64 "x%" PRId64 "x%" PRId64, rk3588_precision_name(rk3588_get(regs, type)),
            rk3588_get_size(regs, height), rk3588_get_size(regs, width), rk3588_get_size(regs, channels));
}

static void print_pooling(FILE *stream, const struct rk3588_regs *regs) {
    static const char *const methods[] = {"average", "max", "min", "unknown"};
    fprintf(stream, "%s pool %" PRId64 "x%" PRId64, methods[rk3588_get(regs, PPU_POOLING_METHOD)],
            rk3588_get_size(regs, PPU_KERNEL_HEIGHT), rk3588_get_size(regs, PPU_KERNEL_WIDTH));
    npu_print_pair(stream, "stride", rk3588_get_size(regs, PPU_KERNEL_STRIDE_HEIGHT),
                   rk3588_get_size(regs, PPU_KERNEL_STRIDE_WIDTH));
    npu_print_padding(stream, rk3588_get(regs, PPU_PAD_TOP), rk3588_get(regs, PPU_PAD_LEFT));
    fputs(": ", stream);
    print_cube(stream, regs, PPU_PROC_PRECISION, PPU_CUBE_IN_HEIGHT, PPU_CUBE_IN_WIDTH, PPU_CUBE_IN_CHANNEL);
    fputs(" -> ", stream);
    print_cube(stream, regs, PPU_PROC_PRECISION, PPU_CUBE_OUT_HEIGHT, PPU_CUBE_OUT_WIDTH,
               PPU_CUBE_OUT_CHANNEL);
}

static void print_upsampling(FILE *stream, const struct rk3588_regs *regs) {
    int64_t factor = rk3588_upsampling_factor(regs);
    int64_t height = rk3588_get_size(regs, RDMA_HEIGHT);
    int64_t width = rk3588_get_size(regs, RDMA_WIDTH);
    fprintf(stream, "upsampling by %" PRId64 ": %" PRId64 "x%" PRId64 " atoms -> %" PRId64 "x%" PRId64,
            factor, height, width, factor * height, factor * width);
}

static void print_convolution(FILE *stream, const struct rk3588_regs *regs) {
    fprintf(stream, "%sconvolution %" PRIu32 "x%" PRIu32, rk3588_is_depthwise(regs) ? "depthwise " : "",
            rk3588_get(regs, CNA_WEIGHT_HEIGHT), rk3588_get(regs, CNA_WEIGHT_WIDTH));
    npu_print_pair(stream, "stride", rk3588_get(regs, CNA_CONV_Y_STRIDE),
                   rk3588_get(regs, CNA_CONV_X_STRIDE));
    npu_print_pair(stream, "dilation", rk3588_get_size(regs, CNA_ATROUS_Y_DILATION),
                   rk3588_get_size(regs, CNA_ATROUS_X_DILATION));
    npu_print_pair(stream, "input spread", rk3588_spread(regs, CNA_DECONV_Y_STRIDE),
                   rk3588_spread(regs, CNA_DECONV_X_STRIDE));
    npu_print_padding(stream, rk3588_get(regs, CNA_PAD_TOP), rk3588_get(regs, CNA_PAD_LEFT));
    bool image = rk3588_reads_image(regs);
    int64_t channels = image ? 8 * rk3588_image_pixel_bytes(regs) / rk3588_get_bits(regs, CNA_IN_PRECISION)
                             : rk3588_get(regs, CNA_DATAIN_CHANNEL);
    fprintf(stream, ": %s %s%" PRIu32 "x%" PRIu32 "x%" PRId64,
            rk3588_precision_name(rk3588_get(regs, CNA_IN_PRECISION)), image ? "image " : "",
            rk3588_get(regs, CNA_DATAIN_HEIGHT), rk3588_get(regs, CNA_DATAIN_WIDTH), channels);
}

static const char *relu_text(const struct rk3588_regs *regs, enum rk3588_field bypass,
                             enum rk3588_field limited) {
    if (rk3588_get(regs, bypass)) return NULL;
    return rk3588_get(regs, limited) ? "has a ReLU with a ceiling" : "has a ReLU";
}

enum { STAGE_STEPS = 3 };

/* Leaves out steps that are NULL, and a stage that has no other. */
static void print_stage(FILE *stream, const char *name, const char *const steps[STAGE_STEPS]) {
    bool first = true;
    for (int i = 0; i < STAGE_STEPS; i++) {
        if (!steps[i]) continue;
        if (first) fprintf(stream, "; %s", name);
        fprintf(stream, "%s %s", first ? "" : ",", steps[i]);
        first = false;
    }
}

static const char *ew_text(const struct rk3588_regs *regs) {
    if (rk3588_uses_table(regs)) return "looks up the table";
    switch (rk3588_ew_operation(regs)) {
    case RK3588_NO_OPERATION: return NULL;
    case RK3588_ADD: return "adds an operand";
    case RK3588_SUBTRACT: return "subtracts an operand";
    case RK3588_MULTIPLY: return "multiplies by an operand";
    case RK3588_DIVIDE: return "divides by an operand";
    default: return "compares with an operand";
    }
}

static void print_stages(FILE *stream, const struct rk3588_regs *regs) {
    const struct rk3588_affine_fields *bs = &rk3588_bs_fields;
    const struct rk3588_affine_fields *bn = &rk3588_bn_fields;
    if (!rk3588_get(regs, bs->bypass))
        print_stage(stream, "BS",
                    (const char *[]){rk3588_stage_adds(regs, bs) ? "adds" : NULL,
                                     rk3588_stage_multiplies(regs, bs) ? "multiplies" : NULL,
                                     relu_text(regs, bs->relu_bypass, bs->relux)});
    if (!rk3588_get(regs, bn->bypass))
        print_stage(stream, "BN",
                    (const char *[]){rk3588_stage_multiplies(regs, bn) ? "multiplies" : NULL,
                                     rk3588_stage_adds(regs, bn) ? "adds" : NULL,
                                     relu_text(regs, bn->relu_bypass, bn->relux)});
    if (!rk3588_get(regs, DPU_EW_BYPASS))
        print_stage(
            stream, "EW",
            (const char *[]){ew_text(regs), relu_text(regs, DPU_EW_RELU_BYPASS, DPU_EW_RELUX_EN), NULL});
}

static void print_pipeline(FILE *stream, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    bool convolves = task->enable & NPU_ENABLE_CNA;
    if (convolves) {
        print_convolution(stream, regs);
    } else {
        fputs("DPU alone: ", stream);
        print_cube(stream, regs, RDMA_IN_PRECISION, RDMA_HEIGHT, RDMA_WIDTH, RDMA_CHANNEL);
    }
    fputs(" -> ", stream);
    print_cube(stream, regs, DPU_OUT_PRECISION, DPU_HEIGHT, DPU_WIDTH, DPU_CHANNEL);
    if (convolves && rk3588_get(regs, CNA_WEIGHT_REUSE)) fputs("; reuses weights", stream);
    if (convolves && rk3588_get(regs, CNA_DATA_REUSE)) fputs("; reuses its input", stream);
    if (task->table_writes) fputs("; loads the table", stream);
    print_stages(stream, regs);
}

void rk3588_print_summary(FILE *stream, const struct rk3588_task *task, const char *indent) {
    if (!rk3588_enable_is_known(task->enable)) return;
    fputs(indent, stream);
    if (task->enable & NPU_ENABLE_PPU)
        print_pooling(stream, &task->regs);
    else if (rk3588_upsamples(task))
        print_upsampling(stream, &task->regs);
    else
        print_pipeline(stream, task);
    fputc('\n', stream);
}
