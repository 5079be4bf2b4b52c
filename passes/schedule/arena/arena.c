/* Gives every buffer its arena and offset. Which arena depends on who reads and writes it: rocket syncs whole
 * allocations, so what the host and the NPU exchange is kept apart from all else, and each direction from the
 * other. Each address domain has arenas of its own. */
#include "ir/schedule/mirrors.h"
#include "ir/schedule/names.h"
#include "passes/schedule/arena/in_place.h"
#include "passes/schedule/arena/live_ranges.h"
#include "passes/schedule/arena/offsets.h"
#include "passes/schedule/schedule_passes.h"
#include "runtime/mirror/plan.h"

#include <inttypes.h>

/* The host and the NPU must never write within one cache line. */
enum { CACHE_LINE = 64 };
/* A schedule that needs this many times less gets exchange arenas of its own, so that its syncs stay short...
 */
enum { FAR_SMALLER = 4 };
/* ...unless they are so small that a sync's fixed cost is most of it. */
enum { WORTH_SPLITTING_BYTES = 64 << 10 };

/* Keeping buffers in place for rocket may make an arena this many times as large. */
enum { MOST_GROWTH_IN_PLACE = 4 };

static struct arena *new_arena(struct compiler *compiler, enum blob_arena_kind kind, int domain,
                               const char *name) {
    struct module *module = compiler->module;
    int number = 0;
    VEC_EACH (other, &module->arenas) number += strncmp(other->name, name, strlen(name)) == 0;

    struct arena *arena = POOL_NEW(compiler->pool, struct arena);
    *arena = (struct arena){.kind = kind,
                            .index = (uint32_t)module->arenas.count,
                            .domain = domain,
                            .name = number ? pool_printf(compiler->pool, "%s%d", name, number) : name};
    VEC_PUSH(compiler->pool, &module->arenas, arena);
    return arena;
}

/* The first with room, so that the arenas of weights fill up: rknpu 0.9.6 rounds each to a power of two.
 * A cache has one to itself, since rocket syncs all of an arena. */
static struct arena *storage_arena(struct compiler *compiler, enum blob_arena_kind kind, int domain,
                                   int64_t bytes) {
    VEC_EACH (arena, &compiler->storage_arenas[domain][kind])
        if (kind == ARENA_WEIGHTS ? arena->size + bytes <= weight_arena_limit(compiler->target)
                                  : kind != ARENA_CACHE)
            return arena;
    struct arena *arena =
        new_arena(compiler, kind, domain, kind == ARENA_HOST ? "ports" : arena_kind_name(kind));
    VEC_PUSH(compiler->pool, &compiler->storage_arenas[domain][kind], arena);
    return arena;
}

static struct address place_storage(struct compiler *compiler, const struct storage *storage, int domain) {
    const struct address *known = module_address(compiler->module, storage);
    if (known) return *known;

    int64_t bytes = round_up(storage->bytes, STORAGE_ALIGNMENT);
    struct arena *arena = storage_arena(compiler, storage->kind, domain, bytes);
    struct address address = {arena, arena->size};
    arena->size += bytes;
    module_place_storage(compiler->pool, compiler->module, storage, address);
    return address;
}

static enum blob_arena_kind arena_kind_of(const struct buffer *buffer) {
    if (kernel_on_npu(buffer_first_writer(buffer)))
        return host_reads_buffer(buffer) ? ARENA_FROM_NPU : ARENA_SCRATCH;
    return buffer->tensor->npu_readers ? ARENA_TO_NPU : ARENA_HOST;
}

static int domain_of(const struct buffer *buffer, enum blob_arena_kind kind) {
    return arena_is_on_device(kind) ? buffer->tensor->domain : 0;
}

static const struct arena *work_arena(struct compiler *compiler, enum blob_arena_kind kind, int domain,
                                      int64_t size) {
    struct arena *arena = compiler->work_arenas[domain][kind];
    if (!arena || (arena_is_exchanged(kind) && arena->size > WORTH_SPLITTING_BYTES &&
                   size * FAR_SMALLER <= arena->size))
        arena = new_arena(compiler, kind, domain, arena_kind_name(kind));
    arena->size = max_i64(arena->size, size);
    compiler->work_arenas[domain][kind] = arena;
    return arena;
}

typedef VEC(struct interval) interval_array;

