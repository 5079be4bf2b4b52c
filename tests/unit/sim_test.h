/* What the simulator's tests share: a fresh rig for each, and assertions about its last run. */
#ifndef ORK_TESTS_UNIT_SIM_TEST_H
#define ORK_TESTS_UNIT_SIM_TEST_H

#include "tests/unit/sim_rig.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

enum { EW_ADD_F16 = 0x108202c0, EW_MULTIPLY_F16 = 0x108003c4, EW_ADD_32 = 0x10c203c0 };

static inline int set_up_rig(void **state) {
    *state = rig_create();
    return 0;
}

static inline int tear_down_rig(void **state) {
    rig_destroy(*state);
    return 0;
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_rig, tear_down_rig)

static inline void assert_clean(const struct rig *rig) {
    if (rig->finding_count) fail_msg("%s [%s]", rig->findings[0].message, rig->findings[0].rule);
    if (rig->result.outcome != SIM_DONE) fail_msg("%s", rig->result.message);
}

static inline void run_clean(struct rig *rig, const struct rig_task *tasks, size_t count) {
    rig_run(rig, tasks, count);
    assert_clean(rig);
}

static inline bool names_field(const struct npu_finding *finding, enum rk3588_field field) {
    if (field == RK3588_FIELD_COUNT || !finding->field) return field == RK3588_FIELD_COUNT && !finding->field;
    return strcmp(finding->field, rk3588_field_name(field)) == 0 &&
           strcmp(finding->block, rk3588_block_name(rk3588_registers[rk3588_fields[field].reg].block)) == 0;
}

static inline void assert_found(const struct rig *rig, const char *rule, enum rk3588_field field) {
    for (size_t i = 0; i < rig->finding_count; i++)
        if (strcmp(rig->findings[i].rule, rule) == 0 && names_field(&rig->findings[i], field)) return;
    fail_msg("no %s finding for %s; the first of %zu is: %s", rule,
             field == RK3588_FIELD_COUNT ? "the task" : rk3588_field_name(field), rig->finding_count,
             rig->finding_count ? rig->findings[0].message : "");
}

#define assert_same(got, want)                                                              \
    do {                                                                                    \
        double got_value = (got), want_value = (want);                                      \
        if (got_value != want_value) fail_msg("%.12g is not %.12g", got_value, want_value); \
    } while (0)

#endif
