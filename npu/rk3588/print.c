/* A task's words as text. */
#include "npu/rk3588/print.h"

#include "base/half.h"
#include "npu/rk3588/geometry.h"

#include <inttypes.h>

enum style { STYLE_UNSIGNED, STYLE_SIGNED, STYLE_PRECISION, STYLE_ADDEND, STYLE_MULTIPLIER, STYLE_ADDRESS };

static const uint8_t styles[RK3588_FIELD_COUNT] = {
    [CNA_PROC_PRECISION] = STYLE_PRECISION,
    [CNA_IN_PRECISION] = STYLE_PRECISION,
    [CORE_PROC_PRECISION] = STYLE_PRECISION,
    [DPU_OUT_PRECISION] = STYLE_PRECISION,
    [DPU_IN_PRECISION] = STYLE_PRECISION,
    [DPU_PROC_PRECISION] = STYLE_PRECISION,
    [RDMA_IN_PRECISION] = STYLE_PRECISION,
    [RDMA_PROC_PRECISION] = STYLE_PRECISION,
    [PPU_PROC_PRECISION] = STYLE_PRECISION,
    [CNA_SURF_STRIDE] = STYLE_SIGNED,
    [CNA_PAD_VALUE] = STYLE_SIGNED,
    [DPU_OW_OP] = STYLE_SIGNED,
    [DPU_EW_OP_CVT_OFFSET] = STYLE_SIGNED,
    [DPU_EW_OP_CVT_SCALE] = STYLE_SIGNED,
    [DPU_OUT_CVT_OFFSET] = STYLE_SIGNED,
    [DPU_OUT_CVT_SCALE] = STYLE_SIGNED,
    [DPU_LUT_ACCESS_DATA] = STYLE_SIGNED,
    [DPU_LUT_LE_START] = STYLE_SIGNED,
    [DPU_LUT_LE_END] = STYLE_SIGNED,
    [DPU_LUT_LO_START] = STYLE_SIGNED,
    [DPU_LUT_LO_END] = STYLE_SIGNED,
    [DPU_LUT_LE_SLOPE_UFLOW_SCALE] = STYLE_SIGNED,
    [DPU_LUT_LE_SLOPE_OFLOW_SCALE] = STYLE_SIGNED,
    [DPU_LUT_LO_SLOPE_UFLOW_SCALE] = STYLE_SIGNED,
    [DPU_LUT_LO_SLOPE_OFLOW_SCALE] = STYLE_SIGNED,
    [DPU_BS_ALU_OPERAND] = STYLE_ADDEND,
    [DPU_BN_ALU_OPERAND] = STYLE_ADDEND,
    [DPU_BS_RELUX_CMP_DAT] = STYLE_ADDEND,
    [DPU_BN_RELUX_CMP_DAT] = STYLE_ADDEND,
    [DPU_EW_RELUX_CMP_DAT] = STYLE_ADDEND,
    [DPU_BS_MUL_OPERAND] = STYLE_MULTIPLIER,
    [DPU_BN_MUL_OPERAND] = STYLE_MULTIPLIER,
    [CNA_FEATURE_BASE_ADDR] = STYLE_ADDRESS,
    [CNA_DECOMPRESS_ADDR0] = STYLE_ADDRESS,
    [DPU_DST_BASE_ADDR] = STYLE_ADDRESS,
    [RDMA_SRC_BASE_ADDR] = STYLE_ADDRESS,
    [RDMA_BS_BASE_ADDR] = STYLE_ADDRESS,
    [RDMA_BN_BASE_ADDR] = STYLE_ADDRESS,
    [RDMA_EW_BASE_ADDR] = STYLE_ADDRESS,
    [PPU_DST_BASE_ADDR] = STYLE_ADDRESS,
    [PPU_RDMA_SRC_BASE_ADDR] = STYLE_ADDRESS,
};

bool rk3588_register_is_address(enum rk3588_register reg) {
    for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++)
        if (styles[field] == STYLE_ADDRESS && rk3588_fields[field].reg == reg) return true;
    return false;
}

const char *rk3588_field_text(const struct rk3588_regs *regs, enum rk3588_field field,
                              char text[RK3588_FIELD_TEXT_SIZE]) {
    uint32_t value = rk3588_get(regs, field);
    enum style style = styles[field];
    bool floating = rk3588_is_float(rk3588_get(regs, DPU_PROC_PRECISION));
    if (style == STYLE_PRECISION) return rk3588_precision_name(value);
    if (style == STYLE_UNSIGNED)
        snprintf(text, RK3588_FIELD_TEXT_SIZE, "%" PRIu32, value);
    else if (style == STYLE_ADDRESS)
        snprintf(text, RK3588_FIELD_TEXT_SIZE, "0x%08" PRIx32, value << rk3588_fields[field].low);
    else if (style == STYLE_SIGNED || !floating)
        snprintf(text, RK3588_FIELD_TEXT_SIZE, "%" PRId32, rk3588_get_signed(regs, field));
    else
        snprintf(text, RK3588_FIELD_TEXT_SIZE, "%.9g",
                 style == STYLE_ADDEND ? float_from_bits(value) : f16_to_float(value));
    return text;
}

enum { NAME_COLUMNS = 26 };

struct printer {
    FILE *stream;
    const uint64_t *words;
    size_t count;
    const char *indent;
    const char *(*symbol)(void *user, size_t word_index);
    void *user;
    struct rk3588_regs regs;
};

static const char *symbol_of(const struct printer *printer, size_t index) {
    return printer->symbol ? printer->symbol(printer->user, index) : NULL;
}

static void print_name(const struct printer *printer, const char *block, const char *name) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s.%s", block, name);
    fprintf(printer->stream, "%s%-*s ", printer->indent, NAME_COLUMNS, whole);
}

