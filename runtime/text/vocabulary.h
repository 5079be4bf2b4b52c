/* A vocabulary that has been checked and indexed. */
#ifndef ORK_RUNTIME_TEXT_VOCABULARY_H
#define ORK_RUNTIME_TEXT_VOCABULARY_H

#include "runtime/sized_struct.h"
#include "runtime/text/pattern.h"
#include "runtime/text/vocabulary_format.h"

#include <ork/text.h>

struct step_list {
    const struct vocabulary_step *steps;
    size_t count;
    pcre2_code *patterns[VOCABULARY_MAX_STEPS]; /* NULL for a step that has none. */
};

/* Open addressing. Each slot has an index, or NO_ID. */
struct index_table {
    int32_t *slots;
    size_t mask;
};

struct added_token {
    struct utf8 text;
    int32_t id;
};

/* Added and special tokens, sorted by their text. */
struct added_tokens {
    struct added_token *tokens;
    size_t count;
    bool first_bytes[UINT8_MAX + 1];
    struct utf8_buffer texts;
};

struct ork_vocabulary {
    void *bytes;
    size_t size;
    const struct vocabulary_header *header;
    const struct vocabulary_token *tokens;
    const float *scores;
    const struct vocabulary_merge *merges;
    const int32_t *before, *after, *ends;
    const char *texts;
    size_t token_count;
    struct step_list normalisers, pre_tokenizers;

    uint64_t seed; /* For both tables. It is a hash of the whole, so that no file can aim at collisions. */
    struct index_table token_table, merge_table;
    size_t longest_token;
    int32_t byte_tokens[UINT8_MAX + 1];
    struct added_tokens raw_added, normalised_added;
    struct added_tokens controls; /* Those of both lists that are control tokens, by their raw text. */
    struct id_list control_ids;
};

static inline struct utf8 vocabulary_text(const ork_vocabulary *vocabulary, struct vocabulary_text text) {
    return (struct utf8){vocabulary->texts + text.offset, text.size};
}

static inline struct utf8 vocabulary_token_text(const ork_vocabulary *vocabulary, int32_t id) {
    return vocabulary_text(vocabulary, vocabulary->tokens[id].text);
}

/* Also of an id past the last token, since a model's table is often padded. */
static inline enum token_kind vocabulary_kind(const ork_vocabulary *vocabulary, int32_t id) {
    return (size_t)id < vocabulary->token_count ? vocabulary->tokens[id].kind : TOKEN_IS_UNUSED;
}

/* Points the members that come before `seed` into `bytes`, and checks all that they hold. */
ork_status vocabulary_check_bytes(ork_vocabulary *vocabulary);

/* A normal or an added token by its text, or NO_ID. No special token is found, so no word becomes one. */
int32_t vocabulary_find(const ork_vocabulary *vocabulary, struct utf8 text);
/* The place of that pair in the list of merges, or NO_ID. */
int32_t vocabulary_find_merge(const ork_vocabulary *vocabulary, int32_t left, int32_t right);

/* Appends the bytes that a token stands for within a text. A special token gives its name. */
ork_status vocabulary_spell(const ork_vocabulary *vocabulary, int32_t id, struct utf8_buffer *spelt);

#endif
