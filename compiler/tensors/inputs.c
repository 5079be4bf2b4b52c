#include "compiler/tensors/inputs.h"

#include "base/half.h"
#include "base/spelling.h"
#include "compiler/runtime_status.h"
#include "compiler/tensors/elements.h"
#include "compiler/tensors/ids.h"
#include "runtime/model.h"

#include <math.h>

/* Seeded i32 values of unknown use stay below this. */
enum { SMALL_INTEGERS = 4 };
/* A hint names no more inputs than fill a line or two. */
enum { LISTED_INPUTS = 16 };

struct model_input {
    ork_tensor_info info;
    const char *path; /* NULL for seeded values. */
    const struct tensor_data *data;
};

struct model_dim {
    ork_dim_info info;
    const struct model_input *fixed_by;
};

struct input_binding {
    ork_model *model;
    struct pool *pool;
    struct diag *diag;
    struct weight_files files;
    const struct value_use *uses;
    size_t input_count;
    size_t dim_count;
    struct model_input *inputs;
    struct model_dim *dims;
};

static int64_t element_count(const ork_tensor_info *info) {
    int64_t count = 1;
    for (int axis = 0; axis < info->rank; axis++) count *= info->shape[axis];
    return count;
}

static bool succeeded(const struct input_binding *binding, ork_status status) {
    return runtime_succeeded(binding->diag, status);
}

static bool describe_input(struct input_binding *binding, size_t index) {
    ork_tensor_info *info = &binding->inputs[index].info;
    info->size = sizeof *info;
    return succeeded(binding, ork_input_at(binding->model, index, info));
}

