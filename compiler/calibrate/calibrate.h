/* --calibrate and --bits. docs/calibration.md describes what they do. */
#ifndef ORK_COMPILER_CALIBRATE_CALIBRATE_H
#define ORK_COMPILER_CALIBRATE_CALIBRATE_H

#include "frontend/weights/weights.h"
#include "passes/passes.h"

struct calibration_request {
    const char *path; /* Of the samples, or NULL. */
    double bits;      /* Or 0. */
    struct weight_files *files;
    struct diag *diag;
    void (*progress)(void *user, double fraction); /* Or NULL. */
    void *user;
};

/* For one compile. They last as long as the pool; NULL if the request asks for nothing. */
const struct calibration_hooks *calibration_hooks_for(struct pool *pool,
                                                      const struct calibration_request *request);

#endif
