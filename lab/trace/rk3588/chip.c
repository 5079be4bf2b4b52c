/* The RK3588 behind the interface of lab/trace/chip.h. */
#include "lab/trace/rk3588/trace.h"

#include <stdio.h>
#include <string.h>

_Static_assert((int)RK3588_RULE_COUNT <= TRACE_MOST_RULES, "raise TRACE_MOST_RULES");

static void pass_finding(void *user, size_t job, const struct rk3588_finding *finding) {
    const struct trace_simulation *how = user;
    char text[TRACE_MESSAGE_SIZE];
    rk3588_finding_text(finding, text, sizeof text);
    struct trace_finding found = {.job = job, .task = finding->task, .rule = finding->rule, .text = text};
    how->finding(how->user, &found);
}

static bool simulate(struct trace *trace, const struct trace_simulation *how,
                     char message[TRACE_MESSAGE_SIZE]) {
    struct rk3588_sim_machine *machine = rk3588_sim_create();
    if (!machine) {
        snprintf(message, TRACE_MESSAGE_SIZE, "no memory for the simulator");
        return false;
    }
    if (how->rounds_tables_to_nearest) rk3588_sim_round_tables_to_nearest(machine);
    bool finished =
        rk3588_trace_simulate(trace, machine, how->finding ? pass_finding : NULL, (void *)how, message);
    rk3588_sim_destroy(machine);
    return finished;
}

static void *decode(const struct trace *trace, const char *driver, size_t *count) {
    struct rk3588_task *tasks = rk3588_trace_decode(trace, count);
    if (!tasks || !driver || strcmp(driver, "rocket") != 0) return tasks;
    for (size_t i = 0; i < *count; i++) rk3588_trace_adapt_to_rocket(&tasks[i]);
    return tasks;
}

const struct trace_chip rk3588_trace_chip = {
    .simulate = simulate,
    .decode = decode,
    .print_task = rk3588_trace_print_task,
    .diff_tasks = rk3588_trace_diff_tasks,
    .tasks_conflict = rk3588_trace_tasks_conflict,
    .task_bytes = rk3588_trace_task_bytes,
    .copy_task = rk3588_trace_copy_task,
};
