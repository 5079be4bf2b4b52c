/* What the executor asks of a device: syncs, lists, overlap, stepping, and what it says when the device
 * fails. */
#include "npu/rk3588/task.h"
#include "runtime/load.h"
#include "runtime/model.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_checks.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

static struct sample sample;
static struct idle_device device;
static ork_model *model;

static int start(void **state) {
    (void)state;
    sample_make(&sample);
    return 0;
}

static int stop(void **state) {
    (void)state;
    ork_model_free(model);
    model = NULL;
    return 0;
}

static void load(bool ranged_sync, bool step) {
    stop(NULL);
    idle_device_init(&device, ranged_sync);
    repair_checksums(&sample, sizeof sample);
    struct blob_source source = {.bytes = (uint8_t *)&sample, .size = sizeof sample};
    assert_ok(model_load(&device.base, &source, (struct load_options){.step = step}, &model));
    device.logging = true;
}

static void assert_run_logs(int rows, const char *log) {
    device.log[0] = '\0';
    assert_ok(sample_run(model, rows, 0, 0));
    assert_string_equal(device.log, log);
}

static void syncs_cover_just_what_the_tasks_exchange(void **state) {
    (void)state;
    load(true, false);
    assert_run_logs(3, "clean 0+256 run invalidate 0+512 ");
    assert_run_logs(8, "clean 0+512 run invalidate 0+1024 ");
    load(false, false);
    assert_run_logs(3, "clean 0+512 run invalidate 0+1024 ");
}

static void near_ranges_share_a_sync_and_far_ones_do_not(void **state) {
    (void)state;
    sample.arenas[IN_TO_NPU].size = sample.arenas[IN_FROM_NPU].size = 1 << 20;
    sample_set_field(&sample, 2, CNA_FEATURE_BASE_ADDR, 4096);
    sample_set_field(&sample, 2, DPU_DST_BASE_ADDR, 500000);
    load(true, false);
    assert_run_logs(4, "clean 0+4352 run invalidate 0+448 invalidate 500000+448 ");
    load(false, false);
    assert_run_logs(4, "clean 0+1048576 run invalidate 0+1048576 ");
}

static struct rk3588_task decode(const struct device_submit *submit, uint32_t lane, uint32_t index) {
    const struct device_task *task = &submit->lanes[lane].tasks[index];
    struct rk3588_task decoded;
    assert_int_equal(task->offset % NPU_ATOM_BYTES, 0);
    rk3588_decode((const uint64_t *)(submit->commands->cpu + task->offset), task->word_count, NULL, &decoded);
    assert_int_equal(decoded.word_count, task->word_count);
    return decoded;
}

static void a_clone_shares_the_weights_and_relocates_the_rest(void **state) {
    (void)state;
    load(true, false);
    ork_model *clone;
    assert_ok(ork_model_clone(model, &clone));
    assert_int_equal(device.buffers, 1 + 2 * 3);
    const struct device_submit *ours = model->prepared.submits, *theirs = clone->prepared.submits;
    assert_true(ours->pingpong && ours->lane_count == 2 && ours->read_count == 2 && ours->written_count == 1);
    assert_ptr_equal(ours->read[0], theirs->read[0]);
    assert_ptr_not_equal(ours->written[0], theirs->written[0]);
    struct rk3588_task task = decode(theirs, 1, 0);
    assert_int_equal(task.regs.value[REG_CNA_DCOMP_ADDR0], ours->read[0]->address + 2048);
    assert_int_equal(task.regs.value[REG_CNA_FEATURE_DATA_ADDR], theirs->read[1]->address);
    assert_int_equal(task.regs.value[REG_DPU_DST_BASE_ADDR], theirs->written[0]->address + 64);
    ork_model_free(clone);
}

