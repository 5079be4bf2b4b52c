#include "npu/rk3576/geometry.h"

#include "base/numbers.h"

#include <string.h>

bool rk3576_register_is_enabled(uint32_t enable, enum rk3576_register reg) {
    static const uint8_t bits[RK3576_BLOCK_COUNT] = {
        [RK3576_CNA] = NPU_ENABLE_CNA,          [RK3576_CBUF] = NPU_ENABLE_CNA,
        [RK3576_CORE] = NPU_ENABLE_CORE,        [RK3576_DPU] = NPU_ENABLE_DPU,
        [RK3576_RDMA] = NPU_ENABLE_RDMA,        [RK3576_PPU] = NPU_ENABLE_PPU,
        [RK3576_PPU_RDMA] = NPU_ENABLE_PPU_RDMA};
    return enable & bits[rk3576_block_of(reg)];
}

static enum rk3576_kind kind_of_convolution(const struct rk3576_regs *regs) {
    if (rk3576_get(regs, CORE_DW_EN)) return RK3576_DEPTHWISE;
    if (rk3576_get(regs, CORE_ARGB_EN)) return RK3576_IMAGE;
    if (rk3576_get(regs, CORE_PROC_PRECISION) == RK3576_INT8)
        return rk3576_get(regs, DPU_OUT_PRECISION) == RK3576_FP32 ? RK3576_INT32 : RK3576_CONV;
    if (!rk3576_get(regs, CNA_GROUP_LINE_OFF)) return RK3576_FLOATCONV;
    return rk3576_get(regs, CNA_WEIGHT_INT4) ? RK3576_W4 : RK3576_FLOAT;
}

static struct rk3576_shape shape_of_convolution(const struct rk3576_regs *regs) {
    int64_t first_bank = rk3576_get(regs, CNA_DATA_START) / RK3576_BANK_ENTRIES;
    int64_t first_weight_bank = rk3576_get(regs, CNA_DATA_END) / RK3576_BANK_ENTRIES;
    struct rk3576_shape shape = {.kind = kind_of_convolution(regs),
                                 .input = {.width = rk3576_get_size(regs, CNA_DATAIN_WIDTH),
                                           .height = rk3576_get_size(regs, CNA_DATAIN_HEIGHT),
                                           .channels = rk3576_get_size(regs, CNA_DATAIN_CHANNEL)},
                                 .output = {.width = rk3576_get_size(regs, CORE_DATAOUT_WIDTH),
                                            .height = rk3576_get_size(regs, CORE_DATAOUT_HEIGHT),
                                            .channels = rk3576_get_size(regs, CORE_DATAOUT_CHANNEL)},
                                 .y = {.size = rk3576_get_size(regs, CNA_WEIGHT_HEIGHT),
                                       .stride = rk3576_get(regs, CNA_CONV_Y_STRIDE),
                                       .pad_before = rk3576_get(regs, CNA_PAD_TOP),
                                       .pad_after = rk3576_get(regs, CNA_PAD_BOTTOM)},
                                 .x = {.size = rk3576_get_size(regs, CNA_WEIGHT_WIDTH),
                                       .stride = rk3576_get(regs, CNA_CONV_X_STRIDE),
                                       .pad_before = rk3576_get(regs, CNA_PAD_LEFT),
                                       .pad_after = rk3576_get(regs, CNA_PAD_RIGHT)},
                                 .first_bank = first_bank,
                                 .feature_banks = first_weight_bank - first_bank,
                                 .weight_banks = rk3576_get(regs, CNA_WEIGHT_END_BANK) - first_weight_bank};
    shape.looks_up = rk3576_requantises(shape.kind) && !rk3576_get(regs, DPU_EW_LUT_BYPASS);
    if (shape.kind == RK3576_IMAGE)
        shape.input.channels = max_i64(1, (int64_t)rk3576_get(regs, CNA_ARGB_IN) - RK3576_ARGB_BASE);
    return shape;
}

