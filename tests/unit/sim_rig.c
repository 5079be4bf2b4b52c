#include "tests/unit/sim_rig.h"

#include "base/half.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static void require(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "sim_rig: %s\n", what);
    abort();
}

struct rig *rig_create(void) {
    struct rig *rig = calloc(1, sizeof *rig);
    require(rig, "out of memory");
    rig->machine = rk3588_sim_create();
    rig->memory = mmap(NULL, RIG_END, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(rig->machine && rig->memory != MAP_FAILED, "out of memory");
    rig->next_commands = RIG_COMMANDS;
    return rig;
}

void rig_destroy(struct rig *rig) {
    npu_sim_destroy(rig->machine);
    munmap(rig->memory, RIG_END);
    free(rig);
}

void rig_set(struct rig_task *task, enum rk3588_field field, int64_t value) {
    require(value < 0 ? rk3588_set_signed(&task->regs, field, value) : rk3588_set(&task->regs, field, value),
            rk3588_field_name(field));
}

struct setting {
    enum rk3588_field field;
    int64_t value;
};

#define SET_ALL(task, ...)                                              \
    do {                                                                \
        const struct setting settings[] = {__VA_ARGS__};                \
        for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) \
            rig_set(task, settings[i].field, settings[i].value);        \
    } while (0)

static void write_range(struct rig_task *task, enum rk3588_register first, enum rk3588_register last) {
    for (enum rk3588_register reg = first; reg <= last; reg++) task->written[reg] = true;
}

static void alternate_groups(struct rig_task *task, enum rk3588_register pointer) {
    task->written[pointer] = true;
    task->regs.value[pointer] = 0xe;
}

static struct rig_task dpu_task(enum rk3588_precision processing, enum rk3588_precision output, int m, int n,
                                int group) {
    struct rig_task task = {.enable = NPU_ENABLE_DPU_ALONE};
    alternate_groups(&task, REG_DPU_S_POINTER);
    alternate_groups(&task, REG_RDMA_S_POINTER);
    write_range(&task, REG_DPU_FEATURE_MODE_CFG, REG_DPU_LUT_LO_SLOPE_SHIFT);
    write_range(&task, REG_RDMA_DATA_CUBE_WIDTH, REG_RDMA_EW_SURF_NOTCH);
    task.regs.value[REG_DPU_BS_CFG] = task.regs.value[REG_DPU_BN_CFG] = 0x53;
    task.regs.value[REG_DPU_EW_CFG] = 0x383;
    task.regs.value[REG_RDMA_WEIGHT] = 0x01010101;
    SET_ALL(&task, {DPU_BURST_LEN, 15}, {DPU_OUTPUT_MODE, 2}, {DPU_OUT_PRECISION, output},
            {DPU_IN_PRECISION, processing}, {DPU_PROC_PRECISION, processing}, {DPU_DST_BASE_ADDR, RIG_OUTPUT},
            {DPU_DST_SURF_STRIDE, m}, {DPU_SURF_ADD, group * m}, {DPU_HEIGHT, m - 1},
            {DPU_HEIGHT_WDMA, m - 1}, {RDMA_HEIGHT, m - 1}, {DPU_CHANNEL, n - 1}, {DPU_ORIG_CHANNEL, n - 1},
            {DPU_CHANNEL_WDMA, n - 1}, {RDMA_CHANNEL, n - 1}, {DPU_SIZE_E_0, group - 1},
            {DPU_SIZE_E_1, group - 1}, {DPU_SIZE_E_2, group - 1}, {DPU_OD_BYPASS, 1},
            {DPU_EW_OP_CVT_SCALE, 1}, {DPU_OUT_CVT_SCALE, 1},
            {DPU_FP32TOFP16_EN, output == RK3588_FP16 || output == RK3588_BF16}, {RDMA_ERDMA_DISABLE, 1},
            {RDMA_BURST_LEN, 15});
    return task;
}

static int kernel_group(enum rk3588_precision type) {
    return type == RK3588_INT4 ? 64 : type == RK3588_INT8 ? 32 : 16;
}

