/* A vocabulary from a GGUF file's keys. One that the file leaves out has the default that llama.cpp gives it.
 */
#include "frontend/vocabulary/dialects.h"
#include "frontend/vocabulary/patterns.h"
#include "runtime/text/byte_level.h"

#define KEY "tokenizer.ggml."

enum gguf_token_type {
    TYPE_NORMAL = 1,
    TYPE_UNKNOWN,
    TYPE_CONTROL,
    TYPE_USER_DEFINED,
    TYPE_UNUSED,
    TYPE_BYTE
};

enum { BERT_LONGEST_WORD = 100 };

struct gguf_keys {
    struct draft *draft;
    const struct gguf_metadata *metadata;
    struct utf8 model;
};

static struct utf8 text_of(const struct gguf_value *value) {
    return value && value->kind == GGUF_TEXT ? (struct utf8){value->text, value->length} : UTF8("");
}

static bool flag_or(const struct gguf_keys *keys, const char *key, bool absent) {
    const struct gguf_value *value = gguf_find(keys->metadata, key);
    return value && value->kind == GGUF_NUMBER ? value->number != 0 : absent;
}

/* Without the key, the token of that name, if it is special. */
static int32_t id_or(const struct gguf_keys *keys, const char *key, const char *usual_name) {
    const struct gguf_value *value = gguf_find(keys->metadata, key);
    if (value && value->kind == GGUF_NUMBER) return draft_id(keys->draft, value->number);
    int32_t id = usual_name ? draft_find(keys->draft, utf8_from_string(usual_name)) : NO_ID;
    return id != NO_ID && keys->draft->tokens.items[id].kind == TOKEN_IS_SPECIAL ? id : NO_ID;
}

/* An absent list is empty. */
static bool find_list(const struct gguf_keys *keys, const char *key, enum gguf_kind kind,
                      struct gguf_value *list) {
    const struct gguf_value *value = gguf_find(keys->metadata, key);
    *list = (struct gguf_value){0};
    if (!value || (value->kind == GGUF_LIST && !value->length)) return true;
    *list = *value;
    return gguf_is_list_of(value, kind) || DRAFT_FAIL(keys->draft, "is damaged: %s is not a list of %s", key,
                                                      kind == GGUF_TEXT ? "texts" : "numbers");
}

static bool find_numbers(const struct gguf_keys *keys, const char *key, size_t count,
                         struct gguf_value *list) {
    return find_list(keys, key, GGUF_NUMBER, list) &&
           (!list->length || list->length == count ||
            DRAFT_FAIL(keys->draft, "is damaged: %s has %llu items for %zu tokens", key,
                       (unsigned long long)list->length, count));
}

static enum token_kind kind_of(const struct gguf_keys *keys, double type, struct utf8 text) {
    /* Some converters gave these the wrong type. */
    if (is_known_end(text)) return TOKEN_IS_SPECIAL;
    if (utf8_equal(keys->model, UTF8("llama")) && named_byte(text.bytes, text.size) != NO_BYTE)
        return TOKEN_IS_BYTE;
    if (type == TYPE_UNKNOWN || type == TYPE_CONTROL) return TOKEN_IS_SPECIAL;
    if (type == TYPE_USER_DEFINED) return TOKEN_IS_ADDED;
    return type == TYPE_UNUSED ? TOKEN_IS_UNUSED : TOKEN_IS_NORMAL;
}

/* GGUF marks the tokens that start a word, where WordPiece marks those that do not. */
static struct utf8 as_word_piece(struct pool *pool, struct utf8 text) {
    if (utf8_starts_with(text, UTF8(SPACE_MARK))) return utf8_part(text, strlen(SPACE_MARK), text.size);
    if (text.size > 1 && text.bytes[0] == '[' && text.bytes[text.size - 1] == ']') return text;
    char *marked = pool_array(pool, strlen("##") + text.size, 1);
    memcpy(mempcpy(marked, "##", strlen("##")), text.bytes, text.size);
    return (struct utf8){marked, strlen("##") + text.size};
}

static bool read_tokens(const struct gguf_keys *keys) {
    struct draft *draft = keys->draft;
    struct gguf_value texts;
    struct gguf_value types;
    if (!find_list(keys, KEY "tokens", GGUF_TEXT, &texts)) return false;
    draft->is_absent = !texts.length;
    if (draft->is_absent) return DRAFT_FAIL(draft, "has no vocabulary");
    if (!find_numbers(keys, KEY "token_type", texts.length, &types)) return false;
    bool is_bert = utf8_equal(keys->model, UTF8("bert"));
    while (texts.length) {
        struct gguf_value item = gguf_take_item(&texts);
        struct draft_token token = {.text = text_of(&item)};
        double type = types.length ? gguf_take_item(&types).number : TYPE_NORMAL;
        token.kind = kind_of(keys, type, token.text);
        if (is_bert && (token.kind == TOKEN_IS_NORMAL || utf8_starts_with(token.text, UTF8(SPACE_MARK))))
            token.text = as_word_piece(draft->pool, token.text);
        if (type == TYPE_UNKNOWN) draft->header.unknown = (int32_t)draft->tokens.count;
        if (!draft_set_token(draft, (double)draft->tokens.count, token)) return false;
    }
    return true;
}