static void a_buffer_that_is_read_and_written_is_listed_once(void **state) {
    (void)state;
    sample.relocations[2 * SAMPLE_TASK_RELOCATIONS].arena = IN_FROM_NPU;
    /* Past what the other lane writes. */
    sample.arenas[IN_FROM_NPU].size = 2048;
    sample_set_field(&sample, 2, CNA_FEATURE_BASE_ADDR, 1024);
    load(true, false);
    assert_true(model->prepared.submits->read_count == 2 && model->prepared.submits->written_count == 1);
}

static void a_skipped_submit_still_runs_the_steps_that_overlap_it(void **state) {
    (void)state;
    sample.steps[AT_SUBMIT].guard = sample.steps[AT_COPY_SEEN].guard;
    sample.steps[AT_SUBMIT].guard.low = 1;
    load(true, false);
    assert_run_logs(1, "");
    assert_true(model->stats.submits == 0 && model->stats.host_steps == SAMPLE_STEPS - 1);
}

enum { SECOND_SUBMIT = SAMPLE_STEPS + AT_SUBMIT, PATIENCE_MS = 20000, GLANCE_MS = 20 };

/* Holds the first submit back until the caller has got somewhere, or for `ms`. */
struct holdup {
    bool (*has_got_there)(void);
    int ms;
    bool got_there;
    ork_status status; /* Of the first submit. */
    int submits;
    pthread_t thread;
};

static ork_status hold_up(struct idle_device *idle, const struct device_submit *submit,
                          struct device_failure *failure) {
    (void)submit, (void)failure;
    struct holdup *holdup = idle->user;
    if (holdup->submits++) return ORK_OK;
    for (int ms = 0; ms < holdup->ms && !holdup->has_got_there(); ms++) usleep(1000);
    holdup->got_there = holdup->has_got_there();
    holdup->thread = pthread_self();
    return holdup->status == ORK_OK ? ORK_OK : ork_fail(holdup->status, "held up");
}

static ork_status run_held_up(struct holdup *holdup, int position) {
    device.logging = false;
    device.on_run = hold_up;
    device.user = holdup;
    ork_status status = sample_run(model, 1, position, 0);
    device.on_run = NULL;
    device.user = NULL;
    return status;
}

/* The state is host memory, which a real device would never look at. */
__attribute__((no_sanitize("thread"))) static bool has_stored(void) {
    return *(const volatile uint16_t *)model->arenas[IN_STATE].buffer.cpu != 0;
}

static bool has_queued_two(void) {
    pthread_mutex_lock(&model->queue.lock);
    size_t count = model->queue.count;
    pthread_mutex_unlock(&model->queue.lock);
    return count == 2;
}

static void host_steps_overlap_a_submit(void **state) {
    (void)state;
    for (int ranged = 0; ranged < 2; ranged++) {
        struct holdup holdup = {.has_got_there = has_stored, .ms = PATIENCE_MS};
        load(ranged, false);
        assert_ok(run_held_up(&holdup, 0));
        assert_true(holdup.got_there);
        assert_int_equal(model->stats.host_steps, SAMPLE_STEPS - 1);
    }
}

static void whole_buffer_syncs_keep_the_host_out_of_the_npus_arenas(void **state) {
    (void)state;
    /* The overlapping step's guard lies beside what the submit writes. */
    sample.steps[AT_STORE].guard = (struct blob_guard){.arena = IN_FROM_NPU, .offset = 512};
    struct holdup holdup = {.has_got_there = has_stored, .ms = GLANCE_MS};
    load(false, false);
    assert_ok(run_held_up(&holdup, 0));
    assert_true(!holdup.got_there && has_stored());
}

static void a_submit_follows_host_steps_that_proved_brief(void **state) {
    (void)state;
    struct holdup holdup = {.has_got_there = has_stored};
    load(true, false);
    model->work_ns[AT_STORE] = 1;
    assert_ok(run_held_up(&holdup, 0));
    assert_true(holdup.got_there && pthread_equal(holdup.thread, pthread_self()));
}