struct rig_task rig_product(enum rk3588_precision input, enum rk3588_precision output, int m, int k, int n) {
    struct rig_task task = dpu_task(input == RK3588_TF32 ? RK3588_FP32 : input, output, m, n,
                                    kernel_group(input) * rk3588_precision_bits(output) / 128);
    int row_bytes = k * rk3588_precision_bits(input) / 8, entries = (row_bytes + 63) / 64,
        banks = (m * entries + 511) / 512;
    task.enable = NPU_ENABLE_CONVOLUTION;
    write_range(&task, REG_CNA_CONV_CON1, REG_CNA_PAD_CON1);
    write_range(&task, REG_CORE_MISC_CFG, REG_CORE_UNNAMED_3030);
    task.written[REG_CNA_CLK_GATE] = false;
    task.regs.value[REG_CNA_CVT_CON0] = 0xb;
    SET_ALL(&task, {CNA_IN_PRECISION, input}, {CNA_PROC_PRECISION, input}, {CORE_PROC_PRECISION, input},
            {CNA_FEATURE_GRAINS, m + 1}, {CNA_CONV_X_STRIDE, 1}, {CNA_CONV_Y_STRIDE, 1},
            {CNA_DATAIN_WIDTH, 1}, {CNA_DMA_WIDTH, 1}, {CNA_DATAIN_HEIGHT, m}, {CNA_DMA_HEIGHT, m},
            {CNA_DATAIN_CHANNEL, k}, {CNA_DMA_CHANNEL, k}, {CNA_DATAIN_CHANNEL_REAL, k - 1},
            {CNA_DATAOUT_WIDTH, 1}, {CNA_DATAOUT_ATOMICS, m}, {CNA_WEIGHT_BYTES, n * row_bytes},
            {CNA_WEIGHT_BYTES_PER_KERNEL, row_bytes}, {CNA_WEIGHT_WIDTH, 1}, {CNA_WEIGHT_HEIGHT, 1},
            {CNA_WEIGHT_KERNELS, n}, {CNA_DATA_BANK, banks}, {CNA_WEIGHT_BANK, 12 - banks},
            {CNA_DATA_ENTRIES, entries}, {CNA_CVT_SCALE0, 1}, {CNA_CVT_SCALE1, 1}, {CNA_CVT_SCALE2, 1},
            {CNA_CVT_SCALE3, 1}, {CNA_FEATURE_BASE_ADDR, RIG_FEATURE}, {CNA_WEIGHT_BURST_LEN, 15},
            {CNA_DATA_BURST_LEN, 15}, {CNA_LINE_STRIDE, 4}, {CNA_SURF_STRIDE, m - 4},
            {CNA_DECOMPRESS_ADDR0, RIG_WEIGHTS}, {CORE_DATAOUT_HEIGHT, m - 1}, {CORE_DATAOUT_CHANNEL, n - 1},
            {RDMA_MRDMA_DISABLE, 1});
    return task;
}

struct rig_task rig_copy(enum rk3588_precision type, int m, int n) {
    struct rig_task task = dpu_task(type, type, m, n, 1);
    SET_ALL(&task, {DPU_FLYING_MODE, 1}, {RDMA_FLYING_MODE, 1}, {RDMA_IN_PRECISION, type},
            {RDMA_PROC_PRECISION, type}, {RDMA_SRC_BASE_ADDR, RIG_FEATURE},
            {RDMA_MRDMA_FP16TOFP32_EN, type == RK3588_FP16});
    return task;
}

struct rig_task rig_pooling(int side) {
    struct rig_task task = {.enable = NPU_ENABLE_POOLING};
    alternate_groups(&task, REG_PPU_S_POINTER);
    alternate_groups(&task, REG_PPU_RDMA_S_POINTER);
    write_range(&task, REG_PPU_DATA_CUBE_IN_WIDTH, REG_PPU_MISC_CTRL);
    write_range(&task, REG_PPU_RDMA_CUBE_IN_WIDTH, REG_PPU_RDMA_DATA_FORMAT);
    SET_ALL(&task, {PPU_CUBE_IN_WIDTH, side - 1}, {PPU_CUBE_IN_HEIGHT, side - 1}, {PPU_CUBE_IN_CHANNEL, 7},
            {PPU_RDMA_CUBE_IN_WIDTH, side - 1}, {PPU_RDMA_CUBE_IN_HEIGHT, side - 1},
            {PPU_RDMA_CUBE_IN_CHANNEL, 7}, {PPU_CUBE_OUT_WIDTH, side / 2 - 1},
            {PPU_CUBE_OUT_HEIGHT, side / 2 - 1}, {PPU_CUBE_OUT_CHANNEL, 7}, {PPU_FLYING_MODE, 1},
            {PPU_POOLING_METHOD, 1}, {PPU_KERNEL_WIDTH, 1}, {PPU_KERNEL_HEIGHT, 1},
            {PPU_KERNEL_STRIDE_WIDTH, 1}, {PPU_KERNEL_STRIDE_HEIGHT, 1}, {PPU_DST_BASE_ADDR, RIG_OUTPUT / 16},
            {PPU_PROC_PRECISION, RK3588_FP16}, {PPU_BURST_LEN, 3}, {PPU_RDMA_SRC_BASE_ADDR, RIG_FEATURE},
            {PPU_RDMA_SRC_LINE_STRIDE, side}, {PPU_RDMA_IN_PRECISION, 2});
    return task;
}

