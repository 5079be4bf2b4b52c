/* The walk of each of a task's streams, from its registers. */
#include "npu/rk3588/geometry.h"

#include "base/numbers.h"

#include <sys/param.h>

static struct npu_axis plain_axis(int64_t count, int64_t stride) {
    return (struct npu_axis){count, 1, stride, 0};
}

static bool dense_walk(enum rk3588_register base, int64_t bytes, struct rk3588_walk *walk) {
    *walk = (struct rk3588_walk){base, plain_axis(1, 0), plain_axis(1, 0),
                                 rk3588_divide_up(bytes, NPU_ATOM_BYTES)};
    return true;
}

/* ARGB_IN is this plus the image's channels. */
enum { ARGB_BASE = 7, MOST_IMAGE_CHANNELS = 4 };

int64_t rk3588_image_pixel_bytes(const struct rk3588_regs *regs) {
    int64_t channels = MAX(0, (int64_t)rk3588_get(regs, CNA_ARGB_IN) - ARGB_BASE);
    return channels * rk3588_get_bits(regs, CNA_IN_PRECISION) / 8;
}

int64_t rk3588_image_line_pixels(const struct rk3588_regs *regs) {
    int64_t unit = 8 * NPU_ATOM_BYTES / rk3588_get_bits(regs, CNA_IN_PRECISION);
    return rk3588_divide_up(rk3588_get(regs, CNA_DATAIN_WIDTH), unit) * unit;
}

/* CBUF gives each pixel room for 16 channels. */
int64_t rk3588_image_line_bytes(const struct rk3588_regs *regs) {
    enum { HELD_CHANNELS = 16 };
    return rk3588_image_line_pixels(regs) * HELD_CHANNELS * rk3588_get_bits(regs, CNA_IN_PRECISION) / 8;
}

int64_t rk3588_stored_channels(const struct rk3588_regs *regs) {
    enum { ATOM_CHANNELS = 8, GROUP_CHANNELS = 32 };
    int64_t channels = rk3588_get(regs, CNA_DATAIN_CHANNEL);
    bool three_spare_atoms =
        rk3588_get(regs, CNA_IN_PRECISION) == RK3588_FP16 && channels % GROUP_CHANNELS == 3 * ATOM_CHANNELS;
    return three_spare_atoms ? channels + ATOM_CHANNELS : channels;
}

int64_t rk3588_filter_bytes(const struct rk3588_regs *regs) {
    int64_t taps = (int64_t)rk3588_get(regs, CNA_WEIGHT_WIDTH) * rk3588_get(regs, CNA_WEIGHT_HEIGHT);
    return rk3588_divide_up(taps * rk3588_stored_channels(regs) * rk3588_get_bits(regs, CNA_IN_PRECISION), 8);
}

/* The DMA reads DATA_ENTRIES pixels, even where the image ends before that. */
static bool image_walk(const struct rk3588_regs *regs, struct rk3588_walk *walk) {
    int64_t lines_before_last = MAX(0, (int64_t)rk3588_get(regs, CNA_DATAIN_HEIGHT) - 1);
    int64_t pixels =
        lines_before_last * rk3588_get(regs, CNA_LINE_STRIDE) + rk3588_get(regs, CNA_DATAIN_WIDTH);
    pixels = MAX(pixels, (int64_t)rk3588_get(regs, CNA_DATA_ENTRIES));
    return dense_walk(REG_CNA_FEATURE_DATA_ADDR, pixels * rk3588_image_pixel_bytes(regs), walk);
}

static bool feature_walk(const struct rk3588_regs *regs, struct rk3588_walk *walk) {
    if (rk3588_reads_image(regs)) return image_walk(regs, walk);
    int64_t width = rk3588_get(regs, CNA_DATAIN_WIDTH);
    int64_t group = rk3588_get(regs, CNA_GROUP_LINE_OFF) ? 1 : 4;
    int64_t surfaces =
        rk3588_surfaces(rk3588_get(regs, CNA_DATAIN_CHANNEL), rk3588_get_bits(regs, CNA_IN_PRECISION));
    *walk = (struct rk3588_walk){
        .base = REG_CNA_FEATURE_DATA_ADDR,
        .surfaces = plain_axis(surfaces, rk3588_feature_surface_step(regs)),
        .lines = {rk3588_get(regs, CNA_DATAIN_HEIGHT), group, rk3588_get(regs, CNA_LINE_STRIDE), width},
        .width = width};
    return true;
}

