/* Which tensors a checkpoint presents, and which of the stored ones each is made of. */
#include "frontend/weights/checkpoint.h"

#include "frontend/weights/folder.h"

#include <stdlib.h>

const char *name_without(struct pool *pool, const char *name, const char *ending) {
    size_t length = strlen(name);
    if (length < strlen(ending) || strcmp(name + length - strlen(ending), ending) != 0) return NULL;
    return pool_printf(pool, "%.*s", (int)(length - strlen(ending)), name);
}

static bool module_has(const struct weight_file *file, const char *module, const char *part) {
    return find_entry(file, pool_printf(file->files->pool, "%s.%s", module, part)) != NULL;
}

static bool is_packed(const struct weight_file *file, const char *module) {
    return module_has(file, module, "qweight") || module_has(file, module, "weight_packed");
}

static bool has_weight_scales(const struct weight_file *file, const char *module) {
    return module_has(file, module, "weight_scale") || module_has(file, module, "weight_scale_inv");
}

/* The index of the first entry whose name is not before `name`. */
static size_t first_entry_from(const struct weight_file *file, const char *name) {
    size_t low = 0;
    for (size_t high = file->entries.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(file->entries.items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Those of "a.weight" start with "a.", and those of "w" with "w_" or "w.". */
struct entry *next_scales_beside(const struct weight_file *file, const char *name,
                                 const struct entry *after) {
    enum { MOST_NEIGHBOURS = 64 };
    static const char *const signs[] = {"scale", "SCB", "absmax"};
    const char *dot = strrchr(name, '.');
    bool is_in_module = dot && strstr(dot, "weight");
    int length = (int)(is_in_module ? dot - name : (ptrdiff_t)strlen(name));
    const char *stem = pool_printf(file->files->pool, "%.*s%s", length, name, is_in_module ? "." : "");
    size_t first = first_entry_from(file, stem);
    size_t end = (size_t)min_i64((int64_t)file->entries.count, (int64_t)first + MOST_NEIGHBOURS);
    for (size_t i = after ? (size_t)(after - file->entries.items) + 1 : first; i < end; i++) {
        struct entry *entry = &file->entries.items[i];
        if (strncmp(entry->name, stem, strlen(stem)) != 0) break;
        if (strcmp(entry->name, name) == 0 || !strchr("._", entry->name[length])) continue;
        for (size_t sign = 0; sign < COUNT_OF(signs); sign++)
            if (strstr(entry->name + length, signs[sign])) return entry;
    }
    return NULL;
}

static const struct tensor_data *decoded(const struct reader *reader, const char *module) {
    struct checkpoint *checkpoint = reader->file->checkpoint;
    if (!checkpoint->scheme) checkpoint->scheme = read_scheme(reader, NULL);
    return checkpoint->scheme ? quantised_matrix(reader, checkpoint->scheme, module) : NULL;
}

/* No model multiplies by plain integers, so these are levels, whatever became of their scales. */
static bool check_model_matrix(const struct reader *reader, const char *name,
                               const struct tensor_data *tensor) {
    bool is_fp8 = encoding_is_fp8(stored_encoding(tensor));
    if (tensor->rank < 2 || !(tensor->is_integer || is_fp8)) return true;
    const struct entry *scales = next_scales_beside(reader->file, name, NULL);
    const struct scheme *scheme = reader->file->checkpoint->scheme;
    if (is_fp8 && !scales && !(scheme && scheme->method)) return true;
    const char *type = stored_encoding(tensor)->name;
    if (scales)
        reader_error(reader,
                     "holds '%s' as %s with the scales '%s', a way of quantising that is not supported",
                     tensor->name, type, printable(reader->pool, scales->name));
    else
        reader_error(reader, "holds '%s' as %s, but no scales for it", tensor->name, type);
    diag_hint(reader->diag, "import the original model, and quantise it with -D W=i8");
    return false;
}

/* A program that names a file of integers and scales may be reading both itself, so only a model gets such a
 * matrix as floats. A packed or FP8 one has no other use. */
static const struct tensor_data *unadapted_tensor(const struct reader *reader, const char *name) {
    const struct weight_file *file = reader->file;
    bool is_model = file->checkpoint->is_model;
    const char *module =
        file->metadata || file->any_name ? NULL : name_without(reader->pool, name, ".weight");
    if (module && is_packed(file, module) && !find_entry(file, name)) return decoded(reader, module);

    const struct tensor_data *tensor = read_stored_tensor(reader, name);
    if (!tensor) return NULL;
    if (module && has_weight_scales(file, module) && (is_model || encoding_is_fp8(stored_encoding(tensor))))
        return decoded(reader, module);
    return !is_model || check_model_matrix(reader, name, tensor) ? tensor : NULL;
}

static const struct tensor_data *checkpoint_tensor(const struct reader *reader, const char *name) {
    const struct tensor_data *tensor = unadapted_tensor(reader, name);
    const struct low_rank_update *update = map_get_name(&reader->file->checkpoint->updates, name);
    return tensor && update ? apply_update(reader, update, tensor) : tensor;
}

/* A model's list of tensors. */

/* Whether the tensor goes into a quantised matrix, or is for rounding activations in its library's way. */
static bool is_companion(const struct weight_file *file, const char *module, const char *part) {
    static const char *const of_matrix[] = {"weight_scale",
                                            "weight_scale_inv",
                                            "weight_zero_point",
                                            "weight_shape",
                                            "weight_g_idx",
                                            "scales",
                                            "qzeros",
                                            "g_idx"};
    static const char *const of_activations[] = {
        "input_scale", "input_scale_ub",   "input_zero_point", "output_scale", "output_zero_point",
        "act_scale",   "activation_scale", "q_scale",          "k_scale",      "v_scale",
        "kv_scale",    "q_zero_point",     "k_zero_point",     "v_zero_point"};
    bool is_quantised = is_packed(file, module) || has_weight_scales(file, module);
    for (size_t i = 0; i < COUNT_OF(of_matrix); i++)
        if (strcmp(part, of_matrix[i]) == 0) return is_quantised;
    for (size_t i = 0; i < COUNT_OF(of_activations); i++)
        if (strcmp(part, of_activations[i]) == 0) return is_quantised || file->checkpoint->scheme->method;
    return false;
}

/* AutoGPTQ gives every matrix a bias, of zeros if the model has none. */
static bool is_added_bias(const struct reader *reader, const char *module, const char *name) {
    if (!module_has(reader->file, module, "qweight")) return false;
    struct reader quiet = {reader->file, reader->pool, &(struct diag){0}, NO_SPAN};
    const struct tensor_data *bias = read_stored_tensor(&quiet, name);
    for (int64_t i = 0; bias && i < data_count(bias); i++)
        if (weight_tensor_element(bias, i) != 0) return false;
    return bias != NULL;
}

/* The name that the model has for a stored tensor; NULL if it has none. */
static const char *presented_name(const struct reader *reader, const char *name) {
    const char *dot = strrchr(name, '.');
    if (!dot) return name;
    const char *module = name_without(reader->pool, name, dot);
    const char *part = dot + 1;
    if (strcmp(part, "qweight") == 0 || strcmp(part, "weight_packed") == 0)
        return module_has(reader->file, module, "weight") ? name
                                                          : pool_printf(reader->pool, "%s.weight", module);
    if (strcmp(part, "bias") == 0 && is_added_bias(reader, module, name)) return NULL;
    return is_companion(reader->file, module, part) ? NULL : name;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool take_gguf_as_model(const struct reader *reader) {
    VEC_EACH (entry, &reader->file->entries) {
        entry.tensor.data.name = printable(reader->pool, entry.name);
        if (!entry.tensor.refusal && !check_model_matrix(reader, entry.name, &entry.tensor.data))
            return false;
        VEC_PUSH(reader->pool, &reader->file->checkpoint->names, entry.name);
    }
    return true;
}

static bool take_folder_as_model(const struct reader *reader, const json_t *quantization_config) {
    struct weight_file *file = reader->file;
    struct checkpoint *checkpoint = file->checkpoint;
    checkpoint->scheme = read_scheme(reader, quantization_config);
    if (!checkpoint->scheme) return false;
    VEC_EACH (entry, &file->entries) {
        const char *name = presented_name(reader, entry.name);
        if (name) VEC_PUSH(reader->pool, &checkpoint->names, name);
    }
    size_t count = checkpoint->names.count;
    if (count) qsort((void *)checkpoint->names.items, count, sizeof *checkpoint->names.items, compare_names);
    if (!read_adapter(reader)) return false;

    bool differs_from_file = count != file->entries.count || checkpoint->updates.count;
    const char *config = file_beside(reader->pool, file->path, "config.json");
    if (differs_from_file && config && file->stands_for_folder) file->source_path = config;
    return true;
}

bool weight_file_as_model(struct weight_file *file, const json_t *quantization_config, struct diag *diag) {
    struct reader reader = {file, file->files->pool, diag, NO_SPAN};
    if (file->checkpoint->is_model) return true;
    *file->checkpoint = (struct checkpoint){0};
    file->checkpoint->is_model =
        file->metadata ? take_gguf_as_model(&reader) : take_folder_as_model(&reader, quantization_config);
    return file->checkpoint->is_model;
}

size_t weight_file_count(const struct weight_file *file) {
    return file->checkpoint->is_model ? file->checkpoint->names.count : file->entries.count;
}

const char *weight_file_name(const struct weight_file *file, size_t index) {
    return file->checkpoint->is_model ? file->checkpoint->names.items[index]
                                      : file->entries.items[index].name;
}

bool weight_file_has(const struct weight_file *file, const char *name) {
    if (find_entry(file, name)) return true;
    const char *module = file->metadata ? NULL : name_without(file->files->pool, name, ".weight");
    return module && is_packed(file, module);
}

const struct tensor_data *weight_file_tensor(struct weight_file *file, const char *name, struct diag *diag,
                                             struct span span) {
    struct entry *entry = find_entry(file, name);
    if (entry) entry->is_asked_for = true;
    return checkpoint_tensor(&(struct reader){file, file->files->pool, diag, span}, name);
}
