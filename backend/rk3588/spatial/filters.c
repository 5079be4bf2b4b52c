/* How the CNA wants a window's weights. A direct convolution's lie as
 * [filter groups][channel groups][kh][kw][filter][channel], and a depthwise one's as
 * [channel groups][kh][kw][channel]. The last group of each kind is only as large as it has to be. */
#include "backend/rk3588/spatial/filters.h"

#include "backend/common/int8_filters.h"
#include "backend/rk3588/spatial/sizes.h"
#include "base/half.h"

#include <math.h>
#include <string.h>

static int64_t direct_offset(const struct spatial_shape *shape, int64_t filter, int64_t tap,
                             int64_t channel) {
    int64_t taps = window_taps(&shape->window), stored = stored_channels(shape->type, shape->input.channels);
    int64_t in_group = filter % group_channels(shape), before = filter - in_group;
    int64_t filters =
        min_i64(group_channels(shape), stored_filters(shape->type, shape->output.channels) - before);
    int64_t first = channel / CHANNEL_GROUP * CHANNEL_GROUP, width = min_i64(CHANNEL_GROUP, stored - first);
    return (before * stored + first * filters) * taps + (tap * filters + in_group) * width + channel - first;
}

static int64_t depthwise_offset(const struct spatial_shape *shape, int64_t channel, int64_t tap) {
    int64_t in_group = channel % group_channels(shape), before = channel - in_group;
    int64_t width =
        min_i64(group_channels(shape), stored_channels(shape->type, shape->input.channels) - before);
    return before * window_taps(&shape->window) + tap * width + in_group;
}

int64_t rk3588_weight_offset(const struct spatial_shape *shape, int64_t filter, int64_t tap,
                             int64_t channel) {
    int64_t elements = spatial_mixes_channels(shape) ? direct_offset(shape, filter, tap, channel)
                                                     : depthwise_offset(shape, filter, tap);
    return elements * type_bytes(shape->type);
}

static void place_direct_filter(const struct spatial_shape *shape, int64_t filter, const uint8_t *elements,
                                int padding, uint8_t *packed) {
    int64_t size = type_bytes(shape->type), taps = window_taps(&shape->window);
    int64_t channels = shape->input.channels, stored = stored_channels(shape->type, channels);
    for (int64_t first = 0; first < stored; first += CHANNEL_GROUP) {
        int64_t width = min_i64(CHANNEL_GROUP, stored - first), real = min_i64(width, channels - first);
        for (int64_t tap = 0; tap < taps; tap++) {
            /* Over a spread input, a transposed convolution is a plain one with its window turned round. */
            int64_t source = shape->transposed ? taps - 1 - tap : tap;
            uint8_t *place = packed + rk3588_weight_offset(shape, filter, tap, first);
            place = mempcpy(place, elements + (source * channels + first) * size, real * size);
            memset(place, padding, (width - real) * size);
        }
    }
}

static void place_depthwise_filter(const struct spatial_shape *shape, int64_t channel,
                                   const uint8_t *elements, uint8_t *packed) {
    int64_t size = type_bytes(shape->type);
    for (int64_t tap = 0; tap < window_taps(&shape->window); tap++)
        memcpy(packed + rk3588_weight_offset(shape, channel, tap, 0), elements + tap * size, size);
}

void rk3588_place_filter(const struct spatial_shape *shape, int64_t filter, const void *elements, int padding,
                         uint8_t *packed) {
    if (spatial_mixes_channels(shape))
        place_direct_filter(shape, filter, elements, padding, packed);
    else
        place_depthwise_filter(shape, filter, elements, packed);
}

/* Neighbouring pixels are alike, so what matters most of a depthwise filter is the sum of its taps, and
 * trained taps often nearly cancel. The smallest has the finest steps, and takes up the others' rounding
 * errors. */
static void keep_sum_of_taps(const float *values, int64_t count, uint16_t *halves) {
    int64_t smallest = 0;
    double lost = 0;
    for (int64_t i = 0; i < count; i++) {
        lost += values[i] - f16_to_float(halves[i]);
        if (values[smallest] == 0 || (values[i] != 0 && fabsf(values[i]) < fabsf(values[smallest])))
            smallest = i;
    }
    if (lost != 0) halves[smallest] = f16_from_float((float)(f16_to_float(halves[smallest]) + lost));
}

void rk3588_pack_float_filters(struct pool *pool, const struct spatial_request *request, uint8_t *packed,
                               struct spatial_work *work) {
    const struct spatial_shape *shape = &request->shape;
    int64_t count = filter_elements(shape);
    float *values = POOL_ARRAY(pool, float, count);
    uint16_t *halves = POOL_ARRAY(pool, uint16_t, count);
    for (int64_t filter = 0; filter < shape->output.channels; filter++) {
        request->weights->read(request->weights, filter * count, count, values);
        for (int64_t i = 0; i < count; i++) halves[i] = f16_from_float(values[i]);
        if (!spatial_mixes_channels(shape)) keep_sum_of_taps(values, count, halves);
        rk3588_place_filter(shape, filter, halves, 0, packed);
    }
    if (!(work->form.features & FORM_BIAS)) return;
    float *biases = POOL_ARRAY(pool, float, work->output_reach);
    if (request->biases) memcpy(biases, request->biases, shape->output.channels * sizeof *biases);
    work->records = biases;
}

struct int8_store {
    const struct spatial_request *request;
    struct spatial_stages *stages;
    uint8_t *packed;
    struct filter_record *records;
    int8_t *stored; /* Room for one filter. */
    bool has_zero_points;
};

static double choose_step(void *user, double largest_scale) {
    const struct int8_store *store = user;
    return rk3588_scale_sums(store->request, largest_scale, store->stages);
}

static void take_int8_filter(void *user, struct int8_filter filter) {
    struct int8_store *store = user;
    const struct spatial_shape *shape = &store->request->shape;
    int zero = record_filter(filter, filter_elements(shape), store->records, store->stored);
    rk3588_place_filter(shape, filter.index, store->stored, zero, store->packed);
    store->has_zero_points |= zero != 0;
}

bool rk3588_pack_int8_filters(struct pool *pool, const struct spatial_request *request,
                              struct spatial_stages *stages, uint8_t *packed, struct spatial_work *work) {
    struct int8_store own = {.request = request, .stages = stages};
    own.packed = packed;
    own.records = POOL_ARRAY(pool, struct filter_record, work->output_reach / FILTERS_IN_RECORD);
    own.stored = POOL_ARRAY(pool, int8_t, filter_elements(&request->shape));
    const struct filter_store store = {choose_step, take_int8_filter, &own};
    if (request->output.type == ORK_I32) {
        leave_filter_sums(pool, request, &store, work);
        if (!own.has_zero_points) return true;
        work->form.features |= FORM_REQUANTISE;
    } else if (!requantise_filters(pool, request, stages->limits, &store)) {
        return false;
    }
    work->records = own.records;
    return true;
}
