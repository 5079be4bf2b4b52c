/* Proves that a blob's tasks touch only its own arenas, by the bounds that the chip gives for each. On rknpu
 * the address space is shared with other processes, and the chip checks nothing. */
#include "runtime/blob_check.h"
#include "runtime/blob_lanes.h"
#include "runtime/blob_prefixes.h"

#include <inttypes.h>
#include <stdlib.h>

/* Far more than the padding of any compiled arena, and little enough to pin on any board. */
enum { UNUSED_ARENA_BYTES = 32 << 20 };

struct task_checker {
    struct blob *blob;
    uint64_t words_checked;
    struct lane_proof lanes;
    bool has_table; /* A task of the job at hand has loaded it. */
    /* Of the task at hand. */
    const struct blob_step *step;
    const struct blob_task *task;
    struct npu_task_bounds bounds;
    uint32_t arenas[NPU_MAX_STREAMS]; /* Of each stream. */
};

/* The caller adds the step and the task. */
#define REFUSE(...) ork_fail(ORK_ERROR_BLOB, __VA_ARGS__)

static ork_status check_record(struct task_checker *checker) {
    const struct blob *blob = checker->blob;
    const struct blob_task *task = checker->task;
    if (!blob_has_string(blob, task->form) || !blob_has_string(blob, task->note) ||
        !blob_has_string(blob, task->origin.file))
        return REFUSE("has texts outside the strings");
    if (task->flags & ~TASK_MAY_START_JOB) return REFUSE("has an unknown flag");
    if (task->word_count > blob->isa->max_task_words ||
        !range_fits(task->first_word, task->word_count, blob->word_count))
        return REFUSE("has too many words, or words outside their section");
    checker->words_checked += task->word_count;
    if (checker->words_checked > blob->word_count) return REFUSE("shares its words with another task");
    if (!range_fits(task->first_relocation, task->relocation_count, blob->relocation_count))
        return REFUSE("has relocations outside their section");
    return ORK_OK;
}

static ork_status bound_task(struct task_checker *checker, bool starts_job) {
    const struct blob *blob = checker->blob;
    const struct blob_task *task = checker->task;
    char reason[NPU_REASON_BYTES];
    if (blob->isa->bound_task(blob_task_words(blob, task), task->enable, starts_job, &checker->bounds,
                              reason))
        return ORK_OK;
    return REFUSE("%s", reason);
}

/* Checks the task against its lane and its job, and notes how it must be run there. */
static ork_status check_place(struct task_checker *checker, uint32_t lane, bool starts_job) {
    struct blob *blob = checker->blob;
    struct npu_task_traits *traits = &blob->traits[checker->task - blob->tasks];
    *traits = checker->bounds.traits;
    if (lane >= blob->isa->cores) return REFUSE("is in lane %u, for which the chip has no core", lane);
    if (traits->window_mask & ~(1U << lane))
        return REFUSE("is in lane %u, but uses another lane's CBUF window", lane);

    checker->has_table = traits->loads_table || (checker->has_table && !starts_job);
    if (traits->looks_up && !checker->has_table)
        return REFUSE("looks up a table that its job has not loaded");
    /* No driver can wait for the PPU after one task of a job, and for the DPU after another. */
    if (checker->has_table && (checker->task->enable & NPU_ENABLE_PPU))
        return REFUSE("pools in a job that has loaded a table");
    traits->unchained |= checker->has_table;
    return ORK_OK;
}

static bool may_relocate(const struct task_checker *checker, uint32_t word) {
    const struct blob *blob = checker->blob;
    for (int i = 0; i < checker->bounds.stream_count; i++)
        if (checker->bounds.streams[i].address_word == word) return true;
    return blob->isa->holds_address &&
           blob->isa->holds_address(blob->words[checker->task->first_word + word]);
}

