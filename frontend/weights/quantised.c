/* Finds the tensors of a quantised matrix, as each library names and shapes them, and checks that they agree.
 */
#include "frontend/weights/checkpoint.h"
#include "frontend/weights/levels.h"

#include <inttypes.h>

enum { MOST_BITS = 8, AWQ_BITS = 4, USUAL_FP8_BLOCK = 128 };

struct assembly {
    const struct reader *reader;
    const struct scheme *scheme;
    const char *module;
    struct level_matrix *matrix;
    int64_t rows, columns;
};

static bool __attribute__((format(printf, 2, 3)))
refuse(const struct assembly *assembly, const char *format, ...) {
    const struct reader *reader = assembly->reader;
    va_list arguments;
    va_start(arguments, format);
    const char *problem = pool_vprintf(reader->pool, format, arguments);
    va_end(arguments);
    return DIAG_FAIL(reader->diag, reader->span, "'%s': the quantised matrix '%s' %s", reader->file->path,
                     printable(reader->pool, assembly->module), problem);
}

static struct entry *entry_of(const struct assembly *assembly, const char *part) {
    return find_entry(assembly->reader->file,
                      pool_printf(assembly->reader->pool, "%s.%s", assembly->module, part));
}

/* NULL, with a message, if it is missing or empty. */
static const struct tensor_data *take(const struct assembly *assembly, const char *part) {
    struct entry *entry = entry_of(assembly, part);
    if (!entry) {
        refuse(assembly, "lacks its tensor '%s'", part);
        return NULL;
    }
    const struct tensor_data *tensor = read_stored_tensor(assembly->reader, entry->name);
    if (!tensor) return NULL;
    if (!data_count(tensor)) {
        refuse(assembly, "has an empty '%s'", part);
        return NULL;
    }
    VEC_PUSH(assembly->reader->pool, &assembly->matrix->derived.sources, tensor);
    return tensor;
}

static const struct tensor_data *take_words(const struct assembly *assembly, const char *part) {
    const struct stored_tensor *tensor = (const struct stored_tensor *)take(assembly, part);
    if (!tensor) return NULL;
    if (tensor->data.rank == 2 && tensor->data.is_integer &&
        tensor->encoding->block_bytes == sizeof(uint32_t) && !tensor->big_endian && !tensor->fortran_order)
        return &tensor->data;
    refuse(assembly, "has a '%s' that is not a plain matrix of 32-bit words", part);
    return NULL;
}

static bool take_scales(const struct assembly *assembly, const char *part) {
    const struct tensor_data *scales = take(assembly, part);
    if (!scales) return false;
    if (scales->is_integer || scales->rank > 2)
        return refuse(assembly, "has a '%s' that is not a matrix of floats (it is %s of %d axes)", part,
                      stored_encoding(scales)->name, scales->rank);
    entry_of(assembly, part)->is_applied = true;
    assembly->matrix->scales.tensor = scales;
    return true;
}

static bool has_shape(const struct tensor_data *tensor, int64_t rows, int64_t columns) {
    return tensor->rank == 2 && tensor->shape[0] == rows && tensor->shape[1] == columns;
}

static int64_t words_for(int64_t fields, int bits) {
    return divide_up(fields * bits, WORD_BITS);
}

/* Fields are kept about 0, so that a symmetric matrix has zero points of 0 in every format. */
static void set_fields(struct level_grid *grid, const struct tensor_data *words, int bits) {
    grid->tensor = words;
    grid->bits = bits;
    grid->offset = (float)(1 << (bits - 1));
}

/* The one width at which `fields` fill `words`, among those of the configuration if it has any; or 0. */
static int find_bits(unsigned widths, int64_t fields, int64_t words) {
    int found = 0;
    for (int bits = 1; bits <= MOST_BITS; bits++) {
        if ((widths && !(widths >> bits & 1)) || words_for(fields, bits) != words) continue;
        if (found) return 0;
        found = bits;
    }
    return found;
}

/* Groups. */

static bool block_gives(const struct assembly *assembly, struct scale_block block, int64_t rows,
                        int64_t columns) {
    return divide_up(assembly->rows, block.rows) == rows &&
           divide_up(assembly->columns, block.columns) == columns;
}

