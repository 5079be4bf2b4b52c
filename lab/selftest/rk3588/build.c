/* From a case to a trace: seeded data, and tasks from the compiler's own emitter. */
#include "backend/rk3588/emit.h"
#include "backend/rk3588/join.h"
#include "backend/rk3588/requantise.h"
#include "backend/rk3588/table.h"
#include "base/half.h"
#include "lab/selftest/rk3588/cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* No task uses the fence. It is there so that both neighbours of the output show a stray write. */
enum part { COMMANDS, INPUT, WEIGHTS, BIAS, OPERAND, OUTPUT, FENCE, PART_COUNT };
enum { PART_SPACING = 1 << 28, UNWRITTEN = 0xaa, GUARD_BYTES = 256, PAGE_BYTES = 4096, MULTIPLIER_BITS = 12 };
enum { TASK_BYTES = (MAX_TASK_WORDS + RK3588_TRAILER_WORDS + 1) / 2 * NPU_ATOM_BYTES };

struct case_builder {
    const struct target *target;
    const struct test_case *item;
    struct trace *trace;
    int64_t tile_bytes[PART_COUNT];
    int chain; /* Tasks on a core, sequels included. */
    uint64_t random;
    struct rk3588_table encoding;
    struct table table;
};

static uint32_t next_random(struct case_builder *builder) {
    builder->random = builder->random * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(builder->random >> 32);
}

/* Floats lie within `reach` of `middle`. Integers span their range, and int32 a quarter of it. */
static void fill(struct case_builder *builder, enum part part, ork_type type, float middle, float reach) {
    const struct trace_buffer *buffer = &builder->trace->buffers[part];
    size_t step = type == ORK_F16 || type == ORK_BF16 ? 2 : 4;
    for (size_t at = 0; at < buffer->size; at += step) {
        uint32_t bits = next_random(builder);
        float value = middle + (float)(int32_t)bits * 0x1p-31f * reach;
        if (type == ORK_I32) bits = (uint32_t)((int32_t)bits / 4);
        if (type_is_float(type))
            bits = type == ORK_F16    ? f16_from_float(value)
                   : type == ORK_BF16 ? bf16_from_float(value)
                                      : float_bits(value);
        if (step == 2)
            memcpy(buffer->bytes + at, &bits, 2);
        else
            memcpy(buffer->bytes + at, &bits, 4);
    }
}

