/* Every time here grows with the work, so that a search cannot gain by doing more. */
#include "npu/cost.h"

/* The yardstick's times, on every chip. */
static const double roofline_task_us = 1;
static const double roofline_submit_us = 30;

/* A typical pass reads two bytes for each that it writes. */
static const double host_written_share = 1.0 / 3;

static const double ns_per_us = 1000;

static double longer(double a, double b) {
    return a > b ? a : b;
}

static double shorter(double a, double b) {
    return a < b ? a : b;
}

static double transfer_us(double bytes, double gbps) {
    return bytes / (gbps * ns_per_us);
}

/* Of two things that go on at once. The nearer their times are, the more often one stalls the other. */
static double concurrent_us(const struct target_costs *costs, double first_us, double second_us) {
    double most = longer(first_us, second_us);
    double least = shorter(first_us, second_us);
    return least > 0 ? most + costs->unhidden_share * least * least / most : most;
}

static double dram_us(const struct target_costs *costs, double read, double written) {
    return transfer_us(read + costs->dram_write_factor * written, costs->dram_gbps);
}

static int operand_bits(ork_type type) {
    return type_bits(type_packed(type));
}

/* The target lists only the types that the compiler emits; other projects' programs use more. */
static double macs_per_cycle(const struct target *target, ork_type type) {
    if (target->types[type].macs_per_cycle) return target->types[type].macs_per_cycle;
    return (double)target->types[ORK_F16].macs_per_cycle * operand_bits(ORK_F16) / operand_bits(type);
}

static double roofline_us(const struct target_roofline *roofline, const struct task_work *work,
                          uint64_t bytes) {
    double peak_macs_per_cycle = roofline->operand_bits_a_cycle / operand_bits(work->type);
    return roofline_task_us + longer((double)work->macs / (peak_macs_per_cycle * roofline->clock_mhz),
                                     transfer_us((double)bytes, roofline->core_gbps));
}

/* Of one core. A target gives either figure. */
static double core_gbps(const struct target_costs *costs, double bytes_per_cycle, double gbps) {
    return bytes_per_cycle > 0 ? bytes_per_cycle * costs->clock_mhz / ns_per_us : gbps;
}

static double read_gbps(const struct target_costs *costs) {
    return core_gbps(costs, costs->read_bytes_per_cycle, costs->read_gbps);
}

static double write_us(const struct target_costs *costs, const struct task_work *work) {
    double gbps = core_gbps(costs, costs->write_bytes_per_cycle, costs->write_gbps);
    double us = transfer_us((double)work->written_bytes, gbps);
    if (work->row_pitch_bytes <= costs->free_row_bytes) return us;
    return us * (1 + costs->row_penalty * (work->row_pitch_bytes / costs->free_row_bytes - 1));
}

static double array_us(const struct target *target, ork_type type, uint64_t macs) {
    const struct target_costs *costs = &target->costs;
    return (double)macs / (macs_per_cycle(target, type) * costs->mac_efficiency * costs->clock_mhz);
}

/* The blocks form a pipeline, so the slowest sets the pace. */
static double blocks_us(const struct target *target, const struct task_work *work) {
    const struct target_costs *costs = &target->costs;
    const struct block_loads *blocks = &work->blocks;
    double cycles = (double)blocks->dpu_values / costs->dpu_values_per_cycle +
                    (double)blocks->table_values / costs->table_values_per_cycle +
                    (double)blocks->pooled_atoms * costs->pool_cycles;
    return longer(array_us(target, work->type, blocks->array_macs), cycles / costs->clock_mhz);
}

/* A feature map's long lines arrive as fast as weights do. */
static double fetch_gbps(const struct target_costs *costs, const struct task_work *work) {
    if (work->spatial) return read_gbps(costs);
    return core_gbps(costs, costs->read_bytes_per_cycle, shorter(costs->feature_gbps, costs->read_gbps));
}

