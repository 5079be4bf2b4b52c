/* Checks each step's record by itself, in linear time. */
#include "runtime/blob_check.h"

#include <stdlib.h>

struct step_checker {
    struct blob *blob;
    const struct blob_schedule *schedule; /* Of the step at hand. */
    struct host_arena *arenas;
    bool *task_taken;
    size_t tasks_taken;
};

/* Waits lead only backwards, so no two steps can wait for each other. */
static ork_status check_wait(const struct step_checker *checker, uint32_t index) {
    const struct blob_step *steps = checker->blob->steps;
    uint32_t awaited = steps[index].waits_for;
    if (awaited == BLOB_NONE) return ORK_OK;
    if (awaited >= index)
        return BLOB_DAMAGED("step %u waits for step %u, which does not come before it", index, awaited);
    if (awaited < checker->schedule->first_step)
        return BLOB_DAMAGED("step %u waits for step %u, which is in another schedule", index, awaited);
    if (steps[awaited].queue == steps[index].queue)
        return BLOB_DAMAGED("step %u waits for step %u, which is on its own queue", index, awaited);
    return ORK_OK;
}

static bool has_valid_guard(const struct step_checker *checker, const struct blob_guard *guard) {
    if (guard->arena == BLOB_NONE) return true;
    if (guard->arena >= checker->blob->arena_count || guard->reserved) return false;
    if (checker->blob->arenas[guard->arena].kind == ARENA_WEIGHTS) return false;
    const struct host_arena *arena = &checker->arenas[guard->arena];
    return arena->readable && range_fits(guard->offset, sizeof(int32_t), arena->size);
}

static ork_status check_host_step(const struct step_checker *checker, uint32_t index) {
    struct blob *blob = checker->blob;
    uint32_t offset = blob->steps[index].host_call;
    if (offset % sizeof(uint64_t) || offset >= blob->host_bytes)
        return BLOB_DAMAGED("the call of step %u lies outside the host section", index);
    const struct host_call *call = (const struct host_call *)(blob->host + offset);
    ork_status status = host_call_check(call, blob->host_bytes - offset, checker->arenas, blob->arena_count,
                                        checker->schedule->limit, &blob->host_scratch_bytes);
    if (status == ORK_OK) return ORK_OK;
    return BLOB_NOT_UNDERSTOOD("step %u: %s", index, ork_error_message());
}

static ork_status check_submit(struct step_checker *checker, uint32_t index) {
    const struct blob_step *step = &checker->blob->steps[index];
    uint64_t tasks = 0;
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) {
        bool follows_empty_lane = lane > 0 && step->lane_tasks[lane] && !step->lane_tasks[lane - 1];
        if (!step->lane_tasks[0] || follows_empty_lane)
            return BLOB_DAMAGED("step %u has an empty lane", index);
        tasks += step->lane_tasks[lane];
    }
    if (!take_range(checker->task_taken, checker->blob->task_count, step->first_task, tasks))
        return BLOB_DAMAGED("the tasks of step %u lie outside their section, or belong to another step",
                            index);
    checker->tasks_taken += tasks;
    return ORK_OK;
}

static ork_status check_step(struct step_checker *checker, uint32_t index) {
    const struct blob *blob = checker->blob;
    const struct blob_step *step = &blob->steps[index];
    if (step->queue >= BLOB_QUEUE_COUNT)
        return BLOB_NOT_UNDERSTOOD("step %u has an unknown kind of queue, %u", index, step->queue);
    if ((step->flags & ~STEP_PINGPONG) || step->reserved)
        return BLOB_NOT_UNDERSTOOD("step %u has an unknown flag", index);
    if (step->domain >= (step->queue == STEP_ON_NPU ? BLOB_MAX_DOMAINS : 1))
        return BLOB_NOT_UNDERSTOOD("step %u cannot be in address domain %u", index, step->domain);
    TRY(check_wait(checker, index));
    if (!blob_has_string(blob, step->origin.file) || !blob_has_string(blob, step->note))
        return BLOB_DAMAGED("the texts of step %u lie outside the strings", index);
    if (!has_valid_guard(checker, &step->guard))
        return BLOB_DAMAGED("the guard of step %u lies outside what the host may read", index);
    return step->queue == STEP_ON_HOST ? check_host_step(checker, index) : check_submit(checker, index);
}

static ork_status check_all_steps(struct step_checker *checker) {
    const struct blob *blob = checker->blob;
    for (size_t i = 0; i < blob->arena_count; i++) checker->arenas[i] = blob_host_arena(&blob->arenas[i]);
    for (size_t i = 0; i < blob->schedule_count; i++) {
        const struct blob_schedule *schedule = &blob->schedules[i];
        checker->schedule = schedule;
        for (uint32_t step = schedule->first_step; step < blob_schedule_end(schedule); step++)
            TRY(check_step(checker, step));
    }
    if (checker->tasks_taken != blob->task_count) return BLOB_DAMAGED("it has tasks that no schedule runs");
    return ORK_OK;
}

ork_status blob_check_steps(struct blob *blob) {
    struct step_checker checker = {.blob = blob};
    checker.arenas = calloc(blob->arena_count + 1, sizeof *checker.arenas);
    checker.task_taken = calloc(blob->task_count + 1, sizeof *checker.task_taken);
    ork_status status = checker.arenas && checker.task_taken ? check_all_steps(&checker) : BLOB_NO_MEMORY();
    free(checker.arenas);
    free(checker.task_taken);
    return status;
}
