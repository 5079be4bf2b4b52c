/* The work of the RK3576's forms, and the parts of the cost model that only this chip uses. */
#include "npu/rk3576/form.h"
#include "npu/rk3576/work.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#define assert_us(actual, expected) assert_float_equal((float)(actual), (float)(expected), 1e-2F)

/* Round numbers, so that each expected time can be worked out by hand. */
static struct target plain_target(const char *more) {
    char text[512], error[256];
    snprintf(
        text, sizeof text,
        "format: 1\nname: rk3576\n%s\n"
        "costs: {mac_efficiency: 0.5, unhidden_share: 0, task_us: 1, read_bytes_per_cycle: 10,\n"
        "        write_bytes_per_cycle: 5, rknpu.submit_us: 100, rocket: {submit_us: 70, launch_us: 20}}\n",
        more);
    struct target target;
    if (!target_parse("plain", text, strlen(text), &target, error, sizeof error)) fail_msg("%s", error);
    return target;
}

/* A square window over 20 x 20 pixels, padded to keep their size. */
static struct rk3576_form layer(enum rk3576_kind kind, int channels, int filters, int side, int stride) {
    struct rk3576_axis axis = {.size = side, .stride = stride};
    return (struct rk3576_form){.kind = kind,
                                .input = {20, 20, channels},
                                .output = {20 / stride, 20 / stride, filters},
                                .y = axis,
                                .x = axis};
}

static struct task_work work_of(struct rk3576_form form) {
    rk3576_complete(&form);
    return rk3576_form_work(&form);
}

static void convolutions_count_their_bytes_and_steps(void **state) {
    (void)state;
    struct rk3576_form form = layer(RK3576_CONV, 64, 96, 3, 2);
    struct task_work work = work_of(form);
    assert_int_equal(work.macs, 100 * 9 * 64 * 96);
    assert_int_equal(work.blocks.array_macs, work.macs);
    assert_int_equal(work.feature_bytes, 400 * 64);
    assert_int_equal(work.weight_bytes, 9 * 64 * 96);
    assert_int_equal(work.operand_bytes, 12 * 64 + 64);
    assert_int_equal(work.written_bytes, 100 * 96);
    assert_int_equal(work.blocks.dpu_values, 100 * 96);
    assert_true(work.may_chain);

    form.lookup.on = true;
    work = work_of(form);
    assert_int_equal(work.blocks.table_values, 100 * 96);
    assert_false(work.may_chain || work.blocks.dpu_values || work.loads_table);

    work = work_of(layer(RK3576_DEPTHWISE, 80, 80, 3, 1));
    assert_int_equal(work.macs, 400 * 9 * 80);
    assert_int_equal(work.blocks.array_macs, 400 * 9 * 2 * 1024);
    assert_int_equal(work.weight_bytes, 2 * 9 * 80);

    work = work_of(layer(RK3576_IMAGE, 3, 64, 7, 2));
    assert_int_equal(work.blocks.array_macs, 100 * 7 * 2 * 1024);
    assert_int_equal(work.feature_bytes, 400 * 3);
}

static void products_write_words_and_never_chain(void **state) {
    (void)state;
    struct task_work work = work_of(layer(RK3576_INT32, 64, 96, 1, 1));
    assert_int_equal(work.written_bytes, 400 * 96 * 4);
    assert_false(work.may_chain);

    work = work_of(layer(RK3576_FLOAT, 256, 64, 1, 1));
    assert_int_equal(work.feature_bytes, 20 * 256 * 2);
    assert_int_equal(work.weight_bytes, 256 * 64 * 2);
    assert_int_equal(work.operand_bytes, 8 * 64 + 64);
    assert_int_equal(work.row_pitch_bytes, 64 * 4);

    struct task_work w4 = work_of(layer(RK3576_W4, 256, 64, 1, 1));
    assert_int_equal(w4.type, ORK_F16);
    assert_int_equal(w4.blocks.array_macs, work.blocks.array_macs);
    assert_int_equal(w4.weight_bytes, 256 * 64 / 2);
    assert_false(w4.may_chain || w4.row_pitch_bytes);
    assert_int_equal(plain_target("types.fp16.macs_per_cycle: 300").types[ORK_I4].macs_per_cycle, 300);
}

static void other_forms_multiply_nothing(void **state) {
    (void)state;
    struct task_work work = work_of(layer(RK3576_MAX_POOL, 32, 32, 3, 2));
    assert_int_equal(work.blocks.pooled_atoms, 400 * 2 * 2);
    assert_int_equal(work.operand_bytes, 400 * 32);
    assert_true(work.may_chain && !work.macs);
    assert_int_equal(work_of(layer(RK3576_COPY, 32, 32, 1, 1)).operand_bytes, 2 * 400 * 32);
    work = work_of((struct rk3576_form){.kind = RK3576_LOAD});
    assert_true(work.loads_table && !work.may_chain && !work.written_bytes);
}

