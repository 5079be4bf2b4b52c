#include "ir/schedule/steps.h"

const bool *steps_find_barriers(struct pool *pool, const struct steps *steps) {
    size_t count = steps->list.count;
    /* For each step, the next of its queue; and each queue's first. `count` stands for none. */
    size_t *next = POOL_ARRAY(pool, size_t, count);
    size_t first[QUEUE_COUNT] = {count, count};
    for (size_t id = count; id-- > 0;) {
        enum queue queue = steps->list.items[id]->queue;
        next[id] = first[queue];
        first[queue] = id;
    }

    bool *barriers = POOL_ARRAY(pool, bool, count);
    size_t earliest_overlapped = count;
    for (size_t id = count; id-- > 0;) {
        const struct step *step = steps->list.items[id];
        enum queue other = step->queue == ON_HOST ? ON_NPU : ON_HOST;
        size_t not_waited_for = step->waits_for ? next[step->waits_for->id] : first[other];
        if (not_waited_for < earliest_overlapped) earliest_overlapped = not_waited_for;
        barriers[id] = earliest_overlapped >= id;
    }
    return barriers;
}