static bool refuse_arena(const struct compiler *compiler, const struct plan *plan,
                         const interval_array *intervals, int64_t size) {
    struct interval largest = intervals->items[0];
    VEC_EACH (interval, intervals)
        if (interval.bytes > largest.bytes) largest = interval;
    return REFUSE_SIZE(compiler, buffer_first_writer(plan->buffers.items[largest.id])->span,
                       "the NPU's working values need %" PRId64 " bytes at once, %" PRId64
                       " of them here, but an arena holds at most %" PRIu64,
                       size, largest.bytes, compiler->target->max_arena_bytes);
}

/* Gives the intervals new offsets in an arena that no other schedule shares; or returns NULL. */
static const struct arena *in_place_arena(struct compiler *compiler, struct program *program,
                                          enum blob_arena_kind kind, int domain, interval_array *intervals,
                                          int64_t *size) {
    const struct target *target = compiler->target;
    if (!compiler->may_keep_in_place || !arena_is_exchanged(kind) || !program_has_mirrors(target, program))
        return NULL;
    int64_t most_bytes = min_i64(MOST_GROWTH_IN_PLACE * *size, (int64_t)target->max_arena_bytes);
    int64_t grown = assign_offsets_in_place(program, intervals->items, intervals->count, most_bytes);
    if (!grown) return NULL;
    struct arena *arena = new_arena(compiler, kind, domain, arena_kind_name(kind));
    arena->size = grown;
    *size = grown;
    return arena;
}

static bool allocate_kind(struct compiler *compiler, struct program *program, enum blob_arena_kind kind,
                          int domain) {
    const struct plan *plan = program->steps->plan;
    interval_array intervals = {0};
    VEC_EACH (buffer, &plan->buffers) {
        if (!owns_working_bytes(program, buffer) || arena_kind_of(buffer) != kind ||
            domain_of(buffer, kind) != domain)
            continue;
        struct live_range live = program->allocations[buffer->id].live;
        int64_t bytes = round_up(buffer_bytes(plan, buffer), CACHE_LINE);
        VEC_PUSH(compiler->pool, &intervals,
                 (struct interval){.first = live.first, .last = live.last, .bytes = bytes, .id = buffer->id});
    }
    if (!intervals.count) return true;

    int64_t size = assign_offsets(intervals.items, intervals.count);
    if (arena_is_on_device(kind) && size > (int64_t)compiler->target->max_arena_bytes)
        return refuse_arena(compiler, plan, &intervals, size);
    const struct arena *arena = in_place_arena(compiler, program, kind, domain, &intervals, &size);
    if (!arena) arena = work_arena(compiler, kind, domain, size);
    program->arena_bytes[kind] += size;
    program->peak_live_bytes[kind] += peak_live_bytes(intervals.items, intervals.count);
    VEC_EACH (interval, &intervals)
        program->allocations[interval.id].address = (struct address){arena, interval.offset};
    return true;
}

/* The host may read packed weights too, but it is the NPU's use that gives them their domain. */
static bool only_host_reads_weights(const struct tensor *tensor) {
    return tensor->storage->kind == ARENA_WEIGHTS && !tensor->npu_readers;
}

static void place_stored_buffers(struct compiler *compiler, struct program *program) {
    const struct plan *plan = program->steps->plan;
    /* An input needs a place even if nothing reads it. */
    VEC_EACH (port, &compiler->module->inputs) place_storage(compiler, port.storage, 0);
    VEC_EACH (buffer, &plan->buffers) {
        const struct storage *storage = buffer->tensor->storage;
        if (storage && !only_host_reads_weights(buffer->tensor))
            place_storage(compiler, storage, domain_of(buffer, storage->kind));
    }
    VEC_EACH (buffer, &plan->buffers)
        if (buffer->tensor->storage)
            program->allocations[buffer->id].address = place_storage(compiler, buffer->tensor->storage, 0);
}

struct program *allocate_arenas(struct compiler *compiler, const struct steps *steps) {
    const struct plan *plan = steps->plan;
    struct program *program = POOL_NEW(compiler->pool, struct program);
    program->steps = steps;
    program->allocations = POOL_ARRAY(compiler->pool, struct allocation, plan->buffers.count);
    program->step_ticks = POOL_ARRAY(compiler->pool, struct live_range, steps->list.count);
    find_live_ranges(program);
    place_stored_buffers(compiler, program);

    static const enum blob_arena_kind kinds[] = {ARENA_SCRATCH, ARENA_TO_NPU, ARENA_FROM_NPU, ARENA_HOST};
    for (int domain = 0; domain < compiler->module->domain_count; domain++)
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            if (!allocate_kind(compiler, program, kinds[i], domain)) return NULL;
    VEC_EACH (buffer, &plan->buffers) {
        struct allocation *allocation = &program->allocations[buffer->id];
        *allocation = program->allocations[allocation->owner->id];
    }
    return program;
}