static bool operand_walk(const struct rk3588_regs *regs, bool main, struct rk3588_walk *walk) {
    int64_t channels = rk3588_get_size(regs, RDMA_CHANNEL);
    int64_t width = rk3588_get_size(regs, RDMA_WIDTH);
    int64_t height = rk3588_get_size(regs, RDMA_HEIGHT);
    int operand_bits = 4 << rk3588_get(regs, RDMA_ERDMA_DATA_SIZE);
    if (!main && !rk3588_get(regs, RDMA_ERDMA_DATA_MODE))
        return dense_walk(REG_RDMA_EW_BASE_ADDR, rk3588_divide_up(channels * operand_bits, 8), walk);

    int64_t surfaces =
        rk3588_surfaces(channels, main ? rk3588_get_bits(regs, RDMA_IN_PRECISION) : operand_bits);
    if (rk3588_get(regs, RDMA_COMB_USE)) surfaces = (rk3588_surfaces(channels, operand_bits) + main) / 2;
    int64_t line = width + rk3588_get(regs, main ? RDMA_LINE_NOTCH_ADDR : RDMA_EW_LINE_NOTCH_ADDR);
    int64_t notch = rk3588_get(regs, main ? RDMA_SURF_NOTCH_ADDR : RDMA_EW_SURF_NOTCH);
    *walk =
        (struct rk3588_walk){main ? REG_RDMA_SRC_BASE_ADDR : REG_RDMA_EW_BASE_ADDR,
                             plain_axis(surfaces, height * line + notch), plain_axis(height, line), width};
    return true;
}

static bool vector_walk(const struct rk3588_regs *regs, enum rk3588_field use, enum rk3588_register base,
                        struct rk3588_walk *walk) {
    int64_t channels = rk3588_get_size(regs, RDMA_CHANNEL);
    if (!rk3588_get(regs, use)) return false;
    if (rk3588_get(regs, use) == RK3588_BIAS_ADDENDS) return dense_walk(base, channels * 4, walk);
    if (rk3588_get(regs, use) == RK3588_BIAS_MULTIPLIERS) return dense_walk(base, channels * 2, walk);
    return dense_walk(base, rk3588_divide_up(channels, 8) * RK3588_BIAS_RECORD_BYTES, walk);
}

static bool writer_walk(const struct rk3588_task *task, struct rk3588_walk *walk) {
    const struct rk3588_regs *regs = &task->regs;
    /* This many groups leave the address window at any stride but 0, and keep every product inside 63 bits.
     */
    const int64_t most_groups = INT64_C(1) << 29;
    int64_t width = rk3588_get_size(regs, DPU_WIDTH_WDMA);
    int64_t height = rk3588_get_size(regs, DPU_HEIGHT_WDMA);
    int64_t group = rk3588_get_size(regs, DPU_SIZE_E_0);
    int64_t surfaces =
        rk3588_surfaces(rk3588_get_size(regs, DPU_CHANNEL), rk3588_get_bits(regs, DPU_OUT_PRECISION));
    if (rk3588_upsamples(task)) surfaces *= rk3588_upsampling_factor(regs);
    if (width * height != rk3588_dpu_pixels(regs)) {
        int64_t groups =
            rk3588_divide_up(rk3588_divide_up(surfaces, group) * rk3588_dpu_pixels(regs), width * height);
        surfaces = (groups < most_groups ? groups : most_groups) * group;
    }
    *walk = (struct rk3588_walk){
        .base = REG_DPU_DST_BASE_ADDR,
        .surfaces = {surfaces, group, rk3588_get(regs, DPU_SURF_ADD), rk3588_get(regs, DPU_DST_SURF_STRIDE)},
        .lines = plain_axis(height, width + rk3588_get(regs, DPU_NOTCH_ADDR_0)),
        .width = width};
    return true;
}