static void read_named_tokens(const struct gguf_keys *keys) {
    struct draft *draft = keys->draft;
    struct vocabulary_header *header = &draft->header;
    header->bos = id_or(keys, KEY "bos_token_id", "<s>");
    header->eos = id_or(keys, KEY "eos_token_id", "</s>");
    if (header->unknown == NO_ID) header->unknown = id_or(keys, KEY "unknown_token_id", "<unk>");
    draft_add_end(draft, header->eos);
    draft_add_end(draft, id_or(keys, KEY "eot_token_id", NULL));
    draft_add_end(draft, id_or(keys, KEY "eom_token_id", NULL));
    draft_add_known_ends(draft);
}

static void add_around(const struct gguf_keys *keys, bool adds_bos, bool adds_eos) {
    struct draft *draft = keys->draft;
    if (flag_or(keys, KEY "add_bos_token", adds_bos) && draft->header.bos != NO_ID)
        VEC_PUSH(draft->pool, &draft->before, draft->header.bos);
    if (flag_or(keys, KEY "add_eos_token", adds_eos) && draft->header.eos != NO_ID)
        VEC_PUSH(draft->pool, &draft->after, draft->header.eos);
}

static bool read_merges(const struct gguf_keys *keys) {
    struct gguf_value merges;
    if (!find_list(keys, KEY "merges", GGUF_TEXT, &merges)) return false;
    while (merges.length) {
        struct gguf_value merge = gguf_take_item(&merges);
        if (!draft_add_spaced_merge(keys->draft, text_of(&merge))) return false;
    }
    keys->draft->header.method = METHOD_MERGES;
    return draft_require_merges(keys->draft, KEY "merges");
}

static bool scores_differ(const struct draft *draft) {
    const float *first = NULL;
    for (size_t id = 0; id < draft->scores.count; id++) {
        if (draft->tokens.items[id].kind != TOKEN_IS_NORMAL) continue;
        if (!first) first = &draft->scores.items[id];
        if (*first != draft->scores.items[id]) return true;
    }
    return false;
}

/* A file that was converted from a tokenizer.json has one score for all tokens, and may have its merges. */
static bool read_scores(const struct gguf_keys *keys) {
    struct draft *draft = keys->draft;
    struct gguf_value scores;
    if (!find_numbers(keys, KEY "scores", draft->tokens.count, &scores)) return false;
    while (scores.length) VEC_PUSH(draft->pool, &draft->scores, (float)gguf_take_item(&scores).number);
    draft->header.method = METHOD_SCORES;
    if (scores_differ(draft)) return true;
    if (gguf_find(keys->metadata, KEY "merges")) {
        draft->scores.count = 0;
        return read_merges(keys);
    }
    diag_warning(draft->diag, NO_SPAN,
                 "'%s' has a SentencePiece vocabulary %s (" KEY "scores), so a text may be cut into other "
                 "tokens than the model was trained on",
                 draft->path,
                 draft->scores.count ? "with the same score for every token" : "without its scores");
    diag_hint(draft->diag,
              "convert the model again, or give ork-generate --vocab with the model's tokenizer.json");
    while (draft->scores.count < draft->tokens.count) VEC_PUSH(draft->pool, &draft->scores, 0);
    return true;
}

/* Phi-3's markers take the spaces after them, which GGUF has no way to say. */
static void mark_phi3_tokens(struct draft *draft) {
    for (size_t id = 0; id < draft->tokens.count; id++) {
        struct draft_token *token = &draft->tokens.items[id];
        if (token->kind != TOKEN_IS_SPECIAL && token->kind != TOKEN_IS_ADDED) continue;
        if (!utf8_equal(token->text, UTF8("<unk>")) && !utf8_equal(token->text, UTF8("<s>")) &&
            !utf8_equal(token->text, UTF8("<|endoftext|>")))
            token->flags |= TOKEN_TAKES_RIGHT_SPACE;
    }
}

static bool read_sentencepiece(const struct gguf_keys *keys) {
    struct draft *draft = keys->draft;
    draft->header.spelling = SPELLING_SPACE_MARK;
    draft->header.flags = VOCABULARY_BYTE_FALLBACK | VOCABULARY_FUSES_UNKNOWN;
    if (flag_or(keys, KEY "add_space_prefix", true)) {
        draft->header.flags |= VOCABULARY_ADDS_SPACE;
        draft_add_normaliser(draft, NORMALISE_PREPEND, 0, "", UTF8(SPACE_MARK));
    }
    draft_add_pre_tokenizer(draft, PRE_SPACE_MARK, PREFIX_NEVER, "");
    if (utf8_equal(text_of(gguf_find(keys->metadata, "general.architecture")), UTF8("phi3")))
        mark_phi3_tokens(draft);
    add_around(keys, true, false);
    return read_scores(keys);
}

