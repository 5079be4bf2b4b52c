/* CORE: the products and their sums. Each output pixel becomes a row of steps in the weights' own order, so
 * that every convolution but the depthwise one is a product of matrices. */
#include "npu/rk3588/sim/cbuf.h"

struct sim_product {
    struct sim_core *core;
    struct sim_operands in;
    enum sim_element element;
    bool pairs, padding_reported;
    int64_t whole_groups, groups; /* Of channels. */
    int64_t group_bytes, group_steps, step_bytes;
    int64_t slab_steps; /* A group's, or fewer where each tap has only one short group, as an image's does. */
    int64_t last_bytes, last_stored_bytes; /* Of a last, short group: in a pixel, and in a filter. */
    int64_t row_bytes, filter_bytes;
    int64_t row_sums[SIM_CHUNK];
};

/* Each group is written whole, so a short slab's spare steps land where the next tap's will replace them. */
static void widen_tap(const struct sim_product *product, const uint8_t *input, uint8_t *to) {
    const struct sim_loops *loops = product->core->loops;
    int64_t group_pitch = product->in.taps * product->slab_steps * product->step_bytes;
    if (input && product->in.taps == 1) {
        loops->widen(product->element, input, product->whole_groups, to);
    } else {
        for (int64_t group = 0; group < product->whole_groups; group++)
            loops->widen(product->element, input ? input + group * product->group_bytes : product->in.padding,
                         1, to + group * group_pitch);
    }
    if (product->whole_groups == product->groups) return;
    uint8_t last[SIM_GROUP_BYTES] = {0};
    memcpy(last, input ? input + product->whole_groups * product->group_bytes : product->in.padding,
           product->last_bytes);
    loops->widen(product->element, last, 1, to + product->whole_groups * group_pitch);
}

static void sum_rows(struct sim_product *product, int64_t count) {
    int64_t bytes = product->groups * product->in.taps * product->slab_steps * product->step_bytes;
    for (int64_t i = 0; i < count; i++)
        product->row_sums[i] = sim_sum_row(product->core->rows + i * product->row_bytes, bytes);
}

static void widen_rows(struct sim_product *product, int64_t count) {
    const uint8_t *inputs[SIM_CHUNK];
    for (int64_t tap = 0; tap < product->in.taps; tap++) {
        uint8_t *slab = product->core->rows + tap * product->slab_steps * product->step_bytes;
        rk3588_sim_tap_inputs(&product->in, tap, inputs);
        for (int64_t i = 0; i < count; i++) widen_tap(product, inputs[i], slab + i * product->row_bytes);
    }
    if (rk3588_offsets_weights(&product->core->task)) sum_rows(product, count);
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
    const struct sim_loops *loops = product->core->loops;
    uint8_t *panel = (uint8_t *)product->core->panel;
    int64_t whole_slabs = product->whole_groups * product->in.taps;
    int64_t stride = strip->group_filters * product->group_bytes;
    int64_t done = strip->count == SIM_STRIP ? MAX(0, MIN(count, whole_slabs - first)) : 0;
    if (done)
        loops->pack(product->element, strip->group + first * stride + strip->first * product->group_bytes,
                    stride, done, panel);
    for (; done < count; done++) {
        uint8_t padded[SIM_STRIP * SIM_GROUP_BYTES] = {0};
        int64_t slab = first + done;
        int64_t whole = MIN(slab, whole_slabs);
        int64_t bytes = slab < whole_slabs ? product->group_bytes : product->last_stored_bytes;
        const uint8_t *from =
            strip->group + whole * stride + ((slab - whole) * strip->group_filters + strip->first) * bytes;
        for (int64_t i = 0; i < strip->count; i++)
            memcpy(padded + i * product->group_bytes, from + i * bytes, bytes);
        loops->pack(product->element, padded, 0, 1,
                    panel + done * product->slab_steps * SIM_STRIP * product->step_bytes);
    }
}

/* The chip rounds each slab's sum to fp32, and adds those in fp32. */
static void add_float_slabs(const struct sim_product *product, const double *rows, size_t pitch,
                            int64_t count, int64_t slabs) {
    struct sim_core *core = product->core;
    for (int64_t step = 0; step < slabs * product->slab_steps; step += product->slab_steps)
        core->loops->multiply_floats(rows + step, pitch, count, core->panel + step * SIM_STRIP,
                                     product->slab_steps, core->dpu.values.real);
}

