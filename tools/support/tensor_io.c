#include "tools/support/tensor_io.h"

#include "base/half.h"
#include "base/spelling.h"
#include "runtime/model.h"
#include "tools/support/id_inputs.h"

#include <math.h>

static const struct {
    const char *name, *npy_code;
    int32_t low, high; /* Equal for a float. */
} types[] = {
    [ORK_F32] = {"f32", "<f4", 0, 0},
    [ORK_F16] = {"f16", "<f2", 0, 0},
    [ORK_BF16] = {"bf16", "<f4", 0, 0},
    [ORK_I32] = {"i32", "<i4", INT32_MIN, INT32_MAX},
    [ORK_I8] = {"i8", "|i1", INT8_MIN, INT8_MAX},
    [ORK_I4] = {"i4", "|i1", -8, 7},
};

/* Seeded i32 values of unknown use stay below this. */
enum { SMALL_INTEGERS = 4 };

struct input {
    ork_tensor_info info;
    const char *path; /* NULL for seeded values. */
    const struct tensor_data *data;
};

struct model_dim {
    ork_dim_info info;
    const struct input *fixed_by;
};

struct binding {
    ork_model *model;
    struct pool *pool;
    struct diag *diag;
    struct weight_files files;
    const int32_t *table_rows;
    size_t input_count, dim_count;
    struct input *inputs;
    struct model_dim *dims;
};

bool named_file_parse(struct pool *pool, const char *argument, struct named_file *parsed) {
    const char *equals = strchr(argument, '=');
    if (!equals || equals == argument || !equals[1]) return false;
    *parsed = (struct named_file){pool_printf(pool, "%.*s", (int)(equals - argument), argument), equals + 1};
    return true;
}

static bool is_integer(ork_type type) {
    return types[type].low != types[type].high;
}

static int64_t element_count(const ork_tensor_info *info) {
    int64_t count = 1;
    for (int axis = 0; axis < info->rank; axis++) count *= info->shape[axis];
    return count;
}

double element_at(ork_type type, const void *bytes, size_t index) {
    switch (type) {
    case ORK_F32: return ((const float *)bytes)[index];
    case ORK_F16: return f16_to_float(((const uint16_t *)bytes)[index]);
    case ORK_BF16: return bf16_to_float(((const uint16_t *)bytes)[index]);
    case ORK_I32: return ((const int32_t *)bytes)[index];
    default: return ((const int8_t *)bytes)[index];
    }
}

/* An inexact result gets an odd last bit, so that narrowing it again gives what one rounding would. */
static float narrow_to_odd(double value) {
    float nearest = (float)value;
    if (nearest == value || !isfinite(nearest) || float_bits(nearest) & 1) return nearest;
    return nextafterf(nearest, value > nearest ? INFINITY : -INFINITY);
}

static void element_set(ork_type type, void *bytes, size_t index, double value) {
    switch (type) {
    case ORK_F32: ((float *)bytes)[index] = (float)value; break;
    case ORK_F16: ((uint16_t *)bytes)[index] = f16_from_float(narrow_to_odd(value)); break;
    case ORK_BF16: ((uint16_t *)bytes)[index] = bf16_from_float(narrow_to_odd(value)); break;
    case ORK_I32: ((int32_t *)bytes)[index] = (int32_t)value; break;
    default: ((int8_t *)bytes)[index] = (int8_t)value; break;
    }
}

static bool succeeded(const struct binding *binding, ork_status status) {
    return status == ORK_OK || DIAG_FAIL(binding->diag, NO_SPAN, "%s", ork_error_message());
}

static bool describe_input(struct binding *binding, size_t index) {
    ork_tensor_info *info = &binding->inputs[index].info;
    info->size = sizeof *info;
    return succeeded(binding, ork_input_at(binding->model, index, info));
}

static bool describe_model(struct binding *binding) {
    if (!succeeded(binding, ork_input_count(binding->model, &binding->input_count)) ||
        !succeeded(binding, ork_dim_count(binding->model, &binding->dim_count)))
        return false;
    binding->inputs = POOL_ARRAY(binding->pool, struct input, binding->input_count);
    binding->dims = POOL_ARRAY(binding->pool, struct model_dim, binding->dim_count);
    for (size_t i = 0; i < binding->input_count; i++)
        if (!describe_input(binding, i)) return false;
    for (size_t i = 0; i < binding->dim_count; i++) {
        ork_dim_info *info = &binding->dims[i].info;
        info->size = sizeof *info;
        if (!succeeded(binding, ork_dim_at(binding->model, i, info))) return false;
    }
    return true;
}