static const struct dialect *choose_dialect(const struct gguf_keys *keys) {
    const struct draft *draft = keys->draft;
    const char *chosen = draft->request.pre_tokenizer;
    struct utf8 name = chosen ? utf8_from_string(chosen) : text_of(gguf_find(keys->metadata, KEY "pre"));
    if (!chosen && !name.size) {
        diag_warning(draft->diag, NO_SPAN,
                     "'%s' does not name its pre-tokenizer (" KEY
                     "pre), so 'default' is used, and a text may "
                     "be cut into other tokens than the model was trained on",
                     draft->path);
        diag_hint(draft->diag, "convert the model again, or give ork-generate --vocab with the model's "
                               "tokenizer.json, or with this file and --pre-tokenizer NAME");
        name = UTF8("default");
    }
    const struct dialect *dialect = find_dialect(name);
    if (!dialect)
        draft_error(draft, "needs the pre-tokenizer '%s', which is not supported; %s and their like are",
                    draft_quote(draft, name), list_dialects(draft->pool));
    return dialect;
}

static bool read_byte_level(const struct gguf_keys *keys) {
    struct draft *draft = keys->draft;
    const struct dialect *dialect = read_merges(keys) ? choose_dialect(keys) : NULL;
    if (!dialect) return false;
    draft->header.spelling = SPELLING_BYTE_LEVEL;
    draft->header.flags = dialect->keeps_known_words ? VOCABULARY_KEEPS_KNOWN_WORDS : 0;
    /* Where a file names one, it is the end of the text, which no byte should become. */
    draft->header.unknown = NO_ID;
    if (dialect->composes) draft_add_normaliser(draft, NORMALISE_UNICODE, UNICODE_COMPOSED, "", UTF8(""));
    for (size_t i = 0; i < MAX_DIALECT_PATTERNS && dialect->patterns[i]; i++)
        draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_ISOLATED, dialect->patterns[i]);
    draft_add_pre_tokenizer(draft, PRE_BYTE_LEVEL, PREFIX_NEVER, "");
    add_around(keys, dialect->adds_bos, dialect->adds_eos);
    return true;
}

static bool read_word_piece(const struct gguf_keys *keys) {
    struct draft *draft = keys->draft;
    struct vocabulary_header *header = &draft->header;
    header->method = METHOD_WORD_PIECE;
    header->spelling = SPELLING_WORD_PIECE;
    header->flags = VOCABULARY_ADDS_SPACE;
    header->longest_word = BERT_LONGEST_WORD;
    header->continuation = draft_keep_text(draft, UTF8("##"));
    if (header->unknown == NO_ID) header->unknown = draft_find(draft, UTF8("[UNK]"));
    if (header->unknown == NO_ID) return DRAFT_FAIL(draft, "has the tokenizer 'bert', but no unknown token");
    /* Most files do not say whether the model has capitals, but its tokens show it. */
    bool lowercases = flag_or(keys, KEY "normalizer.lowercase", draft_find(draft, UTF8("A")) == NO_ID);
    bool strips_accents = flag_or(keys, KEY "normalizer.strip_accents", lowercases);
    add_bert_normalisers(draft, (struct bert_options){.cleans = true,
                                                      .isolates_ideographs = true,
                                                      .strips_accents = strips_accents,
                                                      .lowercases = lowercases});
    add_bert_pre_tokenizers(draft);
    int32_t first = id_or(keys, KEY "cls_token_id", "[CLS]");
    int32_t last = id_or(keys, KEY "seperator_token_id", "[SEP]"); /* So GGUF spells it. */
    if (first == NO_ID) first = header->bos;
    if (last == NO_ID) last = header->eos;
    if (first != NO_ID) VEC_PUSH(draft->pool, &draft->before, first);
    if (last != NO_ID) VEC_PUSH(draft->pool, &draft->after, last);
    return true;
}

bool draft_from_gguf(struct draft *draft, const struct gguf_metadata *metadata) {
    struct gguf_keys keys = {draft, metadata, text_of(gguf_find(metadata, KEY "model"))};
    if (!read_tokens(&keys)) return false;
    read_named_tokens(&keys);
    draft->header.chat_template =
        draft_keep_text(draft, text_of(gguf_find(metadata, "tokenizer.chat_template")));
    if (utf8_equal(keys.model, UTF8("gpt2"))) return read_byte_level(&keys);
    if (draft->request.pre_tokenizer)
        return DRAFT_FAIL(draft, "has the tokenizer '%s', for which no pre-tokenizer can be chosen",
                          draft_quote(draft, keys.model));
    if (utf8_equal(keys.model, UTF8("llama"))) return read_sentencepiece(&keys);
    if (utf8_equal(keys.model, UTF8("bert"))) return read_word_piece(&keys);
    return DRAFT_FAIL(draft,
                      "has the tokenizer '%s'; only 'llama' (SentencePiece), 'gpt2' (byte-level BPE) and "
                      "'bert' (WordPiece) are supported",
                      draft_quote(draft, keys.model));
}
