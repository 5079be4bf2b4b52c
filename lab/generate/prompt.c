#include "lab/generate/prompt.h"

#include "compiler/runtime_status.h"
#include "frontend/vocabulary/files.h"
#include "frontend/vocabulary/tokenise.h"
#include "runtime/blob.h"

static void free_blob(void *blob) {
    blob_free(blob);
}

static bool read_packed(struct pool *pool, const struct generate_request *request, const ork_model *model,
                        struct packed_vocabulary *packed, struct diag *diag) {
    if (request->vocabulary) {
        struct weight_files files = {.pool = pool};
        struct vocabulary_request wanted = {.path = request->vocabulary,
                                            .pre_tokenizer = request->pre_tokenizer};
        return vocabulary_read(pool, &files, wanted, packed, diag);
    }
    if (model) return runtime_succeeded(diag, ork_get_vocabulary(model, &packed->bytes, &packed->size));
    /* The weights are not read. */
    struct reader reader = open_text_file(pool, request->blob, diag, NO_SPAN);
    if (!reader.file) return false;
    struct blob_source source = {.bytes = reader.file->bytes.data, .fd = -1, .size = reader.file->bytes.size};
    struct blob *blob = POOL_NEW(pool, struct blob);
    if (blob_read(&source, blob) != ORK_OK)
        return DIAG_FAIL(diag, NO_SPAN, "%s: %s", request->blob, ork_error_message());
    pool_defer(pool, free_blob, blob);
    *packed = (struct packed_vocabulary){blob->vocabulary, blob->vocabulary_bytes};
    return true;
}

bool open_vocabulary(struct pool *pool, const struct generate_request *request, const ork_model *model,
                     const ork_vocabulary **vocabulary, struct diag *diag) {
    struct pool scratch = {0};
    struct packed_vocabulary packed = {0};
    *vocabulary = NULL;
    bool is_open = read_packed(&scratch, request, model, &packed, diag) &&
                   (!packed.size || runtime_succeeded(diag, load_vocabulary(pool, packed, vocabulary)));
    pool_free(&scratch);
    return is_open;
}

bool make_prompt(struct pool *pool, const struct generate_request *request, const ork_vocabulary *vocabulary,
                 struct prompt *prompt, struct diag *diag) {
    *prompt = (struct prompt){request->ids.items, request->ids.count};
    if (!request->prompt && !request->prompt_file) return true;
    struct utf8 text = utf8_from_string(request->prompt ? request->prompt : "");
    if (request->prompt_file && !read_text_file(pool, request->prompt_file, &text, diag)) return false;

    unsigned flags = ORK_TOKENIZE_BEFORE | (request->is_plain ? 0 : ORK_TOKENIZE_SPECIAL);
    /* What follows a whole text would end one that is to be continued. */
    if (request->task == GENERATE_TOKENIZE) flags |= ORK_TOKENIZE_AFTER;
    int32_t *ids;
    ork_status status =
        ork_tokenize(vocabulary, text.bytes, text.size, flags | ORK_TOKENIZE_LOSSLESS, &ids, &prompt->count);
    if (status == ORK_ERROR_RANGE) {
        const char *loss = pool_printf(pool, "%s", ork_error_message());
        status = ork_tokenize(vocabulary, text.bytes, text.size, flags, &ids, &prompt->count);
        if (status == ORK_OK) diag_warning(diag, NO_SPAN, "%s, so that is left out of the prompt", loss);
    }
    if (!runtime_succeeded(diag, status)) return false;
    pool_own_ids(pool, ids);
    prompt->ids = ids;
    return true;
}
