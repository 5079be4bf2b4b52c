/* CORE: the products and their sums. Each output pixel becomes a row of steps in the weights' own order, so
 * that every convolution but the depthwise one is a product of matrices. */
#include "npu/rk3588/sim/cbuf.h"

#include <math.h>

enum { MOST_GROUP_BYTES = 64 }; /* Of a channel group, which is widest for 16-bit types. */

struct sim_product {
    struct sim_core *core;
    struct sim_operands in;
    bool pairs, padding_reported;
    int64_t whole_groups, groups; /* Of channels. */
    int64_t group_bytes, group_steps, step_bytes;
    int64_t last_bytes, last_stored_bytes; /* Of a last, short group: in a pixel, and in a filter. */
    int64_t row_bytes, filter_bytes;
    uint8_t padding[MOST_GROUP_BYTES];
    int64_t row_sums[SIM_CHUNK];
};

/* A channel group of the padding that surrounds the feature. */
static void fill_padding(const struct rk3588_regs *regs, enum rk3588_precision type,
                         uint8_t padding[MOST_GROUP_BYTES]) {
    enum { DEPTHWISE_QUIRK_CHANNELS = 32 };
    uint32_t value = type == RK3588_BF16 || type == RK3588_TF32 ? 0 : rk3588_get(regs, CNA_PAD_VALUE);
    if (type == RK3588_INT4) value = (value & 0xf) * 0x11;
    /* A depthwise task reads the second byte for the odd int8 channels in the first half of a group. */
    int two_byte_end = rk3588_is_depthwise(regs) ? DEPTHWISE_QUIRK_CHANNELS : 0;
    if (rk3588_precision_bits(type) == 16) two_byte_end = MOST_GROUP_BYTES;
    for (int i = 0; i < MOST_GROUP_BYTES; i++)
        padding[i] = (uint8_t)(i % 2 && i < two_byte_end ? value >> 8 : value);
}

static void widen_tap(const struct sim_product *product, const uint8_t *input, uint8_t *to) {
    const struct rk3588_sim_loops *loops = product->core->loops;
    int64_t slab_bytes = product->group_steps * product->step_bytes;
    int64_t group = 0;
    if (input && product->in.taps == 1) {
        group = product->whole_groups;
        loops->widen(product->in.type, input, group, to);
    }
    for (; group < product->groups; group++) {
        uint8_t whole[MOST_GROUP_BYTES] = {0};
        memcpy(whole, input ? input + group * product->group_bytes : product->padding,
               group < product->whole_groups ? product->group_bytes : product->last_bytes);
        loops->widen(product->in.type, whole, 1, to + group * product->in.taps * slab_bytes);
    }
}

static void widen_rows(struct sim_product *product, int64_t first_pixel, int64_t count) {
    int64_t slab_bytes = product->group_steps * product->step_bytes;
    bool sums = rk3588_offsets_weights(&product->core->task);
    for (int64_t i = 0; i < count; i++) {
        uint8_t *row = product->core->rows + i * product->row_bytes;
        for (int64_t tap = 0; tap < product->in.taps; tap++)
            widen_tap(product, rk3588_sim_tap_input(&product->in, first_pixel + i, tap),
                      row + tap * slab_bytes);
        int32_t sum = 0;
        for (int64_t at = 0; sums && at < product->groups * product->in.taps * slab_bytes;
             at += sizeof(int16_t)) {
            int16_t value;
            memcpy(&value, row + at, sizeof value);
            sum += value;
        }
        product->row_sums[i] = sum;
    }
}

/* Where a strip of filters lies in its group. The last group of filters, and of channels, is stored unpadded.
 */
struct sim_strip {
    const uint8_t *group;
    int64_t group_filters, first, count;
};

static struct sim_strip find_strip(const struct sim_product *product, int64_t first_filter) {
    int64_t size = rk3588_filter_group(product->in.type);
    int64_t start = first_filter - first_filter % size;
    return (struct sim_strip){.group = sim_filter_group(&product->in, start * product->filter_bytes),
                              .group_filters = MIN(size, product->in.filters - start),
                              .first = first_filter - start,
                              .count = MIN(SIM_STRIP, product->in.filters - first_filter)};
}

/* A slab is one channel group at one tap. */
static void pack_slabs(const struct sim_product *product, const struct sim_strip *strip, int64_t first,
                       int64_t count) {
    const struct rk3588_sim_loops *loops = product->core->loops;
    uint8_t *panel = (uint8_t *)product->core->panel;
    int64_t whole_slabs = product->whole_groups * product->in.taps;
    int64_t stride = strip->group_filters * product->group_bytes;
    int64_t done = strip->count == SIM_STRIP ? MAX(0, MIN(count, whole_slabs - first)) : 0;
    if (done)
        loops->pack(product->in.type, strip->group + first * stride + strip->first * product->group_bytes,
                    stride, done, panel);
    for (; done < count; done++) {
        uint8_t padded[SIM_STRIP * MOST_GROUP_BYTES] = {0};
        int64_t slab = first + done;
        int64_t whole = MIN(slab, whole_slabs);
        int64_t bytes = slab < whole_slabs ? product->group_bytes : product->last_stored_bytes;
        const uint8_t *from =
            strip->group + whole * stride + ((slab - whole) * strip->group_filters + strip->first) * bytes;
        for (int64_t i = 0; i < strip->count; i++)
            memcpy(padded + i * product->group_bytes, from + i * bytes, bytes);
        loops->pack(product->in.type, padded, 0, 1,
                    panel + done * product->group_steps * SIM_STRIP * product->step_bytes);
    }
}

