/* The simulator's speed on one core: whole tasks from words to written results, rule checks included, by the
 * thread's CPU time, as the best of several rounds. */
#include "tests/unit/sim_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 5, MOST_TASKS = 64, WEIGHT_BYTES = 192 << 20, PATTERN_BYTES = 1 << 20 };
enum extra { PLAIN, ADD, TABLE, REQUANTISE };

static const struct work {
    enum rk3588_precision input, output;
    int m, k, n; /* With a K of 0, the DPU alone. */
    enum extra extra;
    enum { PRODUCT, DIRECT, DEPTHWISE } filter; /* The last two are 3 x 3, and give M x M pixels. */
} works[] = {
    {RK3588_FP16, RK3588_FP16, 128, 1024, 1024, PLAIN, PRODUCT},
    {RK3588_BF16, RK3588_BF16, 128, 1024, 1024, PLAIN, PRODUCT},
    {RK3588_INT8, RK3588_INT32, 128, 2048, 1024, PLAIN, PRODUCT},
    {RK3588_INT4, RK3588_INT16, 128, 480, 2048, PLAIN, PRODUCT},
    {RK3588_FP16, RK3588_FP16, 128, 256, 1024, TABLE, PRODUCT},
    {RK3588_INT8, RK3588_INT8, 128, 256, 1024, REQUANTISE, PRODUCT},
    {RK3588_FP16, RK3588_FP16, 1, 2048, 768, PLAIN, PRODUCT},
    {RK3588_INT8, RK3588_INT32, 1, 2048, 1536, PLAIN, PRODUCT},
    {RK3588_INT4, RK3588_INT16, 2, 480, 8128, PLAIN, PRODUCT},
    {RK3588_FP16, RK3588_FP16, 128, 0, 1024, ADD, PRODUCT},
    {RK3588_FP16, RK3588_FP16, 1, 32, 16, PLAIN, PRODUCT},
    {RK3588_FP16, RK3588_FP32, 28, 128, 128, PLAIN, DIRECT},
    {RK3588_INT8, RK3588_INT32, 28, 128, 128, REQUANTISE, DIRECT},
    {RK3588_FP16, RK3588_FP32, 28, 128, 1, PLAIN, DEPTHWISE},
    {RK3588_INT8, RK3588_INT32, 28, 128, 1, REQUANTISE, DEPTHWISE},
};

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static struct rig_task make_task(const struct work *work, size_t index) {
    static int16_t table[2 * RK3588_TABLE_ENTRIES];
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) table[i] = (int16_t)(1 + i);
    struct rig_task task = work->k ? rig_product(work->input, work->output, work->m, work->k, work->n)
                                   : rig_copy(work->input, work->m, work->n);
    if (work->filter != PRODUCT) {
        struct rig_convolution convolution =
            rig_square(work->input, work->m + 2, 3, work->k, work->filter == DIRECT ? work->n : 0);
        task = rig_convolution(&convolution);
    }
    /* Each task has its own weights, so that large ones come from memory as a model's do. */
    rig_set(&task, CNA_DECOMPRESS_ADDR0,
            (int64_t)(RIG_WEIGHTS + index * rk3588_get(&task.regs, CNA_WEIGHT_BYTES)));
    if (work->extra == ADD) rig_add_operand(&task, 0x108202c0);
    if (work->extra == TABLE) rig_add_table(&task, index ? NULL : table);
    if (work->extra == REQUANTISE) rig_set(&task, DPU_OUT_CVT_SHIFT, 12);
    return task;
}

static double seconds_a_task(struct rig *rig, const struct work *work) {
    static struct rig_task tasks[MOST_TASKS];
    size_t count = work->m > 2 ? 4 : MOST_TASKS;
    for (size_t i = 0; i < count; i++) tasks[i] = make_task(work, i);
    struct sim_start start = rig_chain(rig, tasks, count);
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double began = cpu_seconds();
        rig_run_starts(rig, &start, 1);
        double taken = cpu_seconds() - began;
        if (taken < best) best = taken;
    }
    if (rig->result.outcome == SIM_DONE && !rig->finding_count) return best / (double)count;
    fprintf(stderr, "a task failed: %s\n",
            rig->finding_count ? rig->findings[0].message : rig->result.message);
    exit(1);
}

int main(void) {
    static const char *const extras[] = {"", ", add", ", table", ", to i8"};
    static const char *const filters[] = {"", ", 3x3", ", 3x3 depthwise"};
    struct rig *rig = rig_create();
    printf("%-44s", "GMAC/s (us a task)");
    for (size_t path = 0; npu_sim_code_path(path); path++) printf("%20s", npu_sim_code_path(path)->name);
    for (const struct work *work = works; work < works + sizeof works / sizeof *works; work++) {
        size_t elements = (size_t)PATTERN_BYTES * 8 / rk3588_precision_bits(work->input);
        rig_fill(rig, RIG_FEATURE, work->input, elements);
        for (size_t at = 0; at < WEIGHT_BYTES; at += PATTERN_BYTES)
            memcpy(rig->memory + RIG_WEIGHTS + at, rig->memory + RIG_FEATURE, PATTERN_BYTES);
        double macs = (double)work->m * work->k * work->n * (work->filter == PRODUCT ? 1 : 9 * work->m);
        char name[64];
        snprintf(name, sizeof name, "%s %d x %d x %d%s%s", rk3588_precision_name(work->input), work->m,
                 work->k, work->n, filters[work->filter], extras[work->extra]);
        printf("\n%-44s", name);
        for (size_t path = 0; npu_sim_code_path(path); path++) {
            npu_sim_use_code_path(rig->machine, npu_sim_code_path(path));
            double seconds = seconds_a_task(rig, work);
            printf("%10.1f (%7.1f)", macs / seconds * 1e-9, seconds * 1e6);
        }
    }
    putchar('\n');
    rig_destroy(rig);
    return 0;
}
