/* What both kinds of tokenizer share. */
#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

void tokenizer_open(struct example_tokenizer *tokenizer, const char *path) {
    *tokenizer = (struct example_tokenizer){0};
    struct vocabulary *vocabulary = &tokenizer->vocabulary;
    vocabulary_read(vocabulary, path);
    if (text_is(vocabulary->model, "gpt2"))
        tokenizer->dialect = byte_level_dialect(vocabulary);
    else if (!text_is(vocabulary->model, "llama"))
        die("'%s' has the tokenizer '%.*s'; only 'llama' (SentencePiece) and 'gpt2' (byte-level BPE) are "
            "supported",
            path, (int)vocabulary->model.size, vocabulary->model.size ? vocabulary->model.bytes : "");
    for (int32_t id = 0; id < (int32_t)vocabulary->pieces.count; id++) {
        enum token_type type = token_type(vocabulary, id);
        if (type == TOKEN_CONTROL || type == TOKEN_USER_DEFINED || type == TOKEN_UNKNOWN)
            ids_push(&tokenizer->specials, id);
    }
}

void tokenizer_close(struct example_tokenizer *tokenizer) {
    vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer->specials.items);
}

/* The longest special token that `text` starts with, or ABSENT. */
static int32_t special_at(const struct example_tokenizer *tokenizer, struct text text) {
    int32_t best = ABSENT;
    size_t best_size = 0;
    for (size_t i = 0; i < tokenizer->specials.count; i++) {
        struct text piece = tokenizer->vocabulary.pieces.items[tokenizer->specials.items[i]];
        if (piece.size <= best_size || !text_starts_with(text, piece)) continue;
        best = tokenizer->specials.items[i];
        best_size = piece.size;
    }
    return best;
}

static void encode_plain(const struct example_tokenizer *tokenizer, struct text text, struct ids *ids) {
    if (!text.size) return;
    if (tokenizer->dialect)
        byte_level_encode(&tokenizer->vocabulary, tokenizer->dialect, text, ids);
    else
        sentencepiece_encode(&tokenizer->vocabulary, text, ids);
}

void tokenizer_encode(const struct example_tokenizer *tokenizer, struct text text, struct ids *ids) {
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;
    if (vocabulary->adds_bos != 0 && vocabulary->bos != ABSENT) ids_push(ids, vocabulary->bos);
    for (size_t at = 0; at < text.size;) {
        int32_t special = special_at(tokenizer, text_after(text, at));
        if (special == ABSENT) {
            at++;
            continue;
        }
        encode_plain(tokenizer, (struct text){text.bytes, at}, ids);
        ids_push(ids, special);
        text = text_after(text, at + vocabulary->pieces.items[special].size);
        at = 0;
    }
    encode_plain(tokenizer, text, ids);
}

void tokenizer_print(struct example_tokenizer *tokenizer, int32_t id, FILE *stream) {
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;
    /* A model's table is often padded past the end of its vocabulary. */
    enum token_type type = (size_t)id < vocabulary->pieces.count ? token_type(vocabulary, id) : TOKEN_UNUSED;
    if (type == TOKEN_CONTROL || type == TOKEN_UNUSED) return;
    struct text piece = vocabulary->pieces.items[id];
    if (!tokenizer->dialect)
        sentencepiece_print(vocabulary, id, !tokenizer->has_printed, stream);
    else if (type == TOKEN_NORMAL)
        byte_level_print(piece, stream);
    else
        fwrite(piece.bytes, 1, piece.size, stream);
    tokenizer->has_printed = true;
}

void tokenizer_list_ends(const struct example_tokenizer *tokenizer, struct ids *ends) {
    static const char *const names[] = {"<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>",
                                        "<|im_end|>"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        int32_t id = text_list_find(&tokenizer->vocabulary.pieces, (struct text){names[i], strlen(names[i])});
        if (id != ABSENT) ids_push(ends, id);
    }
}