static void a_submit_that_is_waited_for_at_once_needs_no_thread(void **state) {
    (void)state;
    struct holdup holdup = {.has_got_there = has_stored};
    sample_forbid_overlap(&sample);
    load(true, false);
    assert_ok(run_held_up(&holdup, 0));
    assert_true(!holdup.got_there && pthread_equal(holdup.thread, pthread_self()));
    assert_false(model->queue.handoff.started);
}

/* Makes a schedule of two submits, in which only the last copy out waits for either. */
static void put_two_submits_in_a_row(void) {
    struct blob_step *second = sample.steps + SAMPLE_STEPS;
    sample_join_schedules(&sample);
    sample.steps[AT_COPY_OUT] = sample.steps[AT_CHECK];
    sample.steps[AT_COPY_SEEN] = sample.steps[AT_CHECK];
    second[AT_CHECK] = sample.steps[AT_CHECK];
    second[AT_COPY_IN] = sample.steps[AT_CHECK];
    second[AT_STORE].waits_for = BLOB_NONE;
}

static void a_submit_is_queued_behind_one_that_runs(void **state) {
    (void)state;
    struct holdup holdup = {.has_got_there = has_queued_two, .ms = PATIENCE_MS};
    put_two_submits_in_a_row();
    load(true, false);
    assert_ok(run_held_up(&holdup, 0));
    assert_true(holdup.got_there);
    assert_true(holdup.submits == 2 && model->stats.submits == 2);
}

static void a_guard_that_the_npu_writes_waits_for_the_queue(void **state) {
    (void)state;
    struct holdup holdup = {.has_got_there = has_queued_two, .ms = GLANCE_MS};
    put_two_submits_in_a_row();
    sample.steps[SECOND_SUBMIT].guard = (struct blob_guard){.arena = IN_FROM_NPU};
    load(true, false);
    assert_ok(run_held_up(&holdup, 0));
    assert_true(!holdup.got_there && holdup.submits == 2);
}

static void a_wait_for_a_skipped_submit_covers_those_before_it(void **state) {
    (void)state;
    put_two_submits_in_a_row();
    sample.steps[SECOND_SUBMIT].guard = sample.steps[SAMPLE_STEPS + AT_COPY_SEEN].guard;
    sample.steps[SECOND_SUBMIT].guard.low = 1;
    sample.steps[SAMPLE_STEPS + AT_COPY_SEEN] = sample.steps[AT_CHECK];
    load(true, false);
    device.logging = false;
    /* The invalidate fails, so the steps after the wait must not run. */
    device.failing_call = device.calls + 3;
    assert_fails(sample_run(model, 1, 0, 0), ORK_ERROR_DEVICE, "step 2 ");
    assert_int_equal(model->stats.host_steps, SAMPLE_STEPS + AT_COPY_OUT - 2);
}

static void no_submit_runs_after_one_that_failed(void **state) {
    (void)state;
    struct holdup holdup = {.has_got_there = has_queued_two, .ms = PATIENCE_MS, .status = ORK_ERROR_TIMEOUT};
    put_two_submits_in_a_row();
    load(true, false);
    assert_fails(run_held_up(&holdup, 0), ORK_ERROR_TIMEOUT, "step 2, task 0");
    assert_non_null(strstr(ork_error_message(), "held up"));
    assert_true(holdup.got_there && holdup.submits == 1);
    assert_ok(ork_run(model));
    assert_int_equal(model->stats.submits, 2);
}

static void a_submits_error_comes_before_a_later_host_steps(void **state) {
    (void)state;
    struct holdup holdup = {.has_got_there = has_stored, .ms = GLANCE_MS, .status = ORK_ERROR_DEVICE};
    sample.steps[AT_STORE].host_call = sample.steps[AT_CHECK].host_call;
    sample.steps[AT_CHECK].guard = sample.steps[AT_COPY_SEEN].guard;
    load(true, false);
    assert_fails(run_held_up(&holdup, 100), ORK_ERROR_DEVICE, "held up");
}

