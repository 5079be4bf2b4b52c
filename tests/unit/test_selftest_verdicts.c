/* What ork-selftest says of a device that finishes its work but gets a value wrong. */
#include "lab/selftest/rk3576/cases.h"
#include "lab/selftest/rk3576/chip.h"
#include "lab/selftest/rk3588/cases.h"
#include "runtime/device.h"
#include "tests/runtime/scratch_folder.h"
#include "tests/unit/unit.h"

#include <ork/sim.h>
#include <sys/stat.h>

enum { F16_LAST_PLACE = 1, F16_TOP_OF_EXPONENT = 0x4000 };

static const struct test_case product = {.form = {.convolves = true,
                                                  .input = ORK_F16,
                                                  .output = ORK_F16,
                                                  .input_layout = NPU_LAYOUT_CUBE,
                                                  .output_layout = NPU_LAYOUT_CUBE,
                                                  .mode = NPU_MODE_STREAM},
                                         .rows = 16,
                                         .channels = 64,
                                         .filters = 32,
                                         .panel_rows = 8,
                                         .cores = 1,
                                         .tasks = 1};

/* The simulator, with bits of one buffer flipped as it is read back. */
static struct {
    const struct device_ops *sound;
    ptrdiff_t buffers_before_result;
    uint16_t bits;
    ptrdiff_t buffers_after_result; /* Which buffer, counted from the results'. */
    bool at_end;
} flaw;

static ork_status read_back(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    ork_status status = flaw.sound->from_device(device, buffer, offset, size);
    if (flaw.buffers_before_result-- == 0)
        ((uint16_t *)buffer->cpu)[flaw.at_end ? size / 2 - 1 : 0] ^= flaw.bits;
    return status;
}

static ptrdiff_t result_index(const struct target *target) {
    struct trace trace;
    assert_true(rk3588_build_case(target, &product, &trace));
    ptrdiff_t index = trace.expectations->buffer - trace.buffers;
    trace_free(&trace);
    return index;
}

/* Returns the tallies, and puts the report in `text`. */
static struct selftest run_flawed(const char *folder, uint16_t bits, char text[TRACE_MESSAGE_SIZE]) {
    struct selftest test = {.trace_folder = folder, .cores = 1, .machine = rk3588_sim_create()};
    assert_true(target_load("rk3588", &test.target, text, TRACE_MESSAGE_SIZE));
    assert_int_equal(ork_sim_open(&test.device), ORK_OK);
    flaw.sound = test.device->ops;
    flaw.buffers_before_result = result_index(&test.target) + flaw.buffers_after_result;
    flaw.bits = bits;
    struct device_ops flawed = *flaw.sound;
    flawed.from_device = read_back;
    test.device->ops = &flawed;
    test.report = fmemopen(text, TRACE_MESSAGE_SIZE, "w");
    rk3588_run_case(&test, "recorded", &product, 1);
    fclose(test.report);
    npu_sim_destroy(test.machine);
    assert_int_equal(ork_device_close(test.device), ORK_OK);
    return test;
}

static void the_same_bytes_pass(void **state) {
    char text[TRACE_MESSAGE_SIZE];
    struct selftest test = run_flawed(*state, 0, text);
    assert_string_equal(text, "recorded matmul.f16.stream 16x64x32: ok\n");
    assert_true(test.passed == 1 && !test.rounded && !test.failed && !test.saved);
}

static void another_rounding_passes_and_is_counted(void **state) {
    char text[TRACE_MESSAGE_SIZE];
    struct selftest test = run_flawed(*state, F16_LAST_PLACE, text);
    assert_string_equal(text, "recorded matmul.f16.stream 16x64x32: ok, within rounding\n");
    assert_true(test.passed == 1 && test.rounded == 1 && !test.failed && !test.saved);
}

static void one_wrong_value_fails_its_case_and_the_rest_may_go_on(void **state) {
    char text[TRACE_MESSAGE_SIZE];
    struct selftest test = run_flawed(*state, F16_TOP_OF_EXPONENT, text);
    assert_non_null(strstr(text, "16x64x32: FAILED: "));
    assert_true(!test.passed && test.failed == 1 && test.saved == 1 && !test.stopped);
}

static void a_write_outside_the_results_fails_however_small(void **state) {
    static const char *const names[] = {"'weights'", "'bias'", "'operand'", "'output'", "'fence'"};
    char text[TRACE_MESSAGE_SIZE];
    flaw.at_end = true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        flaw.buffers_after_result = (ptrdiff_t)i - 3;
        assert_int_equal(run_flawed(*state, F16_LAST_PLACE, text).failed, 1);
        assert_non_null(strstr(text, "FAILED: a stray write changed byte"));
        assert_non_null(strstr(text, names[i]));
    }
    flaw.at_end = false;
    flaw.buffers_after_result = 0;
}

