#include "frontend/weights/derived.h"

#include "frontend/weights/stored.h"

/* Rows that are at most PATCH_ROWS, of any length. */
static void read_band(const struct derived_matrix *matrix, struct patch band) {
    for (int64_t done = 0; done < band.columns; done += PATCH_COLUMNS) {
        struct patch patch = band;
        patch.column += done;
        patch.columns = min_i64(PATCH_COLUMNS, band.columns - done);
        patch.values += done;
        matrix->read_patch(matrix, patch);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): `values` is written through the patch.
static void read_derived(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    int64_t width = data->shape[1];
    for (int64_t done = 0; done < count;) {
        struct patch band = {.row = (first + done) / width,
                             .column = (first + done) % width,
                             .values = values + done,
                             .stride = width};
        band.columns = min_i64(width - band.column, count - done);
        band.rows = band.columns == width ? min_i64(PATCH_ROWS, (count - done) / width) : 1;
        read_band((const struct derived_matrix *)data, band);
        done += band.rows * band.columns;
    }
}

void derived_matrix_describe(struct derived_matrix *matrix, const char *name, int64_t rows, int64_t columns) {
    matrix->data =
        (struct tensor_data){.name = name, .rank = 2, .shape = {rows, columns}, .read = read_derived};
}

const struct derived_matrix *as_derived(const struct tensor_data *data) {
    return data->read == read_derived ? (const struct derived_matrix *)data : NULL;
}

const char *tensor_quantised_as(const struct tensor_data *data) {
    if (as_derived(data)) return as_derived(data)->quantised_as;
    const struct encoding *encoding = stored_encoding(data);
    return encoding->block_values > 1 || encoding_is_fp8(encoding) ? encoding->name : NULL;
}

uint64_t tensor_file_bytes(const struct tensor_data *data) {
    if (!as_derived(data)) return stored_size((const struct stored_tensor *)data);
    uint64_t bytes = 0;
    VEC_EACH (source, &as_derived(data)->sources) bytes += tensor_file_bytes(source);
    return bytes;
}
