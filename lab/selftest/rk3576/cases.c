/* The cases: each form that the compiler emits, at an ordinary shape and at the limits of the rules. */
#include "lab/selftest/rk3576/cases.h"
#include "lab/selftest/rk3576/chip.h"
#include "npu/rk3576/limits.h"

#define WINDOW(size, stride, pad) .y = {size, stride, pad}, .x = {size, stride, pad}

/* The int8 forms come first: a fault in one with 32-bit results can stop the NPU until its power cycles. */
static const struct rk3576_case_layer ordinary[] = {
    {RK3576_CONV, {4, 4, 64}, .filters = 64},
    {RK3576_CONV, {7, 9, 64}, 96, WINDOW(3, 1, 1)},
    {RK3576_CONV, {7, 5, 64}, 64, WINDOW(3, 1, 1), .is_band = true},
    {RK3576_DEPTHWISE, {8, 8, 96}, WINDOW(3, 1, 1)},
    {RK3576_IMAGE, {32, 12, 3}, 32, WINDOW(3, 2, 1)},
    {RK3576_MAX_POOL, {16, 12, 32}, WINDOW(3, 2, 1)},
    {RK3576_AVG_POOL, {16, 12, 32}, WINDOW(2, 2, 0)},
    {RK3576_DEPTHWISE, {8, 8, 32}, .looks_up = true},
    {RK3576_CONV, {8, 8, 32}, 64, WINDOW(3, 1, 1), .looks_up = true},
    {RK3576_INT32, {1, 4, 256}, .filters = 64},
    {RK3576_FLOAT, {1, 16, 256}, .filters = 64},
    {RK3576_FLOAT, {1, 16, 256}, 64, .bf16 = true},
    {RK3576_W4, {4, 1, 256}, .filters = 64},
};

