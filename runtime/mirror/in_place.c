/* Finds the spans that need no copies. If a span is whole pages, and whatever task touches one of them in any
 * submit touches just that span, the host can map the lane's buffer in the arena's place. The loader's proof
 * then keeps the host out of all of the buffer while a job uses it. */
#include "base/numbers.h"
#include "runtime/mirror/planner.h"

#include <stdlib.h>
#include <unistd.h>

/* Each is a mapping, of which Linux allows a process 65,530. */
enum { MOST_IN_PLACE = 8192 };

static int compare_spans(const void *left, const void *right) {
    const struct lane_access *a = *(const struct lane_access *const *)left;
    const struct lane_access *b = *(const struct lane_access *const *)right;
    if (a->arena != b->arena) return compare_i64(a->arena, b->arena);
    return a->span.begin != b->span.begin ? compare_i64(a->span.begin, b->span.begin)
                                          : compare_i64(a->space, b->space);
}

/* Other lanes may read the same input, since they can be given a copy of the first one's. */
static bool is_same_use(const struct blob *blob, const struct lane_access *first,
                        const struct lane_access *other) {
    bool is_input = blob->arenas[first->arena].kind == ARENA_TO_NPU;
    return first->span.begin == other->span.begin && first->span.end == other->span.end &&
           (is_input || (first->space == other->space && other->span.role == MIRROR_OUTPUT));
}

static bool is_worth_mapping(struct mirror_span span) {
    uint32_t page = (uint32_t)getpagesize();
    return span.begin % page == 0 && span.end % page == 0 &&
           span.end - span.begin >= MIRROR_LEAST_IN_PLACE_BYTES;
}

/* Judges the first of the sorted accesses with all whose spans meet it, directly or not. Returns how many
 * they are. */
static size_t judge_cluster(struct mirror_planner *planner, struct lane_access **accesses, size_t count) {
    struct mirror_plan *plan = planner->plan;
    const struct lane_access *first = accesses[0];
    bool in_place = is_worth_mapping(first->span) && plan->buffer_count < MOST_IN_PLACE;
    uint32_t end = first->span.end;
    size_t members = 0;
    for (; members < count && accesses[members]->arena == first->arena && accesses[members]->span.begin < end;
         members++) {
        in_place &= is_same_use(planner->blob, first, accesses[members]);
        if (accesses[members]->span.end > end) end = accesses[members]->span.end;
    }
    if (!in_place) return members;

    for (size_t i = 0; i < members && accesses[i]->space == first->space; i++)
        accesses[i]->span.own_buffer = plan->buffer_count;
    plan->buffers[plan->buffer_count++] = (struct mirror_buffer){.role = first->span.role,
                                                                 .space = first->space,
                                                                 .size = first->span.end - first->span.begin,
                                                                 .arena = first->arena,
                                                                 .offset = first->span.begin};
    return members;
}

bool mirror_find_in_place(struct mirror_planner *planner, struct lane_access *accesses, size_t count) {
    struct lane_access **exchanged = calloc(count + 1, sizeof *exchanged);
    if (!exchanged) return false;
    size_t exchanged_count = 0;
    for (size_t i = 0; i < count; i++)
        if (arena_is_exchanged(planner->blob->arenas[accesses[i].arena].kind))
            exchanged[exchanged_count++] = &accesses[i];
    qsort(exchanged, exchanged_count, sizeof *exchanged, compare_spans);
    for (size_t first = 0; first < exchanged_count;)
        first += judge_cluster(planner, exchanged + first, exchanged_count - first);
    free(exchanged);
    planner->plan->in_place_count = planner->plan->buffer_count;
    return true;
}
