/* The RK3588's cores, as the simulated machine drives them. */
#include "npu/rk3588/sim/simulator.h"

#include "npu/rk3588/sim/core.h"
#include "npu/sim/model.h"

_Static_assert((int)RK3588_STREAM_COUNT <= SIM_MOST_STREAMS, "raise SIM_MOST_STREAMS");

static void reset(void *state) {
    struct sim_core *core = state;
    rk3588_register_file_reset(&core->registers);
}

static void scramble(void *state, uint64_t seed) {
    struct sim_core *core = state;
    struct rk3588_register_file *registers = &core->registers;
    rk3588_register_file_reset(registers);
    npu_sim_fill_with_junk(registers->groups, sizeof registers->groups, seed);
    npu_sim_fill_with_junk(core->table, sizeof core->table, seed);
    npu_sim_fill_with_junk(core->cbuf, sizeof core->cbuf, seed);
    core->table_access = 0;
    memset(registers->ever_written, true, sizeof registers->ever_written);
}

static void start_job(void *state, const struct npu_rule_context *rules,
                      const struct sim_settings *settings) {
    struct sim_core *core = state;
    core->checker = (struct rk3588_checker){.context = rules};
    core->loops = settings->loops;
    core->rounds_tables_to_nearest = settings->rounds_tables_to_nearest;
}

static void decode(void *state, const uint64_t *words, size_t count, struct sim_task *task) {
    struct sim_core *core = state;
    rk3588_register_file_run(&core->registers, words, count, &core->task);
    *task = (struct sim_task){.word_count = core->task.word_count,
                              .enable = core->task.enable,
                              .next_address = core->task.next_address,
                              .next_words = core->task.next_words,
                              .decoded = &core->task};
}

static void check(void *state, size_t index) {
    struct sim_core *core = state;
    core->checker.index = index;
    rk3588_check_task(&core->checker, &core->task);
    /* Findings about its values still belong to this task. */
    core->checker.index = index;
}

static bool is_fetched(const struct rk3588_regs *regs, enum rk3588_stream stream) {
    if (stream == RK3588_STREAM_FEATURE) return !rk3588_get(regs, CNA_DATA_REUSE);
    return stream != RK3588_STREAM_WEIGHTS || !rk3588_get(regs, CNA_WEIGHT_REUSE);
}

static uint64_t count_macs(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (!(task->enable & NPU_ENABLE_CNA)) return 0;
    return rk3588_dpu_pixels(regs) * rk3588_get(regs, CNA_WEIGHT_WIDTH) *
           rk3588_get(regs, CNA_WEIGHT_HEIGHT) * rk3588_get(regs, CNA_DATAIN_CHANNEL) *
           rk3588_get(regs, CNA_WEIGHT_KERNELS);
}

static uint64_t count_cycles(const struct sim_core *core) {
    enum { BITS_A_CYCLE = 8192 }; /* The peak: 1024 MACs of int8. */
    if (!(core->task.enable & NPU_ENABLE_CNA))
        return rk3588_region_atoms(&core->streams[RK3588_STREAM_OUTPUT].region);
    return rk3588_divide_up((int64_t)count_macs(&core->task),
                            BITS_A_CYCLE / rk3588_get_bits(&core->task.regs, CNA_IN_PRECISION));
}

static uint64_t count_work(const struct sim_core *core) {
    const struct rk3588_regs *regs = &core->task.regs;
    uint64_t work = count_cycles(core);
    if (core->task.enable & NPU_ENABLE_PPU)
        work *= rk3588_get_size(regs, PPU_KERNEL_WIDTH) * rk3588_get_size(regs, PPU_KERNEL_HEIGHT);
    if (core->task.enable & NPU_ENABLE_CNA) {
        int64_t taps = rk3588_dpu_pixels(regs) * rk3588_get(regs, CNA_WEIGHT_WIDTH) *
                       rk3588_get(regs, CNA_WEIGHT_HEIGHT);
        int64_t strips = rk3588_divide_up(rk3588_get_size(regs, DPU_CHANNEL), SIM_STRIP);
        work = MAX(work, (uint64_t)(taps * (strips + rk3588_get(regs, CNA_DATAIN_CHANNEL) / SIM_STRIP)));
    }
    return work;
}

static void plan_task(void *state, struct sim_plan *plan) {
    static const char *const names[RK3588_STREAM_COUNT] = {"feature", "weights", "input", "bias",
                                                           "norm",    "operand", "output"};
    struct sim_core *core = state;
    for (enum rk3588_stream index = 0; index < RK3588_STREAM_COUNT; index++) {
        struct sim_stream *stream = &core->streams[index];
        const struct rk3588_region *region = &stream->region;
        stream->active = is_fetched(&core->task.regs, index) &&
                         rk3588_stream_region(&core->task, index, &stream->region) &&
                         region->begin < region->end;
        if (!stream->active) continue;
        plan->accesses[index] =
            (struct sim_access){.use = index == RK3588_STREAM_OUTPUT ? SIM_WRITTEN : SIM_READ,
                                .extent = rk3588_region_extent(region),
                                .what = names[index],
                                .block = rk3588_block_name(rk3588_registers[region->walk.base].block),
                                .address_register = rk3588_register_name(region->walk.base)};
    }
    plan->macs = count_macs(&core->task);
    plan->cycles = count_cycles(core);
    plan->work = count_work(core);
}

static void run(void *state, const uint64_t *words, const struct sim_plan *plan) {
    struct sim_core *core = state;
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++)
        core->streams[stream].origin = plan->accesses[stream].origin;
    if (core->task.written[REG_DPU_LUT_ACCESS_CFG] || core->task.written[REG_DPU_LUT_ACCESS_DATA])
        rk3588_sim_table_load(core, words, core->task.word_count);
    if (core->task.enable & NPU_ENABLE_CNA)
        rk3588_sim_run_convolution(core);
    else if (rk3588_upsamples(&core->task))
        rk3588_sim_run_upsampling(core);
    else if (core->task.enable & NPU_ENABLE_DPU)
        rk3588_sim_run_dpu_alone(core);
    else
        rk3588_sim_run_pooling(core);
}

struct sim_machine *rk3588_sim_create(void) {
    static const struct sim_model model = {.core_count = NPU_MAX_CORES,
                                           .core_bytes = sizeof(struct sim_core),
                                           .reset = reset,
                                           .scramble = scramble,
                                           .start_job = start_job,
                                           .decode = decode,
                                           .check = check,
                                           .plan = plan_task,
                                           .run = run};
    return npu_sim_create(&model);
}

const struct npu_simulator rk3588_simulator = {.chip = "rk3588", .create = rk3588_sim_create};
