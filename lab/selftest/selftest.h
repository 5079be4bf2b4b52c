/* The parts of ork-selftest that every chip shares. */
#ifndef ORK_LAB_SELFTEST_SELFTEST_H
#define ORK_LAB_SELFTEST_SELFTEST_H

#include "base/numbers.h"
#include "npu/target.h"

#include <ork/runtime.h>
#include <stdio.h>

struct trace;

struct selftest {
    struct target target;
    ork_device *device;
    struct sim_machine *machine; /* The chip's simulator, for the expected results. */
    const char *chip;            /* By an option. If NULL, it is the device's. */
    const char *caution;         /* Is said before the next case that runs. */
    const char *only, *trace_folder;
    FILE *report;
    bool lists, durable, stopped;
    int cores;
    size_t passed, rounded, failed, skipped, saved;
};

struct selftest_chip {
    const char *name;
    /* Adds to describe_tuning, with the same `root`. May be NULL. */
    void (*describe_board)(struct selftest *test, const char *root);
    void (*run_cases)(struct selftest *test);
};

/* NULL if there are no cases for a chip of that name. A NULL name gives the default one. */
const struct selftest_chip *selftest_find_chip(const char *name);

bool runs_on_rocket(const struct selftest *test);

/* Runs a case that has been announced and built, or whose trace is NULL, against the simulator, `rounds`
 * times. It frees the trace. Returns the best time in microseconds, or 0 if it failed. */
double run_built_case(struct selftest *test, const char *name, struct trace *trace, int rounds);

void measure_syncs(struct selftest *test);
void measure_host(struct selftest *test);

/* Reports the clocks, governors and interrupts that decide a board's speed, and names each that holds it
 * back. `root` goes before /sys and /proc. */
void describe_tuning(struct selftest *test, const char *root);

enum { SETTING_BYTES = 64 };

/* The first line of a file in that folder, or "unknown". */
const char *read_setting(const char *folder, const char *name, char value[SETTING_BYTES]);

/* To standard output and to the report. */
void say(struct selftest *test, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Names what is about to run, so that a hang leaves its name behind. False if it is left out. */
bool announce(struct selftest *test, const char *name);

/* Ends an announced case that the device cannot run. */
void conclude_skipped(struct selftest *test, const char *reason);

/* Ends an announced measurement. Returns `us`, or NaN after a failure. */
double conclude_timing(struct selftest *test, ork_status status, double us);

/* Prints a constant of the cost model beside the target's value, unless it is NaN. */
void say_figure(struct selftest *test, const char *setting, double measured, double assumed);

#endif