static const struct rk3576_case_layer limits[] = {
    {RK3576_CONV, {1, 1, 32}, .filters = 32},
    {RK3576_CONV, {64, 64, 64}, 32, WINDOW(1, 2, 0)}, /* fullest CBUF */
    {RK3576_CONV, {RK3576_MOST_WIDTH, 1, 32}, .filters = 32},
    {RK3576_CONV, {1, RK3576_FEATURE_ENTRIES, 64}, .filters = 32},
    {RK3576_CONV, {1, 1, RK3576_SAFE_FILTER_WEIGHTS}, .filters = 64},
    {RK3576_CONV, {4, 4, 512}, 160, WINDOW(3, 1, 1)},                 /* a group ends with the weight banks */
    {RK3576_CONV, {1, 1, 2048}, .filters = RK3576_MOST_CONV_FILTERS}, /* nearly the most weights, too */
    {RK3576_CONV, {22, 15, 64}, 32, WINDOW(7, RK3576_MOST_STRIDE, 3)},
    {RK3576_CONV, {40, 2, 128}, 32, .x = {RK3576_MOST_FILTER_SIDE, 1, 0}},
    {RK3576_CONV, {2, 40, 128}, 32, .y = {RK3576_MOST_FILTER_SIDE, 1, 0}, .x = {1, 1, 0}},

    {RK3576_DEPTHWISE, .input = {2, 2, 16}},
    {RK3576_DEPTHWISE, {19, 7, 144}, WINDOW(3, 1, 1), .is_band = true},
    {RK3576_DEPTHWISE, {11, 7, 48}, WINDOW(3, 2, 1)},  /* its lines are padded in CBUF */
    {RK3576_DEPTHWISE, {64, 64, 64}, WINDOW(3, 2, 1)}, /* fullest CBUF */
    {RK3576_DEPTHWISE, {8, 8, 2000}, WINDOW(7, 1, 0)}, /* fullest weight banks */
    {RK3576_DEPTHWISE, {15, 29, 80}, WINDOW(8, RK3576_MOST_STRIDE, 0)},

    {RK3576_IMAGE, {16, 4, RK3576_LEAST_IMAGE_CHANNELS}, 32, WINDOW(3, 1, 1)},
    {RK3576_IMAGE, {224, 20, 3}, RK3576_MOST_IMAGE_FILTERS, WINDOW(7, 2, 3)},
    {RK3576_IMAGE, {240, 256, RK3576_MOST_IMAGE_CHANNELS}, 32, WINDOW(5, 5, 1)}, /* fullest CBUF */

    {RK3576_MAX_POOL, {2, 2, 16}, WINDOW(2, 2, 0)},
    {RK3576_MAX_POOL, {19, 7, 48}, WINDOW(2, 2, 0), .is_band = true},
    {RK3576_MAX_POOL, {256, 4, 16}, WINDOW(2, 2, 0)}, /* the widest, with one window open */
    {RK3576_MAX_POOL, {128, 9, 48}, WINDOW(3, 2, 1)}, /* with two */
    {RK3576_AVG_POOL, {32, 9, 16}, WINDOW(3, 1, 1)},  /* with three */
    {RK3576_AVG_POOL, {7, 7, 2048}, WINDOW(7, 7, 0)},
    {RK3576_AVG_POOL, {30, 30, 16}, WINDOW(RK3576_MOST_POOL_SIDE, RK3576_MOST_STRIDE, 0)},

    {RK3576_DEPTHWISE, {64, 64, 64}, .looks_up = true},
    {RK3576_CONV, {1, 1, 32}, RK3576_MOST_CONV_FILTERS, .looks_up = true},

    {RK3576_INT32, {1, 1, 32}, .filters = 32},
    {RK3576_INT32, {1, 3, 96}, .filters = 96},
    {RK3576_INT32, {1, RK3576_FEATURE_ENTRIES, 64}, .filters = 32},
    {RK3576_INT32, {1, 64, RK3576_SAFE_FILTER_WEIGHTS}, .filters = 64},
    {RK3576_INT32, {1, 2, 32}, .filters = RK3576_MOST_CONV_FILTERS},

    {RK3576_FLOAT, {1, 1, 32}, .filters = RK3576_LEAST_FLOAT_FILTERS},
    {RK3576_FLOAT, {1, 3, 160}, .filters = 80},
    {RK3576_FLOAT, {1, RK3576_FEATURE_ENTRIES, 32}, .filters = RK3576_LEAST_FLOAT_FILTERS},
    {RK3576_FLOAT, {1, 32, RK3576_SAFE_FILTER_WEIGHTS}, .filters = RK3576_LEAST_FLOAT_FILTERS},
    {RK3576_FLOAT, {1, 32, RK3576_SAFE_FILTER_WEIGHTS}, RK3576_LEAST_FLOAT_FILTERS, .bf16 = true},
    {RK3576_FLOAT, {1, 2, 32}, .filters = RK3576_MOST_FILTERS},

    {RK3576_W4, {1, 1, 32}, .filters = 32},
    {RK3576_W4, {RK3576_MOST_W4_ROWS, 1, 1632}, .filters = 32}, /* fullest CBUF, too */
    {RK3576_W4, {32, 1, RK3576_MOST_W4_CHANNELS}, .filters = 64},
    {RK3576_W4, {1, 1, 32}, .filters = RK3576_MOST_FILTERS},
};

