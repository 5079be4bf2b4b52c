/* From a case to a trace: seeded data, and tasks from the compiler's own emitter. */
#include "backend/rk3588/join.h"
#include "backend/rk3588/requantise.h"
#include "backend/rk3588/table.h"
#include "lab/selftest/rk3588/case_trace.h"
#include "lab/selftest/rk3588/cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MULTIPLIER_BITS = 12 };

struct case_builder {
    const struct target *target;
    const struct test_case *item;
    struct trace *trace;
    int64_t tile_bytes[PART_COUNT];
    int chain; /* Tasks on a core, sequels included. */
    uint64_t random;
    struct dpu_table encoding;
    struct table table;
};

static void fill(struct case_builder *builder, enum part part, ork_type type, float middle, float reach) {
    fill_case_buffer(&builder->trace->buffers[part], &builder->random, type, middle, reach);
}

static void fill_records(struct case_builder *builder) {
    const struct trace_buffer *buffer = &builder->trace->buffers[BIAS];
    struct filter_record record = {0};
    for (size_t at = 0; at < buffer->size; at += sizeof record) {
        for (size_t i = 0; i < COUNT_OF(record.addends); i++) {
            record.addends[i] = (int16_t)case_random(&builder->random);
            record.multipliers[i] =
                (int16_t)((1 << MULTIPLIER_BITS) + case_random(&builder->random) % (1 << MULTIPLIER_BITS));
        }
        memcpy(buffer->bytes + at, &record, sizeof record);
    }
}

/* Random weights of 16 bits would saturate every sum. */
static void fill_joiner(const struct case_builder *builder) {
    struct pool pool = {0};
    int64_t bytes = 0;
    const void *joiner = rk3588_make_joiner(&pool, builder->item->joined_slices, &bytes);
    for (int slot = 0; slot < builder->item->cores * builder->chain; slot++)
        memcpy(builder->trace->buffers[WEIGHTS].bytes + slot * bytes, joiner, bytes);
    pool_free(&pool);
}

/* tanh, or for floats that keep their sign the sigmoid: flat at both ends, and never 0 on the way to fp16. */
static void make_table(const struct form *form, struct dpu_table *table) {
    bool whole = form->output == ORK_I8, changes_sign = form->features & FORM_SIGNED_TABLE;
    *table = (struct dpu_table){.gain = 2048, .addend = -0.0f, .offset = changes_sign ? -16384 : 1};
    table->shift = changes_sign ? 14 : 15;
    if (whole) table->shift = 8;
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < RK3588_TABLE_ENTRIES; i++) {
            double value = tanh((i * TABLE_STEP - (half ? 0 : TABLE_REACH)) / (double)table->gain) * 16383;
            if (changes_sign) value = half ? fmax(value, 1) : fmin(value, -1);
            table->entries[half][i] = (int16_t)lrint(whole ? 2 * value : value + 16384);
        }
    }
}

static void fill_data(struct case_builder *builder) {
    const struct form *form = &builder->item->form;
    bool divides = form->operation == FORM_DIVIDE;
    fill(builder, INPUT, form->input, 0, 1);
    /* Sums then have a deviation of about 1. */
    if (form->convolves) fill(builder, WEIGHTS, form->input, 0, 3 / sqrtf((float)builder->item->channels));
    if (form_joins(form)) fill_joiner(builder);
    if (form->features & FORM_BIAS) fill(builder, BIAS, ORK_F32, 0, 1);
    if (form->features & FORM_REQUANTISE) fill_records(builder);
    if (form->features & FORM_TABLE) make_table(form, &builder->encoding);
    builder->table.encoding = &builder->encoding;
    fill(builder, OPERAND, form->output, divides ? 2 : 0, 1);
    if (form->input == ORK_I32) fill(builder, OUTPUT, ORK_I32, 0, 0);
}

static struct tile tile_at(const struct case_builder *builder, enum part part, int slot,
                           enum npu_layout layout) {
    const int64_t panel_rows[] = {[NPU_LAYOUT_ROWS] = 1,
                                  [NPU_LAYOUT_CUBE] = builder->item->rows,
                                  [NPU_LAYOUT_PANEL] = builder->item->panel_rows};
    return (struct tile){.offset = builder->trace->buffers[part].address + slot * builder->tile_bytes[part],
                         .panel_rows = panel_rows[layout],
                         .row_atoms = builder->tile_bytes[part] / builder->item->rows / NPU_ATOM_BYTES};
}

