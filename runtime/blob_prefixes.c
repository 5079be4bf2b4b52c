/* Works out what a submit that grows with its position does at each position. */
#include "runtime/blob_prefixes.h"

#include <stdlib.h>

ork_status blob_reserve_prefixes(struct blob *blob) {
    /* Each run of a lane's tasks that share a least position needs one at first. */
    size_t most = NPU_MAX_CORES * blob->step_count;
    for (size_t i = 1; i < blob->task_count; i++)
        most += blob->tasks[i].least_position != blob->tasks[i - 1].least_position;
    blob->prefixes = calloc(most + 1, sizeof *blob->prefixes);
    return blob->prefixes ? ORK_OK : BLOB_NO_MEMORY();
}

ork_status blob_check_least_position(const struct blob_step *step, const struct blob_task *task,
                                     bool starts_lane) {
    int32_t before = starts_lane ? 0 : task[-1].least_position;
    if (task->least_position == before) return ORK_OK;
    if (starts_lane || task->least_position < before)
        return ork_fail(ORK_ERROR_BLOB, "has a least position that is out of order");
    if (step->guard.arena == BLOB_NONE)
        return ork_fail(ORK_ERROR_BLOB, "has a least position, but its step has no guard");
    if (!(task->flags & TASK_MAY_START_JOB))
        return ork_fail(ORK_ERROR_BLOB, "raises the least position, but may not start a job");
    return ORK_OK;
}

static void add_to_prefix(struct blob_prefix *sum, const struct blob_prefix *part) {
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) sum->lane_tasks[lane] += part->lane_tasks[lane];
    sum->macs += part->macs;
    sum->bytes_read += part->bytes_read;
    sum->bytes_written += part->bytes_written;
    if (part->read_end > sum->read_end) sum->read_end = part->read_end;
    if (part->written_end > sum->written_end) sum->written_end = part->written_end;
}

void blob_note_prefix_task(struct blob *blob, const struct blob_task *task, uint32_t lane, bool starts_lane,
                           const struct npu_task_bounds *bounds, const uint32_t *arenas) {
    if (starts_lane || task->least_position != task[-1].least_position)
        blob->prefixes[blob->prefix_count++] = (struct blob_prefix){.least_position = task->least_position};
    struct blob_prefix own = {
        .macs = bounds->macs, .bytes_read = bounds->bytes_read, .bytes_written = bounds->bytes_written};
    own.lane_tasks[lane] = 1;
    for (int i = 0; i < bounds->stream_count; i++) {
        uint32_t kind = blob->arenas[arenas[i]].kind;
        uint32_t end = (uint32_t)bounds->streams[i].end;
        if (kind == ARENA_TO_NPU && end > own.read_end) own.read_end = end;
        if (kind == ARENA_FROM_NPU && bounds->streams[i].written && end > own.written_end)
            own.written_end = end;
    }
    add_to_prefix(&blob->prefixes[blob->prefix_count - 1], &own);
}

static int compare_prefixes(const void *left, const void *right) {
    const struct blob_prefix *a = left;
    const struct blob_prefix *b = right;
    return (a->least_position > b->least_position) - (a->least_position < b->least_position);
}

void blob_finish_prefixes(struct blob *blob, struct blob_footprint *footprint) {
    struct blob_prefix *prefixes = blob->prefixes + footprint->first_prefix;
    size_t count = blob->prefix_count - footprint->first_prefix;
    qsort(prefixes, count, sizeof *prefixes, compare_prefixes);
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        bool is_later = prefixes[i].least_position != prefixes[last].least_position;
        add_to_prefix(&prefixes[i], &prefixes[last]);
        last += is_later;
        prefixes[last] = prefixes[i];
    }
    footprint->prefix_count = last ? last + 1 : 0;
    blob->prefix_count = footprint->first_prefix + footprint->prefix_count;
}

const struct blob_prefix *blob_prefix_at(const struct blob *blob, size_t step, int32_t position) {
    const struct blob_footprint *footprint = &blob->footprints[step];
    const struct blob_prefix *prefixes = blob->prefixes + footprint->first_prefix;
    for (size_t i = 1; i < footprint->prefix_count; i++)
        if (position < prefixes[i].least_position) return &prefixes[i - 1];
    return NULL;
}