/* The block for scales of `rows` by `columns`. The last block may be short, so the shapes alone do not tell.
 */
static bool find_block(const struct assembly *assembly, int64_t rows, int64_t columns,
                       struct scale_block *block) {
    if (columns == 1 && (rows == 1 || rows == assembly->rows)) {
        *block = (struct scale_block){assembly->rows / rows, assembly->columns};
        return true;
    }
    int found = 0;
    VEC_EACH (stated, &assembly->scheme->blocks) {
        if (!block_gives(assembly, stated, rows, columns)) continue;
        found += !found || stated.rows != block->rows || stated.columns != block->columns;
        *block = stated;
    }
    if (found == 1) return true;
    if (!assembly->scheme->blocks.count) {
        *block = (struct scale_block){USUAL_FP8_BLOCK, USUAL_FP8_BLOCK};
        if (rows == assembly->rows) *block = (struct scale_block){1, divide_up(assembly->columns, columns)};
        if (block_gives(assembly, *block, rows, columns) && __builtin_popcountll(block->columns) == 1)
            return true;
    }
    return refuse(assembly,
                  "of %" PRId64 " x %" PRId64 " has %" PRId64 " x %" PRId64
                  " scales, and the configuration names %s group or block that gives so many",
                  assembly->rows, assembly->columns, rows, columns, found ? "more than one" : "no");
}

static bool read_group_indexes(const struct assembly *assembly, const struct tensor_data *indexes,
                               uint16_t *groups) {
    if (!indexes->is_integer || data_count(indexes) != assembly->columns)
        return refuse(assembly, "has group indexes that are not %" PRId64 " integers", assembly->columns);
    for (int64_t column = 0; column < assembly->columns; column++) {
        int32_t group;
        indexes->read_integers(indexes, column, 1, &group);
        if (group < 0 || group >= assembly->matrix->group_count)
            return refuse(assembly, "has the group index %d, but only %" PRId64 " groups", group,
                          assembly->matrix->group_count);
        groups[column] = (uint16_t)group;
    }
    return true;
}

/* The scales are `rows` by `columns`. With the tensor `indexes_part`, a group's columns lie anywhere. */
static bool assign_groups(const struct assembly *assembly, int64_t rows, int64_t columns,
                          const char *indexes_part) {
    struct level_matrix *matrix = assembly->matrix;
    if (columns > MAX_SCALE_GROUPS)
        return refuse(assembly, "has more than the limit of %d groups in a row", MAX_SCALE_GROUPS);
    uint16_t *groups = POOL_ARRAY(assembly->reader->pool, uint16_t, assembly->columns);
    matrix->column_groups = groups;
    matrix->group_count = columns;
    matrix->rows_for_scale = 1;

    bool may_have_indexes = indexes_part && rows == assembly->rows && columns > 1;
    if (may_have_indexes && (entry_of(assembly, indexes_part) || assembly->scheme->needs_group_indexes)) {
        const struct tensor_data *indexes = take(assembly, indexes_part);
        if (!indexes) return false;
        /* compressed-tensors saves -1 where the columns kept their order. */
        if (weight_tensor_element(indexes, 0) != -1) return read_group_indexes(assembly, indexes, groups);
    }
    struct scale_block block = {1, 1};
    if (!find_block(assembly, rows, columns, &block)) return false;
    matrix->rows_for_scale = block.rows;
    for (int64_t column = 0; column < assembly->columns; column++)
        groups[column] = (uint16_t)(column / block.columns);
    return true;
}

/* compressed-tensors, and FP8. */

static bool take_zero_points(const struct assembly *assembly, int64_t rows, int64_t columns) {
    const char *part = "weight_zero_point";
    if (!entry_of(assembly, part) && !assembly->scheme->needs_zero_points) return true;
    struct level_grid *grid = &assembly->matrix->zero_points;
    const struct tensor_data *zeros = take(assembly, part);
    if (!zeros) return false;
    int bits = assembly->matrix->levels.bits;
    bool is_packed = bits && zeros->is_integer && stored_encoding(zeros)->block_bytes == sizeof(uint32_t);
    if (is_packed ? !has_shape(zeros, words_for(rows, bits), columns) : data_count(zeros) != rows * columns)
        return refuse(assembly, "has zero points that do not go with its scales");
    grid->tensor = zeros;
    if (!is_packed) return true;
    const struct stored_tensor *words = (const struct stored_tensor *)zeros;
    if (words->big_endian || words->fortran_order)
        return refuse(assembly, "has zero points in a foreign order");
    set_fields(grid, zeros, bits);
    grid->packs_rows = true;
    return true;
}

