#include "passes/schedule/arena/offsets.h"

#include <stdlib.h>
#include <string.h>

typedef VEC(const struct interval *) interval_list;

/* An attempt meets the square of the number of intervals that live at once. This bounds the neighbours that
 * all attempts meet, on top of a share for each interval. */
enum { SPARE_WORK = 1 << 21, WORK_FOR_EACH = 512 };

/* The search stops once the arena is within this part of the least possible: 4%. */
enum { SLACK_PART = 25 };
/* Each starting order gets this many attempts. Most promote only the topmost intervals; one in each period
 * promotes all that are above the goal, which shakes the order out of a cycle. */
enum { RETRIES = 32, BOLD_RETRY_PERIOD = 4 };

static size_t most_work(size_t count) {
    return SPARE_WORK + WORK_FOR_EACH * count;
}

static int earliest_first(const void *left, const void *right) {
    const struct interval *a = left, *b = right;
    if (a->first != b->first) return compare_i64(a->first, b->first);
    return a->last != b->last ? compare_i64(b->last, a->last) : compare_i64((int64_t)a->id, (int64_t)b->id);
}

static int largest_first(const void *left, const void *right) {
    const struct interval *a = left, *b = right;
    return a->bytes != b->bytes ? compare_i64(b->bytes, a->bytes) : earliest_first(a, b);
}

static int longest_first(const void *left, const void *right) {
    const struct interval *a = left, *b = right;
    int order = compare_i64(b->last - b->first, a->last - a->first);
    return order ? order : largest_first(a, b);
}

static int lowest_first(const void *left, const void *right) {
    return compare_i64((*(const struct interval *const *)left)->offset,
                       (*(const struct interval *const *)right)->offset);
}

/* The placed intervals, listed so that finding a neighbour takes no scan of them all. At level n, list i
 * holds those that live for less than 2^n ticks more, from a first tick whose upper bits are i. */
struct placed_intervals {
    interval_list *levels[64];
    int level_count;
};

static void add_placed(struct pool *pool, struct placed_intervals *placed, const struct interval *interval) {
    int level = 0;
    while ((interval->last - interval->first) >> level) level++;
    VEC_PUSH(pool, &placed->levels[level][interval->first >> level], interval);
}

static void find_neighbours(struct pool *pool, const struct placed_intervals *placed,
                            const struct interval *interval, interval_list *neighbours) {
    neighbours->count = 0;
    for (int level = 0; level < placed->level_count; level++)
        for (int64_t i = max_i64(0, (interval->first >> level) - 1); i <= interval->last >> level; i++)
            VEC_EACH (other, &placed->levels[level][i])
                if (other->first <= interval->last && other->last >= interval->first)
                    VEC_PUSH(pool, neighbours, other);
    if (neighbours->count)
        qsort(neighbours->items, neighbours->count, sizeof *neighbours->items, lowest_first);
}

/* In the intervals' order, each at the lowest offset that is free. Adds the neighbours that it met to `work`;
 * once that has run out, the rest go on top. */
static int64_t place_in_order(struct interval *intervals, size_t count, size_t *work) {
    struct pool pool = {0};
    struct placed_intervals placed = {0};
    for (int64_t lists = 2 * tick_count(intervals, count); lists; lists /= 2)
        placed.levels[placed.level_count++] = POOL_ARRAY(&pool, interval_list, lists / 2 + 1);
    interval_list neighbours = {0};
    int64_t size = 0;
    for (struct interval *interval = intervals; interval < intervals + count; interval++) {
        if (*work > most_work(count)) {
            interval->offset = size;
            size += interval->bytes;
            continue;
        }
        find_neighbours(&pool, &placed, interval, &neighbours);
        *work += neighbours.count;
        interval->offset = 0;
        VEC_EACH (other, &neighbours) {
            if (other->offset >= interval->offset + interval->bytes) break;
            interval->offset = max_i64(interval->offset, other->offset + other->bytes);
        }
        size = max_i64(size, interval->offset + interval->bytes);
        add_placed(&pool, &placed, interval);
    }
    pool_free(&pool);
    return size;
}

static int64_t place_end_to_end(struct interval *intervals, size_t count) {
    int64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        intervals[i].offset = size;
        size += intervals[i].bytes;
    }
    return size;
}

/* Lets those that reach above `goal` choose first next time. */
static void promote_overflowing(struct interval *intervals, size_t count, int64_t goal,
                                struct interval *spare) {
    size_t promoted = 0, others = 0;
    for (size_t i = 0; i < count; i++) {
        if (intervals[i].offset + intervals[i].bytes > goal)
            intervals[promoted++] = intervals[i];
        else
            spare[others++] = intervals[i];
    }
    memcpy(intervals + promoted, spare, others * sizeof *spare);
}

int64_t assign_offsets(struct interval *intervals, size_t count) {
    static int (*const orders[])(const void *, const void *) = {largest_first, longest_first, earliest_first};
    struct pool pool = {0};
    struct interval *trial = POOL_ARRAY(&pool, struct interval, count);
    struct interval *spare = POOL_ARRAY(&pool, struct interval, count);
    int64_t peak = peak_live_bytes(intervals, count);
    int64_t goal = peak + peak / SLACK_PART;
    int64_t best = place_end_to_end(intervals, count);

    int64_t size = 0;
    size_t work = 0;
    for (size_t attempt = 0; attempt < COUNT_OF(orders) * RETRIES; attempt++) {
        if (best <= goal || work >= most_work(count)) break;
        if (attempt % RETRIES == 0) {
            memcpy(trial, intervals, count * sizeof *trial);
            qsort(trial, count, sizeof *trial, orders[attempt / RETRIES]);
        } else {
            promote_overflowing(trial, count, attempt % BOLD_RETRY_PERIOD == 1 ? goal : size - 1, spare);
        }
        size = place_in_order(trial, count, &work);
        if (size >= best) continue;
        best = size;
        memcpy(intervals, trial, count * sizeof *trial);
    }
    pool_free(&pool);
    return best;
}
