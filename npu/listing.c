#include "npu/listing.h"

#include "base/numbers.h"

#include <inttypes.h>

const char *npu_field_text(const struct npu_register_map *map, const uint32_t *values, int field,
                           char text[NPU_FIELD_TEXT_SIZE]) {
    struct npu_field_place place = map->fields[field];
    if (map->styles[field] == NPU_STYLE_UNSIGNED)
        snprintf(text, NPU_FIELD_TEXT_SIZE, "%" PRIu32, npu_field_value(place, values));
    else if (map->styles[field] == NPU_STYLE_SIGNED)
        snprintf(text, NPU_FIELD_TEXT_SIZE, "%" PRId32, npu_signed_field_value(place, values));
    else if (map->styles[field] == NPU_STYLE_ADDRESS)
        snprintf(text, NPU_FIELD_TEXT_SIZE, "0x%08" PRIx32, values[place.reg] & npu_field_mask(place));
    else
        return map->own_text(values, field, text);
    return text;
}

static bool has_style(const struct npu_register_map *map, int reg, enum npu_field_style style) {
    for (int field = 0; field < map->field_count; field++)
        if (map->styles[field] == style && map->fields[field].reg == reg) return true;
    return false;
}

bool npu_register_is_address(const struct npu_register_map *map, int reg) {
    return has_style(map, reg, NPU_STYLE_ADDRESS);
}

int npu_field_of_bits(const struct npu_register_map *map, int reg, uint32_t bits) {
    for (int field = map->field_count; field-- > 0;)
        if (map->fields[field].reg == reg && (bits & npu_field_mask(map->fields[field]))) return field;
    return map->field_count;
}

enum { NAME_COLUMNS = 26 };

struct printer {
    const struct npu_register_map *map;
    FILE *stream;
    const uint64_t *words;
    size_t count;
    const char *indent;
    const char *(*symbol)(void *user, size_t word_index);
    void *user;
    uint32_t values[NPU_MOST_REGISTERS];
};

static uint32_t value_of(const struct printer *printer, int field) {
    return npu_field_value(printer->map->fields[field], printer->values);
}

static const char *symbol_of(const struct printer *printer, size_t index) {
    return printer->symbol ? printer->symbol(printer->user, index) : NULL;
}

static void print_name(const struct printer *printer, const char *block, const char *name) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s.%s", block, name);
    fprintf(printer->stream, "%s%-*s ", printer->indent, NAME_COLUMNS, whole);
}

static void print_register_name(const struct printer *printer, int reg) {
    print_name(printer, printer->map->block_name(reg), printer->map->register_name(reg));
}

/* A precision of 0 is int8, which is worth saying. */
static void print_fields(const struct printer *printer, int reg) {
    const struct npu_register_map *map = printer->map;
    uint32_t unnamed = printer->values[reg];
    const char *gap = "  ";
    for (int field = 0; field < map->field_count; field++) {
        if (map->fields[field].reg != reg) continue;
        unnamed &= ~npu_field_mask(map->fields[field]);
        if (map->styles[field] == NPU_STYLE_ADDRESS) continue;
        if (!value_of(printer, field) && map->styles[field] != NPU_STYLE_PRECISION) continue;
        char text[NPU_FIELD_TEXT_SIZE];
        fprintf(printer->stream, "%s%s=%s", gap, map->field_name(field),
                npu_field_text(map, printer->values, field, text));
        gap = " ";
    }
    if (unnamed) fprintf(printer->stream, "%sunnamed=0x%" PRIx32, gap, unnamed);
}

static size_t print_table_run(const struct printer *printer, size_t first) {
    const struct npu_register_map *map = printer->map;
    size_t end = first;
    int least = INT16_MAX;
    int most = INT16_MIN;
    int entry = 0;
    for (; end < printer->count && map->word_register(printer->words[end]) == map->table_data; end++) {
        entry = (int16_t)npu_word_value(printer->words[end]);
        if (entry < least) least = entry;
        if (entry > most) most = entry;
    }
    print_register_name(printer, map->table_data);
    fprintf(printer->stream, "%zu entries of %s: first %d, last %d, least %d, greatest %d\n", end - first,
            value_of(printer, map->table_half) ? "LO" : "LE", (int16_t)npu_word_value(printer->words[first]),
            entry, least, most);
    return end - first;
}

