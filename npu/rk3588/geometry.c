#include "npu/rk3588/geometry.h"

#include <sys/param.h>

static struct npu_axis plain_axis(int64_t count, int64_t stride) {
    return (struct npu_axis){count, 1, stride, 0};
}

static bool dense_walk(enum npu_register base, int64_t bytes, struct npu_walk *walk) {
    *walk = (struct npu_walk){base, plain_axis(1, 0), plain_axis(1, 0), npu_divide_up(bytes, NPU_ATOM_BYTES)};
    return true;
}

/* ARGB_IN is this plus the image's channels. */
enum { ARGB_BASE = 7, MOST_IMAGE_CHANNELS = 4 };

int64_t npu_image_pixel_bytes(const struct npu_regs *regs) {
    int64_t channels = MAX(0, (int64_t)npu_get(regs, CNA_ARGB_IN) - ARGB_BASE);
    return channels * npu_get_bits(regs, CNA_IN_PRECISION) / 8;
}

int64_t npu_image_line_pixels(const struct npu_regs *regs) {
    int64_t unit = 8 * NPU_ATOM_BYTES / npu_get_bits(regs, CNA_IN_PRECISION);
    return npu_divide_up(npu_get(regs, CNA_DATAIN_WIDTH), unit) * unit;
}

/* CBUF gives each pixel room for 16 channels. */
int64_t npu_image_line_bytes(const struct npu_regs *regs) {
    enum { HELD_CHANNELS = 16 };
    return npu_image_line_pixels(regs) * HELD_CHANNELS * npu_get_bits(regs, CNA_IN_PRECISION) / 8;
}

int64_t npu_stored_channels(const struct npu_regs *regs) {
    enum { ATOM_CHANNELS = 8, GROUP_CHANNELS = 32 };
    int64_t channels = npu_get(regs, CNA_DATAIN_CHANNEL);
    bool three_spare_atoms =
        npu_get(regs, CNA_IN_PRECISION) == NPU_FP16 && channels % GROUP_CHANNELS == 3 * ATOM_CHANNELS;
    return three_spare_atoms ? channels + ATOM_CHANNELS : channels;
}

int64_t npu_kernel_bytes(const struct npu_regs *regs) {
    int64_t taps = (int64_t)npu_get(regs, CNA_WEIGHT_WIDTH) * npu_get(regs, CNA_WEIGHT_HEIGHT);
    return npu_divide_up(taps * npu_stored_channels(regs) * npu_get_bits(regs, CNA_IN_PRECISION), 8);
}

/* The DMA reads DATA_ENTRIES pixels, even where the image ends before that. */
static bool image_walk(const struct npu_regs *regs, struct npu_walk *walk) {
    int64_t lines_before_last = MAX(0, (int64_t)npu_get(regs, CNA_DATAIN_HEIGHT) - 1);
    int64_t pixels = lines_before_last * npu_get(regs, CNA_LINE_STRIDE) + npu_get(regs, CNA_DATAIN_WIDTH);
    pixels = MAX(pixels, (int64_t)npu_get(regs, CNA_DATA_ENTRIES));
    return dense_walk(REG_CNA_FEATURE_DATA_ADDR, pixels * npu_image_pixel_bytes(regs), walk);
}

static bool feature_walk(const struct npu_regs *regs, struct npu_walk *walk) {
    if (npu_reads_image(regs)) return image_walk(regs, walk);
    int64_t width = npu_get(regs, CNA_DATAIN_WIDTH), group = npu_get(regs, CNA_GROUP_LINE_OFF) ? 1 : 4;
    int64_t surfaces = npu_surfaces(npu_get(regs, CNA_DATAIN_CHANNEL), npu_get_bits(regs, CNA_IN_PRECISION));
    *walk = (struct npu_walk){
        .base = REG_CNA_FEATURE_DATA_ADDR,
        .surfaces = plain_axis(surfaces, npu_get_signed(regs, CNA_SURF_STRIDE) + group * width),
        .lines = {npu_get(regs, CNA_DATAIN_HEIGHT), group, npu_get(regs, CNA_LINE_STRIDE), width},
        .width = width};
    return true;
}

