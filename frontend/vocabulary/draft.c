#include "frontend/vocabulary/draft.h"

#include <math.h>
#include <ork/text.h>

void draft_error(const struct draft *draft, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = pool_vprintf(draft->pool, format, arguments);
    va_end(arguments);
    diag_error(draft->diag, draft->request.span, "'%s' %s", draft->path, message);
}

const char *draft_quote(const struct draft *draft, struct utf8 text) {
    int size = (int)min_i64((int64_t)text.size, VOCABULARY_MAX_TOKEN_BYTES);
    return printable(draft->pool, pool_printf(draft->pool, "%.*s", size, text.bytes));
}

bool draft_set_token(struct draft *draft, double id, struct draft_token token) {
    if (!(id >= 0 && id < VOCABULARY_MAX_TOKENS) || id != floor(id))
        return DRAFT_FAIL(draft, "gives the token '%s' an id that is not a whole number below %d",
                          draft_quote(draft, token.text), VOCABULARY_MAX_TOKENS);
    if (token.text.size > VOCABULARY_MAX_TOKEN_BYTES)
        return DRAFT_FAIL(draft, "has a token, number %.0f, that passes the limit of %d bytes", id,
                          VOCABULARY_MAX_TOKEN_BYTES);
    if (utf8_valid_size(token.text) < token.text.size)
        return DRAFT_FAIL(draft, "is damaged: token %.0f is not UTF-8", id);
    while (draft->tokens.count <= (size_t)id)
        VEC_PUSH(draft->pool, &draft->tokens, (struct draft_token){UTF8(""), TOKEN_IS_UNUSED, 0});
    draft->tokens.items[(size_t)id] = token;
    if (draft_find(draft, token.text) == NO_ID) {
        int32_t *kept = POOL_NEW(draft->pool, int32_t);
        *kept = (int32_t)id;
        map_set(draft->pool, &draft->ids, token.text.bytes, token.text.size, kept);
    }
    return true;
}

int32_t draft_find(const struct draft *draft, struct utf8 text) {
    const int32_t *id = map_get(&draft->ids, text.bytes, text.size);
    return id && utf8_equal(draft->tokens.items[*id].text, text) ? *id : NO_ID;
}

int32_t draft_id(const struct draft *draft, double id) {
    return id >= 0 && id < (double)draft->tokens.count && id == floor(id) ? (int32_t)id : NO_ID;
}

bool draft_add_merge(struct draft *draft, struct utf8 left, struct utf8 right) {
    char joined[VOCABULARY_MAX_TOKEN_BYTES];
    struct vocabulary_merge merge = {draft_find(draft, left), draft_find(draft, right), NO_ID};
    if (left.size + right.size <= sizeof joined) {
        memcpy(mempcpy(joined, left.bytes, left.size), right.bytes, right.size);
        merge.joined = draft_find(draft, (struct utf8){joined, left.size + right.size});
    }
    if (merge.left == NO_ID || merge.right == NO_ID || merge.joined == NO_ID)
        return DRAFT_FAIL(draft, "is damaged: it merges '%s' and '%s', but has no token for %s",
                          draft_quote(draft, left), draft_quote(draft, right),
                          merge.left == NO_ID || merge.right == NO_ID ? "one of them" : "the result");
    VEC_PUSH(draft->pool, &draft->merges, merge);
    return true;
}

bool draft_add_spaced_merge(struct draft *draft, struct utf8 merge) {
    const char *space = merge.size ? memchr(merge.bytes + 1, ' ', merge.size - 1) : NULL;
    if (!space)
        return DRAFT_FAIL(draft, "is damaged: the merge '%s' is not a pair", draft_quote(draft, merge));
    size_t at = space - merge.bytes;
    return draft_add_merge(draft, utf8_part(merge, 0, at), utf8_part(merge, at + 1, merge.size));
}

bool draft_require_merges(const struct draft *draft, const char *key) {
    if (draft->merges.count) return true;
    VEC_EACH (token, &draft->tokens) {
        size_t first_size = 0;
        if (token.kind != TOKEN_IS_NORMAL || !token.text.size) continue;
        utf8_next(token.text, &first_size);
        if (first_size < token.text.size)
            return DRAFT_FAIL(draft, "has a BPE vocabulary without its merges (%s); convert the model again",
                              key);
    }
    return true;
}

void draft_add_end(struct draft *draft, int32_t id) {
    if (id == NO_ID || draft->ends.count > VOCABULARY_MAX_LISTED) return;
    VEC_EACH (end, &draft->ends)
        if (end == id) return;
    VEC_PUSH(draft->pool, &draft->ends, id);
}

bool is_known_end(struct utf8 name) {
    static const char *const names[] = {
        "<|end_of_text|>",      "<|eot_id|>", "<|eom_id|>", "<|endoftext|>", "<|im_end|>", "<|end|>",
        "<end_of_turn>",        "<|eot|>",    "<|eom|>",    "<|EOT|>",       "<EOT>",      "<|end_of_turn|>",
        "<｜end▁of▁sentence｜>"};
    for (size_t i = 0; utf8_starts_with(name, UTF8("<")) && i < COUNT_OF(names); i++)
        if (utf8_equal(name, utf8_from_string(names[i]))) return true;
    return false;
}

