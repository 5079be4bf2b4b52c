/* SentencePiece BPE, as in Llama 2: the pair whose joined piece has the highest score goes first, and a
 * character with no piece is spelt in bytes. */
#include "merge.h"
#include "tokenizer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* U+2581, which stands for a space. */
static const struct text space_mark = {"\xe2\x96\x81", 3};

static float merit(const struct vocabulary *vocabulary, struct text left, struct text right) {
    int32_t id = text_list_find(&vocabulary->pieces, (struct text){left.bytes, left.size + right.size});
    return id != ABSENT && token_type(vocabulary, id) == TOKEN_NORMAL ? token_score(vocabulary, id)
                                                                      : -INFINITY;
}

static void emit(const struct vocabulary *vocabulary, struct text piece, struct ids *ids) {
    int32_t id = text_list_find(&vocabulary->pieces, piece);
    if (id != ABSENT) {
        ids_push(ids, id);
        return;
    }
    for (size_t i = 0; i < piece.size; i++) {
        char name[sizeof "<0xFF>"];
        snprintf(name, sizeof name, "<0x%02X>", (unsigned char)piece.bytes[i]);
        id = text_list_find(&vocabulary->pieces, (struct text){name, strlen(name)});
        if (id == ABSENT && vocabulary->unknown == ABSENT)
            die("the vocabulary has no token for the byte %s", name);
        ids_push(ids, id == ABSENT ? vocabulary->unknown : id);
        if (id == ABSENT) return;
    }
}

void sentencepiece_encode(const struct vocabulary *vocabulary, struct text text, struct ids *ids) {
    char *marked = allocate(text.size + 1, space_mark.size);
    char *end = marked;
    if (vocabulary->adds_space != 0) end = mempcpy(end, space_mark.bytes, space_mark.size);
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] == ' ')
            end = mempcpy(end, space_mark.bytes, space_mark.size);
        else
            *end++ = text.bytes[i];
    }
    merge_pairs(vocabulary, &(struct merge_rules){merit, emit}, (struct text){marked, end - marked}, ids);
    free(marked);
}

void sentencepiece_print(const struct vocabulary *vocabulary, int32_t id, bool first, FILE *stream) {
    struct text piece = vocabulary->pieces.items[id];
    if (token_type(vocabulary, id) == TOKEN_BYTE && piece.size == strlen("<0xFF>")) {
        const char digits[] = {piece.bytes[3], piece.bytes[4], '\0'};
        fputc((int)strtol(digits, NULL, 16), stream);
        return;
    }
    if (first && vocabulary->adds_space != 0 && text_starts_with(piece, space_mark))
        piece = text_after(piece, space_mark.size);
    while (piece.size) {
        bool space = text_starts_with(piece, space_mark);
        fputc(space ? ' ' : piece.bytes[0], stream);
        piece = text_after(piece, space ? space_mark.size : 1);
    }
}