void cost_add_task(const struct target *target, const struct task_work *work, struct lane_cost *lane) {
    const struct target_costs *costs = &target->costs;
    uint64_t read = work->feature_bytes + work->weight_bytes + work->operand_bytes;
    double mac_us = work->spatial ? blocks_us(target, work) : array_us(target, work->type, work->macs);
    /* The first filters need all the rows, so nothing hides their fetch. */
    double fetch_us = transfer_us((double)work->feature_bytes, fetch_gbps(costs, work));
    double read_us = transfer_us((double)(work->weight_bytes + work->operand_bytes), read_gbps(costs));
    double stream_us = read_us + write_us(costs, work);
    double busy_us = fetch_us + concurrent_us(costs, mac_us, stream_us);
    double overhead_us = costs->task_us + (work->loads_table ? costs->table_us : 0);

    lane->tasks++;
    lane->macs += work->macs;
    lane->bytes_read += read;
    lane->bytes_written += work->written_bytes;
    lane->us += overhead_us + busy_us;
    lane->overhead_us += overhead_us;
    lane->core_us += overhead_us + fetch_us + mac_us;
    if (mac_us > fetch_us + stream_us)
        lane->mac_us += busy_us;
    else
        lane->memory_us += busy_us;
    lane->roofline_us += roofline_us(&target->roofline, work, read + work->written_bytes);
    if (work->may_chain)
        lane->chained_tasks++;
    else if (lane->has_open_chain)
        lane->ended_chains++;
    lane->has_open_chain = work->may_chain;
}

void cost_add_lane(struct lane_cost *sum, const struct lane_cost *part, int64_t times) {
    sum->tasks += times * part->tasks;
    sum->macs += times * part->macs;
    sum->bytes_read += times * part->bytes_read;
    sum->bytes_written += times * part->bytes_written;
    sum->us += (double)times * part->us;
    sum->roofline_us += (double)times * part->roofline_us;
    sum->core_us += (double)times * part->core_us;
    sum->mac_us += (double)times * part->mac_us;
    sum->memory_us += (double)times * part->memory_us;
    sum->overhead_us += (double)times * part->overhead_us;
    sum->chained_tasks += times * part->chained_tasks;
    sum->ended_chains += times * part->ended_chains;
    sum->has_open_chain = (sum->has_open_chain || (times > 0 && part->has_open_chain)) && sum->chained_tasks;
}

static double total_bytes(const struct lane_cost *lanes, int count) {
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += lanes[i].bytes_read + lanes[i].bytes_written;
    return (double)bytes;
}

static double share_of(double part_us, double us) {
    return us > 0 ? shorter(1, part_us / us) : 0;
}

struct stretches cost_sharing(const struct target *target, struct demand host, struct demand npu) {
    double npu_load = share_of(npu.dram_us, npu.us);
    /* The CPU waits for each line, and longer on a busy bus. The NPU fetches ahead, and needs only its rate.
     */
    double latency = 1 + target->costs.contention * npu_load * share_of(host.waiting_us, host.us);
    double overload = longer(1, npu_load + share_of(host.dram_us, host.us) / latency);
    return (struct stretches){.host = latency * overload, .npu = overload};
}

static double join_lanes(const struct target_costs *costs, enum npu_driver driver, double first_us,
                         double second_us) {
    return costs->parallel_lanes[driver] ? longer(first_us, second_us) : first_us + second_us;
}

/* How often the driver starts the core: for each chain, and for each task outside one. */
static uint64_t count_starts(const struct target_costs *costs, enum npu_driver driver,
                             const struct lane_cost *lane) {
    if (!costs->follows_chains[driver]) return lane->tasks;
    return lane->tasks - lane->chained_tasks + lane->ended_chains + lane->has_open_chain;
}

struct demand cost_tasks_demand(const struct target *target, enum npu_driver driver,
                                const struct lane_cost *lanes, int count) {
    const struct target_costs *costs = &target->costs;
    double lanes_us = 0;
    double cores_us = 0;
    double bus_us = 0;
    for (int i = 0; i < count; i++) {
        if (!lanes[i].tasks) continue;
        double launches_us = ((double)count_starts(costs, driver, &lanes[i]) - 1) * costs->launch_us[driver];
        lanes_us = join_lanes(costs, driver, lanes_us, lanes[i].us + launches_us);
        cores_us = join_lanes(costs, driver, cores_us, lanes[i].core_us + launches_us);
        bus_us += dram_us(costs, (double)lanes[i].bytes_read, (double)lanes[i].bytes_written);
    }
    return (struct demand){.us = longer(lanes_us, concurrent_us(costs, cores_us, bus_us)), .dram_us = bus_us};
}

