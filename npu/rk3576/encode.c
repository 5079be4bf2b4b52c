/* The register values of each form. A register with undecoded bits starts from the whole value that boards
 * have run, and only its named fields are set after that. Every other register starts at 0. */
#include "npu/rk3576/form.h"

#include "base/numbers.h"

#include <string.h>

struct fixed_word {
    uint32_t reg, value;
};

#define LEAST ((uint32_t)INT32_MIN)
#define MOST ((uint32_t)INT32_MAX)

/* Conv's values, which each other form changes. */
static const struct fixed_word of_conv[] = {
    {REG_CNA_S_POINTER, RK3576_ALTERNATE_GROUPS},
    {REG_CNA_UNDECODED_1010, 0xfff},
    {REG_CNA_CVT_CON0, 0xb},
    {REG_CNA_CVT_CON1, 0x10001},
    {REG_CNA_CVT_CON2, 0x10001},
    {REG_CNA_DMA_CON0, 0xf000f},
    {REG_CORE_S_POINTER, RK3576_ALTERNATE_GROUPS},
    {REG_CORE_MISC_CFG, 0x10000001},
    {REG_DPU_S_POINTER, RK3576_ALTERNATE_GROUPS},
    {REG_DPU_FEATURE_MODE_CFG, 0x40000004},
    {REG_DPU_WDMA_SIZE_0, 0x710},
    {REG_DPU_UNDECODED_4038, 0x120080},
    {REG_DPU_BS_CFG, 1},
    {REG_DPU_BS_MIN, LEAST},
    {REG_DPU_BS_MAX, MOST},
    {REG_DPU_BS_OW_CFG, 0x80011111},
    {REG_DPU_BS_MIN_1, LEAST},
    {REG_DPU_BS_MAX_1, MOST},
    {REG_DPU_BN_CFG, 0x903},
    {REG_DPU_BN_MIN, LEAST},
    {REG_DPU_BN_MAX, MOST},
    {REG_DPU_BN_MIN_1, LEAST},
    {REG_DPU_BN_MAX_1, MOST},
    {REG_DPU_EW_CFG, 0x10041c1},
    {REG_DPU_EW_CVT_SCALE_VALUE, 1},
    {REG_DPU_EW_MIN, LEAST},
    {REG_DPU_EW_MAX, MOST},
    {REG_DPU_OUT_MIN, LEAST},
    {REG_DPU_OUT_MAX, MOST},
    {REG_DPU_UNDECODED_40C0, 0x4440100},
    {REG_DPU_WDMA_MASK, 0x40ffff},
    {REG_RDMA_S_POINTER, RK3576_ALTERNATE_GROUPS},
    {REG_RDMA_BRDMA_CFG, 0x710},
    {REG_RDMA_ERDMA_CFG, 0x41},
    {REG_RDMA_FEATURE_MODE_CFG, 0x40000010},
};

static const struct fixed_word of_depthwise[] = {
    {REG_CNA_CONV_CON1, RK3576_MODE_DEPTHWISE},
    {REG_CORE_MISC_CFG, 0x1000000a},
    {REG_DPU_FEATURE_MODE_CFG, 0x4000000c},
    {REG_DPU_WDMA_SIZE_0, 0x310},
    {REG_DPU_UNDECODED_4038, 0x100092},
    {REG_DPU_BS_CFG, 0},
    {REG_DPU_BS_OW_CFG, 0x13033},
    {REG_RDMA_BRDMA_CFG, 0x510},
    {REG_RDMA_FEATURE_MODE_CFG, 0x40000012},
};

static const struct fixed_word of_image[] = {
    {REG_CNA_CONV_CON1, 0x20000006},
    {REG_CNA_CVT_CON0, 0},
    {REG_CORE_MISC_CFG, 0x10000081},
};

/* Only all of these together, with the converter and SURF_ADD, are safe. Some of them alone have left a
 * board's NPU writing nothing until its power cycled. */
static const struct fixed_word of_sums[] = {
    {REG_DPU_DATA_FORMAT, 0xa0000002}, {REG_DPU_WDMA_SIZE_0, 0x310},
    {REG_DPU_UNDECODED_4038, 0x53},    {REG_DPU_BS_CFG, 2},
    {REG_DPU_BS_OW_CFG, 0x23333},
};

static const struct fixed_word of_floatconv[] = {
    {REG_CNA_CONV_CON1, 0x200120},
    {REG_CORE_MISC_CFG, 0x10000200},
    {REG_RDMA_ERDMA_CFG, 1},
    {REG_RDMA_FEATURE_MODE_CFG, 0x40010050},
};