static bool pooling_input_walk(const struct rk3588_regs *regs, struct rk3588_walk *walk) {
    int bits = 4 << rk3588_get(regs, PPU_RDMA_IN_PRECISION);
    int64_t surfaces = rk3588_surfaces(rk3588_get_size(regs, PPU_RDMA_CUBE_IN_CHANNEL), bits);
    *walk = (struct rk3588_walk){REG_PPU_RDMA_SRC_BASE_ADDR,
                                 plain_axis(surfaces, rk3588_get(regs, PPU_RDMA_SRC_SURF_STRIDE)),
                                 plain_axis(rk3588_get_size(regs, PPU_RDMA_CUBE_IN_HEIGHT),
                                            rk3588_get(regs, PPU_RDMA_SRC_LINE_STRIDE)),
                                 rk3588_get_size(regs, PPU_RDMA_CUBE_IN_WIDTH)};
    return true;
}

static bool pooling_output_walk(const struct rk3588_regs *regs, struct rk3588_walk *walk) {
    int64_t width = rk3588_get_size(regs, PPU_CUBE_OUT_WIDTH);
    int64_t surfaces = rk3588_surfaces(rk3588_get_size(regs, PPU_CUBE_OUT_CHANNEL),
                                       rk3588_get_bits(regs, PPU_PROC_PRECISION));
    *walk = (struct rk3588_walk){
        REG_PPU_DST_BASE_ADDR, plain_axis(surfaces, rk3588_get(regs, PPU_DST_SURF_STRIDE)),
        plain_axis(rk3588_get_size(regs, PPU_CUBE_OUT_HEIGHT), width + rk3588_get(regs, PPU_NOTCH_ADDR)),
        width};
    return true;
}

bool rk3588_stream_walk(const struct rk3588_task *task, enum rk3588_stream stream, struct rk3588_walk *walk) {
    const struct rk3588_regs *regs = &task->regs;
    bool cna = task->enable & NPU_ENABLE_CNA;
    bool rdma = task->enable & NPU_ENABLE_RDMA;
    switch (stream) {
    case RK3588_STREAM_FEATURE: return cna && feature_walk(regs, walk);
    case RK3588_STREAM_WEIGHTS:
        return cna && dense_walk(REG_CNA_DCOMP_ADDR0,
                                 rk3588_filter_bytes(regs) * rk3588_get(regs, CNA_WEIGHT_KERNELS), walk);
    case RK3588_STREAM_MAIN:
        if (task->enable & NPU_ENABLE_PPU_RDMA) return pooling_input_walk(regs, walk);
        return rdma && !rk3588_get(regs, RDMA_MRDMA_DISABLE) && operand_walk(regs, true, walk);
    case RK3588_STREAM_BIAS:
        return rdma && vector_walk(regs, RDMA_BRDMA_DATA_USE, REG_RDMA_BS_BASE_ADDR, walk);
    case RK3588_STREAM_NORM:
        return rdma && vector_walk(regs, RDMA_NRDMA_DATA_USE, REG_RDMA_BN_BASE_ADDR, walk);
    case RK3588_STREAM_OPERAND:
        return rdma && !rk3588_get(regs, RDMA_ERDMA_DISABLE) && operand_walk(regs, false, walk);
    default:
        if (task->enable & NPU_ENABLE_PPU) return pooling_output_walk(regs, walk);
        return (task->enable & NPU_ENABLE_DPU) && writer_walk(task, walk);
    }
}

void rk3588_walk_span(const struct rk3588_walk *walk, int64_t *begin, int64_t *end) {
    int64_t low = 0;
    int64_t high = 0;
    if (walk->width && walk->lines.count && walk->surfaces.count) {
        high = walk->width;
        npu_widen_by_axis(&walk->surfaces, &low, &high);
        npu_widen_by_axis(&walk->lines, &low, &high);
    }
    *begin = low * NPU_ATOM_BYTES;
    *end = high * NPU_ATOM_BYTES;
}

