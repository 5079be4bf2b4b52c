/* Checks every index, offset and size in a blob's records, in time linear in their size. */
#include "runtime/blob_check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_ARENAS = 4096 };

int blob_axis_dim(struct blob_size axis) {
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++)
        if (axis.power[dim]) return dim;
    return -1;
}

uint64_t blob_tensor_bytes(const struct blob_tensor *tensor, const uint32_t dims[BLOB_MAX_DIMS]) {
    uint64_t bytes = type_bytes(tensor->type);
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        int dim = blob_axis_dim(tensor->shape[axis]);
        uint64_t size = (uint64_t)tensor->shape[axis].factor * (dim < 0 ? 1 : dims[dim]);
        if (__builtin_mul_overflow(bytes, size, &bytes)) return UINT64_MAX;
    }
    return bytes;
}

static ork_status check_names(const struct blob *blob) {
    if (!blob->string_bytes || blob->strings[0] || blob->strings[blob->string_bytes - 1])
        return BLOB_DAMAGED("its strings must start with an empty one and end with a NUL");
    for (size_t i = 0; i < blob->meta_count; i++)
        if (!blob_has_string(blob, blob->meta[i].key) || !blob_has_string(blob, blob->meta[i].value))
            return BLOB_DAMAGED("meta entry %zu lies outside the strings", i);
    return ORK_OK;
}

static ork_status check_dims(const struct blob *blob, uint32_t bounds[BLOB_MAX_DIMS]) {
    if (blob->dim_count > BLOB_MAX_DIMS)
        return BLOB_DAMAGED("it has %zu dims; the limit is %d", blob->dim_count, BLOB_MAX_DIMS);
    for (size_t i = 0; i < BLOB_MAX_DIMS; i++) {
        bounds[i] = i < blob->dim_count ? blob->dims[i].bound : 1;
        if (bounds[i] == 0 || bounds[i] > INT32_MAX)
            return BLOB_DAMAGED("dim %zu has the impossible bound %u", i, bounds[i]);
        if (i < blob->dim_count && !blob_has_string(blob, blob->dims[i].name))
            return BLOB_DAMAGED("the name of dim %zu lies outside the strings", i);
    }
    return ORK_OK;
}

static bool has_its_contents(const struct blob *blob, const struct blob_arena *arena) {
    if (!arena_is_constant(arena->kind)) return arena->section == BLOB_NONE;
    return arena->section < blob->header.section_count &&
           blob->sections[arena->section].kind == SECTION_DATA &&
           blob->sections[arena->section].size == arena->size;
}

static ork_status check_arenas(const struct blob *blob) {
    if (blob->arena_count > MAX_ARENAS)
        return BLOB_DAMAGED("it has %zu arenas; the limit is %d", blob->arena_count, MAX_ARENAS);
    uint64_t device_bytes = 0;
    uint64_t host_bytes = 0;
    uint64_t constant_bytes = 0;
    for (size_t i = 0; i < blob->arena_count; i++) {
        const struct blob_arena *arena = &blob->arenas[i];
        if (!blob_has_string(blob, arena->name) || arena->kind >= ARENA_KIND_COUNT || arena->reserved)
            return BLOB_DAMAGED("arena %zu has a wrong name or kind", i);
        const char *name = blob_string(blob, arena->name);
        bool on_device = arena_is_on_device(arena->kind);
        uint64_t limit = on_device ? BLOB_MAX_DEVICE_ARENA_BYTES : BLOB_MAX_HOST_BYTES;
        if (arena->size == 0 || arena->size > limit)
            return BLOB_DAMAGED("arena '%.64s' has %" PRIu64 " bytes; it may have 1 to %" PRIu64, name,
                                arena->size, limit);
        if (!has_its_contents(blob, arena))
            return BLOB_DAMAGED("arena '%.64s' names the wrong section", name);
        if (on_device)
            device_bytes += arena->size;
        else
            host_bytes += arena->size;
        if (arena_is_constant(arena->kind)) constant_bytes += arena->size;
    }
    if (device_bytes > BLOB_MAX_DEVICE_BYTES || host_bytes > BLOB_MAX_HOST_BYTES)
        return BLOB_DAMAGED("its arenas take %" PRIu64 " bytes of the NPU's 4 GiB window and %" PRIu64
                            " of the host's 256 GiB",
                            device_bytes, host_bytes);
    if (constant_bytes > blob->header.file_size)
        return BLOB_DAMAGED("its constant arenas share their contents");
    return ORK_OK;
}

