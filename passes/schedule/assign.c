/* Gathers the operations into steps: as few submits as the cores' independence allows, with the host's work
 * that a submit does not need moved to run during it. */
#include "passes/schedule/lanes.h"
#include "passes/schedule/tile_options.h"
#include "passes/schedule/waves.h"

struct assigner {
    struct compiler *compiler;
    struct schedule *schedule;
    /* By buffer id: whether what must come before the submit, or the submit itself, reads it or writes it.
     * A mark counts only if it is the present phase's. */
    int *read_marks, *write_marks;
    int *needed_marks; /* By operation index: something that stays must follow it. */
};

static struct step *add_step(struct assigner *assigner) {
    struct step *step = POOL_NEW(assigner->compiler->pool, struct step);
    VEC_PUSH(assigner->compiler->pool, &assigner->schedule->steps, step);
    return step;
}

static void add_host_step(struct assigner *assigner, struct operation *operation) {
    VEC_PUSH(assigner->compiler->pool, &add_step(assigner)->operations, operation);
}

static void mark_needed(struct assigner *assigner, const struct operation *operation, int mark) {
    struct access accesses[MAX_ACCESSES];
    for (int i = operation_accesses(operation, accesses); i-- > 0;)
        (accesses[i].writes ? assigner->write_marks : assigner->read_marks)[accesses[i].buffer->id] = mark;
    if (operation->after) assigner->needed_marks[operation->after->index] = mark;
}

static bool is_needed(const struct assigner *assigner, const struct operation *operation, int mark) {
    struct access accesses[MAX_ACCESSES];
    for (int i = operation_accesses(operation, accesses); i-- > 0;) {
        size_t id = accesses[i].buffer->id;
        if (assigner->write_marks[id] == mark || (accesses[i].writes && assigner->read_marks[id] == mark))
            return true;
    }
    return assigner->needed_marks[operation->index] == mark;
}

/* Sets `deferred` for the host operations that can wait until the submits after them have started. */
static void find_deferred(struct assigner *assigner, struct operation **host, size_t host_count,
                          size_t npu_count, bool *deferred) {
    const struct compiler *compiler = assigner->compiler;
    if (!npu_count || !compiler->options->optimise) return;
    int mark = host[host_count]->phase;
    for (size_t i = 0; i < npu_count; i++) mark_needed(assigner, host[host_count + i], mark);
    double hidden_us = 0;
    for (size_t i = host_count; i-- > 0;) {
        deferred[i] = !is_needed(assigner, host[i], mark);
        if (!deferred[i]) {
            mark_needed(assigner, host[i], mark);
            continue;
        }
        struct host_work work = host_work_of(host[i], assigner->schedule->limit, 0);
        hidden_us += cost_host_us(compiler->target, &work);
    }
    /* The submit then goes to another thread, which has to be woken and waited for. */
    if (hidden_us <= 2 * compiler->target->costs.host_wake_us) memset(deferred, 0, host_count);
}

/* Regions chose their cores apart from each other. An operation that no other in its phase is tied to can
 * move to the idlest. */
static void balance_cores(struct assigner *assigner, const operation_list *operations) {
    const struct compiler *compiler = assigner->compiler;
    double busy_us[NPU_MAX_CORES] = {0};
    VEC_EACH (operation, operations) {
        struct tiling *tiling = &operation->npu.tiling;
        struct operation *producers[MAX_STAGES + 1];
        bool alone = phase_producers(operation, producers) == 0;
        VEC_EACH (reader, &operation->npu.output->readers) alone &= reader->phase != operation->phase;
        for (int core = 0;
             alone && tiling->lanes < compiler->options->cores && core < compiler->options->cores; core++)
            if (busy_us[core] < busy_us[tiling->first_lane]) tiling->first_lane = core;
        for (int lane = 0; lane < tiling->lanes; lane++)
            busy_us[core_of_lane(compiler, tiling, lane)] += operation->npu.cost[lane].us;
    }
}

/* The submits of NPU operations that share a phase and a guard. */
static void add_submits(struct assigner *assigner, const operation_list *operations,
                        operation_list *deferred) {
    struct compiler *compiler = assigner->compiler;
    balance_cores(assigner, operations);
    int waves = assign_waves(operations->items, operations->count);
    operation_list *by_wave = POOL_ARRAY(compiler->pool, operation_list, waves);
    VEC_EACH (operation, operations) VEC_PUSH(compiler->pool, &by_wave[operation->npu.wave], operation);
    for (int wave = 0; wave < waves; wave++) {
        struct step *step = add_step(assigner);
        step->operations = by_wave[wave];
        fill_lanes(compiler, assigner->schedule, step);
        step->overlapped = (int)deferred->count;
        VEC_EACH (operation, deferred) add_host_step(assigner, operation);
        deferred->count = 0;
    }
}

/* A host phase, and the NPU phase after it; either may be empty. */
static void add_phases(struct assigner *assigner, struct operation **operations, size_t host_count,
                       size_t npu_count) {
    struct pool *pool = assigner->compiler->pool;
    bool *is_deferred = POOL_ARRAY(pool, bool, host_count);
    find_deferred(assigner, operations, host_count, npu_count, is_deferred);
    operation_list deferred = {0};
    for (size_t i = 0; i < host_count; i++) {
        if (is_deferred[i])
            VEC_PUSH(pool, &deferred, operations[i]);
        else
            add_host_step(assigner, operations[i]);
    }
    bool *taken = POOL_ARRAY(pool, bool, npu_count);
    for (size_t first = 0; first < npu_count; first++) {
        operation_list group = {0};
        for (size_t i = first; !taken[first] && i < npu_count; i++)
            if (operations[host_count + i]->guard == operations[host_count + first]->guard)
                VEC_PUSH(pool, &group, operations[host_count + i]);
        VEC_EACH (operation, &group) taken[operation->index - operations[host_count]->index] = true;
        if (group.count) add_submits(assigner, &group, &deferred);
    }
}

static bool count_tasks(struct compiler *compiler, const struct schedule *schedule) {
    VEC_EACH (operation, &schedule->operations) {
        for (int lane = 0; operation->on_npu && lane < operation->npu.tiling.lanes; lane++)
            compiler->task_count += (int64_t)operation->npu.cost[lane].tasks;
        if (compiler->task_count > MAX_TASKS)
            return DIAG_FAIL(compiler->diag, operation->span, "the blob would hold more than %d tasks",
                             MAX_TASKS);
    }
    return true;
}

bool assign_steps(struct compiler *compiler, struct schedule *schedule) {
    if (!count_tasks(compiler, schedule)) return false;
    struct operation **operations = schedule->operations.items;
    size_t count = schedule->operations.count;
    struct assigner assigner = {compiler, schedule, POOL_ARRAY(compiler->pool, int, schedule->buffers.count),
                                POOL_ARRAY(compiler->pool, int, schedule->buffers.count),
                                POOL_ARRAY(compiler->pool, int, count)};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !operations[end]->on_npu) end++;
        size_t middle = end;
        while (end < count && operations[end]->phase == operations[middle]->phase) end++;
        add_phases(&assigner, operations + first, middle - first, end - middle);
    }
    return true;
}
