/* Where a driver may cut a lane into jobs. No task keeps anything in CBUF for the next, but a table lasts
 * only as long as the job that loads it. */
#include "backend/common/table_loads.h"
#include "backend/rk3576/chip.h"
#include "npu/cost.h"

/* A table is loaded again after so much work, so that its job ends long before rocket drops it, at 125 ms. */
enum { MOST_TASKS_FOR_A_LOAD = 64 };
static const double most_us_for_a_load = 10000;

bool rk3576_link_tasks(const struct chip_context *context, struct lane *lane) {
    struct lane_cost since_load = {0};
    for (size_t i = 0; i < lane->tasks.count; i++) {
        struct task *task = &lane->tasks.items[i];
        /* A job with a table cannot be chained, so it ends at the first task that does not need it. */
        bool keeps_table = i > 0 && task->table && task->table == task[-1].table &&
                           task->least_position == task[-1].least_position &&
                           since_load.tasks < MOST_TASKS_FOR_A_LOAD && since_load.us < most_us_for_a_load;
        task->may_start_job = !keeps_table;
        if (!task->table) continue;

        if (!keeps_table) since_load = (struct lane_cost){0};
        struct task_work work = rk3576_work_of_task(context->target, task);
        cost_add_task(context->target, &work, &since_load);
        task->loads_table = !keeps_table;
    }
    insert_table_loads(context->pool, lane, true);
    return true;
}
