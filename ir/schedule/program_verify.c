/* The invariants of a program's addresses. Steps that may overlap share a tick, a buffer is live at the tick
 * of each use, and buffers that are live at one tick lie apart. Together these prove that such steps touch no
 * common bytes, other than those of a tensor that both only read. */
#include "base/map.h"
#include "ir/schedule/hazards.h"
#include "ir/schedule/intervals.h"

struct program_check {
    struct pool pool;
    const struct program *program;
    const struct plan *plan;
    struct diag *diag;
    const char *after;
};

static bool buffer_fails(struct program_check *check, size_t id, const char *fault) {
    return DIAG_FAIL(check->diag, NO_SPAN, "internal error after pass '%s': buffer b%zu %s", check->after, id,
                     fault);
}

static bool npu_touches(const struct buffer *buffer) {
    const struct tensor *tensor = buffer->tensor;
    VEC_EACH (reader, &tensor->readers)
        if (kernel_on_npu(reader) && !guards_kernel(tensor, reader)) return true;
    return tensor->writers.count && kernel_on_npu(tensor->writers.items[0]);
}

static bool only_npu_touches(const struct buffer *buffer) {
    return !buffer->tensor->storage && kernel_on_npu(buffer_first_writer(buffer)) &&
           !host_reads_buffer(buffer);
}

static const char *allocation_fault(const struct program_check *check, const struct buffer *buffer) {
    const struct allocation *allocation = &check->program->allocations[buffer->id];
    struct address address = allocation->address;
    if (address.offset < 0 || address.offset + buffer_bytes(check->plan, buffer) > address.arena->size)
        return "lies outside its arena";
    if (npu_touches(buffer) && !arena_is_on_device(address.arena->kind))
        return "lies where the NPU cannot reach it";
    if (npu_touches(buffer) && address.arena->domain != buffer->tensor->domain)
        return "lies in another address domain than the kernels that use it";

    const struct buffer *owner = allocation->owner;
    if (owner == buffer) return NULL;
    struct address owners = address_of(check->program, owner);
    bool same_bytes =
        owners.arena == address.arena && owners.offset == address.offset && buffers_lie_alike(owner, buffer);
    if (!same_bytes || !owns_working_bytes(check->program, owner))
        return "does not lie as the buffer whose place it takes";
    return only_npu_touches(owner) && only_npu_touches(buffer)
               ? NULL
               : "shares its place with a buffer of the host's";
}

static bool verify_allocations(struct program_check *check) {
    VEC_EACH (buffer, &check->plan->buffers) {
        const char *fault = allocation_fault(check, buffer);
        if (fault) return buffer_fails(check, buffer->id, fault);
    }
    return true;
}

static bool verify_ticks(struct program_check *check) {
    const struct steps *steps = check->program->steps;
    const bool *barriers = steps_find_barriers(&check->pool, steps);
    struct live_range before = {-1, -1};
    VEC_EACH (step, &steps->list) {
        struct live_range ticks = check->program->step_ticks[step->id];
        bool one_tick = ticks.first == ticks.last;
        bool sound = barriers[step->id]
                         ? ticks.first > before.last
                         : one_tick && ticks.first == before.first && ticks.last == before.last;
        if (!sound || (step->lane_count > 1 && !one_tick))
            return DIAG_FAIL(
                check->diag, NO_SPAN,
                "internal error after pass '%s': the ticks of step s%zu do not match what may run with it",
                check->after, step->id);
        before = ticks;
    }
    return true;
}

/* `holders` has, by owner, the buffer that was last written in its place. */
static bool verify_uses_of(struct program_check *check, const struct kernel *kernel, int64_t tick,
                           size_t *holders) {
    struct access accesses[MAX_ACCESSES];
    int count = plan_accesses(check->plan, kernel, accesses);
    for (int i = 0; i < count; i++) {
        size_t id = accesses[i].id;
        if (check->plan->buffers.items[id]->tensor->storage) continue;
        size_t owner = check->program->allocations[id].owner->id;
        struct live_range live = check->program->allocations[owner].live;
        if (tick < live.first || tick > live.last)
            return buffer_fails(check, id, "is used outside its live range");
        if (accesses[i].writes) holders[owner] = id;
    }
    /* Afterwards, so that a kernel cannot write in the place of a buffer that it is using either. */
    for (int i = 0; i < count; i++) {
        size_t id = accesses[i].id;
        bool displaced = holders[check->program->allocations[id].owner->id] != id;
        if (displaced && !check->plan->buffers.items[id]->tensor->storage)
            return buffer_fails(check, id, "is used after another has taken its place");
    }
    return true;
}

static bool verify_uses(struct program_check *check) {
    size_t *holders = POOL_ARRAY(&check->pool, size_t, check->plan->buffers.count);
    VEC_EACH (step, &check->program->steps->list)
        for (size_t i = 0; i < step->kernels.count; i++)
            if (!verify_uses_of(check, step->kernels.items[i], kernel_tick(check->program, step, i), holders))
                return false;
    return true;
}

static bool verify_arena(struct program_check *check, const struct arena *arena) {
    VEC(struct interval) intervals = {0};
    VEC_EACH (buffer, &check->plan->buffers) {
        const struct allocation *allocation = &check->program->allocations[buffer->id];
        if (!owns_working_bytes(check->program, buffer) || allocation->address.arena != arena) continue;
        VEC_PUSH(&check->pool, &intervals,
                 (struct interval){allocation->live.first, allocation->live.last,
                                   buffer_bytes(check->plan, buffer), allocation->address.offset,
                                   buffer->id});
    }
    if (!offsets_overlap(intervals.items, intervals.count)) return true;
    return DIAG_FAIL(check->diag, NO_SPAN,
                     "internal error after pass '%s': two live buffers overlap in arena '%s'", check->after,
                     arena->name);
}

static bool verify_arenas(struct program_check *check) {
    struct map verified = {0};
    VEC_EACH (buffer, &check->plan->buffers) {
        const struct arena *arena = address_of(check->program, buffer).arena;
        if (!owns_working_bytes(check->program, buffer) ||
            map_get(&verified, &arena->index, sizeof arena->index))
            continue;
        map_set(&check->pool, &verified, &arena->index, sizeof arena->index, (void *)arena);
        if (!verify_arena(check, arena)) return false;
    }
    return true;
}

bool program_verify(const struct program *program, struct diag *diag, const char *after) {
    struct program_check check = {
        .program = program, .plan = program->steps->plan, .diag = diag, .after = after};
    bool sound =
        verify_allocations(&check) && verify_ticks(&check) && verify_uses(&check) && verify_arenas(&check);
    pool_free(&check.pool);
    return sound && verify_lanes_apart(program->steps, program->allocations, diag, after);
}
