/* A vocabulary while it is being put together. */
#ifndef ORK_FRONTEND_VOCABULARY_DRAFT_H
#define ORK_FRONTEND_VOCABULARY_DRAFT_H

#include "base/json.h"
#include "base/map.h"
#include "frontend/vocabulary/vocabulary.h"
#include "frontend/weights/format.h"
#include "runtime/text/utf8.h"
#include "runtime/text/vocabulary_format.h"

typedef VEC(int32_t) draft_ids;
typedef VEC(struct vocabulary_step) draft_steps;

struct draft_token {
    struct utf8 text;
    enum token_kind kind;
    unsigned flags;
};

/* Starts with the members up to `path` set. */
struct draft {
    struct pool *pool; /* Freed once the vocabulary is packed. */
    struct weight_files *files;
    struct diag *diag;
    struct vocabulary_request request;
    const char *path; /* The file that messages name. */

    bool is_absent;                  /* The failure was that there is no vocabulary at all. */
    struct vocabulary_header header; /* Without its counts. */
    VEC(struct draft_token) tokens;
    struct map ids; /* From a token's text to its int32_t id. */
    VEC(float) scores;
    VEC(struct vocabulary_merge) merges;
    draft_steps normalisers, pre_tokenizers;
    draft_ids before, after, ends;
    VEC(char) texts;
};

/* The message continues a sentence that starts with the file's path. */
void draft_error(const struct draft *draft, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define DRAFT_FAIL(draft, ...) (draft_error(draft, __VA_ARGS__), false)
/* Text from a file, fit for a message. */
const char *draft_quote(const struct draft *draft, struct utf8 text);

static inline struct utf8 utf8_from_string(const char *string) {
    return (struct utf8){string, strlen(string)};
}

/* Ids that are skipped become unused. The token's text must last as long as the draft. */
bool draft_set_token(struct draft *draft, double id, struct draft_token token);
/* NO_ID if there is none. */
int32_t draft_find(const struct draft *draft, struct utf8 text);
int32_t draft_id(const struct draft *draft, double id);

bool draft_add_merge(struct draft *draft, struct utf8 left, struct utf8 right);
/* One that is written as its two sides with a space between. */
bool draft_add_spaced_merge(struct draft *draft, struct utf8 merge);
/* Refuses tokens of several characters that no merge could ever make. `key` is where the merges belong. */
bool draft_require_merges(const struct draft *draft, const char *key);

/* NO_ID and repeats are skipped. */
void draft_add_end(struct draft *draft, int32_t id);
/* Files often list one end, and the model was trained on several. These are known by their names. */
bool is_known_end(struct utf8 name);
void draft_add_known_ends(struct draft *draft);

struct vocabulary_text draft_keep_text(struct draft *draft, struct utf8 text);
/* A pattern is for PCRE2. It and the text may be empty. */
void draft_add_normaliser(struct draft *draft, enum normaliser_kind kind, unsigned option,
                          const char *pattern, struct utf8 text);
void draft_add_pre_tokenizer(struct draft *draft, enum pre_tokenizer_kind kind, unsigned option,
                             const char *pattern);

/* Also loads the result, so what is packed can be used. */
bool draft_pack(struct draft *draft, struct pool *pool, struct packed_vocabulary *packed);

/* The readers. Each fills in the tokens and the ends before anything that it may have to refuse. */
bool draft_from_gguf(struct draft *draft, const struct gguf_metadata *metadata);
bool draft_from_json(struct draft *draft, struct bytes bytes);

#endif
