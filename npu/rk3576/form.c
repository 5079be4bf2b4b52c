/* What follows from a form: the members that its kind implies, its sizes, and the memory that it touches. */
#include "npu/rk3576/form.h"

#include "base/numbers.h"

/* A packed image's taps take four bytes each, and a row of them whole atoms. */
enum { IMAGE_TAP_BYTES = 4 };

static int64_t pixels_of(struct rk3576_cube cube) {
    return cube.width * cube.height;
}

static void keep_each_pixel(struct rk3576_form *form) {
    form->y = form->x = (struct rk3576_axis){.size = 1, .stride = 1};
    form->output.width = form->input.width;
    form->output.height = form->input.height;
    form->input_surface = form->output_surface = pixels_of(form->input);
}

void rk3576_complete(struct rk3576_form *form) {
    enum rk3576_kind kind = form->kind;
    if (kind == RK3576_FLOAT) form->input.width = 1;
    if (kind == RK3576_W4) form->input.height = 1;
    if (kind == RK3576_LOAD) form->input = (struct rk3576_cube){1, 1, NPU_ATOM_BYTES};
    if (rk3576_is_float_product(kind) || kind == RK3576_COPY || kind == RK3576_LOAD) keep_each_pixel(form);
    if (kind == RK3576_DEPTHWISE || !rk3576_convolves(kind)) form->output.channels = form->input.channels;

    if (rk3576_writes_sums(kind)) form->output_surface = pixels_of(form->output);
    if (kind == RK3576_FLOAT) form->input_surface = form->output_surface = 1;
    if (rk3576_writes_sums(kind) || kind == RK3576_LOAD)
        form->converter = (struct rk3576_converter){.scale = 1};
    if (rk3576_reads_floats(kind) || kind == RK3576_IMAGE) form->pad_value = 0;
    if (kind == RK3576_MAX_POOL) form->pad_value = INT8_MIN;
    if (kind != RK3576_CONV && kind != RK3576_DEPTHWISE) form->lookup.on = false;
}

static int64_t input_pixel_bytes(const struct rk3576_form *form) {
    return form->input.channels * (rk3576_reads_floats(form->kind) ? 2 : 1);
}

int64_t rk3576_line_entries(const struct rk3576_form *form) {
    if (form->kind == RK3576_IMAGE) return form->input.width * IMAGE_TAP_BYTES / RK3576_ENTRY_BYTES + 1;
    int64_t bytes = input_pixel_bytes(form);
    bool pads_last_entry = form->kind == RK3576_DEPTHWISE && bytes % RK3576_ENTRY_BYTES == 3 * NPU_ATOM_BYTES;
    if (pads_last_entry) bytes += NPU_ATOM_BYTES;
    return divide_up(form->input.width * bytes, RK3576_ENTRY_BYTES);
}

int64_t rk3576_filter_bytes(const struct rk3576_form *form) {
    if (form->kind == RK3576_IMAGE)
        return form->y.size * round_up(form->x.size * IMAGE_TAP_BYTES, NPU_ATOM_BYTES);
    if (form->kind == RK3576_W4) return form->input.channels / 2;
    return input_pixel_bytes(form) * form->y.size * form->x.size;
}

int64_t rk3576_weight_bytes(const struct rk3576_form *form) {
    return rk3576_filter_bytes(form) * (form->kind == RK3576_DEPTHWISE ? 2 : form->output.channels);
}

enum rk3576_register rk3576_address_register(enum rk3576_kind kind, enum rk3576_stream stream) {
    enum { NONE = RK3576_REGISTER_COUNT };
    static const uint8_t of_convolution[RK3576_STREAM_COUNT] = {
        REG_CNA_FEATURE_DATA_ADDR, REG_CNA_DCOMP_ADDR0, REG_RDMA_BS_BASE_ADDR, REG_RDMA_BS_SHIFT_ADDR, NONE,
        REG_DPU_DST_BASE_ADDR};
    static const uint8_t of_dpu[RK3576_STREAM_COUNT] = {
        REG_RDMA_EW_BASE_ADDR, NONE, NONE, NONE, REG_RDMA_SRC_BASE_ADDR, REG_DPU_DST_BASE_ADDR};
    static const uint8_t of_pool[RK3576_STREAM_COUNT] = {REG_PPU_RDMA_SRC_BASE_ADDR, NONE, NONE, NONE, NONE,
                                                         REG_PPU_DST_BASE_ADDR};
    if (rk3576_convolves(kind)) return of_convolution[stream];
    if (kind == RK3576_LOAD && stream == RK3576_STREAM_INPUT) return RK3576_REGISTER_COUNT;
    return rk3576_pools(kind) ? of_pool[stream] : of_dpu[stream];
}

static struct npu_axis evenly(int64_t count, int64_t stride) {
    return (struct npu_axis){.count = count, .group = 1, .group_stride = stride, .stride = stride};
}

static struct npu_region surfaces_of(int64_t pixels, int64_t pixel_bytes, int64_t stride) {
    return (struct npu_region){.surfaces = evenly(divide_up(pixel_bytes, NPU_ATOM_BYTES), stride),
                               .lines = evenly(1, pixels),
                               .width = pixels};
}

static struct npu_region run_of(int64_t bytes) {
    int64_t atoms = divide_up(bytes, NPU_ATOM_BYTES);
    return surfaces_of(atoms, NPU_ATOM_BYTES, atoms);
}

static struct npu_region input_region(const struct rk3576_form *form) {
    int64_t pixels = pixels_of(form->input);
    if (form->kind == RK3576_IMAGE || form->kind == RK3576_FLOAT)
        return run_of(pixels * input_pixel_bytes(form));
    struct npu_region region = surfaces_of(pixels, input_pixel_bytes(form), form->input_surface);
    if (rk3576_pools(form->kind)) {
        region.lines = evenly(form->input.height, form->input_line);
        region.width = form->input.width;
    }
    return region;
}

static int64_t record_bytes(const struct rk3576_form *form) {
    int64_t each = form->kind == RK3576_DEPTHWISE ? RK3576_DEPTHWISE_RECORD_BYTES : RK3576_RECORD_BYTES;
    int64_t bytes = divide_up(form->output.channels, RK3576_CHANNELS_IN_RECORD) * each;
    return rk3576_is_float_product(form->kind) ? bytes + RK3576_BYTES_AFTER_FLOAT_RECORDS : bytes;
}

static struct npu_region region_from_zero(const struct rk3576_form *form, enum rk3576_stream stream) {
    if (stream == RK3576_STREAM_INPUT) return input_region(form);
    if (stream == RK3576_STREAM_WEIGHTS) return run_of(rk3576_weight_bytes(form));
    if (stream == RK3576_STREAM_RECORDS) return run_of(record_bytes(form));
    if (stream == RK3576_STREAM_SHIFTS) return run_of(RK3576_SHIFT_BYTES);
    int64_t pixels = pixels_of(form->output);
    if (rk3576_writes_sums(form->kind))
        return run_of(pixels * form->output.channels * (int64_t)sizeof(int32_t));
    return surfaces_of(pixels, form->output.channels, form->output_surface);
}

struct npu_region rk3576_stream_region(const struct rk3576_form *form, enum rk3576_stream stream) {
    struct npu_region region = region_from_zero(form, stream);
    region.origin = form->addresses[stream] / NPU_ATOM_BYTES;
    return region;
}
