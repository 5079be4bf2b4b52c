/* A multiset of ranges that tells whether any of them meets another range. All of the ranges' edges are given
 * ahead of time. For n edges, setting up takes n log n, and each call after that log n. */
#ifndef ORK_RUNTIME_RANGE_SET_H
#define ORK_RUNTIME_RANGE_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From `begin` up to `end`, which is greater. */
struct set_range {
    uint64_t begin, end;
};

struct range_set {
    const uint64_t *edges;
    size_t edge_count;
    int32_t *begins, *ends; /* Fenwick trees of how many ranges begin, and end, at each edge. */
};

/* Sorts edges and drops repeats. Returns how many are left. */
size_t range_set_sort_edges(uint64_t *edges, size_t count);

/* Borrows the sorted edges. False if there is no memory; free the set either way. */
bool range_set_init(struct range_set *set, const uint64_t *edges, size_t edge_count);
void range_set_free(struct range_set *set);

void range_set_add(struct range_set *set, struct set_range range);
/* The set must hold it. */
void range_set_remove(struct range_set *set, struct set_range range);
bool range_set_meets(const struct range_set *set, struct set_range range);

#endif
