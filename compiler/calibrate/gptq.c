/* With the Hessian as L times its transpose, and E as the weights less their rounded values, a filter's error
 * on the samples is the squared length of E L. Its element j depends only on channels j and above. So going
 * from the last channel to the first, each is rounded to the level that makes its own element least. */
#include "compiler/calibrate/gptq.h"

#include "compiler/calibrate/storage.h"
#include "ir/graph/clipping.h"

#include <math.h>
#include <string.h>

/* Channels whose corrections from all earlier blocks are one matrix product. */
enum { BLOCK_CHANNELS = 32 };

/* Times the scale that suits plain rounding. Making up for errors spreads the values, so most are above 1. */
static const float scale_shares[] = {1.06f, 0.94f, 1, 1.12f, 1.2f};

struct level_data {
    struct tensor_data data;
    int8_t *levels;
};

/* Some filters of the weight. Each matrix has a row for each channel, in the Hessian's order. */
struct panel {
    const struct blas *blas;
    const struct rounding_request *request;
    int64_t channels;
    int64_t first;
    int64_t count;
    float *filters; /* A row for each filter, as they were read. */
    struct matrix weights;
    struct matrix errors;
    int8_t *levels;
    float plain_scales[PANEL_FILTERS];
    float losses[PANEL_FILTERS]; /* In squared plain scales. */
    float least_losses[PANEL_FILTERS];
};

static void read_levels(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    const int8_t *levels = ((const struct level_data *)data)->levels + first;
    int64_t channels = data->shape[1];
    for (int64_t done = 0; done < count;) {
        int64_t row = (first + done) / channels;
        int64_t end = min_i64(count, (row + 1) * channels - first);
        float scale = data->row_scales[row];
        for (; done < end; done++) values[done] = (float)levels[done] * scale;
    }
}

static int64_t channel_at(const struct panel *panel, int64_t place) {
    return panel->request->hessian ? panel->request->hessian->order[place] : place;
}

/* False if the filter is not finite. */
static bool find_plain_scale(const float *values, int64_t count, ork_type type, float *scale) {
    *scale = type == ORK_I4 ? clipping_scale(values, count) : largest_magnitude_of(values, count) / INT8_MAX;
    return isfinite(*scale);
}

static bool load_panel(struct panel *panel) {
    const struct node *linear = panel->request->linear;
    data_read_filters(linear->operands[PRODUCT_RIGHT]->weight.data, linear->product.right_is_kn, panel->first,
                      panel->count, panel->filters);
    for (int64_t i = 0; i < panel->count; i++) {
        const float *filter = panel->filters + i * panel->channels;
        if (!find_plain_scale(filter, panel->channels, panel->request->type, &panel->plain_scales[i]))
            return false;
        /* In units of that scale, so that no square overflows. */
        float inverse = isnormal(panel->plain_scales[i]) ? 1 / panel->plain_scales[i] : 0;
        for (int64_t place = 0; place < panel->channels; place++)
            panel->weights.values[place * panel->weights.stride + i] =
                filter[channel_at(panel, place)] * inverse;
    }
    return true;
}

/* That channel's row of `errors` comes with the sum of the later channels' errors, each times its element of
 * L, and leaves with its own errors. */
static void round_channel(struct panel *panel, int64_t place, float diagonal, float step) {
    /* Adding this and taking it away again rounds to the nearest integer. */
    const float rounder = 0x1.8p23f;
    const float highest = (float)type_largest_integer(panel->request->type);
    const float lowest = panel->request->type == ORK_I4 ? -highest - 1 : -highest;
    const float *restrict weights = panel->weights.values + place * panel->weights.stride;
    float *restrict errors = panel->errors.values + place * panel->errors.stride;
    int8_t *restrict levels = panel->levels + place * panel->count;
    float *restrict losses = panel->losses;
    for (int64_t i = 0, count = panel->count; i < count; i++) {
        float wanted = weights[i] + errors[i] * (1 / diagonal);
        float level = wanted * (1 / step) + rounder - rounder;
        level = level > lowest ? level : lowest;
        level = level < highest ? level : highest;
        float miss = (wanted - level * step) * diagonal;
        losses[i] += miss * miss;
        errors[i] = weights[i] - level * step;
        levels[i] = (int8_t)level;
    }
}