/* What the compiler emits within the rules, though no trace is like it. */
static const struct rk3576_case_layer derived[] = {
    {RK3576_CONV, {8, 8, 64}, 32, .constants = RK3576_CASE_LONG_RELU},
    {RK3576_DEPTHWISE, {8, 8, 32}, WINDOW(3, 1, 1), .constants = RK3576_CASE_NEGATED},
    {RK3576_CONV, {8, 8, 64}, 32, WINDOW(3, 1, 1), .looks_up = true, .constants = RK3576_CASE_UNIT_STEP},
    {RK3576_DEPTHWISE, {1, 20, 80}, .x = {2, 1, 1}, .is_band = true}, /* upsampling */
    {RK3576_DEPTHWISE, {1, 5, 32}, .x = {8, 1, 7}, .is_band = true},
    {RK3576_CONV, {3, 2, 32}, 32, WINDOW(11, 1, 10)}, /* a window that is mostly padding */
    {RK3576_MAX_POOL, {128, 3, 32}, .y = {5, 5, 2}, .x = {5, 1, 2}, .is_band = true}, /* one line of a pool */
    {RK3576_AVG_POOL, {128, 2, 32}, .y = {3, 3, 1}, .x = {3, 1, 1}, .is_band = true},
};

/* Small networks. The first two are chains, on a driver that has them. */
static const struct rk3576_case_layer plain_network[] = {{RK3576_IMAGE, {32, 32, 3}, 32, WINDOW(3, 2, 1)},
                                                         {RK3576_DEPTHWISE, WINDOW(3, 1, 1)},
                                                         {RK3576_CONV, .filters = 64},
                                                         {RK3576_CONV, .filters = 32, WINDOW(3, 2, 1)}};
static const struct rk3576_case_layer pooling_network[] = {{RK3576_CONV, {16, 16, 32}, 64, WINDOW(3, 1, 1)},
                                                           {RK3576_MAX_POOL, WINDOW(3, 2, 1)},
                                                           {RK3576_CONV, .filters = 32},
                                                           {RK3576_AVG_POOL, WINDOW(2, 2, 0)}};

static struct rk3576_case network(const struct rk3576_case_layer *layers, size_t count, int cores) {
    return (struct rk3576_case){.layers = layers, .layer_count = (int)count, .repeats = 4, .cores = cores};
}

static void run_networks(struct selftest *test, const char *group, int cores) {
    rk3576_run_case(test, group, network(plain_network, COUNT_OF(plain_network), cores), 1);
    rk3576_run_case(test, group, network(pooling_network, COUNT_OF(pooling_network), cores), 1);
}

/* The repeats are independent, or a table's error of one count would pass from one to the next. */
static void run_repeats(struct selftest *test, const char *group, int cores) {
    for (size_t i = 0; i < COUNT_OF(ordinary); i++)
        rk3576_run_case(test, group, network(&ordinary[i], 1, cores), 1);
}

static void run_on_both_cores(struct selftest *test, double submit_us) {
    test->caution =
        "Two cores at once are a risk: at 786 MHz and 750 mV, others have seen rare wrong words.\n"
        "If a case below fails, compile for one core, or use 594 MHz or 800 mV.\n";
    run_repeats(test, "cores", RK3576_CBUF_WINDOWS);
    run_networks(test, "cores", RK3576_CBUF_WINDOWS);
    rk3576_measure_both_cores(test, submit_us);
}

/* The safest first. */
static void run_cases(struct selftest *test) {
    for (size_t i = 0; i < COUNT_OF(ordinary); i++)
        rk3576_run_case(test, "recorded", rk3576_case_of(&ordinary[i]), 1);
    for (size_t i = 0; i < COUNT_OF(ordinary); i++) {
        struct rk3576_case item = rk3576_case_of(&ordinary[i]);
        item.cbuf_window = 1;
        if (rk3576_convolves(ordinary[i].kind)) rk3576_run_case(test, "second", item, 1);
    }
    run_repeats(test, "jobs", 1);
    run_networks(test, "jobs", 1);
    double submit_us = rk3576_run_measurements(test);
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        rk3576_run_case(test, "limits", rk3576_case_of(&limits[i]), 1);
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        rk3576_run_case(test, "derived", rk3576_case_of(&derived[i]), 1);
    if (test->cores > 1) run_on_both_cores(test, submit_us);
}

const struct selftest_chip rk3576_selftest_chip = {
    .name = "rk3576", .describe_board = rk3576_describe_board, .run_cases = run_cases};