/* Each axis is a constant, or a constant times one of the blob's dims. */
static bool has_valid_shape(const struct blob *blob, const struct blob_tensor *tensor) {
    if (tensor->rank > ORK_MAX_RANK) return false;
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        const struct blob_size *size = &tensor->shape[axis];
        int powers = 0;
        for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) powers += size->power[dim];
        if (size->factor == 0 || powers > 1 || blob_axis_dim(*size) >= (int)blob->dim_count) return false;
    }
    return true;
}

static ork_status check_tensors(const struct blob *blob, const uint32_t bounds[BLOB_MAX_DIMS]) {
    for (size_t i = 0; i < blob->tensor_count; i++) {
        const struct blob_tensor *tensor = &blob->tensors[i];
        if (!blob_has_string(blob, tensor->name) || tensor->role > TENSOR_OUTPUT || tensor->type > ORK_I4 ||
            !has_valid_shape(blob, tensor))
            return BLOB_DAMAGED("tensor %zu has a wrong name, role, type or shape", i);
        if (tensor->arena >= blob->arena_count || blob->arenas[tensor->arena].kind != ARENA_HOST ||
            !range_fits(tensor->offset, blob_tensor_bytes(tensor, bounds), blob->arenas[tensor->arena].size))
            return BLOB_DAMAGED("tensor '%.64s' lies outside the host's arenas",
                                blob_string(blob, tensor->name));
    }
    return ORK_OK;
}

/* The state of one pass over all schedules' steps. */
struct step_walk {
    struct blob *blob;
    struct host_arena *arenas;
    bool *step_taken, *task_taken;
    size_t steps, tasks;
};

static bool take_range(bool *taken, size_t total, uint64_t first, uint64_t count) {
    if (!range_fits(first, count, total)) return false;
    for (uint64_t i = first; i < first + count; i++) {
        if (taken[i]) return false;
        taken[i] = true;
    }
    return true;
}

static bool has_valid_guard(const struct step_walk *walk, const struct blob_guard *guard) {
    if (guard->arena == BLOB_NONE) return true;
    return guard->arena < walk->blob->arena_count && walk->arenas[guard->arena].readable &&
           !guard->reserved && range_fits(guard->offset, sizeof(int32_t), walk->arenas[guard->arena].size);
}

static ork_status check_host_step(const struct step_walk *walk, const struct blob_schedule *schedule,
                                  uint32_t index) {
    struct blob *blob = walk->blob;
    uint32_t offset = blob->steps[index].host_call;
    if (offset % sizeof(uint64_t) || offset >= blob->host_bytes)
        return BLOB_DAMAGED("the call of step %u lies outside the host section", index);
    ork_status status =
        host_call_check((const struct host_call *)(blob->host + offset), blob->host_bytes - offset,
                        walk->arenas, blob->arena_count, schedule->limit, &blob->host_scratch_bytes);
    if (status == ORK_OK) return ORK_OK;
    return BLOB_NOT_UNDERSTOOD("step %u: %s", index, ork_error_message());
}

