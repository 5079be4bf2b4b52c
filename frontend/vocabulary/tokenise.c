#include "frontend/vocabulary/tokenise.h"

#include "frontend/vocabulary/files.h"

static void free_vocabulary(void *vocabulary) {
    ork_vocabulary_free(vocabulary);
}

static void free_ids(void *ids) {
    ork_ids_free(ids);
}

ork_status load_vocabulary(struct pool *pool, struct packed_vocabulary packed,
                           const ork_vocabulary **vocabulary) {
    ork_vocabulary *loaded;
    TRY(ork_vocabulary_load(packed.bytes, packed.size, &loaded));
    pool_defer(pool, free_vocabulary, loaded);
    *vocabulary = loaded;
    return ORK_OK;
}

void pool_own_ids(struct pool *pool, int32_t *ids) {
    pool_defer(pool, free_ids, ids);
}

static ork_status encode(struct pool *pool, struct pool *scratch, const struct graph *graph, struct utf8 text,
                         struct text_tokens *tokens) {
    const ork_vocabulary *vocabulary;
    TRY(load_vocabulary(scratch, graph->vocabulary, &vocabulary));
    ork_vocabulary_info info = {.size = sizeof info};
    TRY(ork_vocabulary_describe(vocabulary, &info));
    int32_t *ids;
    *tokens = (struct text_tokens){.bos = info.before_count ? info.before[0] : NO_ID};
    TRY(ork_tokenize(vocabulary, text.bytes, text.size, 0, &ids, &tokens->count));
    pool_own_ids(pool, ids);
    tokens->ids = ids;
    return ORK_OK;
}

static bool tokenise_named(struct pool *pool, const struct graph *graph, struct utf8 text, const char *name,
                           struct text_tokens *tokens, struct diag *diag) {
    if (!graph->vocabulary.size) {
        diag_error(diag, NO_SPAN, "cannot turn %s into tokens, since the model has no vocabulary", name);
        diag_hint(diag, "a GGUF file or a folder with a tokenizer.json brings its own; in a source, write "
                        "vocabulary \"PATH\"");
        return false;
    }
    /* Some vocabularies would spell stray bytes, but a model has never seen such a text. */
    size_t valid = utf8_valid_size(text);
    if (valid < text.size)
        return DIAG_FAIL(diag, NO_SPAN, "cannot turn %s into tokens: the text is not UTF-8 at byte %zu", name,
                         valid);
    struct pool scratch = {0};
    ork_status status = encode(pool, &scratch, graph, text, tokens);
    pool_free(&scratch);
    if (status == ORK_ERROR_NO_MEMORY) pool_out_of_memory();
    return status == ORK_OK ||
           DIAG_FAIL(diag, NO_SPAN, "cannot turn %s into tokens: %s", name, ork_error_message());
}

bool tokenise_text(struct pool *pool, const struct graph *graph, const char *text, size_t size,
                   struct text_tokens *tokens, struct diag *diag) {
    return tokenise_named(pool, graph, (struct utf8){text, size}, "the text", tokens, diag);
}

bool tokenise_file(struct pool *pool, const struct graph *graph, const char *path, struct text_tokens *tokens,
                   struct diag *diag) {
    struct pool scratch = {0};
    struct utf8 text;
    bool is_done = read_text_file(&scratch, path, &text, diag) &&
                   tokenise_named(pool, graph, text, pool_printf(&scratch, "'%s'", path), tokens, diag);
    pool_free(&scratch);
    return is_done;
}
