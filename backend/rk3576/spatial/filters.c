/* How the CNA wants a window's weights:
 *     conv       [filter groups][channel groups][kh][kw][filter][channel]
 *     image      [filter groups][kh][filter][kw, in whole atoms][4 channels]
 *     depthwise  [groups of 64 channels][kh][kw][pairs of channels][2 terms][channel] */
#include "backend/rk3576/spatial/filters.h"

#include "backend/common/int8_filters.h"
#include "backend/rk3576/spatial/sizes.h"
#include "npu/rk3576/limits.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(RK3576_MOST_FILTER_SIDE <= 2 * RK3576_SUM_CHANNELS, "a sum has the longest diagonal filters");

enum { IMAGE_TAP_BYTES = RK3576_MOST_IMAGE_CHANNELS };

struct rk3576_depthwise_record {
    int32_t addends[FILTERS_IN_RECORD];
    int16_t multipliers[FILTERS_IN_RECORD];
};

_Static_assert(sizeof(struct rk3576_depthwise_record) == RK3576_DEPTHWISE_RECORD_BYTES,
               "it is stored as it is");

struct rk3576_packer {
    struct rk3576_form form; /* Of a task with all of the filters. */
    int64_t channels;        /* Of a filter, without those that the chip adds. */
    int64_t depthwise_group;
    int8_t *weights, *stored;
    void *records;
    bool has_relu;
    double least_product; /* That BS can get from any input. Only a ReLU needs it. */

    /* These are for a convolution. */
    const struct spatial_request *request;
    struct rk3576_stages *stages;
};

static int64_t taps_of(const struct rk3576_form *form) {
    return form->y.size * form->x.size;
}

/* The channels that the chip adds get the filter's zero point. */
static void place_conv_filter(const struct rk3576_packer *packer, int64_t filter, int zero) {
    const struct rk3576_form *form = &packer->form;
    int64_t filters = rk3576_filter_group(form->kind), width = rk3576_channel_multiple(form->kind);
    int64_t in_group = filter % filters;
    int8_t *place = packer->weights + (filter - in_group) * rk3576_filter_bytes(form) + in_group * width;
    for (int64_t first = 0; first < packer->channels; first += width) {
        int64_t real = min_i64(width, packer->channels - first);
        for (int64_t tap = 0; tap < taps_of(form); tap++, place += filters * width)
            memset(mempcpy(place, packer->stored + tap * packer->channels + first, real), zero, width - real);
    }
}

static void place_image_filter(const struct rk3576_packer *packer, int64_t filter, int zero) {
    const struct rk3576_form *form = &packer->form;
    int64_t filters = rk3576_filter_group(form->kind), width = rk3576_filter_bytes(form) / form->y.size;
    int64_t in_group = filter % filters;
    int8_t *place = packer->weights + (filter - in_group) * rk3576_filter_bytes(form) + in_group * width;
    const int8_t *tap = packer->stored;
    for (int64_t row = 0; row < form->y.size; row++, place += filters * width) {
        memset(place, zero, width);
        for (int64_t column = 0; column < form->x.size; column++, tap += packer->channels)
            memcpy(place + column * IMAGE_TAP_BYTES, tap, packer->channels);
    }
}

/* A weight is the sum of two int8 terms, so it reaches from -256 to 254. A filter with a level of 255 is
 * stored negated, with its addend and its multiplier. */
static void place_depthwise_filter(const struct rk3576_packer *packer, struct int8_filter filter) {
    int64_t taps = taps_of(&packer->form);
    int sign = 1;
    for (int64_t tap = 0; tap < taps; tap++)
        if (filter.levels[tap] > 2 * INT8_MAX) sign = -1;

    int64_t in_group = filter.index % packer->depthwise_group, before = filter.index - in_group;
    int64_t width = min_i64(packer->depthwise_group, packer->form.input.channels - before);
    int8_t *place = packer->weights + 2 * before * taps + in_group / 2 * 4 + in_group % 2;
    for (int64_t tap = 0; tap < taps; tap++, place += 2 * width) {
        int level = sign * filter.levels[tap];
        place[0] = (int8_t)min_i64(max_i64(level, INT8_MIN), INT8_MAX);
        place[2] = (int8_t)(level - place[0]);
    }

    struct rk3576_depthwise_record *record = packer->records;
    record += filter.index / FILTERS_IN_RECORD;
    record->addends[filter.index % FILTERS_IN_RECORD] = sign * filter.addend;
    record->multipliers[filter.index % FILTERS_IN_RECORD] = (int16_t)(sign * filter.multiplier);
}

static double least_product_of(struct int8_filter filter, int64_t count) {
    int64_t magnitudes = 0;
    for (int64_t i = 0; i < count; i++) magnitudes += abs(filter.levels[i]);
    return (double)(filter.addend + INT8_MIN * magnitudes) * filter.multiplier;
}

