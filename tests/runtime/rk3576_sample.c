#include "tests/runtime/rk3576_sample.h"

#include "base/half.h"
#include "tests/runtime/damaged_blob.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 4, PIXELS = SIDE * SIDE, CHANNELS = 32, X_BYTES = PIXELS * CHANNELS, FLOAT_FILTERS = 64 };
enum { WEIGHTS, TO_NPU, FROM_NPU, SCRATCH, PORTS };
enum { NAME_X = 1, NAME_Y = 3, NAME_OF_ALL_ELSE = 5 };

struct sample_results {
    int8_t pooled[X_BYTES / 4], negated[X_BYTES];
    int32_t sums[CHANNELS];
    float totals[FLOAT_FILTERS];
    int8_t halved[X_BYTES];
};

struct sample_weights {
    int8_t identity[CHANNELS][CHANNELS];
    int8_t depthwise_ones[CHANNELS / 2][4];
    uint16_t float_ones[FLOAT_FILTERS * CHANNELS];
    uint8_t shifts[RK3576_SHIFT_BYTES];
    int16_t depthwise_records[CHANNELS / 8][RK3576_DEPTHWISE_RECORD_BYTES / 2];
    int16_t records[FLOAT_FILTERS / 8][RK3576_RECORD_BYTES / 2];
};

#define IN_WEIGHTS_AT(member) offsetof(struct sample_weights, member)
#define RESULT_AT(member) offsetof(struct sample_results, member)

static struct rk3576_planned_task planned(enum rk3576_kind kind, int64_t side, uint32_t result,
                                          uint32_t lane) {
    struct rk3576_form form = {.kind = kind,
                               .cbuf_window = (int)lane,
                               .input = {side, side, CHANNELS},
                               .output = {side, side, CHANNELS},
                               .y = {1, 1, 0, 0},
                               .x = {1, 1, 0, 0},
                               .input_surface = PIXELS,
                               .output_surface = PIXELS,
                               .input_line = SIDE,
                               .converter = {.scale = 1 << 14, .shift = 14},
                               .addresses = {[RK3576_STREAM_RECORDS] = IN_WEIGHTS_AT(records),
                                             [RK3576_STREAM_SHIFTS] = IN_WEIGHTS_AT(shifts),
                                             [RK3576_STREAM_OUTPUT] = result}};
    return (struct rk3576_planned_task){form, lane, TASK_MAY_START_JOB, 1000};
}

struct rk3576_plan rk3576_sample_plan(void) {
    struct rk3576_plan plan = {{[TASK_TO_SCRATCH] = planned(RK3576_CONV, SIDE, 0, 0),
                                [TASK_POOL] = planned(RK3576_MAX_POOL, SIDE, RESULT_AT(pooled), 0),
                                [TASK_LOAD] = planned(RK3576_LOAD, 1, RESULT_AT(negated), 0),
                                [TASK_NEGATE] = planned(RK3576_DEPTHWISE, SIDE, RESULT_AT(negated), 0),
                                [TASK_SUMS] = planned(RK3576_INT32, 1, RESULT_AT(sums), 0),
                                [TASK_FLOAT] = planned(RK3576_FLOAT, 1, RESULT_AT(totals), 1),
                                [TASK_HALVE] = planned(RK3576_CONV, SIDE, RESULT_AT(halved), 1)},
                               PLAN_TASKS,
                               true};
    struct rk3576_form *pool = &plan.tasks[TASK_POOL].form;
    pool->x = pool->y = (struct rk3576_axis){2, 2, 0, 0};
    pool->output.width = pool->output.height = SIDE / 2;
    pool->output_surface = PIXELS / 4;

    struct rk3576_form *negate = &plan.tasks[TASK_NEGATE].form;
    negate->lookup = (struct rk3576_lookup){.on = true};
    negate->addresses[RK3576_STREAM_WEIGHTS] = IN_WEIGHTS_AT(depthwise_ones);
    negate->addresses[RK3576_STREAM_RECORDS] = IN_WEIGHTS_AT(depthwise_records);
    plan.tasks[TASK_NEGATE].flags = 0;

    plan.tasks[TASK_FLOAT].form.output.channels = FLOAT_FILTERS;
    plan.tasks[TASK_FLOAT].form.addresses[RK3576_STREAM_WEIGHTS] = IN_WEIGHTS_AT(float_ones);
    plan.tasks[TASK_HALVE].form.converter.shift++;
    return plan;
}

static void fill_weights(struct sample_weights *weights) {
    for (int c = 0; c < CHANNELS; c++) {
        weights->identity[c][c] = weights->depthwise_ones[c / 2][c % 2] = 1;
        weights->depthwise_records[c / 8][16 + c % 8] = 1;
    }
    for (int n = 0; n < FLOAT_FILTERS; n++) weights->records[n / 8][24 + n % 8] = 1;
    for (int i = 0; i < FLOAT_FILTERS * CHANNELS; i++) weights->float_ones[i] = f16_from_float(1);
}