static bool describe_model(struct input_binding *binding) {
    if (!succeeded(binding, ork_input_count(binding->model, &binding->input_count)) ||
        !succeeded(binding, ork_dim_count(binding->model, &binding->dim_count)))
        return false;
    binding->inputs = POOL_ARRAY(binding->pool, struct model_input, binding->input_count);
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

static bool wrong_shape(const struct input_binding *binding, const struct model_input *input,
                        const char *reason) {
    struct pool *pool = binding->pool;
    const ork_tensor_info *info = &input->info;
    const char *declared = "";
    for (int axis = 0; axis < info->rank; axis++) {
        const char *size = sizes_text(pool, 1, &info->factor[axis]);
        if (info->dim[axis] >= 0) {
            const char *dim = binding->dims[info->dim[axis]].info.name;
            size = info->factor[axis] == 1 ? dim : pool_printf(pool, "%s * %s", size, dim);
            if (info->addend[axis])
                size = pool_printf(pool, "%s + %lld", size, (long long)info->addend[axis]);
        }
        declared = append(pool, declared, size);
    }
    return DIAG_FAIL(binding->diag, NO_SPAN, "input '%s' is %s[%s], but '%s' has the shape [%s]%s",
                     info->name, type_name(info->type), declared, input->path,
                     sizes_text(pool, input->data->rank, input->data->shape), reason);
}

static bool fix_dim(struct input_binding *binding, const struct model_input *input, struct model_dim *dim,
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

static bool match_shape(struct input_binding *binding, const struct model_input *input) {
    const ork_tensor_info *info = &input->info;
    /* A bare number, as numpy.save writes a position, suits an input of one element. */
    bool bare = input->data->rank == 0;
    if (!bare && input->data->rank != info->rank) return wrong_shape(binding, input, "");
    for (int axis = 0; axis < info->rank; axis++) {
        int64_t size = (bare ? 1 : input->data->shape[axis]) - info->addend[axis];
        int64_t factor = info->factor[axis];
        bool has_dim = info->dim[axis] >= 0;
        bool fits = has_dim ? size % factor == 0 : size == factor;
        if (!fits) return wrong_shape(binding, input, "");
        if (has_dim && !fix_dim(binding, input, &binding->dims[info->dim[axis]], size / factor)) return false;
    }
    return true;
}

static struct model_input *find_input(const struct input_binding *binding, const char *name) {
    size_t index = model_tensor_index(binding->model, TENSOR_INPUT, name);
    if (index != SIZE_MAX) return &binding->inputs[index];
    const char **names = POOL_ARRAY(binding->pool, const char *, binding->input_count);
    const char *list = "";
    for (size_t i = 0; i < binding->input_count; i++) names[i] = binding->inputs[i].info.name;
    diag_error(binding->diag, NO_SPAN, "the model has no input '%s'", name);
    const char *nearest = nearest_name(name, names, binding->input_count);
    for (size_t i = 0; i < binding->input_count && i < LISTED_INPUTS; i++)
        list = append(binding->pool, list, names[i]);
    if (nearest)
        diag_hint(binding->diag, "did you mean '%s'?", nearest);
    else
        diag_hint(binding->diag, "its inputs: %s", *list ? list : "none");
    return NULL;
}

static bool open_input(struct input_binding *binding, const struct named_file *given) {
    struct model_input *input = find_input(binding, given->name);
    if (!input) return false;
    if (input->path) return DIAG_FAIL(binding->diag, NO_SPAN, "input '%s' is given twice", given->name);
    input->path = given->path;
    struct weight_file *file = weight_file_open(&binding->files, given->path, binding->diag, NO_SPAN);
    input->data = file ? weight_file_tensor(file, given->name, binding->diag, NO_SPAN) : NULL;
    return input->data && match_shape(binding, input);
}

static bool convert(const struct input_binding *binding, const struct model_input *input, void *bytes) {
    ork_type type = input->info.type;
    int64_t overflows = 0;
    for (int64_t i = 0, count = element_count(&input->info); i < count; i++) {
        double value = weight_tensor_element(input->data, i);
        if (!type_is_float(type) && !type_holds_integer(type, value))
            return DIAG_FAIL(binding->diag, NO_SPAN,
                             "element %lld of '%s' is %.15g, which does not fit input '%s': %s holds whole "
                             "numbers from %d to %d",
                             (long long)i, input->path, value, input->info.name, type_name(type),
                             type_least_integer(type), type_largest_integer(type));
        element_set(type, bytes, i, value);
        overflows += fabs(value) > F16_MAX && isfinite(value) && isinf(element_at(type, bytes, i));
    }
    if (overflows)
        diag_warning(binding->diag, NO_SPAN, "%lld values of '%s' are too large for %s, and became infinite",
                     (long long)overflows, input->path, type_name(type));
    return true;
}

/* A 2 in a mask that is subtracted from 1 becomes a huge positive score. A mask that is only compared with 0
 * may stay random, which checks more. So may most float masks, which blend two values. */
static bool needs_ones(const ork_tensor_info *info, struct value_use use) {
    if (!use.wants_bits || info->type == ORK_BOOL) return false;
    if (!type_is_float(info->type)) return strcasestr(info->name, "mask");
    return strcasestr(info->name, "attention_mask") || strcasestr(info->name, "attn_mask");
}

static void fill_random(struct pool *pool, const ork_tensor_info *info, struct value_use use, uint64_t seed,
                        void *bytes) {
    int64_t count = element_count(info);
    int32_t low = type_least_integer(info->type);
    int32_t high = type_largest_integer(info->type);
    bool is_wide = info->type == ORK_I32 || info->type == ORK_I64;
    if (is_wide) high = count == 1 ? 0 : SMALL_INTEGERS - 1;
    bool is_too_high = use.limit && use.limit <= high;
    if (is_too_high || (is_wide && use.rows)) high = use.limit - 1;
    if (is_too_high || is_wide || use.rows) low = 0;
    bool is_float = type_is_float(info->type);
    const struct tensor_data *data = is_float
                                         ? data_random_floats(pool, info->name, 1, &count, seed, 1)
                                         : data_random_integers(pool, info->name, 1, &count, seed, low, high);
    for (int64_t i = 0; i < count; i++) {
        float value;
        data->read(data, i, 1, &value);
        /* A float cannot hold every id, and may round one up past the matrix. */
        element_set(info->type, bytes, i, is_float ? value : fmin(value, high));
    }
    /* The matrix's two ends are the likeliest to be wrong. */
    if (is_wide && use.rows && count > 1) {
        element_set(info->type, bytes, 0, 0);
        element_set(info->type, bytes, count - 1, high);
    }
}

static void fill_seeded(const struct input_binding *binding, size_t index, void *bytes) {
    const ork_tensor_info *info = &binding->inputs[index].info;
    bool is_mask = needs_ones(info, binding->uses[index]);
    /* Far from the small seeds that sources give their weights. */
    uint64_t seed = ~(uint64_t)index;
    if (is_mask)
        for (int64_t i = element_count(info); i-- > 0;) element_set(info->type, bytes, i, 1);
    else
        fill_random(binding->pool, info, binding->uses[index], seed, bytes);
    diag_note(binding->diag, "input '%s' was not given, so it is filled with %s, as %s[%s]", info->name,
              is_mask ? "ones" : "seeded values", type_name(info->type),
              sizes_text(binding->pool, info->rank, info->shape));
}

static bool set_input(struct input_binding *binding, size_t index, void **bytes) {
    if (!describe_input(binding, index)) return false; /* Again, now that the dims are set. */
    const struct model_input *input = &binding->inputs[index];
    *bytes = pool_array(binding->pool, input->info.bytes, 1);
    if (!input->path)
        fill_seeded(binding, index, *bytes);
    else if (!convert(binding, input, *bytes))
        return false;
    return succeeded(binding, ork_set_input(binding->model, input->info.name, *bytes, input->info.bytes));
}

bool inputs_set(ork_model *model, const struct named_file *files, size_t file_count, struct pool *pool,
                struct diag *diag, void ***bytes) {
    struct input_binding binding = {.model = model, .pool = pool, .diag = diag, .files = {.pool = pool}};
    bool good = describe_model(&binding);
    for (size_t i = 0; good && i < file_count; i++) good = open_input(&binding, &files[i]);
    binding.uses = find_input_uses(model, pool);
    void **all = POOL_ARRAY(pool, void *, binding.input_count);
    for (size_t i = 0; good && i < binding.input_count; i++) good = set_input(&binding, i, &all[i]);
    good = good && weight_files_are_unchanged(&binding.files, diag);
    weight_files_close(&binding.files);
    if (bytes) *bytes = all;
    return good;
}
