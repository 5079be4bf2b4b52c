/* Cores are not ordered against each other, so none may touch what another writes in the same submit. */
#include "npu/sim/runner.h"

#include <sys/param.h>

static bool writes(const struct sim_logged_access *entry) {
    return entry->access.use == SIM_WRITTEN;
}

static void report(struct sim_runner *runner, const struct sim_logged_access *entry,
                   const struct sim_runner *writer) {
    const struct sim_logged_access *write = writer->log->entries;
    const struct sim_logged_access *last = write + writer->log->count - 1;
    while (write < last &&
           !(writes(write) && npu_extents_overlap(&write->access.extent, &entry->access.extent)))
        write++;
    npu_sim_runner_report(runner, entry->task, NPU_RULE_CORE_CONFLICT, NPU_RISKY,
                          "through %s it %s memory that task %zu of core %d writes in the same submit",
                          entry->access.address_register, writes(entry) ? "writes" : "reads", write->task,
                          writer->job->core);
}

static void check_reader(struct sim_runner *runner, const struct sim_runner *writer,
                         const struct npu_atom_set *written, int64_t begin, int64_t end) {
    for (size_t i = 0; i < runner->log->count; i++) {
        const struct sim_logged_access *entry = &runner->log->entries[i];
        const struct npu_extent *extent = &entry->access.extent;
        /* Two writes would otherwise be reported from both sides. */
        if (writes(entry) && runner < writer) continue;
        if (extent->begin < end && extent->end > begin && npu_atom_set_meets(written, &extent->region)) {
            report(runner, entry, writer);
            return;
        }
    }
}

void npu_sim_find_conflicts(struct sim_runner *runners, size_t count, struct npu_atom_set *written) {
    for (const struct sim_runner *writer = runners; writer < runners + count; writer++) {
        const struct sim_logged_access *entries = writer->log->entries;
        int64_t begin = INT64_MAX;
        int64_t end = 0;
        for (size_t i = 0; i < writer->log->count; i++) {
            if (!writes(&entries[i])) continue;
            npu_atom_set_add(written, &entries[i].access.extent.region);
            begin = MIN(begin, entries[i].access.extent.begin);
            end = MAX(end, entries[i].access.extent.end);
        }
        for (struct sim_runner *runner = runners; runner < runners + count; runner++)
            if (runner != writer) check_reader(runner, writer, written, begin, end);
        for (size_t i = 0; i < writer->log->count; i++)
            if (writes(&entries[i])) npu_atom_set_remove(written, &entries[i].access.extent.region);
    }
}

static bool spoil_run(void *user, int64_t begin, int64_t end) {
    const struct sim_access *access = user;
    npu_sim_fill_with_junk(access->origin + (begin - access->extent.region.origin) * NPU_ATOM_BYTES,
                           (end - begin) * NPU_ATOM_BYTES, begin);
    return false;
}

static void spoil_results(struct sim_runner *runner, const struct sim_runner *other) {
    bool reported = false;
    for (size_t i = 0; i < runner->log->count; i++) {
        struct sim_logged_access *entry = &runner->log->entries[i];
        if (!writes(entry) || !(entry->shared_banks & other->shared_banks)) continue;
        npu_region_runs(&entry->access.extent.region, INT64_MIN, INT64_MAX, spoil_run, &entry->access);
        if (!reported)
            npu_sim_runner_report(
                runner, entry->task, runner->model->shared_bank_rule, NPU_RISKY,
                "it fills banks that core %d fills at the same time, so its results are wrong",
                other->job->core);
        reported = true;
    }
}

void npu_sim_find_shared_banks(struct sim_runner *runners, size_t count) {
    for (struct sim_runner *runner = runners; runner < runners + count; runner++)
        for (const struct sim_runner *other = runners; other < runners + count; other++)
            if (other != runner && (runner->shared_banks & other->shared_banks)) spoil_results(runner, other);
}
