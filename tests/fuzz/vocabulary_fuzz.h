/* What the fuzz targets of vocabularies share. */
#ifndef ORK_TESTS_FUZZ_VOCABULARY_FUZZ_H
#define ORK_TESTS_FUZZ_VOCABULARY_FUZZ_H

#include "runtime/text/utf8.h"

#include <ork/text.h>
#include <stdlib.h>

#define AWKWARD_TEXT " It's <s> 12345 de\xcc\x81j\xc3\xa0  vu<m>\r\n\xe4\xbd\xa0 \xf0\x9f\x99\x82 ab\0a <r> "

/* Each piece must be whole characters. */
static inline ork_status spell_ids(const ork_vocabulary *vocabulary, const int32_t *ids, size_t count) {
    ork_detokenizer *detokenizer;
    TRY(ork_detokenizer_create(vocabulary, ORK_DETOKENIZE_SPECIAL, &detokenizer));
    ork_status status = ORK_OK;
    for (size_t i = 0; status == ORK_OK && i <= count; i++) {
        struct utf8 piece;
        status = i < count ? ork_detokenize(detokenizer, ids[i], &piece.bytes, &piece.size)
                           : ork_detokenize_end(detokenizer, &piece.bytes, &piece.size);
        if (status == ORK_OK && (utf8_valid_size(piece) != piece.size || piece.bytes[piece.size])) abort();
    }
    ork_detokenizer_free(detokenizer);
    return status;
}

/* Loads the bytes, and turns a text into ids and back. Each id must be a token. */
static inline ork_status use_vocabulary(const void *bytes, size_t size) {
    ork_vocabulary *vocabulary;
    TRY(ork_vocabulary_load(bytes, size, &vocabulary));
    int32_t *ids;
    size_t count;
    ork_status status =
        ork_tokenize(vocabulary, AWKWARD_TEXT, sizeof AWKWARD_TEXT - 1,
                     ORK_TOKENIZE_SPECIAL | ORK_TOKENIZE_BEFORE | ORK_TOKENIZE_AFTER, &ids, &count);
    for (size_t i = 0; i < count; i++) {
        struct utf8 name;
        if (ork_token_name(vocabulary, ids[i], &name.bytes, &name.size) != ORK_OK) abort();
    }
    if (status == ORK_OK) status = spell_ids(vocabulary, ids, count);
    ork_ids_free(ids);
    ork_vocabulary_free(vocabulary);
    return status;
}

#endif
