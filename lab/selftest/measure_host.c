/* The cost model's constants for the host, from small programs whose products, if any, are simulated. */
#include "compiler/compile.h"
#include "frontend/lang/frontend.h"
#include "lab/selftest/selftest.h"
#include "npu/cost.h"
#include "runtime/error.h"

#include <math.h>
#include <ork/sim.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 5, ELEMENTS = 1024 * 2048, EXTRA_OPERATIONS = 8, ATTENTION_MACS = 2 * 64 * 256 * 256 };

#define MATRIX "input x : f32[1024, 2048]\n"

struct trial {
    const char *name, *text;
    uint32_t threads; /* 0 for the default, one for each big core. */
    bool rests;       /* Before each round, for so long that the threads go to sleep. */
    bool has_product; /* Whose input and result then lie in `layout`. */
    enum npu_layout layout;
};

static ork_status best_host_us(const struct trial *trial, ork_model *model, struct pool *pool,
                               double *best_us) {
    enum { REST_US = 2000 };
    size_t count;
    TRY(ork_input_count(model, &count));
    for (size_t i = 0; i < count; i++) {
        ork_tensor_info input = {.size = sizeof input};
        TRY(ork_input_at(model, i, &input));
        TRY(ork_set_input(model, input.name, pool_array(pool, input.bytes, 1), input.bytes));
    }
    for (int round = 0; round < ROUNDS; round++) {
        ork_run_stats stats = {.size = sizeof stats};
        if (trial->rests) usleep(REST_US);
        TRY(ork_run(model));
        TRY(ork_get_stats(model, &stats));
        if (stats.submits && !trial->has_product)
            return ork_fail(ORK_ERROR_ARGUMENT, "the compiler put part of it on the NPU");
        *best_us = fmin(*best_us, (double)stats.host_ns / 1e3);
    }
    return ORK_OK;
}

/* Every chip's host has the same routines, so the default one serves. The compiler picks the layout that is
 * modelled as quickest for the host. */
static struct compile_options options_for(const struct trial *trial) {
    struct compile_options options = default_compile_options();
    for (enum npu_layout layout = 0; trial->has_product && layout < NPU_LAYOUT_COUNT; layout++)
        options.target.costs.host_gbps[layout] = layout == trial->layout ? 1e4 : 1e-2;
    return options;
}

static bool has_its_layout(const struct trial *trial, const struct module *module) {
    const struct plan *plan = module->schedules.items[0]->plan;
    VEC_EACH (kernel, &plan->kernels->list) {
        if (!trial->has_product || !kernel_on_npu(kernel)) continue;
        if (buffer_of(plan, kernel->npu.input)->layout != trial->layout) return false;
        if (buffer_of(plan, kernel->npu.output)->layout != trial->layout) return false;
    }
    return true;
}

static ork_status time_source(const struct trial *trial, struct pool *pool, double *best_us) {
    struct diag diag = {.stream = stderr};
    struct source source = {"ork-selftest", trial->text, strlen(trial->text)};
    struct weight_files files = {.pool = pool};
    struct graph graph = {.pool = pool};
    struct compile_options options = options_for(trial);
    struct module module;
    void *blob;
    size_t size;
    bool compiled = frontend_build(&source, &(struct frontend_options){0}, &files, &graph, &diag) &&
                    compile_to_memory(&graph, &options, &module, &blob, &size, &diag);
    weight_files_close(&files);
    if (!compiled) return ork_fail(ORK_ERROR_ARGUMENT, "it does not compile");
    if (!has_its_layout(trial, &module))
        return ork_fail(ORK_ERROR_ARGUMENT, "the compiler chose another layout");
    ork_device *device;
    ork_model *model = NULL;
    TRY(ork_sim_open_with(&(ork_device_options){sizeof(ork_device_options), .host_threads = trial->threads},
                          &device));
    ork_status status = ork_model_load(device, blob, size, &model);
    if (status == ORK_OK) status = best_host_us(trial, model, pool, best_us);
    ork_model_free(model);
    ork_device_close(device);
    return status;
}

