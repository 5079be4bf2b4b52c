/* Loads a vocabulary, and looks things up in it. */
#include "runtime/text/vocabulary.h"

#include "runtime/checksum.h"
#include "runtime/text/byte_level.h"
#include "runtime/text/tokenizer.h"

#include <stdlib.h>

static ork_status make_table(struct index_table *table, size_t count) {
    size_t slots = 1;
    while (slots <= 2 * count) slots *= 2;
    table->slots = reallocarray(NULL, slots, sizeof *table->slots);
    if (!table->slots) return TEXT_NO_MEMORY();
    for (size_t i = 0; i < slots; i++) table->slots[i] = NO_ID;
    table->mask = slots - 1;
    return ORK_OK;
}

/* Both give the slot that holds it, or the empty one where it belongs. */
static int32_t *token_slot(const ork_vocabulary *vocabulary, struct utf8 text) {
    const struct index_table *table = &vocabulary->token_table;
    for (size_t at = XXH64(text.bytes, text.size, vocabulary->seed);; at++) {
        int32_t *slot = &table->slots[at & table->mask];
        if (*slot == NO_ID || utf8_equal(vocabulary_token_text(vocabulary, *slot), text)) return slot;
    }
}

static int32_t *merge_slot(const ork_vocabulary *vocabulary, int32_t left, int32_t right) {
    const struct index_table *table = &vocabulary->merge_table;
    const int32_t pair[] = {left, right};
    for (size_t at = XXH64(pair, sizeof pair, vocabulary->seed);; at++) {
        int32_t *slot = &table->slots[at & table->mask];
        if (*slot == NO_ID) return slot;
        if (vocabulary->merges[*slot].left == left && vocabulary->merges[*slot].right == right) return slot;
    }
}

int32_t vocabulary_find(const ork_vocabulary *vocabulary, struct utf8 text) {
    return text.size <= vocabulary->longest_token ? *token_slot(vocabulary, text) : NO_ID;
}

int32_t vocabulary_find_merge(const ork_vocabulary *vocabulary, int32_t left, int32_t right) {
    return *merge_slot(vocabulary, left, right);
}

static ork_status index_tokens(ork_vocabulary *vocabulary) {
    TRY(make_table(&vocabulary->token_table, vocabulary->token_count));
    for (int byte = 0; byte <= UINT8_MAX; byte++) vocabulary->byte_tokens[byte] = NO_ID;
    /* Backwards, so that of two equal tokens the first is found. */
    for (int32_t id = (int32_t)vocabulary->token_count - 1; id >= 0; id--) {
        struct utf8 text = vocabulary_token_text(vocabulary, id);
        enum token_kind kind = vocabulary->tokens[id].kind;
        if (kind == TOKEN_IS_BYTE) vocabulary->byte_tokens[named_byte(text.bytes, text.size)] = id;
        if (kind != TOKEN_IS_NORMAL && kind != TOKEN_IS_ADDED) continue;
        *token_slot(vocabulary, text) = id;
        if (text.size > vocabulary->longest_token) vocabulary->longest_token = text.size;
    }
    return ORK_OK;
}

static ork_status index_merges(ork_vocabulary *vocabulary) {
    uint32_t count = vocabulary->header->counts[VOCABULARY_MERGES];
    TRY(make_table(&vocabulary->merge_table, count));
    for (uint32_t i = 0; i < count; i++) {
        const struct vocabulary_merge *merge = &vocabulary->merges[i];
        if (vocabulary->tokens[merge->joined].kind != TOKEN_IS_SPECIAL)
            *merge_slot(vocabulary, merge->left, merge->right) = (int32_t)i;
    }
    return ORK_OK;
}

static ork_status fill_vocabulary(ork_vocabulary *vocabulary, const void *bytes, size_t size) {
    vocabulary->bytes = malloc(size ? size : 1);
    if (!vocabulary->bytes) return TEXT_NO_MEMORY();
    memcpy(vocabulary->bytes, bytes, size);
    vocabulary->size = size;
    TRY(vocabulary_check_bytes(vocabulary));
    vocabulary->seed = XXH64(bytes, size, 0);
    TRY(index_tokens(vocabulary));
    TRY(index_merges(vocabulary));
    return index_added_tokens(vocabulary);
}

ork_status ork_vocabulary_load(const void *bytes, size_t size, ork_vocabulary **vocabulary) {
    if (vocabulary) *vocabulary = NULL;
    REQUIRE(bytes && vocabulary);
    ork_vocabulary *made = calloc(1, sizeof *made);
    if (!made) return TEXT_NO_MEMORY();
    ork_status status = fill_vocabulary(made, bytes, size);
    if (status == ORK_OK)
        *vocabulary = made;
    else
        ork_vocabulary_free(made);
    return status;
}

void ork_vocabulary_free(ork_vocabulary *vocabulary) {
    if (!vocabulary) return;
    for (size_t i = 0; i < VOCABULARY_MAX_STEPS; i++) {
        pcre2_code_free(vocabulary->normalisers.patterns[i]);
        pcre2_code_free(vocabulary->pre_tokenizers.patterns[i]);
    }
    free(vocabulary->raw_added.tokens);
    free(vocabulary->raw_added.texts.bytes);
    free(vocabulary->normalised_added.tokens);
    free(vocabulary->normalised_added.texts.bytes);
    free(vocabulary->controls.tokens);
    free(vocabulary->control_ids.ids);
    free(vocabulary->token_table.slots);
    free(vocabulary->merge_table.slots);
    free(vocabulary->bytes);
    free(vocabulary);
}

ork_status ork_vocabulary_describe(const ork_vocabulary *vocabulary, ork_vocabulary_info *info) {
    REQUIRE(vocabulary && info);
    const struct vocabulary_header *header = vocabulary->header;
    struct utf8 chat_template = vocabulary_text(vocabulary, header->chat_template);
    ork_vocabulary_info whole = {.token_count = vocabulary->token_count,
                                 .bos = header->bos,
                                 .eos = header->eos,
                                 .before = vocabulary->before,
                                 .after = vocabulary->after,
                                 .ends = vocabulary->ends,
                                 .before_count = header->counts[VOCABULARY_BEFORE],
                                 .after_count = header->counts[VOCABULARY_AFTER],
                                 .end_count = header->counts[VOCABULARY_ENDS],
                                 .chat_template = chat_template.size ? chat_template.bytes : NULL,
                                 .controls = vocabulary->control_ids.ids,
                                 .control_count = vocabulary->control_ids.count};
    return give_struct(info, &whole, sizeof whole, FIRST_SIZE(ork_vocabulary_info, chat_template));
}

ork_status ork_token_name(const ork_vocabulary *vocabulary, int32_t id, const char **name, size_t *size) {
    REQUIRE(vocabulary && name && size);
    if (id < 0 || (size_t)id >= vocabulary->token_count)
        return ork_fail(ORK_ERROR_RANGE, "there is no token %d; the vocabulary has %zu", id,
                        vocabulary->token_count);
    *name = vocabulary_token_text(vocabulary, id).bytes;
    *size = vocabulary->tokens[id].text.size;
    return ORK_OK;
}
