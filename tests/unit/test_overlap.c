#include "npu/overlap.h"
#include "tests/unit/unit.h"

#define assert_us(actual, expected) assert_float_equal((float)(actual), (float)(expected), 1e-3F)

static const struct target target = {.costs.contention = 1};

static void submits_run_in_turn_while_the_host_goes_on(void **state) {
    (void)state;
    struct overlap clock = {.target = &target};
    struct overlap_submit first = {.overhead_us = 10, .tasks = {.us = 100, .dram_us = 40}};
    struct overlap_submit second = first;
    overlap_queue(&clock, &first);
    overlap_queue(&clock, &second);
    overlap_work(&clock, (struct demand){.us = 150, .dram_us = 75});
    assert_us(clock.now_us, 150);
    assert_false(overlap_wait(&clock, &first));
    assert_true(overlap_wait(&clock, &second));
    assert_us(second.start_us, 110);
    assert_us(clock.now_us, 220);

    overlap_work(&clock, (struct demand){.us = 30, .dram_us = 30});
    overlap_queue(&clock, &first);
    assert_true(overlap_wait(&clock, &first));
    assert_us(first.start_us, 250);
    assert_us(first.end_us, 360);
}

static void both_slow_down_while_they_ask_too_much_of_dram(void **state) {
    (void)state;
    struct overlap clock = {.target = &target};
    struct overlap_submit submit = {.overhead_us = 10, .tasks = {.us = 100, .dram_us = 100}};
    overlap_queue(&clock, &submit);
    /* 10 us beside the overhead, and 40 at two thirds of the speed. */
    overlap_work(&clock, (struct demand){.us = 50, .dram_us = 25});
    assert_us(clock.now_us, 10 + 60);
    /* 60 us at half the speed, and 20 alone. */
    overlap_work(&clock, (struct demand){.us = 80, .dram_us = 80});
    assert_us(submit.end_us, 70 + 120);
    assert_us(clock.now_us, 190 + 20);
}

static void a_busy_bus_slows_the_hosts_waits_alone(void **state) {
    (void)state;
    struct overlap clock = {.target = &target};
    struct overlap_submit submit = {.tasks = {.us = 125, .dram_us = 62.5}};
    overlap_queue(&clock, &submit);
    /* Half of its time grows by half, until the submit ends. */
    overlap_work(&clock, (struct demand){.us = 200, .dram_us = 50, .waiting_us = 100});
    assert_us(submit.end_us, 125);
    assert_us(clock.now_us, 125 + 100);
}

static void overlap_never_beats_dram(void **state) {
    (void)state;
    for (int dram_us = 0; dram_us <= 100; dram_us += 10) {
        struct overlap clock = {.target = &target};
        struct overlap_submit submit = {.tasks = {.us = 100, .dram_us = dram_us}};
        overlap_queue(&clock, &submit);
        overlap_work(&clock, (struct demand){.us = 70, .dram_us = 60, .waiting_us = 60});
        overlap_wait(&clock, &submit);
        assert_true(clock.now_us > dram_us + 60 - 1e-6 && clock.now_us < 170 + 1e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(submits_run_in_turn_while_the_host_goes_on),
        cmocka_unit_test(both_slow_down_while_they_ask_too_much_of_dram),
        cmocka_unit_test(a_busy_bus_slows_the_hosts_waits_alone),
        cmocka_unit_test(overlap_never_beats_dram),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
