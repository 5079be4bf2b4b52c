/* How much of a feature map one task takes. */
#ifndef ORK_BACKEND_RK3576_SPATIAL_SIZES_H
#define ORK_BACKEND_RK3576_SPATIAL_SIZES_H

#include "ir/chip_spatial.h"
#include "npu/rk3576/form.h"

/* A sum's task writes so many channels, and reads so many of each map. */
enum { RK3576_SUM_CHANNELS = 32 };

/* The kind and the sizes of a task of that shape. Upsampling, and element-wise work on one map, are depthwise
 * convolutions. */
struct rk3576_form rk3576_form_of_sizes(const struct spatial_shape *shape, struct map_size input,
                                        struct map_size output);
/* The same for a sum of two maps, of so many pixels. */
struct rk3576_form rk3576_form_of_sum(int64_t height, int64_t width);

/* Fills in the work's units and reaches, from its shape and `reads_pair`. */
void rk3576_size_work(struct spatial_work *work);

bool rk3576_takes_window(const struct spatial_shape *shape);
bool rk3576_takes_shape(const struct target *target, const struct spatial_shape *shape);
bool rk3576_tile_fits(const struct target *target, const struct spatial_work *work, struct map_size output);

#endif
