#include "backend/rk3576/task_form.h"

#include "backend/common/table.h"
#include "backend/rk3576/chip.h"
#include "npu/rk3576/work.h"

static void fill_load(const struct task *task, struct rk3576_filled *filled) {
    const struct dpu_table *encoding = task->table->encoding;
    filled->form = (struct rk3576_form){.kind = RK3576_LOAD, .table = (const int16_t *)encoding->entries};
    filled->places[RK3576_STREAM_UNUSED] = task->input;
    filled->places[RK3576_STREAM_OUTPUT] = task->output;
}

struct rk3576_filled rk3576_fill_task(const struct task *task) {
    struct rk3576_filled filled = {0};
    if (task->loads_table)
        fill_load(task, &filled);
    else if (task->spatial.work)
        rk3576_fill_spatial(task, &filled);
    else
        rk3576_fill_product(task, &filled);
    rk3576_complete(&filled.form);
    return filled;
}

struct task_work rk3576_work_of_task(const struct target *target, const struct task *task) {
    (void)target;
    struct rk3576_filled filled = rk3576_fill_task(task);
    return rk3576_form_work(&filled.form);
}