/* The chip rounds each slab's sum to fp32, and adds those in fp32. */
static void add_float_slabs(const struct sim_product *product, const double *rows, size_t pitch,
                            int64_t count, int64_t slabs) {
    struct sim_core *core = product->core;
    for (int64_t step = 0; step < slabs * product->group_steps; step += product->group_steps)
        core->loops->multiply_floats(rows + step, pitch, count, core->panel + step * SIM_STRIP,
                                     product->group_steps, core->dpu.values.real);
}

static void multiply_strip(const struct sim_product *product, const struct sim_strip *strip, int64_t count) {
    struct sim_core *core = product->core;
    int64_t slabs = product->groups * product->in.taps;
    int64_t at_once = SIM_PANEL_STEPS / product->group_steps;
    size_t pitch = product->row_bytes / product->step_bytes;
    for (int64_t first = 0; first < slabs; first += at_once) {
        int64_t taken = MIN(at_once, slabs - first);
        int64_t steps = taken * product->group_steps;
        const void *rows = core->rows + first * product->group_steps * product->step_bytes;
        const void *panel = core->panel;
        pack_slabs(product, strip, first, taken);
        if (product->pairs)
            core->loops->multiply_pairs(rows, pitch, count, panel, steps, core->dpu.values.whole);
        else if (core->dpu.floating)
            add_float_slabs(product, rows, pitch, count, taken);
        else
            core->loops->multiply_doubles(rows, pitch, count, panel, steps, core->sums);
    }
}

/* Hands integer sums that were too wide for int32 to the DPU. */
static void saturate_sums(struct sim_core *core, int64_t count) {
    for (int64_t i = 0; i < count * SIM_STRIP; i++)
        core->dpu.values.whole[i] = sim_saturate((int64_t)core->sums[i], INT32_MIN, INT32_MAX);
}

/* Channels from `channels` on have no filter. They are 0, even in a row that is not finite. */
static void clear_spare_channels(struct sim_core *core, int64_t count, int64_t channels) {
    for (int64_t pixel = 0; pixel < count; pixel++)
        for (int64_t i = channels; i < SIM_STRIP; i++) core->dpu.values.whole[pixel * SIM_STRIP + i] = 0;
}

static void offset_weights(const struct sim_product *product, int64_t first_filter, int64_t filters,
                           int64_t count) {
    int32_t *sums = product->core->dpu.values.whole;
    for (int64_t filter = 0; filter < filters; filter++) {
        int64_t offset = rk3588_sim_weight_offset(product->core, first_filter + filter);
        for (int64_t i = 0; offset && i < count; i++) {
            int32_t *sum = &sums[i * SIM_STRIP + filter];
            *sum = sim_saturate(*sum + offset * product->row_sums[i], INT32_MIN, INT32_MAX);
        }
    }
}

static void sum_strip(const struct sim_product *product, int64_t first_filter, int64_t count) {
    struct sim_core *core = product->core;
    bool wide = product->in.type == RK3588_INT16;
    memset(&core->dpu.values, 0, count * SIM_STRIP * sizeof *core->dpu.values.whole);
    if (first_filter >= product->in.filters) return;
    struct sim_strip strip = find_strip(product, first_filter);
    if (wide) memset(core->sums, 0, count * SIM_STRIP * sizeof *core->sums);
    multiply_strip(product, &strip, count);
    if (wide) saturate_sums(core, count);
    clear_spare_channels(core, count, strip.count);
    if (rk3588_offsets_weights(&core->task)) offset_weights(product, first_filter, strip.count, count);
}

/* The first step of the last slab from which on every weight is 0. */
static int64_t first_padded_step(const struct sim_product *product) {
    int64_t first = 0;
    for (int64_t filter = 0; filter < product->in.filters && first < product->group_steps;
         filter += SIM_STRIP) {
        struct sim_strip strip = find_strip(product, filter);
        pack_slabs(product, &strip, product->groups - 1, 1);
        for (int64_t i = first * SIM_STRIP; i < product->group_steps * SIM_STRIP; i++)
            if (product->core->panel[i] != 0) first = i / SIM_STRIP + 1;
    }
    return first;
}

static int64_t first_not_finite(const double *row, int64_t first, int64_t end) {
    while (first < end && isfinite(row[first])) first++;
    return first;
}

