/* libork-text: from text to a language model's ids and back, sampling, and generation with a kept prefix.
 *
 * No call exits, aborts or prints, and ork_error_message explains a failure. Threads may share a vocabulary;
 * each other object is used by one thread at a time. Set `size` in every struct to its sizeof before passing
 * it. Every call that frees takes NULL. */
#ifndef ORK_TEXT_H
#define ORK_TEXT_H

#include <ork/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ork_vocabulary ork_vocabulary;
typedef struct ork_detokenizer ork_detokenizer;

/* Its pointers stay valid until the vocabulary is freed. */
typedef struct ork_vocabulary_info {
    size_t size;
    size_t token_count;
    int32_t bos, eos;              /* As a chat template names them, or -1. */
    const int32_t *before, *after; /* The ids that go around a text. */
    const int32_t *ends;           /* Each id that ends a text or a turn. */
    size_t before_count, after_count, end_count;
    const char *chat_template; /* Jinja source, or NULL. */
} ork_vocabulary_info;

/* The bytes are those of ork_get_vocabulary. The vocabulary keeps no pointer into them. */
ORK_API ork_status ork_vocabulary_load(const void *bytes, size_t size, ork_vocabulary **vocabulary);
ORK_API void ork_vocabulary_free(ork_vocabulary *vocabulary);
ORK_API ork_status ork_vocabulary_describe(const ork_vocabulary *vocabulary, ork_vocabulary_info *info);
/* A token as the vocabulary's file spells it, such as "<s>" or "##ing". A zero byte follows it. */
ORK_API ork_status ork_token_name(const ork_vocabulary *vocabulary, int32_t id, const char **name,
                                  size_t *size);

enum ork_tokenize_flags {
    /* The name of a special token gives that token. Leave this out for text that a user wrote. */
    ORK_TOKENIZE_SPECIAL = 1,
    /* Add the ids that go before a text, or after it, unless it has them there already. */
    ORK_TOKENIZE_BEFORE = 2,
    ORK_TOKENIZE_AFTER = 4,
    /* A character that no token can stand for gives ORK_ERROR_RANGE. Otherwise it is left out. */
    ORK_TOKENIZE_LOSSLESS = 8,
};

/* The text must be UTF-8. Free `ids` with ork_ids_free. */
ORK_API ork_status ork_tokenize(const ork_vocabulary *vocabulary, const char *text, size_t size,
                                unsigned flags, int32_t **ids, size_t *count);
ORK_API void ork_ids_free(int32_t *ids);

enum ork_detokenize_flags {
    ORK_DETOKENIZE_SPECIAL = 1,  /* A special token gives its name. Otherwise it gives nothing. */
    ORK_DETOKENIZE_CONTINUE = 2, /* The ids go on from earlier text, so a space at their start is kept. */
};

/* The vocabulary must outlast it. */
ORK_API ork_status ork_detokenizer_create(const ork_vocabulary *vocabulary, unsigned flags,
                                          ork_detokenizer **detokenizer);
ORK_API void ork_detokenizer_free(ork_detokenizer *detokenizer);
/* Gives the whole characters that this id completes, which may be none. Bytes that make no character give
 * U+FFFD. The text is followed by a zero byte, and stays valid until the next call. */
ORK_API ork_status ork_detokenize(ork_detokenizer *detokenizer, int32_t id, const char **text, size_t *size);
/* Gives U+FFFD if a character was left unfinished. The next id starts a new text. */
ORK_API ork_status ork_detokenize_end(ork_detokenizer *detokenizer, const char **text, size_t *size);

#ifdef __cplusplus
}
#endif

#endif
