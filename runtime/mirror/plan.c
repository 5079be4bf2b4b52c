/* Makes a mirror plan from the streams of a checked blob's tasks. */
#include "runtime/blob_check.h"
#include "runtime/mirror/planner.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Twice the limits of the loader's proof for lanes, which visits each atom half as often. */
    WORK_FOR_EACH_TASK = 1 << 19,
    WORK_FOR_ANY_BLOB = 1 << 23,
};

/* An address space, less room for the commands. */
#define SPACE_BYTES ((UINT64_C(1) << 32) - (UINT64_C(1) << 27))

struct access_run {
    size_t first, count;
};

struct access_lists {
    struct lane_access *working, *weights;
    size_t working_count, weight_count;
    struct access_run *of_step; /* In `working`. */
};

static void list_stream(struct mirror_planner *planner, const struct blob_task *task, uint32_t space,
                        const struct npu_stream *stream, struct access_lists *lists) {
    struct mirror_plan *plan = planner->plan;
    uint32_t arena = blob_arena_of_word(planner->blob, task, stream->address_word);
    bool is_weights = planner->blob->arenas[arena].kind == ARENA_WEIGHTS;
    struct lane_access *access =
        is_weights ? &lists->weights[lists->weight_count++] : &lists->working[lists->working_count++];
    *access = (struct lane_access){.region = stream->region,
                                   .arena = arena,
                                   .begin = (uint32_t)stream->begin,
                                   .end = (uint32_t)stream->end,
                                   .space = space,
                                   .address = plan->address_count,
                                   .least_position = task->least_position,
                                   .written = stream->written,
                                   .fetched = is_weights};
    plan->addresses[plan->address_count++].word = stream->address_word;
}

static void list_task(struct mirror_planner *planner, uint32_t index, uint32_t space,
                      struct access_lists *lists) {
    const struct blob *blob = planner->blob;
    const struct blob_task *task = &blob->tasks[index];
    struct npu_task_bounds bounds;
    char reason[NPU_REASON_BYTES];
    blob->isa->bound_task(blob_task_words(blob, task), task->enable, false, &bounds, reason);
    planner->plan->tasks[index] = (struct mirrored_task){planner->plan->address_count, bounds.stream_count};
    for (int written = 0; written < 2; written++)
        for (int i = 0; i < bounds.stream_count; i++)
            if (bounds.streams[i].written == written)
                list_stream(planner, task, space, &bounds.streams[i], lists);
}

static void list_submit(struct mirror_planner *planner, uint32_t index, struct access_lists *lists) {
    const struct blob_step *step = &planner->blob->steps[index];
    size_t first = lists->working_count;
    uint32_t task = step->first_task;
    for (uint32_t lane = 0; lane < NPU_MAX_CORES; lane++)
        for (uint32_t i = 0; i < step->lane_tasks[lane]; i++)
            list_task(planner, task++, mirror_space(step->domain, lane), lists);

    size_t count = lists->working_count - first;
    lists->of_step[index] = (struct access_run){first, count};
    mirror_trace_flow(planner, step, lists->working + first, count);
    mirror_join_spans(planner->blob, lists->working + first, count);
}

static void note_host_reads(struct mirror_planner *planner, const struct blob_step *step) {
    const struct host_call *call = (const struct host_call *)(planner->blob->host + step->host_call);
    const struct host_view *views = (const struct host_view *)(call + 1);
    for (uint32_t i = 0; i < call->view_count; i++) planner->plan->host_reads[views[i].arena] = true;
}

static void list_schedule(struct mirror_planner *planner, const struct blob_schedule *schedule,
                          struct access_lists *lists) {
    memset(planner->live, 0, planner->mask_count * sizeof *planner->live);
    for (uint32_t index = blob_schedule_end(schedule); index-- > schedule->first_step;) {
        if (planner->blob->steps[index].queue == STEP_ON_HOST)
            note_host_reads(planner, &planner->blob->steps[index]);
        else
            list_submit(planner, index, lists);
    }
}

