/* The DPU: its stages, its writer, and the copy that it makes alone. */
#include "npu/rk3576/sim/core.h"

static void apply_records(struct rk3576_sim_core *core, struct rk3576_sim_strip strip) {
    const uint8_t *shifts = core->streams[RK3576_STREAM_SHIFTS].origin;
    struct sim_rescaling rescaling = {.shift = shifts[0], .negative_shift = shifts[1]};
    for (int i = 0; i < SIM_STRIP; i++) {
        struct rk3576_channel_record record = rk3576_read_record(
            core->task.shape.kind, core->streams[RK3576_STREAM_RECORDS].origin, strip.first_channel + i);
        rescaling.factors[i] = record.multiplier;
        rescaling.terms[i] = (double)record.addend * record.multiplier;
    }
    core->loops->rescale(&rescaling, core->values.whole, strip.pixel_count);
}

static void clamp(struct rk3576_sim_core *core, int64_t count) {
    int32_t least = rk3576_get_signed(&core->task.regs, DPU_BN_MIN);
    int32_t most = rk3576_get_signed(&core->task.regs, DPU_BN_MAX);
    for (int64_t i = 0; i < count; i++)
        core->values.whole[i] = sim_saturate(core->values.whole[i], least, most);
}

/* Boards show the interpolation only to within a count. It is taken to round to nearest. */
static void look_up(struct rk3576_sim_core *core, int64_t count) {
    const struct rk3576_regs *regs = &core->task.regs;
    int step_shift = (int)rk3576_get(regs, DPU_LUT_LO_INDEX_SELECT);
    int64_t step = INT64_C(1) << step_shift;
    int64_t start = rk3576_get_signed(regs, DPU_LUT_LE_START_0);
    int64_t end = rk3576_get_signed(regs, DPU_LUT_LO_END_0);
    int32_t below = rk3576_get_signed(regs, DPU_LUT_LOW);
    int32_t above = rk3576_get_signed(regs, DPU_LUT_HIGH);
    for (int32_t *value = core->values.whole; value < core->values.whole + count; value++) {
        if (*value < start || *value >= end) {
            *value = *value < start ? below : above;
            continue;
        }
        int64_t offset = *value < 0 ? *value - start : *value;
        const int16_t *entry = &core->table[*value >= 0][offset >> step_shift];
        int64_t scaled = entry[0] * step + (entry[1] - entry[0]) * (offset & (step - 1));
        *value = (int32_t)sim_shift(scaled, step_shift, false);
    }
}

/* Results leave by filter group and then by pixel, in beats of one atom for each of SIZE_E + 1 surfaces. The
 * beats fill the writer's shape, and then the next run of it. int32 takes two beats for a pixel of a group.
 */
static void write_strip(const struct rk3576_sim_core *core, struct rk3576_sim_strip strip,
                        const uint8_t *results, int64_t atoms_in_strip) {
    const struct sim_access *output = &core->streams[RK3576_STREAM_OUTPUT];
    const struct npu_region writer = output->extent.region;
    int64_t beats_in_run = writer.lines.count * writer.width;
    int64_t beats_a_pixel = core->task.shape.kind == RK3576_INT32 ? 2 : 1;
    int64_t first_atom = strip.first_channel / SIM_STRIP * atoms_in_strip;
    int64_t beat_of_pixel = first_atom / writer.surfaces.group;
    int64_t group = beat_of_pixel / beats_a_pixel;
    int64_t beat = (group * beats_in_run + strip.first_pixel) * beats_a_pixel + beat_of_pixel % beats_a_pixel;

    int64_t run = beat / beats_in_run;
    int64_t y = beat % beats_in_run / writer.width;
    int64_t x = beat % writer.width;
    int64_t atom_in_beat = first_atom % writer.surfaces.group;
    for (int64_t i = 0; i < strip.pixel_count; i++) {
        int64_t place = run * writer.surfaces.group_stride + y * writer.lines.group_stride + x;
        for (int64_t atom = atom_in_beat; atom < atom_in_beat + atoms_in_strip;
             atom++, results += NPU_ATOM_BYTES)
            memcpy(output->origin + (place + atom * writer.surfaces.stride) * NPU_ATOM_BYTES, results,
                   NPU_ATOM_BYTES);
        for (x += beats_a_pixel; x >= writer.width; x -= writer.width) y++;
        for (; y >= writer.lines.count; y -= writer.lines.count) run++;
    }
}

