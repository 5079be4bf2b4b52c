/* Assertions that the runtime's tests share. */
#ifndef ORK_TESTS_RUNTIME_SAMPLE_CHECKS_H
#define ORK_TESTS_RUNTIME_SAMPLE_CHECKS_H

#include "base/half.h"
#include "tests/runtime/sample_blob.h"
#include "tests/runtime/status_checks.h"

#include <ork/sim.h>

static inline float sample_input(int seed, int index) {
    return (float)((seed * 5 + index * 3 + index / SAMPLE_K) % 7 - 3);
}

static inline ork_status sample_load(ork_device *device, struct sample *sample, ork_model **model) {
    repair_checksums(sample, sizeof *sample);
    return ork_model_load(device, sample, sizeof *sample, model);
}

/* These two assert nothing, so that any thread may call them. */
static inline ork_status sample_run(ork_model *model, int rows, int32_t position, int seed) {
    uint16_t x[SAMPLE_M * SAMPLE_K];
    for (int i = 0; i < rows * SAMPLE_K; i++) x[i] = f16_from_float(sample_input(seed, i));
    ork_status status = ork_set_dim(model, "M", rows);
    if (status == ORK_OK) status = ork_set_input(model, "x", x, rows * SAMPLE_K * sizeof *x);
    if (status == ORK_OK) status = ork_set_input(model, "pos", &position, sizeof position);
    return status == ORK_OK ? ork_run(model) : status;
}

static inline bool sample_y_is_right(const ork_model *model, int rows, int seed) {
    uint16_t y[SAMPLE_M * SAMPLE_N];
    if (ork_get_output(model, "y", y, rows * SAMPLE_N * sizeof *y) != ORK_OK) return false;
    for (int i = 0; i < rows * SAMPLE_N; i++) {
        float sum = 0;
        for (int k = 0; k < SAMPLE_K; k++)
            sum += sample_input(seed, i / SAMPLE_N * SAMPLE_K + k) * sample_weight(i % SAMPLE_N, k);
        if (f16_to_float(y[i]) != sum) return false;
    }
    return true;
}

#endif
