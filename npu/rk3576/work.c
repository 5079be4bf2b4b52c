/* Counts the work of a form. Nothing stays on the chip between tasks, so each fetches all that it uses. */
#include "npu/rk3576/work.h"

#include "base/numbers.h"
#include "npu/rk3576/form.h"
#include "npu/rk3576/limits.h"

/* In a step the array takes one tap of one pixel, and always costs a channel group times a filter group. */
enum { CHANNEL_GROUP = 32, DEPTHWISE_CHANNELS_IN_STEP = 64 };

static int64_t output_pixels(const struct rk3576_form *form) {
    return form->output.width * form->output.height;
}

static int64_t count_macs(const struct rk3576_form *form) {
    int64_t filters = form->kind == RK3576_DEPTHWISE ? 1 : form->output.channels;
    return output_pixels(form) * form->y.size * form->x.size * form->input.channels * filters;
}

static int64_t count_array_macs(const struct rk3576_form *form) {
    int64_t filter_group = rk3576_filter_group(form->kind);
    int64_t filter_groups = divide_up(form->output.channels, filter_group);
    int64_t taps = form->y.size * form->x.size;
    int64_t steps = taps * divide_up(form->input.channels, CHANNEL_GROUP) * filter_groups;
    if (form->kind == RK3576_DEPTHWISE)
        steps = taps * divide_up(form->input.channels, DEPTHWISE_CHANNELS_IN_STEP);
    if (form->kind == RK3576_IMAGE) {
        /* Each line of an image's window counts as the channels of one tap. */
        int64_t line_bytes = rk3576_filter_bytes(form) / form->y.size;
        steps = form->y.size * divide_up(line_bytes, CHANNEL_GROUP) * filter_groups;
    }
    return output_pixels(form) * steps * CHANNEL_GROUP * filter_group;
}

static int64_t stream_bytes(const struct rk3576_form *form, enum rk3576_stream stream) {
    if (rk3576_address_register(form->kind, stream) == RK3576_REGISTER_COUNT) return 0;
    struct npu_region region = rk3576_stream_region(form, stream);
    return region.surfaces.count * region.lines.count * region.width * NPU_ATOM_BYTES;
}

/* What the DPU or the PPU fetches for itself. */
static int64_t count_operand_bytes(const struct rk3576_form *form) {
    if (!rk3576_convolves(form->kind))
        return stream_bytes(form, RK3576_STREAM_INPUT) + stream_bytes(form, RK3576_STREAM_UNUSED);
    int64_t only_mapped = rk3576_is_float_product(form->kind) ? RK3576_BYTES_AFTER_FLOAT_RECORDS : 0;
    return stream_bytes(form, RK3576_STREAM_RECORDS) - only_mapped + stream_bytes(form, RK3576_STREAM_SHIFTS);
}

static struct block_loads count_block_loads(const struct rk3576_form *form) {
    if (rk3576_pools(form->kind)) {
        int64_t atoms = stream_bytes(form, RK3576_STREAM_INPUT) / NPU_ATOM_BYTES;
        return (struct block_loads){.pooled_atoms = atoms * divide_up(form->y.size, form->y.stride)};
    }
    int64_t values = output_pixels(form) * form->output.channels;
    return (struct block_loads){.array_macs = rk3576_convolves(form->kind) ? count_array_macs(form) : 0,
                                .dpu_values = form->lookup.on ? 0 : values,
                                .table_values = form->lookup.on ? values : 0};
}

/* w4 multiplies in fp16. */
static ork_type operand_type(const struct rk3576_form *form) {
    if (form->kind == RK3576_FLOAT && form->bf16) return ORK_BF16;
    return rk3576_reads_floats(form->kind) ? ORK_F16 : ORK_I8;
}

struct task_work rk3576_form_work(const struct rk3576_form *form) {
    if (form->kind == RK3576_LOAD) return (struct task_work){.type = ORK_I8, .loads_table = true};
    struct task_work work = {
        .type = operand_type(form),
        .operand_bytes = count_operand_bytes(form),
        .written_bytes = stream_bytes(form, RK3576_STREAM_OUTPUT),
        .spatial = true, /* A product is a convolution like any other here. */
        .blocks = count_block_loads(form),
        .may_chain = rk3576_may_chain(form),
    };
    if (rk3576_convolves(form->kind)) {
        work.macs = count_macs(form);
        work.feature_bytes = stream_bytes(form, RK3576_STREAM_INPUT);
        work.weight_bytes = rk3576_weight_bytes(form);
    }
    if (form->kind == RK3576_FLOAT && form->output.height > 1)
        work.row_pitch_bytes = (uint32_t)(form->output.channels * (int64_t)sizeof(float));
    return work;
}
