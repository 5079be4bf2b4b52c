/* Prices tilings that are described rather than compiled, by the compiler's own cost model.
 *
 *   price_plan TARGET OPERATION_NS [--copies] < PLANS
 *
 * OPERATION_NS is what one thread takes for one of a pass's OPERATIONS. With --copies a pass also takes the
 * cycles of libork's plain copy of as many bytes, so that it compares with a compiled one.
 * benchmarks/plans.py writes the input,
 * one command a line:
 *
 *   clock MHZ                                      holds until `end`
 *   tasks CORE COUNT TYPE MACS FEATURE WEIGHTS OPERANDS WRITTEN PITCH TABLE
 *   forms CORE COUNT KIND W H K w h N SIDE STRIDE  the RK3576's tasks, which read W x H x K and write w x h x
 * N submit DRIVER                                  waits, and starts the tasks given since the last submit
 *   wait                                           for the last submit
 *   host ROWS CUBE PANEL OPERATIONS PIECES         one pass
 *   sync BYTES
 *   end                                            prints the plan's totals as a line of JSON
 */
#include "npu/overlap.h"
#include "npu/rk3576/form.h"
#include "npu/rk3576/work.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NUMBERS = 11 };

struct plan {
    struct target target;
    double operation_ns;
    bool counts_copies;
    struct lane_cost lanes[NPU_MAX_CORES];
    uint64_t tasks, npu_bytes, host_bytes;
    double npu_us, tasks_us, host_us, roofline_us;
    struct overlap clock;
    struct overlap_submit submit;
    bool in_flight;
};

static bool set_clock(struct plan *plan, const uint64_t *number) {
    plan->target.costs.clock_mhz = (double)number[0];
    return number[0] > 0;
}

/* The numbers start with CORE and COUNT. */
static bool add_work(struct plan *plan, const uint64_t *number, const struct task_work *work) {
    if (number[0] >= NPU_MAX_CORES) return false;
    struct lane_cost task = {0};
    cost_add_task(&plan->target, work, &task);
    cost_add_lane(&plan->lanes[number[0]], &task, (int64_t)number[1]);
    return true;
}

static bool add_tasks(struct plan *plan, const uint64_t *number) {
    if (number[2] >= TYPE_COUNT) return false;
    struct task_work work = {
        .type = (ork_type)number[2],
        .macs = number[3],
        .feature_bytes = number[4],
        .weight_bytes = number[5],
        .operand_bytes = number[6],
        .written_bytes = number[7],
        .row_pitch_bytes = (uint32_t)number[8],
        .loads_table = number[9],
    };
    return add_work(plan, number, &work);
}

static struct rk3576_cube cube_of(const uint64_t *number) {
    return (struct rk3576_cube){(int64_t)number[0], (int64_t)number[1], (int64_t)number[2]};
}

static bool add_forms(struct plan *plan, const uint64_t *number) {
    if (number[2] >= RK3576_KIND_COUNT || !number[9] || !number[10]) return false;
    struct rk3576_form form = {
        .kind = (enum rk3576_kind)number[2], .input = cube_of(number + 3), .output = cube_of(number + 6)};
    form.y = form.x = (struct rk3576_axis){.size = (int64_t)number[9], .stride = (int64_t)number[10]};
    rk3576_complete(&form);
    struct task_work work = rk3576_form_work(&form);
    return add_work(plan, number, &work);
}

static bool wait_for_submit(struct plan *plan, const uint64_t *number) {
    (void)number;
    if (!plan->in_flight) return true;
    overlap_wait(&plan->clock, &plan->submit);
    plan->npu_us += plan->submit.end_us - plan->submit.start_us;
    plan->in_flight = false;
    return true;
}

static bool submit(struct plan *plan, const uint64_t *number) {
    if (number[0] >= NPU_DRIVER_COUNT) return false;
    enum npu_driver driver = (enum npu_driver)number[0];
    wait_for_submit(plan, NULL);
    plan->submit.overhead_us = plan->target.costs.submit_us[driver];
    plan->submit.tasks = cost_tasks_demand(&plan->target, driver, plan->lanes, NPU_MAX_CORES);
    overlap_queue(&plan->clock, &plan->submit);
    plan->in_flight = true;
    plan->tasks_us += plan->submit.tasks.us;
    plan->roofline_us += cost_submit_roofline_us(&plan->target, plan->lanes, NPU_MAX_CORES);
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        plan->tasks += plan->lanes[core].tasks;
        plan->npu_bytes += plan->lanes[core].bytes_read + plan->lanes[core].bytes_written;
    }
    memset(plan->lanes, 0, sizeof plan->lanes);
    return true;
}

