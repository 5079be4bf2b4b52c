/* Proves from a task's words alone what memory it can touch. The task must be a whole form, with sizes at
 * which that form's reach is known and the chip comes to no harm. Its results may still be wrong. */
#include "base/numbers.h"
#include "npu/rk3576/form.h"
#include "npu/rk3576/isa.h"
#include "npu/rk3576/limits.h"

#include <stdio.h>

_Static_assert((int)RK3576_STREAM_COUNT <= (int)NPU_MAX_STREAMS, "a task's streams fit its bounds");

/* Whether the last window ends just where the padding does, or inside an input that has none after it. */
static bool axis_agrees(const struct rk3576_axis *axis, int64_t inputs, int64_t outputs) {
    int64_t beyond = (outputs - 1) * axis->stride + axis->size - axis->pad_before - inputs;
    return axis->stride > 0 && axis->pad_after == max_i64(beyond, 0);
}

static bool sizes_agree(const struct rk3576_form *form) {
    if (form->kind == RK3576_DEPTHWISE && form->output_surface % RK3576_DEPTHWISE_SURFACE_MULTIPLE)
        return false;
    /* A float product writes rows, which have no surfaces. */
    if (form->kind != RK3576_FLOAT && form->output_surface < form->output.width * form->output.height)
        return false;
    return axis_agrees(&form->x, form->input.width, form->output.width) &&
           axis_agrees(&form->y, form->input.height, form->output.height);
}

/* These widths also make each line whole atoms. */
static bool is_known_image(const struct rk3576_form *form) {
    return form->input.channels >= RK3576_LEAST_IMAGE_CHANNELS &&
           form->input.channels <= RK3576_MOST_IMAGE_CHANNELS &&
           form->output.width % RK3576_IMAGE_WIDTH_MULTIPLE == 0 &&
           form->input.width == form->output.width * form->x.stride && form->x.pad_before > 0 &&
           form->output.channels <= RK3576_MOST_IMAGE_FILTERS;
}

static bool has_known_shape(const struct rk3576_form *form) {
    if (form->kind == RK3576_IMAGE) return is_known_image(form);
    if (form->kind == RK3576_W4) return rk3576_w4_takes_rows(form->input.width);
    if (form->kind == RK3576_FLOATCONV)
        return form->input.channels == RK3576_FLOATCONV_CHANNELS &&
               form->output.channels <= RK3576_MOST_FLOATCONV_FILTERS;
    return !rk3576_pools(form->kind) || min_i64(form->x.size, form->y.size) >= RK3576_LEAST_POOL_SIDE;
}

static bool fits_cbuf_window(const struct rk3576_form *form) {
    if (rk3576_line_entries(form) * form->input.height > RK3576_FEATURE_ENTRIES) return false;
    if (form->kind == RK3576_DEPTHWISE)
        return rk3576_weight_bytes(form) <= RK3576_MOST_DEPTHWISE_WEIGHT_BYTES;
    int64_t group = rk3576_filter_group(form->kind);
    int64_t groups = form->output.channels / group;
    return rk3576_completed_groups(groups, group * rk3576_filter_bytes(form), RK3576_WEIGHT_BANKS) == groups;
}

/* NULL if there is none. */
static const char *flaw_of(const struct rk3576_form *form) {
    if (form->input.channels % rk3576_channel_multiple(form->kind) ||
        form->output.channels % rk3576_filter_multiple(form->kind))
        return "has channels that do not fill whole groups";
    if (!sizes_agree(form)) return "contradicts its own sizes";
    if (!has_known_shape(form)) return "has a shape of unknown reach";
    if (rk3576_convolves(form->kind) && !fits_cbuf_window(form)) return "does not fit its CBUF window";
    return NULL;
}

static void add_stream(struct npu_words task, const struct rk3576_form *form, enum rk3576_stream which,
                       struct npu_task_bounds *bounds) {
    enum rk3576_register reg = rk3576_address_register(form->kind, which);
    if (reg == RK3576_REGISTER_COUNT) return;
    struct npu_stream *stream = &bounds->streams[bounds->stream_count++];
    while (npu_word_offset(task.items[stream->address_word]) != rk3576_register_offsets[reg])
        stream->address_word++;
    /* A load is not known to write, but gets a place where it could. */
    stream->written = which == RK3576_STREAM_OUTPUT;

    const struct npu_region *region = &stream->region;
    stream->region = rk3576_stream_region(form, which);
    int64_t low = region->origin;
    int64_t high = region->origin + region->width;
    npu_widen_by_axis(&region->surfaces, &low, &high);
    npu_widen_by_axis(&region->lines, &low, &high);
    stream->begin = low * NPU_ATOM_BYTES;
    stream->end = high * NPU_ATOM_BYTES;

    int64_t bytes = region->surfaces.count * region->lines.count * region->width * NPU_ATOM_BYTES;
    if (which == RK3576_STREAM_RECORDS && rk3576_is_float_product(form->kind))
        bytes -= RK3576_BYTES_AFTER_FLOAT_RECORDS;
    if (!stream->written)
        bounds->bytes_read += bytes;
    else if (form->kind != RK3576_LOAD)
        bounds->bytes_written = bytes;
}

static void describe(struct npu_words task, const struct rk3576_form *form, struct npu_task_bounds *bounds) {
    bool is_dpu_alone = rk3576_enable_mask(form->kind) == NPU_ENABLE_DPU_ALONE;
    *bounds = (struct npu_task_bounds){.traits = {.kind = form->kind,
                                                  .unchained = !rk3576_may_chain(form),
                                                  .loads_table = form->kind == RK3576_LOAD,
                                                  .looks_up = form->lookup.on,
                                                  .reads_address_0 = is_dpu_alone || form->lookup.on}};
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++)
        add_stream(task, form, stream, bounds);
    if (!rk3576_convolves(form->kind)) return;

    int64_t results = form->output.width * form->output.height * form->output.channels;
    int64_t channels = form->kind == RK3576_DEPTHWISE ? 1 : form->input.channels;
    bounds->macs = results * channels * form->x.size * form->y.size;
    bounds->traits.window_mask = 1 << form->cbuf_window;
}

bool rk3576_bound_task(struct npu_words task, uint32_t enable, bool starts_job,
                       struct npu_task_bounds *bounds, char reason[NPU_REASON_BYTES]) {
    (void)starts_job; /* No form reuses what is in CBUF. */
    struct rk3576_form form;
    uint32_t wrong_word;
    if (!rk3576_recognise(task, enable, &form, &wrong_word)) {
        snprintf(reason, NPU_REASON_BYTES,
                 "is no whole form with the enable mask %#x: only its first %u words match one", enable,
                 wrong_word);
        return false;
    }
    const char *flaw = flaw_of(&form);
    if (flaw)
        snprintf(reason, NPU_REASON_BYTES, "%s", flaw);
    else
        describe(task, &form, bounds);
    return !flaw;
}
