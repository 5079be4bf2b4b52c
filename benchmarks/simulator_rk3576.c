/* The speed of the RK3576's simulator on one core: whole tasks from words to written results, rule checks
 * included, by CPU time, as the best of several rounds. */
#include "base/numbers.h"
#include "tests/unit/rk3576_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 5, TASKS = 6 };

static const struct bench_layer layers[] = {
    {RK3576_FLOAT, 128, 1, 1024, 1024},
    {RK3576_INT32, 128, 1, 2048, 1024},
    {RK3576_W4, 1, 64, 2048, 1024},
    {RK3576_FLOAT, 1, 1, 2048, 768},
    {RK3576_INT32, 1, 1, 2048, 1536},
    {RK3576_W4, 1, 1, 2048, 3072},
    {RK3576_FLOAT, 1, 1, 32, 64},
    {RK3576_CONV, 30, 30, 128, 128, 3, 3},
    {RK3576_DEPTHWISE, 30, 30, 128, 0, 3, 3},
    {RK3576_IMAGE, 224, 224, 3, 64, 7, 7, 2, 2, 3, 3},
};

/* Each task has its own weights, so that large ones do not stay in a cache. */
static void print_speed(struct bench *bench, struct rk3576_form form) {
    static struct bench_task tasks[TASKS];
    for (int i = 0; i < TASKS; i++) {
        tasks[i] = bench_encode(form);
        form.addresses[RK3576_STREAM_WEIGHTS] += rk3576_weight_bytes(&form);
    }
    clock_t best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        clock_t began = clock();
        bench_run_each(bench, tasks, TASKS);
        best = round ? min_i64(best, clock() - began) : clock() - began;
    }
    if (bench->results[0].outcome != SIM_DONE || bench->finding_count) {
        fprintf(stderr, "a task failed: %s\n",
                bench->finding_count ? bench->findings[0].message : bench->results[0].message);
        exit(1);
    }
    double us = 1e6 * (double)best / CLOCKS_PER_SEC;
    printf("%10.1f (%7.1f)", (double)bench->results[0].macs / us / 1e3, us / TASKS);
}

int main(void) {
    void *state;
    bench_create(&state);
    struct bench *bench = state;
    memset(bench->memory + BENCH_INPUT, 0x3c, BENCH_RECORDS - BENCH_INPUT);
    memset(bench->memory + BENCH_WEIGHTS, 0x35, BENCH_END - BENCH_WEIGHTS);
    printf("%-36s", "GMAC/s (us a task)");
    for (size_t path = 0; npu_sim_code_path(path); path++) printf("%20s", npu_sim_code_path(path)->name);
    for (const struct bench_layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        struct rk3576_form form = bench_form(*layer);
        memset(bench->memory + BENCH_RECORDS, form.kind != RK3576_INT32, BENCH_SHIFTS - BENCH_RECORDS);
        printf("\n%-10s %3d x %3d x %4d to %4d ", rk3576_kind_name(form.kind), layer->height, layer->width,
               layer->channels, (int)form.output.channels);
        for (size_t path = 0; npu_sim_code_path(path); path++) {
            npu_sim_use_code_path(bench->machine, npu_sim_code_path(path));
            print_speed(bench, form);
        }
    }
    putchar('\n');
    return bench_destroy(&state);
}
