/* The rules for a spatial convolution's window. */
#include "npu/rk3588/limits.h"
#include "npu/rk3588/rules/checks.h"

static void check_axis(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                       const struct rk3588_axis_fields *axis) {
    bool thin = rk3588_get(regs, axis->size) == rk3588_taps(regs);
    rk3588_check_at_most(checker, regs, RULE_WINDOW, axis->size,
                         thin ? RK3588_MOST_THIN_FILTER_SIDE : RK3588_MOST_FILTER_SIDE, "as a filter's side");
    rk3588_check_at_most(checker, regs, RULE_WINDOW, axis->stride,
                         rk3588_is_depthwise(regs) ? RK3588_MOST_DEPTHWISE_STRIDE : RK3588_MOST_STRIDE,
                         "as a stride");
    rk3588_check_at_most(checker, regs, RULE_WINDOW, axis->dilation, RK3588_MOST_DILATION - 1,
                         "as a dilation less 1");
    rk3588_check_at_most(checker, regs, RULE_WINDOW, axis->padding, rk3588_filter_reach(regs, axis) - 1,
                         "as this filter's padding");
    if (rk3588_get(regs, CNA_GROUP_LINE_OFF) && !rk3588_reads_image(regs))
        rk3588_check_at_most(checker, regs, RULE_WINDOW, axis->stride, 1, "in a column tile");
    if (!rk3588_get(regs, CNA_DECONV)) return;
    rk3588_check_at_most(checker, regs, RULE_DECONV, axis->padding, RK3588_MOST_DECONV_PADDING,
                         "with DECONV");
    if (rk3588_spread(regs, axis->spread) != rk3588_get_size(regs, axis->spread))
        rk3588_report(checker, RULE_DECONV, NPU_RISKY, axis->spread,
                      "is %" PRIu32 "; with any value but 0, 1, 3 or 7 the input is not spread",
                      rk3588_get(regs, axis->spread));
}

static bool meets_padding(const struct rk3588_regs *regs, const struct rk3588_axis_fields *axis) {
    return rk3588_get(regs, axis->padding) ||
           rk3588_last_window(regs, axis) + rk3588_filter_reach(regs, axis) > rk3588_get(regs, axis->input);
}

static void check_pad_value(struct rk3588_checker *checker, const struct rk3588_regs *regs) {
    if (!rk3588_is_depthwise(regs) || rk3588_get(regs, CNA_IN_PRECISION) != RK3588_INT8) return;
    uint32_t value = rk3588_get(regs, CNA_PAD_VALUE);
    bool pads = meets_padding(regs, &rk3588_row_fields) || meets_padding(regs, &rk3588_column_fields);
    if (pads && (uint8_t)value != (uint8_t)(value >> 8))
        rk3588_report(checker, RULE_PAD_VALUE, NPU_RISKY, CNA_PAD_VALUE,
                      "is 0x%" PRIx32 ", and some depthwise channels are padded with its second byte", value);
}

static void check_operand(struct rk3588_checker *checker, const struct rk3588_regs *regs) {
    if (rk3588_ew_operation(regs) == RK3588_NO_OPERATION) return;
    if (rk3588_is_depthwise(regs) ||
        (rk3588_get(regs, CNA_IN_PRECISION) == RK3588_FP16 && rk3588_taps(regs) > 1))
        rk3588_report(
            checker, RULE_WINDOW, NPU_RISKY, DPU_EW_OP_BYPASS,
            "no working program has an operand behind a depthwise filter, or an fp16 one above 1 x 1");
}

void rk3588_check_window(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    check_axis(checker, regs, &rk3588_row_fields);
    check_axis(checker, regs, &rk3588_column_fields);
    check_pad_value(checker, regs);
    check_operand(checker, regs);
    if (rk3588_get(regs, CNA_IN_PRECISION) != RK3588_FP16) return;
    int64_t most = rk3588_is_depthwise(regs) ? RK3588_MOST_FP16_DEPTHWISE_CHANNELS
                                             : rk3588_most_fp16_channels(rk3588_taps(regs));
    rk3588_check_at_most(checker, regs, RULE_WINDOW, CNA_DATAIN_CHANNEL, most, "with this fp16 filter");
}
