/* A vocabulary, as it lies in a blob's SECTION_VOCABULARY. Little-endian, with no hidden padding. Numbers in
 * these enums are stored, so they never change.
 *
 * A text becomes ids in four stages: added tokens are cut out, the normalisers rewrite the rest, the
 * pre-tokenizers cut that into words, and the method spells each word in tokens. */
#ifndef ORK_RUNTIME_TEXT_VOCABULARY_FORMAT_H
#define ORK_RUNTIME_TEXT_VOCABULARY_FORMAT_H

#include <stdint.h>

#define VOCABULARY_MAGIC "ORKV"
/* U+2581, which stands for a space in SentencePiece. */
#define SPACE_MARK "\xe2\x96\x81"

enum { VOCABULARY_VERSION = 1, NO_ID = -1 };

enum {
    VOCABULARY_MAX_TOKENS = 1 << 22,
    VOCABULARY_MAX_TOKEN_BYTES = 4096,
    VOCABULARY_MAX_STEPS = 32,   /* Of each of the two kinds. */
    VOCABULARY_MAX_LISTED = 256, /* Of the ids before a text, after it, and that end it. */
    VOCABULARY_MAX_WORD_CHARACTERS = 1000,
};

enum vocabulary_method {
    METHOD_MERGES = 0,     /* BPE: of all neighbours, those that come first in the list of merges join. */
    METHOD_SCORES = 1,     /* SentencePiece's BPE: those that make the token with the highest score. */
    METHOD_WORD_PIECE = 2, /* The longest token that fits, from left to right. */
    METHOD_COUNT
};

/* How a normal token's text stands for bytes. */
enum vocabulary_spelling {
    SPELLING_PLAIN = 0,
    SPELLING_BYTE_LEVEL = 1, /* A visible character for each byte; see byte_level.h. */
    SPELLING_SPACE_MARK = 2,
    SPELLING_WORD_PIECE = 3, /* A token starts a new word, unless it has the continuation's prefix. */
    SPELLING_COUNT
};

enum vocabulary_flags {
    VOCABULARY_KEEPS_KNOWN_WORDS = 1, /* A word that is a token is not put together by merges. */
    VOCABULARY_BYTE_FALLBACK = 2,     /* A character with no token is spelt in TOKEN_BYTE tokens. */
    VOCABULARY_FUSES_UNKNOWN = 4,     /* A run of unknown characters is one token. */
    VOCABULARY_ADDS_SPACE = 8,        /* A text gains a space at its start, and loses it on the way back. */
    VOCABULARY_KNOWN_FLAGS = 15
};

/* The header is followed by these arrays, in this order, and by nothing else. */
enum vocabulary_part {
    VOCABULARY_TOKENS,         /* struct vocabulary_token[], by id */
    VOCABULARY_SCORES,         /* float[], by id; only for METHOD_SCORES */
    VOCABULARY_MERGES,         /* struct vocabulary_merge[]; only for METHOD_MERGES */
    VOCABULARY_NORMALISERS,    /* struct vocabulary_step[] */
    VOCABULARY_PRE_TOKENIZERS, /* struct vocabulary_step[] */
    VOCABULARY_BEFORE,         /* int32_t[]: the ids that go before a text */
    VOCABULARY_AFTER,          /* int32_t[] */
    VOCABULARY_ENDS,           /* int32_t[]: each id that ends a text or a turn */
    VOCABULARY_TEXTS,          /* char[] */
    VOCABULARY_PART_COUNT
};

/* Bytes of VOCABULARY_TEXTS. A zero byte follows them, and they may hold others. */
struct vocabulary_text {
    uint32_t offset, size;
};

