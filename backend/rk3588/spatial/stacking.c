/* A convolution's work over stacked bands. It repacks the weights and records that the plain work has, so
 * both give the same bits. */
#include "backend/rk3588/requantise.h"
#include "backend/rk3588/spatial/filters.h"
#include "backend/rk3588/spatial/rules.h"
#include "backend/rk3588/spatial/sizes.h"

#include <string.h>

struct stacker {
    const struct spatial_work *plain;
    struct spatial_work *work;
    uint8_t *weights;
    struct filter_record *records;
    int8_t *filter; /* Room for one. */
};

static int64_t stacked_channel(const struct spatial_work *work, int64_t channel, int band) {
    int64_t atom = channels_in_atom(ORK_I8);
    return ((channel - work->unstacked_channels) / atom * work->stacked_bands + band) * atom + channel % atom;
}

static bool cuts_evenly(struct map_size size, int bands) {
    return size.height % bands == 0 && size.height / bands * size.width % SURFACE_MULTIPLE == 0;
}

static struct map_size stacked_size(struct map_size size, int bands, int64_t left_out) {
    return (struct map_size){size.height / bands, size.width,
                             bands * in_whole_atoms(ORK_I8, size.channels - left_out)};
}

/* In fp16, an infinity in one band would spoil the others, though their weights for it are 0. */
static bool can_stack(const struct spatial_work *plain, int bands) {
    const struct spatial_shape *shape = &plain->shape;
    if (!spatial_has_weights(shape) || shape->transposed || shape->from_image) return false;
    if (shape->type != ORK_I8 || plain->form.output != ORK_I8) return false;
    /* A seam may start at any row. A window of one row leaves none. */
    if (plain->row_unit != 1 && shape->window.y.size != 1) return false;
    if (shape->output.height < bands * plain->least_rows) return false;
    return cuts_evenly(shape->input, bands) && cuts_evenly(shape->output, bands) &&
           shape->input.height == shape->window.y.stride * shape->output.height;
}

/* A filter sees the channels of its own band. Its weights for the others are its zero point. */
static void stack_filter(const struct stacker *stacker, int64_t filter, int band) {
    const struct spatial_shape *plain = &stacker->plain->shape;
    const struct spatial_shape *shape = &stacker->work->shape;
    int64_t place = stacked_channel(stacker->work, filter, band);
    const struct filter_record *from = stacker->plain->records;
    from += filter / FILTERS_IN_RECORD;
    struct filter_record *to = &stacker->records[place / FILTERS_IN_RECORD];
    int64_t slot = filter % FILTERS_IN_RECORD;
    to->addends[slot] = from->addends[slot];
    to->weight_offsets[slot] = from->weight_offsets[slot];
    to->multipliers[slot] = from->multipliers[slot];

    int zero = -from->weight_offsets[slot];
    int64_t channels = spatial_mixes_channels(plain) ? plain->input.channels : 1;
    int64_t stacked_channels = spatial_mixes_channels(shape) ? shape->input.channels : 1;
    memset(stacker->filter, zero, filter_elements(shape));
    for (int64_t tap = 0; tap < window_taps(&plain->window); tap++) {
        for (int64_t channel = 0; channel < channels; channel++) {
            int64_t own = spatial_mixes_channels(shape) ? stacked_channel(stacker->work, channel, band) : 0;
            int64_t offset = rk3588_weight_offset(plain, filter, tap, channel);
            stacker->filter[tap * stacked_channels + own] = ((const int8_t *)stacker->plain->weights)[offset];
        }
    }
    rk3588_place_filter(shape, place, stacker->filter, zero, stacker->weights);
}

const struct spatial_work *rk3588_stack_bands(struct chip_context *context, const struct spatial_work *plain,
                                              int bands) {
    if (!may_derive(context) || !can_stack(plain, bands)) return NULL;
    struct spatial_shape shape = plain->shape;
    /* A depthwise layer's channels are independent, so only those of its last, short unit need stacking. */
    int64_t left_out = spatial_mixes_channels(&shape) ? 0 : plain->output_reach - plain->channel_unit;
    shape.input = stacked_size(shape.input, bands, left_out);
    shape.output = stacked_size(shape.output, bands, left_out);
    bool adds_fewer =
        round_up(shape.output.channels, plain->channel_unit) < bands * (plain->output_reach - left_out);
    if (!adds_fewer || !rk3588_takes_shape(context->target, &shape)) return NULL;

    struct pool *pool = context->pool;
    struct spatial_work *work = POOL_NEW(pool, struct spatial_work);
    *work = *plain;
    work->shape = shape;
    work->stacked_bands = bands;
    work->unstacked_channels = left_out;
    rk3588_size_work(context->target, work);
    rk3588_size_constants(work);

    struct stacker stacker = {.plain = plain, .work = work};
    work->weights = stacker.weights = POOL_ARRAY(pool, uint8_t, work->weight_bytes);
    work->records = stacker.records = pool_array(pool, work->record_bytes, 1);
    stacker.filter = POOL_ARRAY(pool, int8_t, filter_elements(&shape));
    for (int64_t filter = left_out; filter < plain->shape.output.channels; filter++)
        for (int band = 0; band < bands; band++) stack_filter(&stacker, filter, band);
    return work;
}
