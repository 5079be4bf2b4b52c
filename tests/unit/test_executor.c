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

/* The state is host memory, which a real device would never look at. */
__attribute__((no_sanitize("thread"))) static ork_status watch_the_store(struct idle_device *idle,
                                                                         const struct device_submit *submit,
                                                                         struct device_failure *failure) {
    (void)submit, (void)failure;
    const volatile uint16_t *cache = (const uint16_t *)model->arenas[IN_STATE].buffer.cpu;
    for (int tries = idle->base.ranged_sync ? 20000 : 20; tries > 0 && !*cache; tries--) usleep(1000);
    *(bool *)idle->user = *cache != 0;
    return ORK_OK;
}

static void host_steps_overlap_a_submit_only_with_ranged_syncs(void **state) {
    (void)state;
    for (int ranged = 0; ranged < 2; ranged++) {
        bool stored_meanwhile = !ranged;
        load(ranged, false);
        device.on_run = watch_the_store;
        device.user = &stored_meanwhile;
        assert_ok(sample_run(model, 1, 0, 0));
        assert_int_equal(stored_meanwhile, ranged);
        assert_int_equal(model->stats.host_steps, SAMPLE_STEPS - 1);
    }
}

static void host_steps_that_proved_brief_follow_their_submit(void **state) {
    (void)state;
    bool stored_meanwhile = true;
    load(true, false);
    model->prepared.steps[AT_SUBMIT].overlap_was_brief = true;
    device.base.ranged_sync = false; /* Only so that the watcher soon gives up. */
    device.on_run = watch_the_store;
    device.user = &stored_meanwhile;
    assert_ok(sample_run(model, 1, 0, 0));
    assert_false(stored_meanwhile);
    assert_int_equal(model->stats.host_steps, SAMPLE_STEPS - 1);
}

static void load_without_blocking(void) {
    stop(NULL);
    idle_device_init(&device, false);
    idle_device_stop_blocking(&device);
    assert_ok(sample_load(&device.base, &sample, &model));
    device.logging = true;
}

struct wait_witness {
    pthread_t thread;
    uint64_t host_steps;
};

static ork_status witness_the_wait(struct idle_device *idle, const struct device_submit *submit,
                                   struct device_failure *failure) {
    (void)submit, (void)failure;
    *(struct wait_witness *)idle->user = (struct wait_witness){pthread_self(), model->stats.host_steps};
    return ORK_OK;
}

/* Returns how many host steps ran before the wait, which must be on this thread. */
static uint64_t host_steps_before_the_wait(void) {
    struct wait_witness witness = {0};
    device.on_run = witness_the_wait;
    device.user = &witness;
    ork_status status = sample_run(model, 1, 0, 0);
    device.user = NULL;
    assert_ok(status);
    assert_true(pthread_equal(witness.thread, pthread_self()));
    assert_false(model->queue.handoff.started);
    return witness.host_steps;
}

static void a_submit_that_is_waited_for_at_once_needs_no_thread(void **state) {
    (void)state;
    sample_forbid_overlap(&sample);
    load(true, false);
    assert_int_equal(host_steps_before_the_wait(), 2);
}

static void a_driver_that_queues_overlaps_without_a_thread(void **state) {
    (void)state;
    load_without_blocking();
    assert_int_equal(host_steps_before_the_wait(), 3);
    assert_string_equal(device.log, "clean 0+512 submit run invalidate 0+1024 ");
    assert_int_equal(host_steps_before_the_wait(), 3); /* However brief the step was. */
}

static ork_status count_host_steps(struct idle_device *idle, const struct device_submit *submit,
                                   struct device_failure *failure) {
    (void)submit, (void)failure;
    uint64_t **next = idle->user;
    **next = model->stats.host_steps;
    ++*next;
    return ORK_OK;
}

static void assert_host_steps_before_the_waits(uint64_t first, uint64_t second) {
    uint64_t counts[SAMPLE_SCHEDULES] = {0};
    uint64_t *next = counts;
    load_without_blocking();
    device.base.ranged_sync = true;
    device.on_run = count_host_steps;
    device.user = &next;
    ork_status status = sample_run(model, 1, 0, 0);
    device.user = NULL;
    assert_ok(status);
    assert_int_equal(counts[0], first);
    assert_int_equal(counts[1], second);
}

static void a_submit_stays_in_flight_until_it_is_waited_for(void **state) {
    (void)state;
    struct blob_step *first = sample.steps;
    struct blob_step *second = sample.steps + SAMPLE_STEPS;
    sample_join_schedules(&sample);
    assert_host_steps_before_the_waits(3, 8);
    /* A wait for the first submit leaves the second in flight. */
    second[AT_STORE].waits_for = AT_SUBMIT;
    assert_host_steps_before_the_waits(3, 8);
    /* A submit that no step waits for ends before the next one starts, or the run ends. */
    first[AT_COPY_OUT] = first[AT_CHECK];
    second[AT_COPY_IN] = second[AT_CHECK];
    second[AT_COPY_OUT] = second[AT_CHECK];
    assert_host_steps_before_the_waits(7, 10);
}

static void whole_buffer_syncs_keep_the_host_out_of_the_npus_arenas(void **state) {
    (void)state;
    /* The overlapping step's guard lies beside what the submit writes. */
    sample.steps[AT_STORE].guard = (struct blob_guard){.arena = IN_FROM_NPU, .offset = 512};
    load_without_blocking();
    assert_int_equal(host_steps_before_the_wait(), 2);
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

static ork_status fail_once_seen(struct idle_device *idle, const struct device_submit *submit,
                                 struct device_failure *failure) {
    (void)submit;
    failure->task = 7;
    sem_post(idle->user);
    return ork_fail(ORK_ERROR_DEVICE, "from the other thread");
}

static void the_handoff_threads_error_becomes_the_callers(void **state) {
    (void)state;
    sem_t entered;
    sem_init(&entered, 0, 0);
    idle_device_init(&device, true);
    device.on_run = fail_once_seen;
    device.user = &entered;
    struct device_queue queue = {0};
    struct device_submit submit = {0};
    struct device_failure failure = {0};
    assert_ok(queue_open(&queue, &device.base));
    assert_ok(queue_submit(&queue, &submit, &failure));
    sem_wait(&entered);
    assert_fails(queue_wait(&queue, &failure), ORK_ERROR_DEVICE, "from the other thread");
    assert_int_equal(failure.task, 7);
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
        TEST(host_steps_overlap_a_submit_only_with_ranged_syncs),
        TEST(host_steps_that_proved_brief_follow_their_submit),
        TEST(host_cpus_holds_the_pool_and_the_submitting_thread),
        TEST(a_submit_that_is_waited_for_at_once_needs_no_thread),
        TEST(a_driver_that_queues_overlaps_without_a_thread),
        TEST(a_submit_stays_in_flight_until_it_is_waited_for),
        TEST(whole_buffer_syncs_keep_the_host_out_of_the_npus_arenas),
        TEST(a_submit_that_fails_is_not_waited_for),
        TEST(a_failing_host_step_waits_for_the_submit),
        TEST(a_timeout_names_the_step_task_and_line),
        TEST(the_handoff_threads_error_becomes_the_callers),
        TEST(stepping_submits_each_task_alone_without_reuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
