#include "tests/unit/rk3576_rig.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void insist(bool condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "rk3576_rig: %s\n", complaint);
        abort();
    }
}

static struct rk3576_axis make_axis(const struct bench_layer *layer, int size, int stride, int64_t *inputs,
                                    int64_t *outputs) {
    struct rk3576_axis axis = {.size = max_i64(size, 1), .stride = max_i64(stride, 1)};
    axis.pad_before = min_i64(layer->pad_before, axis.size - 1);
    *outputs =
        (*inputs + axis.pad_before + min_i64(layer->pad_after, axis.size - 1) - axis.size) / axis.stride + 1;
    int64_t read = (*outputs - 1) * axis.stride + axis.size - axis.pad_before;
    axis.pad_after = max_i64(0, read - *inputs);
    if (rk3576_pools(layer->kind)) *inputs = min_i64(*inputs, read);
    return axis;
}

struct rk3576_form bench_form(struct bench_layer layer) {
    struct rk3576_form form = {
        .kind = layer.kind,
        .input = {max_i64(layer.width, 1), max_i64(layer.height, 1), layer.channels},
        .output.channels = layer.filters,
        .input_converter.scale = 1,
        .converter.scale = 1,
        .addresses = {BENCH_INPUT, BENCH_WEIGHTS, BENCH_RECORDS, BENCH_SHIFTS, BENCH_UNUSED, BENCH_OUTPUT}};
    form.input_line = form.input.width;
    form.input_surface = form.input.width * form.input.height;
    form.y =
        make_axis(&layer, layer.filter_height, layer.stride_down, &form.input.height, &form.output.height);
    form.x =
        make_axis(&layer, layer.filter_width, layer.stride_across, &form.input.width, &form.output.width);
    form.output_surface =
        round_up(form.output.width * form.output.height, layer.kind == RK3576_DEPTHWISE ? 4 : 1);
    rk3576_complete(&form);
    return form;
}

struct bench_task bench_encode(struct rk3576_form form) {
    struct rk3576_regs regs;
    struct bench_task task = {.enable = rk3576_enable_mask(form.kind),
                              .starts_blocks = rk3576_is_float_product(form.kind)};
    enum rk3576_field overflow = rk3576_encode(&form, &regs);
    if (overflow != RK3576_FIELD_COUNT) insist(false, rk3576_field_name(overflow));
    task.count = rk3576_write_words(&form, &regs, task.words);
    return task;
}

static bool writes(uint64_t word, enum rk3576_register reg) {
    return word == rk3576_word(reg, npu_word_value(word));
}

uint32_t bench_get(const struct bench_task *task, enum rk3576_register reg) {
    for (uint32_t i = 0; i < task->count; i++)
        if (writes(task->words[i], reg)) return npu_word_value(task->words[i]);
    return 0;
}

void bench_put(struct bench_task *task, enum rk3576_register reg, uint32_t value) {
    for (uint32_t i = 0; i < task->count; i++)
        if (writes(task->words[i], reg)) task->words[i] = rk3576_word(reg, value);
}

void bench_set(struct bench_task *task, enum rk3576_field field, int64_t value) {
    struct rk3576_field_info info = rk3576_fields[field];
    uint32_t mask = rk3576_field_max(field) << info.low;
    bench_put(task, info.reg, (bench_get(task, info.reg) & ~mask) | ((uint32_t)value << info.low & mask));
}

uint32_t bench_words(const struct bench_task *task, uint64_t *words, uint32_t next_address,
                     uint32_t next_words) {
    memcpy(words, task->words, task->count * sizeof *words);
    if (task->starts_blocks)
        rk3576_write_ending(RK3576_FLOAT, words + task->count, 0, 0);
    else
        npu_write_trailer(words + task->count, task->enable, next_address, next_words);
    return task->count + NPU_TRAILER_WORDS;
}

int bench_create(void **state) {
    struct bench *bench = calloc(1, sizeof *bench);
    insist(bench, "out of memory");
    *bench = (struct bench){
        .machine = rk3576_sim_create(), .memory = calloc(BENCH_END, 1), .next_commands = BENCH_COMMANDS};
    insist(bench->machine && bench->memory, "out of memory");
    for (int channel = 0; channel < RK3576_MOST_FILTERS; channel++)
        bench->memory[BENCH_RECORDS + channel / 8 * 64 + 48 + channel % 8 * 2] = 1;
    *state = bench;
    return 0;
}

