/* Proves that steps which may overlap share no cache line, unless both only read it.
 *
 * Each arena that the queues share has one writer. So a hazard is a host step that writes ARENA_TO_NPU or
 * ARENA_CACHE where a submit reads it, or a submit that writes ARENA_FROM_NPU where a host step reads it.
 * The proof walks a schedule in order. For each queue it keeps the accesses that the other has not yet waited
 * for, and no access of the other may meet them. That takes n log n for n accesses, however many steps
 * overlap.
 *
 * Cache maintenance needs no proof of its own. A submit cleans lines before it starts, in arenas that the NPU
 * never writes, and invalidates lines after it ends, in arenas that the host never writes. */
#include "base/numbers.h"
#include "runtime/blob_check.h"
#include "runtime/range_set.h"

#include <stdlib.h>

/* Bytes that a step touches. */
struct step_use {
    uint64_t offset, size;
    uint32_t arena;
    bool written;
};

/* A use that could be one side of a hazard. */
struct shared_access {
    struct set_range lines; /* With the arena's number above bit 32, so that arenas never meet. */
    uint32_t step, arena;
    bool written;
};

/* What one queue has done that the other has not waited for. */
struct pending_accesses {
    struct range_set lines;
    size_t first; /* The other queue has waited for all of this queue's accesses before that index. */
};

/* Of one schedule. Starts zeroed, but for the first two members. */
struct overlap_proof {
    const struct blob *blob;
    const struct blob_schedule *schedule;
    struct shared_access
        *accesses; /* In the order of their steps. While it is NULL, they are only counted. */
    size_t access_count;
    uint64_t *edges;
    struct pending_accesses pending[BLOB_QUEUE_COUNT];
};

enum { MAX_HOST_USES = HOST_MAX_VIEWS + 1 }; /* With the guard. */

/* Returns how many there are. */
static size_t list_host_uses(const struct blob *blob, const struct blob_schedule *schedule,
                             const struct blob_step *step, struct step_use uses[MAX_HOST_USES]) {
    size_t count = 0;
    if (step->guard.arena != BLOB_NONE)
        uses[count++] = (struct step_use){
            .arena = step->guard.arena, .offset = step->guard.offset, .size = sizeof(int32_t)};
    const struct host_call *call = (const struct host_call *)(blob->host + step->host_call);
    const struct host_view *views = (const struct host_view *)(call + 1);
    for (uint32_t i = 0; i < call->view_count; i++) {
        uses[count++] = (struct step_use){.arena = views[i].arena,
                                          .offset = views[i].offset,
                                          .size = host_view_bytes(&views[i], schedule->limit),
                                          .written = views[i].flags & VIEW_WRITTEN};
    }
    return count;
}

/* Keeps the writes of the queue that may write the arena, and the reads of the other. */
static void note_use(struct overlap_proof *proof, uint32_t step, struct step_use use) {
    uint32_t kind = proof->blob->arenas[use.arena].kind;
    if (kind != ARENA_TO_NPU && kind != ARENA_CACHE && kind != ARENA_FROM_NPU) return;
    uint32_t writer = kind == ARENA_FROM_NPU ? STEP_ON_NPU : STEP_ON_HOST;
    if (proof->blob->steps[step].queue == writer && !use.written) return;
    if (proof->accesses) {
        uint64_t arena_start = (uint64_t)use.arena << 32;
        struct set_range lines = {.begin = arena_start + use.offset / BLOB_CACHE_LINE,
                                  .end = arena_start +
                                         divide_up((int64_t)(use.offset + use.size), BLOB_CACHE_LINE)};
        proof->accesses[proof->access_count] = (struct shared_access){lines, step, use.arena, use.written};
    }
    proof->access_count++;
}

static void note_host_step(struct overlap_proof *proof, uint32_t step) {
    struct step_use uses[MAX_HOST_USES];
    size_t count = list_host_uses(proof->blob, proof->schedule, &proof->blob->steps[step], uses);
    for (size_t i = 0; i < count; i++) note_use(proof, step, uses[i]);
}

/* Its guard is left out, since the executor reads that only when no earlier step can still write it. */
static void note_submit(struct overlap_proof *proof, uint32_t step) {
    const struct blob_footprint *footprint = &proof->blob->footprints[step];
    for (size_t i = 0; i < footprint->use_count; i++) {
        const struct blob_use *use = &proof->blob->uses[footprint->first_use + i];
        struct step_use bytes = {.arena = use->arena,
                                 .offset = use->begin,
                                 .size = use->end - use->begin,
                                 .written = use->written};
        note_use(proof, step, bytes);
    }
}

static void note_steps(struct overlap_proof *proof) {
    proof->access_count = 0;
    for (uint32_t step = proof->schedule->first_step; step < blob_schedule_end(proof->schedule); step++) {
        if (proof->blob->steps[step].queue == STEP_ON_HOST)
            note_host_step(proof, step);
        else
            note_submit(proof, step);
    }
}

