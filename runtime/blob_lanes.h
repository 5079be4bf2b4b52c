/* Proves that no lane of a submit touches what another lane writes. */
#ifndef ORK_RUNTIME_BLOB_LANES_H
#define ORK_RUNTIME_BLOB_LANES_H

#include "runtime/blob.h"

/* A stream of a task, in an arena that the NPU writes. */
struct lane_stream {
    struct npu_region region; /* From the start of its arena. */
    uint32_t arena, lane, task;
    bool written;
};

/* Serves all the submits of a blob. Starts zeroed, but for `blob`. */
struct lane_proof {
    const struct blob *blob;
    struct lane_stream *streams; /* Of the submit at hand. */
    size_t stream_count, stream_capacity;
    /* Made when a submit first needs them. */
    struct atom_writers *writers;
    size_t *first_writers; /* By arena: where its part of `writers` starts. */
    int64_t work_left;
};

/* The stream must lie inside its arena. */
ork_status lane_proof_add(struct lane_proof *proof, const struct lane_stream *stream);
/* Judges the streams that were added since the last call. */
ork_status lane_proof_check(struct lane_proof *proof, size_t step);
void lane_proof_free(struct lane_proof *proof);

#endif
