/* Tells which form some words are, by reading its blanks and then encoding it again. */
#include "npu/rk3576/form.h"

static int64_t size_in(const struct rk3576_regs *regs, enum rk3576_field field) {
    return (int64_t)rk3576_get(regs, field) + 1;
}

static struct rk3576_cube cube_in(const struct rk3576_regs *regs, enum rk3576_field width,
                                  enum rk3576_field height, enum rk3576_field channels) {
    return (struct rk3576_cube){size_in(regs, width), size_in(regs, height), size_in(regs, channels)};
}

static enum rk3576_kind kind_of(const struct rk3576_regs *regs, uint32_t enable) {
    if (enable & NPU_ENABLE_PPU)
        return rk3576_get(regs, PPU_POOLING_METHOD) ? RK3576_MAX_POOL : RK3576_AVG_POOL;
    if (!(enable & NPU_ENABLE_CNA)) return rk3576_get(regs, RDMA_ERDMA_DISABLE) ? RK3576_LOAD : RK3576_COPY;
    if (rk3576_get(regs, CNA_CONV_MODE) == RK3576_MODE_DEPTHWISE) return RK3576_DEPTHWISE;
    if (rk3576_get(regs, CNA_CONV_MODE) == RK3576_MODE_IMAGE) return RK3576_IMAGE;
    if (rk3576_get(regs, CNA_WEIGHT_INT4)) return RK3576_W4;
    if (rk3576_get(regs, CNA_FLOAT_EN))
        return rk3576_get(regs, CNA_GROUP_LINE_OFF) ? RK3576_FLOAT : RK3576_FLOATCONV;
    return rk3576_get(regs, DPU_OUT_PRECISION) == RK3576_INT8 ? RK3576_CONV : RK3576_INT32;
}

static void read_pool(const struct rk3576_regs *regs, struct rk3576_form *form) {
    form->input = cube_in(regs, PPU_CUBE_IN_WIDTH, PPU_CUBE_IN_HEIGHT, PPU_CUBE_IN_CHANNEL);
    form->output = cube_in(regs, PPU_CUBE_OUT_WIDTH, PPU_CUBE_OUT_HEIGHT, PPU_CUBE_OUT_CHANNEL);
    form->y = (struct rk3576_axis){size_in(regs, PPU_KERNEL_HEIGHT), size_in(regs, PPU_KERNEL_STRIDE_HEIGHT),
                                   rk3576_get(regs, PPU_PAD_TOP), rk3576_get(regs, PPU_PAD_BOTTOM)};
    form->x = (struct rk3576_axis){size_in(regs, PPU_KERNEL_WIDTH), size_in(regs, PPU_KERNEL_STRIDE_WIDTH),
                                   rk3576_get(regs, PPU_PAD_LEFT), rk3576_get(regs, PPU_PAD_RIGHT)};
    form->pad_value = rk3576_get_signed(regs, PPU_PAD_VALUE_1);
    form->input_line = rk3576_get(regs, PPU_RDMA_SRC_LINE_STRIDE);
    form->input_surface = rk3576_get(regs, PPU_RDMA_SRC_SURF_STRIDE);
    form->output_surface = rk3576_get(regs, PPU_DST_SURF_STRIDE);
}

static void read_dpu(const struct rk3576_regs *regs, struct rk3576_form *form) {
    form->input = form->output = cube_in(regs, DPU_WIDTH, DPU_HEIGHT, DPU_CHANNEL);
    form->output_surface = rk3576_get(regs, DPU_DST_SURF_STRIDE);
    form->input_converter = (struct rk3576_converter){rk3576_get_signed(regs, DPU_EW_OP_CVT_OFFSET),
                                                      rk3576_get(regs, DPU_EW_OP_CVT_SCALE),
                                                      rk3576_get(regs, DPU_EW_OP_CVT_SHIFT)};
    form->converter =
        (struct rk3576_converter){rk3576_get_signed(regs, DPU_OUT_CVT_OFFSET),
                                  rk3576_get(regs, DPU_OUT_CVT_SCALE), rk3576_get(regs, DPU_OUT_CVT_SHIFT)};
    form->lookup = (struct rk3576_lookup){.on = !rk3576_get(regs, DPU_EW_LUT_BYPASS),
                                          .step_shift = rk3576_get(regs, DPU_LUT_LO_INDEX_SELECT),
                                          .below = rk3576_get_signed(regs, DPU_LUT_LOW),
                                          .above = rk3576_get_signed(regs, DPU_LUT_HIGH)};
}

