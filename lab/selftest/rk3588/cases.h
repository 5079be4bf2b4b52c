/* The RK3588's cases for ork-selftest. */
#ifndef ORK_LAB_SELFTEST_RK3588_CASES_H
#define ORK_LAB_SELFTEST_RK3588_CASES_H

#include "backend/rk3588/forms.h"
#include "lab/selftest/selftest.h"
#include "lab/trace/rk3588/trace.h"

/* What follows each task of a case, and reads its result. */
enum sequel { SEQUEL_NONE, SEQUEL_ADD, SEQUEL_PRODUCT };

struct test_case {
    int64_t rows, channels, filters, panel_rows;
    int cores, tasks;      /* Tasks on each core; each has its own data, but for what it reuses. */
    int64_t joined_slices; /* Of a join. */
    enum sequel sequel;
    struct form form;
    bool reloads_table;
};

extern const struct selftest_chip rk3588_selftest_chip;

void rk3588_run_measurements(struct selftest *test);

/* Runs a case against the simulator, `rounds` times. Returns the best time in microseconds, or 0 if it failed
 * or was left out. `group` starts its name. */
double rk3588_run_case(struct selftest *test, const char *group, const struct test_case *item, int rounds);

/* The cases on feature maps whose forms are in the group, which is "recorded" or "derived". */
void rk3588_run_spatial_cases(struct selftest *test, const char *group);
/* Jobs that load several tables in turn. */
void rk3588_run_changes_of_table(struct selftest *test);

/* The same seeded data every time, and one expectation, for the results, whose bytes are yet to be
 * filled in. False, with a message and nothing to free, if the emitter refuses or memory runs out. */
bool rk3588_build_case(const struct target *target, const struct test_case *item, struct trace *trace);

#endif
