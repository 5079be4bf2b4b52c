/* Gives every buffer its arena and offset. Which arena depends on who reads and writes it: rocket syncs whole
 * buffers, so what the host and the NPU exchange is kept apart from all else, and each direction from the
 * other. */
#include "passes/compiler.h"
#include "passes/schedule/offsets.h"

#include <inttypes.h>

/* The host and the NPU must never write within one cache line. */
enum { CACHE_LINE = 64 };

static struct arena *new_arena(struct compiler *compiler, enum blob_arena_kind kind, const char *name) {
    int number = 0;
    VEC_EACH (other, &compiler->program->arenas) number += strncmp(other->name, name, strlen(name)) == 0;
    struct arena *arena = POOL_NEW(compiler->pool, struct arena);
    *arena = (struct arena){.kind = kind,
                            .index = (uint32_t)compiler->program->arenas.count,
                            .name = number ? pool_printf(compiler->pool, "%s%d", name, number) : name};
    VEC_PUSH(compiler->pool, &compiler->program->arenas, arena);
    return arena;
}

/* The first with room, so that the arenas of weights fill up: rknpu 0.9.6 rounds each to a power of two. */
static struct arena *storage_arena(struct compiler *compiler, enum blob_arena_kind kind, int64_t bytes) {
    VEC_EACH (arena, &compiler->storage_arenas[kind])
        if (kind != ARENA_WEIGHTS || arena->size + bytes <= weight_arena_bytes(compiler->target))
            return arena;
    struct arena *arena = new_arena(compiler, kind, kind == ARENA_HOST ? "ports" : arena_kind_name(kind));
    VEC_PUSH(compiler->pool, &compiler->storage_arenas[kind], arena);
    return arena;
}

static void place_storage(struct compiler *compiler, struct storage *storage) {
    if (storage->arena) return;
    int64_t bytes = round_up(storage->bytes, CACHE_LINE);
    storage->arena = storage_arena(compiler, storage->kind, bytes);
    storage->offset = storage->arena->size;
    storage->arena->size += bytes;
    VEC_PUSH(compiler->pool, &compiler->program->storages, storage);
}

static enum blob_arena_kind kind_of(const struct buffer *buffer) {
    bool npu_reads = buffer->npu_readers > 0, host_reads = buffer->readers.count > buffer->npu_readers;
    if (buffer->writers.items[0]->on_npu) return host_reads ? ARENA_FROM_NPU : ARENA_SCRATCH;
    return npu_reads ? ARENA_TO_NPU : ARENA_HOST;
}

static void mark_live(const struct operation *operation, int64_t moment) {
    struct access accesses[MAX_ACCESSES];
    for (int i = operation_accesses(operation, accesses); i-- > 0;) {
        struct buffer *buffer =
            accesses[i].buffer->successor_of ? accesses[i].buffer->successor_of : accesses[i].buffer;
        buffer->first_moment = min_i64(buffer->first_moment, moment);
        buffer->last_moment = max_i64(buffer->last_moment, moment);
    }
}

/* All that can happen at once shares a moment: the lanes of a submit, and the host steps that overlap it.
 * Scratch that a lone lane has finished with is free for its next operation. */
static void find_lifetimes(struct pool *pool, struct schedule *schedule) {
    VEC_EACH (buffer, &schedule->buffers) buffer->first_moment = INT64_MAX;
    int64_t next = 0;
    int overlapping = 0;
    VEC_EACH (step, &schedule->steps) {
        bool serial = step->lane_count == 1 && !step->overlapped;
        if (step->lane_count && !serial) recycle_within_submit(pool, step);
        step->first_moment = overlapping ? next - 1 : next;
        step->last_moment = step->first_moment + (serial ? (int64_t)step->operations.count - 1 : 0);
        next = step->last_moment + 1;
        overlapping = overlapping ? overlapping - 1 : step->overlapped;
        for (size_t i = 0; i < step->operations.count; i++)
            mark_live(step->operations.items[i], step->first_moment + (serial ? (int64_t)i : 0));
    }
}