static void multiply_strip(const struct sim_product *product, const struct sim_strip *strip, int64_t count) {
    struct sim_core *core = product->core;
    int64_t slabs = product->groups * product->in.taps;
    int64_t at_once = (SIM_PANEL_STEPS - product->group_steps) / product->slab_steps + 1;
    size_t pitch = product->row_bytes / product->step_bytes;
    for (int64_t first = 0; first < slabs; first += at_once) {
        int64_t taken = MIN(at_once, slabs - first);
        int64_t steps = taken * product->slab_steps;
        const void *rows = core->rows + first * product->slab_steps * product->step_bytes;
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
    if (wide) sim_saturate_sums(core);
    sim_clear_spare_channels(core, strip.count);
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

/* A row whose own values are not finite is lost anyway; one that only its padding spoils is a fault. */
static void check_padding(struct sim_product *product, int64_t first_pixel, int64_t count) {
    if (!rk3588_is_float(product->in.type) || product->in.taps != 1) return;
    int64_t end = product->groups * product->group_steps;
    int64_t last = end - product->group_steps;
    int64_t padded = -1;
    for (int64_t i = 0; i < count && !product->padding_reported; i++) {
        const double *row = (const void *)(product->core->rows + i * product->row_bytes);
        int64_t channel = sim_first_not_finite(row, last, end);
        if (channel == end || channel == last || sim_first_not_finite(row, 0, last) < last) continue;
        if (padded < 0) padded = first_padded_step(product);
        if (padded == 0 || channel < last + padded) continue;
        product->padding_reported = true;
        rk3588_report(&product->core->checker, RULE_FINITE_PADDING, NPU_RISKY, CNA_FEATURE_BASE_ADDR,
                      "channel %" PRId64 " of pixel %" PRId64
                      " only pads the row, but is not finite, and so spoils it",
                      channel, first_pixel + i);
    }
}

/* CLIP_TRUNCATE shifts the sums before the DPU adds a bias. */
static void truncate_sums(struct sim_core *core) {
    int shift = (int)rk3588_get(&core->task.regs, CORE_CLIP_TRUNCATE);
    if (shift == 0) return;
    struct sim_rescaling rescaling =
        sim_rescaling(1, 0, shift, rk3588_get(&core->task.regs, CORE_ROUND_TYPE));
    core->loops->rescale(&rescaling, core->dpu.values.whole, core->dpu.pixel_count);
}

static void plan_product(struct sim_core *core, struct sim_product *product) {
    static const uint8_t elements[RK3588_PRECISION_COUNT] = {
        [RK3588_INT4] = SIM_INT4, [RK3588_INT8] = SIM_INT8, [RK3588_INT16] = SIM_INT16,
        [RK3588_FP16] = SIM_FP16, [RK3588_BF16] = SIM_BF16, [RK3588_TF32] = SIM_TF32};
    const struct sim_operands *in = &product->in;
    int64_t group = rk3588_channel_group(in->type);
    product->core = core;
    product->element = elements[in->type];
    product->pairs = sim_multiplies_pairs(product->element);
    product->padding_reported = false;
    product->whole_groups = in->channels / group;
    product->groups = rk3588_divide_up(in->channels, group);
    product->group_bytes = group * in->bits / 8;
    product->last_bytes = in->channels % group * in->bits / 8;
    product->last_stored_bytes = (in->stored_channels - product->whole_groups * group) * in->bits / 8;
    product->group_steps = product->pairs ? group / 2 : group;
    product->step_bytes = product->pairs ? sizeof(int32_t) : sizeof(double);
    product->slab_steps = product->group_steps;
    if (in->taps > 1 && in->stored_channels < group)
        product->slab_steps = rk3588_divide_up(in->stored_channels * product->group_steps, group);
    int64_t steps = (product->groups * in->taps - 1) * product->slab_steps + product->group_steps;
    product->row_bytes = sim_row_pitch(steps * product->step_bytes);
    product->filter_bytes = rk3588_filter_bytes(&core->task.regs);
}

void rk3588_sim_run_convolution(struct sim_core *core) {
    const struct rk3588_regs *regs = &core->task.regs;
    struct sim_product product;
    rk3588_sim_load_operands(core, &product.in);
    plan_product(core, &product);
    rk3588_sim_dpu_start(core);
    bool depthwise = rk3588_is_depthwise(regs);
    int64_t pixels = rk3588_dpu_pixels(regs);
    int64_t chunk = depthwise ? SIM_CHUNK : sim_chunk_rows(product.row_bytes);
    for (int64_t first = 0; first < pixels; first += chunk) {
        int64_t count = MIN(chunk, pixels - first);
        rk3588_sim_dpu_select(core, first, count);
        if (!depthwise) {
            widen_rows(&product, count);
            check_padding(&product, first, count);
        }
        for (int64_t channel = 0; channel < rk3588_get_size(regs, DPU_CHANNEL); channel += SIM_STRIP) {
            if (depthwise)
                rk3588_sim_sum_depthwise(core, &product.in, channel);
            else
                sum_strip(&product, channel, count);
            truncate_sums(core);
            rk3588_sim_dpu_finish(core, channel);
        }
    }
}