static double trial_us(struct selftest *test, struct trial trial) {
    if (!announce(test, trial.name)) return NAN;
    struct pool pool = {0};
    double best_us = INFINITY;
    ork_status status = time_source(&trial, &pool, &best_us);
    pool_free(&pool);
    return conclude_timing(test, status, best_us);
}

static double time_us(struct selftest *test, const char *name, const char *text, uint32_t threads) {
    return trial_us(test, (struct trial){.name = name, .text = text, .threads = threads});
}

/* The host reads dense rows and writes tiles, then the reverse: half of the bytes are in the layout. */
static void measure_layouts(struct selftest *test) {
    static const char text[] =
        "input x : f16[4096, 256]\nweight w : f16[256, 256] = random(1)\noutput y = linear(x, w)\n";
    const double tiled_kb = 2 * 4096 * 256 * sizeof(uint16_t) / 1e3, *assumed = test->target.costs.host_gbps;
    double dense_us = trial_us(test, (struct trial){"measure the host on rows", text, 1, .has_product = true,
                                                    NPU_LAYOUT_ROWS}) /
                      2;
    if (test->target.types[ORK_F16].panel8_channels) {
        double us = trial_us(test, (struct trial){"measure the host on panels", text, 1, .has_product = true,
                                                  NPU_LAYOUT_PANEL});
        say_figure(test, "host.panel_gbps", tiled_kb / (us - dense_us), assumed[NPU_LAYOUT_PANEL]);
    }
    double us = trial_us(
        test, (struct trial){"measure the host on cubes", text, 1, .has_product = true, NPU_LAYOUT_CUBE});
    say_figure(test, "host.cube_gbps", tiled_kb / (us - dense_us), assumed[NPU_LAYOUT_CUBE]);
}

/* What a short step takes on two sleeping threads, beyond half its time on one. */
static void measure_waking(struct selftest *test) {
    static const char text[] = "input x : f32[64, 1024]\noutput y = exp(x + x)\n";
    double alone_us =
        trial_us(test, (struct trial){"measure the host on a short step", text, 1, .rests = true});
    double shared_us = trial_us(
        test, (struct trial){"measure the host on a short step, with threads", text, 2, .rests = true});
    say_figure(test, "host.wake_us", shared_us - alone_us / 2, test->target.costs.host_wake_us);
}

void measure_host(struct selftest *test) {
    static const char tiny[] = "input x : f32[1, 8]\noutput y = x + x\n",
                      plain[] = MATRIX "output y = x + x\n";
    static const char simple[] = MATRIX "output y = ((((x + x) * x + x) * x + x) * x + x) * x + x\n";
    static const char function[] = MATRIX "output y = exp(x + x)\n";
    static const char attention[] =
        "input q : f16[64, 256]\ninput k : f32[256, 128]\ninput v : f32[256, 128]\n"
        "output y = attention(q, k, v, head = 128)\n";
    const struct target_costs *costs = &test->target.costs;
    say_figure(test, "host.step_us", time_us(test, "measure the host on 8 elements", tiny, 1),
               costs->host_step_us);
    double plain_us = time_us(test, "measure the host on a sum", plain, 1);
    say_figure(test, "host.rows_gbps", 2.0 * ELEMENTS * sizeof(float) / 1e3 / plain_us,
               costs->host_gbps[NPU_LAYOUT_ROWS]);
    say_figure(test, "host.memory_speedup",
               plain_us / time_us(test, "measure the host on a sum, with threads", plain, 0),
               costs->host_memory_speedup);
    double us = time_us(test, "measure the host on a polynomial", simple, 1) - plain_us;
    say_figure(test, "host.simple_ns", us * 1e3 / ELEMENTS / EXTRA_OPERATIONS,
               cost_host_operation_ns(&test->target, HOST_SIMPLE));
    us = time_us(test, "measure the host on exp", function, 1) - plain_us;
    say_figure(test, "host.function_ns", us * 1e3 / ELEMENTS,
               cost_host_operation_ns(&test->target, HOST_FUNCTION));
    us = time_us(test, "measure the host on attention", attention, 1);
    say_figure(test, "host.mac_ns", us * 1e3 / ATTENTION_MACS,
               cost_host_operation_ns(&test->target, HOST_MAC));
    measure_layouts(test);
    measure_waking(test);
}
