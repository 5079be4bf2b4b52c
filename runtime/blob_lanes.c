/* The lanes of a submit are not ordered against each other, and may interleave in one buffer, by columns. So
 * spans cannot tell them apart, and this marks the very atoms that each lane writes. */
#include "runtime/blob_lanes.h"

#include "base/numbers.h"
#include "runtime/blob_check.h"

#include <stdlib.h>

enum {
    ATOMS_IN_MASK = 64,
    FIRST_STREAM_CAPACITY = 64,
    /* A few bytes of registers can describe billions of runs, so the masks that the proof may visit are
     * limited. The largest result of a task, 64 MiB, lies in 2^16 masks, which are visited twice. */
    WORK_FOR_EACH_TASK = 1 << 18,
    /* Lets a small blob have a few tasks that are far more scattered than that. */
    WORK_FOR_ANY_BLOB = 1 << 22,
};

/* For 64 neighbouring atoms: which of them each lane writes. All are 0 between submits. */
struct atom_writers {
    uint64_t by_lane[NPU_MAX_CORES];
};

enum lane_action { MARK_WRITES, TEST_READS, CLEAR_WRITES };

struct lane_visit {
    struct lane_proof *proof;
    struct atom_writers *writers; /* Those of the stream's arena. */
    enum lane_action action;
    uint32_t lane;
    uint32_t other_lane; /* The writer that it met. */
};

ork_status lane_proof_add(struct lane_proof *proof, const struct lane_stream *stream) {
    if (proof->stream_count == proof->stream_capacity) {
        size_t capacity = proof->stream_capacity ? 2 * proof->stream_capacity : FIRST_STREAM_CAPACITY;
        struct lane_stream *streams = reallocarray(proof->streams, capacity, sizeof *streams);
        if (!streams) return BLOB_NO_MEMORY();
        proof->streams = streams;
        proof->stream_capacity = capacity;
    }
    proof->streams[proof->stream_count++] = *stream;
    return ORK_OK;
}

/* Only the pages that are marked ever become real memory. */
static ork_status make_writers(struct lane_proof *proof) {
    const struct blob *blob = proof->blob;
    proof->first_writers = calloc(blob->arena_count + 1, sizeof *proof->first_writers);
    if (!proof->first_writers) return BLOB_NO_MEMORY();
    size_t count = 0;
    for (size_t i = 0; i < blob->arena_count; i++) {
        proof->first_writers[i] = count;
        if (arena_is_written_by_npu(blob->arenas[i].kind))
            count += divide_up((int64_t)blob->arenas[i].size, ATOMS_IN_MASK * NPU_ATOM_BYTES);
    }
    proof->writers = calloc(count + 1, sizeof *proof->writers);
    proof->work_left = WORK_FOR_ANY_BLOB + (int64_t)blob->task_count * WORK_FOR_EACH_TASK;
    return proof->writers ? ORK_OK : BLOB_NO_MEMORY();
}

static bool meets_other_lane(struct lane_visit *visit, const struct atom_writers *writers, uint64_t mask) {
    for (uint32_t lane = 0; lane < NPU_MAX_CORES; lane++) {
        if (lane == visit->lane || !(writers->by_lane[lane] & mask)) continue;
        visit->other_lane = lane;
        return true;
    }
    return false;
}

static bool visit_run(void *user, int64_t begin, int64_t end) {
    struct lane_visit *visit = user;
    size_t first = (size_t)begin / ATOMS_IN_MASK;
    size_t last = (size_t)(end - 1) / ATOMS_IN_MASK;
    visit->proof->work_left -= (int64_t)(last - first + 1);
    if (visit->proof->work_left < 0) return true;
    for (size_t i = first; i <= last; i++) {
        struct atom_writers *writers = &visit->writers[i];
        if (visit->action == CLEAR_WRITES) {
            writers->by_lane[visit->lane] = 0;
            continue;
        }
        uint64_t mask = UINT64_MAX;
        if (i == first) mask &= UINT64_MAX << (size_t)begin % ATOMS_IN_MASK;
        if (i == last) mask &= UINT64_MAX >> (ATOMS_IN_MASK - 1 - (size_t)(end - 1) % ATOMS_IN_MASK);
        if (meets_other_lane(visit, writers, mask)) return true;
        if (visit->action == MARK_WRITES) writers->by_lane[visit->lane] |= mask;
    }
    return false;
}

static ork_status visit_streams(struct lane_proof *proof, size_t step, enum lane_action action) {
    const struct blob *blob = proof->blob;
    for (size_t i = 0; i < proof->stream_count; i++) {
        const struct lane_stream *stream = &proof->streams[i];
        if (stream->written == (action == TEST_READS)) continue;
        struct lane_visit visit = {.proof = proof,
                                   .writers = proof->writers + proof->first_writers[stream->arena],
                                   .action = action,
                                   .lane = stream->lane};
        if (!npu_region_runs(&stream->region, INT64_MIN, INT64_MAX, visit_run, &visit)) continue;
        if (proof->work_left < 0)
            return BLOB_DAMAGED("step %zu, task %u is too scattered to prove that its lanes keep apart", step,
                                stream->task);
        return BLOB_DAMAGED("step %zu, task %u of lane %u %s bytes of '%.64s' that lane %u writes", step,
                            stream->task, stream->lane, stream->written ? "writes" : "reads",
                            blob_string(blob, blob->arenas[stream->arena].name), visit.other_lane);
    }
    return ORK_OK;
}

ork_status lane_proof_check(struct lane_proof *proof, size_t step) {
    if (proof->stream_count == 0) return ORK_OK;
    if (!proof->writers) TRY(make_writers(proof));
    TRY(visit_streams(proof, step, MARK_WRITES));
    TRY(visit_streams(proof, step, TEST_READS));
    TRY(visit_streams(proof, step, CLEAR_WRITES));
    proof->stream_count = 0;
    return ORK_OK;
}

void lane_proof_free(struct lane_proof *proof) {
    free(proof->streams);
    free(proof->writers);
    free(proof->first_writers);
}
