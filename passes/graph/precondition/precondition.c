/* The order of the steps that make rows and weights easier to round. */
#include "passes/graph/precondition/preconditioner.h"

bool precondition(struct graph *graph, const float *const *channel_rms) {
    struct pool scratch = {0};
    size_t count = graph->nodes.count;
    struct preconditioner pass = {.graph = graph,
                                  .scratch = &scratch,
                                  .uses = graph_count_uses(&scratch, graph),
                                  .group_of = POOL_ARRAY(&scratch, struct product_group *, count),
                                  .roles = POOL_ARRAY(&scratch, enum stream_role, count)};
    find_groups(&pass);
    bool has_work = pass.groups.count > 0;
    if (has_work) {
        estimate_powers(&pass);
        settle_powers(&pass, channel_rms);
        find_rotated_streams(&pass);
        apply_transforms(&pass);
    }
    pool_free(&scratch);
    return has_work;
}
