#include "tests/runtime/sample_blob.h"

#include "base/half.h"
#include "npu/rk3588/geometry.h"

#include <stdlib.h>

enum { ROW_BYTES = 2 * SAMPLE_K, CACHE_BYTES = SAMPLE_CACHE_ROWS * ROW_BYTES, FILTER_GROUP = 16 };
enum { X_AT = 0, Y_AT = 512, POS_AT = 1536, SEEN_AT = 1600, HOST_BYTES = SEEN_AT + CACHE_BYTES };

#define SIZE(n) ((struct blob_size){.factor = (n)})
#define TIMES_M(n) ((struct blob_size){.factor = (n), .power = {1}})

struct sample_builder {
    struct sample *sample;
    uint32_t string_bytes, host_bytes, file, form;
};

float sample_weight(int filter, int channel) {
    return (float)((filter * 7 + channel * 3 + filter * channel) % 5 - 2);
}

static uint32_t add_string(struct sample_builder *builder, const char *text) {
    uint32_t offset = builder->string_bytes;
    memcpy(builder->sample->strings + offset, text, strlen(text) + 1);
    builder->string_bytes += strlen(text) + 1;
    return offset;
}

static void add_host_bytes(struct sample_builder *builder, const void *bytes, size_t size) {
    memcpy((char *)builder->sample->host + builder->host_bytes, bytes, size);
    builder->host_bytes += size;
}

static struct blob_step add_call(struct sample_builder *builder, uint32_t routine,
                                 const struct host_view *views, uint32_t view_count, const void *arguments,
                                 uint32_t argument_bytes) {
    struct blob_step step = {.queue = STEP_ON_HOST,
                             .origin = {builder->file, 5},
                             .guard.arena = BLOB_NONE,
                             .host_call = builder->host_bytes,
                             .waits_for = BLOB_NONE};
    add_host_bytes(builder, &(struct host_call){routine, view_count, argument_bytes, 0},
                   sizeof(struct host_call));
    add_host_bytes(builder, views, view_count * sizeof *views);
    add_host_bytes(builder, arguments, argument_bytes);
    return step;
}

static struct host_view dense(uint32_t arena, uint64_t offset, struct blob_size rows, uint32_t columns) {
    return (struct host_view){.arena = arena,
                              .type = ORK_F16,
                              .offset = offset,
                              .batches = SIZE(1),
                              .rows = rows,
                              .columns = SIZE(columns),
                              .planes = 1};
}

static struct host_view npu_rows(uint32_t arena, uint32_t rows, uint32_t columns) {
    struct host_view view = dense(arena, 0, TIMES_M(1), columns);
    view.panel_rows = view.padded_batches = 1;
    view.padded_rows = rows;
    view.padded_columns = columns;
    return view;
}

static struct host_view position(void) {
    struct host_view view = dense(IN_HOST, POS_AT, SIZE(1), 1);
    view.type = ORK_I32;
    return view;
}

/* Loads each row of `from`, and stores it by `store`. */
static struct blob_step add_copy(struct sample_builder *builder, struct host_view from, struct host_view to,
                                 uint8_t store) {
    to.flags = VIEW_WRITTEN;
    struct {
        struct host_rows rows;
        struct row_instruction load, store;
    } program = {{from.rows, 2, 1},
                 {.op = ROW_LOAD, .type = ORK_F16, .view = {0, NO_VIEW, NO_VIEW}, .columns = from.columns},
                 {.op = store,
                  .type = ORK_F16,
                  .view = {1, store == ROW_STORE_AT ? 2 : NO_VIEW, NO_VIEW},
                  .columns = from.columns}};
    const struct host_view views[] = {from, to, position()};
    return add_call(builder, ROUTINE_ROWS, views, store == ROW_STORE_AT ? 3 : 2, &program, sizeof program);
}

