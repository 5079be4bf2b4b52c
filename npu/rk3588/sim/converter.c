/* The DPU's output converter. */
#include "base/half.h"
#include "npu/rk3588/sim/core.h"

#include <math.h>

enum {
    F16_FRACTION_BITS = 10,
    F16_EXPONENT_MASK = 0x1f,
    F16_EXPONENT_BITS = F16_EXPONENT_MASK << F16_FRACTION_BITS
};

static void report_wrap(struct sim_core *core, float whole, uint16_t written) {
    if (core->dpu.wrap_reported) return;
    core->dpu.wrap_reported = true;
    if (whole == 0)
        rk3588_report(&core->checker, RULE_ZERO_TO_FP16, NPU_RISKY, DPU_OUT_CVT_OFFSET,
                      "an integer 0 is converted to fp16, which the chip writes as %g",
                      f16_to_float(written));
    else
        rk3588_report(&core->checker, RULE_FP16_EXPONENT, NPU_RISKY, DPU_MINUS_EXP,
                      "the integer %g leaves fp16's range as it is scaled, and the chip writes %g", whole,
                      f16_to_float(written));
}

/* The chip narrows each whole number to fp16, and then takes `minus_exponent` from the five exponent bits,
 * modulo 32. A number that lands on the exponent 0 is off by 2^-15 at most; one that passes it wraps. */
static void scale_as_fp16(struct sim_core *core, int minus_exponent, int channels) {
    float *values = core->dpu.values.real;
    uint16_t *halves = core->dpu.packed_bits;
    int64_t count = core->dpu.pixel_count * SIM_STRIP;
    core->loops->to_f16(values, count, halves);
    for (int64_t i = 0; i < count; i++) {
        int before = halves[i] >> F16_FRACTION_BITS & F16_EXPONENT_MASK;
        int after = before - minus_exponent;
        halves[i] = (halves[i] & ~F16_EXPONENT_BITS) | (after & F16_EXPONENT_MASK) << F16_FRACTION_BITS;
        if ((after < 0 || before == F16_EXPONENT_MASK) && i % SIM_STRIP < channels)
            report_wrap(core, values[i], halves[i]);
    }
    core->loops->from_f16(halves, count, values);
}

/* Takes whole numbers, held as floats, to their output scale. */
static void apply_minus_exponent(struct sim_core *core, int channels) {
    int minus_exponent = (int)rk3588_get(&core->task.regs, DPU_MINUS_EXP);
    if (minus_exponent == 0) return;
    if (rk3588_get(&core->task.regs, DPU_OUT_PRECISION) == RK3588_FP16) {
        scale_as_fp16(core, minus_exponent, channels);
        return;
    }
    const float scale = ldexpf(1, -minus_exponent);
    for (int64_t i = 0; i < core->dpu.pixel_count * SIM_STRIP; i++) core->dpu.values.real[i] *= scale;
}

/* Floats are only narrowed, which the writer does, unless they are a table's entries. */
static void convert_real(struct sim_core *core, int channels) {
    const struct rk3588_regs *regs = &core->task.regs;
    if (!rk3588_uses_table(regs) || !rk3588_get(regs, DPU_CVT_TYPE)) return;
    float offset = (float)rk3588_get_signed(regs, DPU_OUT_CVT_OFFSET);
    for (int64_t i = 0; i < core->dpu.pixel_count * SIM_STRIP; i++) core->dpu.values.real[i] += offset;
    apply_minus_exponent(core, channels);
}

static void convert_whole(struct sim_core *core, int channels) {
    const struct rk3588_regs *regs = &core->task.regs;
    union sim_block *values = &core->dpu.values;
    int64_t count = core->dpu.pixel_count * SIM_STRIP;
    int64_t scale = rk3588_get_signed(regs, DPU_OUT_CVT_SCALE);
    int64_t offset = rk3588_get_signed(regs, DPU_OUT_CVT_OFFSET);
    int shift = (int)rk3588_get(regs, DPU_OUT_CVT_SHIFT);
    bool ties_away = rk3588_get(regs, DPU_CVT_ROUND);
    if (rk3588_is_float(rk3588_get(regs, DPU_OUT_PRECISION))) {
        for (int64_t i = 0; i < count; i++)
            values->real[i] = (float)(sim_shift(values->whole[i] * scale, shift, ties_away) + offset);
        apply_minus_exponent(core, channels);
    } else if (scale != 1 || shift || offset) {
        struct sim_rescaling rescaling = sim_rescaling(scale, 0, shift, ties_away);
        rescaling.offset = (int32_t)offset;
        core->loops->rescale(&rescaling, values->whole, core->dpu.pixel_count);
    }
}

bool rk3588_sim_convert(struct sim_core *core, int channels) {
    if (core->dpu.floating)
        convert_real(core, channels);
    else
        convert_whole(core, channels);
    return core->dpu.floating || rk3588_is_float(rk3588_get(&core->task.regs, DPU_OUT_PRECISION));
}
