/* The byte-level pre-tokenizers that a GGUF file names in tokenizer.ggml.pre. The file holds only the name.
 */
#ifndef ORK_FRONTEND_VOCABULARY_DIALECTS_H
#define ORK_FRONTEND_VOCABULARY_DIALECTS_H

#include "frontend/vocabulary/draft.h"

enum { MAX_DIALECT_NAMES = 12, MAX_DIALECT_PATTERNS = 6 };

struct dialect {
    const char *names[MAX_DIALECT_NAMES];
    const char *patterns[MAX_DIALECT_PATTERNS]; /* Each in turn cuts its matches out of every piece. */
    bool adds_bos, adds_eos;                    /* Unless the file says. */
    bool keeps_known_words;
    bool composes; /* The text is first brought to Unicode's NFC. */
};

/* NULL if there is none. */
const struct dialect *find_dialect(struct utf8 name);
/* The first name of each, for a message. */
const char *list_dialects(struct pool *pool);

#endif