static const struct fixed_word of_float_product[] = {
    {REG_CNA_CONV_CON1, 0x20200120},
    {REG_CORE_MISC_CFG, 0x10000200},
};

static const struct fixed_word of_lookup[] = {
    {REG_CNA_S_POINTER, RK3576_FIRST_GROUP},
    {REG_CORE_S_POINTER, RK3576_FIRST_GROUP},
    {REG_DPU_S_POINTER, RK3576_FIRST_GROUP},
    {REG_DPU_EW_CFG, 0x1004140},
    {REG_DPU_LUT_CFG, 0x2000006},
    {REG_RDMA_S_POINTER, RK3576_FIRST_GROUP},
    {REG_RDMA_NRDMA_CFG, 0x1a},
};

static const struct fixed_word of_dpu_alone[] = {
    {REG_DPU_FEATURE_MODE_CFG, 5},       {REG_DPU_WDMA_SIZE_0, 0xf00},   {REG_DPU_OUT_CVT_SCALE, 0x10000},
    {REG_DPU_UNDECODED_40C0, 0x4440000}, {REG_RDMA_FEATURE_MODE_CFG, 9},
};

static const struct fixed_word of_copy[] = {
    {REG_DPU_UNDECODED_4038, 0x100012}, {REG_DPU_BS_CFG, 0},        {REG_DPU_BS_OW_CFG, 0},
    {REG_DPU_EW_CFG, 0x8002c0c0},       {REG_RDMA_BRDMA_CFG, 0x1a}, {REG_RDMA_ERDMA_CFG, 0x40000044},
};

static const struct fixed_word of_load[] = {
    {REG_DPU_UNDECODED_4038, 0x53}, {REG_DPU_BS_CFG, 2},     {REG_DPU_BS_OW_CFG, 0x20000},
    {REG_DPU_LUT_CFG, 0xff0000},    {REG_RDMA_BRDMA_CFG, 0}, {REG_RDMA_ERDMA_CFG, 1},
};

static const struct fixed_word of_pool[] = {
    {REG_PPU_S_POINTER, RK3576_ALTERNATE_GROUPS},
    {REG_PPU_OPERATION_MODE_CFG, 0x10},
    {REG_PPU_RDMA_S_POINTER, RK3576_ALTERNATE_GROUPS},
    {REG_PPU_RDMA_UNDECODED_7030, 0x40},
};

struct rk3576_encoder {
    const struct rk3576_form *form;
    struct rk3576_regs *regs;
    enum rk3576_field overflow;
};

static void set_words(struct rk3576_encoder *encoder, const struct fixed_word *words, size_t count) {
    for (size_t i = 0; i < count; i++) encoder->regs->value[words[i].reg] = words[i].value;
}

#define SET_WORDS(encoder, words) set_words(encoder, words, COUNT_OF(words))

static void set(struct rk3576_encoder *encoder, enum rk3576_field field, int64_t value) {
    if (!rk3576_set(encoder->regs, field, value) && encoder->overflow == RK3576_FIELD_COUNT)
        encoder->overflow = field;
}

static void set_signed(struct rk3576_encoder *encoder, enum rk3576_field field, int64_t value) {
    int64_t most = rk3576_field_max(field) >> 1;
    bool fits = value >= -most - 1 && value <= most;
    set(encoder, field, fits ? value & rk3576_field_max(field) : -1);
}

/* Most sizes are stored less one. */
static void set_size(struct rk3576_encoder *encoder, enum rk3576_field field, int64_t size) {
    set(encoder, field, size - 1);
}

static void set_cbuf_window(struct rk3576_encoder *encoder) {
    enum { ENTRIES = RK3576_BANK_BYTES / RK3576_ENTRY_BYTES };
    int64_t first_bank = (int64_t)encoder->form->cbuf_window * RK3576_CBUF_WINDOW_BANKS;
    set(encoder, CNA_SECOND_WINDOW, encoder->form->cbuf_window);
    set(encoder, CNA_ALWAYS_SET, 1);
    set(encoder, CNA_DATA_BANKS, RK3576_FEATURE_BANKS);
    set(encoder, CNA_WEIGHT_START_BANK, first_bank + RK3576_FEATURE_BANKS);
    set(encoder, CNA_WEIGHT_END_BANK, first_bank + RK3576_CBUF_WINDOW_BANKS);
    set(encoder, CNA_DATA_READ_START, first_bank * ENTRIES);
    set(encoder, CNA_DATA_START, first_bank * ENTRIES);
    set(encoder, CNA_DATA_END, (first_bank + RK3576_FEATURE_BANKS) * ENTRIES);
    set(encoder, CBUF_START_ENTRY, first_bank * ENTRIES);
    set(encoder, CBUF_START_BANK_TIMES_8, first_bank * 8);
}