static void write_below(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void settings_that_slow_a_board_are_named(void **state) {
    static const char *const files[][2] = {
        {"sys/devices/system/cpu/cpufreq/policy4/scaling_governor", "ondemand\n"},
        {"sys/devices/system/cpu/cpufreq/policy4/scaling_cur_freq", "408000\n"},
        {"sys/devices/system/cpu/cpufreq/policy4/cpuinfo_max_freq", "2256000\n"},
        {"sys/class/devfreq/fdab0000.npu/governor", "performance\n"},
        {"sys/class/devfreq/fdab0000.npu/cur_freq", "1000000000\n"},
        {"sys/class/devfreq/fdab0000.npu/max_freq", "1000000000\n"},
        {"proc/interrupts",
         " 13: 9 0 GICv3 26 Level arch_timer\n 41: 5 0 GICv3 142 Level fdab9000.iommu, fdab0000.npu\n"
         " 42: 0 7 GICv3 143 Level fdab9000.iommu, fdab0000.npu\n"},
        {"proc/irq/41/smp_affinity_list", "0-7\n"},
        {"proc/irq/42/smp_affinity_list", "6\n"}};
    for (size_t i = 0; i < COUNT_OF(files); i++) write_below(*state, files[i][0], files[i][1]);
    char text[1024];
    struct selftest test = {.report = fmemopen(text, sizeof text, "w")};
    describe_tuning(&test, *state);
    fclose(test.report);
    assert_string_equal(
        text, "CPU clock (policy4): 408 of 2256 MHz, governor ondemand\n"
              "  SLOW: this governor lowers the clock between bursts of work; set it to performance\n"
              "NPU clock (fdab0000.npu): 1000 of 1000 MHz, governor performance\n"
              "DRAM clock: this machine shows no governor for it\n"
              "NPU interrupt 41: affinity to CPUs 0-7\n"
              "  SLOW: a little core handles it; give it to one of CPUs 4 to 7\n"
              "NPU interrupt 42: affinity to CPUs 6\n");
}

static void a_supply_too_low_for_two_cores_is_named(void **state) {
    static const char *const boards[][3] = {
        {"786431991\n", "750000\n", "786 MHz\nNPU supply: 750 mV\n  RISK: "},
        {"786431991\n", "800000\n", "786 MHz\nNPU supply: 800 mV\n"},
        {"594000000\n", "750000\n", "594 MHz\nNPU supply: 750 mV\n"}};
    write_below(*state, "sys/class/regulator/regulator.1/name", "vdd_gpu_s0\n");
    write_below(*state, "sys/class/regulator/regulator.1/microvolts", "900000\n");
    write_below(*state, "sys/class/regulator/regulator.2/name", "vdd_npu_s0\n");
    for (size_t i = 0; i < COUNT_OF(boards); i++) {
        write_below(*state, "sys/kernel/debug/clk/clk_rknn_dsu0/clk_rate", boards[i][0]);
        write_below(*state, "sys/class/regulator/regulator.2/microvolts", boards[i][1]);
        char text[256];
        struct selftest test = {.report = fmemopen(text, sizeof text, "w")};
        rk3576_describe_board(&test, *state);
        fclose(test.report);
        assert_non_null(strstr(text, boards[i][2]));
        assert_int_equal(strstr(text, "RISK") != NULL, i == 0);
    }
}

static void ignore_finding(void *user, size_t job, const struct npu_finding *finding) {
    (void)user, (void)job, (void)finding;
}

/* Results that all saturated, or all rounded to one value, would agree on any device. */
static void an_rk3576s_int8_results_spread_over_their_range(void **state) {
    (void)state;
    static const struct rk3576_case_layer layers[] = {
        {RK3576_CONV, {8, 8, 32}, .filters = 32},
        {RK3576_CONV, {8, 8, 448}, 32, .y = {3, 1, 1}, .x = {3, 1, 1}},
        {RK3576_IMAGE, {16, 4, 3}, 32, .y = {3, 1, 1}, .x = {3, 1, 1}},
        {RK3576_DEPTHWISE, {8, 8, 32}, .y = {3, 1, 1}, .x = {3, 1, 1}},
        {RK3576_DEPTHWISE, {8, 8, 32}, .looks_up = true}};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        char text[TRACE_MESSAGE_SIZE];
        struct rk3576_case item = rk3576_case_of(&layers[i]);
        struct trace trace;
        assert_true(rk3576_build_case(&item, &trace));
        assert_true(trace_simulate_anew(&trace, &(struct trace_simulation){0}, text));
        size_t counts[UINT8_MAX + 1] = {0};
        size_t values = 0;
        for (size_t at = 0; at < trace.expectations->count; at++)
            values += counts[trace.expectations->buffer->bytes[at]]++ == 0;
        assert_true(values > 100);
        assert_true(counts[(uint8_t)INT8_MIN] + counts[INT8_MAX] < trace.expectations->count / 10);
        trace_free(&trace);
    }
}

static void the_saved_trace_expects_the_right_value_and_does_not_start_with_it(void **state) {
    char text[TRACE_MESSAGE_SIZE], folder[64];
    run_flawed(*state, F16_TOP_OF_EXPONENT, text);
    snprintf(folder, sizeof folder, "%s/0000", (const char *)*state);
    struct trace trace;
    assert_true(trace_load(folder, &trace, text));
    assert_false(trace_compare(&trace, text));
    struct sim_machine *machine = rk3588_sim_create();
    assert_true(trace_simulate(&trace, machine, ignore_finding, NULL, text));
    assert_true(trace_compare(&trace, text));
    npu_sim_destroy(machine);
    trace_free(&trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_same_bytes_pass),
        SCRATCH_TEST(another_rounding_passes_and_is_counted),
        SCRATCH_TEST(one_wrong_value_fails_its_case_and_the_rest_may_go_on),
        SCRATCH_TEST(a_write_outside_the_results_fails_however_small),
        SCRATCH_TEST(settings_that_slow_a_board_are_named),
        SCRATCH_TEST(a_supply_too_low_for_two_cores_is_named),
        cmocka_unit_test(an_rk3576s_int8_results_spread_over_their_range),
        SCRATCH_TEST(the_saved_trace_expects_the_right_value_and_does_not_start_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
