/* Builds host calls for the tests and the benchmark. Each view gets an arena of exactly its size, and
 * elements are found by code that shares nothing with the kernels. */
#ifndef ORK_TESTS_UNIT_HOST_BUILDER_H
#define ORK_TESTS_UNIT_HOST_BUILDER_H

#include "runtime/host/host.h"

/* What memory holds until it is set: a NaN in every float type. */
enum { POISON = 0xff };

struct builder {
    struct host_call header;
    struct host_view views[HOST_MAX_VIEWS];
    union {
        struct {
            struct host_rows rows;
            struct row_instruction code[ROW_MAX_INSTRUCTIONS];
        };
        struct host_copy copy;
        struct host_convert convert;
        struct host_reduce reduce;
        struct host_scan scan;
        struct host_gather gather;
        struct host_pooling pooling;
        struct host_pack pack;
        struct host_unpack unpack;
        struct host_attention attention;
        struct host_check check;
        struct host_append append;
        struct host_blocks blocks;
    };
    struct host_arena arenas[HOST_MAX_VIEWS];
    uint32_t dims[BLOB_MAX_DIMS], limit[BLOB_MAX_DIMS];
};

/* A view at the limit. With `panel_rows`, `slack` adds padding on every axis beyond what is needed. */
struct view_spec {
    ork_type type;
    uint32_t batches, rows, columns, panel_rows, planes; /* 0 batches or planes means 1. */
    bool written, slack;
    uint32_t strip_atoms;
    bool paired;
};

static inline struct blob_size fixed(uint32_t size) {
    return (struct blob_size){.factor = size};
}

/* `factor` times the first dim. */
static inline struct blob_size times_dim(uint32_t factor) {
    return (struct blob_size){.factor = factor, .power = {1}};
}

struct builder *builder_new(enum host_routine kernel);
struct builder *builder_new_rows(uint32_t rows);
void builder_free(struct builder *builder);

uint8_t add_view(struct builder *builder, struct view_spec spec);
/* Filled with seeded values: floats within `range` of 0, and integers within it and their type's range. */
uint8_t add_random(struct builder *builder, struct view_spec spec, double range);
uint8_t add_integer(struct builder *builder, int32_t value);

/* The instruction has no views yet, and `result` is also its operand a. */
struct row_instruction *add_op(struct builder *builder, enum row_op op, ork_type type, uint8_t result,
                               uint32_t columns);
/* Both take the view's type and columns. */
struct row_instruction *add_load(struct builder *builder, uint8_t result, uint8_t view);
struct row_instruction *add_store(struct builder *builder, uint8_t source, uint8_t view);

/* The call as it lies in a blob, in memory of just that size. The caller frees it. */
struct host_call *builder_finish(const struct builder *builder, size_t *bytes);

/* By flat index at the builder's dims; planes follow one another. */
size_t element_count(const struct builder *builder, uint8_t view);
double get(const struct builder *builder, uint8_t view, size_t index);
void set(struct builder *builder, uint8_t view, size_t index, double value);
/* Where the element starts in the view's arena. */
size_t bit_offset(const struct builder *builder, uint8_t view, size_t index);

/* The value of `type` that is nearest; ties go to even, and integers saturate. */
double nearest(ork_type type, double value);

uint32_t random_below(uint32_t end);

#endif