static const char *append(struct pool *pool, const char *list, const char *item) {
    return pool_printf(pool, "%s%s%s", list, *list ? ", " : "", item);
}

static const char *sizes_text(struct pool *pool, int rank, const int64_t *shape) {
    const char *text = "";
    for (int axis = 0; axis < rank; axis++)
        text = append(pool, text, pool_printf(pool, "%lld", (long long)shape[axis]));
    return text;
}

static bool wrong_shape(const struct binding *binding, const struct input *input, const char *reason) {
    struct pool *pool = binding->pool;
    const ork_tensor_info *info = &input->info;
    const char *declared = "";
    for (int axis = 0; axis < info->rank; axis++) {
        const char *size = sizes_text(pool, 1, &info->factor[axis]);
        if (info->dim[axis] >= 0) {
            const char *dim = binding->dims[info->dim[axis]].info.name;
            size = info->factor[axis] == 1 ? dim : pool_printf(pool, "%s * %s", size, dim);
        }
        declared = append(pool, declared, size);
    }
    return DIAG_FAIL(binding->diag, NO_SPAN, "input '%s' is %s[%s], but '%s' has the shape [%s]%s",
                     info->name, types[info->type].name, declared, input->path,
                     sizes_text(pool, input->data->rank, input->data->shape), reason);
}

static bool fix_dim(struct binding *binding, const struct input *input, struct model_dim *dim,
                    int64_t value) {
    ork_dim_info *info = &dim->info;
    if (value < 1 || value > info->bound)
        return wrong_shape(
            binding, input,
            pool_printf(binding->pool, ": %s must be from 1 to %lld", info->name, (long long)info->bound));
    if (dim->fixed_by && info->value != value)
        return DIAG_FAIL(
            binding->diag, NO_SPAN, "the inputs disagree on %s: it is %lld for '%s', but %lld for '%s'",
            info->name, (long long)info->value, dim->fixed_by->info.name, (long long)value, input->info.name);
    info->value = value;
    dim->fixed_by = input;
    return succeeded(binding, ork_set_dim(binding->model, info->name, value));
}

static bool match_shape(struct binding *binding, const struct input *input) {
    const ork_tensor_info *info = &input->info;
    /* A bare number, as numpy.save writes a position, suits an input of one element. */
    bool bare = input->data->rank == 0;
    if (!bare && input->data->rank != info->rank) return wrong_shape(binding, input, "");
    for (int axis = 0; axis < info->rank; axis++) {
        int64_t size = bare ? 1 : input->data->shape[axis], factor = info->factor[axis];
        if (info->dim[axis] < 0 ? size != factor : size % factor != 0) return wrong_shape(binding, input, "");
        if (info->dim[axis] >= 0 && !fix_dim(binding, input, &binding->dims[info->dim[axis]], size / factor))
            return false;
    }
    return true;
}

static struct input *find_input(const struct binding *binding, const char *name) {
    size_t index = model_tensor_index(binding->model, TENSOR_INPUT, name);
    if (index != SIZE_MAX) return &binding->inputs[index];
    const char **names = POOL_ARRAY(binding->pool, const char *, binding->input_count), *list = "";
    for (size_t i = 0; i < binding->input_count; i++) names[i] = binding->inputs[i].info.name;
    diag_error(binding->diag, NO_SPAN, "the model has no input '%s'", name);
    const char *nearest = nearest_name(name, names, binding->input_count);
    for (size_t i = 0; i < binding->input_count && i < 16; i++) list = append(binding->pool, list, names[i]);
    if (nearest)
        diag_hint(binding->diag, "did you mean '%s'?", nearest);
    else
        diag_hint(binding->diag, "its inputs: %s", *list ? list : "none");
    return NULL;
}

static bool open_input(struct binding *binding, const struct named_file *given) {
    struct input *input = find_input(binding, given->name);
    if (!input) return false;
    if (input->path) return DIAG_FAIL(binding->diag, NO_SPAN, "input '%s' is given twice", given->name);
    input->path = given->path;
    struct weight_file *file = weight_file_open(&binding->files, given->path, binding->diag, NO_SPAN);
    input->data = file ? weight_file_tensor(file, given->name, binding->diag, NO_SPAN) : NULL;
    return input->data && match_shape(binding, input);
}