static bool take_weight_scales(const struct assembly *assembly) {
    /* Despite its name, weight_scale_inv multiplies too. */
    if (!take_scales(assembly, entry_of(assembly, "weight_scale_inv") ? "weight_scale_inv" : "weight_scale"))
        return false;
    const struct tensor_data *scales = assembly->matrix->scales.tensor;
    int64_t rows = scales->rank ? scales->shape[0] : 1;
    int64_t columns = scales->rank == 2 ? scales->shape[1] : 1;
    return assign_groups(assembly, rows, columns, "weight_g_idx") &&
           take_zero_points(assembly, rows, columns);
}

static bool assemble_plain(struct assembly *assembly) {
    const struct tensor_data *levels = take(assembly, "weight");
    if (!levels) return false;
    const struct encoding *encoding = stored_encoding(levels);
    if (levels->rank != 2) return refuse(assembly, "has %d axes, and only 2 are supported", levels->rank);
    if (!encoding_is_fp8(encoding) && strcmp(encoding->name, "I8") != 0)
        return refuse(assembly, "is stored as %s with scales beside it; only I8 and FP8 levels are supported",
                      encoding->name);
    assembly->rows = levels->shape[0];
    assembly->columns = levels->shape[1];
    assembly->matrix->levels.tensor = levels;
    assembly->matrix->derived.quantised_as = levels->is_integer ? "integers with scales" : "FP8";
    return take_weight_scales(assembly);
}

static bool assemble_packed(struct assembly *assembly) {
    const struct tensor_data *words = take_words(assembly, "weight_packed");
    const struct tensor_data *shape = words ? take(assembly, "weight_shape") : NULL;
    if (!shape) return false;
    int32_t sizes[2] = {0};
    if (shape->is_integer && data_count(shape) == 2) shape->read_integers(shape, 0, 2, sizes);
    assembly->rows = sizes[0];
    assembly->columns = sizes[1];
    int bits = sizes[1] > 0 ? find_bits(assembly->scheme->bit_widths, sizes[1], words->shape[1]) : 0;
    if (!bits || words->shape[0] != sizes[0])
        return refuse(assembly, "has a weight_packed that does not go with its weight_shape and num_bits");
    set_fields(&assembly->matrix->levels, words, bits);
    assembly->matrix->derived.quantised_as =
        pool_printf(assembly->reader->pool, "%d-bit compressed-tensors", bits);
    return take_weight_scales(assembly);
}

/* GPTQ and AWQ. Both store everything with the input channels, or their groups, as the first axis. */

static bool take_transposed_scales(struct assembly *assembly) {
    struct level_matrix *matrix = assembly->matrix;
    const struct tensor_data *zeros = take_words(assembly, "qzeros");
    if (!zeros || !take_scales(assembly, "scales")) return false;
    const struct tensor_data *scales = matrix->scales.tensor;
    /* The shapes come first, since GPTQModel lets some matrices have a width of their own. */
    int bits = scales->rank == 2 ? find_bits(0, scales->shape[1], zeros->shape[1]) : 0;
    if (!bits && scales->rank == 2)
        bits = find_bits(assembly->scheme->bit_widths, scales->shape[1], zeros->shape[1]);
    if (!bits || zeros->shape[0] != scales->shape[0])
        return refuse(assembly, "has qzeros that do not go with its scales");
    assembly->rows = scales->shape[1];
    matrix->scales.is_transposed = true;
    matrix->zero_points = (struct level_grid){.is_transposed = true, .packs_rows = true};
    set_fields(&matrix->zero_points, zeros, bits);
    return true;
}

/* AutoGPTQ takes 1 from each field. GPTQModel takes it from whole words, so that a field of 0 borrows from
 * the next; in 3 bits it takes other amounts. */