static ork_status check_relocations(const struct task_checker *checker) {
    const struct blob *blob = checker->blob;
    const struct blob_task *task = checker->task;
    for (uint32_t i = 0; i < task->relocation_count; i++) {
        const struct blob_relocation *relocation = &blob->relocations[task->first_relocation + i];
        if (relocation->word >= task->word_count || (i > 0 && relocation->word <= relocation[-1].word))
            return REFUSE("has a relocation outside its words, or out of order");
        uint64_t word = blob->words[task->first_word + relocation->word];
        if (!may_relocate(checker, relocation->word))
            return REFUSE("relocates register %#x, which holds no address", npu_word_offset(word));
        if (relocation->arena >= blob->arena_count ||
            !arena_is_on_device(blob->arenas[relocation->arena].kind))
            return REFUSE("has a relocation into no arena of the NPU's");
        uint32_t domain = blob->arenas[relocation->arena].domain;
        if (domain != checker->step->domain)
            return REFUSE("runs in address domain %u, but has an address in domain %u", checker->step->domain,
                          domain);
        uint32_t offset = npu_word_value(word);
        if (offset % NPU_ATOM_BYTES || offset > blob->arenas[relocation->arena].size)
            return REFUSE("has an address in register %#x that is misaligned or outside its arena",
                          npu_word_offset(word));
    }
    return ORK_OK;
}

uint32_t blob_arena_of_word(const struct blob *blob, const struct blob_task *task, uint32_t word) {
    for (uint32_t i = 0; i < task->relocation_count; i++) {
        const struct blob_relocation *relocation = &blob->relocations[task->first_relocation + i];
        if (relocation->word == word) return relocation->arena;
    }
    return BLOB_NONE;
}

static ork_status check_stream(struct task_checker *checker, int index) {
    const struct blob *blob = checker->blob;
    const struct npu_stream *stream = &checker->bounds.streams[index];
    uint32_t offset = npu_word_offset(blob->words[checker->task->first_word + stream->address_word]);
    checker->arenas[index] = blob_arena_of_word(blob, checker->task, stream->address_word);
    if (checker->arenas[index] == BLOB_NONE)
        return REFUSE("uses the address in register %#x with no relocation", offset);
    const struct blob_arena *arena = &blob->arenas[checker->arenas[index]];
    const char *name = blob_string(blob, arena->name);
    if (stream->begin >= stream->end) return REFUSE("moves no bytes through register %#x", offset);
    if (stream->begin < 0 || stream->end > (int64_t)arena->size)
        return REFUSE("reaches outside its arena: register %#x spans bytes %" PRId64 " to %" PRId64
                      " of '%.64s', which has %" PRIu64,
                      offset, stream->begin, stream->end, name, arena->size);
    if (stream->written && !arena_is_written_by_npu(arena->kind))
        return REFUSE("writes arena '%.64s', which the NPU may only read", name);
    return ORK_OK;
}

static ork_status check_task(struct task_checker *checker, uint32_t lane, bool starts_lane) {
    TRY(check_record(checker));
    TRY(blob_check_least_position(checker->step, checker->task, starts_lane));
    bool starts_job = starts_lane || (checker->task->flags & TASK_MAY_START_JOB);
    TRY(bound_task(checker, starts_job));
    TRY(check_place(checker, lane, starts_job));
    TRY(check_relocations(checker));
    for (int i = 0; i < checker->bounds.stream_count; i++) TRY(check_stream(checker, i));
    return ORK_OK;
}

/* Adds the checked task to its step's footprint, and to the proof that the step's lanes keep apart. */
static ork_status note_task(struct task_checker *checker, size_t step, uint32_t lane, uint32_t number) {
    struct blob *blob = checker->blob;
    struct blob_footprint *footprint = &blob->footprints[step];
    footprint->macs += checker->bounds.macs;
    footprint->bytes_read += checker->bounds.bytes_read;
    footprint->bytes_written += checker->bounds.bytes_written;
    bool has_other_lanes = blob->steps[step].lane_tasks[1] != 0;
    for (int i = 0; i < checker->bounds.stream_count; i++) {
        const struct npu_stream *stream = &checker->bounds.streams[i];
        uint32_t arena = checker->arenas[i];
        blob->uses[blob->use_count++] = (struct blob_use){arena, stream->begin, stream->end, stream->written};
        if (!has_other_lanes || !arena_is_written_by_npu(blob->arenas[arena].kind)) continue;
        const struct lane_stream shared = {stream->region, arena, lane, number, stream->written};
        TRY(lane_proof_add(&checker->lanes, &shared));
    }
    return ORK_OK;
}

