#include "ir/schedule/intervals.h"

#include "runtime/range_set.h"

#include <stdlib.h>

int64_t tick_count(const struct interval *intervals, size_t count) {
    int64_t ticks = 0;
    for (size_t i = 0; i < count; i++) ticks = max_i64(ticks, intervals[i].last + 1);
    return ticks;
}

int64_t peak_live_bytes(const struct interval *intervals, size_t count) {
    struct pool pool = {0};
    int64_t ticks = tick_count(intervals, count);
    int64_t *changes = POOL_ARRAY(&pool, int64_t, ticks + 1);
    for (size_t i = 0; i < count; i++) {
        changes[intervals[i].first] += intervals[i].bytes;
        changes[intervals[i].last + 1] -= intervals[i].bytes;
    }

    int64_t live = 0;
    int64_t peak = 0;
    for (int64_t tick = 0; tick < ticks; tick++) {
        live += changes[tick];
        peak = max_i64(peak, live);
    }
    pool_free(&pool);
    return peak;
}

struct live_change {
    int64_t tick;
    int change; /* 1 as the interval begins, and -1 at the tick after its last. */
    const struct interval *interval;
};

static int compare_changes(const void *left, const void *right) {
    const struct live_change *a = left;
    const struct live_change *b = right;
    return a->tick != b->tick ? compare_i64(a->tick, b->tick) : compare_i64(a->change, b->change);
}

static struct set_range bytes_of_interval(const struct interval *interval) {
    return (struct set_range){interval->offset, interval->offset + interval->bytes};
}

static bool live_ones_meet(struct range_set *live, const struct live_change *changes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct set_range bytes = bytes_of_interval(changes[i].interval);
        if (changes[i].change < 0) {
            range_set_remove(live, bytes);
            continue;
        }
        if (range_set_meets(live, bytes)) return true;
        range_set_add(live, bytes);
    }
    return false;
}

bool offsets_overlap(const struct interval *intervals, size_t count) {
    struct pool pool = {0};
    struct live_change *changes = POOL_ARRAY(&pool, struct live_change, 2 * count);
    uint64_t *edges = POOL_ARRAY(&pool, uint64_t, 2 * count);
    for (size_t i = 0; i < count; i++) {
        changes[2 * i] = (struct live_change){intervals[i].first, 1, &intervals[i]};
        changes[2 * i + 1] = (struct live_change){intervals[i].last + 1, -1, &intervals[i]};
        struct set_range bytes = bytes_of_interval(&intervals[i]);
        edges[2 * i] = bytes.begin;
        edges[2 * i + 1] = bytes.end;
    }
    qsort(changes, 2 * count, sizeof *changes, compare_changes);

    struct range_set live;
    bool has_memory = range_set_init(&live, edges, range_set_sort_edges(edges, 2 * count));
    bool overlap = has_memory && live_ones_meet(&live, changes, 2 * count);
    range_set_free(&live);
    pool_free(&pool);
    if (!has_memory) pool_out_of_memory();
    return overlap;
}
