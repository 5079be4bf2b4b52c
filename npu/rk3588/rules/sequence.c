/* The rules that tie a task to those before it in its job. */
#include "npu/rk3588/rules/checks.h"

#include <string.h>

static void check_reuse(struct rk3588_checker *checker, const struct rk3588_task *task,
                        enum rk3588_stream stream, bool same_split) {
    const struct rk3588_regs *regs = &task->regs;
    bool weights = stream == RK3588_STREAM_WEIGHTS;
    struct rk3588_held *held = weights ? &checker->weights : &checker->feature;
    enum rk3588_field bit = weights ? CNA_WEIGHT_REUSE : CNA_DATA_REUSE;
    struct rk3588_held wanted = {
        true, .format = {rk3588_get(regs, CNA_IN_PRECISION), rk3588_get(regs, CNA_DATAIN_CHANNEL),
                         regs->value[weights ? REG_CNA_WEIGHT_SIZE2 : REG_CNA_CBUF_CON1]}};
    rk3588_stream_region(task, stream, &wanted.region);
    if (!rk3588_get(regs, bit)) {
        *held = wanted;
        return;
    }
    const char *fault = NULL;
    if (!held->valid)
        fault = "no earlier task of this job left these bytes in CBUF, or they have been written since";
    else if (!same_split)
        fault = "the bank split differs from that of the task before";
    else if (!rk3588_regions_equal(&held->region, &wanted.region) ||
             memcmp(held->format, wanted.format, sizeof wanted.format) != 0)
        fault = "the task before left other bytes in CBUF";
    else if (weights && rk3588_region_atoms(&wanted.region) * NPU_ATOM_BYTES >
                            (int64_t)rk3588_get(regs, CNA_WEIGHT_BANK) * RK3588_BANK_BYTES)
        fault = "the weights do not fit their banks, so only the last of them are still there";
    else if (weights && rk3588_get(regs, CNA_DATA_REUSE))
        fault = "no working program sets both reuse bits";
    if (fault) rk3588_report(checker, RULE_REUSE, NPU_RISKY, bit, "%s", fault);
}

static void follow_cbuf(struct rk3588_checker *checker, const struct rk3588_task *task) {
    if (task->enable & NPU_ENABLE_CNA) {
        uint32_t split =
            rk3588_get(&task->regs, CNA_WEIGHT_BANK) << 4 | rk3588_get(&task->regs, CNA_DATA_BANK);
        check_reuse(checker, task, RK3588_STREAM_FEATURE, split == checker->bank_split);
        check_reuse(checker, task, RK3588_STREAM_WEIGHTS, split == checker->bank_split);
        checker->bank_split = split;
    }
    struct rk3588_region output;
    rk3588_stream_region(task, RK3588_STREAM_OUTPUT, &output);
    struct rk3588_held *const both[] = {&checker->feature, &checker->weights};
    for (size_t i = 0; i < COUNT_OF(both); i++)
        if (both[i]->valid && rk3588_regions_overlap(&output, &both[i]->region)) both[i]->valid = false;
}

/* The register by which a task would spoil a table in its job, or RK3588_REGISTER_COUNT. */
static enum rk3588_register spoiling_register(struct rk3588_checker *checker,
                                              const struct rk3588_task *task) {
    const uint32_t *settings = &task->regs.value[REG_DPU_LUT_CFG];
    if (!checker->table_settings_seen)
        memcpy(checker->table_settings, settings, sizeof checker->table_settings);
    checker->table_settings_seen = true;
    for (size_t i = 0; i < COUNT_OF(checker->table_settings); i++)
        if (settings[i] != checker->table_settings[i]) return REG_DPU_LUT_CFG + i;
    for (enum rk3588_register reg = REG_DPU_LUT_ACCESS_CFG; reg <= REG_DPU_LUT_ACCESS_DATA; reg++)
        if (!task->table_writes && (!task->written[reg] || task->regs.value[reg])) return reg;
    return RK3588_REGISTER_COUNT;
}

/* The vendor loads each table in a task for the DPU alone that does nothing else. */
static bool only_loads_table(const struct rk3588_task *task) {
    return task->enable == NPU_ENABLE_DPU_ALONE && task->table_writes && !rk3588_uses_table(&task->regs);
}

static void check_table_load(struct rk3588_checker *checker, const struct rk3588_task *task) {
    if (checker->context->pingpong && !only_loads_table(task))
        rk3588_report(checker, RULE_TABLE_JOB, NPU_RISKY, DPU_LUT_ACCESS_TYPE,
                      "a task that loads a table and works too must run with ping-pong off");
    if (task->table_writes != 2 * RK3588_TABLE_ENTRIES)
        rk3588_report(checker, RULE_TABLE_JOB, NPU_RISKY, DPU_LUT_ACCESS_DATA,
                      "%" PRIu32 " entries are loaded, not %d", task->table_writes, 2 * RK3588_TABLE_ENTRIES);
    if (checker->table_loaded && task->table_hash != checker->table_hash && !only_loads_table(task))
        rk3588_report(checker, RULE_TABLE_JOB, NPU_RISKY, DPU_LUT_ACCESS_DATA,
                      "the job has already loaded another table, which only a task of its own may replace");
    checker->table_loaded = true;
    checker->table_hash = task->table_hash;
    checker->table_loaded_apart = only_loads_table(task);
}

/* After such a load the settings may change from task to task, as long as none is fetched early. */
static void follow_table_loaded_apart(struct rk3588_checker *checker, const struct rk3588_task *task) {
    checker->table_settings_seen = false;
    checker->table_fault_waits = false;
    if (checker->context->pingpong && rk3588_uses_table(&task->regs) && !rk3588_stays_in_first_group(task))
        rk3588_report(
            checker, RULE_TABLE_JOB, NPU_RISKY, DPU_POINTER_PP_CLEAR,
            "a task that uses the table must write 0x30 to both its pointers, or run with ping-pong off");
}

static void follow_table(struct rk3588_checker *checker, const struct rk3588_task *task) {
    if (task->table_writes) check_table_load(checker, task);
    if (rk3588_uses_table(&task->regs) && !checker->table_loaded)
        rk3588_report(checker, RULE_TABLE_JOB, NPU_RISKY, DPU_EW_LUT_BYPASS,
                      "the table is used, but this job has not loaded it");
    if (checker->table_loaded_apart) follow_table_loaded_apart(checker, task);
    /* A fault before the load counts only once the load comes. */
    enum rk3588_register reg = spoiling_register(checker, task);
    if (reg != RK3588_REGISTER_COUNT && !checker->table_fault_waits) {
        checker->table_fault_waits = true;
        checker->table_fault_task = checker->index;
        checker->table_fault_register = reg;
    }
    if (!checker->table_loaded || !checker->table_fault_waits) return;
    checker->table_fault_waits = false;
    reg = checker->table_fault_register;
    rk3588_report(checker, RULE_TABLE_JOB, NPU_RISKY, field_of_register(reg),
                  "in a job with a table, task %zu must write %s %s", checker->table_fault_task,
                  rk3588_register_name(reg), reg >= REG_DPU_LUT_CFG ? "as the tasks before it do" : "as 0");
}

void rk3588_check_sequence(struct rk3588_checker *checker, const struct rk3588_task *task) {
    follow_cbuf(checker, task);
    if (task->enable & NPU_ENABLE_DPU) follow_table(checker, task);
}