static bool operand_walk(const struct npu_regs *regs, bool main, struct npu_walk *walk) {
    int64_t channels = npu_get_size(regs, RDMA_CHANNEL);
    int64_t width = npu_get_size(regs, RDMA_WIDTH), height = npu_get_size(regs, RDMA_HEIGHT);
    int operand_bits = 4 << npu_get(regs, RDMA_ERDMA_DATA_SIZE);
    if (!main && !npu_get(regs, RDMA_ERDMA_DATA_MODE))
        return dense_walk(REG_RDMA_EW_BASE_ADDR, npu_divide_up(channels * operand_bits, 8), walk);

    int64_t surfaces = npu_surfaces(channels, main ? npu_get_bits(regs, RDMA_IN_PRECISION) : operand_bits);
    if (npu_get(regs, RDMA_COMB_USE)) surfaces = (npu_surfaces(channels, operand_bits) + main) / 2;
    int64_t line = width + npu_get(regs, main ? RDMA_LINE_NOTCH_ADDR : RDMA_EW_LINE_NOTCH_ADDR);
    int64_t notch = npu_get(regs, main ? RDMA_SURF_NOTCH_ADDR : RDMA_EW_SURF_NOTCH);
    *walk = (struct npu_walk){main ? REG_RDMA_SRC_BASE_ADDR : REG_RDMA_EW_BASE_ADDR,
                              plain_axis(surfaces, height * line + notch), plain_axis(height, line), width};
    return true;
}

static bool vector_walk(const struct npu_regs *regs, enum npu_field use, enum npu_register base,
                        struct npu_walk *walk) {
    int64_t channels = npu_get_size(regs, RDMA_CHANNEL);
    if (!npu_get(regs, use)) return false;
    if (npu_get(regs, use) == NPU_BIAS_ADDENDS) return dense_walk(base, channels * 4, walk);
    return dense_walk(base, npu_divide_up(channels, 8) * NPU_BIAS_RECORD_BYTES, walk);
}

static bool writer_walk(const struct npu_regs *regs, struct npu_walk *walk) {
    /* This many groups leave the address window at any stride but 0, and keep every product inside 63 bits.
     */
    const int64_t most_groups = INT64_C(1) << 29;
    int64_t width = npu_get_size(regs, DPU_WIDTH_WDMA), height = npu_get_size(regs, DPU_HEIGHT_WDMA);
    int64_t group = npu_get_size(regs, DPU_SIZE_E_0);
    int64_t surfaces = npu_surfaces(npu_get_size(regs, DPU_CHANNEL), npu_get_bits(regs, DPU_OUT_PRECISION));
    if (width * height != npu_dpu_pixels(regs)) {
        int64_t groups = npu_divide_up(npu_divide_up(surfaces, group) * npu_dpu_pixels(regs), width * height);
        surfaces = (groups < most_groups ? groups : most_groups) * group;
    }
    *walk = (struct npu_walk){
        .base = REG_DPU_DST_BASE_ADDR,
        .surfaces = {surfaces, group, npu_get(regs, DPU_SURF_ADD), npu_get(regs, DPU_DST_SURF_STRIDE)},
        .lines = plain_axis(height, width + npu_get(regs, DPU_NOTCH_ADDR_0)),
        .width = width};
    return true;
}

static bool pooling_input_walk(const struct npu_regs *regs, struct npu_walk *walk) {
    int bits = 4 << npu_get(regs, PPU_RDMA_IN_PRECISION);
    int64_t surfaces = npu_surfaces(npu_get_size(regs, PPU_RDMA_CUBE_IN_CHANNEL), bits);
    *walk = (struct npu_walk){
        REG_PPU_RDMA_SRC_BASE_ADDR, plain_axis(surfaces, npu_get(regs, PPU_RDMA_SRC_SURF_STRIDE)),
        plain_axis(npu_get_size(regs, PPU_RDMA_CUBE_IN_HEIGHT), npu_get(regs, PPU_RDMA_SRC_LINE_STRIDE)),
        npu_get_size(regs, PPU_RDMA_CUBE_IN_WIDTH)};
    return true;
}

static bool pooling_output_walk(const struct npu_regs *regs, struct npu_walk *walk) {
    int64_t width = npu_get_size(regs, PPU_CUBE_OUT_WIDTH);
    int64_t surfaces =
        npu_surfaces(npu_get_size(regs, PPU_CUBE_OUT_CHANNEL), npu_get_bits(regs, PPU_PROC_PRECISION));
    *walk = (struct npu_walk){
        REG_PPU_DST_BASE_ADDR, plain_axis(surfaces, npu_get(regs, PPU_DST_SURF_STRIDE)),
        plain_axis(npu_get_size(regs, PPU_CUBE_OUT_HEIGHT), width + npu_get(regs, PPU_NOTCH_ADDR)), width};
    return true;
}