static bool spend_on_host(struct plan *plan, struct demand work) {
    double start_us = plan->clock.now_us;
    overlap_work(&plan->clock, work);
    plan->host_us += plan->clock.now_us - start_us;
    return true;
}

/* Half of a pass's bytes are read, and half written. */
static double copy_us(const struct target *target, const uint64_t bytes[NPU_LAYOUT_COUNT]) {
    enum { ATOM_BYTES = 16 };
    double in_panels = (double)(bytes[NPU_LAYOUT_CUBE] + bytes[NPU_LAYOUT_PANEL]);
    struct host_work copy = {.units = {[UNIT_CALL] = 1, [UNIT_VIEW] = 2}};
    if (in_panels > 0)
        copy.units[UNIT_COPY_ATOM] = (in_panels + (double)bytes[NPU_LAYOUT_ROWS]) / 2 / ATOM_BYTES;
    else
        copy.units[UNIT_COPY_BYTE] = (double)bytes[NPU_LAYOUT_ROWS] / 2;
    return cost_host_cycles(target, &copy) / target->costs.host_clock_mhz;
}

static bool add_host(struct plan *plan, const uint64_t *number) {
    const uint64_t bytes[NPU_LAYOUT_COUNT] = {
        [NPU_LAYOUT_ROWS] = number[0], [NPU_LAYOUT_CUBE] = number[1], [NPU_LAYOUT_PANEL] = number[2]};
    double compute_us = (double)number[3] * plan->operation_ns / 1000;
    if (plan->counts_copies) compute_us += copy_us(&plan->target, bytes);
    plan->host_bytes += number[0] + number[1] + number[2];
    return spend_on_host(plan, cost_pass_demand(&plan->target, bytes, compute_us, number[4]));
}

static bool add_sync(struct plan *plan, const uint64_t *number) {
    return spend_on_host(plan, cost_sync_demand(cost_sync_us(&plan->target, number[0])));
}

static const struct command {
    const char *name;
    int numbers;
    bool (*run)(struct plan *plan, const uint64_t *number);
} commands[] = {
    {"clock", 1, set_clock},      {"tasks", 10, add_tasks}, {"forms", 11, add_forms}, {"submit", 1, submit},
    {"wait", 0, wait_for_submit}, {"host", 5, add_host},    {"sync", 1, add_sync},
};

static bool run_command(struct plan *plan, char *line) {
    const char *name = strsep(&line, " ");
    uint64_t numbers[MAX_NUMBERS];
    int count = 0;
    while (line && count < MAX_NUMBERS) {
        char *end;
        numbers[count++] = strtoull(strsep(&line, " "), &end, 10);
        if (*end) return false;
    }
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++)
        if (strcmp(name, commands[i].name) == 0)
            return !line && count == commands[i].numbers && commands[i].run(plan, numbers);
    return false;
}

static void print_totals(const struct plan *plan) {
    printf("{\"tasks\": %" PRIu64 ", \"npu_bytes\": %" PRIu64 ", \"host_bytes\": %" PRIu64
           ", \"modelled_us\": %.6f, \"npu_us\": %.6f, \"tasks_us\": %.6f"
           ", \"host_us\": %.6f, \"roofline_us\": %.6f}\n",
           plan->tasks, plan->npu_bytes, plan->host_bytes, plan->clock.now_us, plan->npu_us, plan->tasks_us,
           plan->host_us, plan->roofline_us);
}

int main(int argc, char **argv) {
    struct target target;
    char line[512] = "usage: price_plan TARGET OPERATION_NS [--copies] < PLANS";
    bool counts_copies = argc == 4 && strcmp(argv[3], "--copies") == 0;
    if (argc != 3 + counts_copies || !target_load(argv[1], &target, line, sizeof line)) {
        fprintf(stderr, "%s\n", line);
        return 2;
    }
    const struct plan empty = {.target = target,
                               .operation_ns = strtod(argv[2], NULL),
                               .counts_copies = counts_copies,
                               .clock.target = &target};
    struct plan plan = empty;
    for (size_t number = 1; fgets(line, sizeof line, stdin); number++) {
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(line, "end") == 0) {
            wait_for_submit(&plan, NULL);
            print_totals(&plan);
            plan = empty;
        } else if (!run_command(&plan, line)) {
            fprintf(stderr, "price_plan: line %zu is not a valid command\n", number);
            return 1;
        }
    }
    return 0;
}
