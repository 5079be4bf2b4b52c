/* From ids to text, a token at a time. */
#include "runtime/text/byte_level.h"
#include "runtime/text/vocabulary.h"

#include <stdlib.h>

#define REPLACEMENT_CHARACTER UTF8("\xef\xbf\xbd")

struct ork_detokenizer {
    const ork_vocabulary *vocabulary;
    unsigned flags;
    bool has_started;
    struct utf8_buffer pending; /* Between calls, the start of a character. */
    struct utf8_buffer piece;
};

static ork_status spell_byte_level(struct utf8 text, struct utf8_buffer *spelt) {
    size_t size_before = spelt->size;
    for (size_t at = 0; at < text.size;) {
        int byte = byte_level_byte(utf8_next(text, &at));
        if (byte == NO_BYTE) {
            /* So it is an added token that was not marked as one. */
            spelt->size = size_before;
            return utf8_append(spelt, text);
        }
        TRY(utf8_append(spelt, (struct utf8){&(char){(char)byte}, 1}));
    }
    return ORK_OK;
}

static ork_status spell_space_marks(struct utf8 text, struct utf8_buffer *spelt) {
    while (text.size) {
        bool is_mark = utf8_starts_with(text, UTF8(SPACE_MARK));
        TRY(utf8_append(spelt, is_mark ? UTF8(" ") : utf8_part(text, 0, 1)));
        text = utf8_part(text, is_mark ? strlen(SPACE_MARK) : 1, text.size);
    }
    return ORK_OK;
}

/* WordPiece does not keep the spaces, so there is one before each word but a full stop and its like. */
static ork_status spell_word_piece(const ork_vocabulary *vocabulary, struct utf8 text,
                                   struct utf8_buffer *spelt) {
    static const char closing[] = {'.', ',', '?', '!'};
    struct utf8 continuation = vocabulary_text(vocabulary, vocabulary->header->continuation);
    if (utf8_starts_with(text, continuation))
        return utf8_append(spelt, utf8_part(text, continuation.size, text.size));
    if (!memchr(closing, text.bytes[0], sizeof closing)) TRY(utf8_append(spelt, UTF8(" ")));
    return utf8_append(spelt, text);
}

ork_status vocabulary_spell(const ork_vocabulary *vocabulary, int32_t id, struct utf8_buffer *spelt) {
    enum token_kind kind = vocabulary_kind(vocabulary, id);
    if (kind == TOKEN_IS_UNUSED) return ORK_OK;
    struct utf8 text = vocabulary_token_text(vocabulary, id);
    if (kind == TOKEN_IS_BYTE)
        return utf8_append(spelt, (struct utf8){&(char){(char)named_byte(text.bytes, text.size)}, 1});
    enum vocabulary_spelling spelling = vocabulary->header->spelling;
    if (spelling == SPELLING_SPACE_MARK) return spell_space_marks(text, spelt);
    if (spelling == SPELLING_WORD_PIECE) return spell_word_piece(vocabulary, text, spelt);
    if (spelling == SPELLING_BYTE_LEVEL && kind == TOKEN_IS_NORMAL) return spell_byte_level(text, spelt);
    return utf8_append(spelt, text);
}

/* How many bytes at the start of `text` could begin one character, if no whole one does. */
static size_t unfinished_size(struct utf8 text) {
    /* Whatever may follow a lead byte, one of these two may. */
    static const char fillers[] = {'\x80', '\xbf'};
    for (size_t size = text.size < MAX_CHARACTER_BYTES ? text.size : MAX_CHARACTER_BYTES - 1; size; size--) {
        for (size_t i = 0; i < sizeof fillers; i++) {
            char trial[MAX_CHARACTER_BYTES];
            memset(trial, fillers[i], sizeof trial);
            memcpy(trial, text.bytes, size);
            if (utf8_valid_size((struct utf8){trial, sizeof trial}) > size) return size;
        }
    }
    return 0;
}

