/* The RK3576's cases for ork-selftest. */
#ifndef ORK_LAB_SELFTEST_RK3576_CASES_H
#define ORK_LAB_SELFTEST_RK3576_CASES_H

#include "lab/selftest/selftest.h"
#include "lab/trace/trace.h"
#include "npu/rk3576/kinds.h"

/* A window along one axis, with `pad` on both sides. All zeros stand for one pixel. */
struct rk3576_case_axis {
    int size, stride, pad;
};

/* Constants that the compiler emits, and that follow the chip's formula, but that no trace has. */
enum rk3576_case_constants {
    RK3576_CASE_USUAL,
    RK3576_CASE_UNIT_STEP, /* The table's entries are 1 apart. */
    RK3576_CASE_LONG_RELU, /* The shift for negative products is over 32. */
    RK3576_CASE_NEGATED,   /* The multipliers are negative. */
};

/* One task, and the load of its table. A float product's rows are its input's height, and w4's its width. */
struct rk3576_case_layer {
    enum rk3576_kind kind;
    struct rk3576_cube input; /* Only the first layer of a case gives it. */
    int filters;              /* Unless the kind keeps the channels. */
    struct rk3576_case_axis y, x;
    bool bf16, looks_up;
    bool is_band;      /* It reads and writes some lines of taller planes. */
    uint8_t constants; /* An enum rk3576_case_constants. */
};

struct rk3576_case {
    const struct rk3576_case_layer *layers; /* Each reads the result of the one before. */
    int layer_count;
    int repeats;     /* Of all layers, on the same operands, with results of their own. */
    int cores;       /* Each does all of that. */
    int cbuf_window; /* Of the first core. */
};

static inline struct rk3576_case rk3576_case_of(const struct rk3576_case_layer *layer) {
    return (struct rk3576_case){.layers = layer, .layer_count = 1, .repeats = 1, .cores = 1};
}

/* Runs a case against the simulator, `rounds` times. Returns the best time in microseconds, or NaN if it
 * failed or was left out. `group` starts its name. */
double rk3576_run_case(struct selftest *test, const char *group, struct rk3576_case item, int rounds);

/* The same seeded data every time, and one expectation, for the results, whose bytes are yet to be filled in.
 * False, with a message and nothing to free, if the encoder refuses or memory runs out. */
bool rk3576_build_case(const struct rk3576_case *item, struct trace *trace);

/* Returns the time of a submit that does next to nothing, which the second needs. */
double rk3576_run_measurements(struct selftest *test);
void rk3576_measure_both_cores(struct selftest *test, double submit_us);

#endif
