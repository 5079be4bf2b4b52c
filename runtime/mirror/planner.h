/* What the stages of making a mirror plan share. */
#ifndef ORK_RUNTIME_MIRROR_PLANNER_H
#define ORK_RUNTIME_MIRROR_PLANNER_H

#include "runtime/mirror/plan.h"

/* Bytes of an arena that one lane's streams cover without a break. They stay together in a mirror. */
struct mirror_span {
    uint32_t begin, end;
    enum mirror_role role;
    int32_t least_position;
    bool fetched;
    uint32_t own_buffer; /* If it is in place; otherwise BLOB_NONE. */
};

/* One stream of a task. */
struct lane_access {
    struct npu_region region;
    uint32_t arena, begin, end;
    uint32_t space;
    uint32_t address; /* Its index in the plan. */
    int32_t least_position;
    bool written;
    bool fetched;  /* It reads something that its lane has not written in this submit. */
    bool returned; /* It writes something that is read outside its lane and submit. */
    struct mirror_span span;
};

struct mirror_planner {
    const struct blob *blob;
    struct mirror_plan *plan;
    /* A blob is trusted in nothing, so the work is limited. Below 0, the plan is given up. */
    int64_t work_left;
    /* A bit for each atom of the arenas that the NPU writes. */
    uint64_t *own;       /* The lane at hand has written it. */
    uint64_t *live;      /* A later submit may fetch it as it is now. */
    size_t *first_masks; /* By arena: where its bits start. */
    size_t mask_count;
};

/* In flow.c. */
ork_status mirror_start_flow(struct mirror_planner *planner);
/* Sets `fetched` and `returned`. Give it a schedule's submits from last to first, each with its accesses in
 * the order of their tasks, and a task's reads before its writes. */
void mirror_trace_flow(struct mirror_planner *planner, const struct blob_step *step,
                       struct lane_access *accesses, size_t count);

/* In layout.c. Each takes one submit's accesses, or all accesses to weights, and reorders them. */
void mirror_join_spans(const struct blob *blob, struct lane_access *accesses, size_t count);
void mirror_lay_out(struct mirror_plan *plan, struct lane_access *accesses, size_t count);

/* In in_place.c. Between those two, it takes the accesses of all submits. False without memory. */
bool mirror_find_in_place(struct mirror_planner *planner, struct lane_access *accesses, size_t count);

/* In buffers.c. Gives each mirror its buffer, and each submit its wait. */
ork_status mirror_share_buffers(struct mirror_planner *planner);

#endif