/* Some vocabularies have these names as plain text. */
static bool is_special_end(struct draft_token token) {
    static const char *const names[] = {
        "</s>", "<eos>", "<end_of_utterance>", "<|END_OF_TURN_TOKEN|>", "[|endofturn|]", "<|endofturn|>"};
    for (size_t i = 0; token.kind == TOKEN_IS_SPECIAL && i < COUNT_OF(names); i++)
        if (utf8_equal(token.text, utf8_from_string(names[i]))) return true;
    return false;
}

void draft_add_known_ends(struct draft *draft) {
    for (size_t id = 0; id < draft->tokens.count; id++) {
        struct draft_token token = draft->tokens.items[id];
        if (is_known_end(token.text) || is_special_end(token)) draft_add_end(draft, (int32_t)id);
    }
}

struct vocabulary_text draft_keep_text(struct draft *draft, struct utf8 text) {
    /* The first text is empty, so a zeroed record is a valid one. */
    if (!draft->texts.count) VEC_PUSH(draft->pool, &draft->texts, '\0');
    if (!text.size) return (struct vocabulary_text){0};
    struct vocabulary_text kept = {(uint32_t)draft->texts.count, (uint32_t)text.size};
    VEC_RESERVE(draft->pool, &draft->texts, draft->texts.count + text.size + 1);
    memcpy(draft->texts.items + draft->texts.count, text.bytes, text.size);
    draft->texts.count += text.size;
    VEC_PUSH(draft->pool, &draft->texts, '\0');
    return kept;
}

static void add_step(struct draft *draft, draft_steps *steps, struct vocabulary_step step,
                     const char *pattern, struct utf8 text) {
    step.pattern = draft_keep_text(draft, utf8_from_string(pattern));
    step.text = draft_keep_text(draft, text);
    VEC_PUSH(draft->pool, steps, step);
}

void draft_add_normaliser(struct draft *draft, enum normaliser_kind kind, unsigned option,
                          const char *pattern, struct utf8 text) {
    add_step(draft, &draft->normalisers, (struct vocabulary_step){.kind = kind, .option = option}, pattern,
             text);
}

void draft_add_pre_tokenizer(struct draft *draft, enum pre_tokenizer_kind kind, unsigned option,
                             const char *pattern) {
    add_step(draft, &draft->pre_tokenizers, (struct vocabulary_step){.kind = kind, .option = option}, pattern,
             UTF8(""));
}

static bool check_packed(const struct draft *draft, struct packed_vocabulary packed) {
    ork_vocabulary *vocabulary;
    ork_status status = ork_vocabulary_load(packed.bytes, packed.size, &vocabulary);
    ork_vocabulary_free(vocabulary);
    if (status == ORK_ERROR_NO_MEMORY) pool_out_of_memory();
    return status == ORK_OK || DRAFT_FAIL(draft, "is not supported: %s", ork_error_message());
}

bool draft_pack(struct draft *draft, struct pool *pool, struct packed_vocabulary *packed) {
    struct vocabulary_token *tokens = POOL_ARRAY(draft->pool, struct vocabulary_token, draft->tokens.count);
    for (size_t id = 0; id < draft->tokens.count; id++) {
        struct draft_token token = draft->tokens.items[id];
        tokens[id] = (struct vocabulary_token){draft_keep_text(draft, token.text), token.kind, token.flags};
    }
    const struct {
        const void *items;
        size_t count;
    } parts[VOCABULARY_PART_COUNT] = {
        [VOCABULARY_TOKENS] = {tokens, draft->tokens.count},
        [VOCABULARY_SCORES] = {draft->scores.items, draft->scores.count},
        [VOCABULARY_MERGES] = {draft->merges.items, draft->merges.count},
        [VOCABULARY_NORMALISERS] = {draft->normalisers.items, draft->normalisers.count},
        [VOCABULARY_PRE_TOKENIZERS] = {draft->pre_tokenizers.items, draft->pre_tokenizers.count},
        [VOCABULARY_BEFORE] = {draft->before.items, draft->before.count},
        [VOCABULARY_AFTER] = {draft->after.items, draft->after.count},
        [VOCABULARY_ENDS] = {draft->ends.items, draft->ends.count},
        [VOCABULARY_TEXTS] = {draft->texts.items, draft->texts.count},
    };
    struct vocabulary_header header = draft->header;
    memcpy(header.magic, VOCABULARY_MAGIC, sizeof header.magic);
    header.version = VOCABULARY_VERSION;
    size_t size = sizeof header;
    for (enum vocabulary_part part = 0; part < VOCABULARY_PART_COUNT; part++) {
        header.counts[part] = (uint32_t)parts[part].count;
        size += parts[part].count * vocabulary_item_bytes(part);
    }
    if (size > INT32_MAX) return DRAFT_FAIL(draft, "has a vocabulary that passes the limit of 2 GiB");

    char *bytes = pool_array(pool, size, 1);
    char *end = mempcpy(bytes, &header, sizeof header);
    for (enum vocabulary_part part = 0; part < VOCABULARY_PART_COUNT; part++)
        if (parts[part].count)
            end = mempcpy(end, parts[part].items, parts[part].count * vocabulary_item_bytes(part));
    if (!check_packed(draft, (struct packed_vocabulary){bytes, size})) return false;
    *packed = (struct packed_vocabulary){bytes, size};
    return true;
}
