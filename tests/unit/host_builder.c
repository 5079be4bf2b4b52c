#include "tests/unit/host_builder.h"

#include "base/half.h"

#include <math.h>
#include <stdlib.h>

static void *allocate(size_t bytes, int fill) {
    void *memory = malloc(bytes);
    if (!memory) abort();
    return memset(memory, fill, bytes);
}

struct builder *builder_new(enum host_routine kernel) {
    static const uint32_t argument_bytes[ROUTINE_END] = {
        [ROUTINE_ROWS] = sizeof(struct host_rows),           [ROUTINE_COPY] = sizeof(struct host_copy),
        [ROUTINE_REDUCE] = sizeof(struct host_reduce),       [ROUTINE_PACK] = sizeof(struct host_pack),
        [ROUTINE_ATTENTION] = sizeof(struct host_attention), [ROUTINE_CHECK] = sizeof(struct host_check),
        [ROUTINE_UNPACK] = sizeof(struct host_unpack),       [ROUTINE_APPEND] = sizeof(struct host_append),
        [ROUTINE_SHARES] = sizeof(struct host_blocks),       [ROUTINE_MERGE] = sizeof(struct host_blocks),
        [ROUTINE_CONVERT] = sizeof(struct host_convert),     [ROUTINE_POOLING] = sizeof(struct host_pooling),
        [ROUTINE_SCAN] = sizeof(struct host_scan),           [ROUTINE_GATHER] = sizeof(struct host_gather),
    };
    struct builder *builder = allocate(sizeof *builder, 0);
    builder->header = (struct host_call){.routine = kernel, .argument_bytes = argument_bytes[kernel]};
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) builder->dims[dim] = builder->limit[dim] = 1;
    return builder;
}

struct builder *builder_new_rows(uint32_t rows) {
    struct builder *builder = builder_new(ROUTINE_ROWS);
    builder->rows.rows = fixed(rows);
    return builder;
}

void builder_free(struct builder *builder) {
    for (size_t i = 0; i < HOST_MAX_VIEWS; i++) free(builder->arenas[i].base);
    free(builder);
}

static uint32_t padded(uint32_t size, uint32_t multiple, bool slack) {
    return ((size + multiple - 1) / multiple + slack) * multiple;
}

uint8_t add_view(struct builder *builder, struct view_spec spec) {
    uint8_t index = builder->header.view_count++;
    uint32_t batches = spec.batches ? spec.batches : 1;
    struct host_view *view = &builder->views[index];
    *view = (struct host_view){.arena = index,
                               .type = spec.type,
                               .flags = spec.written ? VIEW_WRITTEN : 0,
                               .batches = fixed(batches),
                               .rows = fixed(spec.rows),
                               .columns = fixed(spec.columns),
                               .panel_rows = spec.panel_rows,
                               .planes = spec.planes ? spec.planes : 1};
    size_t elements = (size_t)batches * spec.rows * spec.columns;
    if (spec.panel_rows) {
        view->padded_batches = batches + spec.slack;
        view->padded_rows = padded(spec.rows, spec.panel_rows, spec.slack);
        view->padded_columns = padded(spec.columns, 128 / type_bits(spec.type), spec.slack);
        if (spec.paired) {
            view->flags |= VIEW_PAIRED;
            view->padded_columns = padded(spec.columns, 2 * PAIRED_RUN, spec.slack);
        }
        view->strip_columns = spec.strip_atoms * 128 / type_bits(spec.type);
        elements = (size_t)view->padded_batches * view->padded_rows * view->padded_columns;
    }
    size_t bytes = (view->planes * elements * type_bits(spec.type) + 7) / 8;
    builder->arenas[index] =
        (struct host_arena){allocate(bytes, POISON), bytes, .readable = true, .writable = spec.written};
    return index;
}

uint32_t random_below(uint32_t end) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((state >> 32) * end >> 32);
}

static double largest_integer(ork_type type) {
    if (type == ORK_I64) return INT32_MAX;
    return type == ORK_I4 ? 7 : ldexp(1, (int)type_bits(type) - 1) - 1;
}

uint8_t add_random(struct builder *builder, struct view_spec spec, double range) {
    uint8_t view = add_view(builder, spec);
    if (spec.type > ORK_BF16) range = fmin(range, largest_integer(spec.type) + 1);
    size_t count = element_count(builder, view) * builder->views[view].planes;
    for (size_t i = 0; i < count; i++) {
        double value = range * (random_below(1U << 31) * 0x1p-30 - 1);
        set(builder, view, i, spec.type == ORK_BOOL ? value > 0 : value);
    }
    return view;
}

uint8_t add_integer(struct builder *builder, int32_t value) {
    uint8_t view = add_view(builder, (struct view_spec){.type = ORK_I32, .rows = 1, .columns = 1});
    set(builder, view, 0, value);
    return view;
}

struct row_instruction *add_op(struct builder *builder, enum row_op op, ork_type type, uint8_t result,
                               uint32_t columns) {
    struct row_instruction *instruction = &builder->code[builder->rows.instruction_count++];
    *instruction = (struct row_instruction){.op = op,
                                            .type = type,
                                            .result = result,
                                            .a = result,
                                            .view = {NO_VIEW, NO_VIEW, NO_VIEW},
                                            .columns = fixed(columns)};
    builder->header.argument_bytes += sizeof *instruction;
    if (result >= builder->rows.register_count) builder->rows.register_count = result + 1;
    return instruction;
}

