#include "passes/schedule/place/placer.h"

int handovers_before(const struct placer *placer, const struct node *node, enum queue queue) {
    int least = 0;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i]) least = (int)max_i64(least, state_of(placer, node->operands[i])->handovers);
    /* Work starts on the host, so it is on the NPU after an odd number of handovers. */
    enum queue there = least % 2 ? ON_NPU : ON_HOST;
    return there == queue ? least : least + 1;
}

double spread_work_us(const struct compiler *compiler, struct task_work work, int64_t tasks) {
    const struct target *target = compiler->target;
    int cores = compiler->options->cores;
    work.macs /= cores;
    work.feature_bytes /= cores;
    work.weight_bytes /= cores;
    work.operand_bytes /= cores;
    work.written_bytes /= cores;

    struct lane_cost lanes[NPU_MAX_CORES] = {0};
    for (int core = 0; core < cores; core++) cost_add_task(target, &work, &lanes[core]);
    double task_us = lanes[0].overhead_us + target->costs.launch_us[target->driver];
    double further_tasks_us = (double)(divide_up(tasks, cores) - 1) * task_us;
    return cost_submit_us(target, target->driver, lanes, cores) + further_tasks_us -
           target->costs.submit_us[target->driver];
}

double host_alternative_us(const struct placer *placer, const struct node *node, struct host_work work,
                           int64_t read, int64_t written) {
    const struct target *target = placer->compiler->target;
    /* A value that ends on the host has to be fetched anyway, in a step of the host's. */
    bool returns = state_of(placer, node)->leads_to_npu;
    work.bytes[NPU_LAYOUT_CUBE] = returns ? read + written : read - written;
    work.units[UNIT_MOVE_16] = (double)work.bytes[NPU_LAYOUT_CUBE] / (double)type_bytes(ORK_F16);
    double us = cost_host_us(target, &work) + cost_sync_us(target, work.bytes[NPU_LAYOUT_CUBE]);
    return returns ? us + target->costs.submit_us[target->driver] : us - target->costs.host_step_us;
}