bool npu_stream_walk(const struct npu_task *task, enum npu_stream stream, struct npu_walk *walk) {
    const struct npu_regs *regs = &task->regs;
    bool cna = task->enable & NPU_ENABLE_CNA, rdma = task->enable & NPU_ENABLE_RDMA;
    switch (stream) {
    case NPU_STREAM_FEATURE: return cna && feature_walk(regs, walk);
    case NPU_STREAM_WEIGHTS:
        return cna && dense_walk(REG_CNA_DCOMP_ADDR0,
                                 npu_kernel_bytes(regs) * npu_get(regs, CNA_WEIGHT_KERNELS), walk);
    case NPU_STREAM_MAIN:
        if (task->enable & NPU_ENABLE_PPU_RDMA) return pooling_input_walk(regs, walk);
        return rdma && !npu_get(regs, RDMA_MRDMA_DISABLE) && operand_walk(regs, true, walk);
    case NPU_STREAM_BIAS: return rdma && vector_walk(regs, RDMA_BRDMA_DATA_USE, REG_RDMA_BS_BASE_ADDR, walk);
    case NPU_STREAM_NORM: return rdma && vector_walk(regs, RDMA_NRDMA_DATA_USE, REG_RDMA_BN_BASE_ADDR, walk);
    case NPU_STREAM_OPERAND:
        return rdma && !npu_get(regs, RDMA_ERDMA_DISABLE) && operand_walk(regs, false, walk);
    default:
        if (task->enable & NPU_ENABLE_PPU) return pooling_output_walk(regs, walk);
        return (task->enable & NPU_ENABLE_DPU) && writer_walk(regs, walk);
    }
}

/* An offset is linear in the group and in the place within it, so its extremes lie at the corners. */
void npu_widen_by_axis(const struct npu_axis *axis, int64_t *low, int64_t *high) {
    int64_t last = axis->count - 1, last_start = last - last % axis->group, least = 0, most = 0;
    const int64_t corners[] = {axis->group - 1, last_start - axis->group, last_start - 1, last_start, last};
    for (size_t i = 0; i < sizeof corners / sizeof *corners; i++) {
        if (corners[i] < 0 || corners[i] > last) continue;
        int64_t offset = npu_axis_offset(axis, corners[i]);
        if (offset < least) least = offset;
        if (offset > most) most = offset;
    }
    *low += least;
    *high += most;
}

void npu_walk_span(const struct npu_walk *walk, int64_t *begin, int64_t *end) {
    int64_t low = 0, high = 0;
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
    {CNA_DECONV, 0},
    {CNA_CONV_MODE, NPU_MODE_DEPTHWISE},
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
    {CORE_CLIP_TRUNCATE, 0},
    {DPU_COMB_USE, 0},
    {DPU_TP_EN, 0},
    {DPU_RGP_TYPE, 0},
    {DPU_NONALIGN, 0},
    {DPU_CONV_MODE, NPU_MODE_DEPTHWISE},
    {DPU_MC_SURF_OUT, 0},
    {DPU_MINMAX_CTL, 0},
    {DPU_RGP_CNTER, 0},
    {DPU_TP_ORG_EN, 0},
    {DPU_TP_PRECISION, 0},
    {DPU_SIZE_C_WDMA, 0},
    {RDMA_ERDMA_DATA_MODE, 1},
    {RDMA_ERDMA_SURF_MODE, 0},
    {RDMA_ERDMA_NONALIGN, 0},
    {RDMA_COMB_USE, NPU_SHARED_OPERAND},
    {RDMA_CONV_MODE, NPU_MODE_DEPTHWISE},
    {RDMA_UNPOOLING_EN, 0},
    {RDMA_PAD_TOP, 0},
    {RDMA_PAD_LEFT, 0},
    {PPU_INDEX_EN, 0},
    {PPU_USE_CNT, 7},
    {PPU_DPU_FLYIN, 0},
    {PPU_MC_SURF_OUT, 0},
    {PPU_NONALIGN, 0},
};