static ork_status note_lanes(struct idle_device *idle, const struct device_submit *submit,
                             struct device_failure *failure) {
    (void)failure;
    *(struct device_submit *)idle->user = *submit;
    return ORK_OK;
}

static void a_submit_runs_only_the_tasks_that_its_position_has_reached(void **state) {
    (void)state;
    static struct device_submit seen;
    sample.steps[AT_SUBMIT].guard = sample.steps[AT_COPY_SEEN].guard;
    sample.tasks[1].least_position = 5;
    sample.tasks[1].flags = TASK_MAY_START_JOB;
    sample_set_field(&sample, 1, CNA_DATA_REUSE, 0);
    for (int stepping = 0; stepping < 2; stepping++) {
        load(true, stepping);
        device.on_run = note_lanes;
        device.user = &seen;
        assert_ok(sample_run(model, 1, 5, 0));
        ork_run_stats whole = model->stats;
        assert_true(whole.tasks == 3 && seen.skipped[0] == 0);
        assert_ok(sample_run(model, 1, 4, 0));
        assert_true(model->stats.tasks == 2 && model->stats.macs < whole.macs);
        assert_int_equal(model->stats.submits, stepping ? 2 : 1);
        assert_true(seen.lanes[0].count == 1 && seen.skipped[0] == !stepping);
    }
}

static void load_without_blocking(void) {
    stop(NULL);
    idle_device_init(&device, false);
    idle_device_stop_blocking(&device);
    assert_ok(sample_load(&device.base, &sample, &model));
    device.logging = true;
}

static void a_submit_that_fails_is_not_waited_for(void **state) {
    (void)state;
    load_without_blocking();
    device.failing_call = device.calls + 2;
    assert_fails(sample_run(model, 1, 0, 0), ORK_ERROR_DEVICE, "step 2, task 0");
    assert_string_equal(device.log, "clean 0+512 ");
}

static void a_failing_host_step_waits_for_the_submit(void **state) {
    (void)state;
    sample.steps[AT_STORE].host_call = sample.steps[AT_CHECK].host_call;
    sample.steps[AT_CHECK].guard = sample.steps[AT_COPY_SEEN].guard;
    load(true, false);
    assert_fails(sample_run(model, 1, 100, 0), ORK_ERROR_RANGE, "step 3 (sample.ork:5): ");
    assert_string_equal(device.log, "clean 0+256 run ");
    assert_run_logs(1, "clean 0+256 run invalidate 0+512 ");
}

static ork_status time_out(struct idle_device *idle, const struct device_submit *submit,
                           struct device_failure *failure) {
    (void)submit;
    *failure = *(const struct device_failure *)idle->user;
    return ork_fail(ORK_ERROR_TIMEOUT, "too slow");
}

static void a_timeout_names_the_step_task_and_line(void **state) {
    (void)state;
    for (int ranged = 0; ranged < 2; ranged++) {
        struct device_failure failure = {.lane = 1, .task = 0, .exact = true};
        load(ranged, false);
        device.on_run = time_out;
        device.user = &failure;
        assert_fails(sample_run(model, 8, 0, 0), ORK_ERROR_TIMEOUT,
                     "step 8, task 2 (sample.ork:17, matmul.f16.stream): too slow");
        assert_false(sample_y_is_right(model, 8, 0));
        failure = (struct device_failure){.lane = 0, .task = 1};
        assert_fails(sample_run(model, 1, 0, 0), ORK_ERROR_TIMEOUT,
                     "step 2, task 1 (sample.ork:17, matmul.f16.stream), or another task of that step");
        device.on_run = NULL;
        assert_ok(ork_run(model));
    }
}

static ork_status fail_once_seen(void *entered, uint32_t step) {
    sem_post(entered);
    return ork_fail(ORK_ERROR_DEVICE, "step %u, from the other thread", step);
}

