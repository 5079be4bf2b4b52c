/* The cost model's constants, as this device shows them. Each comes from the best of several rounds by the
 * wall clock, less the time of a submit that does next to nothing. No request tells the clock, so a constant
 * that counts cycles is given with the clock in it. */
#include "lab/selftest/rk3576/cases.h"
#include "npu/rk3576/limits.h"
#include "runtime/device.h"

enum { ROUNDS = 5, MANY = 64, READ_CHANNELS = 2048 };

static const struct rk3576_case_layer reading = {
    RK3576_CONV, {1, 1, READ_CHANNELS}, .filters = RK3576_MOST_CONV_FILTERS};
static const double read_bytes = (double)READ_CHANNELS * RK3576_MOST_CONV_FILTERS;

static double time_us(struct selftest *test, struct rk3576_case_layer layer, int repeats) {
    struct rk3576_case item = rk3576_case_of(&layer);
    item.repeats = repeats;
    return rk3576_run_case(test, "measure", item, ROUNDS);
}

static struct rk3576_case_layer product(enum rk3576_kind kind, int64_t rows, int64_t channels, int filters) {
    return (struct rk3576_case_layer){kind, {1, rows, channels}, .filters = filters};
}

static double measure_overheads(struct selftest *test) {
    const struct target_costs *costs = &test->target.costs;
    enum npu_driver driver = test->device && runs_on_rocket(test) ? NPU_DRIVER_ROCKET : NPU_DRIVER_RKNPU;
    struct rk3576_case_layer least = product(RK3576_CONV, 1, 32, 32);
    double submit_us = time_us(test, least, 1);
    say_figure(test, "submit_us", submit_us, costs->submit_us[driver]);
    double chained_us = (time_us(test, least, 1 + MANY) - submit_us) / MANY;
    if (test->device && !test->device->starts_each_task)
        say_figure(test, "task_us", chained_us, costs->task_us);
    double apart_us = (time_us(test, product(RK3576_INT32, 1, 32, 32), 1 + MANY) - submit_us) / MANY;
    say_figure(test, "task_us + launch_us", apart_us, costs->task_us + costs->launch_us[driver]);
    /* A load and its user are each started by the driver. */
    least.looks_up = true;
    say_figure(test, "table_us", (time_us(test, least, MANY) - submit_us + apart_us) / MANY - 2 * apart_us,
               costs->table_us);
    return submit_us;
}

static void measure_macs(struct selftest *test, double submit_us) {
    const struct target_costs *costs = &test->target.costs;
    const struct rk3576_case_layer layers[] = {
        {RK3576_CONV, {32, 32, 128}, 128, .y = {3, 1, 1}, .x = {3, 1, 1}},
        product(RK3576_FLOAT, 256, 512, 1024)};
    for (const struct rk3576_case_layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        int64_t taps = max_i64((int64_t)layer->y.size * layer->x.size, 1);
        double macs = (double)(layer->input.width * layer->input.height * layer->input.channels * taps *
                               layer->filters);
        int peak = test->target.types[layer->kind == RK3576_CONV ? ORK_I8 : ORK_F16].macs_per_cycle;
        say_figure(test, "mac_efficiency x clock_mhz", macs / peak / (time_us(test, *layer, 1) - submit_us),
                   costs->mac_efficiency * costs->clock_mhz);
    }
}

static void measure_memory(struct selftest *test, double submit_us) {
    enum { SUMS = 1 << 19, NARROW = 4096, WIDE = RK3576_MOST_FILTERS };
    const struct target_costs *costs = &test->target.costs;
    say_figure(test, "read_bytes_per_cycle x clock_mhz", read_bytes / (time_us(test, reading, 1) - submit_us),
               costs->read_bytes_per_cycle * costs->clock_mhz);
    double narrow_us = time_us(test, product(RK3576_FLOAT, SUMS / NARROW, 32, NARROW), 1) - submit_us;
    say_figure(test, "write_bytes_per_cycle x clock_mhz", SUMS * sizeof(float) / narrow_us,
               costs->write_bytes_per_cycle * costs->clock_mhz);
    double wide_us = time_us(test, product(RK3576_FLOAT, SUMS / WIDE, 32, WIDE), 1) - submit_us;
    say_figure(test, "row_penalty",
               (wide_us / narrow_us - 1) / (WIDE * sizeof(float) / costs->free_row_bytes - 1),
               costs->row_penalty);
}

/* So few channels that the array and the memory wait for these blocks. */
static void measure_blocks(struct selftest *test, double submit_us) {
    enum { SIDE = 32, FILTERS = 512, POOLED_CHANNELS = 512, OPEN_WINDOWS = 3 };
    const struct target_costs *costs = &test->target.costs;
    const double values = SIDE * SIDE * FILTERS;
    struct rk3576_case_layer layer = {RK3576_CONV, {SIDE, SIDE, 32}, .filters = FILTERS};
    say_figure(test, "dpu_values_per_cycle x clock_mhz", values / (time_us(test, layer, 1) - submit_us),
               costs->dpu_values_per_cycle * costs->clock_mhz);
    layer.looks_up = true;
    say_figure(test, "table_values_per_cycle x clock_mhz", values / (time_us(test, layer, 1) - submit_us),
               costs->table_values_per_cycle * costs->clock_mhz);
    const double atoms = (double)SIDE * SIDE * POOLED_CHANNELS / NPU_ATOM_BYTES * OPEN_WINDOWS;
    layer = (struct rk3576_case_layer){
        RK3576_MAX_POOL, {SIDE, SIDE, POOLED_CHANNELS}, .y = {OPEN_WINDOWS, 1, 1}, .x = {OPEN_WINDOWS, 1, 1}};
    say_figure(test, "clock_mhz / pool_cycles", atoms / (time_us(test, layer, 1) - submit_us),
               costs->clock_mhz / costs->pool_cycles);
}

double rk3576_run_measurements(struct selftest *test) {
    double submit_us = measure_overheads(test);
    measure_macs(test, submit_us);
    measure_memory(test, submit_us);
    measure_blocks(test, submit_us);
    measure_syncs(test);
    measure_host(test);
    return submit_us;
}

void rk3576_measure_both_cores(struct selftest *test, double submit_us) {
    struct rk3576_case item = rk3576_case_of(&reading);
    item.cores = RK3576_CBUF_WINDOWS;
    double us = rk3576_run_case(test, "cores", item, ROUNDS) - submit_us;
    say_figure(test, "dram_gbps", item.cores * read_bytes / 1e3 / us, test->target.costs.dram_gbps);
}
