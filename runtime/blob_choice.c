/* Keeps the schedules that a device will run. What each needs follows from its tasks' words, and from their
 * enable masks, which have been checked against those. So a blob has no claim to make. */
#include "runtime/blob_check.h"

#include <stdlib.h>
#include <string.h>

uint32_t blob_schedule_needs(const struct blob *blob, const struct blob_schedule *schedule) {
    uint32_t needs = 0;
    for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++) {
        const struct blob_step *step = &blob->steps[i];
        uint32_t end = step->first_task + blob_step_tasks(step);
        for (uint32_t task = step->first_task; task < end; task++) {
            if (blob->tasks[task].enable & NPU_ENABLE_PPU) needs |= NPU_NEEDS_PPU;
            if (blob->traits[task].reads_address_0) needs |= NPU_NEEDS_TABLE;
        }
    }
    return needs;
}

/* Whether one of the first `count` schedules holds all dims that `other` does. */
static bool is_covered(const struct blob *blob, size_t count, const struct blob_schedule *other) {
    for (size_t i = 0; i < count; i++) {
        bool covers = true;
        for (size_t dim = 0; dim < blob->dim_count; dim++)
            covers &= blob_dim_is_rest(blob->dims[dim]) || blob->schedules[i].limit[dim] >= other->limit[dim];
        if (covers) return true;
    }
    return false;
}

static void note_end(uint64_t *ends, uint32_t arena, uint64_t end) {
    if (arena != BLOB_NONE && end > ends[arena]) ends[arena] = end;
}

/* By arena: the end of what the schedules touch. */
static void find_ends(const struct blob *blob, uint64_t *ends) {
    for (const struct blob_schedule *schedule = blob->schedules;
         schedule < blob->schedules + blob->schedule_count; schedule++) {
        for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++) {
            const struct blob_step *step = &blob->steps[i];
            const struct blob_use *uses = blob->uses + blob->footprints[i].first_use;
            note_end(ends, step->guard.arena, step->guard.offset + sizeof(int32_t));
            for (size_t use = 0; use < blob->footprints[i].use_count; use++)
                note_end(ends, uses[use].arena, uses[use].end);
            if (step->queue != STEP_ON_HOST) continue;
            const struct host_call *call = (const struct host_call *)(blob->host + step->host_call);
            const struct host_view *views = (const struct host_view *)(call + 1);
            for (const struct host_view *view = views; view < views + call->view_count; view++)
                note_end(ends, view->arena, view->offset + host_view_bytes(view, schedule->limit));
        }
    }
}

/* The steps stay, so that the others keep their numbers. */
static void empty_steps(struct blob *blob, const struct blob_schedule *schedule) {
    for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++) {
        memset(blob->steps[i].lane_tasks, 0, sizeof blob->steps[i].lane_tasks);
        blob->footprints[i] = (struct blob_footprint){0};
    }
}

static ork_status refuse_needs(const struct npu_isa *isa, uint32_t unmet) {
    const char *remedy =
        "compile it with --driver rocket, or use rknpu. If this Linux has the patch for that, "
        "open the device with ORK_DEVICE_ROCKET_POOLS (ork-run --rocket-pools)";
    if (isa->rocket.has_polling_series) remedy = "use rocket with rocket-userspace's patches";
    return ork_fail(ORK_ERROR_DEVICE,
                    "the blob %s and holds no other way, but this driver cannot finish such a task; %s",
                    unmet & NPU_NEEDS_PPU ? "pools on the PPU" : "uses the NPU's table or copy", remedy);
}

static ork_status drop_schedules(struct blob *blob, uint32_t lacked_needs) {
    struct blob_schedule largest = blob->schedules[blob->schedule_count - 1];
    size_t kept = 0;
    uint32_t unmet = 0;
    for (size_t i = 0; i < blob->schedule_count; i++) {
        const struct blob_schedule *schedule = &blob->schedules[i];
        unmet = blob_schedule_needs(blob, schedule) & lacked_needs;
        if (unmet || is_covered(blob, kept, schedule))
            empty_steps(blob, schedule);
        else
            blob->schedules[kept++] = *schedule;
    }
    blob->schedule_count = kept;
    return is_covered(blob, kept, &largest) ? ORK_OK : refuse_needs(blob->isa, unmet);
}

ork_status blob_choose_schedules(struct blob *blob, uint32_t lacked_needs) {
    uint64_t *ends_of_all = calloc(2 * blob->arena_count + 1, sizeof *ends_of_all);
    if (!ends_of_all) return BLOB_NO_MEMORY();
    uint64_t *ends_of_kept = ends_of_all + blob->arena_count;
    find_ends(blob, ends_of_all);
    ork_status status = drop_schedules(blob, lacked_needs);
    find_ends(blob, ends_of_kept);

    /* An arena keeps any padding after its end, and at least a byte. */
    for (size_t i = 0; i < blob->arena_count; i++) {
        struct blob_arena *arena = &blob->arenas[i];
        uint64_t unused = ends_of_all[i] - ends_of_kept[i];
        if (unused == arena->size) unused--;
        if (arena->kind == ARENA_TO_NPU || arena_is_written_by_npu(arena->kind))
            arena->size -= unused / BLOB_PAGE * BLOB_PAGE;
    }
    free(ends_of_all);
    return status;
}