static void set_cube(struct rig_task *task, int width, int height) {
    SET_ALL(task, {DPU_WIDTH, width - 1}, {DPU_WIDTH_WDMA, width - 1}, {RDMA_WIDTH, width - 1},
            {DPU_HEIGHT, height - 1}, {DPU_HEIGHT_WDMA, height - 1}, {RDMA_HEIGHT, height - 1});
}

static void set_writer_group(struct rig_task *task, int surfaces, int stride) {
    SET_ALL(task, {DPU_SIZE_E_0, surfaces - 1}, {DPU_SIZE_E_1, surfaces - 1}, {DPU_SIZE_E_2, surfaces - 1},
            {DPU_DST_SURF_STRIDE, stride}, {DPU_SURF_ADD, surfaces * stride});
}

static void set_window(struct rig_task *task, const struct rig_axis *y, const struct rig_axis *x) {
    SET_ALL(task, {CNA_DATAIN_WIDTH, x->input}, {CNA_DMA_WIDTH, x->input}, {CNA_DATAIN_HEIGHT, y->input},
            {CNA_DMA_HEIGHT, y->input}, {CNA_FEATURE_GRAINS, y->input + 1}, {CNA_LINE_STRIDE, 4 * x->input},
            {CNA_SURF_STRIDE, x->input * (y->input - 4)}, {CNA_DATAOUT_WIDTH, x->output},
            {CNA_DATAOUT_ATOMICS, x->output * y->output}, {CORE_DATAOUT_WIDTH, x->output - 1},
            {CORE_DATAOUT_HEIGHT, y->output - 1}, {CNA_WEIGHT_WIDTH, x->size}, {CNA_WEIGHT_HEIGHT, y->size},
            {CNA_CONV_X_STRIDE, x->stride}, {CNA_CONV_Y_STRIDE, y->stride},
            {CNA_ATROUS_X_DILATION, x->dilation - 1}, {CNA_ATROUS_Y_DILATION, y->dilation - 1},
            {CNA_PAD_LEFT, x->padding}, {CNA_PAD_TOP, y->padding});
    if (y->spread)
        SET_ALL(task, {CNA_DECONV, 1}, {CNA_DECONV_X_STRIDE, x->spread - 1},
                {CNA_DECONV_Y_STRIDE, y->spread - 1});
    set_cube(task, x->output, y->output);
}

struct rig_task rig_convolution(const struct rig_convolution *convolution) {
    enum { DEPTHWISE = 3 };
    const struct rig_axis *y = &convolution->y, *x = &convolution->x;
    bool int8 = convolution->type == RK3588_INT8, depthwise = convolution->filters == 0;
    int size = int8 ? 1 : 2, channels = convolution->channels, atoms = channels * size / 16;
    int group = depthwise ? 64 / size : kernel_group(convolution->type);
    int results = ((depthwise ? channels : convolution->filters) + group - 1) / group * group;
    int filter_bytes = y->size * x->size * 16 * (atoms + (!int8 && atoms % 4 == 3));
    int kernels = depthwise ? 1 : convolution->filters;
    int entries = (x->input * (atoms + (atoms % 4 == 3)) + 3) / 4, banks = (y->input * entries + 511) / 512;

    struct rig_task task =
        rig_product(convolution->type, int8 ? RK3588_INT32 : RK3588_FP32, 1, channels, results);
    set_window(&task, y, x);
    set_writer_group(&task, depthwise ? 4 : group / 4, x->output * y->output);
    SET_ALL(&task, {CNA_WEIGHT_KERNELS, kernels}, {CNA_WEIGHT_BYTES_PER_KERNEL, filter_bytes},
            {CNA_WEIGHT_BYTES, kernels * filter_bytes}, {CNA_DATA_ENTRIES, entries}, {CNA_DATA_BANK, banks},
            {CNA_WEIGHT_BANK, 12 - banks});
    if (depthwise)
        SET_ALL(&task, {CNA_CONV_MODE, DEPTHWISE}, {DPU_CONV_MODE, DEPTHWISE}, {RDMA_CONV_MODE, DEPTHWISE},
                {CORE_DW_EN, 1});
    return task;
}

