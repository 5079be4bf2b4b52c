/* A depthwise convolution: each channel has a filter of its own. A strip is one surface. */
#include "npu/rk3576/sim/core.h"

enum { GROUP_CHANNELS = 64, MOST_TAPS = RK3576_MOST_FILTER_SIDE * RK3576_MOST_FILTER_SIDE };

/* Each pair of channels has four bytes for a tap: a part of each one's weight, and then the rest of each. The
 * last group of channels is stored unpadded. */
static void read_weights(const struct rk3576_sim_core *core, int64_t first_channel, int16_t *weights) {
    const struct rk3576_shape *shape = &core->task.shape;
    int64_t group_start = first_channel - first_channel % GROUP_CHANNELS;
    int64_t group_channels = MIN(GROUP_CHANNELS, shape->input.channels - group_start);
    const int8_t *bytes = (const int8_t *)core->streams[RK3576_STREAM_WEIGHTS].origin +
                          2 * (group_start * rk3576_taps(shape) + first_channel - group_start);
    for (int64_t tap = 0; tap < rk3576_taps(shape); tap++) {
        for (int i = 0; i < SIM_STRIP; i++) {
            const int8_t *pair = bytes + 2 * tap * group_channels + i / 2 * 4;
            weights[tap * SIM_STRIP + i] = (int16_t)(pair[i % 2] + pair[2 + i % 2]);
        }
    }
}

static inline void add_tap(const int8_t *restrict inputs, const int16_t *restrict weights,
                           int32_t *restrict sums) {
#pragma GCC unroll 1 /* So that it is vectorised as a loop. */
    for (int i = 0; i < SIM_STRIP; i++) sums[i] += inputs[i] * weights[i];
}

static void sum_strip(struct rk3576_sim_core *core, struct rk3576_sim_strip strip, const int16_t *weights) {
    const struct rk3576_shape shape = core->task.shape;
    const int8_t *surface = (const int8_t *)rk3576_sim_surface(&core->streams[RK3576_STREAM_INPUT],
                                                               strip.first_channel / SIM_STRIP);
    int8_t padding[SIM_STRIP];
    memset(padding, (uint8_t)rk3576_get(&core->task.regs, CNA_PAD_VALUE), sizeof padding);
    for (int64_t i = 0; i < strip.pixel_count; i++) {
        struct rk3576_sim_corner corner = rk3576_sim_corner_of(&shape, strip.first_pixel + i);
        int32_t sums[SIM_STRIP] = {0};
        const int16_t *tap = weights;
        for (int64_t y = corner.top; y < corner.top + shape.y.size; y++) {
            for (int64_t x = corner.left; x < corner.left + shape.x.size; x++, tap += SIM_STRIP) {
                bool is_inside = rk3576_sim_is_inside(shape.input, y, x);
                add_tap(is_inside ? surface + core->line_offsets[y] + x * NPU_ATOM_BYTES : padding, tap,
                        sums);
            }
        }
        memcpy(core->values.whole + i * SIM_STRIP, sums, sizeof sums);
    }
}

void rk3576_sim_run_depthwise(struct rk3576_sim_core *core) {
    struct rk3576_cube output = core->task.shape.output;
    int16_t weights[MOST_TAPS * SIM_STRIP] = {0};
    for (int64_t channel = 0; channel < output.channels; channel += SIM_STRIP) {
        read_weights(core, channel, weights);
        for (int64_t first = 0; first < rk3576_plane(output); first += SIM_CHUNK) {
            struct rk3576_sim_strip strip = {channel, first, MIN(SIM_CHUNK, rk3576_plane(output) - first)};
            sum_strip(core, strip, weights);
            rk3576_sim_finish_strip(core, strip);
        }
    }
}
