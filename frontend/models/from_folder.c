/* A model from a Hugging Face folder. A setting that config.json leaves out has the default that
 * transformers gives it. */
#include "base/json.h"
#include "frontend/models/model.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const struct tensor_names names = {
    .embeddings = "model.embed_tokens",
    .final_norm = "model.norm",
    .output = "lm_head",
    .layers = "model.layers",
    .parts = {[PART_ATTENTION_NORM] = "input_layernorm",
              [PART_Q] = "self_attn.q_proj",
              [PART_K] = "self_attn.k_proj",
              [PART_V] = "self_attn.v_proj",
              [PART_OUT] = "self_attn.o_proj",
              [PART_Q_NORM] = "self_attn.q_norm",
              [PART_K_NORM] = "self_attn.k_norm",
              [PART_FEED_NORM] = "post_attention_layernorm",
              [PART_GATE] = "mlp.gate_proj",
              [PART_UP] = "mlp.up_proj",
              [PART_DOWN] = "mlp.down_proj"},
};

/* NULL if it is absent or null. */
static const json_t *setting(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static double number_of(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static double number_or(const json_t *object, const char *key, double absent) {
    return setting(object, key) ? number_of(setting(object, key)) : absent;
}

static const char *text_or(const json_t *object, const char *key, const char *absent) {
    const json_t *value = setting(object, key);
    if (!value) return absent;
    return json_is_string(value) ? json_string_value(value) : "(not text)";
}

static bool flag(const json_t *object, const char *key) {
    return json_is_true(setting(object, key)) || number_or(object, key, 0) == 1;
}

static bool is(const struct import *import, const char *architecture) {
    return strcmp(import->model.architecture->name, architecture) == 0;
}

static bool size_or(const struct import *import, const json_t *config, const char *key, double absent,
                    int64_t most, int64_t *size) {
    return import_size(import, key, number_or(config, key, absent), most, size);
}

static bool positive_or(const struct import *import, const json_t *object, const char *key, double absent,
                        double *number) {
    return import_positive(import, key, number_or(object, key, absent), number);
}

static bool read_architecture(struct import *import, const json_t *config) {
    const char *class_name = json_string_value(json_array_get(setting(config, "architectures"), 0));
    const char *type = text_or(config, "model_type", NULL);
    if (!type)
        return import_fail(import, "model_type is missing%s%s", class_name ? " for " : "",
                           class_name ? printable(import->pool, class_name) : "");
    if (!import_set_architecture(import, type)) {
        if (class_name) diag_hint(import->diag, "this model is a %s", printable(import->pool, class_name));
        return false;
    }
    if (class_name && strcasecmp(class_name, import->model.architecture->class_name) != 0)
        return import_unsupported(import, "the architecture '%s'", class_name);
    return true;
}

static bool read_settings(struct import *import, const json_t *config) {
    enum { QWEN3_HEAD = 128 };
    struct model *model = &import->model;
    bool *biased = model->biased;
    bool qwen2 = is(import, "qwen2");
    biased[PART_Q] = biased[PART_K] = biased[PART_V] = qwen2 || flag(config, "attention_bias");
    biased[PART_OUT] = !qwen2 && flag(config, "attention_bias");
    biased[PART_GATE] = biased[PART_UP] = biased[PART_DOWN] = is(import, "llama") && flag(config, "mlp_bias");
    return size_or(import, config, "num_hidden_layers", NAN, MAX_LAYERS, &model->layers) &&
           size_or(import, config, "hidden_size", NAN, MAX_SIZE, &model->width) &&
           size_or(import, config, "intermediate_size", NAN, MAX_SIZE, &model->feed_width) &&
           size_or(import, config, "vocab_size", NAN, MAX_SIZE, &model->vocabulary) &&
           size_or(import, config, "num_attention_heads", NAN, MAX_SIZE, &model->heads) &&
           size_or(import, config, "num_key_value_heads", (double)model->heads, MAX_SIZE, &model->kv_heads) &&
           size_or(import, config, "head_dim",
                   is(import, "qwen3") ? QWEN3_HEAD : (double)model->width / (double)model->heads, MAX_HEAD,
                   &model->head) &&
           positive_or(import, config, "rms_norm_eps", 1e-6, &model->epsilon);
}

/* Most Qwen files name a window that no layer uses. */
static bool check_attention(const struct import *import, const json_t *config) {
    enum { DEFAULT_FULL_LAYERS = 28 };
    const json_t *types = setting(config, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (type && strcmp(type, "sliding_attention") == 0)
            return import_unsupported(import, "sliding window attention (sliding_attention in layer_types)");
        if (!type || strcmp(type, "full_attention") != 0)
            return import_unsupported(import, "the layer type '%s'", type ? type : "");
    }
    bool has_window = !json_is_null(json_object_get(config, "sliding_window"));
    bool in_effect = is(import, "llama") ? setting(config, "sliding_window") != NULL
                                         : flag(config, "use_sliding_window") && has_window &&
                                               number_or(config, "max_window_layers", DEFAULT_FULL_LAYERS) <
                                                   (double)import->model.layers;
    return types || !in_effect || import_unsupported(import, "sliding window attention (sliding_window)");
}

static bool check_features(const struct import *import, const json_t *config) {
    const char *activation = text_or(config, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        return import_unsupported(import, "the activation '%s'", activation);
    if (number_or(config, "num_experts", 0) > 0 || number_or(config, "num_local_experts", 0) > 0)
        return import_unsupported(import, "a mixture of experts");
    const json_t *quantisation = setting(config, "quantization_config");
    if (quantisation) {
        import_unsupported(import, "a model quantised by '%s' (quantization_config)",
                           text_or(quantisation, "quant_method", "an unnamed method"));
        diag_hint(import->diag, "import the original model, and quantise it with -D W=i8");
        return false;
    }
    return check_attention(import, config);
}

/* Llama 3 slows by `factor` the pairs that turn fewer than `low` times in the context it was first trained
 * on, keeps those that turn more than `high` times, and blends the two frequencies for those between. */
static bool read_llama3_factors(struct import *import, const json_t *config, const json_t *rope) {
    struct model *model = &import->model;
    double factor;
    double low;
    double high;
    double context;
    if (!positive_or(import, rope, "factor", NAN, &factor) ||
        !positive_or(import, rope, "low_freq_factor", NAN, &low) ||
        !positive_or(import, rope, "high_freq_factor", NAN, &high) ||
        !positive_or(import, rope, "original_max_position_embeddings",
                     number_or(config, "max_position_embeddings", NAN), &context))
        return false;
    if (high < low) return import_fail(import, "high_freq_factor is below low_freq_factor");
    double *factors = POOL_ARRAY(import->pool, double, model->head / 2);
    for (int64_t pair = 0; pair < model->head / 2; pair++) {
        double turns =
            context * pow(model->rope.base, -2.0 * (double)pair / (double)model->head) / (2 * M_PI);
        double kept = 0;
        if (turns >= high)
            kept = 1;
        else if (turns > low)
            kept = (turns - low) / (high - low);
        factors[pair] = 1 / (kept + (1 - kept) / factor);
    }
    model->rope.factors = factors;
    return true;
}

/* transformers 5 renamed rope_scaling to rope_parameters, and moved rope_theta into it. */
static bool read_rope(struct import *import, const json_t *config) {
    const json_t *rope = setting(config, "rope_scaling");
    if (!rope || (json_is_object(rope) && !json_object_size(rope))) rope = setting(config, "rope_parameters");
    if (rope && !json_is_object(rope))
        return import_fail(import, "rope_scaling or rope_parameters is no JSON object");
    if (json_is_object(setting(rope, "full_attention"))) rope = setting(rope, "full_attention");
    if (!positive_or(import, rope, "rope_theta", number_or(config, "rope_theta", 10000),
                     &import->model.rope.base))
        return false;
    if (number_or(rope, "partial_rotary_factor", number_or(config, "partial_rotary_factor", 1)) != 1)
        return import_unsupported(import, "RoPE on part of a head (partial_rotary_factor)");
    const char *type = text_or(rope, "rope_type", text_or(rope, "type", "default"));
    if (strcmp(type, "llama3") == 0) return read_llama3_factors(import, config, rope);
    return strcmp(type, "default") == 0 || import_unsupported(import, "the RoPE type '%s'", type);
}

static void read_tokens(struct import *import, const json_t *config) {
    struct model *model = &import->model;
    if (model->bos == NO_TOKEN) model->bos = model_token(model, number_or(config, "bos_token_id", NAN));
    const json_t *eos = setting(config, "eos_token_id");
    import_add_eos(import, number_of(eos));
    for (size_t i = 0; i < json_array_size(eos); i++)
        import_add_eos(import, number_of(json_array_get(eos, i)));
}

static bool open_weights(struct import *import, const char *folder, bool tied) {
    struct model *model = &import->model;
    const char *path = import->options->weights_path ? import->options->weights_path : folder;
    model->weights = weight_file_open(import->files, path, import->diag, NO_SPAN);
    if (!model->weights) return false;
    /* Of two tied tensors, a file may hold either, or both. */
    model->names = names;
    if (tied && !import_has_tensor(import, names.output, "weight"))
        model->names.output = names.embeddings;
    else if (tied && !import_has_tensor(import, names.embeddings, "weight"))
        model->names.embeddings = names.output;
    const char *unused = import_unused_tensor(import);
    if (unused)
        diag_warning(import->diag, NO_SPAN, "the model that '%s' describes has no use for the tensor '%s'",
                     import->path, unused);
    return true;
}

/* Messages blame that file from here on. */
static json_t *load(struct import *import, const char *path) {
    struct source file;
    import->path = path;
    if (!source_read(import->pool, path, &file, import->diag)) return NULL;
    VEC_PUSH(import->pool, &import->files->paths, path);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t mark = strlen(byte_order_mark);
    if (file.size < mark || memcmp(file.text, byte_order_mark, mark) != 0) mark = 0;
    struct json_fault fault;
    json_t *root =
        json_read(import->pool, file.text + mark, file.size - mark, JSON_DECODE_INT_AS_REAL, &fault);
    if (!root)
        import_fail(import, "line %d is not valid JSON: %s", fault.line,
                    printable(import->pool, fault.problem));
    return root;
}

bool describe_folder(struct import *import) {
    const char *folder = import->path;
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    const char *path = pool_printf(import->pool, "%s%sconfig.json", folder, separator);
    if (access(path, F_OK) != 0)
        return import_fail(import, "this folder has no config.json, so it is no Hugging Face model");
    json_t *config = load(import, path);
    bool good = config && read_architecture(import, config) && read_settings(import, config) &&
                check_features(import, config) && read_rope(import, config) &&
                open_weights(import, folder, flag(config, "tie_word_embeddings"));
    import->model.bos = NO_TOKEN;
    read_tokens(import, config);

    /* Chat models list the end of a turn only here. */
    const char *extra = pool_printf(import->pool, "%s%sgeneration_config.json", folder, separator);
    if (!good || access(extra, F_OK) != 0) return good;
    config = load(import, extra);
    read_tokens(import, config);
    import->path = path;
    return config != NULL;
}
