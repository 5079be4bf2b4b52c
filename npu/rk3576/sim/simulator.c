/* The RK3576's cores, as the simulated machine drives them. */
#include "npu/rk3576/sim/simulator.h"

#include "base/numbers.h"
#include "npu/rk3576/sim/core.h"

_Static_assert((int)RK3576_STREAM_COUNT <= SIM_MOST_STREAMS, "raise SIM_MOST_STREAMS");

static void lose_table(void *state, uint64_t seed) {
    struct rk3576_sim_core *core = state;
    npu_sim_fill_with_junk(core->table, sizeof core->table, seed);
}

static void begin_job(void *state, const struct npu_rule_context *rules,
                      const struct sim_settings *settings) {
    struct rk3576_sim_core *core = state;
    core->checker = (struct rk3576_checker){.context = rules};
    core->loops = settings->loops;
}

static void decode_task(void *state, const uint64_t *words, size_t count, struct sim_task *fetched) {
    struct rk3576_task *task = &((struct rk3576_sim_core *)state)->task;
    rk3576_decode(words, count, task);
    *fetched = (struct sim_task){.word_count = task->word_count,
                                 .enable = task->enable,
                                 .next_address = task->next_address,
                                 .next_words = task->next_words,
                                 .shared_banks = rk3576_window_banks(&task->shape),
                                 .needs_address_zero = rk3576_fetches_address_zero(&task->shape),
                                 .decoded = task};
}

static void check_task(void *state, size_t index) {
    struct rk3576_sim_core *core = state;
    core->checker.index = index;
    rk3576_check_task(&core->checker, &core->task);
    /* Findings about its values still belong to this task. */
    core->checker.index = index;
}

static enum sim_use use_of(enum rk3576_kind kind, enum rk3576_stream stream) {
    switch (stream) {
    case RK3576_STREAM_RECORDS: return rk3576_reads_floats(kind) ? SIM_IGNORED : SIM_READ;
    case RK3576_STREAM_SHIFTS: return rk3576_writes_sums(kind) ? SIM_IGNORED : SIM_READ;
    case RK3576_STREAM_UNUSED: return SIM_IGNORED;
    case RK3576_STREAM_OUTPUT: return kind == RK3576_LOAD ? SIM_IGNORED : SIM_WRITTEN;
    default: return SIM_READ;
    }
}

static void count_work(const struct rk3576_shape *shape, struct sim_plan *plan) {
    enum { INT8_MACS_A_CYCLE = 2048, FLOAT_MACS_A_CYCLE = 1024 };
    int64_t results = rk3576_plane(shape->output) * shape->output.channels;
    int64_t atoms = divide_up(results, NPU_ATOM_BYTES);
    plan->cycles = atoms;
    plan->work = atoms * rk3576_taps(shape);
    if (!rk3576_convolves(shape->kind)) return;
    int64_t macs =
        results * rk3576_taps(shape) * (shape->kind == RK3576_DEPTHWISE ? 1 : shape->input.channels);
    plan->macs = macs;
    plan->cycles = divide_up(macs, rk3576_reads_floats(shape->kind) ? FLOAT_MACS_A_CYCLE : INT8_MACS_A_CYCLE);
    plan->work += plan->cycles;
}

static void plan_task(void *state, struct sim_plan *plan) {
    static const char *const names[RK3576_STREAM_COUNT] = {"input",  "weights",      "records",
                                                           "shifts", "unused input", "output"};
    const struct rk3576_task *task = &((struct rk3576_sim_core *)state)->task;
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        struct rk3576_place place;
        if (!rk3576_find_stream(&task->regs, &task->shape, stream, &place)) continue;
        plan->accesses[stream] = (struct sim_access){.use = use_of(task->shape.kind, stream),
                                                     .extent = place.extent,
                                                     .what = names[stream],
                                                     .block = rk3576_block_name(rk3576_block_of(place.base)),
                                                     .address_register = rk3576_register_name(place.base)};
    }
    count_work(&task->shape, plan);
}

static void run_convolution(struct rk3576_sim_core *core) {
    const struct npu_axis *lines = &core->streams[RK3576_STREAM_INPUT].extent.region.lines;
    for (int64_t y = 0; y < lines->count; y++)
        core->line_offsets[y] = npu_axis_offset(lines, y) * NPU_ATOM_BYTES;
    if (core->task.shape.kind == RK3576_DEPTHWISE)
        rk3576_sim_run_depthwise(core);
    else
        rk3576_sim_run_product(core);
}

static void run_task(void *state, const uint64_t *words, const struct sim_plan *plan) {
    (void)words;
    struct rk3576_sim_core *core = state;
    enum rk3576_kind kind = core->task.shape.kind;
    core->streams = plan->accesses;
    if (rk3576_convolves(kind))
        run_convolution(core);
    else if (rk3576_pools(kind))
        rk3576_sim_run_pool(core);
    else if (kind == RK3576_COPY)
        rk3576_sim_run_copy(core);
    else
        memcpy(core->table, core->task.table, sizeof core->table);
}

struct sim_machine *rk3576_sim_create(void) {
    static const struct sim_model model = {.core_count = RK3576_SIM_CORES,
                                           .core_bytes = sizeof(struct rk3576_sim_core),
                                           .shared_bank_rule = RK3576_CBUF_WINDOWS_RULE,
                                           .scramble = lose_table,
                                           .start_job = begin_job,
                                           .decode = decode_task,
                                           .check = check_task,
                                           .plan = plan_task,
                                           .run = run_task};
    return npu_sim_create(&model);
}

const struct npu_simulator rk3576_simulator = {.chip = "rk3576", .create = rk3576_sim_create};
