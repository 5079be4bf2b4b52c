/* What both kinds of model file need. */
#include "frontend/models/model.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct architecture architectures[] = {
    {"llama", "Llama", "LlamaForCausalLM", .gguf_pairs_adjacent = true},
    {"qwen2", "Qwen2", "Qwen2ForCausalLM", .norms_heads = false},
    {"qwen3", "Qwen3", "Qwen3ForCausalLM", .norms_heads = true},
};

bool import_fail(const struct import *import, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diag_error(import->diag, NO_SPAN, "'%s': %s", import->path,
               pool_vprintf(import->pool, format, arguments));
    va_end(arguments);
    return false;
}

bool import_unsupported(const struct import *import, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    import_fail(import, "%s is not supported",
                printable(import->pool, pool_vprintf(import->pool, format, arguments)));
    va_end(arguments);
    return false;
}

bool import_set_architecture(struct import *import, const char *name) {
    const char *known = "";
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        if (strcmp(architectures[i].name, name) == 0) import->model.architecture = &architectures[i];
        known = pool_printf(import->pool, "%s%s%s", known, i ? ", " : "", architectures[i].name);
    }
    if (import->model.architecture) return true;
    import_unsupported(import, "the architecture '%s'", name);
    diag_hint(import->diag,
              "these can be imported: %s; for another, write a .ork source over the same weights", known);
    return false;
}

bool import_positive(const struct import *import, const char *key, double value, double *number) {
    if (isnan(value)) return import_fail(import, "%s is missing, or is not a single number", key);
    if (value < FLT_MIN || value > FLT_MAX)
        return import_fail(import, "%s is %g, but must be positive and fit f32", key, value);
    *number = value;
    return true;
}

bool import_size(const struct import *import, const char *key, double value, int64_t most, int64_t *size) {
    if (isnan(value)) return import_positive(import, key, value, &value);
    if (value < 1 || value > (double)most || value != floor(value))
        return import_fail(import, "%s is %.15g, but must be a whole number from 1 to %lld", key, value,
                           (long long)most);
    *size = (int64_t)value;
    return true;
}

int64_t model_token(const struct model *model, double value) {
    return value >= 0 && value < (double)model->vocabulary ? (int64_t)value : NO_TOKEN;
}

void import_add_eos(struct import *import, double value) {
    int64_t id = model_token(&import->model, value);
    VEC_EACH (listed, &import->model.eos)
        if (listed == id) return;
    if (id != NO_TOKEN && import->model.eos.count < MAX_END_IDS)
        VEC_PUSH(import->pool, &import->model.eos, id);
}

bool import_has_tensor(const struct import *import, const char *stem, const char *ending) {
    return weight_file_has(import->model.weights, pool_printf(import->pool, "%s.%s", stem, ending));
}

/* What follows "{stem}." in `name`, or an empty string. */
static const char *after_stem(const char *name, const char *stem) {
    size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 && name[length] == '.' ? name + length + 1 : "";
}

static bool is_used(const struct model *model, const char *name) {
    const char *whole[] = {model->names.embeddings, model->names.final_norm, model->names.output};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        if (strcmp(after_stem(name, whole[i]), "weight") == 0) return true;
    if (model->rope.factor_tensor && strcmp(name, model->rope.factor_tensor) == 0) return true;
    if (strstr(name, "rotary_emb.inv_freq")) return true; /* Older files hold what the settings give. */

    char *part;
    long layer = strtol(after_stem(name, model->names.layers), &part, 10);
    if (*part != '.' || layer < 0 || layer >= model->layers) return false;
    for (int i = 0; i < PART_COUNT; i++) {
        if ((i == PART_Q_NORM || i == PART_K_NORM) && !model->architecture->norms_heads) continue;
        const char *ending = after_stem(part + 1, model->names.parts[i]);
        if (strcmp(ending, "weight") == 0 || (model->biased[i] && strcmp(ending, "bias") == 0)) return true;
    }
    return false;
}

const char *import_unused_tensor(const struct import *import) {
    for (size_t i = 0; i < weight_file_count(import->model.weights); i++) {
        const char *name = weight_file_name(import->model.weights, i);
        if (!is_used(&import->model, name)) return printable(import->pool, name);
    }
    return NULL;
}

const char *import_define(const struct import *import, const char *name) {
    size_t length = strlen(name);
    for (size_t i = import->options->define_count; i-- > 0;) {
        const char *define = import->options->defines[i];
        if (strncmp(define, name, length) == 0 && define[length] == '=') return define + length + 1;
    }
    return NULL;
}