static bool convert(const struct binding *binding, const struct input *input, void *bytes) {
    ork_type type = input->info.type;
    int64_t overflows = 0;
    for (int64_t i = 0, count = element_count(&input->info); i < count; i++) {
        double value = weight_tensor_element(input->data, i);
        if (is_integer(type) &&
            !(value >= types[type].low && value <= types[type].high && value == floor(value)))
            return DIAG_FAIL(binding->diag, NO_SPAN,
                             "element %lld of '%s' is %.15g, which does not fit input '%s': %s holds whole "
                             "numbers from %d to %d",
                             (long long)i, input->path, value, input->info.name, types[type].name,
                             types[type].low, types[type].high);
        element_set(type, bytes, i, value);
        overflows += fabs(value) > F16_MAX && isfinite(value) && isinf(element_at(type, bytes, i));
    }
    if (overflows)
        diag_warning(binding->diag, NO_SPAN, "%lld values of '%s' are too large for %s, and became infinite",
                     (long long)overflows, input->path, types[type].name);
    return true;
}

static void fill_seeded(const struct binding *binding, size_t index, void *bytes) {
    const ork_tensor_info *info = &binding->inputs[index].info;
    /* Far from the small seeds that sources give their weights. */
    uint64_t seed = ~(uint64_t)index;
    int64_t count = element_count(info);
    int32_t low = types[info->type].low, high = types[info->type].high;
    int32_t table_rows = binding->table_rows[index];
    if (info->type == ORK_I32) {
        low = 0;
        high = count == 1 ? 0 : SMALL_INTEGERS - 1;
        if (table_rows) high = table_rows - 1;
    }
    const struct tensor_data *data =
        is_integer(info->type) ? data_random_integers(binding->pool, info->name, 1, &count, seed, low, high)
                               : data_random_floats(binding->pool, info->name, 1, &count, seed, 1);
    for (int64_t i = 0; i < count; i++) {
        float value;
        data->read(data, i, 1, &value);
        /* A float cannot hold every id, and may round one up past the table. */
        element_set(info->type, bytes, i, is_integer(info->type) ? fmin(value, high) : value);
    }
    /* The table's two ends are the likeliest to be wrong. */
    if (table_rows && count > 1) {
        element_set(info->type, bytes, 0, 0);
        element_set(info->type, bytes, count - 1, high);
    }
    diag_note(binding->diag, "input '%s' was not given, so it is filled with seeded values, as %s[%s]",
              info->name, types[info->type].name, sizes_text(binding->pool, info->rank, info->shape));
}

static bool set_input(struct binding *binding, size_t index, void **bytes) {
    if (!describe_input(binding, index)) return false; /* Again, now that the dims are set. */
    const struct input *input = &binding->inputs[index];
    *bytes = pool_array(binding->pool, input->info.bytes, 1);
    if (!input->path)
        fill_seeded(binding, index, *bytes);
    else if (!convert(binding, input, *bytes))
        return false;
    return succeeded(binding, ork_set_input(binding->model, input->info.name, *bytes, input->info.bytes));
}

bool inputs_set(ork_model *model, const struct input_request *request, struct pool *pool, struct diag *diag,
                void ***bytes) {
    struct binding binding = {.model = model, .pool = pool, .diag = diag, .files = {.pool = pool}};
    bool good = describe_model(&binding);
    for (size_t i = 0; good && i < request->file_count; i++) good = open_input(&binding, &request->files[i]);
    binding.table_rows = request->table_rows ? request->table_rows : gathered_table_rows(model, pool);
    void **all = POOL_ARRAY(pool, void *, binding.input_count);
    for (size_t i = 0; good && i < binding.input_count; i++) good = set_input(&binding, i, &all[i]);
    good = good && weight_files_are_unchanged(&binding.files, diag);
    weight_files_close(&binding.files);
    if (bytes) *bytes = all;
    return good;
}

void npy_write(FILE *stream, const ork_tensor_info *info, const void *bytes) {
    enum { PREFIX_BYTES = 10, ALIGNMENT = 64 };
    struct pool pool = {0};
    const char *header = pool_printf(&pool, "{'descr': '%s', 'fortran_order': False, 'shape': (%s%s), }",
                                     types[info->type].npy_code, sizes_text(&pool, info->rank, info->shape),
                                     info->rank == 1 ? "," : "");
    int length = (int)round_up(PREFIX_BYTES + (int64_t)strlen(header) + 1, ALIGNMENT) - PREFIX_BYTES;
    fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, header);
    pool_free(&pool);
    if (info->type != ORK_BF16) {
        fwrite(bytes, 1, info->bytes, stream);
        return;
    }
    for (size_t i = 0; i < info->bytes / sizeof(uint16_t); i++) {
        float value = bf16_to_float(((const uint16_t *)bytes)[i]);
        fwrite(&value, sizeof value, 1, stream);
    }
}
