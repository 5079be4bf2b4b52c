/* Byte-pair encoding. A word starts as a symbol for each character, and the best pair of neighbours joins
 * until none can. A heap holds the pairs, so a word of n characters takes n log n steps. */
#include "runtime/text/byte_level.h"
#include "runtime/text/tokenizer.h"

enum { NO_SYMBOL = -1 };

/* One that has joined its left neighbour is empty. */
struct merge_symbol {
    uint32_t begin, end;
    int32_t id; /* NO_ID for a character that has no token. */
    int32_t previous, next;
};

/* A symbol and the next one. It has lapsed unless they still reach to `end`. */
struct merge_offer {
    double cost;
    int32_t left, joined;
    uint32_t end;
};

static bool is_better(const struct merge_offer *a, const struct merge_offer *b) {
    return a->cost != b->cost ? a->cost < b->cost : a->left < b->left;
}

static ork_status push_offer(struct merge_scratch *scratch, struct merge_offer offer) {
    TRY(grow_array(&scratch->heap, &scratch->heap_capacity, scratch->heap_count + 1, sizeof offer));
    size_t at = scratch->heap_count++;
    for (; at > 0 && is_better(&offer, &scratch->heap[(at - 1) / 2]); at = (at - 1) / 2)
        scratch->heap[at] = scratch->heap[(at - 1) / 2];
    scratch->heap[at] = offer;
    return ORK_OK;
}

static struct merge_offer pop_offer(struct merge_scratch *scratch) {
    struct merge_offer *heap = scratch->heap;
    struct merge_offer best = heap[0];
    struct merge_offer last = heap[--scratch->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < scratch->heap_count; at = child, child = 2 * at + 1) {
        if (child + 1 < scratch->heap_count && is_better(&heap[child + 1], &heap[child])) child++;
        if (!is_better(&heap[child], &last)) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static ork_status offer_pair(struct tokenizer *tokenizer, struct utf8 word, int32_t index) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    const struct merge_symbol *symbols = tokenizer->merging.symbols;
    if (index == NO_SYMBOL || symbols[index].next == NO_SYMBOL) return ORK_OK;
    const struct merge_symbol *left = &symbols[index];
    const struct merge_symbol *right = &symbols[left->next];
    struct merge_offer offer = {.left = index, .end = right->end};
    if (vocabulary->header->method == METHOD_SCORES) {
        offer.joined = vocabulary_find(vocabulary, utf8_part(word, left->begin, right->end));
        if (offer.joined == NO_ID) return ORK_OK;
        offer.cost = -vocabulary->scores[offer.joined];
    } else {
        int32_t rank = vocabulary_find_merge(vocabulary, left->id, right->id);
        if (rank == NO_ID) return ORK_OK;
        offer.joined = vocabulary->merges[rank].joined;
        offer.cost = rank;
    }
    if (is_kept_from_text(tokenizer, offer.joined)) return ORK_OK;
    return push_offer(&tokenizer->merging, offer);
}

static bool has_byte_tokens(const ork_vocabulary *vocabulary, struct utf8 character) {
    if (!(vocabulary->header->flags & VOCABULARY_BYTE_FALLBACK)) return false;
    for (size_t i = 0; i < character.size; i++)
        if (vocabulary->byte_tokens[(uint8_t)character.bytes[i]] == NO_ID) return false;
    return true;
}

static ork_status refuse_loss(const ork_vocabulary *vocabulary, int32_t character) {
    if (vocabulary->header->spelling == SPELLING_BYTE_LEVEL)
        return ork_fail(ORK_ERROR_RANGE, "the vocabulary has no token for the byte 0x%02X",
                        byte_level_byte(character));
    return ork_fail(ORK_ERROR_RANGE, "the vocabulary has no token for the character U+%04X", character);
}

/* A character that no token can stand for is left out, so that its neighbours may join. */
static ork_status make_symbols(struct tokenizer *tokenizer, struct utf8 word, int32_t *count) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    struct merge_scratch *scratch = &tokenizer->merging;
    if (word.size > INT32_MAX) return ork_fail(ORK_ERROR_RANGE, "the text has a word of over 2 GiB");
    TRY(grow_array(&scratch->symbols, &scratch->symbol_capacity, word.size, sizeof *scratch->symbols));
    for (size_t begin = 0, end = 0; begin < word.size; begin = end) {
        int32_t character = utf8_next(word, &end);
        int32_t id = vocabulary_find(vocabulary, utf8_part(word, begin, end));
        if (id == NO_ID && vocabulary->header->unknown == NO_ID &&
            !has_byte_tokens(vocabulary, utf8_part(word, begin, end))) {
            if (tokenizer->flags & ORK_TOKENIZE_LOSSLESS) return refuse_loss(vocabulary, character);
            continue;
        }
        scratch->symbols[*count] = (struct merge_symbol){begin, end, id, *count - 1, *count + 1};
        ++*count;
    }
    if (*count) scratch->symbols[*count - 1].next = NO_SYMBOL;
    return ORK_OK;
}

