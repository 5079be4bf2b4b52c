/* Cores are not ordered against each other, so none may touch what another writes in the same submit. */
#include "npu/rk3588/sim/runner.h"

static void report(struct sim_runner *runner, const struct sim_access *access,
                   const struct sim_runner *writer) {
    const struct sim_access *write = writer->log->entries;
    const struct sim_access *last = write + writer->log->count - 1;
    while (write < last && !(write->write && rk3588_regions_overlap(&write->region, &access->region)))
        write++;
    runner->core->checker.index = access->task;
    rk3588_report(&runner->core->checker, RULE_CORE_CONFLICT, RK3588_RISKY, RK3588_FIELD_COUNT,
                  "through %s it %s memory that task %zu of core %d writes in the same submit",
                  rk3588_register_name(access->region.walk.base), access->write ? "writes" : "reads",
                  write->task, writer->job->core);
}

static void check_reader(struct sim_runner *runner, const struct sim_runner *writer,
                         const struct rk3588_atom_set *written, int64_t begin, int64_t end) {
    for (size_t i = 0; i < runner->log->count; i++) {
        const struct sim_access *access = &runner->log->entries[i];
        /* Two writes would otherwise be reported from both sides. */
        if (access->write && runner < writer) continue;
        if (access->region.begin < end && access->region.end > begin &&
            rk3588_atom_set_meets(written, &access->region)) {
            report(runner, access, writer);
            return;
        }
    }
}

void rk3588_sim_find_conflicts(struct sim_runner *runners, size_t count, struct rk3588_atom_set *written) {
    for (const struct sim_runner *writer = runners; writer < runners + count; writer++) {
        const struct sim_access *entries = writer->log->entries;
        int64_t begin = INT64_MAX;
        int64_t end = 0;
        for (size_t i = 0; i < writer->log->count; i++) {
            if (!entries[i].write) continue;
            rk3588_atom_set_add(written, &entries[i].region);
            begin = MIN(begin, entries[i].region.begin);
            end = MAX(end, entries[i].region.end);
        }
        for (struct sim_runner *runner = runners; runner < runners + count; runner++)
            if (runner != writer) check_reader(runner, writer, written, begin, end);
        for (size_t i = 0; i < writer->log->count; i++)
            if (entries[i].write) rk3588_atom_set_remove(written, &entries[i].region);
    }
}