/* A row whose own values are not finite is lost anyway; one that only its padding spoils is a fault. */
static void check_padding(struct sim_product *product, int64_t first_pixel, int64_t count) {
    if (!rk3588_is_float(product->in.type) || product->in.taps != 1) return;
    int64_t end = product->groups * product->group_steps;
    int64_t last = end - product->group_steps;
    int64_t padded = -1;
    for (int64_t i = 0; i < count && !product->padding_reported; i++) {
        const double *row = (const void *)(product->core->rows + i * product->row_bytes);
        int64_t channel = first_not_finite(row, last, end);
        if (channel == end || channel == last || first_not_finite(row, 0, last) < last) continue;
        if (padded < 0) padded = first_padded_step(product);
        if (padded == 0 || channel < last + padded) continue;
        product->padding_reported = true;
        rk3588_report(&product->core->checker, RULE_FINITE_PADDING, RK3588_RISKY, CNA_FEATURE_BASE_ADDR,
                      "channel %" PRId64 " of pixel %" PRId64
                      " only pads the row, but is not finite, and so spoils it",
                      channel, first_pixel + i);
    }
}

static void sum_depthwise_strip(const struct sim_product *product, int64_t first_channel) {
    const struct sim_operands *in = &product->in;
    struct sim_core *core = product->core;
    int64_t size = in->bits / 8;
    int64_t group = MOST_GROUP_BYTES / size;
    int64_t start = first_channel - first_channel % group;
    int64_t channels = MAX(0, MIN(SIM_STRIP, in->channels - first_channel));
    int64_t count = core->dpu.pixel_count;
    int64_t tap_channels = MIN(group, in->stored_channels - start);
    memset(core->sums, 0, count * SIM_STRIP * sizeof *core->sums);
    memset(&core->dpu.values, 0, count * SIM_STRIP * sizeof *core->dpu.values.real);
    for (int64_t tap = 0; channels && tap < in->taps; tap++) {
        const uint8_t *filters = sim_filter_group(in, start * in->taps * size);
        double weights[SIM_STRIP];
        for (int64_t i = 0; i < channels; i++) {
            weights[i] =
                rk3588_sim_element(filters, in->type, tap * tap_channels + first_channel - start + i);
            if (rk3588_offsets_weights(&core->task))
                weights[i] += rk3588_sim_weight_offset(core, first_channel + i);
        }
        for (int64_t pixel = 0; pixel < count; pixel++) {
            const uint8_t *input = rk3588_sim_tap_input(in, core->dpu.first_pixel + pixel, tap);
            input = input ? input + first_channel * size : product->padding + (first_channel - start) * size;
            for (int64_t i = 0; i < channels; i++) {
                double term = weights[i] * rk3588_sim_element(input, in->type, i);
                if (core->dpu.floating)
                    core->dpu.values.real[pixel * SIM_STRIP + i] += (float)term;
                else
                    core->sums[pixel * SIM_STRIP + i] += term;
            }
        }
    }
    if (!core->dpu.floating) saturate_sums(core, count);
}

static void plan_product(struct sim_core *core, struct sim_product *product) {
    const struct sim_operands *in = &product->in;
    int64_t group = rk3588_channel_group(in->type);
    product->core = core;
    product->pairs = sim_multiplies_pairs(in->type);
    product->padding_reported = false;
    product->whole_groups = in->channels / group;
    product->groups = rk3588_divide_up(in->channels, group);
    product->group_bytes = group * in->bits / 8;
    product->last_bytes = in->channels % group * in->bits / 8;
    product->last_stored_bytes = (in->stored_channels - product->whole_groups * group) * in->bits / 8;
    product->group_steps = product->pairs ? group / 2 : group;
    product->step_bytes = product->pairs ? sizeof(int32_t) : sizeof(double);
    /* An odd number of cache lines keeps the rows of a tile out of each other's cache sets. */
    product->row_bytes =
        product->groups * in->taps * product->group_steps * product->step_bytes | SIM_CACHE_LINE;
    product->filter_bytes = rk3588_filter_bytes(&core->task.regs);
    fill_padding(&core->task.regs, in->type, product->padding);
}

void rk3588_sim_run_convolution(struct sim_core *core) {
    enum { TILE_ROWS = 8 }; /* The tallest tile of any build of the loops, so that few rows are left over. */
    const struct rk3588_regs *regs = &core->task.regs;
    struct sim_product product;
    rk3588_sim_load_operands(core, &product.in);
    plan_product(core, &product);
    rk3588_sim_dpu_start(core);
    bool depthwise = rk3588_is_depthwise(regs);
    int64_t pixels = rk3588_dpu_pixels(regs);
    int64_t chunk = depthwise ? SIM_CHUNK : MIN(SIM_CHUNK, SIM_ROW_BYTES / product.row_bytes);
    if (chunk > TILE_ROWS) chunk -= chunk % TILE_ROWS;
    for (int64_t first = 0; first < pixels; first += chunk) {
        int64_t count = MIN(chunk, pixels - first);
        rk3588_sim_dpu_select(core, first, count);
        if (!depthwise) {
            widen_rows(&product, first, count);
            check_padding(&product, first, count);
        }
        for (int64_t channel = 0; channel < rk3588_get_size(regs, DPU_CHANNEL); channel += SIM_STRIP) {
            if (depthwise)
                sum_depthwise_strip(&product, channel);
            else
                sum_strip(&product, channel, count);
            rk3588_sim_dpu_finish(core, channel);
        }
    }
}
