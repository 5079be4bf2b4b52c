/* A spatial kernel's weights and records. */
#ifndef ORK_BACKEND_RK3588_SPATIAL_FILTERS_H
#define ORK_BACKEND_RK3588_SPATIAL_FILTERS_H

#include "backend/rk3588/spatial/stages.h"

/* Where one weight lies among all the packed ones, in bytes. A depthwise filter has only channel 0. */
int64_t rk3588_weight_offset(const struct spatial_shape *shape, int64_t filter, int64_t tap, int64_t channel);

/* Puts a filter of [kh, kw, C] elements of the shape's type in its places among all the packed weights. The
 * channels that the chip adds get the byte `padding`. */
void rk3588_place_filter(const struct spatial_shape *shape, int64_t filter, const void *elements, int padding,
                         uint8_t *packed);

/* Each fills in `packed`, which starts as zeros, and the work's records or its sums' scales. The second also
 * completes the stages, and fails if a filter that has a scale of its own cannot be kept within a count. */
void rk3588_pack_float_filters(struct pool *pool, const struct spatial_request *request, uint8_t *packed,
                               struct spatial_work *work);
bool rk3588_pack_int8_filters(struct pool *pool, const struct spatial_request *request,
                              struct spatial_stages *stages, uint8_t *packed, struct spatial_work *work);

#endif
