/* Joins the best pair of neighbours until none is left. */
#include "merge.h"

#include <math.h>
#include <stdlib.h>

enum { NONE = -1 };

/* A symbol keeps the index of its first character. One that has been joined to the one before is empty. */
struct example_merge_symbol {
    struct text text;
    ptrdiff_t before, after;
};

/* It is out of date once either symbol has changed, which shows in their total size. */
struct merge_pair {
    float merit;
    ptrdiff_t left;
    size_t size;
};

struct merger {
    const struct vocabulary *vocabulary;
    const struct merge_rules *rules;
    struct example_merge_symbol *symbols;
    struct merge_pair *heap; /* The best pair is first. */
    size_t pairs;
};

static bool goes_first(struct merge_pair a, struct merge_pair b) {
    return a.merit != b.merit ? a.merit > b.merit : a.left < b.left;
}

static void offer_pair(struct merger *merger, ptrdiff_t left) {
    if (left == NONE || merger->symbols[left].after == NONE) return;
    struct text a = merger->symbols[left].text;
    struct text b = merger->symbols[merger->symbols[left].after].text;
    struct merge_pair pair = {merger->rules->merit(merger->vocabulary, a, b), left, a.size + b.size};
    if (!(pair.merit > -INFINITY)) return;
    size_t at = merger->pairs++;
    for (; at > 0 && goes_first(pair, merger->heap[(at - 1) / 2]); at = (at - 1) / 2)
        merger->heap[at] = merger->heap[(at - 1) / 2];
    merger->heap[at] = pair;
}

static struct merge_pair take_best_pair(struct merger *merger) {
    struct merge_pair *heap = merger->heap;
    struct merge_pair best = heap[0];
    struct merge_pair last = heap[--merger->pairs];
    size_t at = 0;
    for (size_t child = 1; child < merger->pairs; child = 2 * at + 1) {
        if (child + 1 < merger->pairs && goes_first(heap[child + 1], heap[child])) child++;
        if (!goes_first(heap[child], last)) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return best;
}

static void join(struct merger *merger, struct merge_pair pair) {
    struct example_merge_symbol *left = &merger->symbols[pair.left];
    if (!left->text.size || left->after == NONE) return;
    struct example_merge_symbol *right = &merger->symbols[left->after];
    if (left->text.size + right->text.size != pair.size) return;
    left->text.size = pair.size;
    left->after = right->after;
    right->text.size = 0;
    if (left->after != NONE) merger->symbols[left->after].before = pair.left;
    offer_pair(merger, left->before);
    offer_pair(merger, pair.left);
}

void merge_pairs(const struct vocabulary *vocabulary, const struct merge_rules *rules, struct text text,
                 struct ids *ids) {
    /* Each character offers one pair, and each join takes one and offers two. */
    struct merger merger = {vocabulary, rules, allocate(text.size, sizeof *merger.symbols),
                            allocate(2 * text.size, sizeof *merger.heap), 0};
    ptrdiff_t count = 0;
    for (; text.size; count++) {
        struct text character = {text.bytes, character_size(text)};
        text = text_after(text, character.size);
        merger.symbols[count] =
            (struct example_merge_symbol){character, count ? count - 1 : NONE, text.size ? count + 1 : NONE};
    }
    for (ptrdiff_t i = 0; i < count; i++) offer_pair(&merger, i);
    while (merger.pairs) join(&merger, take_best_pair(&merger));
    for (ptrdiff_t i = 0; i < count; i++)
        if (merger.symbols[i].text.size) rules->emit(vocabulary, merger.symbols[i].text, ids);
    free(merger.symbols);
    free(merger.heap);
}
