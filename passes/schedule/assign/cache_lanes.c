#include "passes/schedule/assign/cache_lanes.h"

#include <stdlib.h>

static void point_at_block(const struct plan *plan, struct task *task) {
    const struct npu_kernel *npu = &task->kernel->npu;
    const struct cache_batches *cache = &npu->convolution.cache;
    int64_t block = task->batch / cache->heads;
    int64_t head = cache->first_head + task->batch % cache->heads;
    task->weights.offset +=
        (block * cache->all_heads + head - task->batch) * weights_bytes(npu->convolution.weights);
    if (cache->shares_input)
        task->input.offset +=
            (head - task->batch) * task->input.buffer->padded_rows * tensor_row_bytes(npu->input);

    int64_t end_row =
        min_i64(task->first_row + task->rows, size_at(tensor_rows(npu->output), plan->kernels->limit));
    int64_t last_query = (end_row - 1) / cache->rows_of_query;
    task->least_position = (int32_t)max_i64(0, block * cache->block_rows - last_query);
}

static int compare_tasks(const void *left, const void *right) {
    const struct task *a = left;
    const struct task *b = right;
    if (a->least_position != b->least_position) return compare_i64(a->least_position, b->least_position);
    return compare_i64(a->output.offset, b->output.offset);
}

void deal_cache_tasks(const struct compiler *compiler, const struct plan *plan, const struct kernel *kernel,
                      struct lane lanes[NPU_MAX_CORES]) {
    struct pool scratch = {0};
    VEC(struct task) tasks = {0};
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        VEC_EACH (task, &lanes[core].tasks) VEC_PUSH(&scratch, &tasks, task);
        lanes[core].tasks.count = 0;
    }
    for (size_t i = 0; i < tasks.count; i++) point_at_block(plan, &tasks.items[i]);
    if (tasks.count) qsort(tasks.items, tasks.count, sizeof *tasks.items, compare_tasks);

    /* The tasks are alike and independent, so dealing them in turn balances the cores at every position. */
    size_t cores = (size_t)tiling_of(plan, kernel)->cores;
    size_t core = 0;
    for (size_t i = 0; i < tasks.count; i++) {
        struct task task = tasks.items[i];
        if (i < cores) task.least_position = 0; /* No lane may be empty. */
        VEC_PUSH(compiler->pool, &lanes[core].tasks, task);
        if (++core == cores) core = 0;
    }
    pool_free(&scratch);
}