/* A far smaller schedule gets exchange arenas of its own, so that its syncs stay short. */
static struct arena *work_arena(struct compiler *compiler, enum blob_arena_kind kind, int64_t size) {
    enum { FAR_SMALLER = 4, WORTH_SPLITTING_BYTES = 64 << 10 };
    struct arena **arena = &compiler->work_arenas[kind];
    bool exchanged = kind == ARENA_TO_NPU || kind == ARENA_FROM_NPU;
    if (!*arena ||
        (exchanged && (*arena)->size > WORTH_SPLITTING_BYTES && size * FAR_SMALLER <= (*arena)->size))
        *arena = new_arena(compiler, kind, arena_kind_name(kind));
    (*arena)->size = max_i64((*arena)->size, size);
    return *arena;
}

static bool report_too_large(struct compiler *compiler, const struct schedule *schedule,
                             const struct interval *intervals, size_t count, int64_t size) {
    const struct interval *largest = intervals;
    for (size_t i = 1; i < count; i++)
        if (intervals[i].bytes > largest->bytes) largest = &intervals[i];
    diag_error(compiler->diag, schedule->buffers.items[largest->id]->writers.items[0]->span,
               "the NPU's working values need %" PRId64 " bytes at once, %" PRId64
               " of them here, but an arena holds at most %" PRIu64,
               size, largest->bytes, compiler->target->max_arena_bytes);
    diag_hint(compiler->diag,
              "use fewer rows at a time, or quantised weights with one scale for each kernel");
    return false;
}

static bool allocate_kind(struct compiler *compiler, struct schedule *schedule, enum blob_arena_kind kind) {
    VEC(struct interval) intervals = {0};
    VEC_EACH (buffer, &schedule->buffers)
        if (!buffer->storage && !buffer->successor_of && buffer->writers.count && kind_of(buffer) == kind)
            VEC_PUSH(compiler->pool, &intervals,
                     (struct interval){.first = buffer->first_moment,
                                       .last = buffer->last_moment,
                                       .id = buffer->id,
                                       .bytes = round_up(buffer_bytes(buffer, schedule->limit), CACHE_LINE)});
    if (!intervals.count) return true;
    int64_t size = schedule->arena_bytes[kind] = assign_offsets(intervals.items, intervals.count);
    schedule->peak_live_bytes[kind] = peak_live_bytes(intervals.items, intervals.count);
    if (offsets_overlap(intervals.items, intervals.count))
        return DIAG_FAIL(compiler->diag, NO_SPAN, "internal error: two live buffers overlap in arena '%s'",
                         arena_kind_name(kind));
    if (arena_is_on_device(kind) && size > (int64_t)compiler->target->max_arena_bytes)
        return report_too_large(compiler, schedule, intervals.items, intervals.count, size);
    struct arena *arena = work_arena(compiler, kind, size);
    VEC_EACH (interval, &intervals) {
        schedule->buffers.items[interval.id]->arena = arena;
        schedule->buffers.items[interval.id]->offset = interval.offset;
    }
    return true;
}

bool allocate_arenas(struct compiler *compiler, struct schedule *schedule) {
    VEC_EACH (port, &compiler->program->inputs) place_storage(compiler, port.storage);
    VEC_EACH (buffer, &schedule->buffers) {
        if (!buffer->storage || !(buffer->readers.count || buffer->writers.count)) continue;
        place_storage(compiler, buffer->storage);
        buffer->arena = buffer->storage->arena;
        buffer->offset = buffer->storage->offset;
    }
    find_lifetimes(compiler->pool, schedule);
    static const enum blob_arena_kind kinds[] = {ARENA_SCRATCH, ARENA_TO_NPU, ARENA_FROM_NPU, ARENA_HOST};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!allocate_kind(compiler, schedule, kinds[i])) return false;
    VEC_EACH (buffer, &schedule->buffers) {
        if (!buffer->successor_of) continue;
        buffer->arena = buffer->successor_of->arena;
        buffer->offset = buffer->successor_of->offset;
    }
    return true;
}