static void set_feature(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    struct rk3576_cube input = form->input;
    int64_t entries = rk3576_line_entries(form);
    set_size(encoder, CNA_DATAIN_WIDTH, input.width);
    set_size(encoder, CNA_DATAIN_HEIGHT, input.height);
    set_size(encoder, CNA_DATAIN_CHANNEL, input.channels);
    set_size(encoder, CNA_DMA_WIDTH, input.width);
    set_size(encoder, CNA_DMA_HEIGHT, input.height);
    set_size(encoder, CNA_DMA_CHANNEL, input.channels);
    set_size(encoder, CNA_WIDTH_0, input.width);
    set_size(encoder, CNA_WIDTH_1, input.width);
    set(encoder, CNA_LINE_PIXELS, input.width);
    set(encoder, CNA_LINE_ENTRIES, entries);
    set(encoder, CNA_DATA_ENTRIES, entries);
    set(encoder, CNA_TOTAL_ENTRIES, entries * input.height);
    set(encoder, CNA_LINE_STRIDE, 4 * input.width);
    set(encoder, CNA_SURF_STRIDE, form->input_surface);
    set(encoder, CNA_SURF_PIXELS, round_up(input.width * input.height, 4));
}

static void set_filters(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    int64_t filter_bytes = rk3576_filter_bytes(form);
    int64_t span = rk3576_reads_floats(form->kind) ? filter_bytes : 2 * filter_bytes;
    bool is_depthwise = form->kind == RK3576_DEPTHWISE;
    set_size(encoder, CNA_WEIGHT_WIDTH, form->x.size);
    set_size(encoder, CNA_WEIGHT_HEIGHT, form->y.size);
    set_size(encoder, CNA_WEIGHT_KERNELS, is_depthwise ? 2 : form->output.channels);
    set(encoder, CNA_WEIGHT_BYTES, rk3576_weight_bytes(form));
    set(encoder, CNA_WEIGHT_BYTES_PER_KERNEL, filter_bytes);
    set(encoder, CNA_KERNEL_SPAN, is_depthwise ? filter_bytes / 8 : span);
    set(encoder, CNA_CONV_X_STRIDE, form->x.stride);
    set(encoder, CNA_CONV_Y_STRIDE, form->y.stride);
    set(encoder, CNA_PAD_TOP, form->y.pad_before);
    set(encoder, CNA_PAD_LEFT, form->x.pad_before);
    set(encoder, CNA_PAD_BOTTOM, form->y.pad_after);
    set(encoder, CNA_PAD_RIGHT, form->x.pad_after);
    set_signed(encoder, CNA_PAD_VALUE, form->pad_value);
}

static void set_results(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    struct rk3576_cube output = form->output;
    static const uint8_t widths[] = {CNA_DATAOUT_WIDTH, CORE_DATAOUT_WIDTH, DPU_WIDTH, DPU_WIDTH_WDMA,
                                     RDMA_WIDTH};
    static const uint8_t heights[] = {CORE_DATAOUT_HEIGHT, DPU_HEIGHT, DPU_HEIGHT_WDMA, RDMA_HEIGHT};
    static const uint8_t channels[] = {CORE_DATAOUT_CHANNEL, DPU_CHANNEL, DPU_CHANNEL_WDMA, RDMA_CHANNEL};
    for (size_t i = 0; i < COUNT_OF(widths); i++) set_size(encoder, widths[i], output.width);
    for (size_t i = 0; i < COUNT_OF(heights); i++) set_size(encoder, heights[i], output.height);
    for (size_t i = 0; i < COUNT_OF(channels); i++) set_size(encoder, channels[i], output.channels);
    set_size(encoder, CNA_DATAOUT_ATOMICS, output.width * output.height);
    set(encoder, DPU_DST_SURF_STRIDE, form->output_surface);
    set_signed(encoder, DPU_OUT_CVT_OFFSET, form->converter.offset);
    set(encoder, DPU_OUT_CVT_SCALE, form->converter.scale);
    set(encoder, DPU_OUT_CVT_SHIFT, form->converter.shift);
}

/* The writer passes over one surface's pixels while it fills several surfaces. SURF_ADD then takes it on to
 * the next group's first surface, or back to the next group's first column of a float product's rows. */
