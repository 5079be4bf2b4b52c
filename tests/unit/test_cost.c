#include "npu/cost.h"
#include "npu/rk3588/work.h"
#include "tests/unit/sim_rig.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

enum { MAX_WORDS = 2048 };

/* Round numbers, so that each expected time can be worked out by hand. */
static struct target plain_target(void) {
    static const char text[] =
        "format: 1\n"
        "costs:\n"
        "  {clock_mhz: 500, mac_efficiency: 0.5, unhidden_share: 0.25, read_gbps: 10, write_gbps: 5, "
        "dram_gbps: 20,\n"
        "   feature_gbps: 5, dram_write_factor: 2, contention: 1,\n"
        "   dpu_values_per_cycle: 8, table_values_per_cycle: 2, pool_cycles: 1.5,\n"
        "   free_row_bytes: 4096, row_penalty: 1, task_us: 1, table_us: 2, sync_us: 5, sync_gbps: 25,\n"
        "   rknpu: {submit_us: 30}, rocket: {submit_us: 50, launch_us: 40, parallel_lanes: false},\n"
        "   host: {threads: 4, step_us: 1, wake_us: 10, rows_gbps: 5, panel_gbps: 4, cube_gbps: 2,\n"
        "          memory_speedup: 2, simple_ns: 1, function_ns: 4, mac_ns: 0.5}}\n";
    struct target target;
    char error[256];
    if (!target_parse("plain", text, strlen(text), &target, error, sizeof error)) fail_msg("%s", error);
    return target;
}

static struct lane_cost lane_of(struct task_work work, int count) {
    struct target target = plain_target();
    struct lane_cost lane = {0};
    for (int i = 0; i < count; i++) cost_add_task(&target, &work, &lane);
    return lane;
}

#define assert_us(actual, expected) assert_float_equal((float)(actual), (float)(expected), 1e-3F)

static void task_is_overhead_plus_the_longer_part_and_some_of_the_shorter(void **state) {
    (void)state;
    /* 10 us for the rows; then 100 us of MACs, beside 20 of reading and 20 of writing. */
    struct task_work work = {ORK_F16, 12800000, 50000, 150000, 50000, .written_bytes = 100000};
    struct lane_cost lane = lane_of(work, 1);
    assert_us(lane.us, 1 + 10 + 100 + 0.25 * 40 * 40 / 100);
    assert_us(lane.core_us, 1 + 10 + 100);
    assert_us(lane.mac_us, 114);
    assert_us(lane.overhead_us + lane.memory_us, 1);
    assert_int_equal(lane.bytes_read, 250000);

    work.type = ORK_I4;
    work.loads_table = true;
    lane = lane_of(work, 1);
    assert_us(lane.us, 3 + 10 + 40 + 0.25 * 25 * 25 / 40);
    assert_us(lane.memory_us, lane.us - 3);

    work.type = rk3588_type_of(RK3588_TF32);
    assert_us(lane_of(work, 1).us, 3 + 10 + 200 + 0.25 * 40 * 40 / 200);
}

static void a_spatial_task_waits_for_its_slowest_block(void **state) {
    (void)state;
    /* 5 us for the rows, at the rate of weights; then 100 us in the array, whatever `macs` says. */
    struct task_work work = {ORK_F16, 1, 50000, .spatial = true, .blocks = {12800000, .dpu_values = 200000}};
    assert_us(lane_of(work, 1).us, 1 + 5 + 100);
    work.blocks.dpu_values = 800000;
    assert_us(lane_of(work, 1).us, 1 + 5 + 200);
    work.blocks = (struct block_loads){12800000, .table_values = 800000};
    assert_us(lane_of(work, 1).us, 1 + 5 + 800);
    work.blocks = (struct block_loads){.pooled_atoms = 10000};
    assert_us(lane_of(work, 1).us, 1 + 5 + 30);
}

static struct task_work work_of(struct rig_task task) {
    return rk3588_task_work(&(struct rk3588_task){.regs = task.regs, .enable = task.enable});
}

