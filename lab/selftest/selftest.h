/* The parts of ork-selftest. */
#ifndef ORK_LAB_SELFTEST_SELFTEST_H
#define ORK_LAB_SELFTEST_SELFTEST_H

#include "backend/rk3588/forms.h"
#include "lab/trace/rk3588/trace.h"

#include <ork/runtime.h>

/* What follows each task of a case, and reads its result. */
enum sequel { SEQUEL_NONE, SEQUEL_ADD, SEQUEL_PRODUCT };

struct test_case {
    struct form form;
    int64_t rows, channels, kernels, panel_rows;
    int cores, tasks; /* Tasks on each core; each has its own data, but for what it reuses. */
    enum sequel sequel;
    bool reloads_table;
};

struct selftest {
    struct target target;
    ork_device *device;
    struct rk3588_sim_machine *machine; /* For the expected results. */
    const char *only, *trace_folder;
    FILE *report;
    bool lists, durable, stopped;
    int cores;
    size_t passed, rounded, failed, saved;
};

/* In the order to run them: the safest first. */
enum phase { PHASE_RECORDED, PHASE_ALL_CORES, PHASE_MEASURE, PHASE_DERIVED, PHASE_DEPENDENT, PHASE_COUNT };

/* Calls run_case for each case of a phase other than PHASE_MEASURE. */
void run_phase(struct selftest *test, enum phase phase);
void run_measurements(struct selftest *test);
void measure_host(struct selftest *test);

/* Reports the clocks, governors and interrupts that decide a board's speed, and names each that holds it
 * back. `root` goes before /sys and /proc. */
void describe_tuning(struct selftest *test, const char *root);

/* Ends an announced measurement. Returns `us`, or NaN after a failure. */
double conclude_timing(struct selftest *test, ork_status status, double us);
/* Prints a constant of the cost model beside the target's value, unless it is NaN. */
void say_figure(struct selftest *test, const char *setting, double measured, double assumed);

/* Runs a case against the simulator, `rounds` times. Returns the best time in microseconds, or 0 if it failed
 * or was left out. */
double run_case(struct selftest *test, const char *phase, const struct test_case *item, int rounds);

/* Names what is about to run, so that a hang leaves its name behind. False if it is left out. */
bool announce(struct selftest *test, const char *name);

/* To standard output and to the report. */
void say(struct selftest *test, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same seeded data every time, and one expectation, for the results, whose bytes are yet to be
 * filled in. False, with a message and nothing to free, if the emitter refuses or memory runs out. */
bool build_case(const struct target *target, const struct test_case *item, struct trace *trace);

#endif