static void the_handoff_threads_error_becomes_the_callers(void **state) {
    (void)state;
    sem_t entered;
    sem_init(&entered, 0, 0);
    struct submit_queue queue;
    assert_ok(queue_open(&queue, 2, fail_once_seen, &entered));
    assert_ok(queue_start_thread(&queue, 0));
    queue_add(&queue, 7);
    queue_add(&queue, 8);
    queue_wake(&queue);
    sem_wait(&entered);
    assert_fails(queue_wait(&queue, 1), ORK_ERROR_DEVICE, "step 7, from the other thread");
    assert_fails(queue_empty(&queue), ORK_ERROR_DEVICE, "step 7, from the other thread");
    assert_ok(queue_empty(&queue));
    queue_close(&queue);
    sem_destroy(&entered);
}

static void stepping_submits_each_task_alone_without_reuse(void **state) {
    (void)state;
    load(true, false);
    struct rk3588_task task = decode(model->prepared.submits, 0, 1);
    assert_true(rk3588_get(&task.regs, CNA_DATA_REUSE));
    load(true, true);
    task = decode(&model->prepared.submits[1], 0, 0);
    assert_true(!rk3588_get(&task.regs, CNA_DATA_REUSE) && task.next_words == 0);
    assert_run_logs(1, "clean 0+256 run run run invalidate 0+512 ");
    device.failing_call = device.calls + 3;
    assert_fails(ork_run(model), ORK_ERROR_DEVICE,
                 "step 2, task 1 (sample.ork:17, matmul.f16.stream): failed");
}

static int threads_held_to(int cpu) {
    DIR *folder = opendir("/proc/self/task");
    assert_non_null(folder);
    int count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        cpu_set_t cpus;
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread && sched_getaffinity(thread, sizeof cpus, &cpus) == 0)
            count += CPU_COUNT(&cpus) == 1 && CPU_ISSET(cpu, &cpus);
    }
    if (folder) closedir(folder);
    return count;
}

static void host_cpus_holds_the_pool_and_the_submitting_thread(void **state) {
    (void)state;
    int cpu = sched_getcpu(), before = threads_held_to(cpu);
    if (cpu < 0 || cpu >= 64) skip();
    idle_device_init(&device, true);
    device.base.options.host_threads = 2;
    device.base.options.host_cpus = UINT64_C(1) << (cpu & 63);
    repair_checksums(&sample, sizeof sample);
    assert_ok(ork_model_load(&device.base, &sample, sizeof sample, &model));
    assert_int_equal(threads_held_to(cpu) - before, 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(syncs_cover_just_what_the_tasks_exchange),
        TEST(near_ranges_share_a_sync_and_far_ones_do_not),
        TEST(a_clone_shares_the_weights_and_relocates_the_rest),
        TEST(a_buffer_that_is_read_and_written_is_listed_once),
        TEST(a_skipped_submit_still_runs_the_steps_that_overlap_it),
        TEST(host_cpus_holds_the_pool_and_the_submitting_thread),
        TEST(host_steps_overlap_a_submit),
        TEST(whole_buffer_syncs_keep_the_host_out_of_the_npus_arenas),
        TEST(a_submit_follows_host_steps_that_proved_brief),
        TEST(a_submit_that_is_waited_for_at_once_needs_no_thread),
        TEST(a_submit_is_queued_behind_one_that_runs),
        TEST(a_guard_that_the_npu_writes_waits_for_the_queue),
        TEST(a_wait_for_a_skipped_submit_covers_those_before_it),
        TEST(no_submit_runs_after_one_that_failed),
        TEST(a_submits_error_comes_before_a_later_host_steps),
        TEST(a_submit_that_fails_is_not_waited_for),
        TEST(a_failing_host_step_waits_for_the_submit),
        TEST(a_timeout_names_the_step_task_and_line),
        TEST(the_handoff_threads_error_becomes_the_callers),
        TEST(a_submit_runs_only_the_tasks_that_its_position_has_reached),
        TEST(stepping_submits_each_task_alone_without_reuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
