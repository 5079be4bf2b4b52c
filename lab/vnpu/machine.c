/* Joins the simulator to the virtual kernel's memory and rules, and does to the results what a board would.
 */
#include "lab/vnpu/machine.h"

#include "lab/vnpu/report.h"
#include "lab/vnpu/rocket_series.h"
#include "lab/vnpu/settings.h"
#include "npu/extent.h"
#include "npu/sim/machine.h"

#include <inttypes.h>
#include <string.h>

enum { SPOILT = 0xff }; /* NaN in every float type. */

struct machine_watch {
    struct submission *submission;
    LIST(struct npu_region) spoilt; /* The results of tasks whose CBUF window another job was using. */
    /* The last atom of the latest task's result, and what it held before. */
    uint8_t *tail;
    uint8_t old_tail[NPU_ATOM_BYTES];
};

static struct sim_machine *machine;

bool machine_power_up(void) {
    if (!machine) machine = npu_find_simulator(vnpu_chip()->name)->create();
    return machine != NULL;
}

void machine_power_down(void) {
    npu_sim_destroy(machine);
    machine = NULL;
}

static uint8_t *map_memory(void *user, uint32_t address, uint64_t size, bool write) {
    (void)write;
    struct submission *submission = user;
    uint8_t *bytes = space_map(submission->space, address, size);
    if (!bytes && address_is_foreign(submission->space, address)) submission->strayed = true;
    return bytes;
}

static void check_listing(const struct vnpu_buffer *buffer, bool write) {
    if (write && buffer->listing != LISTED_AS_OUTPUT)
        violation(KERNEL_JOB, "a job writes the buffer at %#" PRIx64 " without listing it as an output",
                  buffer->address);
    else if (buffer->listing == UNLISTED)
        violation(KERNEL_JOB, "a job reads the buffer at %#" PRIx64 " without listing it", buffer->address);
}

static void touch_memory(void *user, int core, uint32_t address, uint32_t size, bool write) {
    (void)core;
    struct vnpu_buffer *buffer = space_find(((struct submission *)user)->space, address);
    if (!buffer) return;
    if (is_rocket()) check_listing(buffer, write);
    cache_check(buffer, address - buffer->address, size, write);
}

static void observe_finding(void *user, int core, const struct npu_finding *finding) {
    (void)user;
    const char *window_rule = vnpu_chip()->window_rule;
    if (strcmp(finding->rule, NPU_RULE_CORE_CONFLICT) == 0) {
        report_race(KERNEL_RACE, core, finding->task, finding->message);
    } else if (window_rule && strcmp(finding->rule, window_rule) == 0) {
        report_race(KERNEL_WINDOW, core, finding->task, finding->message);
    } else {
        char text[REPORT_MESSAGE_BYTES];
        npu_finding_text(finding, text, sizeof text);
        report_finding(core, finding->task, finding->rule, text);
    }
}

static bool is_empty(const struct npu_region *region) {
    return region->surfaces.count <= 0 || region->lines.count <= 0 || region->width <= 0;
}

static uint8_t *map_atoms(const struct space *space, int64_t begin, int64_t end) {
    return begin < 0 ? NULL : space_map(space, begin * NPU_ATOM_BYTES, (end - begin) * NPU_ATOM_BYTES);
}

static void save_tail(struct machine_watch *watch, const struct npu_region *result) {
    int64_t end = npu_extent_of(*result).end;
    watch->tail = map_atoms(watch->submission->space, end - 1, end);
    if (watch->tail) memcpy(watch->old_tail, watch->tail, NPU_ATOM_BYTES);
}

static void observe_task(void *user, int core, const struct sim_task *task) {
    struct machine_watch *watch = user;
    struct submission *submission = watch->submission;
    struct task_work work = vnpu_chip()->task_work(task);
    struct npu_output output = vnpu_chip()->task_output(task);
    submission_add_task(submission, core, work, &output);
    if (task->needs_address_zero && !space_map(submission->space, 0, PAGE_BYTES))
        violation(KERNEL_ADDRESS_ZERO, "the task at %#x seems to read from address 0, which is not mapped",
                  task->address);

    bool is_alone = windows_take(&submission->window_user, task->shared_banks);
    if (!is_alone)
        violation(KERNEL_WINDOW,
                  "the task at %#x uses the CBUF window of a job that may run at the same time, so its "
                  "results are wrong",
                  task->address);
    if (is_empty(&output.region)) return;
    if (!is_alone && !LIST_ADD(&watch->spoilt, output.region))
        say("error: out of memory, so a task's results are not made wrong");
    if (rocket_loses_tails()) save_tail(watch, &output.region);
}

static bool spoil_atoms(void *space, int64_t begin, int64_t end) {
    uint8_t *bytes = map_atoms(space, begin, end);
    if (bytes) memset(bytes, SPOILT, (end - begin) * NPU_ATOM_BYTES);
    return false;
}

/* Another process's job, or a power-down, may come before any job; and no core is sure to start first. */
void machine_run(struct submission *submission, const struct sim_job *jobs, size_t count,
                 struct sim_result *results) {
    bool strict = settings()->strict;
    size_t shift = strict ? random_below(count) : 0;
    struct sim_job shifted[NPU_MAX_CORES];
    struct sim_result outcomes[NPU_MAX_CORES];
    for (size_t i = 0; i < count; i++) {
        shifted[(i + shift) % count] = jobs[i];
        if (strict) npu_sim_scramble(machine, jobs[i].core, random_below(UINT32_MAX));
    }
    struct machine_watch watch = {.submission = submission};
    struct sim_memory memory = {map_memory, strict || is_rocket() ? touch_memory : NULL, submission};
    struct sim_observer observer = {observe_finding, observe_task, &watch};
    npu_sim_run(machine, &memory, shifted, count, &observer, outcomes);

    bool finished = true;
    for (size_t i = 0; i < count; i++) {
        results[i] = outcomes[(i + shift) % count];
        finished &= results[i].outcome == SIM_DONE;
    }
    for (size_t i = 0; finished && i < watch.spoilt.count; i++)
        npu_region_runs(&watch.spoilt.items[i], INT64_MIN, INT64_MAX, spoil_atoms, submission->space);
    if (watch.tail) memcpy(watch.tail, watch.old_tail, NPU_ATOM_BYTES);
    free(watch.spoilt.items);
}