static void set_writer(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    int64_t group_atoms = form->kind == RK3576_CONV || form->kind == RK3576_IMAGE ? 2 : 4;
    int64_t pixels = form->output.width * form->output.height;
    int64_t notch = form->kind == RK3576_FLOAT ? form->output.channels / 4 - 1 : 0;
    set(encoder, DPU_NOTCH, notch);
    set_signed(encoder, DPU_SURF_ADD,
               group_atoms * form->output_surface - pixels - (form->output.height - 1) * notch);
}

static void set_image(struct rk3576_encoder *encoder) {
    enum { UNIT_SHIFT = 14 }; /* The input converter multiplies each channel by 1, as 2^14 / 2^14. */
    static const uint8_t shifts[] = {CNA_CVT_TRUNCATE_0, CNA_CVT_TRUNCATE_1, CNA_CVT_TRUNCATE_2,
                                     CNA_CVT_TRUNCATE_3};
    static const uint8_t scales[] = {CNA_CVT_SCALE0, CNA_CVT_SCALE1, CNA_CVT_SCALE2, CNA_CVT_SCALE3};
    const struct rk3576_form *form = encoder->form;
    struct rk3576_cube input = form->input;
    int64_t line_atoms = input.width * input.channels / NPU_ATOM_BYTES;
    SET_WORDS(encoder, of_image);
    set(encoder, CNA_ARGB_IN, RK3576_ARGB_BASE + input.channels);
    for (int64_t i = 0; i < min_i64(input.channels, COUNT_OF(shifts)); i++) {
        set(encoder, shifts[i], UNIT_SHIFT);
        set(encoder, scales[i], 1 << UNIT_SHIFT);
    }
    set_size(encoder, CNA_DATAIN_CHANNEL, 4 * form->x.size);
    set_size(encoder, CNA_DMA_WIDTH, line_atoms);
    set(encoder, CNA_LINE_STRIDE, line_atoms);
    set(encoder, CNA_SURF_STRIDE, line_atoms * input.height);
    set(encoder, CNA_SURF_PIXELS, line_atoms * input.height);
    set(encoder, CNA_WIDTH_1, rk3576_line_entries(form) - 1);
    set(encoder, CNA_WIDTH_0, rk3576_line_entries(form) - 2);
}

static void set_float_product(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    SET_WORDS(encoder, of_float_product);
    if (form->kind == RK3576_FLOAT) {
        set(encoder, CNA_LINE_STRIDE, 2 * form->input.channels / NPU_ATOM_BYTES);
        if (form->bf16) set(encoder, CORE_PROC_PRECISION, RK3576_BF16);
        return;
    }
    set(encoder, CNA_WEIGHT_INT4, 1);
    /* Its rows lie across, but the DPU's reader is told that they lie down. */
    set_size(encoder, RDMA_WIDTH, 1);
    set_size(encoder, RDMA_HEIGHT, form->output.width);
}

static void set_lookup(struct rk3576_encoder *encoder) {
    enum { MOST_STEP_SHIFT = 31 };
    struct rk3576_lookup lookup = encoder->form->lookup;
    int64_t end = (int64_t)(RK3576_TABLE_ENTRIES - 1) << (lookup.step_shift & MOST_STEP_SHIFT);
    SET_WORDS(encoder, of_lookup);
    set(encoder, DPU_LUT_LE_INDEX_SELECT, lookup.step_shift & MOST_STEP_SHIFT);
    set(encoder, DPU_LUT_LO_INDEX_SELECT, lookup.step_shift);
    for (int copy = 0; copy < 4; copy++) {
        set_signed(encoder, DPU_LUT_LE_START_0 + copy, -end);
        set_signed(encoder, DPU_LUT_LO_END_0 + copy, end);
    }
    static const uint8_t below[] = {DPU_LUT_LOW, DPU_LUT_LOW_1, DPU_LUT_LOW_2};
    static const uint8_t above[] = {DPU_LUT_HIGH, DPU_LUT_HIGH_1, DPU_LUT_HIGH_2};
    for (size_t i = 0; i < COUNT_OF(below); i++) {
        set_signed(encoder, below[i], lookup.below);
        set_signed(encoder, above[i], lookup.above);
    }
}

static void encode_convolution(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    SET_WORDS(encoder, of_conv);
    if (rk3576_writes_sums(form->kind)) SET_WORDS(encoder, of_sums);
    if (form->kind == RK3576_FLOATCONV) SET_WORDS(encoder, of_floatconv);
    if (form->kind == RK3576_DEPTHWISE) {
        SET_WORDS(encoder, of_depthwise);
        set(encoder, DPU_SIZE_E_LAST, (form->input.channels / NPU_ATOM_BYTES - 1) % 4);
    }
    set_cbuf_window(encoder);
    set_feature(encoder);
    set_filters(encoder);
    set_results(encoder);
    set_writer(encoder);
    if (form->kind == RK3576_IMAGE) set_image(encoder);
    if (rk3576_is_float_product(form->kind)) set_float_product(encoder);
    if (form->lookup.on) set_lookup(encoder);
}

