/* Any chip's command words as text. */
#ifndef ORK_NPU_LISTING_H
#define ORK_NPU_LISTING_H

#include "npu/words.h"

#include <stdio.h>

enum { NPU_MOST_REGISTERS = 256, NPU_FIELD_TEXT_SIZE = 24 };

/* How a field's value reads best. The chip itself writes those from NPU_STYLE_PRECISION on. */
enum npu_field_style {
    NPU_STYLE_UNSIGNED,
    NPU_STYLE_SIGNED,
    NPU_STYLE_ADDRESS,
    NPU_STYLE_PRECISION,
    NPU_STYLE_OPERAND,
};

struct npu_field_place {
    uint16_t reg;
    uint8_t low, width;
};

/* Makes one from a row of a chip's table of fields. */
#define NPU_FIELD_PLACE(block, reg, name, low, width) {REG_##block##_##reg, low, width},

/* A chip's registers and fields, by the numbers of its own enums. `values` has one for each register. */
struct npu_register_map {
    int register_count, field_count;
    const struct npu_field_place *fields;
    const uint8_t *styles;
    int table_data;                      /* The register that takes the table's entries. */
    int table_write, table_half;         /* The fields that say whether it does, and for which half. */
    int (*word_register)(uint64_t word); /* `register_count` if the word writes none. */
    bool (*is_enabled)(uint32_t enable, int reg);
    const char *(*block_name)(int reg);
    const char *(*register_name)(int reg);
    const char *(*field_name)(int field);
    const char *(*own_text)(const uint32_t *values, int field, char text[NPU_FIELD_TEXT_SIZE]);
};

static inline uint32_t npu_field_mask(struct npu_field_place field) {
    return UINT32_MAX >> (32 - field.width) << field.low;
}

static inline uint32_t npu_field_value(struct npu_field_place field, const uint32_t *values) {
    return (values[field.reg] & npu_field_mask(field)) >> field.low;
}

static inline int32_t npu_signed_field_value(struct npu_field_place field, const uint32_t *values) {
    int unused = 32 - field.width;
    return (int32_t)(npu_field_value(field, values) << unused) >> unused;
}

const char *npu_field_text(const struct npu_register_map *map, const uint32_t *values, int field,
                           char text[NPU_FIELD_TEXT_SIZE]);

bool npu_register_is_address(const struct npu_register_map *map, int reg);

/* The lowest field of a register that has one of `bits`, or `field_count`. */
int npu_field_of_bits(const struct npu_register_map *map, int reg, uint32_t bits);

/* One line a register: its name, its value and its fields, of which those that are 0 are left out. Runs of
 * table entries, and of registers that are 0, are summarised. Where `symbol`, which may be NULL, returns text
 * for a word, that stands in place of the value. */
void npu_print_words(const struct npu_register_map *map, FILE *stream, const uint64_t *words, size_t count,
                     const char *indent, const char *(*symbol)(void *user, size_t word_index), void *user);

/* Parts of a task's summary. The first leaves out a pair of ones, and the second a pair of zeros. */
void npu_print_pair(FILE *stream, const char *name, int64_t y, int64_t x);
void npu_print_padding(FILE *stream, int64_t top, int64_t left);

#endif
