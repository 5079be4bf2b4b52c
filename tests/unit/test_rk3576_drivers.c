/* What reaches each driver of the RK3576, and what each may not be given. */
#include "tests/runtime/mock_kernel.h"
#include "tests/runtime/rk3576_sample.h"
#include "tests/runtime/status_checks.h"

#include <fcntl.h>

enum { CYCLES_IN_MS = 594000 };

static struct rk3576_plan plan;
static struct rk3576_sample sample;
static ork_device_options options;
static ork_device *device;
static ork_model *model;

static int start(void **state) {
    int failed = mock_kernel_start(state);
    plan = rk3576_sample_plan();
    options = (ork_device_options){.size = sizeof options, .path = mock_kernel_node(), .host_threads = 1};
    return failed;
}

static void close_all(void) {
    assert_ok(ork_model_free(model));
    assert_ok(ork_device_close(device));
    model = NULL;
    device = NULL;
}

static int stop(void **state) {
    close_all();
    return mock_kernel_stop(state);
}

static ork_status load_on(ork_device *on, uint64_t core_mask, ork_model **loaded) {
    rk3576_sample_make(&plan, &sample);
    ork_model_options cores = {.size = sizeof cores, .core_mask = core_mask};
    ork_status status = ork_model_load_with(on, &sample, sample.header.file_size, &cores, loaded);
    return status == ORK_OK ? rk3576_sample_set_input(*loaded, 0) : status;
}

static ork_status load(uint64_t core_mask) {
    if (!device) assert_ok(ork_device_open(&options, &device));
    assert_ok(ork_model_free(model));
    return load_on(device, core_mask, &model);
}

static void assert_jobs(uint64_t core_mask, const char *jobs) {
    assert_ok(load(core_mask));
    mock.log[0] = '\0';
    assert_ok(ork_run(model));
    assert_string_equal(mock.log, jobs);
    assert_int_equal(mock.most_in_one_window, 1);
}

static void assert_chip(const char *want) {
    const char *chip = NULL;
    assert_ok(ork_device_open(&options, &device));
    assert_ok(ork_device_chip(device, &chip));
    assert_string_equal(chip, want);
    close_all();
}

static void the_chip_comes_from_the_device_tree_or_a_request_that_is_safe(void **state) {
    (void)state;
    assert_chip("rk3576");
    mock.processor = NULL;
    assert_chip("rk3588");
    mock.major = mock.minor = 0;
    mock.npu_alias = "of:NnpuT(null)Crockchip,rk3576-rknn-core\n";
    assert_chip("rk3576");
    assert_int_equal(mock.get_params, 0);
    mock.npu_alias = NULL;
    const char *const by_number[] = {"rk3588", "rk3588", "rk3576", "unknown chip"};
    for (mock.chip_number = 0; mock.chip_number < 4; mock.chip_number++)
        assert_chip(by_number[mock.chip_number]);
}

static void a_blob_for_another_chip_is_refused(void **state) {
    (void)state;
    mock.processor = "rk3588s";
    assert_fails(
        load(0), ORK_ERROR_BLOB,
        "its target is 'rk3576', and this device is an rk3588; compile it again with --target rk3588");
    close_all();
    mock.processor = "rk3568";
    assert_fails(load(0), ORK_ERROR_BLOB, "an rk3568; libork does not drive that chip");
}

static void versions_that_lose_output_are_refused(void **state) {
    (void)state;
    for (mock.minor = 0; mock.minor < 6; mock.minor++)
        assert_fails(ork_device_open(&options, &device), ORK_ERROR_DEVICE, "before its output is written");
    mock.grace_us = "500\n";
    assert_fails(ork_device_open(&options, &device), ORK_ERROR_DEVICE, "with dpu_grace_us at 0");
    mock.major = mock.minor = 0;
    assert_fails(ork_device_open(&options, &device), ORK_ERROR_DEVICE, "rocket 0.0 can end a job");
    mock.major = 2;
    mock.grace_us = "0\n";
    assert_chip("rk3576");
    mock.major = 1;
    mock.processor = "rk3588";
    assert_chip("rk3588");
}

static void the_polling_series_gets_chains_and_the_tables_job(void **state) {
    (void)state;
    assert_jobs(0, "chain(conv0 pool conv0) job(load lookup0 int320 conv0) ; "
                   "job(float1 conv1) chain(conv1 conv1) ; ");
    assert_int_equal(mock.most_at_once, 2);
    assert_jobs(
        1, "chain(conv0 pool conv0) job(load lookup0 int320 conv0) job(float0 conv0) chain(conv0 conv0) ; ");
    assert_jobs(
        2, "chain(conv1 pool conv1) job(load lookup1 int321 conv1) job(float1 conv1) chain(conv1 conv1) ; ");
}

