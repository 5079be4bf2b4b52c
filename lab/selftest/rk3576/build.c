/* From a case to a trace: seeded data, and tasks from the encoder that the compiler uses. */
#include "lab/selftest/case_trace.h"
#include "lab/selftest/rk3576/cases.h"
#include "lab/trace/chip.h"
#include "npu/rk3576/form.h"
#include "npu/rk3576/limits.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LAYERS = 8,
    ALIGNMENT = 64,
    LINES_BESIDE_BAND = 3,
    MULTIPLIER_BITS = 12,
    /* Sums are brought to about this deviation, and then to some tens. A table reaches twice its input's. */
    SCALED_DEVIATION = 2048,
    DEVIATION_IN_ENTRIES = 256,
    TABLE_STEP_SHIFT = 5,
    LONG_RELU_SHIFT = 24,
    TABLE_HEIGHT = 8000,
    CONVERTER_SCALE = 0x4123,
    CONVERTER_SHIFT = 20,
    ZERO_POINT = -5,
};

struct rk3576_case_builder {
    const struct rk3576_case *item;
    struct trace *trace;
    struct case_layout layout;
    struct rk3576_form forms[MOST_LAYERS]; /* Of the first repeat on the first core. */
    int64_t pass_bytes;                    /* The results of one repeat. */
    int64_t command_bytes;                 /* As far as they are written. */
    uint64_t random;
};

static int64_t stream_bytes(const struct rk3576_form *form, enum rk3576_stream stream) {
    if (rk3576_address_register(form->kind, stream) == RK3576_REGISTER_COUNT) return 0;
    struct npu_region region = rk3576_stream_region(form, stream);
    int64_t low = 0;
    int64_t high = region.width;
    npu_widen_by_axis(&region.surfaces, &low, &high);
    npu_widen_by_axis(&region.lines, &low, &high);
    return round_up(high * NPU_ATOM_BYTES, ALIGNMENT);
}

/* Returns the output's size. A pool must name only the input that its windows read. */
static int64_t fit_axis(struct rk3576_case_axis wish, bool pools, int64_t *input, struct rk3576_axis *axis) {
    *axis = (struct rk3576_axis){max_i64(wish.size, 1), max_i64(wish.stride, 1), wish.pad, 0};
    int64_t output = (*input + 2 * axis->pad_before - axis->size) / axis->stride + 1;
    int64_t reach = (output - 1) * axis->stride + axis->size - axis->pad_before;
    axis->pad_after = max_i64(reach - *input, 0);
    if (pools) *input = min_i64(*input, reach);
    return output;
}

static struct rk3576_form shape_layer(const struct rk3576_case_layer *layer,
                                      const struct rk3576_form *before) {
    int step_shift = layer->constants == RK3576_CASE_UNIT_STEP ? 0 : TABLE_STEP_SHIFT;
    struct rk3576_form form = {.kind = layer->kind,
                               .bf16 = layer->bf16,
                               .input = before ? before->output : layer->input,
                               .output.channels = layer->filters,
                               .pad_value = ZERO_POINT,
                               .converter = {ZERO_POINT, CONVERTER_SCALE, CONVERTER_SHIFT},
                               .lookup = {layer->looks_up, step_shift, -TABLE_HEIGHT, TABLE_HEIGHT}};
    bool pools = rk3576_pools(form.kind);
    form.input_line = form.input.width;
    int64_t other_lines = layer->is_band ? LINES_BESIDE_BAND : 0;
    form.input_surface =
        before ? before->output_surface : form.input.width * (form.input.height + other_lines);
    form.output.width = fit_axis(layer->x, pools, &form.input.width, &form.x);
    form.output.height = fit_axis(layer->y, pools, &form.input.height, &form.y);
    form.output_surface = form.output.width * (form.output.height + other_lines);
    /* Every recorded pool rounds it up too. */
    if (form.kind == RK3576_DEPTHWISE || pools)
        form.output_surface = round_up(form.output_surface, RK3576_DEPTHWISE_SURFACE_MULTIPLE);
    if (form.kind == RK3576_INT32) form.pad_value = 0;
    rk3576_complete(&form);
    return form;
}

