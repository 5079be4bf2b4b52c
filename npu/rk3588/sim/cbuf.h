/* A convolution's operands as CNA serves them: through CBUF, so that reuse and overflow act as on the chip.
 */
#ifndef ORK_NPU_RK3588_SIM_CBUF_H
#define ORK_NPU_RK3588_SIM_CBUF_H

#include "npu/rk3588/sim/core.h"

struct sim_operands {
    const struct sim_core *core;
    enum rk3588_precision type;
    int bits;
    int64_t channels, stored_channels, filters, taps;
    int64_t width, height, output_width, filter_width;
    int64_t pixel_bytes, held_lines;
    /* All the weights in memory, or if `ring_bytes` is not 0, the weight banks, around which they have
     * wrapped. */
    const uint8_t *weights;
    int64_t ring_bytes;
};

/* Fetches what the task does not reuse. */
void rk3588_sim_load_operands(struct sim_core *core, struct sim_operands *operands);

/* The channels of the input pixel that a tap of an output pixel meets, or NULL where that is padding. */
const uint8_t *rk3588_sim_tap_input(const struct sim_operands *operands, int64_t pixel, int64_t tap);

/* The filter group that starts `offset` bytes into the weights. */
static inline const uint8_t *sim_filter_group(const struct sim_operands *operands, int64_t offset) {
    return operands->weights + (operands->ring_bytes ? offset % operands->ring_bytes : offset);
}

#endif