static void convert_and_write(struct rk3576_sim_core *core, struct rk3576_sim_strip strip) {
    const struct rk3576_regs *regs = &core->task.regs;
    struct sim_rescaling converter = sim_rescaling(rk3576_get_signed(regs, DPU_OUT_CVT_SCALE), 0,
                                                   (int)rk3576_get(regs, DPU_OUT_CVT_SHIFT), false);
    converter.offset = rk3576_get_signed(regs, DPU_OUT_CVT_OFFSET);
    core->loops->rescale(&converter, core->values.whole, strip.pixel_count);
    uint8_t bytes[SIM_BLOCK_VALUES];
    for (int64_t i = 0; i < strip.pixel_count * SIM_STRIP; i++)
        bytes[i] = (uint8_t)MAX(INT8_MIN, MIN(core->values.whole[i], INT8_MAX));
    write_strip(core, strip, bytes, 1);
}

void rk3576_sim_finish_strip(struct rk3576_sim_core *core, struct rk3576_sim_strip strip) {
    const struct rk3576_shape *shape = &core->task.shape;
    int64_t count = strip.pixel_count * SIM_STRIP;
    if (rk3576_reads_floats(shape->kind)) {
        /* Which NaN a sum gives depends on the host, so all of them become one. */
        float *values = core->values.real;
        for (int64_t i = 0; i < count; i++) values[i] = isnan(values[i]) ? NAN : values[i];
    }
    if (rk3576_writes_sums(shape->kind)) {
        write_strip(core, strip, (const uint8_t *)&core->values,
                    SIM_STRIP * sizeof(int32_t) / NPU_ATOM_BYTES);
        return;
    }
    apply_records(core, strip);
    if (!rk3576_get(&core->task.regs, DPU_BN_BYPASS)) clamp(core, count);
    if (shape->looks_up) look_up(core, count);
    convert_and_write(core, strip);
}

/* Nobody has measured how its first shift rounds. It is taken to round as the others do. */
void rk3576_sim_run_copy(struct rk3576_sim_core *core) {
    const struct rk3576_regs *regs = &core->task.regs;
    struct rk3576_cube cube = core->task.shape.output;
    int64_t scale = rk3576_get_signed(regs, DPU_EW_OP_CVT_SCALE);
    struct sim_rescaling rescaling =
        sim_rescaling(scale, scale * rk3576_get_signed(regs, DPU_EW_OP_CVT_OFFSET),
                      (int)rk3576_get(regs, DPU_EW_OP_CVT_SHIFT), false);
    for (int64_t channel = 0; channel < cube.channels; channel += SIM_STRIP) {
        const uint8_t *surface = rk3576_sim_surface(&core->streams[RK3576_STREAM_INPUT], channel / SIM_STRIP);
        for (int64_t first = 0; first < rk3576_plane(cube); first += SIM_CHUNK) {
            struct rk3576_sim_strip strip = {channel, first, MIN(SIM_CHUNK, rk3576_plane(cube) - first)};
            for (int64_t i = 0; i < strip.pixel_count * SIM_STRIP; i++)
                core->values.whole[i] = (surface[first * NPU_ATOM_BYTES + i] ^ 0x80) - 0x80;
            core->loops->rescale(&rescaling, core->values.whole, strip.pixel_count);
            convert_and_write(core, strip);
        }
    }
}