struct rig_convolution rig_square(enum rk3588_precision type, int side, int size, int channels, int filters) {
    struct rig_axis axis = {
        .input = side, .output = side - size + 1, .size = size, .stride = 1, .dilation = 1};
    return (struct rig_convolution){type, channels, filters, axis, axis};
}

struct rig_task rig_upsampling(int width, int height, int factor) {
    struct rig_task task = rig_copy(RK3588_INT8, 1, 16);
    int line = factor * width;
    set_cube(&task, line, height);
    set_writer_group(&task, factor, line);
    SET_ALL(&task, {DPU_SURF_ADD, factor * line * height}, {DPU_NOTCH_ADDR_0, (factor - 1) * line},
            {DPU_NOTCH_ADDR_1, (factor - 1) * line}, {DPU_IN_PRECISION, RK3588_INT16},
            {RDMA_IN_PRECISION, RK3588_INT16}, {RDMA_WIDTH, width - 1}, {RDMA_CHANNEL, 7},
            {RDMA_UNPOOLING_EN, 1}, {RDMA_KERNEL_WIDTH, factor - 1}, {RDMA_KERNEL_HEIGHT, factor - 1},
            {RDMA_KERNEL_STRIDE_WIDTH, factor - 1}, {RDMA_KERNEL_STRIDE_HEIGHT, factor - 1});
    return task;
}

struct rig_task rig_table_load(const int16_t *entries) {
    struct rig_task task = rig_copy(RK3588_INT8, 1, 16);
    task.table = entries;
    return task;
}

void rig_add_operand(struct rig_task *task, uint32_t configuration) {
    int64_t plane = rk3588_get(&task->regs, DPU_HEIGHT) + 1;
    task->regs.value[REG_DPU_EW_CFG] = configuration;
    SET_ALL(task, {RDMA_ERDMA_DISABLE, 0}, {RDMA_ERDMA_DATA_MODE, 1},
            {RDMA_ERDMA_DATA_SIZE, rk3588_get(&task->regs, DPU_EDATA_SIZE)}, {RDMA_EW_SURF_STRIDE, plane},
            {RDMA_EW_BASE_ADDR, RIG_OPERAND});
    if (task->enable == NPU_ENABLE_CONVOLUTION)
        SET_ALL(task, {RDMA_MRDMA_DISABLE, 0}, {RDMA_COMB_USE, 5}, {RDMA_SRC_BASE_ADDR, RIG_OPERAND},
                {RDMA_EW_BASE_ADDR, RIG_OPERAND + 16 * plane}, {RDMA_SURF_NOTCH_ADDR, plane},
                {RDMA_EW_SURF_NOTCH, plane});
}

void rig_add_table(struct rig_task *task, const int16_t *entries) {
    task->table = entries;
    task->regs.value[REG_DPU_EW_CFG] = 0x302;
    task->regs.value[REG_DPU_LUT_CFG] = 0x68;
    SET_ALL(task, {DPU_LUT_LE_INDEX_SELECT, 5}, {DPU_LUT_LO_INDEX_SELECT, 5}, {DPU_LUT_LE_START, -16384},
            {DPU_LUT_LO_END, 16384});
}

size_t rig_words(const struct rig_task *task, uint64_t words[RIG_MOST_WORDS]) {
    size_t count = 0;
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        bool access = reg == REG_DPU_LUT_ACCESS_CFG || reg == REG_DPU_LUT_ACCESS_DATA;
        if (task->written[reg] && !(access && task->table))
            words[count++] = rk3588_word(reg, task->regs.value[reg]);
    }
    for (int i = 0; task->table && i < 2 * RK3588_TABLE_ENTRIES; i++) {
        if (i % RK3588_TABLE_ENTRIES == 0)
            words[count++] = rk3588_word(REG_DPU_LUT_ACCESS_CFG, i ? 0x30000 : 0x20000);
        words[count++] = rk3588_word(REG_DPU_LUT_ACCESS_DATA, (uint32_t)task->table[i]);
    }
    npu_write_trailer(words + count, task->enable, 0, 0);
    return count + NPU_TRAILER_WORDS;
}

/* Backwards, since each trailer names the next task's length. */
struct sim_start rig_chain(struct rig *rig, const struct rig_task *tasks, size_t count) {
    struct sim_start start = {0, 0, (uint32_t)count};
    while (count--) {
        if (rig->next_commands + RIG_MOST_WORDS * sizeof(uint64_t) > RIG_FEATURE)
            rig->next_commands = RIG_COMMANDS;
        uint64_t *words = (uint64_t *)(rig->memory + rig->next_commands);
        size_t length = rig_words(&tasks[count], words);
        npu_write_trailer(words + length - NPU_TRAILER_WORDS, tasks[count].enable, start.address,
                          start.word_count);
        start.address = rig->next_commands;
        start.word_count = (uint32_t)length;
        rig->next_commands += (length + 1) / 2 * NPU_ATOM_BYTES;
    }
    return start;
}

