/* Proves that the host steps which may run during a submit share no cache line with it, unless both only
 * read.
 *
 * Cache maintenance needs no proof of its own. A submit cleans lines before it starts, in arenas that the NPU
 * never writes, and invalidates lines after it ends, in arenas that the host never writes. */
#include "base/numbers.h"
#include "runtime/blob_check.h"

/* Bytes that a host step touches. */
struct host_use {
    uint32_t arena;
    uint64_t offset, size;
    bool written;
};

/* Whether `use` comes before each use of that arena and kind which ends after `offset`. */
static bool lies_before(const struct blob_use *use, uint32_t arena, bool written, int64_t offset) {
    if (use->arena != arena) return use->arena < arena;
    if (use->written != written) return written;
    return use->end <= offset;
}

/* Whether the submit writes, or else reads, any byte from `begin` to `end`. */
static bool submit_touches(const struct blob *blob, const struct blob_footprint *footprint, uint32_t arena,
                           bool written, int64_t begin, int64_t end) {
    const struct blob_use *uses = blob->uses + footprint->first_use;
    size_t low = 0;
    size_t high = footprint->use_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (lies_before(&uses[middle], arena, written, begin))
            low = middle + 1;
        else
            high = middle;
    }
    return low < footprint->use_count && uses[low].arena == arena && uses[low].written == written &&
           uses[low].begin < end;
}

static ork_status check_host_use(struct blob *blob, uint32_t submit, uint32_t step, struct host_use use) {
    const struct blob_arena *arena = &blob->arenas[use.arena];
    if (!arena_is_on_device(arena->kind)) return ORK_OK;
    struct blob_footprint *footprint = &blob->footprints[submit];
    footprint->overlap_uses_window = true;
    int64_t begin = (int64_t)(use.offset - use.offset % BLOB_CACHE_LINE);
    int64_t end = round_up((int64_t)(use.offset + use.size), BLOB_CACHE_LINE);
    /* No arena has both sides as writers, so a write can only meet a read. */
    if (!submit_touches(blob, footprint, use.arena, !use.written, begin, end)) return ORK_OK;
    return BLOB_DAMAGED(
        "step %u %s a cache line of '%.64s' that step %u %s, and does not wait for that submit", step,
        use.written ? "writes" : "reads", blob_string(blob, arena->name), submit,
        use.written ? "reads" : "writes");
}

static ork_status check_host_step(struct blob *blob, const struct blob_schedule *schedule, uint32_t submit,
                                  uint32_t index) {
    const struct blob_step *step = &blob->steps[index];
    if (step->guard.arena != BLOB_NONE) {
        struct host_use guard = {
            .arena = step->guard.arena, .offset = step->guard.offset, .size = sizeof(int32_t)};
        TRY(check_host_use(blob, submit, index, guard));
    }
    const struct host_call *call = (const struct host_call *)(blob->host + step->host_call);
    const struct host_view *views = (const struct host_view *)(call + 1);
    for (uint32_t i = 0; i < call->view_count; i++) {
        struct host_use use = {.arena = views[i].arena,
                               .offset = views[i].offset,
                               .size = host_view_bytes(&views[i], schedule->limit),
                               .written = views[i].flags & VIEW_WRITTEN};
        TRY(check_host_use(blob, submit, index, use));
    }
    return ORK_OK;
}

static ork_status check_submit(struct blob *blob, const struct blob_schedule *schedule, uint32_t submit) {
    blob->footprints[submit].overlapped = blob->steps[submit].overlapped;
    for (uint32_t i = 1; i <= blob->steps[submit].overlapped; i++)
        TRY(check_host_step(blob, schedule, submit, submit + i));
    return ORK_OK;
}

ork_status blob_check_overlaps(struct blob *blob) {
    for (size_t i = 0; i < blob->schedule_count; i++) {
        const struct blob_schedule *schedule = &blob->schedules[i];
        for (uint32_t step = schedule->first_step; step < schedule->first_step + schedule->step_count; step++)
            if (blob->steps[step].kind == STEP_SUBMIT) TRY(check_submit(blob, schedule, step));
    }
    return ORK_OK;
}
