/* The PPU. */
#include "base/half.h"
#include "npu/rk3588/sim/core.h"

#include <math.h>

enum pooling_method { AVERAGE, MAXIMUM, MINIMUM };

/* For fp16 the field holds 65536 / side as fp16 bits, which for a side of 1 are those of infinity. */
static double float_reciprocal(const struct rk3588_regs *regs, enum rk3588_field field) {
    return MIN(f16_to_float((uint16_t)rk3588_get(regs, field)), 65536.0f) / 65536.0;
}

/* The sum times both reciprocals. fp16 is rounded between the two products. */
static double average(const struct rk3588_regs *regs, double sum) {
    if (rk3588_get(regs, PPU_PROC_PRECISION) != RK3588_FP16)
        return ldexp(
            sum * rk3588_get(regs, PPU_RECIP_KERNEL_WIDTH) * rk3588_get(regs, PPU_RECIP_KERNEL_HEIGHT), -32);
    uint16_t over_width = f16_from_float((float)(sum * float_reciprocal(regs, PPU_RECIP_KERNEL_WIDTH)));
    return f16_to_float(over_width) * float_reciprocal(regs, PPU_RECIP_KERNEL_HEIGHT);
}

static double pool_channel(const struct sim_core *core, int64_t surface, int channel, int64_t top,
                           int64_t left) {
    const struct rk3588_regs *regs = &core->task.regs;
    const struct sim_stream *input = &core->streams[RK3588_STREAM_MAIN];
    const struct rk3588_walk *walk = &input->region.walk;
    enum rk3588_precision type = rk3588_get(regs, PPU_PROC_PRECISION);
    enum pooling_method method = rk3588_get(regs, PPU_POOLING_METHOD);
    const uint8_t *plane = sim_surface(input, surface);
    const uint8_t *padding = (const uint8_t *)&regs->value[REG_PPU_PADDING_VALUE_1_CFG];
    double result = method == MAXIMUM ? -INFINITY : INFINITY;
    if (method == AVERAGE) result = 0;
    for (int64_t y = top; y < top + rk3588_get_size(regs, PPU_KERNEL_HEIGHT); y++) {
        for (int64_t x = left; x < left + rk3588_get_size(regs, PPU_KERNEL_WIDTH); x++) {
            bool inside = y >= 0 && y < walk->lines.count && x >= 0 && x < walk->width;
            double value = inside ? rk3588_sim_element(plane + sim_pixel_offset(walk, y, x), type, channel)
                                  : rk3588_sim_element(padding, type, 0);
            if (method == AVERAGE)
                result += value;
            else if (inside && (isnan(value) || (method == MAXIMUM ? value > result : value < result)))
                result = value;
        }
    }
    return method == AVERAGE ? average(regs, result) : result;
}

static uint16_t encode(enum rk3588_precision type, double value) {
    if (type == RK3588_FP16) return f16_from_float(isnan(value) ? NAN : (float)value);
    double most = type == RK3588_INT8 ? INT8_MAX : INT16_MAX;
    return (uint16_t)lrint(fmax(-most - 1, fmin(value, most)));
}

void rk3588_sim_run_pooling(struct sim_core *core) {
    const struct rk3588_regs *regs = &core->task.regs;
    const struct sim_stream *output = &core->streams[RK3588_STREAM_OUTPUT];
    const struct rk3588_walk *walk = &output->region.walk;
    enum rk3588_precision type = rk3588_get(regs, PPU_PROC_PRECISION);
    int size = rk3588_precision_bits(type) / 8;
    for (int64_t surface = 0; surface < walk->surfaces.count; surface++) {
        for (int64_t pixel = 0; pixel < walk->lines.count * walk->width; pixel++) {
            int64_t y = pixel / walk->width;
            int64_t x = pixel % walk->width;
            int64_t top = y * rk3588_get_size(regs, PPU_KERNEL_STRIDE_HEIGHT) - rk3588_get(regs, PPU_PAD_TOP);
            int64_t left =
                x * rk3588_get_size(regs, PPU_KERNEL_STRIDE_WIDTH) - rk3588_get(regs, PPU_PAD_LEFT);
            uint8_t *atom = sim_surface(output, surface) + sim_pixel_offset(walk, y, x);
            for (int channel = 0; channel < NPU_ATOM_BYTES / size; channel++, atom += size) {
                uint16_t bits = encode(type, pool_channel(core, surface, channel, top, left));
                memcpy(atom, &bits, size);
            }
        }
    }
}
