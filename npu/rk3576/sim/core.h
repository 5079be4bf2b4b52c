/* One simulated core. A task reaches it only if the checker found nothing in it that hangs or is unknown, and
 * with all its streams mapped. The sizes of the arrays here rely on that. */
#ifndef ORK_NPU_RK3576_SIM_CORE_H
#define ORK_NPU_RK3576_SIM_CORE_H

#include "npu/rk3576/rules.h"
#include "npu/sim/model.h"
#include "npu/sim/strips.h"

enum {
    /* Each line of a feature takes an entry at least, and the weights keep a bank. */
    RK3576_SIM_MOST_LINES = (RK3576_CBUF_WINDOW_BANKS - 1) * RK3576_BANK_ENTRIES,
    /* The inputs of one result are largest in w4: four times a filter, of which 16 fit the weight banks. */
    RK3576_SIM_MOST_INPUT_BYTES = 4 * RK3576_WEIGHT_BANKS * RK3576_BANK_BYTES / 16,
};

/* No task is known to use what another left in CBUF or in a register, so only the table outlasts a task. */
struct rk3576_sim_core {
    int16_t table[2][RK3576_TABLE_ENTRIES];

    const struct sim_loops *loops;
    struct rk3576_checker checker;
    struct rk3576_task task;
    const struct sim_access *streams; /* By enum rk3576_stream. */

    int64_t line_offsets[RK3576_SIM_MOST_LINES]; /* In a surface of the feature, in bytes. */
    _Alignas(SIM_CACHE_LINE) union sim_block values;
    uint8_t gathered[RK3576_SIM_MOST_INPUT_BYTES];
    uint8_t rows[SIM_ROW_BYTES];
    double panel[SIM_PANEL_STEPS * SIM_STRIP];
};

/* The results in `values`: SIM_STRIP channels of some pixels. */
struct rk3576_sim_strip {
    int64_t first_channel, first_pixel, pixel_count;
};

/* Where an output pixel's window starts in the input. It may lie in the padding. */
struct rk3576_sim_corner {
    int64_t top, left;
};

static inline struct rk3576_sim_corner rk3576_sim_corner_of(const struct rk3576_shape *shape, int64_t pixel) {
    return (struct rk3576_sim_corner){pixel / shape->output.width * shape->y.stride - shape->y.pad_before,
                                      pixel % shape->output.width * shape->x.stride - shape->x.pad_before};
}

static inline bool rk3576_sim_is_inside(struct rk3576_cube input, int64_t y, int64_t x) {
    return y >= 0 && y < input.height && x >= 0 && x < input.width;
}

static inline uint8_t *rk3576_sim_surface(const struct sim_access *stream, int64_t surface) {
    return stream->origin + npu_axis_offset(&stream->extent.region.surfaces, surface) * NPU_ATOM_BYTES;
}

/* The first two need `line_offsets`. */
void rk3576_sim_run_product(struct rk3576_sim_core *core);
void rk3576_sim_run_depthwise(struct rk3576_sim_core *core);
void rk3576_sim_run_copy(struct rk3576_sim_core *core);
void rk3576_sim_run_pool(struct rk3576_sim_core *core);

/* Takes a convolution's sums through the DPU and into memory. */
void rk3576_sim_finish_strip(struct rk3576_sim_core *core, struct rk3576_sim_strip strip);

#endif