static void round_block(struct panel *panel, int64_t start, int64_t end, float step) {
    struct matrix factor = panel->request->hessian->factor;
    int64_t after = panel->channels - end;
    if (after)
        blas_multiply(panel->blas, 1, matrix_transposed(matrix_part(factor, end, after, start, end - start)),
                      matrix_part(panel->errors, end, after, 0, panel->count), 0,
                      matrix_part(panel->errors, start, end - start, 0, panel->count));
    for (int64_t place = end; place-- > start;) {
        int64_t done = end - place - 1;
        if (done)
            blas_add_rows(panel->blas, matrix_part(panel->errors, place + 1, done, 0, panel->count),
                          matrix_part(factor, place + 1, done, place, 1),
                          panel->errors.values + place * panel->errors.stride);
        round_channel(panel, place, factor.values[place * (factor.stride + 1)], step);
    }
}

/* With each filter's plain scale times `step`. */
static void round_panel(struct panel *panel, float step) {
    memset(panel->losses, 0, sizeof panel->losses);
    memset(panel->errors.values, 0, panel->channels * panel->count * sizeof(float));
    if (!panel->request->hessian) {
        for (int64_t place = 0; place < panel->channels; place++) round_channel(panel, place, 1, step);
        return;
    }
    for (int64_t end = panel->channels; end > 0; end -= BLOCK_CHANNELS)
        round_block(panel, max_i64(0, end - BLOCK_CHANNELS), end, step);
}

static void keep_filter(const struct panel *panel, int64_t index, float step, int8_t *levels, float *scales) {
    int64_t filter = panel->first + index;
    float scale = panel->plain_scales[index] * step;
    scales[filter] = isnormal(scale) ? scale : 0;
    for (int64_t place = 0; place < panel->channels; place++)
        levels[filter * panel->channels + channel_at(panel, place)] =
            panel->levels[place * panel->count + index];
}

static void round_with_best_scales(struct panel *panel, int8_t *levels, float *scales) {
    const struct rounding_request *request = panel->request;
    bool spreads = request->type == ORK_I4 && request->hessian;
    size_t tries = spreads && request->tries_scales ? COUNT_OF(scale_shares) : 1;
    for (size_t try = 0; try < tries; try++) {
        float step = spreads ? scale_shares[try] : 1;
        round_panel(panel, step);
        for (int64_t i = 0; i < panel->count; i++) {
            if (try > 0 && !(panel->losses[i] < panel->least_losses[i])) continue;
            panel->least_losses[i] = panel->losses[i];
            keep_filter(panel, i, step, levels, scales);
        }
    }
}

static bool round_filters(const struct blas *blas, const struct rounding_request *request,
                          const struct level_data *rounded, float *scales) {
    int64_t filters = rounded->data.shape[0];
    int64_t channels = rounded->data.shape[1];
    int64_t room = min_i64(PANEL_FILTERS, filters) * channels;
    struct pool scratch = {0};
    struct panel panel = {.blas = blas, .request = request, .channels = channels};
    panel.filters = POOL_ARRAY(&scratch, float, room);
    panel.levels = POOL_ARRAY(&scratch, int8_t, room);
    float *weights = POOL_ARRAY(&scratch, float, room);
    float *errors = POOL_ARRAY(&scratch, float, room);
    bool is_finite = true;
    for (; is_finite && panel.first < filters; panel.first += PANEL_FILTERS) {
        panel.count = min_i64(PANEL_FILTERS, filters - panel.first);
        panel.weights = matrix_of(weights, channels, panel.count);
        panel.errors = matrix_of(errors, channels, panel.count);
        is_finite = load_panel(&panel);
        if (is_finite) round_with_best_scales(&panel, rounded->levels, scales);
    }
    pool_free(&scratch);
    return is_finite;
}

const struct tensor_data *round_weight(struct pool *pool, const struct run_context *context,
                                       const struct rounding_request *request) {
    const struct node *weight = request->linear->operands[PRODUCT_RIGHT];
    const struct tensor_data *floats = weight->weight.data;
    bool is_kn = request->linear->product.right_is_kn;
    float *scales = POOL_ARRAY(pool, float, floats->shape[is_kn]);
    struct level_data *rounded = POOL_NEW(pool, struct level_data);
    rounded->data = (struct tensor_data){.name = floats->name,
                                         .rank = 2,
                                         .shape = {floats->shape[is_kn], floats->shape[!is_kn]},
                                         .read = read_levels,
                                         .row_scales = scales,
                                         .level_type = request->type};
    rounded->levels = disk_array(pool, data_count(floats), context->diag);
    if (!rounded->levels) return NULL;
    if (round_filters(context->blas, request, rounded, scales)) return &rounded->data;
    diag_error(context->diag, weight->span,
               "cannot round '%s': it has a value that is infinite or not a number", floats->name);
    return NULL;
}

void put_away_levels(const struct tensor_data *rounded) {
    disk_array_put_away(((const struct level_data *)rounded)->levels, data_count(rounded));
}
