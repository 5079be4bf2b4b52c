#include "frontend/weights/stored.h"

#include "frontend/weights/weights.h"

#include <math.h>

static bool is_plain(const struct stored_tensor *tensor) {
    return !tensor->big_endian && !tensor->fortran_order;
}

static int64_t fortran_index(const struct tensor_data *data, int64_t index) {
    int64_t stored = 0;
    for (int axis = data->rank - 1; axis >= 0; axis--) {
        stored = stored * data->shape[axis] + index % data->shape[axis];
        index /= data->shape[axis];
    }
    return stored;
}

/* The little-endian bytes of one scalar: in the file, or else in `buffer`. */
static const uint8_t *scalar_at(const struct stored_tensor *tensor, int64_t index,
                                uint8_t buffer[MAX_SCALAR_BYTES]) {
    int size = tensor->encoding->block_bytes;
    if (tensor->fortran_order) index = fortran_index(&tensor->data, index);
    const uint8_t *bytes = tensor->bytes + index * size;
    if (!tensor->big_endian) return bytes;
    for (int i = 0; i < size; i++) buffer[i] = bytes[size - 1 - i];
    return buffer;
}

static void read_blocks(const struct stored_tensor *tensor, int64_t first, int64_t count, float *values) {
    const struct encoding *encoding = tensor->encoding;
    int64_t block = encoding->block_values;
    while (count > 0) {
        const uint8_t *bytes = tensor->bytes + first / block * encoding->block_bytes;
        int64_t skipped = first % block;
        int64_t done = count / block * block;
        if (skipped == 0 && done > 0) {
            encoding->decode(bytes, done / block, values);
        } else {
            float whole[MAX_BLOCK_VALUES];
            encoding->decode(bytes, 1, whole);
            done = min_i64(count, block - skipped);
            memcpy(values, whole + skipped, done * sizeof *values);
        }
        first += done, values += done, count -= done;
    }
}

static void read_floats(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    const struct stored_tensor *tensor = (const struct stored_tensor *)data;
    if (is_plain(tensor)) {
        read_blocks(tensor, first, count, values);
        return;
    }
    uint8_t buffer[MAX_SCALAR_BYTES];
    for (int64_t i = 0; i < count; i++)
        tensor->encoding->decode(scalar_at(tensor, first + i, buffer), 1, values + i);
}

double weight_tensor_element(const struct tensor_data *data, int64_t index) {
    const struct stored_tensor *tensor = (const struct stored_tensor *)data;
    uint8_t buffer[MAX_SCALAR_BYTES];
    if (data->read == read_floats && tensor->encoding->widen)
        return tensor->encoding->widen(scalar_at(tensor, index, buffer));
    float value;
    data->read(data, index, 1, &value);
    return value;
}

/* For one or two bytes a value, where a float is exact and its decoder is vectorised. */
static void read_narrow_integers(const struct tensor_data *data, int64_t first, int64_t count,
                                 int32_t *values) {
    enum { PIECE = 1024 };
    float floats[PIECE] = {0};
    for (int64_t done = 0; done < count; done += PIECE) {
        int64_t piece = min_i64(PIECE, count - done);
        read_floats(data, first + done, piece, floats);
        for (int64_t i = 0; i < piece; i++) values[done + i] = (int32_t)floats[i];
    }
}

static void read_wide_integers(const struct tensor_data *data, int64_t first, int64_t count,
                               int32_t *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (int32_t)fmax(INT32_MIN, fmin(INT32_MAX, weight_tensor_element(data, first + i)));
}

void stored_add_axis(struct stored_tensor *tensor, uint64_t size) {
    struct tensor_data *data = &tensor->data;
    if (tensor->refusal) return;
    /* An empty axis counts as one, so that no order of multiplying the axes overflows. */
    int64_t room = MAX_STORED_VALUES;
    for (int axis = 0; axis < data->rank; axis++) room /= max_i64(1, data->shape[axis]);
    if (data->rank == ORK_MAX_RANK)
        tensor->refusal = "has more than the limit of 6 axes";
    else if (size > (uint64_t)room)
        tensor->refusal = "has more than the limit of 2^48 values";
    else
        data->shape[data->rank++] = (int64_t)size;
}
_Static_assert(ORK_MAX_RANK == 6, "the message above states the limit");

void stored_set_encoding(struct stored_tensor *tensor, const struct encoding *encoding, const char *type_name,
                         struct pool *pool) {
    if (!encoding) {
        tensor->refusal = pool_printf(pool, "has the unsupported type %s", printable(pool, type_name));
        return;
    }
    struct tensor_data *data = &tensor->data;
    tensor->encoding = encoding;
    data->is_integer = encoding->is_integer;
    data->read = read_floats;
    if (encoding->is_integer)
        data->read_integers = encoding->block_bytes <= 2 ? read_narrow_integers : read_wide_integers;
    data->wide_value = weight_tensor_element;
    int64_t row = data->rank ? data->shape[data->rank - 1] : 1;
    if (row % encoding->block_values && !tensor->refusal)
        tensor->refusal = pool_printf(pool, "has rows of %lld values, which do not fill %s blocks of %d",
                                      (long long)row, encoding->name, encoding->block_values);
}

uint64_t stored_size(const struct stored_tensor *tensor) {
    return data_count(&tensor->data) / tensor->encoding->block_values * tensor->encoding->block_bytes;
}