static bool field_enabled(const struct npu_task *task, enum npu_field field) {
    return npu_block_enabled(task->enable, npu_registers[npu_fields[field].reg].block);
}

/* Image mode is known only with all of its fields set together, for a direct int8 or fp16 convolution. */
static enum npu_field unknown_image_setting(const struct npu_regs *regs) {
    int64_t format = npu_get(regs, CNA_ARGB_IN);
    if (!npu_reads_image(regs)) return format ? CNA_ARGB_IN : NPU_FIELD_COUNT;
    enum npu_precision type = npu_get(regs, CNA_IN_PRECISION);
    if (format <= ARGB_BASE || format > ARGB_BASE + MOST_IMAGE_CHANNELS) return CNA_ARGB_IN;
    if (!npu_get(regs, CNA_GROUP_LINE_OFF)) return CNA_GROUP_LINE_OFF;
    if (type != NPU_INT8 && type != NPU_FP16) return CNA_IN_PRECISION;
    return npu_get(regs, CNA_CONV_MODE) ? CNA_CONV_MODE : NPU_FIELD_COUNT;
}

enum npu_field npu_unknown_feature(const struct npu_task *task) {
    enum { TO_MEMORY = 2 };
    const struct npu_regs *regs = &task->regs;
    for (size_t i = 0; i < sizeof known_values / sizeof *known_values; i++) {
        enum npu_field field = known_values[i].field;
        uint32_t value = npu_get(regs, field);
        if (value && value != known_values[i].other && field_enabled(task, field)) return field;
    }
    uint32_t bias = npu_get(regs, RDMA_BRDMA_DATA_USE);
    if ((task->enable & NPU_ENABLE_RDMA) && bias > NPU_BIAS_ADDENDS && bias != NPU_BIAS_RECORDS)
        return RDMA_BRDMA_DATA_USE;
    if ((task->enable & NPU_ENABLE_CNA) && !npu_get(regs, CNA_CVT_BYPASS)) return CNA_CVT_BYPASS;
    if ((task->enable & NPU_ENABLE_DPU) && npu_get(regs, DPU_OUTPUT_MODE) != TO_MEMORY)
        return DPU_OUTPUT_MODE;
    if ((task->enable & NPU_ENABLE_PPU) && !npu_get(regs, PPU_FLYING_MODE)) return PPU_FLYING_MODE;
    return task->enable & NPU_ENABLE_CNA ? unknown_image_setting(regs) : NPU_FIELD_COUNT;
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

enum npu_field npu_contradicting_size(const struct npu_task *task, int64_t *expected) {
    const struct npu_regs *regs = &task->regs;
    for (size_t i = 0; i < sizeof equal_fields / sizeof *equal_fields; i++) {
        enum npu_field field = equal_fields[i][0];
        *expected = npu_get(regs, equal_fields[i][1]);
        if (npu_get(regs, field) != *expected && field_enabled(task, field)) return field;
    }
    struct npu_walk operand;
    if (npu_stream_walk(task, NPU_STREAM_OPERAND, &operand) && operand.surfaces.count > 1) {
        *expected = npu_dpu_pixels(regs);
        if (npu_get(regs, RDMA_EW_SURF_STRIDE) != *expected) return RDMA_EW_SURF_STRIDE;
    }
    if (!(task->enable & NPU_ENABLE_CNA)) return NPU_FIELD_COUNT;
    int64_t width = npu_get_size(regs, CORE_DATAOUT_WIDTH),
            pixels = width * npu_get_size(regs, CORE_DATAOUT_HEIGHT);
    const int64_t derived[][2] = {
        {CNA_WEIGHT_BYTES_PER_KERNEL, npu_kernel_bytes(regs)},
        {CNA_WEIGHT_BYTES, npu_kernel_bytes(regs) * npu_get(regs, CNA_WEIGHT_KERNELS)},
        {CNA_DATAOUT_WIDTH, width},
        {CNA_DATAOUT_ATOMICS, pixels},
        {CNA_DATAOUT_ATOMICS, npu_dpu_pixels(regs)},
    };
    for (size_t i = 0; i < sizeof derived / sizeof *derived; i++) {
        *expected = derived[i][1];
        if (npu_get(regs, derived[i][0]) != *expected) return derived[i][0];
    }
    return NPU_FIELD_COUNT;
}