static struct rk3576_shape shape_of_pool(const struct rk3576_regs *regs) {
    return (struct rk3576_shape){
        .kind = rk3576_get(regs, PPU_POOLING_METHOD) == RK3576_AVERAGE ? RK3576_AVG_POOL : RK3576_MAX_POOL,
        .input = {.width = rk3576_get_size(regs, PPU_CUBE_IN_WIDTH),
                  .height = rk3576_get_size(regs, PPU_CUBE_IN_HEIGHT),
                  .channels = rk3576_get_size(regs, PPU_CUBE_IN_CHANNEL)},
        .output = {.width = rk3576_get_size(regs, PPU_CUBE_OUT_WIDTH),
                   .height = rk3576_get_size(regs, PPU_CUBE_OUT_HEIGHT),
                   .channels = rk3576_get_size(regs, PPU_CUBE_OUT_CHANNEL)},
        .y = {.size = rk3576_get_size(regs, PPU_KERNEL_HEIGHT),
              .stride = rk3576_get_size(regs, PPU_KERNEL_STRIDE_HEIGHT),
              .pad_before = rk3576_get(regs, PPU_PAD_TOP),
              .pad_after = rk3576_get(regs, PPU_PAD_BOTTOM)},
        .x = {.size = rk3576_get_size(regs, PPU_KERNEL_WIDTH),
              .stride = rk3576_get_size(regs, PPU_KERNEL_STRIDE_WIDTH),
              .pad_before = rk3576_get(regs, PPU_PAD_LEFT),
              .pad_after = rk3576_get(regs, PPU_PAD_RIGHT)}};
}

struct rk3576_shape rk3576_read_shape(const struct rk3576_regs *regs, uint32_t enable) {
    if (enable & NPU_ENABLE_CNA) return shape_of_convolution(regs);
    if (enable & NPU_ENABLE_PPU) return shape_of_pool(regs);
    struct rk3576_cube cube = {rk3576_get_size(regs, DPU_WIDTH), rk3576_get_size(regs, DPU_HEIGHT),
                               rk3576_get_size(regs, DPU_CHANNEL)};
    struct rk3576_axis each_pixel = {.size = 1, .stride = 1};
    return (struct rk3576_shape){.kind = rk3576_get(regs, DPU_EW_BYPASS) ? RK3576_LOAD : RK3576_COPY,
                                 .input = cube,
                                 .output = cube,
                                 .y = each_pixel,
                                 .x = each_pixel};
}

int64_t rk3576_run_bytes(const struct rk3576_shape *shape) {
    if (shape->kind == RK3576_IMAGE)
        return round_up(shape->x.size * RK3576_IMAGE_PIXEL_BYTES, NPU_ATOM_BYTES);
    if (shape->kind == RK3576_W4) return 16;
    /* Depthwise stores each of 16 weights as two bytes, and floatconv's group has only 16 channels. */
    return shape->kind == RK3576_FLOAT ? 64 : 32;
}

int64_t rk3576_bytes_of_filter(const struct rk3576_shape *shape) {
    if (shape->kind == RK3576_IMAGE) return shape->y.size * rk3576_run_bytes(shape);
    int64_t groups = divide_up(shape->input.channels, rk3576_channel_multiple(shape->kind));
    return groups * rk3576_taps(shape) * rk3576_run_bytes(shape);
}

static int64_t input_atoms(const struct rk3576_shape *shape) {
    return divide_up(shape->input.channels * (rk3576_reads_floats(shape->kind) ? 2 : 1), NPU_ATOM_BYTES);
}

int64_t rk3576_feature_entries(const struct rk3576_shape *shape) {
    enum { ENTRY_ATOMS = RK3576_ENTRY_BYTES / NPU_ATOM_BYTES };
    struct rk3576_cube input = shape->input;
    if (shape->kind == RK3576_IMAGE)
        return input.height * (input.width * RK3576_IMAGE_PIXEL_BYTES / RK3576_ENTRY_BYTES + 1);
    int64_t atoms = input_atoms(shape);
    if (shape->kind == RK3576_DEPTHWISE && atoms % ENTRY_ATOMS == ENTRY_ATOMS - 1) atoms++;
    return input.height * divide_up(input.width * atoms, ENTRY_ATOMS);
}