/* Each of these fields is 0, or holds the one other value beside it, in every program known to work. */
static const struct {
    uint16_t field, other;
} known_values[] = {
    {CNA_CONV_MODE, RK3588_MODE_DEPTHWISE},
    {CNA_KERNEL_GROUP, 0},
    {CNA_CSC_WO_EN, 0},
    {CNA_CSC_DO_EN, 0},
    {CNA_CMD_FIFO_SRST, 0},
    {CNA_NN_MODE, 0},
    {CNA_SURF_MODE, 0},
    {CNA_FC_SKIP_EN, 0},
    {CNA_DATA_OFFSET, 0},
    {CNA_WEIGHT_OFFSET, 0},
    {CNA_WT_DEC_BYPASS, 0},
    {CNA_DECOMP_CONTROL, 0},
    {DPU_COMB_USE, 0},
    {DPU_TP_EN, 0},
    {DPU_RGP_TYPE, 0},
    {DPU_NONALIGN, 0},
    {DPU_CONV_MODE, RK3588_MODE_DEPTHWISE},
    {DPU_MC_SURF_OUT, 0},
    {DPU_MINMAX_CTL, 0},
    {DPU_RGP_CNTER, 0},
    {DPU_TP_ORG_EN, 0},
    {DPU_TP_PRECISION, 0},
    {DPU_SIZE_C_WDMA, 0},
    {RDMA_ERDMA_DATA_MODE, 1},
    {RDMA_ERDMA_SURF_MODE, 0},
    {RDMA_ERDMA_NONALIGN, 0},
    {RDMA_COMB_USE, RK3588_SHARED_OPERAND},
    {RDMA_CONV_MODE, RK3588_MODE_DEPTHWISE},
    {RDMA_PAD_TOP, 0},
    {RDMA_PAD_LEFT, 0},
    {PPU_INDEX_EN, 0},
    {PPU_USE_CNT, 7},
    {PPU_DPU_FLYIN, 0},
    {PPU_MC_SURF_OUT, 0},
    {PPU_NONALIGN, 0},
};

static bool field_enabled(const struct rk3588_task *task, enum rk3588_field field) {
    return rk3588_block_enabled(task->enable, rk3588_registers[rk3588_fields[field].reg].block);
}

/* Of pairs of a field and a value, the first field that holds another. */
static enum rk3588_field first_other_value(const struct rk3588_regs *regs, const uint16_t settings[][2],
                                           size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rk3588_get(regs, settings[i][0]) != settings[i][1]) return settings[i][0];
    return RK3588_FIELD_COUNT;
}

/* Image mode is known only with all of its fields set together, for a direct int8 or fp16 convolution. */
static enum rk3588_field unknown_image_setting(const struct rk3588_regs *regs) {
    int64_t format = rk3588_get(regs, CNA_ARGB_IN);
    if (!rk3588_reads_image(regs)) return format ? CNA_ARGB_IN : RK3588_FIELD_COUNT;
    enum rk3588_precision type = rk3588_get(regs, CNA_IN_PRECISION);
    if (format <= ARGB_BASE || format > ARGB_BASE + MOST_IMAGE_CHANNELS) return CNA_ARGB_IN;
    if (!rk3588_get(regs, CNA_GROUP_LINE_OFF)) return CNA_GROUP_LINE_OFF;
    if (type != RK3588_INT8 && type != RK3588_FP16) return CNA_IN_PRECISION;
    return rk3588_get(regs, CNA_CONV_MODE) ? CNA_CONV_MODE : RK3588_FIELD_COUNT;
}

/* DECONV is known only for a direct convolution of a cube, with neither a stride nor a dilation. */
static enum rk3588_field unknown_deconv_setting(const struct rk3588_regs *regs) {
    static const uint16_t settings[][2] = {{CNA_CONV_MODE, 0},         {CNA_NONALIGN_DMA, 0},
                                           {CNA_ATROUS_X_DILATION, 0}, {CNA_ATROUS_Y_DILATION, 0},
                                           {CNA_CONV_X_STRIDE, 1},     {CNA_CONV_Y_STRIDE, 1}};
    return first_other_value(regs, settings, COUNT_OF(settings));
}

