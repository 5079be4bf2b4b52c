/* A model from a GGUF file's metadata and the tensors that it has. */
#include "frontend/models/model.h"
#include "frontend/weights/gguf.h"

#include <math.h>
#include <string.h>

static const struct tensor_names names = {
    .embeddings = "token_embd",
    .final_norm = "output_norm",
    .output = "output",
    .layers = "blk",
    .parts = {[PART_ATTENTION_NORM] = "attn_norm",
              [PART_Q] = "attn_q",
              [PART_K] = "attn_k",
              [PART_V] = "attn_v",
              [PART_OUT] = "attn_output",
              [PART_Q_NORM] = "attn_q_norm",
              [PART_K_NORM] = "attn_k_norm",
              [PART_FEED_NORM] = "ffn_norm",
              [PART_GATE] = "ffn_gate",
              [PART_UP] = "ffn_up",
              [PART_DOWN] = "ffn_down"},
};

/* An architecture's own keys start with its name. */
static const char *own(const struct import *import, const char *key) {
    return pool_printf(import->pool, "%s.%s", import->model.architecture->name, key);
}

/* NaN for a value of another kind. */
static double number_or(const struct import *import, const char *key, double absent) {
    const struct gguf_value *value = gguf_find(gguf_metadata(import->model.weights), key);
    if (!value) return absent;
    return value->kind == GGUF_NUMBER ? value->number : NAN;
}

static const char *text_or(const struct import *import, const char *key, const char *absent) {
    enum { LONGEST = 100 };
    const struct gguf_value *value = gguf_find(gguf_metadata(import->model.weights), key);
    if (!value || value->kind != GGUF_TEXT) return absent;
    return pool_printf(import->pool, "%.*s", (int)min_i64((int64_t)value->length, LONGEST), value->text);
}

static bool size_or(const struct import *import, const char *key, double absent, int64_t most,
                    int64_t *size) {
    return import_size(import, own(import, key), number_or(import, own(import, key), absent), most, size);
}

static bool positive_or(const struct import *import, const char *key, double absent, double *number) {
    return import_positive(import, own(import, key), number_or(import, own(import, key), absent), number);
}

static bool read_settings(struct import *import) {
    struct model *model = &import->model;
    return size_or(import, "block_count", NAN, MAX_LAYERS, &model->layers) &&
           size_or(import, "embedding_length", NAN, MAX_SIZE, &model->width) &&
           size_or(import, "attention.head_count", NAN, MAX_SIZE, &model->heads) &&
           size_or(import, "attention.head_count_kv", (double)model->heads, MAX_SIZE, &model->kv_heads) &&
           size_or(import, "attention.key_length", (double)model->width / (double)model->heads, MAX_HEAD,
                   &model->head) &&
           size_or(import, "feed_forward_length", NAN, MAX_SIZE, &model->feed_width) &&
           positive_or(import, "attention.layer_norm_rms_epsilon", NAN, &model->epsilon) &&
           positive_or(import, "rope.freq_base", 10000, &model->rope.base);
}

static bool check_features(const struct import *import) {
    const char *scaling = text_or(import, own(import, "rope.scaling.type"), "linear");
    bool linear = strcmp(scaling, "linear") == 0;
    double factor = number_or(import, own(import, "rope.scaling.factor"),
                              number_or(import, own(import, "rope.scale_linear"), 0));
    if (linear ? factor != 0 && factor != 1 : strcmp(scaling, "none") != 0)
        return import_unsupported(import, "the RoPE type '%s'", scaling);

    const struct {
        const char *key, *feature;
        double usual;
    } settings[] = {
        {"expert_count", "a mixture of experts", 0},
        {"attention.sliding_window", "sliding window attention", 0},
        {"attention.causal", "attention that is not causal", 1},
        {"attention.value_length", "a value head of another size than the key's", (double)import->model.head},
        {"rope.dimension_count", "RoPE on part of a head", (double)import->model.head},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *key = own(import, settings[i].key);
        double value = number_or(import, key, settings[i].usual);
        if (value != settings[i].usual)
            return import_unsupported(import, "%s (%s = %g)", settings[i].feature, key, value);
    }
    return true;
}

/* GGUF has no settings for these things: they follow from which tensors there are. */
static bool read_tensors(struct import *import) {
    static const enum layer_part products[] = {PART_Q,    PART_K,  PART_V,   PART_OUT,
                                               PART_GATE, PART_UP, PART_DOWN};
    struct model *model = &import->model;
    model->names = names;
    if (!import_has_tensor(import, names.output, "weight")) model->names.output = names.embeddings;
    if (import_has_tensor(import, "rope_freqs", "weight")) model->rope.factor_tensor = "rope_freqs.weight";
    for (size_t i = 0; i < COUNT_OF(products); i++)
        model->biased[products[i]] = import_has_tensor(
            import, pool_printf(import->pool, "%s.0.%s", names.layers, names.parts[products[i]]), "bias");
    const char *unused = import_unused_tensor(import);
    if (unused)
        return import_unsupported(import, "a %s model with the tensor '%s'", model->architecture->title,
                                  unused);
    const struct tensor_data *embeddings = weight_file_tensor(
        model->weights, pool_printf(import->pool, "%s.weight", names.embeddings), import->diag, NO_SPAN);
    return embeddings && import_size(import, "the vocabulary's size", (double)embeddings->shape[0], MAX_SIZE,
                                     &model->vocabulary);
}

bool describe_gguf(struct import *import) {
    struct model *model = &import->model;
    model->weights = weight_file_open(import->files, import->path, import->diag, NO_SPAN);
    if (!model->weights) return false;
    if (!gguf_metadata(model->weights)) {
        import_fail(import, "this file holds weights, but no description of a model");
        diag_hint(import->diag,
                  "give the folder with config.json, a GGUF file, or a .ork source that names this file");
        return false;
    }
    const char *architecture = text_or(import, "general.architecture", NULL);
    if (!architecture) return import_fail(import, "general.architecture is missing");
    if (!import_set_architecture(import, architecture) || !read_settings(import) || !check_features(import) ||
        !read_tensors(import))
        return false;
    model->rope.adjacent = model->architecture->gguf_pairs_adjacent;
    model->bos = model_token(model, number_or(import, "tokenizer.ggml.bos_token_id", NAN));
    /* The ends of a text, of a turn and of a message. */
    import_add_eos(import, number_or(import, "tokenizer.ggml.eos_token_id", NAN));
    import_add_eos(import, number_or(import, "tokenizer.ggml.eot_token_id", NAN));
    import_add_eos(import, number_or(import, "tokenizer.ggml.eom_token_id", NAN));
    return true;
}