static void short_groups_keep_the_blocks_as_busy_as_whole_ones(void **state) {
    (void)state;
    struct rig_convolution convolution = rig_square(RK3588_INT8, 12, 3, 16, 40);
    struct rig_task task = rig_convolution(&convolution);
    assert_int_equal(work_of(task).macs, 100 * 9 * 16 * 40);
    assert_int_equal(work_of(task).blocks.array_macs, 100 * 9 * 32 * 64);
    assert_int_equal(work_of(task).blocks.dpu_values, 100 * 64);
    rig_add_table(&task, NULL);
    assert_int_equal(work_of(task).blocks.dpu_values, 0);
    assert_int_equal(work_of(task).blocks.table_values, 100 * 64);

    convolution = rig_square(RK3588_INT8, 12, 3, 80, 0);
    assert_int_equal(work_of(rig_convolution(&convolution)).blocks.array_macs, 100 * 9 * 2 * 1024);
    assert_int_equal(work_of(rig_upsampling(3, 5, 4)).blocks.dpu_values, 12 * 20 * 16);
    assert_int_equal(work_of(rig_upsampling(3, 5, 4)).written_bytes, 12 * 20 * 16);
    task = rig_pooling(6);
    rig_set(&task, PPU_KERNEL_HEIGHT, 2);
    assert_int_equal(work_of(task).blocks.pooled_atoms, 36 * 2);
    assert_false(work_of(rig_product(RK3588_INT8, RK3588_INT32, 100, 64, 64)).spatial);
    assert_false(work_of(rig_copy(RK3588_FP16, 100, 64)).spatial);
}

static void wide_rows_are_slower_to_write(void **state) {
    (void)state;
    assert_us(lane_of((struct task_work){.written_bytes = 50000, .row_pitch_bytes = 4096}, 1).us, 11);
    assert_us(lane_of((struct task_work){.written_bytes = 50000, .row_pitch_bytes = 16384}, 1).us, 41);
}

static void cores_share_the_memory_and_rocket_runs_them_in_turn(void **state) {
    (void)state;
    struct target target = plain_target();
    struct lane_cost lane = lane_of((struct task_work){.weight_bytes = 1000000}, 2);
    struct lane_cost lanes[] = {lane, {0}, lane};
    assert_us(cost_submit_us(&target, NPU_DRIVER_RKNPU, lanes, 3), 30 + 202);
    assert_us(cost_submit_us(&target, NPU_DRIVER_ROCKET, lanes, 3), 50 + 2 * (202 + 40));
    lanes[1] = lane;
    assert_us(cost_submit_us(&target, NPU_DRIVER_RKNPU, lanes, 3), 30 + 300 + 0.25 * 2 * 2 / 300);
}

static void dram_stalls_cores_that_it_nearly_keeps_up_with(void **state) {
    (void)state;
    struct target target = plain_target();
    /* 99 us of MACs on each core. DRAM takes 60 us for the reading, and 30 for a quarter as much writing. */
    struct lane_cost lane =
        lane_of((struct task_work){ORK_F16, 12672000, .weight_bytes = 400000, .written_bytes = 100000}, 1);
    struct demand demand =
        cost_tasks_demand(&target, NPU_DRIVER_RKNPU, (struct lane_cost[]){lane, lane, lane}, 3);
    assert_us(demand.dram_us, 90);
    assert_us(demand.us, 100 + 0.25 * 90 * 90 / 100);
}

static void more_work_never_takes_less_time(void **state) {
    (void)state;
    struct target target = plain_target();
    target.costs.unhidden_share = 1;
    double last_us = 0;
    for (uint64_t bytes = 0; bytes < 3000000; bytes += 50000) {
        struct lane_cost lanes[3] = {0};
        for (int i = 0; i < 3; i++)
            cost_add_task(&target, &(struct task_work){ORK_F16, 12800000, .weight_bytes = bytes}, &lanes[i]);
        double us = cost_submit_us(&target, NPU_DRIVER_RKNPU, lanes, 3);
        assert_true(us > last_us);
        last_us = us;
    }
}

static void roofline_ignores_the_settings(void **state) {
    (void)state;
    struct target target = plain_target();
    struct lane_cost lanes[3] = {lane_of(
        (struct task_work){ORK_I8, 102400000, 11000, .row_pitch_bytes = 32768, .loads_table = true}, 2)};
    assert_us(cost_submit_roofline_us(&target, lanes, 3), 30 + 2 * 101);
    lanes[0] = lanes[1] = lanes[2] =
        lane_of((struct task_work){.feature_bytes = 143000, .written_bytes = 143000}, 1);
    assert_us(cost_submit_roofline_us(&target, lanes, 2), 30 + 1 + 26);
    assert_us(cost_submit_roofline_us(&target, lanes, 3), 30 + 33);
}

static void host_uses_threads_only_where_they_pay(void **state) {
    (void)state;
    struct target target = plain_target();
    assert_us(cost_host_us(&target, &(struct host_work){.bytes = {5000}, .pieces = 8}), 1 + 1);
    struct host_work work = {
        {500000, 200000, 400000},
        {[UNIT_COMBINE] = 100000, [UNIT_EXP] = 50000, [UNIT_ATTEND] = 200000.0 / MACS_IN_ATTEND_UNIT},
        .pieces = 1};
    assert_us(cost_host_us(&target, &work), 1 + 300 + 400);
    work.pieces = 100;
    assert_us(cost_host_us(&target, &work), 1 + 10 + 150 + 100);
    assert_us(cost_sync_us(&target, 0), 0);
    assert_us(cost_sync_us(&target, 250000), 15);
}

