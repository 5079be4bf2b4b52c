/* Turns the steps of format 1 into today's, so that the rest of the runtime knows only one format. */
#include "runtime/blob_format_1.h"

#include "runtime/blob_check.h"

#include <string.h>

static struct format_1_step stored_step(const struct blob *blob, uint32_t index) {
    struct format_1_step step;
    memcpy(&step, &blob->steps[index], sizeof step);
    return step;
}

/* What the checks of today's steps could no longer see. */
static ork_status check_stored_step(const struct blob *blob, const struct blob_schedule *schedule,
                                    uint32_t index) {
    struct format_1_step step = stored_step(blob, index);
    if ((step.flags & ~STEP_PINGPONG) || step.reserved)
        return BLOB_DAMAGED("step %u has a flag or a wait that format 1 lacks", index);
    if (step.queue != STEP_ON_NPU) return ORK_OK;
    if (step.overlapped >= blob_schedule_end(schedule) - index)
        return BLOB_DAMAGED("step %u overlaps steps past the end of its schedule", index);
    for (uint32_t i = index + 1; i <= index + step.overlapped; i++)
        if (stored_step(blob, i).queue == STEP_ON_NPU)
            return BLOB_DAMAGED("step %u overlaps another submit", index);
    return ORK_OK;
}

static struct blob_step step_with_wait(const struct format_1_step *stored, uint32_t waits_for) {
    struct blob_step step = {.queue = stored->queue,
                             .flags = (uint16_t)stored->flags,
                             .origin = stored->origin,
                             .guard = stored->guard,
                             .note = stored->note,
                             .host_call = stored->host_call,
                             .first_task = stored->first_task,
                             .waits_for = waits_for};
    memcpy(step.lane_tasks, stored->lane_tasks, sizeof step.lane_tasks);
    return step;
}

/* Each step waits for the latest one of the other queue. A host step that overlaps the latest submit waits
 * for the submit before that. */
static ork_status migrate_schedule(struct blob *blob, const struct blob_schedule *schedule) {
    uint32_t last_host_step = BLOB_NONE;
    uint32_t last_submit = BLOB_NONE;
    uint32_t earlier_submit = BLOB_NONE;
    uint32_t overlap_end = 0; /* Steps before this one overlap the last submit. */
    for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++) {
        TRY(check_stored_step(blob, schedule, i));
        struct format_1_step stored = stored_step(blob, i);
        if (stored.queue == STEP_ON_NPU) {
            blob->steps[i] = step_with_wait(&stored, last_host_step);
            earlier_submit = last_submit;
            last_submit = i;
            overlap_end = i + 1 + stored.overlapped;
        } else {
            blob->steps[i] = step_with_wait(&stored, i < overlap_end ? earlier_submit : last_submit);
            last_host_step = i;
        }
    }
    return ORK_OK;
}

ork_status blob_migrate_format_1(struct blob *blob) {
    for (size_t i = 0; i < blob->schedule_count; i++) TRY(migrate_schedule(blob, &blob->schedules[i]));
    return ORK_OK;
}
