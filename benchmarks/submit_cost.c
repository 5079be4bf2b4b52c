/* The runtime's own cost for a submit, on a device that does nothing. */
#include "runtime/blob.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_blob.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { RUNS = 2000, ROUNDS = 101 };

static void check(ork_status status) {
    if (status == ORK_OK) return;
    fprintf(stderr, "submit_cost: %s\n", ork_error_message());
    exit(1);
}

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Guards turn off the host steps, so that a run is one submit with its two syncs, unless `host_steps`. */
static double median_run_us(bool host_steps, bool overlapped) {
    static struct sample sample;
    sample_make(&sample);
    for (int i = 0; i < SAMPLE_STEPS; i++) {
        if (i != AT_SUBMIT && !host_steps) sample.steps[i].guard = (struct blob_guard){IN_HOST, 0, 0, 1, 0};
    }
    if (!overlapped) sample_forbid_overlap(&sample);
    repair_checksums(&sample, sizeof sample);
    struct idle_device device;
    idle_device_init(&device, true);
    ork_model *model;
    const uint16_t x[SAMPLE_K] = {0};
    check(ork_model_load(&device.base, &sample, sizeof sample, &model));
    check(ork_set_dim(model, "M", 1));
    check(ork_set_input(model, "x", x, sizeof x));
    check(ork_set_input(model, "pos", &(int32_t){0}, sizeof(int32_t)));
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_us();
        for (int i = 0; i < RUNS; i++) check(ork_run(model));
        times[round] = (now_us() - start) / RUNS;
    }
    check(ork_model_free(model));
    qsort(times, ROUNDS, sizeof *times, compare);
    return times[ROUNDS / 2];
}

int main(void) {
    printf("A whole ork_run of one submit, in us of wall time; the median of %d rounds of %d:\n", ROUNDS,
           RUNS);
    printf("%6.2f  the submit alone\n", median_run_us(false, false));
    printf("%6.2f  with a brief host step that may overlap it\n", median_run_us(false, true));
    printf("%6.2f  with five small host steps\n", median_run_us(true, false));
    return 0;
}
