/* Packs the bytes that a lane touches into mirrors. A sync covers a whole buffer, so what needs different
 * syncs lies apart: each role, and each part of a submit that grows with its position. */
#include "base/numbers.h"
#include "runtime/blob_check.h"
#include "runtime/mirror/planner.h"

#include <stdlib.h>

static int compare_places(const void *left, const void *right) {
    const struct lane_access *a = left;
    const struct lane_access *b = right;
    if (a->space != b->space) return compare_i64(a->space, b->space);
    return a->arena != b->arena ? compare_i64(a->arena, b->arena) : compare_i64(a->begin, b->begin);
}

/* 0 if they belong in one mirror. */
static int compare_mirrors(const struct lane_access *a, const struct lane_access *b) {
    if (a->space != b->space) return compare_i64(a->space, b->space);
    if (a->span.own_buffer != b->span.own_buffer) return compare_i64(a->span.own_buffer, b->span.own_buffer);
    if (a->span.role != b->span.role) return compare_i64(a->span.role, b->span.role);
    if (a->span.role == MIRROR_WEIGHTS) return compare_i64(a->arena, b->arena);
    return a->span.role == MIRROR_PRIVATE ? 0 : compare_i64(a->span.least_position, b->span.least_position);
}

static int compare_mirrors_then_places(const void *left, const void *right) {
    int order = compare_mirrors(left, right);
    return order ? order : compare_places(left, right);
}

/* Tiles that only touch are joined where that may put them in place together. */
static bool continues_span(const struct blob *blob, const struct lane_access *first, uint32_t end,
                           const struct lane_access *access) {
    if (access->space != first->space || access->arena != first->arena || access->begin > end) return false;
    return access->begin < end ||
           (arena_is_exchanged(blob->arenas[first->arena].kind) && access->written == first->written &&
            access->least_position == first->least_position);
}

/* Finds the span of the first of the sorted accesses, and gives it to all in it. Returns their number. */
static size_t join_span(const struct blob *blob, struct lane_access *accesses, size_t count) {
    struct mirror_span span = {
        .begin = accesses->begin, .end = accesses->end, .least_position = INT32_MAX, .own_buffer = BLOB_NONE};
    bool written = false;
    bool returned = false;
    size_t joined = 0;
    for (; joined < count && continues_span(blob, accesses, span.end, &accesses[joined]); joined++) {
        const struct lane_access *access = &accesses[joined];
        if (access->end > span.end) span.end = access->end;
        if (access->least_position < span.least_position) span.least_position = access->least_position;
        span.fetched |= access->fetched;
        written |= access->written;
        returned |= access->returned;
    }
    if (written)
        span.role = span.fetched || returned ? MIRROR_OUTPUT : MIRROR_PRIVATE;
    else
        span.role = blob->arenas[accesses->arena].kind == ARENA_WEIGHTS ? MIRROR_WEIGHTS : MIRROR_INPUT;
    for (size_t i = 0; i < joined; i++) accesses[i].span = span;
    return joined;
}

static void add_mirror(struct mirror_plan *plan, const struct lane_access *access) {
    plan->mirrors[plan->mirror_count++] = (struct mirror){.role = access->span.role,
                                                          .space = access->space,
                                                          .buffer = access->span.own_buffer,
                                                          .least_position = access->span.least_position,
                                                          .first_fill = plan->fill_count,
                                                          .first_result = plan->result_count};
}

/* Puts the access's span at the end of the latest mirror, and returns its shift. */
static uint32_t add_span(struct mirror_plan *plan, const struct lane_access *access) {
    struct mirror *mirror = &plan->mirrors[plan->mirror_count - 1];
    struct mirror_span span = access->span;
    uint64_t offset = round_up((int64_t)mirror->size, BLOB_CACHE_LINE) + span.begin % BLOB_CACHE_LINE;
    uint32_t shift = (uint32_t)offset - span.begin;
    mirror->size = offset + (span.end - span.begin);
    if (span.fetched && span.own_buffer == BLOB_NONE) {
        plan->fills[plan->fill_count++] = (struct mirror_fill){access->arena, span.begin, span.end, shift};
        mirror->fill_count++;
    }
    return shift;
}

static void place_access(struct mirror_plan *plan, const struct lane_access *access, uint32_t shift) {
    plan->addresses[access->address].mirror = plan->mirror_count - 1;
    plan->addresses[access->address].shift = shift;
    if (!access->returned || access->span.own_buffer != BLOB_NONE) return;
    plan->results[plan->result_count++] =
        (struct mirror_result){access->region, access->arena, shift, access->least_position};
    plan->mirrors[plan->mirror_count - 1].result_count++;
}

void mirror_join_spans(const struct blob *blob, struct lane_access *accesses, size_t count) {
    qsort(accesses, count, sizeof *accesses, compare_places);
    for (size_t first = 0; first < count;) first += join_span(blob, accesses + first, count - first);
}

void mirror_lay_out(struct mirror_plan *plan, struct lane_access *accesses, size_t count) {
    qsort(accesses, count, sizeof *accesses, compare_mirrors_then_places);
    uint32_t shift = 0;
    for (const struct lane_access *access = accesses; access < accesses + count; access++) {
        bool starts_mirror = access == accesses || compare_mirrors(access - 1, access) != 0;
        if (starts_mirror) add_mirror(plan, access);
        if (starts_mirror || access->arena != access[-1].arena || access->span.begin != access[-1].span.begin)
            shift = add_span(plan, access);
        place_access(plan, access, shift);
    }
}