double cost_submit_us(const struct target *target, enum npu_driver driver, const struct lane_cost *lanes,
                      int count) {
    return target->costs.submit_us[driver] + cost_tasks_demand(target, driver, lanes, count).us;
}

double cost_submit_roofline_us(const struct target *target, const struct lane_cost *lanes, int count) {
    double slowest_us = 0;
    for (int i = 0; i < count; i++) slowest_us = longer(slowest_us, lanes[i].roofline_us);
    return roofline_submit_us +
           longer(slowest_us, transfer_us(total_bytes(lanes, count), target->roofline.dram_gbps));
}

double cost_switch_us(const struct target *target) {
    return target->costs.switch_us + target->costs.switch_pause_us;
}

double cost_sync_us(const struct target *target, uint64_t bytes) {
    return bytes ? target->costs.sync_us + transfer_us((double)bytes, target->costs.sync_gbps) : 0;
}

struct demand cost_sync_demand(double sync_us) {
    return (struct demand){.us = sync_us, .waiting_us = sync_us};
}

struct demand cost_copy_demand(const struct target *target, uint64_t bytes) {
    double us = transfer_us((double)bytes, target->costs.copy_gbps);
    return (struct demand){
        .us = us, .dram_us = dram_us(&target->costs, (double)bytes, (double)bytes), .waiting_us = us};
}

struct demand cost_pass_demand(const struct target *target, const uint64_t bytes[NPU_LAYOUT_COUNT],
                               double compute_us, uint64_t pieces) {
    const struct target_costs *costs = &target->costs;
    double memory_us = 0;
    double moved = 0;
    for (int layout = 0; layout < NPU_LAYOUT_COUNT; layout++) {
        memory_us += transfer_us((double)bytes[layout], costs->host_gbps[layout]);
        moved += (double)bytes[layout];
    }
    double threads = longer(1, shorter((double)pieces, costs->host_threads));
    double shared_memory_us = memory_us / shorter(threads, costs->host_memory_speedup);
    double threaded_us = costs->host_wake_us + shared_memory_us + compute_us / threads;
    bool uses_threads = threaded_us < memory_us + compute_us;
    double written = host_written_share * moved;
    return (struct demand){.us = costs->host_step_us + (uses_threads ? threaded_us : memory_us + compute_us),
                           .dram_us = dram_us(costs, moved - written, written),
                           .waiting_us = uses_threads ? shared_memory_us : memory_us};
}

static double counted_operation_ns(const struct target_costs *costs, enum host_unit_kind kind) {
    const double cycles[HOST_KIND_COUNT] = {[HOST_SIMPLE] = host_unit_cycles[UNIT_COMBINE],
                                            [HOST_FUNCTION] = host_unit_cycles[UNIT_EXP],
                                            [HOST_MAC] = host_unit_cycles[UNIT_ATTEND] / MACS_IN_ATTEND_UNIT};
    return cycles[kind] / costs->host_clock_mhz * ns_per_us;
}

double cost_host_operation_ns(const struct target *target, enum host_unit_kind kind) {
    const struct target_costs *costs = &target->costs;
    const double set_ns[HOST_KIND_COUNT] = {costs->host_simple_ns, costs->host_function_ns,
                                            costs->host_mac_ns};
    return set_ns[kind] > 0 ? set_ns[kind] : costs->host_factors[kind] * counted_operation_ns(costs, kind);
}

#define ADD_UNIT_CYCLES(id, kind) cycles[HOST_##kind] += work->units[UNIT_##id] * host_unit_cycles[UNIT_##id];

double cost_host_cycles(const struct target *target, const struct host_work *work) {
    double cycles[HOST_KIND_COUNT] = {0};
    HOST_UNITS(ADD_UNIT_CYCLES)
    double total = 0;
    for (enum host_unit_kind kind = 0; kind < HOST_KIND_COUNT; kind++)
        total += cycles[kind] *
                 (cost_host_operation_ns(target, kind) / counted_operation_ns(&target->costs, kind));
    return total;
}

struct demand cost_host_demand(const struct target *target, const struct host_work *work) {
    double compute_us = cost_host_cycles(target, work) / target->costs.host_clock_mhz;
    return cost_pass_demand(target, work->bytes, compute_us, work->pieces);
}

double cost_host_us(const struct target *target, const struct host_work *work) {
    return cost_host_demand(target, work).us;
}
