/* Shares the device's buffers among mirrors. A submit has its own from when the host fills them until it has
 * copied the results back, so the host never touches a buffer that a job may be using. */
#include "base/numbers.h"
#include "runtime/blob_check.h"
#include "runtime/mirror/planner.h"

#include <stdlib.h>

/* A sync covers a whole buffer, so sizes are rounded up by at most this part. */
enum { SIZE_STEP_PART = 8 };

struct buffer_sharing {
    struct mirror_planner *planner;
    uint32_t *busy_until;                /* By buffer: one past the step that used it last. */
    uint32_t ended;                      /* The submits below this step are sure to be over. */
    uint32_t queued[MIRROR_MOST_QUEUED]; /* The schedule's latest submits, newest first, then BLOB_NONE. */
};

static uint64_t rounded_size(uint64_t size) {
    uint64_t step = BLOB_PAGE;
    while (2 * step * SIZE_STEP_PART <= size) step *= 2;
    return round_up((int64_t)size, (int64_t)step);
}

static uint32_t add_buffer(struct mirror_plan *plan, const struct mirror *mirror, uint64_t size) {
    plan->buffers[plan->buffer_count] =
        (struct mirror_buffer){.role = mirror->role, .space = mirror->space, .size = size};
    return plan->buffer_count++;
}

/* Submits run one after another, so all of a lane's private mirrors can have one buffer. */
static uint32_t choose_buffer(struct buffer_sharing *sharing, const struct mirror *mirror) {
    struct mirror_plan *plan = sharing->planner->plan;
    uint64_t size = rounded_size(mirror->size);
    sharing->planner->work_left -= plan->buffer_count - plan->in_place_count;
    for (uint32_t i = plan->in_place_count; i < plan->buffer_count && sharing->planner->work_left >= 0; i++) {
        struct mirror_buffer *buffer = &plan->buffers[i];
        if (buffer->role != mirror->role || buffer->space != mirror->space) continue;
        if (mirror->role == MIRROR_PRIVATE) {
            if (size > buffer->size) buffer->size = size;
            return i;
        }
        if (buffer->size == size && sharing->busy_until[i] <= sharing->ended) return i;
    }
    return add_buffer(plan, mirror, size);
}

static bool writes_into(struct mirror_planner *planner, uint32_t submit, const struct mirror_fill *fill) {
    const struct blob *blob = planner->blob;
    const struct blob_footprint *footprint = &blob->footprints[submit];
    if (!arena_is_written_by_npu(blob->arenas[fill->arena].kind)) return false;
    planner->work_left -= (int64_t)footprint->use_count;
    for (size_t i = 0; i < footprint->use_count && planner->work_left >= 0; i++) {
        const struct blob_use *use = &blob->uses[footprint->first_use + i];
        if (use->written && use->arena == fill->arena && use->begin < fill->end && fill->begin < use->end)
            return true;
    }
    return false;
}

/* The latest submit whose results this one may read, or else the one whose place in the queue it takes. */
static uint32_t find_wait(const struct buffer_sharing *sharing, const struct mirrored_step *step) {
    const struct mirror_plan *plan = sharing->planner->plan;
    const struct mirror *mirrors = plan->mirrors + step->first_mirror;
    for (int age = 0; age < MIRROR_MOST_QUEUED - 1 && sharing->queued[age] != BLOB_NONE; age++)
        for (const struct mirror *mirror = mirrors; mirror < mirrors + step->mirror_count; mirror++)
            for (uint32_t i = 0; i < mirror->fill_count; i++)
                if (writes_into(sharing->planner, sharing->queued[age], &plan->fills[mirror->first_fill + i]))
                    return sharing->queued[age];
    return sharing->queued[MIRROR_MOST_QUEUED - 1];
}

static void note_wait(struct buffer_sharing *sharing, uint32_t awaited) {
    if (awaited != BLOB_NONE && awaited >= sharing->ended) sharing->ended = awaited + 1;
}

static void share_for_submit(struct buffer_sharing *sharing, uint32_t index) {
    struct mirror_plan *plan = sharing->planner->plan;
    struct mirrored_step *step = &plan->steps[index];
    step->waits_for = find_wait(sharing, step);
    note_wait(sharing, step->waits_for);
    for (uint32_t i = 0; i < step->mirror_count; i++) {
        struct mirror *mirror = &plan->mirrors[step->first_mirror + i];
        if (mirror->buffer == BLOB_NONE) mirror->buffer = choose_buffer(sharing, mirror);
        sharing->busy_until[mirror->buffer] = index + 1;
    }
    for (int age = MIRROR_MOST_QUEUED - 1; age > 0; age--) sharing->queued[age] = sharing->queued[age - 1];
    sharing->queued[0] = index;
}

static void share_for_schedule(struct buffer_sharing *sharing, const struct blob_schedule *schedule) {
    const struct blob *blob = sharing->planner->blob;
    for (uint32_t i = 0; i < sharing->planner->plan->buffer_count; i++) sharing->busy_until[i] = 0;
    for (int age = 0; age < MIRROR_MOST_QUEUED; age++) sharing->queued[age] = BLOB_NONE;
    sharing->ended = 0;
    for (uint32_t index = schedule->first_step; index < blob_schedule_end(schedule); index++) {
        if (blob->steps[index].queue == STEP_ON_HOST)
            note_wait(sharing, blob->steps[index].waits_for);
        else
            share_for_submit(sharing, index);
    }
}

ork_status mirror_share_buffers(struct mirror_planner *planner) {
    struct mirror_plan *plan = planner->plan;
    struct buffer_sharing sharing = {.planner = planner};
    sharing.busy_until = calloc(plan->mirror_count + 1, sizeof *sharing.busy_until);
    if (!sharing.busy_until) return BLOB_NO_MEMORY();
    for (size_t i = 0; i < planner->blob->schedule_count; i++)
        share_for_schedule(&sharing, &planner->blob->schedules[i]);
    free(sharing.busy_until);

    for (uint32_t i = plan->first_weights; i < plan->mirror_count; i++)
        plan->mirrors[i].buffer = add_buffer(plan, &plan->mirrors[i], plan->mirrors[i].size);
    return ORK_OK;
}
