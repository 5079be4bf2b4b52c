/* From a graph to the schedules of a blob. */
#ifndef ORK_PASSES_PASSES_H
#define ORK_PASSES_PASSES_H

#include "ir/schedule/schedule.h"

#define MODE_AUTO NPU_MODE_COUNT

struct compile_options {
    struct target target;
    int cores;
    enum npu_mode mode; /* Or MODE_AUTO. */
    bool recorded_only;
    bool optimise;
    const char *dump_after; /* A pass's name, "all", or NULL. */
    FILE *dump;
};

/* Works on a copy of the graph, in the graph's pool. */
bool passes_run(const struct graph *graph, const struct compile_options *options, struct program *program,
                struct diag *diag);

/* NULL past the last. */
const char *pass_name(size_t index);

/* The node of the caller's graph that a node of `program->graph` stands for. */
const struct node *node_origin(const struct node *node);

/* Of a weight in `program->graph`: the scale of each kernel if the compiler chose them itself, or NULL. */
const float *weight_fixed_scales(const struct node *weight, bool is_kn);

/* What a host operation does at the schedule's largest sizes, with the keys of an attention up to `position`.
 */
struct host_work host_work_of(const struct operation *operation, const int64_t limit[MAX_DIMS],
                              int64_t position);

/* Cache maintenance before and after a submit. */
double step_sync_us(const struct target *target, const struct schedule *schedule, const struct step *step);

#endif