static void encode_dpu_alone(struct rk3576_encoder *encoder) {
    const struct rk3576_form *form = encoder->form;
    SET_WORDS(encoder, of_conv);
    SET_WORDS(encoder, of_dpu_alone);
    set_results(encoder);
    if (form->kind == RK3576_LOAD) {
        SET_WORDS(encoder, of_load);
        return;
    }
    SET_WORDS(encoder, of_copy);
    set_signed(encoder, DPU_EW_OP_CVT_OFFSET, form->input_converter.offset);
    set(encoder, DPU_EW_OP_CVT_SCALE, form->input_converter.scale);
    set(encoder, DPU_EW_OP_CVT_SHIFT, form->input_converter.shift);
    set(encoder, RDMA_EW_SURF_STRIDE, form->input_surface);
}

static void encode_pool(struct rk3576_encoder *encoder) {
    enum { RECIPROCAL_ONE = 1 << 16 };
    const struct rk3576_form *form = encoder->form;
    SET_WORDS(encoder, of_pool);
    set_size(encoder, PPU_CUBE_IN_WIDTH, form->input.width);
    set_size(encoder, PPU_CUBE_IN_HEIGHT, form->input.height);
    set_size(encoder, PPU_CUBE_IN_CHANNEL, form->input.channels);
    set_size(encoder, PPU_RDMA_CUBE_IN_WIDTH, form->input.width);
    set_size(encoder, PPU_RDMA_CUBE_IN_HEIGHT, form->input.height);
    set_size(encoder, PPU_RDMA_CUBE_IN_CHANNEL, form->input.channels);
    set(encoder, PPU_RDMA_SRC_LINE_STRIDE, form->input_line);
    set(encoder, PPU_RDMA_SRC_SURF_STRIDE, form->input_surface);

    set_size(encoder, PPU_CUBE_OUT_WIDTH, form->output.width);
    set_size(encoder, PPU_CUBE_OUT_HEIGHT, form->output.height);
    set_size(encoder, PPU_CUBE_OUT_CHANNEL, form->output.channels);
    set(encoder, PPU_DST_SURF_STRIDE, form->output_surface);
    set(encoder, PPU_INDEX_ADD, form->output_surface);

    set_size(encoder, PPU_KERNEL_WIDTH, form->x.size);
    set_size(encoder, PPU_KERNEL_HEIGHT, form->y.size);
    set_size(encoder, PPU_KERNEL_STRIDE_WIDTH, form->x.stride);
    set_size(encoder, PPU_KERNEL_STRIDE_HEIGHT, form->y.stride);
    set(encoder, PPU_PAD_TOP, form->y.pad_before);
    set(encoder, PPU_PAD_LEFT, form->x.pad_before);
    set(encoder, PPU_PAD_BOTTOM, form->y.pad_after);
    set(encoder, PPU_PAD_RIGHT, form->x.pad_after);

    bool is_max = form->kind == RK3576_MAX_POOL;
    set(encoder, PPU_POOLING_METHOD, is_max);
    for (int i = 0; i < 4; i++)
        set_signed(encoder, PPU_PAD_VALUE_1 + i, form->pad_value * (is_max ? 1 : i + 1));
    if (is_max || encoder->overflow != RK3576_FIELD_COUNT) return;
    set(encoder, PPU_RECIP_KERNEL_WIDTH, RECIPROCAL_ONE / form->x.size);
    set(encoder, PPU_RECIP_KERNEL_HEIGHT, RECIPROCAL_ONE / form->y.size);
}

enum rk3576_field rk3576_encode(const struct rk3576_form *form, struct rk3576_regs *regs) {
    struct rk3576_encoder encoder = {.form = form, .regs = regs, .overflow = RK3576_FIELD_COUNT};
    memset(regs, 0, sizeof *regs);
    if (rk3576_convolves(form->kind))
        encode_convolution(&encoder);
    else if (rk3576_pools(form->kind))
        encode_pool(&encoder);
    else
        encode_dpu_alone(&encoder);

    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        enum rk3576_register reg = rk3576_address_register(form->kind, stream);
        if (reg != RK3576_REGISTER_COUNT) regs->value[reg] = form->addresses[stream];
    }
    return encoder.overflow;
}
