/* The stages that turn a text into ids. Each takes valid UTF-8. */
#ifndef ORK_RUNTIME_TEXT_TOKENIZER_H
#define ORK_RUNTIME_TEXT_TOKENIZER_H

#include "runtime/text/vocabulary.h"

/* Memory that BPE uses again for each word. */
struct merge_scratch {
    struct merge_symbol *symbols;
    struct merge_offer *heap;
    size_t symbol_capacity, heap_count, heap_capacity;
};

/* One call of ork_tokenize. */
struct tokenizer {
    const ork_vocabulary *vocabulary;
    unsigned flags;
    bool is_chat; /* Control tokens are found only at the places that the caller gave. */
    struct id_list ids;
    struct matcher matcher;
    struct utf8_buffer normalised, word_piece;
    struct utf8_buffer respelt[PRE_TOKENIZER_KIND_COUNT];
    struct merge_scratch merging;
};

/* An added token, with the spaces that it takes. */
struct added_match {
    size_t begin, end;
    int32_t id;
};

/* Fills the vocabulary's lists of them. */
ork_status index_added_tokens(ork_vocabulary *vocabulary);
/* In a chat, no text may become a control token, not even by merges. */
bool is_kept_from_text(const struct tokenizer *tokenizer, int32_t id);
/* The first from `from` on. Without one, the id is NO_ID, and both places are the text's end. */
struct added_match find_added_token(const struct tokenizer *tokenizer, const struct added_tokens *added,
                                    struct utf8 text, size_t from);
/* The control token that starts at `place`, with any spaces that it takes from `from` on. Without one, the id
 * is NO_ID. */
struct added_match control_token_at(const ork_vocabulary *vocabulary, struct utf8 text, size_t from,
                                    size_t place);

/* Replaces what `result` held. */
ork_status normalise_text(const ork_vocabulary *vocabulary, struct matcher *matcher, struct utf8 text,
                          struct utf8_buffer *result);

/* These append ids. `is_first` says that the piece starts the whole text. */
ork_status pre_tokenize(struct tokenizer *tokenizer, struct utf8 piece, bool is_first);
ork_status encode_by_merging(struct tokenizer *tokenizer, struct utf8 word);
ork_status encode_word_pieces(struct tokenizer *tokenizer, struct utf8 word);

#endif