static ork_status join_pairs(struct tokenizer *tokenizer, struct utf8 word, int32_t count) {
    struct merge_scratch *scratch = &tokenizer->merging;
    for (int32_t i = 0; i < count; i++) TRY(offer_pair(tokenizer, word, i));
    while (scratch->heap_count) {
        struct merge_offer offer = pop_offer(scratch);
        struct merge_symbol *left = &scratch->symbols[offer.left];
        if (left->begin == left->end || left->next == NO_SYMBOL) continue;
        struct merge_symbol *right = &scratch->symbols[left->next];
        if (right->end != offer.end) continue;
        left->id = offer.joined;
        left->end = right->end;
        left->next = right->next;
        right->end = right->begin;
        if (left->next != NO_SYMBOL) scratch->symbols[left->next].previous = offer.left;
        TRY(offer_pair(tokenizer, word, left->previous));
        TRY(offer_pair(tokenizer, word, offer.left));
    }
    return ORK_OK;
}

static ork_status emit_symbols(struct tokenizer *tokenizer, struct utf8 word) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    bool fuses = false;
    for (int32_t index = 0; index != NO_SYMBOL; index = tokenizer->merging.symbols[index].next) {
        const struct merge_symbol *symbol = &tokenizer->merging.symbols[index];
        struct utf8 text = utf8_part(word, symbol->begin, symbol->end);
        bool is_unknown = symbol->id == NO_ID && !has_byte_tokens(vocabulary, text);
        if (is_unknown) {
            if (!fuses) TRY(id_list_push(&tokenizer->ids, vocabulary->header->unknown));
        } else if (symbol->id != NO_ID) {
            TRY(id_list_push(&tokenizer->ids, symbol->id));
        } else {
            for (size_t i = 0; i < text.size; i++)
                TRY(id_list_push(&tokenizer->ids, vocabulary->byte_tokens[(uint8_t)text.bytes[i]]));
        }
        fuses = is_unknown && (vocabulary->header->flags & VOCABULARY_FUSES_UNKNOWN);
    }
    return ORK_OK;
}

ork_status encode_by_merging(struct tokenizer *tokenizer, struct utf8 word) {
    if (tokenizer->vocabulary->header->flags & VOCABULARY_KEEPS_KNOWN_WORDS) {
        int32_t id = vocabulary_find(tokenizer->vocabulary, word);
        if (id != NO_ID && !is_kept_from_text(tokenizer, id)) return id_list_push(&tokenizer->ids, id);
    }
    int32_t count = 0;
    TRY(make_symbols(tokenizer, word, &count));
    if (!count) return ORK_OK;
    TRY(join_pairs(tokenizer, word, count));
    return emit_symbols(tokenizer, word);
}