static int compare_uses(const void *left, const void *right) {
    const struct blob_use *a = left;
    const struct blob_use *b = right;
    if (a->arena != b->arena) return a->arena < b->arena ? -1 : 1;
    if (a->written != b->written) return a->written - b->written;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static size_t merge_uses(struct blob_use *uses, size_t count) {
    qsort(uses, count, sizeof *uses, compare_uses);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct blob_use *last = kept ? &uses[kept - 1] : NULL;
        if (!last || last->arena != uses[i].arena || last->written != uses[i].written ||
            last->end < uses[i].begin)
            uses[kept++] = uses[i];
        else if (uses[i].end > last->end)
            last->end = uses[i].end;
    }
    return kept;
}

static ork_status check_submit(struct task_checker *checker, size_t index) {
    struct blob *blob = checker->blob;
    const struct blob_step *step = &blob->steps[index];
    struct blob_footprint *footprint = &blob->footprints[index];
    size_t first_use = blob->use_count;
    uint32_t number = 0;
    checker->step = step;
    footprint->first_prefix = blob->prefix_count;
    for (uint32_t lane = 0; lane < NPU_MAX_CORES; lane++) {
        for (uint32_t i = 0; i < step->lane_tasks[lane]; i++) {
            checker->task = &blob->tasks[step->first_task + number];
            if (check_task(checker, lane, i == 0) != ORK_OK)
                return BLOB_NOT_UNDERSTOOD("step %zu, task %u %s", index, number, ork_error_message());
            TRY(note_task(checker, index, lane, number));
            blob_note_prefix_task(blob, checker->task, lane, i == 0, &checker->bounds, checker->arenas);
            number++;
        }
    }
    blob_finish_prefixes(blob, footprint);
    footprint->first_use = first_use;
    footprint->use_count = merge_uses(blob->uses + first_use, blob->use_count - first_use);
    blob->use_count = first_use + footprint->use_count;
    return lane_proof_check(&checker->lanes, index);
}

/* The loader pins and clears all of an arena, so a few bytes of a blob must not ask for gigabytes in vain. */
static ork_status check_arenas_are_used(const struct blob *blob) {
    uint32_t *reach = calloc(blob->arena_count + 1, sizeof *reach);
    if (!reach) return BLOB_NO_MEMORY();
    for (size_t i = 0; i < blob->use_count; i++)
        if (blob->uses[i].end > reach[blob->uses[i].arena]) reach[blob->uses[i].arena] = blob->uses[i].end;
    uint64_t size = 0;
    uint64_t used = 0;
    for (size_t i = 0; i < blob->arena_count; i++)
        if (arena_is_on_device(blob->arenas[i].kind) && !arena_is_constant(blob->arenas[i].kind)) {
            size += blob->arenas[i].size;
            used += reach[i];
        }
    free(reach);
    if (size > 2 * used + UNUSED_ARENA_BYTES)
        return BLOB_DAMAGED("its arenas ask for %" PRIu64
                            " bytes of working memory, and its tasks reach %" PRIu64,
                            size, used);
    return ORK_OK;
}

ork_status blob_check_tasks(struct blob *blob) {
    blob->footprints = calloc(blob->step_count + 1, sizeof *blob->footprints);
    blob->uses = calloc(blob->task_count * NPU_MAX_STREAMS + 1, sizeof *blob->uses);
    blob->traits = calloc(blob->task_count + 1, sizeof *blob->traits);
    if (!blob->footprints || !blob->uses || !blob->traits) return BLOB_NO_MEMORY();
    TRY(blob_reserve_prefixes(blob));
    struct task_checker checker = {.blob = blob, .lanes.blob = blob};
    ork_status status = ORK_OK;
    for (size_t i = 0; i < blob->step_count && status == ORK_OK; i++)
        if (blob->steps[i].queue == STEP_ON_NPU) status = check_submit(&checker, i);
    lane_proof_free(&checker.lanes);
    return status == ORK_OK ? check_arenas_are_used(blob) : status;
}
