/* What a task keeps from the one before it. A driver may cut a lane into jobs, each of which starts with
 * nothing in CBUF and no table. */
#include "backend/common/table_loads.h"
#include "backend/rk3588/chip.h"
#include "backend/rk3588/forms.h"
#include "backend/rk3588/spatial/sizes.h"

#include <stdlib.h>

/* The driver gets the chance to cut at least this often: well inside rknpu's 4095 tasks, and rocket's 500 ms
 * at 200 MHz. */
enum { MOST_TASKS_UNCUT = 512 };
static const int64_t most_macs_uncut = INT64_C(1) << 32;

bool rk3588_may_reuse_input(const struct chip_context *context, struct form form, int64_t input_bytes) {
    if (!context->optimise || form.mode != NPU_MODE_STREAM) return false;
    form.features |= FORM_DATA_REUSE;
    if (rk3588_form_record(&form)) return true;
    /* Less than a bank saves too little to be worth a derived form. */
    return may_derive(context) && input_bytes >= context->target->bank_bytes;
}

static bool same_tile(const struct tile *a, const struct tile *b) {
    return a->buffer == b->buffer && a->offset == b->offset;
}

static void hold_weights(const struct target *target, struct task *last, struct task *task) {
    struct spatial_tile *before = &last->spatial, *tile = &task->spatial;
    if (before->work != tile->work || !same_tile(&last->weights, &task->weights) ||
        before->output.channels.count != tile->output.channels.count)
        return;
    if (!rk3588_tile_holds_weights(target, before) || !rk3588_tile_holds_weights(target, tile)) return;
    before->holds_weights = tile->holds_weights = task->reuses_weights = true;
}

static void reuse_cbuf(const struct chip_context *context, struct task *last, struct task *task) {
    if (!last->form.convolves || !task->form.convolves) return;
    if (last->form.spatial || task->form.spatial) {
        if (context->optimise) hold_weights(context->target, last, task);
        return;
    }
    /* Equal heights and slices give equal bank splits, as both reuse bits need. */
    if (last->rows != task->rows || last->channels != task->channels) return;

    if (task->form.mode == NPU_MODE_BATCH) {
        task->reuses_weights = last->kernel == task->kernel && same_tile(&last->weights, &task->weights) &&
                               last->filters == task->filters;
        return;
    }
    int64_t input_bytes = task->rows * packed_bytes(task->form.input, task->channels);
    if (same_tile(&last->input, &task->input) && rk3588_may_reuse_input(context, task->form, input_bytes))
        task->form.features |= FORM_DATA_REUSE;
}

/* Such a task reads nothing that another with the same input writes, so they may run in any order. */
static bool may_share_input(const struct chip_context *context, const struct task *task) {
    if (task->form.spatial) return false;
    const struct npu_kernel *npu = &task->kernel->npu;
    if (!task->form.convolves || task->form.operation != FORM_NO_OPERAND || npu->epilogue.count) return false;
    int64_t input_bytes = task->rows * packed_bytes(task->form.input, task->channels);
    return npu->convolution.weights->data && rk3588_may_reuse_input(context, task->form, input_bytes);
}

static int compare_by_input(const void *left, const void *right) {
    const struct task *a = left;
    const struct task *b = right;
    if (a->input.offset != b->input.offset) return compare_i64(a->input.offset, b->input.offset);
    if (a->kernel != b->kernel) return compare_i64((int64_t)a->kernel->id, (int64_t)b->kernel->id);
    return compare_i64(a->first_filter, b->first_filter);
}

/* Products of one input, such as a layer's queries, keys and values, take turns on each tile of it, so that
 * the tile is fetched once. */
static void gather_shared_inputs(const struct chip_context *context, struct lane *lane) {
    struct task *tasks = lane->tasks.items;
    for (size_t first = 0, end = 0; first < lane->tasks.count; first = end) {
        end = first + 1;
        if (!may_share_input(context, &tasks[first])) continue;
        while (end < lane->tasks.count && tasks[end].input.buffer == tasks[first].input.buffer &&
               may_share_input(context, &tasks[end]))
            end++;
        if (tasks[first].kernel != tasks[end - 1].kernel)
            qsort(tasks + first, end - first, sizeof *tasks, compare_by_input);
    }
}

static bool has_table(const struct lane *lane) {
    for (size_t i = 0; i < lane->tasks.count; i++)
        if (lane->tasks.items[i].table) return true;
    return false;
}

static int64_t macs_of(const struct task *task) {
    if (!task->form.spatial)
        return max_i64(task->rows, LEAST_DEPTH) * max_i64(task->channels, LEAST_DEPTH) * task->filters;
    return rk3588_spatial_macs(&task->spatial.work->shape, size_of_part(task->spatial.output));
}

/* Since the last task that may start a job. */
struct uncut_run {
    int64_t tasks, macs;
    const struct table *table;
};

bool rk3588_link_tasks(const struct chip_context *context, struct lane *lane) {
    gather_shared_inputs(context, lane);
    bool lane_has_table = has_table(lane);
    struct uncut_run run = {0};
    for (size_t i = 0; i < lane->tasks.count; i++) {
        struct task *task = &lane->tasks.items[i];
        /* A run may end the lane where the least position rises. */
        task->may_start_job = i == 0 || task->least_position != task[-1].least_position ||
                              run.tasks >= MOST_TASKS_UNCUT || run.macs >= most_macs_uncut;
        if (task->may_start_job)
            run = (struct uncut_run){0};
        else
            reuse_cbuf(context, task - 1, task);
        task->lane_has_table = lane_has_table;
        task->loads_table = task->table && task->table != run.table;

        if (task->table) run.table = task->table;
        run.tasks++;
        run.macs += macs_of(task);
    }
    insert_table_loads(context->pool, lane, false);
    /* A job that loads a table is known to work only without ping-pong. */
    return !lane_has_table;
}