static uint8_t *map(void *user, uint32_t address, uint64_t size, bool write) {
    (void)write;
    bool inside = address >= RIG_COMMANDS && address + size <= (address < RIG_FAR ? RIG_FAR : RIG_END);
    return inside ? ((struct rig *)user)->memory + address : NULL;
}

static void touch(void *user, int core, uint32_t address, uint32_t size, bool write) {
    if (core == 0 && address >= RIG_FEATURE) ((struct rig *)user)->touched[write] += size;
}

static void keep_finding(void *user, int core, const struct npu_finding *finding) {
    (void)core;
    struct rig *rig = user;
    if (rig->finding_count < RIG_MOST_FINDINGS) rig->findings[rig->finding_count++] = *finding;
}

void rig_run_starts(struct rig *rig, const struct sim_start *starts, size_t count) {
    struct sim_job jobs[NPU_MAX_CORES];
    struct sim_result results[NPU_MAX_CORES];
    for (size_t i = 0; i < count; i++) jobs[i] = (struct sim_job){(int)i, rig->pingpong, &starts[i], 1};
    rig->finding_count = rig->touched[0] = rig->touched[1] = 0;
    npu_sim_run(rig->machine, &(struct sim_memory){map, touch, rig}, jobs, count,
                &(struct sim_observer){keep_finding, NULL, rig}, results);
    rig->result = results[0];
}

void rig_run(struct rig *rig, const struct rig_task *tasks, size_t count) {
    struct sim_start start = rig_chain(rig, tasks, count);
    rig_run_starts(rig, &start, 1);
}

const struct npu_finding *rig_finding(const struct rig *rig, const char *rule) {
    for (size_t i = 0; i < rig->finding_count; i++)
        if (strcmp(rig->findings[i].rule, rule) == 0) return &rig->findings[i];
    return NULL;
}

size_t rig_cube_index(enum rk3588_precision type, int rows, int row, int channel) {
    size_t atom = 128 / rk3588_precision_bits(type);
    return (channel / atom * rows + row) * atom + channel % atom;
}

size_t rig_weight_index(enum rk3588_precision type, int channels, int kernel, int channel) {
    size_t g = kernel_group(type), j = type == RK3588_TF32 ? 16 : 32;
    return kernel / g * g * channels + (channel / j * g + kernel % g) * j + channel % j;
}

void rig_put(struct rig *rig, uint32_t address, enum rk3588_precision type, size_t index, double value) {
    uint8_t *at = rig->memory + address + index * rk3588_precision_bits(type) / 8;
    uint32_t bits;
    switch (type) {
    case RK3588_INT4:
        *at = index % 2 ? (*at & 0x0f) | ((int)value & 0xf) << 4 : (*at & 0xf0) | ((int)value & 0xf);
        return;
    case RK3588_FP16: bits = f16_from_float((float)value); break;
    case RK3588_BF16: bits = bf16_from_float((float)value); break;
    case RK3588_FP32:
    case RK3588_TF32: bits = float_bits((float)value); break;
    default: bits = (uint32_t)(int32_t)value;
    }
    memcpy(at, &bits, rk3588_precision_bits(type) / 8);
}

double rig_get(const struct rig *rig, uint32_t address, enum rk3588_precision type, size_t index) {
    int width = rk3588_precision_bits(type);
    uint32_t bits = 0;
    memcpy(&bits, rig->memory + address + index * width / 8, (width + 7) / 8);
    switch (type) {
    case RK3588_FP16: return f16_to_float((uint16_t)bits);
    case RK3588_BF16: return bf16_to_float((uint16_t)bits);
    case RK3588_FP32: return float_from_bits(bits);
    case RK3588_TF32: return float_from_bits(bits >> 13 << 13);
    default: return (int32_t)(bits >> index * width % 8 << (32 - width)) >> (32 - width);
    }
}

uint32_t rig_random(struct rig *rig) {
    rig->random = rig->random * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(rig->random >> 32);
}

void rig_fill(struct rig *rig, uint32_t address, enum rk3588_precision type, size_t count) {
    bool integer = type == RK3588_INT4 || type == RK3588_INT8 || type == RK3588_INT16 || type == RK3588_INT32;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = (int32_t)rig_random(rig);
        rig_put(rig, address, type, i, integer ? bits >> (32 - rk3588_precision_bits(type)) : bits * 0x1p-31);
    }
}