static void fill_records(struct case_builder *builder) {
    const struct trace_buffer *buffer = &builder->trace->buffers[BIAS];
    struct rk3588_filter_record record = {0};
    for (size_t at = 0; at < buffer->size; at += sizeof record) {
        for (size_t i = 0; i < COUNT_OF(record.addends); i++) {
            record.addends[i] = (int16_t)next_random(builder);
            record.multipliers[i] =
                (int16_t)((1 << MULTIPLIER_BITS) + next_random(builder) % (1 << MULTIPLIER_BITS));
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
static void make_table(const struct form *form, struct rk3588_table *table) {
    bool whole = form->output == ORK_I8, changes_sign = form->features & FORM_SIGNED_TABLE;
    *table = (struct rk3588_table){.gain = 2048, .addend = -0.0f, .offset = changes_sign ? -16384 : 1};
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
    if (form->input == ORK_I32)
        fill(builder, OUTPUT, ORK_I32, 0, 0);
    else
        memset(builder->trace->buffers[OUTPUT].bytes, UNWRITTEN, builder->trace->buffers[OUTPUT].size);
    memset(builder->trace->buffers[FENCE].bytes, UNWRITTEN, builder->trace->buffers[FENCE].size);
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

/* Backwards, since each trailer gives the length of the next task. */
static bool emit_job(const struct case_builder *builder, struct trace_job *job) {
    const struct trace_buffer *commands = &builder->trace->buffers[COMMANDS];
    struct trace_task next = {0};
    for (int index = builder->chain - 1; index >= 0; index--) {
        struct task task = make_task(builder, job->core, index);
        struct rk3588_task_words emitted;
        if (!rk3588_emit_task(builder->target, &task, &emitted, &(struct diag){.stream = stderr}))
            return false;
        size_t offset = (size_t)(job->core * builder->chain + index) * TASK_BYTES;
        uint64_t *words = (void *)(commands->bytes + offset);
        memcpy(words, emitted.words, emitted.word_count * sizeof *words);
        rk3588_write_trailer(words + emitted.word_count, emitted.enable, next.address, next.word_count);
        next = job->tasks[index] =
            (struct trace_task){commands->address + offset, emitted.word_count + RK3588_TRAILER_WORDS, words};
    }
    return true;
}

/* A board's float sums may differ in their last bits, and what its int8 table does is only inferred. */
static struct trace_expectation expectation_for(const struct form *form, const struct trace_buffer *output,
                                                int64_t bytes) {
    double tolerance = form->output == ORK_F16    ? 0x1p-9
                       : form->output == ORK_BF16 ? 0x1p-7
                       : form->output == ORK_F32  ? 0x1p-14
                                                  : 0;
    return (struct trace_expectation){
        .buffer = output,
        .count = bytes * 8 / type_bits(form->output),
        .type = form->output,
        .atol = form->output == ORK_I8 && (form->features & FORM_TABLE) ? 1 : tolerance,
        .rtol = tolerance,
        .bytes = malloc(output->size)};
}

static int64_t part_bytes(const struct case_builder *builder, enum part part) {
    return builder->tile_bytes[part] * builder->item->cores * builder->chain;
}

static bool allocate_trace(const struct case_builder *builder) {
    static const char *const names[PART_COUNT] = {"commands", "input",  "weights", "bias",
                                                  "operand",  "output", "fence"};
    const struct test_case *item = builder->item;
    struct trace *trace = builder->trace;
    *trace = (struct trace){.buffers = calloc(PART_COUNT, sizeof *trace->buffers),
                            .jobs = calloc(item->cores, sizeof *trace->jobs),
                            .expectations = calloc(1, sizeof *trace->expectations)};
    if (!trace->buffers || !trace->jobs || !trace->expectations) return false;
    for (enum part part = 0; part < PART_COUNT; part++) {
        /* Whole pages, since that is what a device maps. */
        size_t size = round_up(part_bytes(builder, part) + GUARD_BYTES, PAGE_BYTES);
        struct trace_buffer *buffer = &trace->buffers[trace->buffer_count++];
        *buffer =
            (struct trace_buffer){strdup(names[part]), (part + 1U) * PART_SPACING, size, calloc(size, 1)};
        if (!buffer->name || !buffer->bytes) return false;
    }
    for (int core = 0; core < item->cores; core++) {
        struct trace_job *job = &trace->jobs[trace->job_count++];
        *job = (struct trace_job){core, true, !(item->form.features & FORM_TABLE),
                                  calloc(builder->chain, sizeof *job->tasks), builder->chain};
        if (!job->tasks) return false;
    }
    trace->expectations[trace->expectation_count++] =
        expectation_for(&item->form, &trace->buffers[OUTPUT], part_bytes(builder, OUTPUT));
    return trace->expectations->bytes != NULL;
}

bool rk3588_build_case(const struct target *target, const struct test_case *item, struct trace *trace) {
    const struct form *form = &item->form;
    int64_t result_bytes = item->rows * packed_bytes(form->output, item->filters);
    int64_t taps = form_joins(form) ? item->joined_slices * JOIN_WIDTH : 1;
    struct case_builder builder = {
        target, item, trace,
        .tile_bytes = {[COMMANDS] = TASK_BYTES,
                       [INPUT] = taps * item->rows *
                                 packed_bytes(form->input, form->convolves ? item->channels : item->filters),
                       [WEIGHTS] = taps * item->filters * packed_bytes(form->input, item->channels),
                       [BIAS] = item->filters * RK3588_BIAS_RECORD_BYTES / 8,
                       [OPERAND] = form->operation || item->sequel ? result_bytes : 0,
                       [OUTPUT] = result_bytes},
        .chain = item->tasks * (item->sequel ? 2 : 1)};
    bool built = allocate_trace(&builder);
    if (built)
        fill_data(&builder);
    else
        fputs("ork-selftest: out of memory\n", stderr);
    for (int core = 0; built && core < item->cores; core++) built = emit_job(&builder, &trace->jobs[core]);
    if (!built) trace_free(trace);
    return built;
}