static void print_register_name(const struct printer *printer, enum rk3588_register reg) {
    print_name(printer, rk3588_block_name(rk3588_registers[reg].block), rk3588_register_name(reg));
}

/* A precision of 0 is int8, which is worth saying. */
static void print_fields(const struct printer *printer, enum rk3588_register reg) {
    uint32_t unnamed = printer->regs.value[reg];
    const char *gap = "  ";
    for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++) {
        if (rk3588_fields[field].reg != reg) continue;
        unnamed &= ~(rk3588_field_max(field) << rk3588_fields[field].low);
        if (styles[field] == STYLE_ADDRESS) continue;
        if (!rk3588_get(&printer->regs, field) && styles[field] != STYLE_PRECISION) continue;
        char text[RK3588_FIELD_TEXT_SIZE];
        fprintf(printer->stream, "%s%s=%s", gap, rk3588_field_name(field),
                rk3588_field_text(&printer->regs, field, text));
        gap = " ";
    }
    if (unnamed) fprintf(printer->stream, "%sunnamed=0x%" PRIx32, gap, unnamed);
}

static size_t print_table_run(const struct printer *printer, size_t first) {
    size_t end = first;
    int least = INT16_MAX;
    int most = INT16_MIN;
    int entry = 0;
    for (; end < printer->count && rk3588_word_register(printer->words[end]) == REG_DPU_LUT_ACCESS_DATA;
         end++) {
        entry = (int16_t)npu_word_value(printer->words[end]);
        if (entry < least) least = entry;
        if (entry > most) most = entry;
    }
    print_register_name(printer, REG_DPU_LUT_ACCESS_DATA);
    fprintf(printer->stream, "%zu entries of %s: first %d, last %d, least %d, greatest %d\n", end - first,
            rk3588_get(&printer->regs, DPU_LUT_TABLE_ID) ? "LO" : "LE",
            (int16_t)npu_word_value(printer->words[first]), entry, least, most);
    return end - first;
}

static bool has_precision(enum rk3588_register reg) {
    for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++)
        if (styles[field] == STYLE_PRECISION && rk3588_fields[field].reg == reg) return true;
    return false;
}

/* How many words from `first` on write 0 to the registers that follow each other from `reg` on. */
static size_t zero_run(const struct printer *printer, size_t first, enum rk3588_register reg) {
    size_t length = 0;
    while (first + length < printer->count && reg + length < RK3588_REGISTER_COUNT &&
           rk3588_registers[reg + length].block == rk3588_registers[reg].block &&
           printer->words[first + length] == rk3588_word(reg + length, 0) && !has_precision(reg + length) &&
           !symbol_of(printer, first + length))
        length++;
    return length;
}

static size_t print_register(struct printer *printer, size_t index, enum rk3588_register reg) {
    if (reg == REG_DPU_LUT_ACCESS_DATA && rk3588_get(&printer->regs, DPU_LUT_ACCESS_TYPE))
        return print_table_run(printer, index);
    print_register_name(printer, reg);
    size_t zeros = zero_run(printer, index, reg);
    if (zeros > 2) {
        for (size_t i = 0; i < zeros; i++) printer->regs.value[reg + i] = 0;
        fprintf(printer->stream, "0x00000000  and the next %zu, through %s\n", zeros - 1,
                rk3588_register_name(reg + zeros - 1));
        return zeros;
    }
    printer->regs.value[reg] = npu_word_value(printer->words[index]);
    const char *symbol = symbol_of(printer, index);
    if (symbol) {
        fputs(symbol, printer->stream);
    } else {
        fprintf(printer->stream, "0x%08" PRIx32, printer->regs.value[reg]);
        print_fields(printer, reg);
    }
    fputc('\n', printer->stream);
    return 1;
}

static void print_control(const struct printer *printer, size_t index) {
    uint64_t word = printer->words[index];
    uint32_t value = npu_word_value(word);
    bool to_pc = npu_word_target(word) == NPU_TARGET_PC;
    const char *symbol = symbol_of(printer, index);
    if (npu_word_is_enable(word)) {
        print_name(printer, "PC", "OPERATION_ENABLE");
        fprintf(printer->stream, "0x%08" PRIx32 " ", value);
        for (enum rk3588_block block = 0; block < RK3588_BLOCK_COUNT; block++)
            if (rk3588_block_enabled(value, block)) fprintf(printer->stream, " %s", rk3588_block_name(block));
        fputc('\n', printer->stream);
    } else if (to_pc && npu_word_offset(word) == NPU_PC_BASE_ADDRESS) {
        print_name(printer, "PC", "BASE_ADDRESS");
        if (symbol)
            fprintf(printer->stream, "%s\n", symbol);
        else
            fprintf(printer->stream, "0x%08" PRIx32 "\n", value);
    } else if (to_pc && npu_word_offset(word) == NPU_PC_REGISTER_AMOUNTS) {
        print_name(printer, "PC", "REGISTER_AMOUNTS");
        fprintf(printer->stream, "0x%08" PRIx32 "\n", value);
    } else if (!npu_word_is_padding(word)) {
        fprintf(printer->stream, "%s%-*s 0x%016" PRIx64 "\n", printer->indent, NAME_COLUMNS, "(no register)",
                word);
    }
}

void rk3588_print_words(FILE *stream, const uint64_t *words, size_t count, const char *indent,
                        const char *(*symbol)(void *user, size_t word_index), void *user) {
    struct printer printer = {stream, words, count, indent, symbol, user, {{0}}};
    for (size_t index = 0; index < count;) {
        enum rk3588_register reg = rk3588_word_register(words[index]);
        if (reg == RK3588_REGISTER_COUNT)
            print_control(&printer, index++);
        else
            index += print_register(&printer, index, reg);
    }
}