/* Each stream has its own relocation, and adds at most one entry to each list. Unused pages cost nothing. */
static bool allocate_lists(const struct blob *blob, struct mirror_plan *plan, struct access_lists *lists) {
    size_t streams = 1;
    for (size_t i = 0; i < blob->task_count; i++) streams += blob->tasks[i].relocation_count;
    plan->steps = calloc(blob->step_count + 1, sizeof *plan->steps);
    plan->tasks = calloc(blob->task_count + 1, sizeof *plan->tasks);
    plan->host_reads = calloc(blob->arena_count + 1, sizeof *plan->host_reads);
    plan->addresses = calloc(streams, sizeof *plan->addresses);
    plan->mirrors = calloc(streams, sizeof *plan->mirrors);
    plan->fills = calloc(streams, sizeof *plan->fills);
    plan->results = calloc(streams, sizeof *plan->results);
    plan->buffers = calloc(streams, sizeof *plan->buffers);
    lists->working = calloc(streams, sizeof *lists->working);
    lists->weights = calloc(streams, sizeof *lists->weights);
    lists->of_step = calloc(blob->step_count + 1, sizeof *lists->of_step);
    return lists->of_step && plan->steps && plan->tasks && plan->host_reads && plan->addresses &&
           plan->mirrors && plan->fills && plan->results && plan->buffers && lists->working && lists->weights;
}

static void lay_out_all(const struct blob *blob, struct mirror_plan *plan, struct access_lists *lists) {
    for (size_t i = 0; i < blob->step_count; i++) {
        plan->steps[i].first_mirror = plan->mirror_count;
        mirror_lay_out(plan, lists->working + lists->of_step[i].first, lists->of_step[i].count);
        plan->steps[i].mirror_count = plan->mirror_count - plan->steps[i].first_mirror;
    }
    plan->first_weights = plan->mirror_count;
    mirror_join_spans(blob, lists->weights, lists->weight_count);
    mirror_lay_out(plan, lists->weights, lists->weight_count);
}

static ork_status fill_plan(struct mirror_planner *planner, struct access_lists *lists) {
    const struct blob *blob = planner->blob;
    if (!planner->plan || !allocate_lists(blob, planner->plan, lists)) return BLOB_NO_MEMORY();
    TRY(mirror_start_flow(planner));
    for (size_t i = 0; i < blob->schedule_count; i++) list_schedule(planner, &blob->schedules[i], lists);
    if (!mirror_find_in_place(planner, lists->working, lists->working_count)) return BLOB_NO_MEMORY();
    lay_out_all(blob, planner->plan, lists);
    return mirror_share_buffers(planner);
}

static bool fits_address_spaces(const struct mirror_plan *plan) {
    uint64_t bytes[BLOB_MAX_DOMAINS * NPU_MAX_CORES] = {0};
    for (const struct mirror_buffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
         buffer++) {
        bytes[buffer->space] += buffer->size;
        if (buffer->size > BLOB_MAX_DEVICE_ARENA_BYTES || bytes[buffer->space] > SPACE_BYTES) return false;
    }
    return true;
}

ork_status mirror_plan_make(const struct blob *blob, struct mirror_plan **plan) {
    struct mirror_planner planner = {.blob = blob,
                                     .plan = calloc(1, sizeof *planner.plan),
                                     .work_left =
                                         WORK_FOR_ANY_BLOB + (int64_t)blob->task_count * WORK_FOR_EACH_TASK};
    struct access_lists lists = {0};
    ork_status status = fill_plan(&planner, &lists);
    free(lists.working);
    free(lists.weights);
    free(lists.of_step);
    free(planner.own);
    free(planner.live);
    free(planner.first_masks);

    bool is_usable =
        planner.plan && status == ORK_OK && planner.work_left >= 0 && fits_address_spaces(planner.plan);
    *plan = is_usable ? planner.plan : NULL;
    if (!is_usable) mirror_plan_free(planner.plan);
    return status;
}

void mirror_plan_free(struct mirror_plan *plan) {
    if (!plan) return;
    free(plan->steps);
    free(plan->tasks);
    free(plan->host_reads);
    free(plan->addresses);
    free(plan->mirrors);
    free(plan->fills);
    free(plan->results);
    free(plan->buffers);
    free(plan);
}

uint64_t mirror_plan_extra_bytes(const struct mirror_plan *plan, const struct blob *blob) {
    uint64_t added = 0;
    uint64_t freed = 0;
    for (uint32_t i = plan->in_place_count; i < plan->buffer_count; i++) added += plan->buffers[i].size;
    for (size_t i = 0; i < blob->arena_count; i++)
        if (blob->arenas[i].kind == ARENA_WEIGHTS && !plan->host_reads[i]) freed += blob->arenas[i].size;
    return added > freed ? added - freed : 0;
}
