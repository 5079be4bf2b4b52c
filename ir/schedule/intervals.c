#include "ir/schedule/intervals.h"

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

/* A bag of offsets from a known list, which counts those below a bound in logarithmic time: a Fenwick tree.
 */
struct offset_counter {
    int64_t *offsets; /* Sorted. */
    int64_t *sums;    /* Counted from 1. */
    size_t count;
};

static int compare_offsets(const void *left, const void *right) {
    return compare_i64(*(const int64_t *)left, *(const int64_t *)right);
}

static struct offset_counter counter_for(struct pool *pool, const struct interval *intervals, size_t count,
                                         bool of_ends) {
    struct offset_counter counter = {POOL_ARRAY(pool, int64_t, count), POOL_ARRAY(pool, int64_t, count + 1),
                                     count};
    for (size_t i = 0; i < count; i++)
        counter.offsets[i] = intervals[i].offset + (of_ends ? intervals[i].bytes : 0);
    qsort(counter.offsets, count, sizeof *counter.offsets, compare_offsets);
    return counter;
}

/* How many of the list are below `bound`. */
static size_t rank_of(const struct offset_counter *counter, int64_t bound) {
    size_t low = 0;
    size_t high = counter->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (counter->offsets[middle] < bound)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void counter_add(struct offset_counter *counter, int64_t offset, int change) {
    for (size_t i = rank_of(counter, offset) + 1; i <= counter->count; i += i & -i)
        counter->sums[i] += change;
}

static int64_t count_below(const struct offset_counter *counter, int64_t bound) {
    int64_t total = 0;
    for (size_t i = rank_of(counter, bound); i > 0; i -= i & -i) total += counter->sums[i];
    return total;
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

/* A new interval meets the live ones that start before its end, less those that have ended by its start. */
bool offsets_overlap(const struct interval *intervals, size_t count) {
    struct pool pool = {0};
    struct live_change *changes = POOL_ARRAY(&pool, struct live_change, 2 * count);
    for (size_t i = 0; i < count; i++) {
        changes[2 * i] = (struct live_change){intervals[i].first, 1, &intervals[i]};
        changes[2 * i + 1] = (struct live_change){intervals[i].last + 1, -1, &intervals[i]};
    }
    qsort(changes, 2 * count, sizeof *changes, compare_changes);

    struct offset_counter starts = counter_for(&pool, intervals, count, false);
    struct offset_counter ends = counter_for(&pool, intervals, count, true);
    bool overlap = false;
    for (size_t i = 0; i < 2 * count && !overlap; i++) {
        int64_t start = changes[i].interval->offset;
        int64_t end = start + changes[i].interval->bytes;
        overlap = changes[i].change > 0 && count_below(&starts, end) > count_below(&ends, start + 1);
        counter_add(&starts, start, changes[i].change);
        counter_add(&ends, end, changes[i].change);
    }
    pool_free(&pool);
    return overlap;
}