static void place_stream(struct case_layout *layout, enum part part, struct rk3576_form *form,
                         enum rk3576_stream stream) {
    form->addresses[stream] = case_part_address(part) + layout->bytes[part];
    layout->bytes[part] += stream_bytes(form, stream);
}

static int64_t task_bytes(bool loads_table) {
    enum { MOST_ORDINARY_WORDS = 144 };
    int64_t words = (loads_table ? RK3576_MOST_WORDS : MOST_ORDINARY_WORDS) + NPU_TRAILER_WORDS;
    return round_up(words * (int64_t)sizeof(uint64_t), NPU_ATOM_BYTES);
}

static void lay_out(struct rk3576_case_builder *builder) {
    const struct rk3576_case *item = builder->item;
    struct case_layout *layout = &builder->layout;
    for (int i = 0; i < item->layer_count; i++) {
        struct rk3576_form *form = &builder->forms[i];
        *form = shape_layer(&item->layers[i], i ? form - 1 : NULL);
        if (i)
            form->addresses[RK3576_STREAM_INPUT] = form[-1].addresses[RK3576_STREAM_OUTPUT];
        else
            place_stream(layout, INPUT, form, RK3576_STREAM_INPUT);
        place_stream(layout, WEIGHTS, form, RK3576_STREAM_WEIGHTS);
        place_stream(layout, BIAS, form, RK3576_STREAM_RECORDS);
        place_stream(layout, BIAS, form, RK3576_STREAM_SHIFTS);
        place_stream(layout, OUTPUT, form, RK3576_STREAM_OUTPUT);
        layout->has_table |= form->lookup.on;
        layout->chain += item->repeats * (1 + form->lookup.on);
        layout->bytes[COMMANDS] += task_bytes(false) + (form->lookup.on ? task_bytes(true) : 0);
    }
    enum rk3576_kind kind = item->layers->kind;
    layout->cores = item->cores;
    layout->result = rk3576_reads_floats(kind) ? ORK_F32 : kind == RK3576_INT32 ? ORK_I32 : ORK_I8;
    builder->pass_bytes = layout->bytes[OUTPUT];
    layout->bytes[OUTPUT] *= (int64_t)item->repeats * item->cores;
    layout->bytes[COMMANDS] *= (int64_t)item->repeats * item->cores;
}

static uint8_t *bytes_at(const struct rk3576_case_builder *builder, uint32_t address) {
    const struct trace_buffer *buffer = trace_buffer_at(builder->trace, address, 1);
    return buffer->bytes + (address - buffer->address);
}

static int weight_offset_of(int64_t filter) {
    return (int)(filter % RK3576_CHANNELS_IN_RECORD) - 3;
}

static void fill_records(struct rk3576_case_builder *builder, const struct rk3576_form *form,
                         enum rk3576_case_constants constants) {
    int sign = constants == RK3576_CASE_NEGATED ? -1 : 1;
    bool is_depthwise = form->kind == RK3576_DEPTHWISE;
    bool requantises = !rk3576_writes_sums(form->kind);
    uint8_t *next = bytes_at(builder, form->addresses[RK3576_STREAM_RECORDS]);
    for (int64_t channel = 0; channel < form->output.channels; channel += RK3576_CHANNELS_IN_RECORD) {
        int32_t addends[RK3576_CHANNELS_IN_RECORD] = {0};
        int16_t weight_offsets[RK3576_CHANNELS_IN_RECORD] = {0};
        int16_t multipliers[RK3576_CHANNELS_IN_RECORD];
        for (int i = 0; i < RK3576_CHANNELS_IN_RECORD; i++) {
            uint32_t bits = case_random(&builder->random);
            multipliers[i] = RK3576_IDLE_MULTIPLIER;
            if (!requantises) continue;
            multipliers[i] =
                (int16_t)(sign * ((1 << MULTIPLIER_BITS) + (int)(bits % (1 << MULTIPLIER_BITS))));
            addends[i] = (int16_t)(bits >> 16) / 4;
            weight_offsets[i] = (int16_t)weight_offset_of(i);
        }
        next = mempcpy(next, addends, sizeof addends);
        if (!is_depthwise) next = mempcpy(next, weight_offsets, sizeof weight_offsets);
        next = mempcpy(next, multipliers, sizeof multipliers);
    }
}