static void other_rockets_get_the_plain_schedule(void **state) {
    (void)state;
    const char *const unchained = "job(conv0 int320 conv0) ; job(float1 conv1 conv1) ; ";
    mock.skips_address_0 = true;
    assert_jobs(0, "chain(conv0 conv0) job(int320 conv0) ; job(float1 conv1) chain(conv1 conv1) ; ");
    close_all();
    mock.skips_address_0 = false;
    mock.batch_submit = "0\n";
    assert_jobs(0, unchained);
    close_all();
    mock.batch_submit = NULL;
    mock.major = mock.minor = 0;
    options.flags = ORK_DEVICE_ROCKET_POOLS;
    assert_jobs(0, unchained);
    plan.has_plain_schedule = false;
    assert_fails(load(0), ORK_ERROR_DEVICE, "pools on the PPU and holds no other way");
}

static void rknpu_gets_a_request_for_each_unchained_task(void **state) {
    (void)state;
    mock.driver = "rknpu";
    assert_jobs(0, "3:(conv0)(float1) 3:(int320)(conv1) ");
    assert_jobs(1, "1:(conv0) 1:(int320) 1:(float0) 1:(conv0) ");
    assert_jobs(2, "2:(conv1) 2:(int321) 2:(float1) 2:(conv1) ");
    assert_fails(load(4), ORK_ERROR_ARGUMENT, "outside the device's, 0x3");
    plan.has_plain_schedule = false;
    assert_fails(load(0), ORK_ERROR_DEVICE, "uses the NPU's table or copy and holds no other way");
    plan.task_count = TASK_POOL + 1;
    assert_jobs(0, "1:(conv0 pool) ");
    close_all();
    options.core_mask = 4;
    assert_fails(ork_device_open(&options, &device), ORK_ERROR_ARGUMENT, "none of the rk3576's 2 cores");
}

/* It then has tasks left when lane 0 has ended. */
static void lengthen_lane_1(void) {
    plan.tasks[TASK_SUMS].lane = 1;
    plan.tasks[TASK_SUMS].form.cbuf_window = 1;
}

static void rknpu_keeps_each_window_on_its_own_core(void **state) {
    (void)state;
    mock.driver = "rknpu";
    lengthen_lane_1();
    assert_jobs(0, "3:(conv0)(int321) 2:(float1) 2:(conv1) ");
}

static void a_dropped_or_stalled_job_fails_its_run_alone(void **state) {
    (void)state;
    const char *const blamed[] = {"task 0 ", "task 2 ", "task 5 ", "task 6 "};
    assert_ok(load(0));
    for (mock.dropped_job = 1; mock.dropped_job <= 4; mock.dropped_job++) {
        mock.jobs = 0;
        assert_fails(ork_run(model), ORK_ERROR_TIMEOUT, blamed[mock.dropped_job - 1]);
    }
    mock.jobs = mock.dropped_job = 0;
    mock.late_job = 2;
    assert_fails(ork_run(model), ORK_ERROR_TIMEOUT, "took as long as one that stalls");
    assert_ok(ork_run(model));

    /* A chain that reaches its sentinel has run, however long it took. */
    plan.task_count = TASK_POOL + 1;
    assert_ok(load(0));
    mock.late_job = mock.jobs + 1;
    assert_ok(ork_run(model));
}

static void a_late_job_that_can_run_again_fails_only_if_it_stalls(void **state) {
    (void)state;
    mock.skips_address_0 = true; /* So the fallback runs, which reads nothing that it writes. */
    const char *const usual = "chain(conv0 conv0) job(int320 conv0) job(float0 conv0) chain(conv0 conv0) ; ";
    assert_jobs(1, usual);
    mock.late_job = mock.jobs + 2;
    mock.log[0] = '\0';
    assert_ok(ork_run(model));
    assert_string_equal(mock.log + strlen(usual),
                        "chain(conv0 conv0) ; job(int320 conv0) ; job(float0 conv0) ; chain(conv0 conv0) ; ");
    for (int mask = 0; mask < 2; mask++) {
        assert_ok(load(mask));
        assert_ok(ork_run(model));
        mock.floats_stall = true;
        assert_fails(ork_run(model), ORK_ERROR_TIMEOUT, "task 2 ");
        mock.floats_stall = false;
        assert_ok(ork_run(model));
    }
}