int bench_destroy(void **state) {
    struct bench *bench = *state;
    npu_sim_destroy(bench->machine);
    free(bench->memory);
    free(bench);
    return 0;
}

uint32_t bench_random(struct bench *bench) {
    bench->random = bench->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(bench->random >> 32);
}

struct sim_start bench_chain(struct bench *bench, const struct bench_task *tasks, size_t count) {
    struct sim_start start = {.task_count = (uint32_t)count};
    for (const struct bench_task *task = tasks + count; task-- > tasks;) {
        if (bench->next_commands + sizeof task->words > BENCH_INPUT) bench->next_commands = BENCH_COMMANDS;
        start.word_count = bench_words(task, (uint64_t *)(bench->memory + bench->next_commands),
                                       start.address, start.word_count);
        start.address = bench->next_commands;
        bench->next_commands += round_up(start.word_count, 2) * sizeof(uint64_t);
    }
    return start;
}

static bool is_mapped(void *bench, int64_t begin, int64_t end) {
    (void)bench;
    return begin >= BENCH_COMMANDS && end <= BENCH_END;
}

static uint8_t *map_bytes(void *bench, uint32_t address, uint64_t size, bool write) {
    (void)write;
    return is_mapped(bench, address, address + (int64_t)size) ? ((struct bench *)bench)->memory + address
                                                              : NULL;
}

static void count_bytes(void *bench, int core, uint32_t address, uint32_t size, bool write) {
    if (core == 0 && address >= BENCH_INPUT) ((struct bench *)bench)->touched[write] += size;
}

static void keep_finding(void *user, const struct npu_finding *finding) {
    struct bench *bench = user;
    if (bench->finding_count < BENCH_MOST_FINDINGS) bench->findings[bench->finding_count++] = *finding;
}

static void observe_finding(void *bench, int core, const struct npu_finding *finding) {
    (void)core;
    keep_finding(bench, finding);
}

static void observe_task(void *bench, int core, const struct sim_task *task) {
    (void)core;
    ((struct bench *)bench)->needs_address_zero = task->needs_address_zero;
}

void bench_run_jobs(struct bench *bench, const struct sim_job *jobs, size_t count) {
    bench->finding_count = 0;
    memset(bench->touched, 0, sizeof bench->touched);
    npu_sim_run(bench->machine, &(struct sim_memory){map_bytes, count_bytes, bench}, jobs, count,
                &(struct sim_observer){observe_finding, observe_task, bench}, bench->results);
}

void bench_run_chain(struct bench *bench, const struct bench_task *tasks, size_t count) {
    struct sim_start start = bench_chain(bench, tasks, count);
    bench_run_jobs(bench, &(struct sim_job){.starts = &start, .start_count = 1}, 1);
}

void bench_run_each(struct bench *bench, const struct bench_task *tasks, size_t count) {
    struct sim_start starts[BENCH_MOST_TASKS];
    for (size_t i = 0; i < count; i++) starts[i] = bench_chain(bench, &tasks[i], 1);
    bench_run_jobs(bench, &(struct sim_job){.starts = starts, .start_count = count}, 1);
}

void bench_check(struct bench *bench, const struct bench_task *task) {
    uint64_t words[BENCH_MOST_WORDS];
    struct rk3576_task decoded;
    struct npu_rule_context context = {.is_mapped = is_mapped, .report = keep_finding, .user = bench};
    bench->finding_count = 0;
    rk3576_decode(words, bench_words(task, words, 0, 0), &decoded);
    rk3576_check_task(&(struct rk3576_checker){.context = &context}, &decoded);
}

const struct npu_finding *bench_finding(const struct bench *bench, const char *rule) {
    const struct npu_finding *found = NULL;
    for (size_t i = bench->finding_count; i-- > 0;)
        if (strcmp(bench->findings[i].rule, rule) == 0) found = &bench->findings[i];
    return found;
}