static ork_status check_submit(struct step_walk *walk, const struct blob_schedule *schedule, uint32_t index) {
    const struct blob_step *step = &walk->blob->steps[index];
    uint64_t tasks = 0;
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) {
        bool follows_empty_lane = lane > 0 && step->lane_tasks[lane] && !step->lane_tasks[lane - 1];
        if (!step->lane_tasks[0] || follows_empty_lane)
            return BLOB_DAMAGED("step %u has an empty lane", index);
        tasks += step->lane_tasks[lane];
    }
    if (!take_range(walk->task_taken, walk->blob->task_count, step->first_task, tasks))
        return BLOB_DAMAGED("the tasks of step %u lie outside their section, or belong to another step",
                            index);
    walk->tasks += tasks;
    if (step->overlapped >= schedule->first_step + schedule->step_count - index)
        return BLOB_DAMAGED("step %u overlaps steps past the end of its schedule", index);
    for (uint32_t i = 1; i <= step->overlapped; i++)
        if (step[i].kind != STEP_HOST) return BLOB_DAMAGED("step %u overlaps another submit", index);
    return ORK_OK;
}

static ork_status check_step(struct step_walk *walk, const struct blob_schedule *schedule, uint32_t index) {
    const struct blob_step *step = &walk->blob->steps[index];
    if (step->kind > STEP_SUBMIT || (step->flags & ~STEP_PINGPONG) || step->reserved)
        return BLOB_DAMAGED("step %u has an unknown kind or flag", index);
    if (!blob_has_string(walk->blob, step->origin.file) || !blob_has_string(walk->blob, step->note))
        return BLOB_DAMAGED("the texts of step %u lie outside the strings", index);
    if (!has_valid_guard(walk, &step->guard))
        return BLOB_DAMAGED("the guard of step %u lies outside what the host may read", index);
    return step->kind == STEP_HOST ? check_host_step(walk, schedule, index)
                                   : check_submit(walk, schedule, index);
}

static ork_status walk_schedules(struct step_walk *walk, const uint32_t bounds[BLOB_MAX_DIMS]) {
    const struct blob *blob = walk->blob;
    for (size_t i = 0; i < blob->arena_count; i++) walk->arenas[i] = blob_host_arena(&blob->arenas[i]);
    for (size_t i = 0; i < blob->schedule_count; i++) {
        const struct blob_schedule *schedule = &blob->schedules[i];
        for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) {
            uint32_t least = i + 1 == blob->schedule_count ? bounds[dim] : 1;
            if (schedule->limit[dim] < least || schedule->limit[dim] > bounds[dim])
                return BLOB_DAMAGED("the limits of schedule %zu do not suit the dims' bounds", i);
        }
        if (!take_range(walk->step_taken, blob->step_count, schedule->first_step, schedule->step_count))
            return BLOB_DAMAGED("the steps of schedule %zu lie outside their section, or belong to another",
                                i);
        walk->steps += schedule->step_count;
        for (uint32_t step = 0; step < schedule->step_count; step++)
            TRY(check_step(walk, schedule, schedule->first_step + step));
    }
    if (walk->steps != blob->step_count || walk->tasks != blob->task_count)
        return BLOB_DAMAGED("it has steps or tasks that no schedule runs");
    return ORK_OK;
}

static ork_status check_schedules(struct blob *blob, const uint32_t bounds[BLOB_MAX_DIMS]) {
    if (blob->schedule_count == 0 || blob->schedule_count > BLOB_MAX_SCHEDULES)
        return BLOB_DAMAGED("it has %zu schedules; it may have 1 to %d", blob->schedule_count,
                            BLOB_MAX_SCHEDULES);
    struct step_walk walk = {.blob = blob,
                             .arenas = calloc(blob->arena_count + 1, sizeof *walk.arenas),
                             .step_taken = calloc(blob->step_count + 1, sizeof(bool)),
                             .task_taken = calloc(blob->task_count + 1, sizeof(bool))};
    ork_status status =
        walk.arenas && walk.step_taken && walk.task_taken ? walk_schedules(&walk, bounds) : BLOB_NO_MEMORY();
    free(walk.arenas);
    free(walk.step_taken);
    free(walk.task_taken);
    return status;
}

ork_status blob_check_records(struct blob *blob) {
    uint32_t bounds[BLOB_MAX_DIMS] = {0};
    TRY(check_names(blob));
    TRY(check_dims(blob, bounds));
    TRY(check_arenas(blob));
    TRY(check_tensors(blob, bounds));
    return check_schedules(blob, bounds);
}
