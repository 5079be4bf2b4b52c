/* Where a driver may cut a lane into jobs. */
#include "backend/rk3576/chip.h"

/* No task keeps anything in CBUF for the next. */
bool rk3576_link_tasks(const struct chip_context *context, struct lane *lane) {
    (void)context;
    for (size_t i = 0; i < lane->tasks.count; i++) lane->tasks.items[i].may_start_job = true;
    return true;
}
