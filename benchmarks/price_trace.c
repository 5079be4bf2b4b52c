/* Prices the recorded tasks of any project: price_trace DIR... prints a line for each job of each trace. */
#include "lab/trace/rk3588/trace.h"
#include "npu/cost.h"
#include "npu/rk3588/work.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Each job is priced as a submit of its own, by the driver that starts tasks in the way that it does. */
static void print_jobs(const struct target *target, const char *folder, const struct trace *trace,
                       const struct rk3588_task *task) {
    for (size_t index = 0; index < trace->job_count; index++) {
        const struct trace_job *job = &trace->jobs[index];
        struct lane_cost lane = {0};
        for (size_t i = 0; i < job->task_count; i++) {
            struct task_work work = rk3588_task_work(task++);
            cost_add_task(target, &work, &lane);
        }
        enum npu_driver driver = job->chained || job->task_count == 1 ? NPU_DRIVER_RKNPU : NPU_DRIVER_ROCKET;
        printf("%s job %zu: %" PRIu64 " tasks, %" PRIu64 " MACs, %" PRIu64 " bytes read, %" PRIu64
               " written; roofline %.1f us, modelled %.1f us\n",
               folder, index, lane.tasks, lane.macs, lane.bytes_read, lane.bytes_written,
               cost_submit_roofline_us(target, &lane, 1), cost_submit_us(target, driver, &lane, 1));
    }
}

static bool price_folder(const struct target *target, const char *folder) {
    char message[TRACE_MESSAGE_SIZE];
    struct trace trace;
    if (!trace_load(folder, &trace, message)) {
        fprintf(stderr, "%s: %s\n", folder, message);
        return false;
    }
    size_t count;
    struct rk3588_task *tasks = rk3588_trace_decode(&trace, &count);
    bool decoded = tasks;
    if (decoded)
        print_jobs(target, folder, &trace, tasks);
    else
        perror(folder);
    free(tasks);
    trace_free(&trace);
    return decoded;
}

int main(int argc, char **argv) {
    struct target target;
    char error[256] = "usage: price_trace DIR...";
    if (argc < 2 || !target_load("rk3588", &target, error, sizeof error)) {
        fprintf(stderr, "%s\n", error);
        return 2;
    }
    int status = 0;
    for (int i = 1; i < argc; i++) status |= !price_folder(&target, argv[i]);
    return status;
}
