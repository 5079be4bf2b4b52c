/* A LoRA adapter beside a model's weights. A matrix W that it adapts is read as W + scale * B A. */
#include "frontend/weights/checkpoint.h"
#include "frontend/weights/derived.h"
#include "frontend/weights/folder.h"

#include <inttypes.h>

struct low_rank_update {
    const char *path;
    const struct tensor_data *down, *up; /* A is [rank, in], and B is [out, rank]. */
    float scale;
    bool is_transposed;
};

struct adapted_matrix {
    struct derived_matrix derived;
    const struct tensor_data *base;
    const struct tensor_data *left, *right; /* [rows, rank] and [rank, columns]. */
    float scale;
};

static void read_adapted(const struct derived_matrix *derived, struct patch patch) {
    const struct adapted_matrix *matrix = (const struct adapted_matrix *)derived;
    int64_t width = derived->data.shape[1];
    int64_t rank = matrix->right->shape[0];
    for (int64_t row = 0; row < patch.rows; row++)
        matrix->base->read(matrix->base, (patch.row + row) * width + patch.column, patch.columns,
                           patch.values + row * patch.stride);
    for (int64_t term = 0; term < rank; term++) {
        float line[PATCH_COLUMNS];
        matrix->right->read(matrix->right, term * width + patch.column, patch.columns, line);
        for (int64_t row = 0; row < patch.rows; row++) {
            float entry;
            matrix->left->read(matrix->left, (patch.row + row) * rank + term, 1, &entry);
            float factor = entry * matrix->scale;
            float *values = patch.values + row * patch.stride;
            for (int64_t i = 0; i < patch.columns; i++) values[i] += factor * line[i];
        }
    }
}

static const struct tensor_data *transposed(struct pool *pool, const struct tensor_data *matrix) {
    float *values = POOL_ARRAY(pool, float, data_count(matrix));
    data_read_filters(matrix, true, 0, matrix->shape[1], values);
    return data_from_floats(pool, matrix->name, 2, (int64_t[]){matrix->shape[1], matrix->shape[0]}, values);
}

const struct tensor_data *apply_update(const struct reader *reader, const struct low_rank_update *update,
                                       const struct tensor_data *base) {
    int64_t outputs = update->up->shape[0];
    int64_t inputs = update->down->shape[1];
    bool fits = base->rank == 2 && base->shape[0] == outputs && base->shape[1] == inputs;
    bool fits_transposed = base->rank == 2 && base->shape[0] == inputs && base->shape[1] == outputs;
    /* PEFT corrects fan_in_fan_out by the kind of module, so it only decides where the shape cannot. */
    bool is_transposed = fits_transposed && (!fits || update->is_transposed);
    if (!fits && !fits_transposed) {
        diag_error(reader->diag, reader->span,
                   "'%s' is for another model: it adapts '%s' as a matrix of %" PRId64 " x %" PRId64,
                   update->path, base->name, outputs, inputs);
        return NULL;
    }
    struct adapted_matrix *matrix = POOL_NEW(reader->pool, struct adapted_matrix);
    matrix->base = base;
    matrix->left = is_transposed ? transposed(reader->pool, update->down) : update->up;
    matrix->right = is_transposed ? transposed(reader->pool, update->up) : update->down;
    matrix->scale = update->scale;
    derived_matrix_describe(&matrix->derived, base->name, base->shape[0], base->shape[1]);
    matrix->derived.read_patch = read_adapted;
    matrix->derived.quantised_as = tensor_quantised_as(base);
    VEC_PUSH(reader->pool, &matrix->derived.sources, base);
    VEC_PUSH(reader->pool, &matrix->derived.sources, update->down);
    VEC_PUSH(reader->pool, &matrix->derived.sources, update->up);
    return &matrix->derived.data;
}

/* What the model's file calls the matrix. Either file may lack the first part of the name, such as "model.".
 */