static bool restore_zero_points(const struct assembly *assembly) {
    struct level_grid *zeros = &assembly->matrix->zero_points;
    if (!assembly->scheme->zeros_are_one_less) return true;
    if (!assembly->scheme->is_by_gptqmodel)
        zeros->field_addend = 1;
    else if (WORD_BITS % zeros->bits == 0)
        zeros->word_addend = UINT32_MAX / ((1u << zeros->bits) - 1);
    else
        return refuse(assembly,
                      "has GPTQModel's 3-bit zero points, which are supported only in the format gptq_v2");
    return true;
}

static bool assemble_gptq(struct assembly *assembly) {
    const unsigned widths = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 8;
    struct level_matrix *matrix = assembly->matrix;
    const struct tensor_data *words = take_words(assembly, "qweight");
    if (!words || !take_transposed_scales(assembly)) return false;
    int bits = matrix->zero_points.bits;
    if (!(widths >> bits & 1))
        return refuse(assembly, "is GPTQ in %d bits; 2, 3, 4 and 8 are supported", bits);
    if (words->shape[1] != assembly->rows || words->shape[0] * WORD_BITS % bits)
        return refuse(assembly, "has a qweight that does not go with its scales, as GPTQ packs it");
    assembly->columns = words->shape[0] * WORD_BITS / bits;
    matrix->levels.is_transposed = true;
    set_fields(&matrix->levels, words, bits);
    matrix->derived.quantised_as = pool_printf(assembly->reader->pool, "%d-bit GPTQ", bits);
    return restore_zero_points(assembly) &&
           assign_groups(assembly, assembly->rows, matrix->scales.tensor->shape[0], "g_idx");
}

static bool assemble_awq(struct assembly *assembly) {
    struct level_matrix *matrix = assembly->matrix;
    const struct tensor_data *words = take_words(assembly, "qweight");
    if (!words || !take_transposed_scales(assembly)) return false;
    if (matrix->zero_points.bits != AWQ_BITS || words->shape[1] * WORD_BITS != assembly->rows * AWQ_BITS)
        return refuse(assembly, "has a qweight that does not go with its scales, as AWQ's GEMM packs it");
    assembly->columns = words->shape[0];
    matrix->zero_points.is_interleaved = true;
    matrix->levels = matrix->zero_points;
    matrix->levels.tensor = words;
    matrix->derived.quantised_as = "4-bit AWQ";
    return assign_groups(assembly, assembly->rows, matrix->scales.tensor->shape[0], NULL);
}

static bool assemble(struct assembly *assembly) {
    /* Other formats keep these beside tensors of the usual names, and mean something else by those. */
    static const char *const foreign[] = {"weight_global_scale", "weight_scale_2", "pre_quant_scale",
                                          "bitmask"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (entry_of(assembly, foreign[i]))
            return refuse(assembly, "has a '%s', which is not supported", foreign[i]);

    if (entry_of(assembly, "weight_packed")) return assemble_packed(assembly);
    if (!entry_of(assembly, "qweight")) return assemble_plain(assembly);
    if (assembly->scheme->method == SCHEME_GPTQ) return assemble_gptq(assembly);
    if (assembly->scheme->method == SCHEME_AWQ) return assemble_awq(assembly);
    refuse(assembly,
           "is a qweight with scales, but no quantization_config says whether GPTQ or AWQ packed it");
    diag_hint(assembly->reader->diag,
              "put the model's own config.json or quantize_config.json beside the file");
    return false;
}

const struct tensor_data *quantised_matrix(const struct reader *reader, const struct scheme *scheme,
                                           const char *module) {
    struct level_matrix *matrix = POOL_NEW(reader->pool, struct level_matrix);
    struct assembly assembly = {.reader = reader, .scheme = scheme, .module = module, .matrix = matrix};
    if (!assemble(&assembly)) return NULL;
    const char *name = printable(reader->pool, pool_printf(reader->pool, "%s.weight", module));
    derived_matrix_describe(&matrix->derived, name, assembly.rows, assembly.columns);
    level_matrix_finish(reader->pool, matrix);
    return &matrix->derived.data;
}
