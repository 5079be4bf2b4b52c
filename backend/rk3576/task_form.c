#include "backend/rk3576/task_form.h"

#include "backend/rk3576/chip.h"
#include "npu/rk3576/work.h"

struct rk3576_filled rk3576_fill_task(const struct task *task) {
    struct rk3576_filled filled = {0};
    rk3576_fill_product(task, &filled);
    rk3576_complete(&filled.form);
    return filled;
}

struct task_work rk3576_work_of_task(const struct target *target, const struct task *task) {
    (void)target;
    struct rk3576_filled filled = rk3576_fill_task(task);
    return rk3576_form_work(&filled.form);
}