/* An fp16 product of rows by some of the filters, into a tile of wider rows. */
static struct rk3588_regs product(uint32_t rows, uint32_t first_filter, uint32_t filters) {
    const uint32_t settings[][2] = {{CNA_GROUP_LINE_OFF, 1},
                                    {CNA_PROC_PRECISION, RK3588_FP16},
                                    {CNA_IN_PRECISION, RK3588_FP16},
                                    {CNA_FEATURE_GRAINS, rows + 1},
                                    {CNA_CONV_X_STRIDE, 1},
                                    {CNA_CONV_Y_STRIDE, 1},
                                    {CNA_DATAIN_WIDTH, 1},
                                    {CNA_DATAIN_HEIGHT, rows},
                                    {CNA_DATAIN_CHANNEL_REAL, SAMPLE_K - 1},
                                    {CNA_DATAIN_CHANNEL, SAMPLE_K},
                                    {CNA_DATAOUT_WIDTH, 1},
                                    {CNA_DATAOUT_ATOMICS, rows},
                                    {CNA_WEIGHT_BYTES, filters * ROW_BYTES},
                                    {CNA_WEIGHT_BYTES_PER_KERNEL, ROW_BYTES},
                                    {CNA_WEIGHT_WIDTH, 1},
                                    {CNA_WEIGHT_HEIGHT, 1},
                                    {CNA_WEIGHT_KERNELS, filters},
                                    {CNA_WEIGHT_BANK, 11},
                                    {CNA_DATA_BANK, 1},
                                    {CNA_DATA_ENTRIES, 1},
                                    {CNA_LINE_STRIDE, ROW_BYTES / NPU_ATOM_BYTES},
                                    {CNA_DMA_WIDTH, 1},
                                    {CNA_DMA_HEIGHT, rows},
                                    {CNA_DMA_CHANNEL, SAMPLE_K},
                                    {CNA_DECOMPRESS_ADDR0, first_filter * ROW_BYTES},
                                    {CORE_PROC_PRECISION, RK3588_FP16},
                                    {CORE_QD_EN, 1},
                                    {CORE_DATAOUT_HEIGHT, rows - 1},
                                    {CORE_DATAOUT_CHANNEL, filters - 1},
                                    {DPU_OUT_PRECISION, RK3588_FP16},
                                    {DPU_IN_PRECISION, RK3588_FP16},
                                    {DPU_PROC_PRECISION, RK3588_FP16},
                                    {DPU_DST_BASE_ADDR, first_filter * 2},
                                    {DPU_DST_SURF_STRIDE, 1},
                                    {DPU_HEIGHT, rows - 1},
                                    {DPU_NOTCH_ADDR_0, SAMPLE_N / 8 - 1},
                                    {DPU_NOTCH_ADDR_1, SAMPLE_N / 8 - 1},
                                    {DPU_ORIG_CHANNEL, filters - 1},
                                    {DPU_CHANNEL, filters - 1},
                                    {DPU_CHANNEL_WDMA, filters - 1},
                                    {DPU_HEIGHT_WDMA, rows - 1},
                                    {DPU_SURF_ADD, 2},
                                    {RDMA_HEIGHT, rows - 1},
                                    {RDMA_CHANNEL, filters - 1}};
    struct rk3588_regs regs = {{[REG_CNA_CVT_CON0] = 0xb,
                                [REG_CNA_CVT_CON1] = 0x10000,
                                [REG_CNA_CVT_CON2] = 0x10000,
                                [REG_CNA_CVT_CON3] = 0x10000,
                                [REG_CNA_CVT_CON4] = 0x10000,
                                [REG_CNA_DMA_CON0] = 0xf000f,
                                [REG_DPU_FEATURE_MODE_CFG] = 0x1e4,
                                [REG_DPU_BS_CFG] = 0x53,
                                [REG_DPU_BS_OW_CFG] = 0x126,
                                [REG_DPU_BN_CFG] = 0x53,
                                [REG_DPU_EW_CFG] = 0x383,
                                [REG_DPU_EW_CVT_SCALE_VALUE] = 1,
                                [REG_DPU_OUT_CVT_SCALE] = 0x10001,
                                [REG_RDMA_ERDMA_CFG] = 1,
                                [REG_RDMA_FEATURE_MODE_CFG] = 0x7818,
                                [REG_RDMA_WEIGHT] = 0x01010101}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (!rk3588_set(&regs, settings[i][0], settings[i][1])) abort();
    return regs;
}

static void add_task(const struct sample_builder *builder, uint32_t index, const struct rk3588_regs *regs) {
    enum { FIRST_SETTING = 0xc, BLOCK_SPAN = 0x1000, POINTER = 0xe };
    struct sample *sample = builder->sample;
    struct blob_task *task = &sample->tasks[index];
    *task = (struct blob_task){.first_word = index * SAMPLE_TASK_WORDS,
                               .first_relocation = index * SAMPLE_TASK_RELOCATIONS,
                               .enable = NPU_ENABLE_CONVOLUTION,
                               .flags = rk3588_get(regs, CNA_DATA_REUSE) ? 0 : TASK_MAY_START_JOB,
                               .cycles = 100,
                               .form = builder->form,
                               .origin = {builder->file, 17}};
    uint64_t *words = sample->words + task->first_word;
    words[task->word_count++] = rk3588_word(REG_DPU_S_POINTER, POINTER);
    words[task->word_count++] = rk3588_word(REG_RDMA_S_POINTER, POINTER);
    for (enum rk3588_register reg = 0; reg < REG_PPU_S_STATUS; reg++) {
        if (rk3588_registers[reg].offset % BLOCK_SPAN < FIRST_SETTING || reg == REG_CNA_CLK_GATE ||
            reg == REG_CORE_MAC_GATING)
            continue;
        uint32_t arena = reg == REG_CNA_FEATURE_DATA_ADDR ? IN_TO_NPU
                         : reg == REG_CNA_DCOMP_ADDR0     ? IN_WEIGHTS
                         : reg == REG_DPU_DST_BASE_ADDR   ? IN_FROM_NPU
                                                          : BLOB_NONE;
        if (arena != BLOB_NONE)
            sample->relocations[task->first_relocation + task->relocation_count++] =
                (struct blob_relocation){task->word_count, arena};
        words[task->word_count++] = rk3588_word(reg, regs->value[reg]);
    }
    if (task->word_count != SAMPLE_TASK_WORDS) abort();
}

static void add_schedule(struct sample_builder *builder, uint32_t index, uint32_t rows) {
    struct sample *sample = builder->sample;
    sample->schedules[index] = (struct blob_schedule){{rows, 1, 1, 1}, index * SAMPLE_STEPS, SAMPLE_STEPS};
    for (uint32_t task = 0; task < SAMPLE_TASKS; task++) {
        struct rk3588_regs regs =
            product(rows, task * FILTER_GROUP, task == 2 ? 2 * FILTER_GROUP : FILTER_GROUP);
        rk3588_set(&regs, CNA_DATA_REUSE, task == 1);
        add_task(builder, index * SAMPLE_TASKS + task, &regs);
    }
    struct blob_step *steps = sample->steps + index * SAMPLE_STEPS;
    const struct host_view x = dense(IN_HOST, X_AT, TIMES_M(1), SAMPLE_K), pos = position();
    const struct host_view cache = dense(IN_STATE, 0, SIZE(SAMPLE_CACHE_ROWS), SAMPLE_K);
    const struct host_check check = {TIMES_M(1), SIZE(SAMPLE_CACHE_ROWS), CHECK_POSITION, 0};
    steps[AT_CHECK] = add_call(builder, ROUTINE_CHECK, &pos, 1, &check, sizeof check);
    steps[AT_COPY_IN] = add_copy(builder, x, npu_rows(IN_TO_NPU, rows, SAMPLE_K), ROW_STORE);
    steps[AT_SUBMIT] = (struct blob_step){.queue = STEP_ON_NPU,
                                          .flags = STEP_PINGPONG,
                                          .origin = {builder->file, 17},
                                          .guard.arena = BLOB_NONE,
                                          .first_task = index * SAMPLE_TASKS,
                                          .lane_tasks = {2, 1},
                                          .waits_for = index * SAMPLE_STEPS + AT_COPY_IN};
    steps[AT_STORE] = add_copy(builder, x, cache, ROW_STORE_AT);
    steps[AT_COPY_OUT] = add_copy(builder, npu_rows(IN_FROM_NPU, rows, SAMPLE_N),
                                  dense(IN_HOST, Y_AT, TIMES_M(1), SAMPLE_N), ROW_STORE);
    steps[AT_COPY_OUT].waits_for = index * SAMPLE_STEPS + AT_SUBMIT;
    steps[AT_COPY_SEEN] = add_copy(builder, cache, dense(IN_HOST, SEEN_AT, cache.rows, SAMPLE_K), ROW_STORE);
    steps[AT_COPY_SEEN].guard = (struct blob_guard){IN_HOST, 0, POS_AT, 0, SAMPLE_LAST_GUARDED_POS};
}

static void add_interface(struct sample_builder *builder) {
    struct sample *sample = builder->sample;
    const struct {
        const char *name;
        struct blob_arena arena;
    } arenas[] = {[IN_WEIGHTS] = {"weights", {0, ARENA_WEIGHTS, SECTION_DATA - 1, 0, sizeof sample->weights}},
                  [IN_TO_NPU] = {"to_npu", {0, ARENA_TO_NPU, BLOB_NONE, 0, SAMPLE_M * ROW_BYTES}},
                  [IN_FROM_NPU] = {"from_npu", {0, ARENA_FROM_NPU, BLOB_NONE, 0, SAMPLE_M * SAMPLE_N * 2}},
                  [IN_HOST] = {"host", {0, ARENA_HOST, BLOB_NONE, 0, HOST_BYTES}},
                  [IN_STATE] = {"state", {0, ARENA_STATE, BLOB_NONE, 0, CACHE_BYTES}}};
    for (int i = 0; i < SAMPLE_ARENAS; i++) {
        sample->arenas[i] = arenas[i].arena;
        sample->arenas[i].name = add_string(builder, arenas[i].name);
    }
    const struct {
        const char *name;
        struct blob_tensor tensor;
    } tensors[] = {
        [SAMPLE_X] = {"x", {0, TENSOR_INPUT, ORK_F16, 0, 2, {TIMES_M(1), SIZE(SAMPLE_K)}, IN_HOST, 0, X_AT}},
        [SAMPLE_Y] = {"y", {0, TENSOR_OUTPUT, ORK_F16, 0, 2, {TIMES_M(1), SIZE(SAMPLE_N)}, IN_HOST, 0, Y_AT}},
        [SAMPLE_POS] = {"pos", {0, TENSOR_INPUT, ORK_I32, 0, 1, {SIZE(1)}, IN_HOST, 0, POS_AT}},
        [SAMPLE_SEEN] = {"seen",
                         {0,
                          TENSOR_OUTPUT,
                          ORK_F16,
                          0,
                          2,
                          {SIZE(SAMPLE_CACHE_ROWS), SIZE(SAMPLE_K)},
                          IN_HOST,
                          0,
                          SEEN_AT}}};
    for (int i = 0; i < SAMPLE_TENSORS; i++) {
        sample->tensors[i] = tensors[i].tensor;
        sample->tensors[i].name = add_string(builder, tensors[i].name);
    }
    sample->dims[0] = (struct blob_dim){add_string(builder, "M"), SAMPLE_M};
    sample->meta[0].key = add_string(builder, "context");
    sample->meta[0].value = add_string(builder, "16");
}

#define SECTION(kind_, member) \
    { .kind = (kind_), .offset = offsetof(struct sample, member), .size = sizeof sample->member }

void sample_make(struct sample *sample) {
    memset(sample, 0, sizeof *sample);
    struct sample_builder builder = {.sample = sample, .string_bytes = 1};
    builder.file = add_string(&builder, "sample.ork");
    builder.form = add_string(&builder, "matmul.f16.stream");
    add_interface(&builder);
    add_schedule(&builder, 0, SAMPLE_M / 2);
    add_schedule(&builder, 1, SAMPLE_M);
    for (int i = 0; i < SAMPLE_N * SAMPLE_K; i++)
        sample->weights[i] = f16_from_float(sample_weight(i / SAMPLE_K, i % SAMPLE_K));
    const struct blob_section sections[] = {SECTION(SECTION_STRINGS, strings),
                                            SECTION(SECTION_DIMS, dims),
                                            SECTION(SECTION_TENSORS, tensors),
                                            SECTION(SECTION_META, meta),
                                            SECTION(SECTION_ARENAS, arenas),
                                            SECTION(SECTION_SCHEDULES, schedules),
                                            SECTION(SECTION_STEPS, steps),
                                            SECTION(SECTION_TASKS, tasks),
                                            SECTION(SECTION_WORDS, words),
                                            SECTION(SECTION_RELOCATIONS, relocations),
                                            SECTION(SECTION_HOST, host),
                                            SECTION(SECTION_DATA, weights),
                                            {.kind = 1000, .flags = SECTION_OPTIONAL, .size = 8}};
    memcpy(sample->sections, sections, sizeof sections);
    sample->header =
        (struct blob_header){BLOB_MAGIC, BLOB_VERSION, SECTION_DATA + 1, "rk3588", sizeof *sample, 0};
    repair_checksums(sample, sizeof *sample);
}

void sample_to_format_1(struct sample *sample) {
    sample->header.version = 1;
    for (int i = 0; i < SAMPLE_SCHEDULES * SAMPLE_STEPS; i++) {
        sample->format_1_steps[i].overlapped = i % SAMPLE_STEPS == AT_SUBMIT ? 1 : 0;
        sample->format_1_steps[i].reserved = 0;
    }
}

void sample_forbid_overlap(struct sample *sample) {
    for (uint32_t first = 0; first < SAMPLE_SCHEDULES * SAMPLE_STEPS; first += SAMPLE_STEPS)
        sample->steps[first + AT_STORE].waits_for = first + AT_SUBMIT;
}

void sample_join_schedules(struct sample *sample) {
    sample->dims[0].bound = sample->schedules[0].limit[0];
    sample->schedules[0].step_count = SAMPLE_SCHEDULES * SAMPLE_STEPS;
    sample->sections[SECTION_SCHEDULES - 1].size = sizeof sample->schedules[0];
}

uint64_t *sample_word(struct sample *sample, int task, enum rk3588_register reg) {
    uint64_t *word = sample->words + sample->tasks[task].first_word;
    while (rk3588_word_register(*word) != reg) word++;
    return word;
}

void sample_set_field(struct sample *sample, int task, enum rk3588_field field, uint32_t value) {
    enum rk3588_register reg = rk3588_fields[field].reg;
    uint64_t *word = sample_word(sample, task, reg);
    struct rk3588_regs regs = {0};
    regs.value[reg] = npu_word_value(*word);
    if (!rk3588_set(&regs, field, value)) abort();
    *word = rk3588_word(reg, regs.value[reg]);
}

struct host_view *sample_views(struct sample *sample, int step) {
    return (struct host_view *)((char *)sample->host + sample->steps[step].host_call +
                                sizeof(struct host_call));
}