/* Brings int8 sums to a deviation of some tens, or for a table or int16 some thousands. */
static int requantising_shift(const struct test_case *item) {
    bool has_16_bits = (item->form.features & FORM_TABLE) || item->form.output == ORK_I16;
    const double product_deviation = 5461, wanted = has_16_bits ? 2048 : 32;
    return MULTIPLIER_BITS + (int)lrint(log2(product_deviation * sqrt((double)item->channels) / wanted));
}

static struct task make_task(const struct case_builder *builder, int core, int index) {
    const struct test_case *item = builder->item;
    int first = core * builder->chain, slot = first + index;
    bool batch = item->form.mode == NPU_MODE_BATCH, table = item->form.features & FORM_TABLE;
    struct task task = {
        .form = item->form,
        .rows = item->rows,
        .channels = item->channels,
        .filters = item->filters,
        .joined_slices = item->joined_slices,
        .input = tile_at(builder, INPUT, item->form.features & FORM_DATA_REUSE ? first : slot,
                         item->form.input_layout),
        .weights = tile_at(builder, WEIGHTS, batch ? first : slot, NPU_LAYOUT_CUBE),
        .bias = tile_at(builder, BIAS, slot, NPU_LAYOUT_CUBE),
        .operand = tile_at(builder, OPERAND, slot, NPU_LAYOUT_CUBE),
        .output = tile_at(builder, OUTPUT, slot, item->form.output_layout),
        .table = &builder->table,
        .requantise_shift = item->form.features & FORM_REQUANTISE ? requantising_shift(item) : 0,
        .reuses_weights = batch && index,
        .loads_table = table && (!index || item->reloads_table),
        .lane_has_table = table,
    };
    if (!index) task.form.features &= ~FORM_DATA_REUSE;
    /* The compiler adds int32 partial sums in place. */
    if (item->form.input == ORK_I32) task.input = task.output;
    if (item->sequel && index % 2) {
        task.input = tile_at(builder, OUTPUT, slot - 1, NPU_LAYOUT_CUBE);
        task.form.convolves = item->sequel == SEQUEL_PRODUCT;
        task.form.operation = task.form.convolves ? FORM_NO_OPERAND : FORM_ADD;
        task.form.features = 0;
        task.loads_table = false;
    }
    return task;
}

static bool emit_job(const struct case_builder *builder, int core) {
    struct task *tasks = calloc(builder->chain, sizeof *tasks);
    for (int index = 0; tasks && index < builder->chain; index++)
        tasks[index] = make_task(builder, core, index);
    bool emitted = tasks && rk3588_emit_case_job(builder->target, tasks, core, builder->trace);
    free(tasks);
    return emitted;
}

bool rk3588_build_case(const struct target *target, const struct test_case *item, struct trace *trace) {
    const struct form *form = &item->form;
    int64_t result_bytes = item->rows * packed_bytes(form->output, item->filters);
    int64_t taps = form_joins(form) ? item->joined_slices * JOIN_WIDTH : 1;
    struct case_builder builder = {
        target, item, trace,
        .tile_bytes = {[INPUT] = taps * item->rows *
                                 packed_bytes(form->input, form->convolves ? item->channels : item->filters),
                       [WEIGHTS] = taps * item->filters * packed_bytes(form->input, item->channels),
                       [BIAS] = item->filters * RK3588_BIAS_RECORD_BYTES / 8,
                       [OPERAND] = form->operation || item->sequel ? result_bytes : 0,
                       [OUTPUT] = result_bytes},
        .chain = item->tasks * (item->sequel ? 2 : 1)};
    struct case_layout layout = {.cores = item->cores,
                                 .chain = builder.chain,
                                 .has_table = form->features & FORM_TABLE,
                                 .result = form->output};
    for (enum part part = 0; part < PART_COUNT; part++)
        layout.bytes[part] = builder.tile_bytes[part] * item->cores * builder.chain;
    bool built = rk3588_start_case_trace(layout, trace);
    if (built) fill_data(&builder);
    for (int core = 0; built && core < item->cores; core++) built = emit_job(&builder, core);
    if (!built) trace_free(trace);
    return built;
}
