/* The cost model's constants, as this device shows them. Each comes from the best of several rounds by the
 * wall clock, less the time of a submit that does next to nothing. */
#include "lab/selftest/rk3588/cases.h"
#include "runtime/device.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 5, MANY = 64 };

static struct test_case product(ork_type input, int64_t rows, int64_t channels, int64_t filters, int tasks) {
    ork_type output = input == ORK_I8 ? ORK_I32 : input == ORK_I4 ? ORK_I16 : input;
    return (struct test_case){
        .form = {true, input, output, NPU_LAYOUT_CUBE, NPU_LAYOUT_CUBE, .mode = NPU_MODE_STREAM},
        .rows = rows,
        .channels = channels,
        .filters = filters,
        .cores = 1,
        .tasks = tasks};
}

/* NaN if the case did not run, which carries through to each figure that needs it. */
static double time_us(struct selftest *test, struct test_case item) {
    double us = rk3588_run_case(test, "measure", &item, ROUNDS);
    return us > 0 ? us : NAN;
}

static double measure_overheads(struct selftest *test) {
    const struct target_costs *costs = &test->target.costs;
    enum npu_driver driver =
        test->device && strcmp(test->device->ops->name, "rocket") == 0 ? NPU_DRIVER_ROCKET : NPU_DRIVER_RKNPU;
    double submit_us = time_us(test, product(ORK_F16, 4, 32, 16, 1));
    say_figure(test, "submit_us", submit_us, costs->submit_us[driver]);
    double chain_us = time_us(test, product(ORK_F16, 4, 32, 16, 1 + MANY));
    say_figure(test, "task_us + launch_us", (chain_us - submit_us) / MANY,
               costs->task_us + costs->launch_us[driver]);
    struct test_case loading = product(ORK_F16, 4, 32, 16, 1 + MANY);
    loading.form.features = FORM_TABLE;
    loading.reloads_table = true;
    say_figure(test, "table_us", (time_us(test, loading) - chain_us) / (1 + MANY), costs->table_us);
    return submit_us;
}

/* Returns the rate for int8, in MACs a microsecond. */
static double measure_macs(struct selftest *test, double submit_us) {
    enum { ROWS = 256, CHANNELS = 512, FILTERS = 1024, TASKS = 2 };
    static const ork_type types[] = {ORK_F16, ORK_I8, ORK_I4};
    const struct target_costs *costs = &test->target.costs;
    double int8_rate = NAN;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int64_t channels = CHANNELS * 16 / type_bits(types[i]);
        double us = time_us(test, product(types[i], ROWS, channels, FILTERS, TASKS)) - submit_us;
        double rate = (double)channels * ROWS * FILTERS * TASKS / us;
        say_figure(test, "mac_efficiency x clock_mhz", rate / test->target.types[types[i]].macs_per_cycle,
                   costs->mac_efficiency * costs->clock_mhz);
        if (types[i] == ORK_I8) int8_rate = rate;
    }
    return int8_rate;
}

static void measure_memory(struct selftest *test, double submit_us, double mac_rate) {
    enum {
        READ_CHANNELS = 2048,
        READ_FILTERS = 4096,
        FEW_FILTERS = 32,
        BUSY_ROWS = 48,
        WRITTEN_ROWS = 128,
        WRITTEN_FILTERS = 8160
    };
    const struct target_costs *costs = &test->target.costs;
    struct test_case reading = product(ORK_I8, 1, READ_CHANNELS, READ_FILTERS, 1);
    struct test_case writing = product(ORK_I8, WRITTEN_ROWS, 32, WRITTEN_FILTERS, 1);
    const double read_kb = READ_CHANNELS * READ_FILTERS / 1e3, row_bytes = WRITTEN_FILTERS * 4.0;
    double read_us = time_us(test, reading) - submit_us;
    say_figure(test, "read_gbps", read_kb / read_us, costs->read_gbps);
    double cube_us = time_us(test, writing) - submit_us;
    say_figure(test, "write_gbps", WRITTEN_ROWS * row_bytes / 1e3 / cube_us, costs->write_gbps);
    /* So few filters that the time is nearly all for the rows. */
    const double rows_kb = WRITTEN_ROWS * READ_CHANNELS / 1e3;
    double rows_us =
        time_us(test, product(ORK_I8, WRITTEN_ROWS, READ_CHANNELS, FEW_FILTERS, MANY)) - submit_us;
    double fetch_us = rows_us / MANY - rows_kb * 1e3 * FEW_FILTERS / mac_rate;
    say_figure(test, "feature_gbps", rows_kb / fetch_us, costs->feature_gbps);
    /* The same weights with more rows, whose MACs would still fit in the time of the reading. */
    double busy_us = time_us(test, product(ORK_I8, BUSY_ROWS, READ_CHANNELS, READ_FILTERS, 1)) - submit_us;
    double stream_us = read_us + cube_us * BUSY_ROWS * READ_FILTERS / (WRITTEN_ROWS * WRITTEN_FILTERS);
    double mac_us = BUSY_ROWS * read_kb * 1e3 / mac_rate;
    double unhidden_us = busy_us - fetch_us * BUSY_ROWS / WRITTEN_ROWS - stream_us;
    say_figure(test, "unhidden_share", unhidden_us * stream_us / (mac_us * mac_us), costs->unhidden_share);
    writing.form.input_layout = writing.form.output_layout = NPU_LAYOUT_ROWS;
    double slowdown = (time_us(test, writing) - submit_us) / cube_us;
    say_figure(test, "row_penalty", (slowdown - 1) / (row_bytes / costs->free_row_bytes - 1),
               costs->row_penalty);
    reading.cores = test->cores;
    if (test->cores > 1)
        say_figure(test, "dram_gbps", test->cores * read_kb / (time_us(test, reading) - submit_us),
                   costs->dram_gbps);
}

void rk3588_run_measurements(struct selftest *test) {
    double submit_us = measure_overheads(test);
    measure_memory(test, submit_us, measure_macs(test, submit_us));
    measure_syncs(test);
    measure_host(test);
}