static const char *adapted_name(const struct reader *model, const char *module) {
    const char *dot = strchr(module, '.');
    const char *names[] = {pool_printf(model->pool, "%s.weight", module),
                           pool_printf(model->pool, "%s.weight", dot ? dot + 1 : module),
                           pool_printf(model->pool, "model.%s.weight", module)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (weight_file_has(model->file, names[i])) return names[i];
    return NULL;
}

static bool is_float_matrix(const struct tensor_data *tensor) {
    return tensor->rank == 2 && !tensor->is_integer && data_count(tensor);
}

/* `stem` and `ending` lie either side of "lora_A" or "lora_B" in the tensors' names. */
static bool add_update(const struct reader *model, const struct reader *adapter,
                       const struct adapter_config *config, const char *stem, const char *ending) {
    static const char wrapper[] = "base_model.model.";
    struct pool *pool = model->pool;
    const char *module = strncmp(stem, wrapper, strlen(wrapper)) == 0 ? stem + strlen(wrapper) : stem;
    const char *name = adapted_name(model, module);
    if (!name)
        return READ_FAIL(adapter, "adapts '%s', but '%s' has no such matrix of its own",
                         printable(pool, module), model->file->path);
    struct low_rank_update *update = POOL_NEW(pool, struct low_rank_update);
    update->down = read_stored_tensor(adapter, pool_printf(pool, "%s.lora_A%s", stem, ending));
    update->up =
        update->down ? read_stored_tensor(adapter, pool_printf(pool, "%s.lora_B%s", stem, ending)) : NULL;
    if (!update->up) return false;
    if (!is_float_matrix(update->down) || !is_float_matrix(update->up) ||
        update->down->shape[0] != update->up->shape[1])
        return READ_FAIL(adapter, "has a lora_A and a lora_B for '%s' that are not two matrices of one rank",
                         printable(pool, module));
    update->path = adapter->file->path;
    update->scale = (float)adapter_scale(config, module, update->down->shape[0]);
    update->is_transposed = adapter_is_transposed(config);
    map_set_name(pool, &model->file->checkpoint->updates, name, update);
    return true;
}

static bool add_tensor(const struct reader *model, const struct reader *adapter,
                       const struct adapter_config *config, const char *name) {
    static const char *const endings[] = {".weight", ".default.weight"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *start = name_without(model->pool, name, endings[i]);
        const char *stem = start ? name_without(model->pool, start, ".lora_A") : NULL;
        if (start && !stem) stem = name_without(model->pool, start, ".lora_B");
        if (stem) return add_update(model, adapter, config, stem, endings[i]);
    }
    reader_error(adapter,
                 "has the tensor '%s', but only an adapter of lora_A and lora_B matrices is supported",
                 printable(model->pool, name));
    diag_hint(model->diag, "merge it with PEFT's merge_and_unload(), or move it out of the model's folder");
    return false;
}

bool read_adapter(const struct reader *reader) {
    const char *path = reader->file->path;
    const char *config_path = file_beside(reader->pool, path, "adapter_config.json");
    const char *tensors_path = file_beside(reader->pool, path, "adapter_model.safetensors");
    if (!tensors_path) tensors_path = file_beside(reader->pool, path, "adapter_model.bin");
    if (!config_path != !tensors_path)
        diag_warning(reader->diag, reader->span, "'%s' has no %s beside it, so no adapter is applied",
                     config_path ? config_path : tensors_path,
                     config_path ? "adapter_model.safetensors" : "adapter_config.json");
    if (!config_path || !tensors_path) return true;

    const struct adapter_config *config = read_adapter_config(reader, config_path);
    struct reader adapter = *reader;
    adapter.file = config ? open_file(reader->file->files, tensors_path, reader->diag, reader->span) : NULL;
    if (!adapter.file) return false;
    VEC_EACH (entry, &adapter.file->entries)
        if (!add_tensor(reader, &adapter, config, entry.name)) return false;
    size_t count = reader->file->checkpoint->updates.count;
    diag_note(reader->diag, "the LoRA adapter '%s' is applied to %zu matri%s", tensors_path, count,
              count == 1 ? "x" : "ces");
    return true;
}