/* How many words from `first` on write 0 to the registers of one block that follow each other from `reg` on.
 */
static int zero_run(const struct printer *printer, size_t first, int reg) {
    int length = 0;
    for (size_t index = first; index < printer->count && reg + length < printer->map->register_count;
         index++) {
        uint64_t word = printer->words[index];
        if (npu_word_value(word) || npu_word_target(word) != npu_word_target(printer->words[first])) break;
        if (printer->map->word_register(word) != reg + length) break;
        if (has_style(printer->map, reg + length, NPU_STYLE_PRECISION) || symbol_of(printer, index)) break;
        length++;
    }
    return length;
}

static size_t print_register(struct printer *printer, size_t index, int reg) {
    const struct npu_register_map *map = printer->map;
    if (reg == map->table_data && value_of(printer, map->table_write)) return print_table_run(printer, index);
    print_register_name(printer, reg);
    int zeros = zero_run(printer, index, reg);
    if (zeros > 2) {
        for (int i = 0; i < zeros; i++) printer->values[reg + i] = 0;
        fprintf(printer->stream, "0x00000000  and the next %d, through %s\n", zeros - 1,
                map->register_name(reg + zeros - 1));
        return zeros;
    }
    printer->values[reg] = npu_word_value(printer->words[index]);
    const char *symbol = symbol_of(printer, index);
    if (symbol) {
        fputs(symbol, printer->stream);
    } else {
        fprintf(printer->stream, "0x%08" PRIx32, printer->values[reg]);
        print_fields(printer, reg);
    }
    fputc('\n', printer->stream);
    return 1;
}

static void print_enable(const struct printer *printer, uint32_t mask) {
    static const struct {
        uint32_t bit;
        const char *name;
    } blocks[] = {{NPU_ENABLE_CNA, "CNA"}, {NPU_ENABLE_CORE, "CORE"},
                  {NPU_ENABLE_DPU, "DPU"}, {NPU_ENABLE_RDMA, "DPU_RDMA"},
                  {NPU_ENABLE_PPU, "PPU"}, {NPU_ENABLE_PPU_RDMA, "PPU_RDMA"}};
    print_name(printer, "PC", "OPERATION_ENABLE");
    fprintf(printer->stream, "0x%08" PRIx32 " ", mask);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (mask & blocks[i].bit) fprintf(printer->stream, " %s", blocks[i].name);
    fputc('\n', printer->stream);
}

static void print_control(const struct printer *printer, size_t index) {
    uint64_t word = printer->words[index];
    uint32_t value = npu_word_value(word);
    bool to_pc = npu_word_target(word) == NPU_TARGET_PC;
    const char *symbol = symbol_of(printer, index);
    if (npu_word_is_enable(word)) {
        print_enable(printer, value);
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

void npu_print_words(const struct npu_register_map *map, FILE *stream, const uint64_t *words, size_t count,
                     const char *indent, const char *(*symbol)(void *user, size_t word_index), void *user) {
    struct printer printer = {map, stream, words, count, indent, symbol, user, {0}};
    for (size_t index = 0; index < count;) {
        int reg = map->word_register(words[index]);
        if (reg == map->register_count)
            print_control(&printer, index++);
        else
            index += print_register(&printer, index, reg);
    }
}

void npu_print_pair(FILE *stream, const char *name, int64_t y, int64_t x) {
    if (y != 1 || x != 1) fprintf(stream, ", %s %" PRId64 "x%" PRId64, name, y, x);
}

void npu_print_padding(FILE *stream, int64_t top, int64_t left) {
    if (top || left) fprintf(stream, ", padding %" PRId64 " above and %" PRId64 " left", top, left);
}
