/* Text to ids and back, with a GGUF file's SentencePiece or byte-level BPE vocabulary. */
#ifndef GENERATE_TOKENIZER_H
#define GENERATE_TOKENIZER_H

#include "vocabulary.h"

#include <stdio.h>

struct example_tokenizer {
    struct vocabulary vocabulary;
    const struct example_dialect *dialect; /* Of a byte-level vocabulary; NULL for SentencePiece. */
    struct ids specials;                   /* Tokens such as <|im_start|>, which are matched whole. */
    bool has_printed;
};

void tokenizer_open(struct example_tokenizer *tokenizer, const char *path);
void tokenizer_close(struct example_tokenizer *tokenizer);

/* Starts with the BOS token if the vocabulary asks for it. */
void tokenizer_encode(const struct example_tokenizer *tokenizer, struct text text, struct ids *ids);
/* Control tokens print nothing. */
void tokenizer_print(struct example_tokenizer *tokenizer, int32_t id, FILE *stream);

/* Appends the tokens that end a text or a turn. A GGUF file's metadata often names only one of them. */
void tokenizer_list_ends(const struct example_tokenizer *tokenizer, struct ids *ends);

/* The two kinds. Their text has no special tokens in it. */

void sentencepiece_encode(const struct vocabulary *vocabulary, struct text text, struct ids *ids);
void sentencepiece_print(const struct vocabulary *vocabulary, int32_t id, bool first, FILE *stream);

/* Also settles whether the vocabulary adds a BOS token, if the file does not say. */
const struct example_dialect *byte_level_dialect(struct vocabulary *vocabulary);
void byte_level_encode(const struct vocabulary *vocabulary, const struct example_dialect *dialect,
                       struct text text, struct ids *ids);
void byte_level_print(struct text piece, FILE *stream);

#endif
