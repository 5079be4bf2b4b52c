/* A vocabulary from the tokenizer.json of Hugging Face's tokenizers: its tokens and its model. */
#include "frontend/vocabulary/tokenizer_json.h"

#include "runtime/text/byte_level.h"

#include <math.h>

static double number_or_nan(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Older files do not name it. */
static const char *model_type(const json_t *model) {
    const json_t *type = json_member(model, "type");
    if (json_is_string(type)) return json_string_value(type);
    if (json_is_array(json_member(model, "vocab"))) return "Unigram";
    if (json_member(model, "merges")) return "BPE";
    return json_member(model, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

static bool read_model_tokens(struct draft *draft, const json_t *model) {
    json_t *tokens = json_object_get(model, "vocab");
    bool has_bytes = json_flag_or(model, "byte_fallback", false);
    const char *key;
    json_t *id;
    json_object_foreach(tokens, key, id) {
        struct draft_token token = {json_key_utf8(draft->pool, key), TOKEN_IS_NORMAL, 0};
        if (has_bytes && named_byte(token.text.bytes, token.text.size) != NO_BYTE) token.kind = TOKEN_IS_BYTE;
        int32_t taken = draft_id(draft, number_or_nan(id));
        if (taken != NO_ID && draft->tokens.items[taken].kind != TOKEN_IS_UNUSED)
            return DRAFT_FAIL(draft, "is damaged: two tokens have the id %d", taken);
        if (!draft_set_token(draft, number_or_nan(id), token)) return false;
    }
    return true;
}

bool read_added_token(struct draft *draft, double id, const json_t *token) {
    bool is_special = json_flag_or(token, "special", false);
    struct draft_token added = {json_utf8(draft->pool, json_member(token, "content")),
                                is_special ? TOKEN_IS_SPECIAL : TOKEN_IS_ADDED, 0};
    if (json_flag_or(token, "lstrip", false)) added.flags |= TOKEN_TAKES_LEFT_SPACE;
    if (json_flag_or(token, "rstrip", false)) added.flags |= TOKEN_TAKES_RIGHT_SPACE;
    if (json_flag_or(token, "single_word", false)) added.flags |= TOKEN_IS_WHOLE_WORD;
    if (json_flag_or(token, "normalized", !is_special)) added.flags |= TOKEN_IS_NORMALISED;
    /* One that the model has keeps the model's id. */
    int32_t known = draft_find(draft, added.text);
    return draft_set_token(draft, known == NO_ID ? id : known, added);
}

static bool read_added_tokens(struct draft *draft, const json_t *tokens) {
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        if (!read_added_token(draft, number_or_nan(json_member(token, "id")), token)) return false;
    }
    return true;
}

static bool read_json_merge(struct draft *draft, const json_t *merge) {
    if (json_array_size(merge) != 2) return draft_add_spaced_merge(draft, json_utf8(draft->pool, merge));
    return draft_add_merge(draft, json_utf8(draft->pool, json_array_get(merge, 0)),
                           json_utf8(draft->pool, json_array_get(merge, 1)));
}

static bool read_bpe(struct draft *draft, const json_t *model) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++)
        if (json_string_length(json_member(model, affixes[i])))
            return DRAFT_FAIL(draft, "has BPE with %s, which is not supported", affixes[i]);
    if (json_number_value(json_member(model, "dropout")) != 0)
        return DRAFT_FAIL(draft, "has BPE with dropout, which is not supported");
    draft->header.method = METHOD_MERGES;
    if (json_flag_or(model, "ignore_merges", false)) draft->header.flags |= VOCABULARY_KEEPS_KNOWN_WORDS;
    if (json_flag_or(model, "byte_fallback", false)) draft->header.flags |= VOCABULARY_BYTE_FALLBACK;
    if (json_flag_or(model, "fuse_unk", false)) draft->header.flags |= VOCABULARY_FUSES_UNKNOWN;
    const json_t *merges = json_member(model, "merges");
    for (size_t i = 0; i < json_array_size(merges); i++)
        if (!read_json_merge(draft, json_array_get(merges, i))) return false;
    return draft_require_merges(draft, "model.merges");
}

static bool read_json_word_piece(struct draft *draft, const json_t *model) {
    struct vocabulary_header *header = &draft->header;
    double longest = number_or_nan(json_member(model, "max_input_chars_per_word"));
    if (!(longest >= 0 && longest <= VOCABULARY_MAX_WORD_CHARACTERS))
        return DRAFT_FAIL(draft, "needs a max_input_chars_per_word of at most %d",
                          VOCABULARY_MAX_WORD_CHARACTERS);
    if (header->unknown == NO_ID) return DRAFT_FAIL(draft, "has WordPiece, but no unknown token");
    header->method = METHOD_WORD_PIECE;
    header->spelling = SPELLING_WORD_PIECE;
    header->flags |= VOCABULARY_ADDS_SPACE;
    header->longest_word = (uint32_t)longest;
    header->continuation =
        draft_keep_text(draft, json_utf8(draft->pool, json_member(model, "continuing_subword_prefix")));
    return true;
}

bool draft_from_json(struct draft *draft, struct bytes bytes) {
    struct json_fault fault;
    const json_t *root = parse_json_object(draft->pool, bytes, &fault);
    if (!root)
        return DRAFT_FAIL(draft, "is %s: line %d is not valid JSON: %s",
                          fault.is_truncated ? "truncated" : "damaged", fault.line,
                          printable(draft->pool, fault.problem));
    const json_t *model = json_member(root, "model");
    if (!json_member(model, "vocab"))
        return DRAFT_FAIL(draft, "is not a tokenizer.json: it has no model.vocab");
    const char *type = model_type(model);
    bool is_bpe = strcmp(type, "BPE") == 0;
    if (!is_bpe && strcmp(type, "WordPiece") != 0)
        return DRAFT_FAIL(draft, "has the model '%s'; only BPE and WordPiece are supported",
                          printable(draft->pool, type));
    if (!read_model_tokens(draft, model) || !read_added_tokens(draft, json_member(root, "added_tokens")) ||
        !read_companions(draft))
        return false;
    if (!draft->tokens.count) return DRAFT_FAIL(draft, "has no tokens");
    if (json_member(model, "unk_token"))
        draft->header.unknown = draft_find(draft, json_utf8(draft->pool, json_member(model, "unk_token")));
    if (!read_normaliser(draft, json_member(root, "normalizer")) ||
        !read_pre_tokenizer(draft, json_member(root, "pre_tokenizer")) ||
        !(is_bpe ? read_bpe(draft, model) : read_json_word_piece(draft, model)) ||
        !read_post_processor(draft, json_member(root, "post_processor")))
        return false;
    if (draft->header.bos == NO_ID && draft->before.count) draft->header.bos = draft->before.items[0];
    return true;
}