/* Each letter is a task that does nothing, and 'c' may chain. */
static struct lane_cost lane_of(const struct target *target, const char *tasks) {
    struct lane_cost lane = {0};
    for (; *tasks; tasks++) cost_add_task(target, &(struct task_work){.may_chain = *tasks == 'c'}, &lane);
    return lane;
}

static void the_driver_starts_each_chain_and_each_other_task(void **state) {
    (void)state;
    struct target target = plain_target("");
    struct target unchained = plain_target("costs.rocket.follows_chains: false");
    static const struct {
        const char *tasks;
        int starts;
    } cases[] = {{"cccc", 1}, {"uuuu", 4}, {"cccu", 2}, {"uccc", 2}, {"cucc", 3}, {"ucuc", 4}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct lane_cost lane = lane_of(&target, cases[i].tasks);
        struct lane_cost lanes[] = {lane, lane};
        assert_us(cost_submit_us(&target, NPU_DRIVER_RKNPU, lanes, 2), 4 + 100 * cases[i].starts);
        assert_us(cost_submit_us(&target, NPU_DRIVER_ROCKET, lanes, 2), 4 + 70 + 20 * (cases[i].starts - 1));
        assert_us(cost_submit_us(&unchained, NPU_DRIVER_ROCKET, lanes, 2), 4 + 70 + 20 * 3);
    }
}

static void lanes_add_and_subtract_their_chains(void **state) {
    (void)state;
    struct target target = plain_target("");
    struct lane_cost chain = lane_of(&target, "cc"), single = lane_of(&target, "u"), sum = {0};
    cost_add_lane(&sum, &chain, 3);
    assert_us(cost_submit_us(&target, NPU_DRIVER_RKNPU, &sum, 1), 6 + 100);
    cost_add_lane(&sum, &single, 2);
    cost_add_lane(&sum, &chain, -1);
    assert_us(cost_submit_us(&target, NPU_DRIVER_RKNPU, &sum, 1), 6 + 300);
    cost_add_lane(&sum, &chain, -2);
    assert_us(cost_submit_us(&target, NPU_DRIVER_RKNPU, &sum, 1), 2 + 200);
}

static void the_clock_scales_a_core_but_not_dram(void **state) {
    (void)state;
    struct task_work work = {ORK_I8, .feature_bytes = 50000, .weight_bytes = 500000, .written_bytes = 25000};
    struct target slow = plain_target("costs.clock_mhz: 500"), fast = plain_target("costs.clock_mhz: 1000");
    struct lane_cost slow_lane = {0}, fast_lane = {0};
    cost_add_task(&slow, &work, &slow_lane);
    cost_add_task(&fast, &work, &fast_lane);
    assert_us(slow_lane.us, 1 + 10 + 100 + 10);
    assert_us(fast_lane.us, 1 + 5 + 50 + 5);
    assert_us(cost_tasks_demand(&slow, NPU_DRIVER_ROCKET, &slow_lane, 1).dram_us,
              cost_tasks_demand(&fast, NPU_DRIVER_ROCKET, &fast_lane, 1).dram_us);
    struct lane_cost lanes[] = {slow_lane, fast_lane};
    assert_us(cost_submit_roofline_us(&slow, lanes, 1), 30 + 1 + 575.0 / 12);
    assert_us(cost_submit_roofline_us(&slow, lanes, 2), 30 + 2 * 575.0 / 15);
}

static void the_host_takes_its_factor_unless_a_time_is_set(void **state) {
    (void)state;
    struct host_work work = {.units = {[UNIT_COMBINE] = 1000}};
    struct target target = plain_target("costs.host: {simple_factor: 3, clock_mhz: 2000}");
    assert_us(cost_host_cycles(&target, &work), 3000 * host_unit_cycles[UNIT_COMBINE]);
    target.costs.host_simple_ns = 2;
    assert_us(cost_host_cycles(&target, &work), 4000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_count_their_bytes_and_steps),
        cmocka_unit_test(products_write_words_and_never_chain),
        cmocka_unit_test(other_forms_multiply_nothing),
        cmocka_unit_test(the_driver_starts_each_chain_and_each_other_task),
        cmocka_unit_test(lanes_add_and_subtract_their_chains),
        cmocka_unit_test(the_clock_scales_a_core_but_not_dram),
        cmocka_unit_test(the_host_takes_its_factor_unless_a_time_is_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
