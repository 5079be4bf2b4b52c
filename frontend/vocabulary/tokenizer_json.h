/* The parts of a tokenizer.json, and of the files beside it. */
#ifndef ORK_FRONTEND_VOCABULARY_TOKENIZER_JSON_H
#define ORK_FRONTEND_VOCABULARY_TOKENIZER_JSON_H

#include "frontend/vocabulary/files.h"

/* Each takes NULL for none, and a Sequence too. */
bool read_normaliser(struct draft *draft, const json_t *normaliser);
bool read_pre_tokenizer(struct draft *draft, const json_t *pre_tokenizer);
bool read_post_processor(struct draft *draft, const json_t *processor);

/* An item of added_tokens, or of tokenizer_config.json's added_tokens_decoder. */
bool read_added_token(struct draft *draft, double id, const json_t *token);

/* Reads the files beside tokenizer.json, once its tokens are there: the names of the special tokens, the ends
 * and the chat template. */
bool read_companions(struct draft *draft);

#endif
