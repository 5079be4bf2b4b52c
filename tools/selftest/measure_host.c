/* The cost model's constants for the host, from small programs that need no NPU. */
#include "backend/compile.h"
#include "frontend/frontend.h"
#include "runtime/error.h"
#include "tools/selftest/selftest.h"

#include <math.h>
#include <ork/sim.h>
#include <string.h>

enum { ROUNDS = 5, ELEMENTS = 1024 * 2048, EXTRA_OPERATIONS = 8, ATTENTION_MACS = 2 * 2048 * 2048 };

#define MATRIX "input x : f32[1024, 2048]\n"

static ork_status best_host_us(ork_model *model, struct pool *pool, double *best_us) {
    size_t count;
    TRY(ork_input_count(model, &count));
    for (size_t i = 0; i < count; i++) {
        ork_tensor_info input = {.size = sizeof input};
        TRY(ork_input_at(model, i, &input));
        TRY(ork_set_input(model, input.name, pool_array(pool, input.bytes, 1), input.bytes));
    }
    for (int round = 0; round < ROUNDS; round++) {
        ork_run_stats stats = {.size = sizeof stats};
        TRY(ork_run(model));
        TRY(ork_get_stats(model, &stats));
        if (stats.submits) return ork_fail(ORK_ERROR_ARGUMENT, "the compiler put part of it on the NPU");
        *best_us = fmin(*best_us, (double)stats.host_ns / 1e3);
    }
    return ORK_OK;
}

static ork_status time_source(const char *text, uint32_t threads, struct pool *pool, double *best_us) {
    struct diag diag = {.stream = stderr};
    struct source source = {"ork-selftest", text, strlen(text)};
    struct weight_files files = {.pool = pool};
    struct graph graph = {.pool = pool};
    struct compile_options options = default_compile_options();
    struct program program;
    void *blob;
    size_t size;
    bool compiled = frontend_build(&source, &(struct frontend_options){0}, &files, &graph, &diag) &&
                    compile_to_memory(&graph, &options, &program, &blob, &size, &diag);
    weight_files_close(&files);
    if (!compiled) return ork_fail(ORK_ERROR_ARGUMENT, "it does not compile");
    ork_device *device;
    ork_model *model = NULL;
    TRY(ork_sim_open_with(&(ork_device_options){sizeof(ork_device_options), .host_threads = threads},
                          &device));
    ork_status status = ork_model_load(device, blob, size, &model);
    if (status == ORK_OK) status = best_host_us(model, pool, best_us);
    ork_model_free(model);
    ork_device_close(device);
    return status;
}

/* No threads means the default, one for each big core. */
static double time_us(struct selftest *test, const char *name, const char *text, uint32_t threads) {
    if (!announce(test, name)) return NAN;
    struct pool pool = {0};
    double best_us = INFINITY;
    ork_status status = time_source(text, threads, &pool, &best_us);
    pool_free(&pool);
    return conclude_timing(test, status, best_us);
}

void measure_host(struct selftest *test) {
    static const char tiny[] = "input x : f32[1, 8]\noutput y = x + x\n",
                      plain[] = MATRIX "output y = x + x\n";
    static const char simple[] = MATRIX "output y = ((((x + x) * x + x) * x + x) * x + x) * x + x\n";
    static const char function[] = MATRIX "output y = exp(x + x)\n";
    static const char attention[] =
        "input q : f16[1, 2048]\ninput k : f16[2048, 1024]\ninput v : f16[2048, 1024]\n"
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
    say_figure(test, "host.simple_ns", us * 1e3 / ELEMENTS / EXTRA_OPERATIONS, costs->host_simple_ns);
    us = time_us(test, "measure the host on exp", function, 1) - plain_us;
    say_figure(test, "host.function_ns", us * 1e3 / ELEMENTS, costs->host_function_ns);
    us = time_us(test, "measure the host on attention", attention, 1);
    say_figure(test, "host.mac_ns", us * 1e3 / ATTENTION_MACS, costs->host_mac_ns);
}
