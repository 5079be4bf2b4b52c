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
typedef struct ork_sampler ork_sampler;
typedef struct ork_session ork_session;
typedef struct ork_drafter ork_drafter;

/* Its pointers stay valid until the vocabulary is freed. */
typedef struct ork_vocabulary_info {
    size_t size;
    size_t token_count;
    int32_t bos, eos;              /* As a chat template names them, or -1. */
    const int32_t *before, *after; /* The ids that go around a text. */
    const int32_t *ends;           /* Each id that ends a text or a turn. */
    size_t before_count, after_count, end_count;
    const char *chat_template; /* Jinja source, or NULL. */
    /* The control tokens: every special one, and every added one with a name such as "<|user|>". */
    const int32_t *controls;
    size_t control_count;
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

/* The text must be UTF-8, though a SentencePiece vocabulary from GGUF spells any other byte too. Free `ids`
 * with ork_ids_free. */
ORK_API ork_status ork_tokenize(const ork_vocabulary *vocabulary, const char *text, size_t size,
                                unsigned flags, int32_t **ids, size_t *count);
/* For a text that mixes a chat template with what users wrote. A control token's name gives that token only
 * where it starts at one of `places`, which are offsets in bytes, in rising order. Anywhere else it is text.
 * ORK_TOKENIZE_SPECIAL is refused. */
ORK_API ork_status ork_tokenize_chat(const ork_vocabulary *vocabulary, const char *text, size_t size,
                                     const size_t *places, size_t place_count, unsigned flags, int32_t **ids,
                                     size_t *count);
ORK_API void ork_ids_free(int32_t *ids);

enum ork_detokenize_flags {
    ORK_DETOKENIZE_SPECIAL = 1,  /* A special token gives its name. Otherwise it gives nothing. */
    ORK_DETOKENIZE_CONTINUE = 2, /* The ids go on from earlier text, so a space at their start is kept. */
    ORK_DETOKENIZE_BYTES = 4, /* Each id gives its own bytes at once, even if they are part of a character. */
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

/* Zero in any member but `size` turns its step off. The steps act in the order of the members. */
typedef struct ork_sampler_options {
    size_t size;
    /* Divides the positive logit of each id in the history, and multiplies the negative one. */
    double repeat_penalty;
    size_t repeat_window; /* How many of the history's last ids that looks at; by default all. */
    double temperature;   /* Without one, the best token is taken. */
    size_t top_k;         /* Keeps this many of the best tokens. */
    double top_p;         /* Keeps the fewest of the best tokens that together have this probability. */
    double min_p;         /* Keeps the tokens that are at least this many times as likely as the best. */
    uint32_t seed;
} ork_sampler_options;

/* `options` may be NULL. */
ORK_API ork_status ork_sampler_create(const ork_sampler_options *options, ork_sampler **sampler);
ORK_API void ork_sampler_free(ork_sampler *sampler);
/* `history` is the ids so far. A logit of minus infinity rules its token out; NaN gives ORK_ERROR_RANGE. */
ORK_API ork_status ork_sample(ork_sampler *sampler, const float *logits, size_t logit_count,
                              const int32_t *history, size_t history_count, int32_t *id);

/* Its pointers stay valid until the session next runs, loads or is freed. */
typedef struct ork_session_info {
    size_t size;
    size_t context;     /* The most ids that it can hold. */
    size_t chunk;       /* The most that one run of the model takes. */
    size_t logit_count; /* In a row of logits. */
    int32_t bos;        /* The id that the blob starts a text from, or -1. */
    const int32_t *ids; /* Those that the model's state holds. */
    size_t count;
    /* A row for each of the last `logit_rows` ids, which scores the token after it. There is more than one
     * only from a blob of -D LOGITS=N, and none after a load or a failure. */
    const float *logits;
    size_t logit_rows;
    uint64_t ids_run;    /* Since the session was made. */
    const int32_t *ends; /* The ids that the blob lists as ending a text. */
    size_t end_count;
} ork_session_info;

/* A session runs a language model, and remembers which ids its state holds. The model must outlast it, must
 * start with its state as loaded or reset, and must not be run in any other way meanwhile. */
ORK_API ork_status ork_session_create(ork_model *model, ork_session **session);
ORK_API void ork_session_free(ork_session *session);
ORK_API ork_status ork_session_describe(const ork_session *session, ork_session_info *info);
/* Refuses a vocabulary that does not match the session's model. */
ORK_API ork_status ork_session_check_vocabulary(const ork_session *session, const ork_vocabulary *vocabulary);

/* Makes the session hold just these ids, with the last one's logits. It keeps the prefix that they share with
 * what it held, and runs the rest. They may be the session's own, to go back to a shorter text. */
ORK_API ork_status ork_session_run(ork_session *session, const int32_t *ids, size_t count);
/* Forgets all but the first `count` ids, and runs nothing. If the model's state cannot go back that far, it
 * forgets them all. */
ORK_API ork_status ork_session_truncate(ork_session *session, size_t count);

/* Saves the session's ids, and the rows of the state that they fill. A failure leaves an old file as it was.
 * No file but a saved prefix is replaced. */
ORK_API ork_status ork_session_save(const ork_session *session, const char *path);
/* A file that is damaged, or was saved from another blob, is refused and leaves the session as it was. */
ORK_API ork_status ork_session_load(ork_session *session, const char *path);

/* Zero in any member but `size` asks for the default. */
typedef struct ork_drafter_options {
    size_t size;
    /* A session of a quicker model with the same vocabulary. By default, guesses are looked up in the text.
     */
    ork_session *draft;
    /* The most that one run checks. By default 3, or fewer if the blob has fewer than 4 rows of logits. With
     * more than 3 the logits may round differently. */
    size_t tokens;
} ork_drafter_options;

/* A drafter guesses a session's next tokens, and ork_generate checks several in one run. The session's blob
 * needs -D LOGITS=4. Both sessions must outlast the drafter. `options` may be NULL. */
ORK_API ork_status ork_drafter_create(const ork_session *session, const ork_drafter_options *options,
                                      ork_drafter **drafter);
ORK_API void ork_drafter_free(ork_drafter *drafter);

/* Zero in any member but `size` asks for the default. */
typedef struct ork_generate_options {
    size_t size;
    size_t max_tokens;    /* By default, until the text ends or the context is full. */
    ork_sampler *sampler; /* By default the best token is taken. */
    const int32_t *ends;  /* Ids that end the text, beside those that the blob lists. */
    size_t end_count;
    /* Gets each new id but one that ends the text, and returns 0 to go on. It must not change the session. */
    int (*on_token)(void *user, int32_t id);
    void *user;
    /* Saves runs. A guess is kept only if the sampler picks it, so the text is the one without a drafter. */
    ork_drafter *drafter;
} ork_generate_options;

typedef enum ork_stop { ORK_STOP_END, ORK_STOP_MAX_TOKENS, ORK_STOP_CONTEXT, ORK_STOP_CALLBACK } ork_stop;

typedef struct ork_generate_result {
    size_t size;
    ork_stop stop;
    int32_t end;       /* With ORK_STOP_END, the id that ended the text; otherwise -1. */
    size_t new_tokens; /* Without that id. */
    size_t runs;       /* Of the session's model, after the prompt. */
    size_t drafts;     /* How many of those checked a draft. */
    size_t drafted;    /* The tokens in all drafts. */
    size_t accepted;   /* Those that the text went on from. Each saved a run. */
} ork_generate_result;

/* Runs the prompt as ork_session_run does, and continues it. `options` and `result` may be NULL. */
ORK_API ork_status ork_generate(ork_session *session, const int32_t *prompt, size_t count,
                                const ork_generate_options *options, ork_generate_result *result);

#ifdef __cplusplus
}
#endif

#endif