static void fill_shifts(struct rk3576_case_builder *builder, const struct rk3576_form *form,
                        enum rk3576_case_constants constants) {
    const double product_deviation = 5461; /* Of two random bytes. */
    uint8_t *shifts = bytes_at(builder, form->addresses[RK3576_STREAM_SHIFTS]);
    if (rk3576_writes_sums(form->kind)) {
        shifts[0] = RK3576_IDLE_SHIFT;
        shifts[1] = RK3576_IDLE_NEGATIVE_SHIFT;
        return;
    }
    int64_t terms = form->y.size * form->x.size * (form->kind == RK3576_DEPTHWISE ? 2 : form->input.channels);
    int deviation = form->lookup.on ? DEVIATION_IN_ENTRIES << form->lookup.step_shift : SCALED_DEVIATION;
    shifts[0] = (uint8_t)(MULTIPLIER_BITS + lrint(log2(product_deviation * sqrt((double)terms) / deviation)));
    /* They always differ, so that it shows which one a board takes. */
    shifts[1] = shifts[0] + (constants == RK3576_CASE_LONG_RELU ? LONG_RELU_SHIFT : 1);
}

/* What a board multiplies an image's spare weights by is unknown. With its offset, each is 0, as the
 * compiler's are. */
static void clear_spare_weights(struct rk3576_case_builder *builder, const struct rk3576_form *form) {
    int8_t *weights = (int8_t *)bytes_at(builder, form->addresses[RK3576_STREAM_WEIGHTS]);
    int64_t row_bytes = rk3576_filter_bytes(form) / form->y.size;
    for (int64_t i = 0; i < rk3576_weight_bytes(form); i++) {
        int64_t column = i % row_bytes / RK3576_MOST_IMAGE_CHANNELS, channel = i % RK3576_MOST_IMAGE_CHANNELS;
        if (column >= form->x.size || channel >= form->input.channels)
            weights[i] = (int8_t)-weight_offset_of(i / row_bytes);
    }
}

/* Float sums then have a deviation of about 1. */
static void fill_data(struct rk3576_case_builder *builder) {
    const float w4_deviation = 4.6f;
    const struct rk3576_form *first = builder->forms;
    const struct trace_buffer *buffers = builder->trace->buffers;
    ork_type type = !rk3576_reads_floats(first->kind) ? ORK_I8 : first->bf16 ? ORK_BF16 : ORK_F16;
    bool is_w4 = first->kind == RK3576_W4;
    float reach = 3 / sqrtf((float)first->input.channels);
    fill_case_buffer(&buffers[INPUT], &builder->random, type, 0, is_w4 ? reach / w4_deviation : 1);
    fill_case_buffer(&buffers[WEIGHTS], &builder->random, is_w4 ? ORK_I8 : type, 0, reach);
    for (int i = 0; i < builder->item->layer_count; i++) {
        const struct rk3576_form *form = &builder->forms[i];
        if (!rk3576_convolves(form->kind)) continue;
        fill_records(builder, form, builder->item->layers[i].constants);
        fill_shifts(builder, form, builder->item->layers[i].constants);
        if (form->kind == RK3576_IMAGE) clear_spare_weights(builder, form);
    }
}

