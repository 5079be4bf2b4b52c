#include "frontend/vocabulary/tokenise.h"

#include "frontend/vocabulary/files.h"

#include <ork/text.h>
#include <sys/stat.h>

static void free_vocabulary(void *vocabulary) {
    ork_vocabulary_free(vocabulary);
}

static void free_ids(void *ids) {
    ork_ids_free(ids);
}

static ork_status encode(struct pool *pool, struct pool *scratch, const struct graph *graph, struct utf8 text,
                         struct text_tokens *tokens) {
    ork_vocabulary *vocabulary;
    TRY(ork_vocabulary_load(graph->vocabulary.bytes, graph->vocabulary.size, &vocabulary));
    pool_defer(scratch, free_vocabulary, vocabulary);
    ork_vocabulary_info info = {.size = sizeof info};
    TRY(ork_vocabulary_describe(vocabulary, &info));
    int32_t *ids;
    *tokens = (struct text_tokens){.bos = info.before_count ? info.before[0] : NO_ID};
    TRY(ork_tokenize(vocabulary, text.bytes, text.size, 0, &ids, &tokens->count));
    pool_defer(pool, free_ids, ids);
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

static struct utf8 with_unix_lines(struct pool *pool, struct utf8 text) {
    char *copy = pool_array(pool, text.size, 1);
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++)
        if (!utf8_starts_with(utf8_part(text, at, text.size), UTF8("\r\n"))) copy[size++] = text.bytes[at];
    return (struct utf8){copy, size};
}

static bool read_text(struct pool *pool, const char *path, struct utf8 *text, struct diag *diag) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return DIAG_FAIL(diag, NO_SPAN, "'%s' is a folder, not a text", path);
    struct reader reader = open_text_file(pool, path, diag, NO_SPAN);
    if (!reader.file) return false;
    *text = with_unix_lines(pool, file_text(reader.file->bytes));
    if (utf8_starts_with(*text, UTF8("\xff\xfe")) || utf8_starts_with(*text, UTF8("\xfe\xff")))
        return READ_FAIL(&reader, "is UTF-16; save it as UTF-8");
    return !memchr(text->bytes, 0, text->size) ||
           READ_FAIL(&reader, "has a zero byte, so it is UTF-16 or no text at all; save it as UTF-8");
}

bool tokenise_file(struct pool *pool, const struct graph *graph, const char *path, struct text_tokens *tokens,
                   struct diag *diag) {
    struct pool scratch = {0};
    struct utf8 text;
    bool is_done = read_text(&scratch, path, &text, diag) &&
                   tokenise_named(pool, graph, text, pool_printf(&scratch, "'%s'", path), tokens, diag);
    pool_free(&scratch);
    return is_done;
}