/* Moves the pending bytes to the piece, but for a character that more bytes may yet finish. */
static ork_status release_pending(ork_detokenizer *detokenizer, bool is_last, const char **text,
                                  size_t *size) {
    struct utf8 rest = utf8_of(&detokenizer->pending);
    struct utf8_buffer *piece = &detokenizer->piece;
    piece->size = 0;
    while (rest.size) {
        size_t taken = detokenizer->flags & ORK_DETOKENIZE_BYTES ? rest.size : utf8_valid_size(rest);
        if (taken) {
            TRY(utf8_append(piece, utf8_part(rest, 0, taken)));
        } else {
            taken = unfinished_size(rest);
            if (taken == rest.size && !is_last) break;
            TRY(utf8_append(piece, REPLACEMENT_CHARACTER));
        }
        rest = utf8_part(rest, taken ? taken : 1, rest.size);
    }
    TRY(utf8_append(piece, (struct utf8){"", 1}));
    if (rest.size) memmove(detokenizer->pending.bytes, rest.bytes, rest.size);
    detokenizer->pending.size = rest.size;
    *text = piece->bytes;
    *size = piece->size - 1;
    return ORK_OK;
}

ork_status ork_detokenizer_create(const ork_vocabulary *vocabulary, unsigned flags,
                                  ork_detokenizer **detokenizer) {
    if (detokenizer) *detokenizer = NULL;
    REQUIRE(vocabulary && detokenizer);
    unsigned unknown = flags & ~(ORK_DETOKENIZE_SPECIAL | ORK_DETOKENIZE_CONTINUE | ORK_DETOKENIZE_BYTES);
    if (unknown) return ork_fail(ORK_ERROR_ARGUMENT, "ork_detokenizer_create has no flag %#x", unknown);
    *detokenizer = malloc(sizeof **detokenizer);
    if (!*detokenizer) return TEXT_NO_MEMORY();
    **detokenizer = (ork_detokenizer){.vocabulary = vocabulary, .flags = flags};
    return ORK_OK;
}

void ork_detokenizer_free(ork_detokenizer *detokenizer) {
    if (!detokenizer) return;
    free(detokenizer->pending.bytes);
    free(detokenizer->piece.bytes);
    free(detokenizer);
}

static bool gives_text(const ork_detokenizer *detokenizer, int32_t id) {
    const ork_vocabulary *vocabulary = detokenizer->vocabulary;
    const struct vocabulary_header *header = vocabulary->header;
    if (vocabulary_kind(vocabulary, id) != TOKEN_IS_SPECIAL || (detokenizer->flags & ORK_DETOKENIZE_SPECIAL))
        return true;
    /* The unknown token shows where text was lost, unless it has another use too. */
    return id == header->unknown && id != header->bos && id != header->eos;
}

ork_status ork_detokenize(ork_detokenizer *detokenizer, int32_t id, const char **text, size_t *size) {
    REQUIRE(detokenizer && text && size);
    if (id < 0) return ork_fail(ORK_ERROR_RANGE, "there is no token %d", id);
    struct utf8_buffer *pending = &detokenizer->pending;
    if (gives_text(detokenizer, id)) TRY(vocabulary_spell(detokenizer->vocabulary, id, pending));
    if (pending->size && !detokenizer->has_started) {
        bool was_added = (detokenizer->vocabulary->header->flags & VOCABULARY_ADDS_SPACE) &&
                         !(detokenizer->flags & ORK_DETOKENIZE_CONTINUE);
        if (was_added && pending->bytes[0] == ' ')
            memmove(pending->bytes, pending->bytes + 1, --pending->size);
        detokenizer->has_started = true;
    }
    return release_pending(detokenizer, false, text, size);
}

ork_status ork_detokenize_end(ork_detokenizer *detokenizer, const char **text, size_t *size) {
    REQUIRE(detokenizer && text && size);
    detokenizer->has_started = false;
    return release_pending(detokenizer, true, text, size);
}
