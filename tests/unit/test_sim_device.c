/* libork-sim through the device interface. */
#include "runtime/device.h"
#include "tests/unit/sim_test.h"

#include <ork/sim.h>
#include <pthread.h>

enum { LANE_BYTES = 4096, ROUNDS = 200 };

/* Each lane adds 1 to the 16 bytes at its own offset, or with `relay` to what the lane before it wrote. */
struct program {
    ork_device *device;
    struct device_buffer commands, data, *written;
    struct device_task tasks[NPU_MAX_CORES];
    struct device_submit submit;
    int good_runs;
};

static void build(struct program *program, ork_device *device, bool relay) {
    *program = (struct program){.device = device, .written = &program->data};
    assert_int_equal(device->ops->allocate(device, 0, NPU_MAX_CORES * LANE_BYTES, &program->commands),
                     ORK_OK);
    assert_int_equal(device->ops->allocate(device, 0, 128, &program->data), ORK_OK);
    memset(program->data.cpu, 0, program->data.size);
    program->submit = (struct device_submit){&program->commands, .lane_count = NPU_MAX_CORES,
                                             .written = &program->written, .written_count = 1};
    for (uint32_t lane = 0; lane < NPU_MAX_CORES; lane++) {
        struct rig_task task = rig_copy(RK3588_INT8, 1, 16);
        rig_set(&task, DPU_OUT_CVT_OFFSET, 1);
        rig_set(&task, RDMA_SRC_BASE_ADDR, program->data.address + (relay ? 16 * lane : 0));
        rig_set(&task, DPU_DST_BASE_ADDR, program->data.address + 16 * (lane + 1));
        size_t words = rig_words(&task, (uint64_t *)(program->commands.cpu + lane * LANE_BYTES));
        program->tasks[lane] =
            (struct device_task){lane * LANE_BYTES, words, task.enable, .may_start_job = true};
        program->submit.lanes[lane] = (struct device_lane){&program->tasks[lane], 1};
    }
    assert_int_equal(device->ops->prepare(device, &program->submit, 1), ORK_OK);
}

static ork_device *open_with(uint32_t core_mask) {
    ork_device *device;
    assert_int_equal(
        ork_sim_open_with(&(ork_device_options){sizeof(ork_device_options), .core_mask = core_mask}, &device),
        ORK_OK);
    return device;
}

static void lanes_run_in_turn_on_one_core_and_clash_on_three(void **state) {
    (void)state;
    struct program program;
    struct device_failure failure;
    build(&program, open_with(4), true);
    assert_int_equal(device_run(program.device, &program.submit, &failure), ORK_OK);
    assert_int_equal(program.data.cpu[48], 3);
    ork_device_close(program.device);

    build(&program, open_with(0), true);
    assert_int_equal(device_run(program.device, &program.submit, &failure), ORK_ERROR_DEVICE);
    assert_non_null(strstr(ork_error_message(), "[core-conflict]"));
    assert_true(failure.lane == 1 && failure.task == 0 && failure.exact);
    ork_device_close(program.device);
}

static void a_buffer_that_the_submit_does_not_list_is_not_mapped(void **state) {
    (void)state;
    struct program program;
    build(&program, open_with(0), false);
    program.submit.read = program.submit.written;
    program.submit.read_count = 1;
    program.submit.written_count = 0;
    assert_int_equal(device_run(program.device, &program.submit, &(struct device_failure){0}),
                     ORK_ERROR_DEVICE);
    assert_non_null(strstr(ork_error_message(), "lane 0, task 0: DPU.DST_BASE_ADDR"));
    ork_device_close(program.device);
}

static void *run_and_allocate(void *user) {
    struct program *program = user;
    ork_device *device = program->device;
    for (int round = 0; round < ROUNDS; round++) {
        struct device_buffer spare;
        if (device->ops->allocate(device, 0, 5000, &spare) != ORK_OK) break;
        program->data.cpu[0] = round % 100;
        ork_status status = device_run(device, &program->submit, &(struct device_failure){0});
        program->good_runs += status == ORK_OK && program->data.cpu[48] == round % 100 + 1;
        device->ops->release(device, &spare);
    }
    return NULL;
}

static void threads_share_a_device(void **state) {
    (void)state;
    struct program programs[2];
    ork_device *device = open_with(0);
    build(&programs[0], device, false);
    build(&programs[1], device, false);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_and_allocate, &programs[1]), 0);
    run_and_allocate(&programs[0]);
    pthread_join(thread, NULL);
    assert_int_equal(programs[0].good_runs + programs[1].good_runs, 2 * ROUNDS);
    ork_device_close(device);
}

static void the_address_window_has_an_end(void **state) {
    (void)state;
    ork_device *device = open_with(0);
    struct device_buffer buffer;
    assert_int_equal(device->ops->allocate(device, 0, UINT32_MAX, &buffer), ORK_ERROR_NO_MEMORY);
    assert_int_equal(device->ops->allocate(device, 0, SIZE_MAX, &buffer), ORK_ERROR_NO_MEMORY);
    ork_device_close(device);
    assert_int_equal(
        ork_sim_open_with(&(ork_device_options){sizeof(ork_device_options), .core_mask = 8}, &device),
        ORK_ERROR_ARGUMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(lanes_run_in_turn_on_one_core_and_clash_on_three),
                                       cmocka_unit_test(a_buffer_that_the_submit_does_not_list_is_not_mapped),
                                       cmocka_unit_test(threads_share_a_device),
                                       cmocka_unit_test(the_address_window_has_an_end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
