#include "npu/rk3576/print.h"

#include "base/numbers.h"

#include <inttypes.h>

_Static_assert((int)RK3576_REGISTER_COUNT <= NPU_MOST_REGISTERS, "raise NPU_MOST_REGISTERS");

static const struct npu_field_place places[RK3576_FIELD_COUNT] = {RK3576_FIELDS(NPU_FIELD_PLACE)};

static const uint8_t styles[RK3576_FIELD_COUNT] = {
    [CNA_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [CNA_IN_PRECISION] = NPU_STYLE_PRECISION,
    [CORE_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [DPU_OUT_PRECISION] = NPU_STYLE_PRECISION,
    [DPU_IN_PRECISION] = NPU_STYLE_PRECISION,
    [DPU_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [RDMA_IN_PRECISION] = NPU_STYLE_PRECISION,
    [RDMA_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [CNA_PAD_VALUE] = NPU_STYLE_SIGNED,
    [DPU_BS_MIN] = NPU_STYLE_SIGNED,
    [DPU_BS_MAX] = NPU_STYLE_SIGNED,
    [DPU_BS_MIN_1] = NPU_STYLE_SIGNED,
    [DPU_BS_MAX_1] = NPU_STYLE_SIGNED,
    [DPU_BN_MIN] = NPU_STYLE_SIGNED,
    [DPU_BN_MAX] = NPU_STYLE_SIGNED,
    [DPU_BN_MIN_1] = NPU_STYLE_SIGNED,
    [DPU_BN_MAX_1] = NPU_STYLE_SIGNED,
    [DPU_EW_MIN] = NPU_STYLE_SIGNED,
    [DPU_EW_MAX] = NPU_STYLE_SIGNED,
    [DPU_OUT_MIN] = NPU_STYLE_SIGNED,
    [DPU_OUT_MAX] = NPU_STYLE_SIGNED,
    [DPU_EW_OP_CVT_OFFSET] = NPU_STYLE_SIGNED,
    [DPU_EW_OP_CVT_SCALE] = NPU_STYLE_SIGNED,
    [DPU_OUT_CVT_OFFSET] = NPU_STYLE_SIGNED,
    [DPU_OUT_CVT_SCALE] = NPU_STYLE_SIGNED,
    [DPU_SURF_ADD] = NPU_STYLE_SIGNED,
    [DPU_LUT_ACCESS_DATA] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_START_0] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_START_1] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_START_2] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_START_3] = NPU_STYLE_SIGNED,
    [DPU_LUT_LOW] = NPU_STYLE_SIGNED,
    [DPU_LUT_LOW_1] = NPU_STYLE_SIGNED,
    [DPU_LUT_LOW_2] = NPU_STYLE_SIGNED,
    [DPU_LUT_HIGH] = NPU_STYLE_SIGNED,
    [DPU_LUT_HIGH_1] = NPU_STYLE_SIGNED,
    [DPU_LUT_HIGH_2] = NPU_STYLE_SIGNED,
    [PPU_PAD_VALUE_1] = NPU_STYLE_SIGNED,
    [PPU_PAD_VALUE_2] = NPU_STYLE_SIGNED,
    [PPU_PAD_VALUE_3] = NPU_STYLE_SIGNED,
    [PPU_PAD_VALUE_4] = NPU_STYLE_SIGNED,
    [CNA_FEATURE_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [CNA_DECOMPRESS_ADDR0] = NPU_STYLE_ADDRESS,
    [DPU_DST_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_SRC_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_BS_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_BS_SHIFT_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_BN_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_EW_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [PPU_DST_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [PPU_RDMA_SRC_BASE_ADDR] = NPU_STYLE_ADDRESS,
};

static const char *precision_text(const uint32_t *values, int field, char text[NPU_FIELD_TEXT_SIZE]) {
    static const char *const names[] = {
        [RK3576_INT8] = "i8", [RK3576_FP16] = "f16", [RK3576_BF16] = "bf16", [RK3576_FP32] = "f32"};
    uint32_t code = npu_field_value(places[field], values);
    if (code < COUNT_OF(names) && names[code]) return names[code];
    snprintf(text, NPU_FIELD_TEXT_SIZE, "%" PRIu32, code);
    return text;
}

static int find_register(uint64_t word) {
    return rk3576_word_register(word);
}

static bool runs_with(uint32_t enable, int reg) {
    return rk3576_register_is_enabled(enable, reg);
}

static const char *name_block(int reg) {
    return rk3576_block_name(rk3576_block_of(reg));
}

static const char *name_register(int reg) {
    return rk3576_register_name(reg);
}

static const char *name_field(int field) {
    return rk3576_field_name(field);
}

const struct npu_register_map rk3576_register_map = {
    .register_count = RK3576_REGISTER_COUNT,
    .field_count = RK3576_FIELD_COUNT,
    .fields = places,
    .styles = styles,
    .table_data = REG_DPU_LUT_ACCESS_DATA,
    .table_write = DPU_LUT_ACCESS_TYPE,
    .table_half = DPU_LUT_TABLE_ID,
    .word_register = find_register,
    .is_enabled = runs_with,
    .block_name = name_block,
    .register_name = name_register,
    .field_name = name_field,
    .own_text = precision_text,
};

void rk3576_print_words(FILE *stream, const uint64_t *words, size_t count, const char *indent,
                        const char *(*symbol)(void *user, size_t word_index), void *user) {
    npu_print_words(&rk3576_register_map, stream, words, count, indent, symbol, user);
}

static void print_cube(FILE *stream, const char *lead, const char *type, struct rk3576_cube cube) {
    fprintf(stream, "%s%s %" PRId64 "x%" PRId64 "x%" PRId64, lead, type, cube.height, cube.width,
            cube.channels);
}

static const char *result_type(enum rk3576_kind kind) {
    if (rk3576_reads_floats(kind)) return "f32";
    return kind == RK3576_INT32 ? "i32" : "i8";
}

void rk3576_print_summary(FILE *stream, const struct rk3576_task *task, const char *indent) {
    const struct rk3576_shape *shape = &task->shape;
    if (!rk3576_enable_is_known(task->enable)) return;
    if (shape->kind == RK3576_LOAD) {
        fprintf(stream, "%sloads the table\n", indent);
        return;
    }
    bool convolves = rk3576_convolves(shape->kind);
    bool takes_least =
        rk3576_pools(shape->kind) && rk3576_get(&task->regs, PPU_POOLING_METHOD) == RK3576_MINIMUM;
    fprintf(stream, "%s%s", indent, takes_least ? "min pool" : rk3576_kind_name(shape->kind));
    if (shape->kind != RK3576_COPY) fprintf(stream, " %" PRId64 "x%" PRId64, shape->y.size, shape->x.size);
    npu_print_pair(stream, "stride", shape->y.stride, shape->x.stride);
    npu_print_padding(stream, shape->y.pad_before, shape->x.pad_before);

    char text[NPU_FIELD_TEXT_SIZE];
    print_cube(stream, ": ", convolves ? precision_text(task->regs.value, CORE_PROC_PRECISION, text) : "i8",
               shape->input);
    print_cube(stream, " -> ", result_type(shape->kind), shape->output);
    if (convolves) fprintf(stream, "; CBUF window %" PRIu32, rk3576_get(&task->regs, CNA_SECOND_WINDOW));
    if (convolves && !rk3576_get(&task->regs, DPU_BN_BYPASS)) fputs("; clamps", stream);
    if (shape->looks_up) fputs("; looks up the table", stream);
    fputc('\n', stream);
}