/* Upsampling is known only for one surface, which is read as int16 and written, unchanged, as int8. */
static enum rk3588_field unknown_upsampling_setting(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    uint16_t factor = (uint16_t)rk3588_upsampling_factor(regs);
    if (!rk3588_upsamples(task)) return RDMA_UNPOOLING_EN;
    if (factor != 2 && factor != 4 && factor != 8) return RDMA_KERNEL_WIDTH;
    const uint16_t settings[][2] = {{RDMA_KERNEL_HEIGHT, factor - 1},
                                    {RDMA_KERNEL_STRIDE_WIDTH, factor - 1},
                                    {RDMA_KERNEL_STRIDE_HEIGHT, factor - 1},
                                    {DPU_SIZE_E_0, factor - 1},
                                    {RDMA_POOLING_METHOD, 0},
                                    {RDMA_IN_PRECISION, RK3588_INT16},
                                    {RDMA_CHANNEL, NPU_ATOM_BYTES / 2 - 1},
                                    {DPU_IN_PRECISION, RK3588_INT16},
                                    {DPU_PROC_PRECISION, RK3588_INT8},
                                    {DPU_OUT_PRECISION, RK3588_INT8},
                                    {DPU_CHANNEL, NPU_ATOM_BYTES - 1},
                                    {DPU_WIDTH_WDMA, (uint16_t)rk3588_get(regs, DPU_WIDTH)},
                                    {DPU_HEIGHT_WDMA, (uint16_t)rk3588_get(regs, DPU_HEIGHT)},
                                    {DPU_BS_BYPASS, 1},
                                    {DPU_BN_BYPASS, 1},
                                    {DPU_EW_BYPASS, 1},
                                    {DPU_OUT_CVT_SCALE, 1},
                                    {DPU_OUT_CVT_SHIFT, 0},
                                    {DPU_MINUS_EXP, 0},
                                    {DPU_OFFSET_PEND, 0}};
    if (rk3588_get(regs, DPU_OUT_CVT_OFFSET)) return DPU_OUT_CVT_OFFSET;
    return first_other_value(regs, settings, COUNT_OF(settings));
}

static bool is_dense_vector(uint32_t use) {
    return use <= RK3588_BIAS_ADDENDS || use == RK3588_BIAS_MULTIPLIERS;
}

static enum rk3588_field unknown_reader_setting(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    uint32_t bias = rk3588_get(regs, RDMA_BRDMA_DATA_USE);
    if (!is_dense_vector(bias) && bias != RK3588_BIAS_RECORDS) return RDMA_BRDMA_DATA_USE;
    if (!is_dense_vector(rk3588_get(regs, RDMA_NRDMA_DATA_USE))) return RDMA_NRDMA_DATA_USE;
    return rk3588_get(regs, RDMA_UNPOOLING_EN) ? unknown_upsampling_setting(task) : RK3588_FIELD_COUNT;
}

enum rk3588_field rk3588_unknown_feature(const struct rk3588_task *task) {
    enum { TO_MEMORY = 2 };
    const struct rk3588_regs *regs = &task->regs;
    for (size_t i = 0; i < sizeof known_values / sizeof *known_values; i++) {
        enum rk3588_field field = known_values[i].field;
        uint32_t value = rk3588_get(regs, field);
        if (value && value != known_values[i].other && field_enabled(task, field)) return field;
    }
    enum rk3588_field field =
        task->enable & NPU_ENABLE_RDMA ? unknown_reader_setting(task) : RK3588_FIELD_COUNT;
    if (field != RK3588_FIELD_COUNT) return field;
    if ((task->enable & NPU_ENABLE_CNA) && !rk3588_get(regs, CNA_CVT_BYPASS)) return CNA_CVT_BYPASS;
    if ((task->enable & NPU_ENABLE_DPU) && rk3588_get(regs, DPU_OUTPUT_MODE) != TO_MEMORY)
        return DPU_OUTPUT_MODE;
    if ((task->enable & NPU_ENABLE_PPU) && !rk3588_get(regs, PPU_FLYING_MODE)) return PPU_FLYING_MODE;
    if (!(task->enable & NPU_ENABLE_CNA)) return RK3588_FIELD_COUNT;
    field = unknown_image_setting(regs);
    return field == RK3588_FIELD_COUNT && rk3588_get(regs, CNA_DECONV) ? unknown_deconv_setting(regs) : field;
}