uint32_t rk3576_window_banks(const struct rk3576_shape *shape) {
    return rk3576_convolves(shape->kind) ? ((1U << RK3576_CBUF_WINDOW_BANKS) - 1) << shape->first_bank : 0;
}

static int64_t record_bytes(enum rk3576_kind kind) {
    return kind == RK3576_DEPTHWISE ? RK3576_DEPTHWISE_RECORD_BYTES : RK3576_RECORD_BYTES;
}

/* A record starts with its addends, and ends with its multipliers. */
struct rk3576_channel_record rk3576_read_record(enum rk3576_kind kind, const uint8_t *records,
                                                int64_t channel) {
    const uint8_t *addends = records + channel / RK3576_CHANNELS_IN_RECORD * record_bytes(kind);
    const uint8_t *offsets = addends + RK3576_CHANNELS_IN_RECORD * sizeof(int32_t);
    const uint8_t *multipliers = addends + record_bytes(kind) - RK3576_CHANNELS_IN_RECORD * sizeof(int16_t);
    int64_t index = channel % RK3576_CHANNELS_IN_RECORD;
    struct rk3576_channel_record record = {0};
    memcpy(&record.addend, addends + index * sizeof(int32_t), sizeof(int32_t));
    memcpy(&record.multiplier, multipliers + index * sizeof(int16_t), sizeof(int16_t));
    if (kind != RK3576_DEPTHWISE)
        memcpy(&record.weight_offset, offsets + index * sizeof(int16_t), sizeof(int16_t));
    return record;
}

static struct npu_axis steps_of(int64_t count, int64_t stride) {
    return (struct npu_axis){.count = count, .group = 1, .group_stride = stride};
}

static struct npu_region planes(int64_t surfaces, int64_t surface_stride, struct rk3576_cube cube,
                                int64_t line_stride) {
    return (struct npu_region){.surfaces = steps_of(surfaces, surface_stride),
                               .lines = steps_of(cube.height, line_stride),
                               .width = cube.width};
}

static struct npu_region dense(int64_t bytes) {
    return (struct npu_region){
        .surfaces = steps_of(1, 0), .lines = steps_of(1, 0), .width = divide_up(bytes, NPU_ATOM_BYTES)};
}

static struct npu_region feature_region(const struct rk3576_regs *regs, const struct rk3576_shape *shape) {
    struct rk3576_cube input = shape->input;
    struct npu_region region = planes(input_atoms(shape), rk3576_get(regs, CNA_SURF_STRIDE), input,
                                      rk3576_get(regs, CNA_LINE_STRIDE));
    if (shape->kind == RK3576_IMAGE) region.width = divide_up(input.width * input.channels, NPU_ATOM_BYTES);
    if (!rk3576_get(regs, CNA_GROUP_LINE_OFF)) {
        region.lines.group = 4;
        region.lines.stride = input.width;
    }
    return region;
}

/* Each time that the writer's shape is full, it has written a run of beats: here, one group of surfaces. */
static struct npu_region written_region(const struct rk3576_regs *regs, const struct rk3576_shape *shape) {
    struct rk3576_cube writer = {.width = rk3576_get_size(regs, DPU_WIDTH_WDMA),
                                 .height = rk3576_get_size(regs, DPU_HEIGHT_WDMA)};
    int64_t notch = rk3576_get(regs, DPU_NOTCH);
    int64_t pixel_bytes = shape->output.channels * (rk3576_writes_sums(shape->kind) ? 4 : 1);
    int64_t run = rk3576_plane(writer) + (writer.height - 1) * notch + rk3576_get_signed(regs, DPU_SURF_ADD);
    struct npu_region region =
        planes(divide_up(pixel_bytes, NPU_ATOM_BYTES), run, writer, writer.width + notch);
    region.surfaces.group = rk3576_get_size(regs, DPU_SIZE_E);
    region.surfaces.stride = rk3576_get(regs, DPU_DST_SURF_STRIDE);
    return region;
}

static bool put(struct rk3576_place *place, enum rk3576_register base, struct npu_region region) {
    place->base = base;
    place->extent.region = region;
    return true;
}

