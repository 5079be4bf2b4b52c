/* The ranges that meet another are those that begin before its end, less those that end by its beginning. So
 * two running counts are enough. */
#include "runtime/range_set.h"

#include <stdlib.h>

static int compare_edges(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

size_t range_set_sort_edges(uint64_t *edges, size_t count) {
    qsort(edges, count, sizeof *edges, compare_edges);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || edges[i] != edges[kept - 1]) edges[kept++] = edges[i];
    return kept;
}

bool range_set_init(struct range_set *set, const uint64_t *edges, size_t edge_count) {
    *set = (struct range_set){.edges = edges, .edge_count = edge_count};
    set->begins = calloc(edge_count + 1, sizeof *set->begins);
    set->ends = calloc(edge_count + 1, sizeof *set->ends);
    return set->begins && set->ends;
}

void range_set_free(struct range_set *set) {
    free(set->begins);
    free(set->ends);
}

/* Counted from 1, as a Fenwick tree's entries are. */
static size_t place_of(const struct range_set *set, uint64_t edge) {
    const uint64_t *found = bsearch(&edge, set->edges, set->edge_count, sizeof edge, compare_edges);
    return (size_t)(found - set->edges) + 1;
}

static size_t lowest_bit(size_t number) {
    return number & -number;
}

static void change_count(const struct range_set *set, int32_t *tree, uint64_t edge, int32_t change) {
    for (size_t i = place_of(set, edge); i <= set->edge_count; i += lowest_bit(i)) tree[i] += change;
}

static int32_t count_up_to(const int32_t *tree, size_t place) {
    int32_t count = 0;
    for (size_t i = place; i > 0; i -= lowest_bit(i)) count += tree[i];
    return count;
}

void range_set_add(struct range_set *set, struct set_range range) {
    change_count(set, set->begins, range.begin, 1);
    change_count(set, set->ends, range.end, 1);
}

void range_set_remove(struct range_set *set, struct set_range range) {
    change_count(set, set->begins, range.begin, -1);
    change_count(set, set->ends, range.end, -1);
}

bool range_set_meets(const struct range_set *set, struct set_range range) {
    int32_t begun = count_up_to(set->begins, place_of(set, range.end) - 1);
    int32_t ended = count_up_to(set->ends, place_of(set, range.begin));
    return begun > ended;
}
