/* What the RK3576's tests share: a fresh bench for each, and assertions about its last run. */
#ifndef ORK_TESTS_UNIT_RK3576_TEST_H
#define ORK_TESTS_UNIT_RK3576_TEST_H

#include "base/numbers.h"
#include "tests/unit/rk3576_rig.h"
#include "tests/unit/unit.h"

#include <string.h>

#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, bench_create, bench_destroy)

/* The members of a struct bench_layer, in order: kind, H, W, K, N, kh, kw, sy, sx, and the two paddings. */
#define FORM(...) bench_form((struct bench_layer){.kind = __VA_ARGS__})
#define TASK(...) bench_encode(FORM(__VA_ARGS__))

/* The last run broke this rule and no other; or if `rule` is NULL, none. */
static inline void assert_breaks_only(const struct bench *bench, const char *rule) {
    for (size_t i = 0; i < bench->finding_count; i++) {
        char text[NPU_SIM_TEXT_BYTES];
        npu_finding_text(&bench->findings[i], text, sizeof text);
        if (!rule || strcmp(bench->findings[i].rule, rule) != 0)
            fail_msg("%s was wanted, not: %s", rule ? rule : "nothing", text);
    }
    if (rule && !bench->finding_count) fail_msg("%s is not broken", rule);
}

static inline void assert_ran(const struct bench *bench, const char *broken_rule) {
    assert_breaks_only(bench, broken_rule);
    if (bench->results[0].outcome != SIM_DONE) fail_msg("%s", bench->results[0].message);
}

/* The job's first task did not run, and its message has this text. */
static inline void assert_stopped(const struct bench *bench, enum sim_outcome outcome, const char *text) {
    if (!strstr(bench->results[0].message, text))
        fail_msg("'%s' is not in '%s'", text, bench->results[0].message);
    assert_int_equal(bench->results[0].outcome, outcome);
    assert_int_equal(bench->touched[true], 0);
}

#endif
