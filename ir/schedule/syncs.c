#include "ir/schedule/syncs.h"

#include "npu/cost.h"

#include <stdlib.h>

/* The runtime syncs across a gap this long, to save a call. */
enum { SYNC_GAP_BYTES = 32 << 10 };

struct synced_range {
    uint32_t arena;
    int64_t begin, end;
};

static int compare_ranges(const void *first, const void *second) {
    const struct synced_range *a = first;
    const struct synced_range *b = second;
    if (a->arena != b->arena) return a->arena < b->arena ? -1 : 1;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

/* rocket syncs only whole allocations, which without mirrors are the arenas. */
static struct synced_range range_of(const struct target *target, const struct program *program,
                                    const struct buffer *buffer, int64_t position) {
    struct address address = address_of(program, buffer);
    if (target->driver == NPU_DRIVER_ROCKET)
        return (struct synced_range){address.arena->index, 0, address.arena->size};
    return (struct synced_range){address.arena->index, address.offset,
                                 address.offset + buffer_bytes_at(program->steps->plan, buffer, position)};
}

static double ranges_us(const struct target *target, struct synced_range *ranges, size_t count) {
    if (count == 0) return 0;
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    double us = 0;
    struct synced_range joined = ranges[0];
    for (size_t i = 1; i < count; i++) {
        if (ranges[i].arena == joined.arena && ranges[i].begin <= joined.end + SYNC_GAP_BYTES) {
            joined.end = max_i64(joined.end, ranges[i].end);
        } else {
            us += cost_sync_us(target, joined.end - joined.begin);
            joined = ranges[i];
        }
    }
    return us + cost_sync_us(target, joined.end - joined.begin);
}

static double sync_us(struct pool *pool, const struct target *target, const struct program *program,
                      const struct step *submit, enum blob_arena_kind kind, int64_t position) {
    const struct plan *plan = program->steps->plan;
    VEC(struct synced_range) ranges = {0};
    VEC_EACH (kernel, &submit->kernels) {
        struct access accesses[MAX_ACCESSES];
        int count = plan_accesses(plan, kernel, accesses);
        for (int i = 0; i < count; i++) {
            const struct buffer *buffer = plan->buffers.items[accesses[i].id];
            if (address_of(program, buffer).arena->kind != kind) continue;
            if (accesses[i].writes == (kind == ARENA_FROM_NPU))
                VEC_PUSH(pool, &ranges, range_of(target, program, buffer, position));
        }
    }
    return ranges_us(target, ranges.items, ranges.count);
}

double submit_clean_us(struct pool *pool, const struct target *target, const struct program *program,
                       const struct step *submit, int64_t position) {
    return sync_us(pool, target, program, submit, ARENA_TO_NPU, position) +
           sync_us(pool, target, program, submit, ARENA_CACHE, position);
}

double submit_invalidate_us(struct pool *pool, const struct target *target, const struct program *program,
                            const struct step *submit, int64_t position) {
    return sync_us(pool, target, program, submit, ARENA_FROM_NPU, position);
}
