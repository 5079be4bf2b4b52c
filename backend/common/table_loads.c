#include "backend/common/table_loads.h"

#include "ir/schedule/spatial.h"

/* The DPU loads a table only as part of a task. If this one writes its atom, the next overwrites that. */
static struct task table_load_for(const struct task *task) {
    struct task load = *task;
    load.form = (struct form){
        .input = ORK_I8, .output = ORK_I8, .input_layout = NPU_LAYOUT_CUBE, .output_layout = NPU_LAYOUT_CUBE};
    load.weights = load.bias = load.operand = (struct tile){0};
    const struct spatial_work *work = task->spatial.work;
    if (!work) {
        load.form.features = FORM_TABLE;
        load.rows = 1;
        load.channels = 0;
        load.filters = channels_in_atom(ORK_I8);
        return load;
    }
    load.form.spatial = FORM_TABLE_LOAD;
    struct map_part *input = &load.spatial.input, *output = &load.spatial.output;
    input->rows.count = input->columns.count = output->rows.count = output->columns.count = 1;
    input->channels.count = min_i64(input->channels.count, channels_in_atom(work->shape.type));
    output->channels.count = min_i64(output->channels.count, channels_in_atom(work->form.output));
    return load;
}

static bool needs_load(const struct task *task, bool on_matrices) {
    return task->loads_table && (on_matrices || task->form.spatial);
}

void insert_table_loads(struct pool *pool, struct lane *lane, bool on_matrices) {
    size_t count = lane->tasks.count, loads = 0;
    for (size_t i = 0; i < count; i++) loads += needs_load(&lane->tasks.items[i], on_matrices);
    VEC_RESERVE(pool, &lane->tasks, count + loads);
    lane->tasks.count += loads;

    struct task *tasks = lane->tasks.items;
    while (loads) {
        struct task task = tasks[--count];
        tasks[count + loads] = task;
        if (!needs_load(&task, on_matrices)) continue;
        tasks[count + loads].loads_table = tasks[count + loads].may_start_job = false;
        tasks[count + --loads] = table_load_for(&task);
    }
}