static uint32_t arena_of(uint32_t task, enum rk3576_stream stream) {
    if (stream == RK3576_STREAM_OUTPUT) return task == TASK_TO_SCRATCH ? SCRATCH : FROM_NPU;
    if (stream != RK3576_STREAM_INPUT) return WEIGHTS;
    return task == TASK_POOL || task == TASK_NEGATE ? SCRATCH : TO_NPU;
}

/* Counts what is filled of each section. */
struct sample_counts {
    uint32_t schedules, tasks, words, relocations;
};

static void add_task(const struct rk3576_plan *plan, uint32_t index, struct rk3576_sample *sample,
                     struct sample_counts *counts) {
    int16_t negation[2 * RK3576_TABLE_ENTRIES];
    for (int i = 0; i < RK3576_TABLE_ENTRIES; i++) {
        negation[i] = (int16_t)(RK3576_TABLE_ENTRIES - 1 - i);
        negation[RK3576_TABLE_ENTRIES + i] = (int16_t)-i;
    }
    struct rk3576_form form = plan->tasks[index].form;
    form.table = negation;
    rk3576_complete(&form);
    struct rk3576_regs regs;
    if (rk3576_encode(&form, &regs) != RK3576_FIELD_COUNT) abort();

    uint64_t *words = sample->words + counts->words;
    struct blob_task *task = &sample->tasks[counts->tasks++];
    *task = (struct blob_task){.first_word = counts->words,
                               .word_count = rk3576_write_words(&form, &regs, words),
                               .first_relocation = counts->relocations,
                               .enable = rk3576_enable_mask(form.kind),
                               .flags = plan->tasks[index].flags,
                               .cycles = plan->tasks[index].cycles};
    counts->words += task->word_count;
    for (uint32_t word = 0; word < task->word_count; word++)
        for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++)
            if (rk3576_word_register(words[word]) == rk3576_address_register(form.kind, stream))
                sample->relocations[counts->relocations++] =
                    (struct blob_relocation){word, arena_of(index, stream)};
    task->relocation_count = counts->relocations - task->first_relocation;
}

static void add_schedule(const struct rk3576_plan *plan, bool is_plain, struct rk3576_sample *sample,
                         struct sample_counts *counts) {
    uint32_t first = 3 * counts->schedules;
    sample->schedules[counts->schedules++] = (struct blob_schedule){{1, 1, 1, 1}, first, 3};
    struct blob_step *steps = &sample->steps[first];
    steps[0] = (struct blob_step){.guard.arena = BLOB_NONE, .waits_for = BLOB_NONE};
    steps[1] = (struct blob_step){.queue = STEP_ON_NPU,
                                  .flags = STEP_PINGPONG,
                                  .guard.arena = BLOB_NONE,
                                  .first_task = counts->tasks,
                                  .waits_for = first};
    steps[2] = (struct blob_step){
        .guard.arena = BLOB_NONE, .host_call = sizeof *sample->host, .waits_for = first + 1};
    for (uint32_t i = 0; i < plan->task_count; i++) {
        if (is_plain && i >= TASK_POOL && i <= TASK_NEGATE) continue;
        steps[1].lane_tasks[plan->tasks[i].lane]++;
        add_task(plan, i, sample, counts);
    }
}

/* Port 0 is x, which is copied to the NPU, and port 1 is y, which is copied from it. */
static void add_port(struct rk3576_sample *sample, int port, uint32_t bytes) {
    const struct blob_size one = {.factor = 1}, columns = {.factor = bytes};
    uint64_t offset = port * X_BYTES;
    sample->tensors[port] = (struct blob_tensor){.name = port ? NAME_Y : NAME_X,
                                                 .role = port ? TENSOR_OUTPUT : TENSOR_INPUT,
                                                 .type = ORK_I8,
                                                 .rank = 1,
                                                 .shape = {columns},
                                                 .arena = PORTS,
                                                 .offset = offset};
    __typeof__(*sample->host) *copy = &sample->host[port];
    for (int i = 0; i < 2; i++)
        copy->views[i] =
            (struct host_view){.type = ORK_I8, .batches = one, .rows = one, .columns = columns, .planes = 1};
    copy->views[port].arena = PORTS;
    copy->views[port].offset = offset;
    copy->views[!port].arena = port ? FROM_NPU : TO_NPU;
    copy->views[1].flags = VIEW_WRITTEN;
    copy->call = (struct host_call){ROUTINE_ROWS, 2, sizeof copy->rows + 2 * sizeof copy->load, 0};
    copy->rows = (struct host_rows){one, 2, 1};
    copy->load = (struct row_instruction){
        .op = ROW_LOAD, .type = ORK_I8, .view = {0, NO_VIEW, NO_VIEW}, .columns = columns};
    copy->store = copy->load;
    copy->store.op = ROW_STORE;
    copy->store.view[0] = 1;
}

#define SECTION_OF(kind_, member, count)                                   \
    {                                                                      \
        .kind = (kind_), .offset = offsetof(struct rk3576_sample, member), \
        .size = (count) * sizeof *sample->member                           \
    }