static void host_takes_its_counted_cycles_unless_a_kind_is_scaled(void **state) {
    (void)state;
    struct target target = plain_target();
    target.costs.host_clock_mhz = 2000;
    target.costs.host_simple_ns = target.costs.host_function_ns = 0;
    struct host_work work = {.units = {[UNIT_NORM] = 2000, [UNIT_SOFTMAX] = 4000}, .pieces = 1};
    double norm_us = host_unit_cycles[UNIT_NORM], softmax_us = 2 * host_unit_cycles[UNIT_SOFTMAX];
    assert_us(cost_host_us(&target, &work), 1 + norm_us + softmax_us);
    target.costs.host_function_ns = 3 * cost_host_operation_ns(&target, HOST_FUNCTION);
    assert_us(cost_host_us(&target, &work), 1 + norm_us + 3 * softmax_us);
}

static void host_moves_a_byte_more_slowly_than_the_npu(void **state) {
    (void)state;
    struct target target;
    char error[256];
    assert_true(target_load("rk3588", &target, error, sizeof error));
    const double *gbps = target.costs.host_gbps;
    assert_true(gbps[NPU_LAYOUT_ROWS] > gbps[NPU_LAYOUT_PANEL] &&
                gbps[NPU_LAYOUT_PANEL] > gbps[NPU_LAYOUT_CUBE]);
    struct demand copy = cost_pass_demand(&target, (uint64_t[NPU_LAYOUT_COUNT]){1 << 30}, 0, 64);
    assert_true(copy.dram_us < copy.us);
}

/* The work of the task that starts at word `first` of a recorded trace. */
static struct task_work recorded_work(const char *trace, size_t first) {
    char path[512];
    snprintf(path, sizeof path, ORK_SHARED "/traces/%s/regcmd.bin", trace);
    static uint64_t words[MAX_WORDS];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t count = fread(words, sizeof words[0], MAX_WORDS, file);
    fclose(file);
    struct rk3588_task task;
    rk3588_decode(words + first, count - first, NULL, &task);
    return rk3588_task_work(&task);
}

static void recorded_tasks_give_the_work_of_their_shapes(void **state) {
    (void)state;
    need_shared();
    struct task_work work = recorded_work("ork-i8-128x256x32", 0);
    assert_int_equal(work.type, ORK_I8);
    assert_int_equal(work.macs, 128 * 256 * 32);
    assert_int_equal(work.feature_bytes, 128 * 256);
    assert_int_equal(work.weight_bytes, 256 * 32);
    assert_int_equal(work.written_bytes, 128 * 32 * 4);
    assert_int_equal(work.row_pitch_bytes, 32 * 4);
    assert_false(work.loads_table);

    work = recorded_work("rocket-ew-mul-200x32", 0);
    assert_int_equal(work.macs, 200 * 32 * 32);
    assert_int_equal(work.operand_bytes, 200 * 32 * 2);
    assert_int_equal(work.row_pitch_bytes, 0);

    work = recorded_work("rocket-lut-exp", 0);
    assert_int_equal(work.macs, 0);
    assert_int_equal(work.operand_bytes, 2048);
    assert_true(work.loads_table);

    enum { SLOT_WORDS = 116 };
    assert_int_equal(recorded_work("ork-i4-batch-reuse-32x1024x256", 0).weight_bytes, 65536);
    assert_int_equal(recorded_work("ork-i4-batch-reuse-32x1024x256", SLOT_WORDS).weight_bytes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(task_is_overhead_plus_the_longer_part_and_some_of_the_shorter),
        cmocka_unit_test(a_spatial_task_waits_for_its_slowest_block),
        cmocka_unit_test(short_groups_keep_the_blocks_as_busy_as_whole_ones),
        cmocka_unit_test(wide_rows_are_slower_to_write),
        cmocka_unit_test(cores_share_the_memory_and_rocket_runs_them_in_turn),
        cmocka_unit_test(dram_stalls_cores_that_it_nearly_keeps_up_with),
        cmocka_unit_test(more_work_never_takes_less_time),
        cmocka_unit_test(roofline_ignores_the_settings),
        cmocka_unit_test(host_uses_threads_only_where_they_pay),
        cmocka_unit_test(host_takes_its_counted_cycles_unless_a_kind_is_scaled),
        cmocka_unit_test(host_moves_a_byte_more_slowly_than_the_npu),
        cmocka_unit_test(recorded_tasks_give_the_work_of_their_shapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