static void take_filter(void *user, struct int8_filter filter) {
    struct rk3576_packer *packer = user;
    int64_t count = taps_of(&packer->form) * packer->channels;
    if (packer->has_relu)
        packer->least_product = fmin(packer->least_product, least_product_of(filter, count));
    if (packer->form.kind == RK3576_DEPTHWISE) {
        place_depthwise_filter(packer, filter);
        return;
    }
    int zero = record_filter(filter, count, packer->records, packer->stored);
    if (packer->form.kind == RK3576_IMAGE)
        place_image_filter(packer, filter.index, zero);
    else
        place_conv_filter(packer, filter.index, zero);
}

/* Gives the work its constants, with only the filters from `filters` on, which the chip adds. */
static struct rk3576_packer begin_packing(struct pool *pool, struct rk3576_form form, int64_t channels,
                                          int64_t filters, struct spatial_work *work) {
    int64_t record_bytes =
        form.kind == RK3576_DEPTHWISE ? RK3576_DEPTHWISE_RECORD_BYTES : RK3576_RECORD_BYTES;
    work->weight_bytes = rk3576_weight_bytes(&form);
    work->record_bytes = form.output.channels / FILTERS_IN_RECORD * record_bytes + RK3576_SHIFT_BYTES;
    /* All tasks of a sum have the same constants. */
    if (!work->reads_pair) {
        work->weight_bytes_of_unit = work->weight_bytes / form.output.channels * work->channel_unit;
        work->record_bytes_of_unit = work->channel_unit / FILTERS_IN_RECORD * record_bytes;
    }

    struct rk3576_packer packer = {.form = form,
                                   .channels = channels,
                                   .depthwise_group = work->channel_unit,
                                   .has_relu = work->form.features & (FORM_EARLY_RELU | FORM_LATE_RELU)};
    work->weights = packer.weights = POOL_ARRAY(pool, int8_t, work->weight_bytes);
    work->records = packer.records = pool_array(pool, work->record_bytes, 1);
    packer.stored = POOL_ARRAY(pool, int8_t, taps_of(&form) * channels);
    /* A multiplier of 0 can leave a whole task's output unwritten. */
    const int16_t *zeros = POOL_ARRAY(pool, int16_t, taps_of(&form) * channels);
    for (int64_t filter = filters; filter < form.output.channels; filter++)
        take_filter(&packer, (struct int8_filter){filter, zeros, .multiplier = 1});
    return packer;
}

static void end_packing(const struct rk3576_packer *packer, const struct rk3576_stages *stages,
                        const struct spatial_work *work) {
    struct rk3576_converter converter = stages->arithmetic.converter;
    int shift = stages->shift;
    double lowest = ldexp(packer->least_product * (double)converter.scale, -(shift + (int)converter.shift));
    rk3576_write_shifts((uint8_t *)packer->records + work->record_bytes - RK3576_SHIFT_BYTES, shift,
                        packer->has_relu ? rk3576_relu_shift(shift, lowest) : shift);
}

static double choose_step(void *user, double largest_scale) {
    const struct rk3576_packer *packer = user;
    return rk3576_scale_sums(packer->request, largest_scale, packer->stages);
}

bool rk3576_pack_filters(struct pool *pool, const struct spatial_request *request,
                         struct rk3576_stages *stages, struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    struct rk3576_packer packer = begin_packing(
        pool, rk3576_form_of_sizes(shape, shape->input, shape->output),
        spatial_mixes_channels(shape) ? shape->input.channels : 1, shape->output.channels, work);
    packer.request = request;
    packer.stages = stages;
    const struct filter_store store = {choose_step, take_filter, &packer};
    if (!requantise_filters(pool, request, stages->limits, &store)) return false;
    end_packing(&packer, stages, work);
    return true;
}

void rk3576_pack_diagonals(struct pool *pool, const struct rk3576_stages *stages, struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    struct rk3576_form form = work->reads_pair ? rk3576_form_of_sum(1, 1)
                                               : rk3576_form_of_sizes(shape, shape->input, shape->output);
    struct rk3576_packer packer =
        begin_packing(pool, form, work->reads_pair ? form.input.channels : 1, form.output.channels, work);
    for (int64_t filter = 0; filter < form.output.channels; filter++) {
        int16_t levels[2 * RK3576_SUM_CHANNELS] = {0};
        if (work->reads_pair) {
            levels[filter] = (int16_t)stages->diagonal.input_level;
            levels[RK3576_SUM_CHANNELS + filter] = (int16_t)stages->diagonal.operand_level;
        } else {
            for (int64_t tap = 0; tap < taps_of(&form); tap++)
                levels[tap] = (int16_t)stages->diagonal.input_level;
        }
        take_filter(&packer, (struct int8_filter){filter, levels, stages->diagonal.addend, .multiplier = 1});
    }
    end_packing(&packer, stages, work);
}