struct row_instruction *add_load(struct builder *builder, uint8_t result, uint8_t view) {
    struct row_instruction *instruction = add_op(builder, ROW_LOAD, builder->views[view].type, result, 0);
    instruction->columns = builder->views[view].columns;
    instruction->view[0] = view;
    return instruction;
}

struct row_instruction *add_store(struct builder *builder, uint8_t source, uint8_t view) {
    struct row_instruction *instruction = add_load(builder, source, view);
    instruction->op = ROW_STORE;
    return instruction;
}

struct host_call *builder_finish(const struct builder *builder, size_t *bytes) {
    size_t view_bytes = builder->header.view_count * sizeof(struct host_view);
    *bytes = sizeof(struct host_call) + view_bytes + builder->header.argument_bytes;
    struct host_call *call = allocate(*bytes, 0);
    *call = builder->header;
    memcpy(call + 1, builder->views, view_bytes);
    memcpy((char *)(call + 1) + view_bytes, &builder->rows, builder->header.argument_bytes);
    return call;
}

static size_t size_now(const struct builder *builder, struct blob_size size) {
    return (size_t)size.factor * (size.power[0] ? builder->dims[0] : 1);
}

size_t element_count(const struct builder *builder, uint8_t view) {
    const struct host_view *v = &builder->views[view];
    return size_now(builder, v->batches) * size_now(builder, v->rows) * size_now(builder, v->columns);
}

/* Of a panel of m rows. A run of row p is number 2p or 2p + 1 of its pair's, and m of those lie together. */
static size_t paired_atom(size_t m, size_t p, size_t column) {
    size_t run = 2 * p + column % 32 / 16;
    return 8 * m * (column / 32) + 4 * m * (run / m) + m * (column % 16 / 4) + run % m;
}

size_t bit_offset(const struct builder *builder, uint8_t view, size_t index) {
    const struct host_view *v = &builder->views[view];
    size_t bits = type_bits(v->type);
    if (!v->panel_rows) return index * bits;
    size_t columns = size_now(builder, v->columns), rows = size_now(builder, v->rows);
    size_t batches = size_now(builder, v->batches), column_bit = index % columns * bits;
    size_t row = index / columns % rows, matrix = index / columns / rows;
    size_t row_bits = v->padded_columns * bits,
           strip_bits = v->strip_columns ? v->strip_columns * bits : row_bits;
    size_t strip_start = column_bit / strip_bits * strip_bits;
    if (strip_start + strip_bits > row_bits) strip_bits = row_bits - strip_start;
    size_t at = matrix % batches * (v->padded_rows / v->panel_rows) + row / v->panel_rows;
    at *= strip_bits / 128;
    if (v->flags & VIEW_PAIRED)
        at = at * v->panel_rows + paired_atom(v->panel_rows, row % v->panel_rows, index % columns);
    else
        at = (at + (column_bit - strip_start) / 128) * v->panel_rows + row % v->panel_rows;
    return (matrix / batches * row_bits + strip_start) * v->padded_batches * v->padded_rows + at * 128 +
           column_bit % 128;
}

static int64_t *wide_element(const struct builder *builder, uint8_t view, size_t index) {
    return (int64_t *)builder->arenas[view].base + bit_offset(builder, view, index) / 64;
}

double get(const struct builder *builder, uint8_t view, size_t index) {
    ork_type type = builder->views[view].type;
    if (type == ORK_I64) return (double)*wide_element(builder, view, index);
    size_t bit = bit_offset(builder, view, index), unused = 32 - type_bits(type);
    uint32_t word = 0;
    memcpy(&word, builder->arenas[view].base + bit / 8, (type_bits(type) + 7) / 8);
    if (type == ORK_F32) return float_from_bits(word);
    if (type == ORK_F16) return f16_to_float(word);
    if (type == ORK_BF16) return bf16_to_float(word);
    if (type == ORK_U8 || type == ORK_BOOL) return word;
    return (int32_t)(word >> bit % 8 << unused) >> unused;
}

void set(struct builder *builder, uint8_t view, size_t index, double value) {
    ork_type type = builder->views[view].type;
    if (type == ORK_I64) {
        *wide_element(builder, view, index) = (int64_t)nearest(type, value);
        return;
    }
    size_t bit = bit_offset(builder, view, index);
    uint8_t *at = builder->arenas[view].base + bit / 8;
    uint32_t word = type == ORK_F32    ? float_bits((float)value)
                    : type == ORK_F16  ? f16_from_float((float)value)
                    : type == ORK_BF16 ? bf16_from_float((float)value)
                                       : (uint32_t)(int32_t)nearest(type, value);
    if (type == ORK_I4_PACKED) word = (*at & 0xf0 >> bit % 8) | (word & 0xf) << bit % 8;
    memcpy(at, &word, (type_bits(type) + 7) / 8);
}

double nearest(ork_type type, double value) {
    if (type == ORK_BOOL) return value != 0;
    if (type == ORK_U8) return isnan(value) ? 0 : fmax(0, fmin(UINT8_MAX, rint(value)));
    if (type > ORK_BF16)
        return isnan(value) ? 0 : fmax(-largest_integer(type) - 1, fmin(largest_integer(type), rint(value)));
    if (!isfinite(value) || value == 0) return value;
    int digits = type == ORK_F32 ? 24 : type == ORK_F16 ? 11 : 8, top = type == ORK_F16 ? 15 : 127;
    int exponent = ilogb(value) > 1 - top ? ilogb(value) : 1 - top;
    double step = ldexp(1, exponent - digits + 1), rounded = rint(value / step) * step;
    return fabs(rounded) >= ldexp(1, top + 1) ? copysign(INFINITY, value) : rounded;
}