static void read_convolution(const struct rk3576_regs *regs, struct rk3576_form *form) {
    form->bf16 = form->kind == RK3576_FLOAT && rk3576_get(regs, CORE_PROC_PRECISION) == RK3576_BF16;
    form->cbuf_window = (int)rk3576_get(regs, CNA_SECOND_WINDOW);
    form->input = cube_in(regs, CNA_DATAIN_WIDTH, CNA_DATAIN_HEIGHT, CNA_DMA_CHANNEL);
    form->y = (struct rk3576_axis){size_in(regs, CNA_WEIGHT_HEIGHT), rk3576_get(regs, CNA_CONV_Y_STRIDE),
                                   rk3576_get(regs, CNA_PAD_TOP), rk3576_get(regs, CNA_PAD_BOTTOM)};
    form->x = (struct rk3576_axis){size_in(regs, CNA_WEIGHT_WIDTH), rk3576_get(regs, CNA_CONV_X_STRIDE),
                                   rk3576_get(regs, CNA_PAD_LEFT), rk3576_get(regs, CNA_PAD_RIGHT)};
    form->pad_value = rk3576_get_signed(regs, CNA_PAD_VALUE);
    form->input_surface = rk3576_get(regs, CNA_SURF_STRIDE);
}

void rk3576_nearest_form(const struct rk3576_regs *regs, uint32_t enable, struct rk3576_form *form) {
    *form = (struct rk3576_form){.kind = kind_of(regs, enable)};
    if (rk3576_pools(form->kind))
        read_pool(regs, form);
    else
        read_dpu(regs, form);
    if (rk3576_convolves(form->kind)) read_convolution(regs, form);

    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        enum rk3576_register reg = rk3576_address_register(form->kind, stream);
        if (reg != RK3576_REGISTER_COUNT) form->addresses[stream] = regs->value[reg];
    }
    rk3576_complete(form);
}

/* A load's entries are free, but have 16 bits. They follow the words that any task of the DPU has. */
static bool is_table_entry(const struct rk3576_form *form, uint32_t index, uint64_t word, uint64_t expected) {
    bool is_in_table = index >= RK3576_DPU_ALONE_WORDS;
    return form->kind == RK3576_LOAD && is_in_table && expected == rk3576_word(REG_DPU_LUT_ACCESS_DATA, 0) &&
           word == rk3576_word(REG_DPU_LUT_ACCESS_DATA, (uint16_t)npu_word_value(word));
}

bool rk3576_recognise(struct npu_words task, uint32_t enable, struct rk3576_form *form,
                      uint32_t *wrong_word) {
    struct rk3576_regs regs = {0};
    for (uint32_t i = 0; i < task.count; i++) {
        enum rk3576_register reg = rk3576_word_register(task.items[i]);
        if (reg != RK3576_REGISTER_COUNT) regs.value[reg] = npu_word_value(task.items[i]);
    }
    rk3576_nearest_form(&regs, enable, form);
    bool fits = rk3576_encode(form, &regs) == RK3576_FIELD_COUNT;
    uint64_t expected[RK3576_MOST_WORDS];
    uint32_t count = rk3576_write_words(form, &regs, expected);

    uint32_t same = 0;
    while (
        same < count && same < task.count &&
        (task.items[same] == expected[same] || is_table_entry(form, same, task.items[same], expected[same])))
        same++;
    *wrong_word = same;
    return fits && same == count && same == task.count && enable == rk3576_enable_mask(form->kind);
}