/* A tanh, which is steeper for each later layer. */
static void make_table(int layer, int16_t table[2 * RK3576_TABLE_ENTRIES]) {
    enum { LAST = RK3576_TABLE_ENTRIES - 1 };
    for (int half = 0; half < 2; half++)
        for (int i = 0; i <= LAST; i++)
            *table++ = (int16_t)lrint(TABLE_HEIGHT * tanh((3.0 + layer) * (half ? i : i - LAST) / LAST));
}

/* Adds the form to the job as its next task, and links the task before to it if the job is a chain. */
static bool emit(struct rk3576_case_builder *builder, const struct rk3576_form *form, struct trace_job *job,
                 size_t index) {
    struct rk3576_regs regs;
    enum rk3576_field overflow = rk3576_encode(form, &regs);
    if (overflow != RK3576_FIELD_COUNT) {
        fprintf(stderr, "ork-selftest: %s cannot hold its value\n", rk3576_field_name(overflow));
        return false;
    }
    uint32_t address = case_part_address(COMMANDS) + builder->command_bytes;
    uint64_t *words = (uint64_t *)bytes_at(builder, address);
    uint32_t count = rk3576_write_words(form, &regs, words);
    rk3576_write_ending(form->kind, words + count, 0, 0);
    job->tasks[index] = (struct trace_task){address, count + NPU_TRAILER_WORDS, words};
    builder->command_bytes += task_bytes(form->kind == RK3576_LOAD);
    if (!job->chained || index == 0) return true;

    const struct trace_task *before = &job->tasks[index - 1];
    uint64_t *trailer =
        (uint64_t *)bytes_at(builder, before->address) + before->word_count - NPU_TRAILER_WORDS;
    npu_write_trailer(trailer, npu_word_value(trailer[NPU_TRAILER_WORDS - 1]), address,
                      count + NPU_TRAILER_WORDS);
    return true;
}

static bool emit_load(struct rk3576_case_builder *builder, int layer, struct trace_job *job, size_t index) {
    int16_t table[2 * RK3576_TABLE_ENTRIES];
    make_table(layer, table);
    struct rk3576_form load = {.kind = RK3576_LOAD, .table = table};
    load.addresses[RK3576_STREAM_UNUSED] = case_part_address(INPUT);
    load.addresses[RK3576_STREAM_OUTPUT] = case_part_address(OPERAND);
    rk3576_complete(&load);
    return emit(builder, &load, job, index);
}

static bool emit_job(struct rk3576_case_builder *builder, int core) {
    const struct rk3576_case *item = builder->item;
    struct trace_job *job = &builder->trace->jobs[core];
    job->pingpong = true;
    for (int i = 0; i < item->layer_count; i++) job->chained &= rk3576_may_chain(&builder->forms[i]);
    size_t index = 0;
    for (int repeat = 0; repeat < item->repeats; repeat++) {
        uint32_t offset = (core * item->repeats + repeat) * builder->pass_bytes;
        for (int i = 0; i < item->layer_count; i++) {
            struct rk3576_form form = builder->forms[i];
            form.cbuf_window = item->cbuf_window + core;
            form.addresses[RK3576_STREAM_OUTPUT] += offset;
            if (i) form.addresses[RK3576_STREAM_INPUT] += offset;
            if (form.lookup.on && !emit_load(builder, i, job, index++)) return false;
            if (!emit(builder, &form, job, index++)) return false;
        }
    }
    return true;
}

bool rk3576_build_case(const struct rk3576_case *item, struct trace *trace) {
    if (item->layer_count > MOST_LAYERS) {
        fputs("ork-selftest: a case has too many layers\n", stderr);
        return false;
    }
    struct rk3576_case_builder builder = {.item = item, .trace = trace};
    lay_out(&builder);
    bool built = start_case_trace(trace_find_chip("rk3576"), &builder.layout, trace);
    if (built) fill_data(&builder);
    for (int core = 0; built && core < item->cores; core++) built = emit_job(&builder, core);
    if (!built) trace_free(trace);
    return built;
}
