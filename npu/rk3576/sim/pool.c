/* The PPU, which pools int8 one surface at a time. */
#include "npu/rk3576/sim/core.h"

struct rk3576_pooling {
    struct rk3576_shape shape;
    enum rk3576_pooling_method method;
    int64_t line_bytes;
    int32_t padding;     /* Of an average. Padding never wins a maximum or a minimum. */
    int64_t reciprocals; /* Of an average: 2^32 over the size of its window, or nearly. */
};

static inline void take_pixel(enum rk3576_pooling_method method, const uint8_t *restrict atom,
                              int32_t *restrict results) {
#pragma GCC unroll 1 /* So that it is vectorised as a loop. */
    for (int i = 0; i < NPU_ATOM_BYTES; i++) {
        int32_t value = (atom[i] ^ 0x80) - 0x80;
        if (method == RK3576_AVERAGE)
            results[i] += value;
        else
            results[i] = method == RK3576_MAXIMUM ? MAX(results[i], value) : MIN(results[i], value);
    }
}

static void pool_window(const struct rk3576_pooling *pool, const uint8_t *surface, int64_t pixel,
                        uint8_t *atom) {
    static const int32_t starts[] = {
        [RK3576_AVERAGE] = 0, [RK3576_MAXIMUM] = INT8_MIN, [RK3576_MINIMUM] = INT8_MAX};
    const struct rk3576_shape *shape = &pool->shape;
    struct rk3576_sim_corner corner = rk3576_sim_corner_of(shape, pixel);
    int32_t results[NPU_ATOM_BYTES];
    for (int i = 0; i < NPU_ATOM_BYTES; i++) results[i] = starts[pool->method];
    int64_t padded = 0;
    for (int64_t y = corner.top; y < corner.top + shape->y.size; y++) {
        for (int64_t x = corner.left; x < corner.left + shape->x.size; x++) {
            if (rk3576_sim_is_inside(shape->input, y, x))
                take_pixel(pool->method, surface + y * pool->line_bytes + x * NPU_ATOM_BYTES, results);
            else
                padded++;
        }
    }
    for (int i = 0; i < NPU_ATOM_BYTES; i++) {
        int64_t result = results[i];
        if (pool->method == RK3576_AVERAGE)
            result = sim_shift((result + padded * pool->padding) * pool->reciprocals, 32, false);
        atom[i] = (uint8_t)sim_saturate(result, INT8_MIN, INT8_MAX);
    }
}

void rk3576_sim_run_pool(struct rk3576_sim_core *core) {
    const struct rk3576_regs *regs = &core->task.regs;
    const struct sim_access *input = &core->streams[RK3576_STREAM_INPUT];
    const struct rk3576_pooling pool = {.shape = core->task.shape,
                                        .method = rk3576_get(regs, PPU_POOLING_METHOD),
                                        .line_bytes =
                                            input->extent.region.lines.group_stride * NPU_ATOM_BYTES,
                                        .padding = rk3576_get_signed(regs, PPU_PAD_VALUE_1),
                                        .reciprocals = (int64_t)rk3576_get(regs, PPU_RECIP_KERNEL_WIDTH) *
                                                       rk3576_get(regs, PPU_RECIP_KERNEL_HEIGHT)};
    for (int64_t surface = 0; surface < input->extent.region.surfaces.count; surface++) {
        const uint8_t *from = rk3576_sim_surface(input, surface);
        uint8_t *to = rk3576_sim_surface(&core->streams[RK3576_STREAM_OUTPUT], surface);
        for (int64_t pixel = 0; pixel < rk3576_plane(pool.shape.output); pixel++)
            pool_window(&pool, from, pixel, to + pixel * NPU_ATOM_BYTES);
    }
}