static bool find_in_convolution(const struct rk3576_regs *regs, const struct rk3576_shape *shape,
                                enum rk3576_stream stream, struct rk3576_place *place) {
    int64_t filters = shape->kind == RK3576_DEPTHWISE ? 1 : shape->output.channels;
    int64_t records =
        divide_up(shape->output.channels, RK3576_CHANNELS_IN_RECORD) * record_bytes(shape->kind);
    switch (stream) {
    case RK3576_STREAM_INPUT: return put(place, REG_CNA_FEATURE_DATA_ADDR, feature_region(regs, shape));
    case RK3576_STREAM_WEIGHTS:
        return put(place, REG_CNA_DCOMP_ADDR0, dense(filters * rk3576_bytes_of_filter(shape)));
    case RK3576_STREAM_RECORDS:
        if (rk3576_is_float_product(shape->kind))
            place->wanted_bytes = records + RK3576_BYTES_AFTER_FLOAT_RECORDS;
        return put(place, REG_RDMA_BS_BASE_ADDR, dense(records));
    case RK3576_STREAM_SHIFTS:
        place->wanted_bytes = RK3576_SHIFT_BYTES;
        return put(place, REG_RDMA_BS_SHIFT_ADDR, dense(NPU_ATOM_BYTES));
    case RK3576_STREAM_OUTPUT: return put(place, REG_DPU_DST_BASE_ADDR, written_region(regs, shape));
    default: return false;
    }
}

static bool find_in_dpu(const struct rk3576_regs *regs, const struct rk3576_shape *shape,
                        enum rk3576_stream stream, struct rk3576_place *place) {
    bool copies = shape->kind == RK3576_COPY;
    struct rk3576_cube cube = shape->input;
    switch (stream) {
    case RK3576_STREAM_INPUT:
        return copies &&
               put(place, REG_RDMA_EW_BASE_ADDR,
                   planes(input_atoms(shape), rk3576_get(regs, RDMA_EW_SURF_STRIDE), cube, cube.width));
    case RK3576_STREAM_UNUSED:
        place->wanted_bytes = rk3576_plane(cube) * input_atoms(shape) * NPU_ATOM_BYTES;
        return put(place, REG_RDMA_SRC_BASE_ADDR, dense(NPU_ATOM_BYTES));
    case RK3576_STREAM_OUTPUT:
        return put(place, REG_DPU_DST_BASE_ADDR,
                   copies ? written_region(regs, shape) : dense(NPU_ATOM_BYTES));
    default: return false;
    }
}

static bool find_in_pool(const struct rk3576_regs *regs, const struct rk3576_shape *shape,
                         enum rk3576_stream stream, struct rk3576_place *place) {
    if (stream == RK3576_STREAM_INPUT)
        return put(place, REG_PPU_RDMA_SRC_BASE_ADDR,
                   planes(input_atoms(shape), rk3576_get(regs, PPU_RDMA_SRC_SURF_STRIDE), shape->input,
                          rk3576_get(regs, PPU_RDMA_SRC_LINE_STRIDE)));
    return stream == RK3576_STREAM_OUTPUT &&
           put(place, REG_PPU_DST_BASE_ADDR,
               planes(input_atoms(shape), rk3576_get(regs, PPU_DST_SURF_STRIDE), shape->output,
                      shape->output.width));
}

bool rk3576_find_stream(const struct rk3576_regs *regs, const struct rk3576_shape *shape,
                        enum rk3576_stream stream, struct rk3576_place *place) {
    *place = (struct rk3576_place){0};
    bool found;
    if (rk3576_convolves(shape->kind))
        found = find_in_convolution(regs, shape, stream, place);
    else if (rk3576_pools(shape->kind))
        found = find_in_pool(regs, shape, stream, place);
    else
        found = find_in_dpu(regs, shape, stream, place);
    if (!found) return false;
    place->extent.region.origin = regs->value[place->base] / NPU_ATOM_BYTES;
    place->extent = npu_extent_of(place->extent.region);
    return true;
}
