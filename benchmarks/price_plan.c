/* Prices tilings that are described rather than compiled, by the compiler's own cost model.
 *
 *   price_plan TARGET < PLANS
 *
 * benchmarks/plans.py writes the input, one command a line:
 *
 *   clock MHZ                                      holds until `end`
 *   tasks CORE COUNT TYPE MACS FEATURE WEIGHTS OPERANDS WRITTEN PITCH TABLE
 *   submit DRIVER TIMED_ON_DEVICE                  runs the tasks given since the last one
 *   host ROWS CUBE PANEL SIMPLE FUNCTIONS PIECES BESIDE
 *   sync BYTES BESIDE                              BESIDE: while the next submit runs
 *   end                                            prints the plan's totals as a line of JSON
 */
#include "npu/cost.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NUMBERS = 10 };

struct plan {
    struct target target;
    struct lane_cost lanes[NPU_MAX_CORES];
    uint64_t tasks, npu_bytes, host_bytes;
    double us, host_us, roofline_us;
    double beside_us; /* Host work that the next submit may hide. */
};

static bool set_clock(struct plan *plan, const uint64_t *number) {
    plan->target.costs.clock_mhz = (double)number[0];
    return number[0] > 0;
}

static bool add_tasks(struct plan *plan, const uint64_t *number) {
    if (number[0] >= NPU_MAX_CORES || number[2] >= TYPE_COUNT) return false;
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
    for (uint64_t i = 0; i < number[1]; i++) cost_add_task(&plan->target, &work, &plan->lanes[number[0]]);
    return true;
}

static bool submit(struct plan *plan, const uint64_t *number) {
    if (number[0] >= NPU_DRIVER_COUNT) return false;
    enum npu_driver driver = (enum npu_driver)number[0];
    double us = cost_submit_us(&plan->target, driver, plan->lanes, NPU_MAX_CORES);
    if (number[1]) us -= plan->target.costs.submit_us[driver];
    plan->us += fmax(us, plan->beside_us);
    plan->beside_us = 0;
    plan->roofline_us += cost_submit_roofline_us(plan->lanes, NPU_MAX_CORES);
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        plan->tasks += plan->lanes[core].tasks;
        plan->npu_bytes += plan->lanes[core].bytes_read + plan->lanes[core].bytes_written;
    }
    memset(plan->lanes, 0, sizeof plan->lanes);
    return true;
}

static bool spend_on_host(struct plan *plan, double us, bool beside) {
    plan->host_us += us;
    *(beside ? &plan->beside_us : &plan->us) += us;
    return true;
}

static bool add_host(struct plan *plan, const uint64_t *number) {
    struct host_work work = {
        .bytes =
            {[NPU_LAYOUT_ROWS] = number[0], [NPU_LAYOUT_CUBE] = number[1], [NPU_LAYOUT_PANEL] = number[2]},
        .simple_ops = number[3],
        .function_ops = number[4],
        .pieces = number[5],
    };
    plan->host_bytes += number[0] + number[1] + number[2];
    return spend_on_host(plan, cost_host_us(&plan->target, &work), number[6]);
}

static bool add_sync(struct plan *plan, const uint64_t *number) {
    return spend_on_host(plan, cost_sync_us(&plan->target, number[0]), number[1]);
}

static const struct command {
    const char *name;
    int numbers;
    bool (*run)(struct plan *plan, const uint64_t *number);
} commands[] = {
    {"clock", 1, set_clock}, {"tasks", 10, add_tasks}, {"submit", 2, submit},
    {"host", 7, add_host},   {"sync", 2, add_sync},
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
           ", \"modelled_us\": %.3f, \"host_us\": %.3f, \"roofline_us\": %.3f}\n",
           plan->tasks, plan->npu_bytes, plan->host_bytes, plan->us + plan->beside_us, plan->host_us,
           plan->roofline_us);
}

int main(int argc, char **argv) {
    struct target target;
    char line[512] = "usage: price_plan TARGET < PLANS";
    if (argc != 2 || !target_load(argv[1], &target, line, sizeof line)) {
        fprintf(stderr, "%s\n", line);
        return 2;
    }
    struct plan plan = {.target = target};
    for (size_t number = 1; fgets(line, sizeof line, stdin); number++) {
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(line, "end") == 0) {
            print_totals(&plan);
            plan = (struct plan){.target = target};
        } else if (!run_command(&plan, line)) {
            fprintf(stderr, "price_plan: line %zu is not a valid command\n", number);
            return 1;
        }
    }
    return 0;
}