struct vocabulary_header {
    char magic[4];
    uint32_t version, method, spelling, flags;
    int32_t bos, eos, unknown;           /* Ids, or NO_ID. */
    uint32_t longest_word;               /* METHOD_WORD_PIECE: a word of more characters is unknown. */
    struct vocabulary_text continuation; /* METHOD_WORD_PIECE: what starts a token within a word. */
    struct vocabulary_text chat_template;
    uint32_t counts[VOCABULARY_PART_COUNT];
};

enum token_kind {
    TOKEN_IS_NORMAL = 0,
    TOKEN_IS_BYTE = 1,    /* Written as <0x0A>. */
    TOKEN_IS_ADDED = 2,   /* Cut out of the text whole. */
    TOKEN_IS_SPECIAL = 3, /* The same, but only on request; and it gives no text. */
    TOKEN_IS_UNUSED = 4,
    TOKEN_KIND_COUNT
};

/* How an added or a special token is found. */
enum token_flags {
    TOKEN_TAKES_LEFT_SPACE = 1,
    TOKEN_TAKES_RIGHT_SPACE = 2,
    TOKEN_IS_WHOLE_WORD = 4,
    TOKEN_IS_NORMALISED = 8, /* It is looked for after the normalisers, and passes through them itself. */
    TOKEN_KNOWN_FLAGS = 15
};

struct vocabulary_token {
    struct vocabulary_text text;
    uint16_t kind, flags;
};

struct vocabulary_merge {
    int32_t left, right, joined;
};

enum normaliser_kind {
    NORMALISE_UNICODE = 0, /* The option has UNICODE_ flags. */
    NORMALISE_LOWERCASE = 1,
    NORMALISE_PREPEND = 2,  /* The step's text goes first. */
    NORMALISE_REPLACE = 3,  /* Its text replaces each match of its pattern. */
    NORMALISE_SURROUND = 4, /* Its text goes on both sides of each match. */
    NORMALISER_KIND_COUNT
};

/* NFD has neither, and NFKC both. */
enum { UNICODE_COMPOSED = 1, UNICODE_COMPATIBLE = 2 };

/* Each acts on every piece that the one before it gave. */
enum pre_tokenizer_kind {
    PRE_SPLIT = 0,      /* At the pattern's matches. The option is an enum split_rule. */
    PRE_SPLIT_REST = 1, /* The same, but at what lies between the matches. */
    /* Each of these comes at most once. Its option is an enum prefix_rule. */
    PRE_ADD_SPACE = 2,
    PRE_BYTE_LEVEL = 3, /* Also respells every byte. */
    PRE_SPACE_MARK = 4, /* Also respells the spaces. */
    PRE_TOKENIZER_KIND_COUNT
};

/* What becomes of the matches. */
enum split_rule {
    SPLIT_ISOLATED = 0,
    SPLIT_REMOVED = 1,
    SPLIT_CONTIGUOUS = 2,
    SPLIT_WITH_PREVIOUS = 3,
    SPLIT_WITH_NEXT = 4,
    SPLIT_RULE_COUNT
};

/* Which pieces gain a space at their start, if they have none. */
enum prefix_rule { PREFIX_NEVER = 0, PREFIX_ALWAYS = 1, PREFIX_FIRST = 2, PREFIX_RULE_COUNT };

struct vocabulary_step {
    uint32_t kind, option;
    struct vocabulary_text pattern; /* For PCRE2, in UTF-8, with Unicode's properties, and in lines. */
    struct vocabulary_text text;
};

static inline uint32_t vocabulary_item_bytes(enum vocabulary_part part) {
    switch (part) {
    case VOCABULARY_TOKENS: return sizeof(struct vocabulary_token);
    case VOCABULARY_MERGES: return sizeof(struct vocabulary_merge);
    case VOCABULARY_NORMALISERS:
    case VOCABULARY_PRE_TOKENIZERS: return sizeof(struct vocabulary_step);
    case VOCABULARY_SCORES: return sizeof(float);
    case VOCABULARY_TEXTS: return sizeof(char);
    default: return sizeof(int32_t);
    }
}

#endif
