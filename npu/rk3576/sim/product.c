/* Every convolution but the depthwise one, as a product of matrices. The inputs of each output pixel are
 * gathered into a row, in the weights' own order. A slab is 32 elements of such a row, or of a filter. */
#include "base/numbers.h"
#include "npu/rk3576/sim/core.h"

#include <inttypes.h>

enum { SLAB_ELEMENTS = 32, MOST_SLAB_BYTES = 2 * SLAB_ELEMENTS };

struct rk3576_product {
    struct rk3576_sim_core *core;
    const struct rk3576_shape *shape;
    enum sim_element element; /* Of the input. */
    bool floating, padding_reported;
    uint8_t padding;
    int64_t slabs, slab_bytes;
    int64_t slab_steps, step_bytes, row_pitch; /* Once it is widened. */
    /* A run of weights is a slab, but in image and floatconv tasks. There it is filled up to whole slabs. */
    int64_t run_bytes, slabs_in_run;
    int32_t row_sums[SIM_CHUNK];
};

static struct rk3576_product plan_product(struct rk3576_sim_core *core) {
    const struct rk3576_shape *shape = &core->task.shape;
    struct rk3576_product product = {.core = core,
                                     .shape = shape,
                                     .floating = rk3576_reads_floats(shape->kind),
                                     .run_bytes = rk3576_run_bytes(shape)};
    if (product.floating) {
        product.element =
            rk3576_get(&core->task.regs, CORE_PROC_PRECISION) == RK3576_BF16 ? SIM_BF16 : SIM_FP16;
        product.slab_bytes = SLAB_ELEMENTS * sizeof(uint16_t);
        product.slab_steps = SLAB_ELEMENTS;
        product.step_bytes = sizeof(double);
    } else {
        product.element = SIM_INT8;
        product.padding = (uint8_t)rk3576_get(&core->task.regs, CNA_PAD_VALUE);
        product.slab_bytes = SLAB_ELEMENTS;
        product.slab_steps = SLAB_ELEMENTS / 2;
        product.step_bytes = sizeof(int32_t);
    }
    product.slabs_in_run = divide_up(product.run_bytes, product.slab_bytes);
    product.slabs = rk3576_bytes_of_filter(shape) / product.run_bytes * product.slabs_in_run;
    product.row_pitch = sim_row_pitch(product.slabs * product.slab_steps * product.step_bytes);
    return product;
}

/* `pixel` is NULL in the padding. */
static void gather_cube_tap(const struct rk3576_product *product, const uint8_t *pixel, uint8_t *to) {
    const struct npu_axis surfaces = product->core->streams[RK3576_STREAM_INPUT].extent.region.surfaces;
    int64_t atoms_in_group =
        product->shape->kind == RK3576_FLOATCONV ? 2 : product->slab_bytes / NPU_ATOM_BYTES;
    int64_t group_pitch = rk3576_taps(product->shape) * product->slab_bytes;
    for (int64_t first = 0; first < surfaces.count; first += atoms_in_group, to += group_pitch) {
        if (!pixel) memset(to, product->padding, atoms_in_group * NPU_ATOM_BYTES);
        for (int64_t atom = 0; pixel && atom < atoms_in_group; atom++)
            memcpy(to + atom * NPU_ATOM_BYTES,
                   pixel + (first + atom) * surfaces.group_stride * NPU_ATOM_BYTES, NPU_ATOM_BYTES);
    }
}