static const uint16_t equal_fields[][2] = {
    {CNA_DMA_WIDTH, CNA_DATAIN_WIDTH},
    {CNA_DMA_HEIGHT, CNA_DATAIN_HEIGHT},
    {CNA_DMA_CHANNEL, CNA_DATAIN_CHANNEL},
    {CNA_PROC_PRECISION, CNA_IN_PRECISION},
    {CORE_PROC_PRECISION, CNA_IN_PRECISION},
    {CORE_DATAOUT_CHANNEL, DPU_CHANNEL},
    {DPU_CHANNEL_WDMA, DPU_CHANNEL},
    {DPU_NOTCH_ADDR_1, DPU_NOTCH_ADDR_0},
    {DPU_SIZE_E_1, DPU_SIZE_E_0},
    {DPU_SIZE_E_2, DPU_SIZE_E_0},
    {RDMA_WIDTH, DPU_WIDTH},
    {RDMA_HEIGHT, DPU_HEIGHT},
    {RDMA_CHANNEL, DPU_CHANNEL},
    {PPU_RDMA_CUBE_IN_WIDTH, PPU_CUBE_IN_WIDTH},
    {PPU_RDMA_CUBE_IN_HEIGHT, PPU_CUBE_IN_HEIGHT},
    {PPU_RDMA_CUBE_IN_CHANNEL, PPU_CUBE_IN_CHANNEL},
    {PPU_CUBE_OUT_CHANNEL, PPU_CUBE_IN_CHANNEL},
};

enum rk3588_field rk3588_contradicting_size(const struct rk3588_task *task, int64_t *expected) {
    const struct rk3588_regs *regs = &task->regs;
    for (size_t i = 0; i < sizeof equal_fields / sizeof *equal_fields; i++) {
        enum rk3588_field field = equal_fields[i][0];
        *expected = rk3588_get(regs, equal_fields[i][1]);
        if (rk3588_upsamples(task) && (field == RDMA_WIDTH || field == RDMA_CHANNEL)) continue;
        if (rk3588_get(regs, field) != *expected && field_enabled(task, field)) return field;
    }
    if (rk3588_upsamples(task)) {
        *expected = rk3588_get_size(regs, RDMA_WIDTH) * rk3588_upsampling_factor(regs) - 1;
        if (rk3588_get(regs, DPU_WIDTH) != *expected) return DPU_WIDTH;
    }
    struct rk3588_walk operand;
    if (rk3588_stream_walk(task, RK3588_STREAM_OPERAND, &operand) && operand.surfaces.count > 1) {
        /* For a band, the vendor gives the whole cube's plane. A shared operand's stream skips every other.
         */
        int64_t stride = rk3588_get(regs, RDMA_EW_SURF_STRIDE);
        bool is_plane = stride * (rk3588_get(regs, RDMA_COMB_USE) ? 2 : 1) == operand.surfaces.group_stride;
        *expected = rk3588_dpu_pixels(regs);
        if (stride != *expected && !is_plane) return RDMA_EW_SURF_STRIDE;
    }
    if (!(task->enable & NPU_ENABLE_CNA)) return RK3588_FIELD_COUNT;
    int64_t width = rk3588_get_size(regs, CORE_DATAOUT_WIDTH);
    int64_t pixels = width * rk3588_get_size(regs, CORE_DATAOUT_HEIGHT);
    const int64_t derived[][2] = {
        {CNA_WEIGHT_BYTES_PER_KERNEL, rk3588_filter_bytes(regs)},
        {CNA_WEIGHT_BYTES, rk3588_filter_bytes(regs) * rk3588_get(regs, CNA_WEIGHT_KERNELS)},
        {CNA_DATAOUT_WIDTH, width},
        {CNA_DATAOUT_ATOMICS, pixels},
        {CNA_DATAOUT_ATOMICS, rk3588_dpu_pixels(regs)},
    };
    for (size_t i = 0; i < sizeof derived / sizeof *derived; i++) {
        *expected = derived[i][1];
        if (rk3588_get(regs, derived[i][0]) != *expected) return derived[i][0];
    }
    return RK3588_FIELD_COUNT;
}