static void requests_stay_far_below_the_time_of_a_stall(void **state) {
    (void)state;
    for (int i = 0; i < PLAN_TASKS; i++) plan.tasks[i].cycles = 20 * CYCLES_IN_MS;
    assert_jobs(0, "chain(conv0 conv0) ; job(float1 conv1) ; chain(pool conv0) ; chain(conv1 conv1) ; "
                   "job(load lookup0 conv0) ; job(int320 conv0) ; ");
    mock.dropped_job = mock.jobs + 3;
    assert_fails(ork_run(model), ORK_ERROR_TIMEOUT, "task 1 ");
    assert_ok(ork_run(model));
    plan.tasks[TASK_NEGATE].cycles = 90 * CYCLES_IN_MS;
    assert_fails(load(0), ORK_ERROR_DEVICE, "rocket ends a job after 125 ms");
}

/* Runs models of two devices at once, over and over. */
static void run_together(const uint64_t *core_masks, int count) {
    ork_device *devices[2];
    ork_model *models[4];
    mock.job_us = 300;
    mock.most_at_once = 0;
    for (int i = 0; i < 2; i++) assert_ok(ork_device_open(&options, &devices[i]));
    for (int i = 0; i < count; i++) assert_ok(load_on(devices[i % 2], core_masks[i], &models[i]));
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < count; i++) assert_ok(ork_start(models[i]));
        for (int i = count; i-- > 0;) assert_ok(ork_wait(models[i], 20000));
    }
    for (int i = 0; i < count; i++) assert_ok(ork_model_free(models[i]));
    for (int i = 0; i < 2; i++) assert_ok(ork_device_close(devices[i]));
    assert_int_equal(mock.most_in_one_window, 1);
}

static void no_two_jobs_share_a_window(void **state) {
    (void)state;
    lengthen_lane_1();
    for (int rknpu = 0; rknpu < 2; rknpu++) {
        mock.driver = rknpu ? "rknpu" : "rocket";
        plan.task_count = PLAN_TASKS;
        run_together((uint64_t[]){0, 1, 2, 0}, 4);
        plan.task_count = TASK_SUMS;
        run_together((uint64_t[]){0, 0, 0, 0}, 4);
        assert_int_equal(mock.most_at_once, 1);
    }
}

/* A lock of another open is as good as another process's. */
static void a_window_that_another_process_keeps_is_left_alone(void **state) {
    (void)state;
    int other = open(mock_kernel_node(), O_RDWR);
    struct flock window_1 = {.l_type = F_WRLCK, .l_start = 1, .l_len = 1};
    assert_int_equal(fcntl(other, F_OFD_SETLK, &window_1), 0);
    options.timeout_ms = 2;
    assert_ok(load(0));
    mock.log[0] = '\0';
    assert_fails(ork_run(model), ORK_ERROR_TIMEOUT, "another process keeps the NPU's CBUF window 1");
    assert_null(strchr(mock.log, '1'));
    assert_ok(load(1));
    assert_ok(ork_run(model));
    struct flock all = {.l_type = F_WRLCK};
    assert_int_equal(fcntl(other, F_OFD_GETLK, &all), 0);
    assert_int_equal(all.l_type, F_UNLCK);
    close(other);
}

static void nothing_runs_beside_an_overdue_job(void **state) {
    (void)state;
    ork_model *other;
    plan.task_count = TASK_FLOAT;
    assert_ok(load(0));
    assert_ok(load_on(device, 0, &other));
    mock.is_stuck = true;
    assert_fails(ork_run(model), ORK_ERROR_TIMEOUT, "overdue");
    assert_fails(ork_run(other), ORK_ERROR_TIMEOUT, "overdue");
    mock.is_stuck = false;
    assert_ok(ork_run(other));
    assert_int_equal(mock.most_in_one_window, 1);
    assert_ok(ork_model_free(other));
}

#define MOCKED(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        MOCKED(the_chip_comes_from_the_device_tree_or_a_request_that_is_safe),
        MOCKED(a_blob_for_another_chip_is_refused),
        MOCKED(versions_that_lose_output_are_refused),
        MOCKED(the_polling_series_gets_chains_and_the_tables_job),
        MOCKED(other_rockets_get_the_plain_schedule),
        MOCKED(rknpu_gets_a_request_for_each_unchained_task),
        MOCKED(rknpu_keeps_each_window_on_its_own_core),
        MOCKED(a_dropped_or_stalled_job_fails_its_run_alone),
        MOCKED(a_late_job_that_can_run_again_fails_only_if_it_stalls),
        MOCKED(requests_stay_far_below_the_time_of_a_stall),
        MOCKED(no_two_jobs_share_a_window),
        MOCKED(a_window_that_another_process_keeps_is_left_alone),
        MOCKED(nothing_runs_beside_an_overdue_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