static void gather_row(const struct rk3576_product *product, int64_t output_pixel) {
    struct rk3576_sim_core *core = product->core;
    const struct rk3576_shape *shape = product->shape;
    const uint8_t *origin = core->streams[RK3576_STREAM_INPUT].origin;
    struct rk3576_sim_corner corner = rk3576_sim_corner_of(shape, output_pixel);
    bool is_image = shape->kind == RK3576_IMAGE;
    int64_t pixel_bytes = is_image ? shape->input.channels : NPU_ATOM_BYTES;
    for (int64_t row = 0; row < shape->y.size; row++) {
        for (int64_t column = 0; column < shape->x.size; column++) {
            int64_t y = corner.top + row;
            int64_t x = corner.left + column;
            const uint8_t *pixel = rk3576_sim_is_inside(shape->input, y, x)
                                       ? origin + core->line_offsets[y] + x * pixel_bytes
                                       : NULL;
            if (!is_image) {
                gather_cube_tap(product, pixel,
                                core->gathered + (row * shape->x.size + column) * product->slab_bytes);
                continue;
            }
            uint8_t *to = core->gathered + row * product->slabs_in_run * product->slab_bytes +
                          column * RK3576_IMAGE_PIXEL_BYTES;
            for (int64_t i = 0; i < pixel_bytes; i++) to[i] = pixel ? pixel[i] : product->padding;
        }
    }
}

static void widen_rows(struct rk3576_product *product, int64_t first_pixel, int64_t count) {
    struct rk3576_sim_core *core = product->core;
    for (int64_t i = 0; i < count; i++) {
        uint8_t *row = core->rows + i * product->row_pitch;
        gather_row(product, first_pixel + i);
        core->loops->widen(product->element, core->gathered, product->slabs, row);
        if (!product->floating)
            product->row_sums[i] =
                sim_sum_row(row, product->slabs * product->slab_steps * product->step_bytes);
    }
}

/* Brings `count` slabs of a strip of filters into the panel. */
static void pack_slabs(const struct rk3576_product *product, int64_t first_filter, int64_t first_slab,
                       int64_t count) {
    struct rk3576_sim_core *core = product->core;
    int64_t group = rk3576_filter_group(product->shape->kind);
    int64_t run_bytes = product->run_bytes;
    int64_t stride = group * run_bytes;
    const uint8_t *runs = core->streams[RK3576_STREAM_WEIGHTS].origin +
                          first_filter / group * (product->slabs / product->slabs_in_run) * stride +
                          first_filter % group * run_bytes;
    if (product->shape->kind == RK3576_W4) {
        core->loops->pack_int4_as_doubles(runs + first_slab * stride, count, core->panel);
        return;
    }
    if (run_bytes == product->slab_bytes) {
        core->loops->pack(product->element, runs + first_slab * stride, stride, count, core->panel);
        return;
    }
    uint8_t *panel = (uint8_t *)core->panel;
    for (int64_t slab = first_slab; slab < first_slab + count; slab++) {
        uint8_t filled[SIM_STRIP * MOST_SLAB_BYTES] = {0};
        int64_t within = slab % product->slabs_in_run * product->slab_bytes;
        const uint8_t *from = runs + slab / product->slabs_in_run * stride + within;
        for (int64_t i = 0; i < SIM_STRIP; i++)
            memcpy(filled + i * product->slab_bytes, from + i * run_bytes,
                   MIN(product->slab_bytes, run_bytes - within));
        core->loops->pack(product->element, filled, 0, 1, panel);
        panel += product->slab_steps * SIM_STRIP * product->step_bytes;
    }
}

/* Each slab's float sum is rounded to fp32, and those are added in fp32. */
static void multiply_strip(const struct rk3576_product *product, struct rk3576_sim_strip strip) {
    struct rk3576_sim_core *core = product->core;
    int64_t at_once = SIM_PANEL_STEPS / product->slab_steps;
    size_t pitch = product->row_pitch / product->step_bytes;
    const void *panel = core->panel;
    memset(&core->values, 0, strip.pixel_count * SIM_STRIP * sizeof *core->values.whole);
    for (int64_t first = 0; first < product->slabs; first += at_once) {
        int64_t slabs = MIN(at_once, product->slabs - first);
        int64_t steps = slabs * product->slab_steps;
        const void *rows = core->rows + first * product->slab_steps * product->step_bytes;
        pack_slabs(product, strip.first_channel, first, slabs);
        if (!product->floating)
            core->loops->multiply_pairs(rows, pitch, strip.pixel_count, panel, steps, core->values.whole);
        for (int64_t step = 0; product->floating && step < steps; step += SLAB_ELEMENTS)
            core->loops->multiply_floats((const double *)rows + step, pitch, strip.pixel_count,
                                         core->panel + step * SIM_STRIP, SLAB_ELEMENTS, core->values.real);
    }
}