static ork_status start_proof(struct overlap_proof *proof) {
    note_steps(proof);
    proof->accesses = calloc(proof->access_count + 1, sizeof *proof->accesses);
    proof->edges = calloc(2 * proof->access_count + 1, sizeof *proof->edges);
    if (!proof->accesses || !proof->edges) return BLOB_NO_MEMORY();
    note_steps(proof);
    for (size_t i = 0; i < proof->access_count; i++) {
        proof->edges[2 * i] = proof->accesses[i].lines.begin;
        proof->edges[2 * i + 1] = proof->accesses[i].lines.end;
    }
    size_t edge_count = range_set_sort_edges(proof->edges, 2 * proof->access_count);
    for (int queue = 0; queue < BLOB_QUEUE_COUNT; queue++)
        if (!range_set_init(&proof->pending[queue].lines, proof->edges, edge_count)) return BLOB_NO_MEMORY();
    return ORK_OK;
}

static uint32_t queue_of(const struct overlap_proof *proof, const struct shared_access *access) {
    return proof->blob->steps[access->step].queue;
}

/* Forgets the accesses of this step, and of those before it on its queue. */
static void finish_step(struct overlap_proof *proof, uint32_t step) {
    uint32_t queue = proof->blob->steps[step].queue;
    struct pending_accesses *pending = &proof->pending[queue];
    for (; pending->first < proof->access_count; pending->first++) {
        const struct shared_access *access = &proof->accesses[pending->first];
        if (access->step > step) break;
        if (queue_of(proof, access) == queue) range_set_remove(&pending->lines, access->lines);
    }
}

static bool is_hazard(const struct overlap_proof *proof, const struct shared_access *a,
                      const struct shared_access *b) {
    bool lines_meet = a->lines.begin < b->lines.end && b->lines.begin < a->lines.end;
    return lines_meet && queue_of(proof, a) != queue_of(proof, b);
}

/* Some pending access meets this one. The message names the latest, which is the step to wait for. */
static ork_status refuse_hazard(const struct overlap_proof *proof, const struct shared_access *access) {
    const struct shared_access *other = access - 1;
    while (!is_hazard(proof, access, other)) other--;
    const char *arena = blob_string(proof->blob, proof->blob->arenas[access->arena].name);
    return BLOB_DAMAGED("step %u %s a cache line of '%.64s' that step %u %s, and does not wait for that step",
                        access->step, access->written ? "writes" : "reads", arena, other->step,
                        other->written ? "writes" : "reads");
}

static ork_status walk_steps(struct overlap_proof *proof) {
    size_t next = 0;
    for (uint32_t index = proof->schedule->first_step; index < blob_schedule_end(proof->schedule); index++) {
        const struct blob_step *step = &proof->blob->steps[index];
        uint32_t other_queue = step->queue == STEP_ON_HOST ? STEP_ON_NPU : STEP_ON_HOST;
        if (step->waits_for != BLOB_NONE) finish_step(proof, step->waits_for);
        for (; next < proof->access_count && proof->accesses[next].step == index; next++) {
            const struct shared_access *access = &proof->accesses[next];
            if (range_set_meets(&proof->pending[other_queue].lines, access->lines))
                return refuse_hazard(proof, access);
            range_set_add(&proof->pending[step->queue].lines, access->lines);
        }
    }
    return ORK_OK;
}

static ork_status prove_schedule(const struct blob *blob, const struct blob_schedule *schedule) {
    struct overlap_proof proof = {.blob = blob, .schedule = schedule};
    ork_status status = start_proof(&proof);
    if (status == ORK_OK) status = walk_steps(&proof);
    for (int queue = 0; queue < BLOB_QUEUE_COUNT; queue++) range_set_free(&proof.pending[queue].lines);
    free(proof.accesses);
    free(proof.edges);
    return status;
}

static bool uses_window(const struct blob *blob, const struct blob_schedule *schedule,
                        const struct blob_step *step) {
    struct step_use uses[MAX_HOST_USES];
    size_t count = list_host_uses(blob, schedule, step, uses);
    for (size_t i = 0; i < count; i++)
        if (arena_is_on_device(blob->arenas[uses[i].arena].kind)) return true;
    return false;
}

static void count_overlapped(struct blob *blob, const struct blob_schedule *schedule, uint32_t submit) {
    struct blob_footprint *footprint = &blob->footprints[submit];
    for (uint32_t index = submit + 1; index < blob_schedule_end(schedule); index++) {
        const struct blob_step *step = &blob->steps[index];
        if (step->queue == STEP_ON_NPU || step->waits_for == submit) break;
        footprint->overlapped++;
    }
}

ork_status blob_check_overlaps(struct blob *blob) {
    for (size_t i = 0; i < blob->schedule_count; i++) {
        const struct blob_schedule *schedule = &blob->schedules[i];
        TRY(prove_schedule(blob, schedule));
        for (uint32_t step = schedule->first_step; step < blob_schedule_end(schedule); step++) {
            bool is_submit = blob->steps[step].queue == STEP_ON_NPU;
            blob->footprints[step].uses_window = is_submit || uses_window(blob, schedule, &blob->steps[step]);
            if (is_submit) count_overlapped(blob, schedule, step);
        }
    }
    return ORK_OK;
}
