/* The keys, weights and tokens of a GGUF file. */
#include "frontend/models/family.h"
#include "frontend/weights/gguf.h"

#include <math.h>
#include <string.h>

static const char *text_of(struct pool *pool, const struct gguf_value *value) {
    enum { LONGEST = 100 };
    return pool_printf(pool, "%.*s", (int)min_i64((int64_t)value->length, LONGEST), value->text);
}

/* An architecture's own keys start with its name. Of a list, a map can only tell that it is there. */
static void gather_keys(struct import *import, const struct gguf_metadata *metadata) {
    size_t length = strlen(import->key_prefix);
    import->keys = json_new_object(import->pool);
    VEC_EACH (value, &metadata->values) {
        if (strncmp(value.key, import->key_prefix, length) != 0) continue;
        const char *key = json_valid_text(import->pool, value.key + length);
        if (value.kind == GGUF_LIST)
            json_put_list(import->keys, key);
        else if (value.kind == GGUF_TEXT)
            json_put_text(import->keys, key, text_of(import->pool, &value));
        else if (isfinite(value.number))
            json_put_real(import->keys, key, value.number);
        else
            json_put_text(import->keys, key, "not finite");
    }
}

static double token_id(const struct gguf_metadata *metadata, const char *key) {
    const struct gguf_value *value = gguf_find(metadata, key);
    return value && value->kind == GGUF_NUMBER ? value->number : NAN;
}

bool read_gguf_model(struct import *import) {
    import->weights = weight_file_open(import->files, import->path, import->diag, NO_SPAN);
    if (!import->weights) return false;
    const struct gguf_metadata *metadata = gguf_metadata(import->weights);
    if (!metadata) {
        import_fail(import, "this file holds weights, but no description of a model");
        diag_hint(import->diag,
                  "give the folder with config.json, a GGUF file, or a .ork source that names this file");
        return false;
    }
    const struct gguf_value *architecture = gguf_find(metadata, "general.architecture");
    if (!architecture || architecture->kind != GGUF_TEXT)
        return import_fail(import, "general.architecture is missing");
    const char *type = text_of(import->pool, architecture);
    if (!choose_family(import, type, NULL) || !weight_file_as_model(import->weights, NULL, import->diag))
        return false;
    import->key_prefix = pool_printf(import->pool, "%s.", type);
    gather_keys(import, metadata);
    import->bos = token_id(metadata, "tokenizer.ggml.bos_token_id");
    /* The ends of a text, of a turn and of a message. */
    VEC_PUSH(import->pool, &import->ends, token_id(metadata, "tokenizer.ggml.eos_token_id"));
    VEC_PUSH(import->pool, &import->ends, token_id(metadata, "tokenizer.ggml.eot_token_id"));
    VEC_PUSH(import->pool, &import->ends, token_id(metadata, "tokenizer.ggml.eom_token_id"));
    return true;
}