/* To add an offset to each weight of a filter is to add it once for each count of the row. */
static void offset_weights(const struct rk3576_product *product, struct rk3576_sim_strip strip) {
    struct rk3576_sim_core *core = product->core;
    const uint8_t *records = core->streams[RK3576_STREAM_RECORDS].origin;
    for (int filter = 0; filter < SIM_STRIP; filter++) {
        int64_t offset =
            rk3576_read_record(product->shape->kind, records, strip.first_channel + filter).weight_offset;
        for (int64_t i = 0; offset && i < strip.pixel_count; i++) {
            int32_t *sum = &core->values.whole[i * SIM_STRIP + filter];
            *sum = sim_saturate32(*sum + offset * product->row_sums[i]);
        }
    }
}

/* The first channel of the last slab from which on every weight is 0, and so only pads the row. */
static int64_t first_padded_channel(const struct rk3576_product *product) {
    int64_t used = 0;
    for (int64_t filter = 0; filter < product->shape->output.channels && used < SLAB_ELEMENTS;
         filter += SIM_STRIP) {
        pack_slabs(product, filter, product->slabs - 1, 1);
        for (int64_t i = used * SIM_STRIP; i < SLAB_ELEMENTS * SIM_STRIP; i++)
            if (product->core->panel[i] != 0) used = i / SIM_STRIP + 1;
    }
    return (product->slabs - 1) * SLAB_ELEMENTS + (used ? used : SLAB_ELEMENTS);
}

/* A row whose own values are not finite is lost anyway; one that only its padding spoils is a fault. */
static void check_padding(struct rk3576_product *product, int64_t first_pixel, int64_t count) {
    if (!product->floating || rk3576_taps(product->shape) != 1) return;
    int64_t end = product->slabs * SLAB_ELEMENTS;
    int64_t padded = -1;
    for (int64_t i = 0; i < count && !product->padding_reported; i++) {
        const double *row = (const void *)(product->core->rows + i * product->row_pitch);
        if (sim_first_not_finite(row, end - SLAB_ELEMENTS, end) == end) continue;
        if (padded < 0) padded = first_padded_channel(product);
        int64_t channel = sim_first_not_finite(row, 0, end);
        product->padding_reported = channel >= padded;
        if (product->padding_reported)
            rk3576_report(&product->core->checker, RK3576_RULE_FINITE_PADDING, NPU_RISKY,
                          CNA_FEATURE_BASE_ADDR,
                          "channel %" PRId64 " of pixel %" PRId64
                          " only pads the row, but is not finite, and so spoils it",
                          channel, first_pixel + i);
    }
}

void rk3576_sim_run_product(struct rk3576_sim_core *core) {
    struct rk3576_product product = plan_product(core);
    struct rk3576_cube output = core->task.shape.output;
    int64_t chunk = sim_chunk_rows(product.row_pitch);
    /* No row writes the bytes that only fill a slab. */
    memset(core->gathered, 0, product.slabs * product.slab_bytes);
    for (int64_t first = 0; first < rk3576_plane(output); first += chunk) {
        int64_t count = MIN(chunk, rk3576_plane(output) - first);
        widen_rows(&product, first, count);
        check_padding(&product, first, count);
        for (int64_t channel = 0; channel < output.channels; channel += SIM_STRIP) {
            struct rk3576_sim_strip strip = {channel, first, count};
            multiply_strip(&product, strip);
            if (!product.floating) offset_weights(&product, strip);
            rk3576_sim_finish_strip(core, strip);
        }
    }
}