void rk3576_sample_make(const struct rk3576_plan *plan, struct rk3576_sample *sample) {
    memset(sample, 0, sizeof *sample);
    memcpy(sample->strings, "\0x\0y\0arena", 11);
    fill_weights((struct sample_weights *)sample->weights);
    add_port(sample, 0, X_BYTES);
    add_port(sample, 1, sizeof(struct sample_results));
    struct sample_counts counts = {0};
    add_schedule(plan, false, sample, &counts);
    if (plan->has_plain_schedule) add_schedule(plan, true, sample, &counts);

    uint64_t weight_bytes = sizeof(struct sample_weights);
    if (plan->tasks[TASK_FLOAT].form.kind == RK3576_FLOAT) weight_bytes += RK3576_BYTES_AFTER_FLOAT_RECORDS;
    const struct blob_arena arenas[] = {
        [WEIGHTS] = {NAME_OF_ALL_ELSE, ARENA_WEIGHTS, 0, 0, weight_bytes},
        [TO_NPU] = {NAME_X, ARENA_TO_NPU, BLOB_NONE, 0, BLOB_PAGE},
        [FROM_NPU] = {NAME_Y, ARENA_FROM_NPU, BLOB_NONE, 0, BLOB_PAGE},
        [SCRATCH] = {NAME_OF_ALL_ELSE, ARENA_SCRATCH, BLOB_NONE, 0, BLOB_PAGE},
        [PORTS] = {NAME_OF_ALL_ELSE, ARENA_HOST, BLOB_NONE, 0, BLOB_PAGE}};
    memcpy(sample->arenas, arenas, sizeof arenas);
    const struct blob_section sections[] = {SECTION_OF(SECTION_DATA, weights, weight_bytes),
                                            SECTION_OF(SECTION_STRINGS, strings, sizeof sample->strings),
                                            SECTION_OF(SECTION_TENSORS, tensors, 2),
                                            SECTION_OF(SECTION_ARENAS, arenas, PORTS + 1),
                                            SECTION_OF(SECTION_SCHEDULES, schedules, counts.schedules),
                                            SECTION_OF(SECTION_STEPS, steps, 3 * counts.schedules),
                                            SECTION_OF(SECTION_TASKS, tasks, counts.tasks),
                                            SECTION_OF(SECTION_WORDS, words, counts.words),
                                            SECTION_OF(SECTION_RELOCATIONS, relocations, counts.relocations),
                                            SECTION_OF(SECTION_HOST, host, 2)};
    memcpy(sample->sections, sections, sizeof sections);
    sample->header = (struct blob_header){BLOB_MAGIC,
                                          BLOB_VERSION,
                                          sizeof sections / sizeof *sections,
                                          "rk3576",
                                          sections->offset + weight_bytes,
                                          0};
    repair_checksums(sample, sample->header.file_size);
}

/* Even, and small enough that any two make a finite fp16. */
static void make_input(int seed, int8_t x[X_BYTES]) {
    for (int i = 0; i < X_BYTES; i++) x[i] = (int8_t)(2 + (i * i / 3 + i + seed * 5) % 31 * 2);
}

ork_status rk3576_sample_set_input(ork_model *model, int seed) {
    int8_t x[X_BYTES];
    make_input(seed, x);
    return ork_set_input(model, "x", x, sizeof x);
}

bool rk3576_sample_is_right(const ork_model *model, int seed, bool is_plain) {
    int8_t x[X_BYTES];
    make_input(seed, x);
    struct sample_results y, want = {0};
    if (ork_get_output(model, "y", &y, sizeof y) != ORK_OK) return false;
    float total = 0;
    for (int i = 0; i < X_BYTES; i++) {
        int surface = i / (PIXELS * NPU_ATOM_BYTES), pixel = i / NPU_ATOM_BYTES % PIXELS,
            byte = i % NPU_ATOM_BYTES;
        int8_t *peak = &want.pooled[(surface * 4 + pixel / 8 * 2 + pixel % SIDE / 2) * NPU_ATOM_BYTES + byte];
        if (!is_plain && x[i] > *peak) *peak = x[i];
        want.negated[i] = (int8_t)(is_plain ? 0 : -x[i]);
        want.halved[i] = (int8_t)(x[i] / 2);
        if (pixel == 0) want.sums[surface * NPU_ATOM_BYTES + byte] = (uint8_t)x[i];
        if (i < CHANNELS) total += f16_to_float((uint16_t)(x[2 * i] | x[2 * i + 1] << 8));
    }
    for (int n = 0; n < FLOAT_FILTERS; n++)
        if (fabsf(y.totals[n] - total) > total * 1e-6F) return false;
    return memcmp(y.pooled, want.pooled, sizeof y.pooled) == 0 &&
           memcmp(y.negated, want.negated, sizeof y.negated) == 0 &&
           memcmp(y.sums, want.sums, sizeof y.sums) == 0 &&
           memcmp(y.halved, want.halved, sizeof y.halved) == 0;
}
