/* The patterns and steps that well-known tokenizers share, and the reading of a file's own patterns. */
#ifndef ORK_FRONTEND_VOCABULARY_PATTERNS_H
#define ORK_FRONTEND_VOCABULARY_PATTERNS_H

#include "frontend/vocabulary/draft.h"

/* Unicode's White_Space, within a class and alone. PCRE2's own \s has U+180E as well. */
#define SPACES "\\t-\\r\\x{85}\\p{Z}"
#define A_SPACE "[" SPACES "]"
#define NO_SPACE "[^" SPACES "]"

/* Unicode's, and ASCII's symbols too. */
#define PUNCTUATION "[\\p{P}!-/:-@\\[-`{-~]"

/* A run of spaces leaves its last one to the word after it. */
#define RUN_OF_SPACES A_SPACE "+(?!" NO_SPACE ")|" A_SPACE "+"
/* The search for spaces before the end takes quadratic time, unless it starts only at the first of a run. */
#define FIRST_OF_SPACES "(?:\\G|(?<!" A_SPACE "))" A_SPACE
#define SPACES_AT_LINE_END FIRST_OF_SPACES "+$"
#define GPT2_WORDS "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^" SPACES "\\p{L}\\p{N}]+|" RUN_OF_SPACES

struct bert_options {
    bool cleans, isolates_ideographs, strips_accents, lowercases;
};

void add_bert_normalisers(struct draft *draft, struct bert_options options);
void add_bert_pre_tokenizers(struct draft *draft);

/* A pattern that matches just this text. */
const char *literal_pattern(struct pool *pool, struct utf8 text);
/* From Oniguruma's syntax, which tokenizer.json has, to PCRE2's. NULL, with a message, for what the two would
 * read differently. */
const char *translate_pattern(const struct draft *draft, struct utf8 pattern);

#endif
