/* Loads a convolution's operands into CBUF, and finds them there. */
#include "npu/rk3588/sim/cbuf.h"

/* The feature fills the banks from the first on, a pixel's atoms together. Lines that do not fit are lost. */
static void load_feature(struct sim_core *core, const struct sim_operands *operands) {
    const struct sim_stream *feature = &core->streams[RK3588_STREAM_FEATURE];
    const struct rk3588_walk *walk = &feature->region.walk;
    int64_t surfaces = walk->surfaces.count;
    int64_t stride = walk->surfaces.group_stride * NPU_ATOM_BYTES;
    uint8_t *to = core->cbuf;
    for (int64_t y = 0; y < MIN(operands->height, operands->held_lines); y++) {
        const uint8_t *from = feature->origin + sim_pixel_offset(walk, y, 0);
        for (int64_t x = 0; x < operands->width; x++, from += NPU_ATOM_BYTES)
            for (int64_t surface = 0; surface < surfaces; surface++, to += NPU_ATOM_BYTES)
                memcpy(to, from + surface * stride, NPU_ATOM_BYTES);
    }
}

/* An image's packed pixels are padded with zeros to whole atoms. */
static void load_image(struct sim_core *core, const struct sim_operands *operands) {
    const struct rk3588_regs *regs = &core->task.regs;
    int64_t packed_bytes = rk3588_image_pixel_bytes(regs);
    int64_t lines = MIN(operands->height, operands->held_lines);
    memset(core->cbuf, 0, lines * operands->width * operands->pixel_bytes);
    uint8_t *to = core->cbuf;
    for (int64_t y = 0; y < lines; y++) {
        const uint8_t *line = core->streams[RK3588_STREAM_FEATURE].origin +
                              y * rk3588_get(regs, CNA_LINE_STRIDE) * packed_bytes;
        for (int64_t x = 0; x < operands->width; x++, to += operands->pixel_bytes)
            memcpy(to, line + x * packed_bytes, packed_bytes);
    }
}

/* Filter groups stream round the last banks, which keep as many of the last groups as fit. */
static void load_weights(struct sim_core *core, struct sim_operands *operands) {
    const struct rk3588_regs *regs = &core->task.regs;
    int64_t room = MIN(rk3588_get(regs, CNA_WEIGHT_BANK), RK3588_BANKS) * (int64_t)RK3588_BANK_BYTES;
    int64_t all = rk3588_filter_bytes(regs) * operands->filters;
    int64_t group = rk3588_filter_group_bytes(regs);
    int64_t ring = all <= room || group > room ? room : room - room % group;
    uint8_t *banks = core->cbuf + SIM_CBUF_BYTES - room;
    if (rk3588_get(regs, CNA_WEIGHT_REUSE)) {
        operands->weights = banks;
        operands->ring_bytes = ring;
        return;
    }
    operands->weights = core->streams[RK3588_STREAM_WEIGHTS].origin;
    int64_t wrapped = all % ring;
    memcpy(banks, operands->weights + all - wrapped, wrapped);
    if (all >= ring) memcpy(banks + wrapped, operands->weights + all - ring, ring - wrapped);
}

void rk3588_sim_load_operands(struct sim_core *core, struct sim_operands *operands) {
    const struct rk3588_regs *regs = &core->task.regs;
    *operands = (struct sim_operands){
        .core = core,
        .type = rk3588_get(regs, CNA_IN_PRECISION),
        .bits = rk3588_get_bits(regs, CNA_IN_PRECISION),
        .channels = rk3588_get(regs, CNA_DATAIN_CHANNEL),
        .stored_channels = rk3588_stored_channels(regs),
        .filters = rk3588_get(regs, CNA_WEIGHT_KERNELS),
        .taps = (int64_t)rk3588_get(regs, CNA_WEIGHT_WIDTH) * rk3588_get(regs, CNA_WEIGHT_HEIGHT),
        .width = rk3588_get(regs, CNA_DATAIN_WIDTH),
        .height = rk3588_get(regs, CNA_DATAIN_HEIGHT),
        .output_width = rk3588_get_size(regs, CORE_DATAOUT_WIDTH),
        .filter_width = rk3588_get(regs, CNA_WEIGHT_WIDTH),
    };
    operands->pixel_bytes = rk3588_surfaces(operands->channels, operands->bits) * NPU_ATOM_BYTES;
    int64_t declared_bytes = rk3588_reads_image(regs)
                                 ? rk3588_image_line_bytes(regs)
                                 : (int64_t)rk3588_get(regs, CNA_DATA_ENTRIES) * RK3588_ENTRY_BYTES;
    int64_t line_bytes = MAX(operands->width * operands->pixel_bytes, declared_bytes);
    operands->held_lines =
        MAX(1, MIN(rk3588_get(regs, CNA_DATA_BANK), RK3588_BANKS) * (int64_t)RK3588_BANK_BYTES / line_bytes);
    if (!rk3588_get(regs, CNA_DATA_REUSE)) {
        if (rk3588_reads_image(regs))
            load_image(core, operands);
        else
            load_feature(core, operands);
    }
    load_weights(core, operands);
}

const uint8_t *rk3588_sim_tap_input(const struct sim_operands *operands, int64_t pixel, int64_t tap) {
    const struct rk3588_regs *regs = &operands->core->task.regs;
    int64_t y =
        pixel / operands->output_width * rk3588_get(regs, CNA_CONV_Y_STRIDE) - rk3588_get(regs, CNA_PAD_TOP);
    int64_t x =
        pixel % operands->output_width * rk3588_get(regs, CNA_CONV_X_STRIDE) - rk3588_get(regs, CNA_PAD_LEFT);
    if (tap) {
        y += tap / operands->filter_width * rk3588_get_size(regs, CNA_ATROUS_Y_DILATION);
        x += tap % operands->filter_width * rk3588_get_size(regs, CNA_ATROUS_X_DILATION);
    }
    if (y < 0 || y >= operands->height || x < 0 || x >= operands->width) return NULL;
    if (y >= operands->held_lines) y %= operands->held_lines;
    return operands->core->cbuf + (y * operands->width + x) * operands->pixel_bytes;
}
